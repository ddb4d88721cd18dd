"""The values of the state topic."""

from msgspec import Struct

from dicewatch.stream.stored.control import Live


class Extent(Struct, array_like=True):
    """Offsets in a worker's partition of the snapshots topic."""

    topic_id: str
    start: int
    end: int | None = None


class ShardCheckpoint(Struct, rename={"snapshot_watermarks": "snapshot_ticks"}):
    routed_topic_id: str
    position: int
    """Every output of the entries before this offset is committed."""
    detector_version: int
    snapshot: Extent
    snapshot_position: int
    snapshot_watermarks: list[int]
    outputs_ahead: int = 0
    """So are this many outputs of the entry at `position`."""
    epoch: int = -1
    """The leader epoch of the entry before `position`."""


class Position(Struct, array_like=True):
    """How far one input partition is routed: all below `read_to`, but for the events in `held`."""

    read_to: int
    held: bytes = b""


class Bookmark(Struct):
    """How far a rolls topic is routed."""

    topic: str
    topic_id: str
    positions: dict[int, Position]
    epochs: dict[int, int]


class RouterCheckpoint(Struct, rename={"positions": "places"}):
    rolls_topic: str
    rolls_topic_id: str
    positions: dict[int, Position]
    journal: Extent | None
    live: Live | None
    epochs: dict[int, int] = {}
    """For each partition, the leader epoch of the record before `read_to`."""
    earlier: list[Bookmark] = []
    """The rolls topics that it read before this one, latest first."""
    clock: int | None = 0
    """The last time given to the shards: None if none was, and 0 if it is not known."""

    def bookmark(self) -> Bookmark:
        return Bookmark(self.rolls_topic, self.rolls_topic_id, self.positions, self.epochs)
