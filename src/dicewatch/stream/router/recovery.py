"""Where a router begins to read each input partition. No I/O."""

from enum import Enum, auto
from typing import NamedTuple

from dicewatch.stream.router.intake import first_unrouted
from dicewatch.stream.router.merge import HeldRuns
from dicewatch.stream.stored.checkpoints import Bookmark, Position, RouterCheckpoint
from dicewatch.stream.stored.encoding import dump
from dicewatch.stream.worker.losses import Losses, describe_cut

_MOST_EARLIER_BYTES = 400_000


class Start(Enum):
    NEW = auto()
    """A new deployment: where DICEWATCH_START says."""
    RESUMED = auto()
    """From a bookmark. All that a partition added since ever held is due."""
    OTHER_TOPIC = auto()
    """A rolls topic that it has never read: from each partition's first offset."""
    CHECKPOINT_LOST = auto()
    """From the offsets that were published for lag tools."""


class Plan(NamedTuple):
    start: Start
    bookmark: Bookmark
    earlier: list[Bookmark]


class Log(NamedTuple):
    """An input partition, as it is now."""

    where: str
    first: int
    end: int
    epoch_end: int | None = None
    """Where the leader epoch that was read last ends, if the broker can tell."""


def plan_from(stored: RouterCheckpoint, topic: str, topic_id: str, losses: Losses) -> Plan:
    """Raises GapError: another topic may hold the same rolls, which would count twice."""
    last = stored.bookmark()
    if (last.topic, last.topic_id) == (topic, topic_id):
        return Plan(Start.RESUMED, last, stored.earlier)
    known = next((old for old in stored.earlier if (old.topic, old.topic_id) == (topic, topic_id)), None)
    unread = {partition: first_unrouted(position) for partition, position in last.positions.items()}
    losses.require_accepted(
        f"another topic, {topic} {topic_id}",
        f"{topic} (DICEWATCH_ROLLS_TOPIC) is not the topic that {losses.worker} was reading: it was made again"
        f" or the setting changed. Whatever {last.topic} held past these offsets is unread: {unread}."
        f" {topic} would be read from {'where it was left' if known else 'its beginning'}",
    )
    earlier = [last, *(old for old in stored.earlier if old is not known)]
    while earlier[1:] and sum(len(dump(old)) for old in earlier) > _MOST_EARLIER_BYTES:
        earlier.pop()
    return Plan(
        Start.RESUMED if known else Start.OTHER_TOPIC, known or Bookmark(topic, topic_id, {}, {}), earlier
    )


def within_log(position: Position, log: Log, losses: Losses) -> tuple[Position, list[str]]:
    """The position to go on from, and what it goes past.

    Raises GapError for a cut that the broker cannot locate, since going back too far would count rolls twice.
    """
    read_to, held, lost = position.read_to, HeldRuns.unpack(position.held), []
    if log.epoch_end is None:
        read_to = (
            min(read_to, cut) if (cut := losses.cut_at(log.where, read_to, log.end)) is not None else read_to
        )
    elif log.epoch_end < read_to:
        lost.append(describe_cut(log.where, read_to, log.epoch_end))
        read_to = log.epoch_end
    if (unrouted := min(first_unrouted(position), read_to)) < log.first:
        partly = f" (some before {read_to} had been watched)" if unrouted < read_to else ""
        lost.append(
            f"offsets {unrouted} to {log.first - 1} of {log.where} were deleted before they were read{partly}"
        )
        read_to = max(read_to, log.first)
    return Position(read_to, held.between(log.first, read_to).pack()), lost
