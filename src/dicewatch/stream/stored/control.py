"""The values of the control topic."""

from msgspec import Struct

from dicewatch.detection.refit.estimate import Counts, Refit
from dicewatch.detection.rules import Rules
from dicewatch.events.messages import ModelVersion


class Layout(Struct):
    shards: int
    routers: int
    state_topic_id: str


class Pin(Struct):
    number: int
    """Counts requests, so that each is carried out once."""
    model: ModelVersion | None


class Live(Struct, frozen=True):
    """What the first router has told the shards."""

    rules: Rules
    model: ModelVersion
    latest_version: int
    refit: Refit
    pin_number: int = 0
    round: int = 0
    collecting: bool = False


class Report(Struct):
    round: int
    counts: Counts


class Gap(Struct, rename={"worker": "unit"}):
    """Data that is gone."""

    id: str
    worker: str
    description: str
    found: str
    resume_at: int | None = None
    accepted: str | None = None
    cleared: str | None = None
    """When the worker went on without it, because the cause was mended."""

    @property
    def waiting(self) -> bool:
        return not (self.accepted or self.cleared)
