"""Where a router begins to read each input partition. No I/O."""

from enum import Enum, auto

from dicewatch.stream.router.intake import first_unrouted
from dicewatch.stream.stored.checkpoints import Position, RouterCheckpoint
from dicewatch.stream.worker.losses import Losses


class Start(Enum):
    NEW = auto()
    """A new deployment: from each partition's first offset."""
    RESUMED = auto()
    """From the checkpoint. All that a partition added since ever held is due."""
    OTHER_TOPIC = auto()
    """The checkpoint is of another rolls topic: from each partition's first offset."""
    CHECKPOINT_LOST = auto()
    """From the offsets that were published for lag tools."""


def start_from(stored: RouterCheckpoint, topic: str, topic_id: str, losses: Losses) -> Start:
    """Raises GapError."""
    if stored.rolls_topic_id == topic_id:
        return Start.RESUMED
    unread = {partition: first_unrouted(position) for partition, position in stored.positions.items()}
    losses.require_accepted(
        f"another topic, {topic_id}",
        f"{topic} (DICEWATCH_ROLLS_TOPIC) is not the topic that {losses.worker} was reading: it was made again"
        f" or the setting changed. Whatever {stored.rolls_topic} held past these offsets is unread: {unread}",
    )
    return Start.OTHER_TOPIC


def within_log(position: Position, where: str, first: int, end: int, losses: Losses) -> tuple[Position, int]:
    """The position to go on from, and the first offset to fetch. Raises GapError."""
    if (cut := losses.cut_at(where, position.read_to, end)) is not None:
        position = Position(cut, position.held)
    if (offset := first_unrouted(position)) < first:
        lost = f"offsets {offset} to {first - 1} of {where} were deleted before they were read"
        losses.require_accepted(f"{where} deleted", lost)
    return position, max(offset, first)
