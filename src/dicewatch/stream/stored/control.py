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
    model: ModelVersion | None
    request: str = ""
    """Unique, so that each is carried out once. Two requests made at once can have one number."""


class Live(Struct, frozen=True):
    """What the first router has told the shards."""

    rules: Rules
    model: ModelVersion
    latest_version: int
    refit: Refit
    pin_number: int = 0
    round: int = 0
    collecting: bool = False
    pin_request: str = ""
    settings: dict[str, str] = {}
    """Those that all instances should share, as text."""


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
    went_on: bool = False
    """The worker did not stop for it. Acceptance only ends the alarm."""

    @property
    def waiting(self) -> bool:
        return not (self.accepted or self.cleared)


class SharedNotice(Struct):
    """One instance's notice, for the others' consoles. Empty once it is over."""

    text: str
