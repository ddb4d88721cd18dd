"""Data that a worker finds missing, and whether an operator has accepted the loss. No I/O."""

from dataclasses import dataclass
from hashlib import blake2b

from dicewatch.events.messages import format_time
from dicewatch.stream.control import Control, now_ms
from dicewatch.stream.stored.control import Gap


class GapError(Exception):
    def __init__(self, gap: Gap) -> None:
        super().__init__(gap.description)
        self.gap = gap


@dataclass(frozen=True)
class Losses:
    """A gap's id is tied to the checkpoint, so that an acceptance is spent once the worker has gone on."""

    control: Control
    worker: str
    state_topic_id: str
    checkpoint_offset: int

    def _gap_id(self, kind: str) -> str:
        identity = f"{self.worker} {self.state_topic_id} {self.checkpoint_offset} {kind}"
        return blake2b(identity.encode(), digest_size=6).hexdigest()

    def require_accepted(self, kind: str, description: str, resume_at: int | None = None) -> None:
        """Raises GapError unless an operator has accepted this very loss."""
        gap = Gap(self._gap_id(kind), self.worker, description, format_time(now_ms()), resume_at)
        if not self.control.accepted(gap.id):
            raise GapError(gap)

    def gone_past(self, description: str) -> Gap:
        """A loss that the worker does not stop for. Commit it with the checkpoint that goes past it."""
        return Gap(self._gap_id("gone past"), self.worker, description, format_time(now_ms()), went_on=True)

    def cut_at(self, where: str, position: int, end: int, effect: str = "") -> int | None:
        """Where to go on if a partition was ever seen to end before our position. Raises GapError.

        It may have grown past the position since, with other records.
        """
        kind = f"{where} cut"
        seen = self.control.get(f"gap/{self._gap_id(kind)}", Gap)
        end = seen.resume_at if seen and seen.resume_at is not None else end
        if position <= end:
            return None
        self.require_accepted(kind, describe_cut(where, position, end) + effect, resume_at=end)
        return end


def describe_cut(where: str, position: int, end: int) -> str:
    return f"{where} was read to offset {position} and then ended at {end}: the broker lost the rest"
