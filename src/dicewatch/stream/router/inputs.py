"""A router's input partitions, taken together: what to fetch, what to release, and how far all have come. No I/O."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from dicewatch.events.columns import Events
from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.router import merge
from dicewatch.stream.router.intake import Intake
from dicewatch.stream.stored.checkpoints import Position

# How long the others wait for a partition that brings nothing. Longer if it is known to have a backlog.
_PATIENCE_SECONDS = {False: 3, True: 5}
_STALE_SECONDS = 1.5
_MOST_HELD_BYTES = 400_000  # the checkpoint is one record


class Release(NamedTuple):
    events: list[Events]
    partitions: set[int]
    """Those that the events came from."""
    positions: dict[int, Position]
    """Once the events are routed."""


class Inputs:
    def __init__(self, topic: str, watermark_seconds: float) -> None:
        self._topic, self._watermark_seconds = topic, watermark_seconds
        self.intakes: dict[int, Intake] = {}
        self._restored_epochs: dict[int, int] = {}
        self._more_due = False
        self._left: dict[int, tuple[int, int]] = {}
        """After the last release: each partition's next offset, and how many events its window held."""
        self._barren: dict[int, tuple[float, float]] = {}
        """From when to when a backlog has brought only rejections, or other types of event."""
        self._silent_since: dict[int, float] = {}
        self._mark: tuple[float, dict[int, int]] | None = None
        self._watermarked_at = time.monotonic()

    def add(self, partition: int, position: Position, epoch: int = -1) -> None:
        self.intakes[partition] = intake = Intake(self._topic, partition, position)
        intake.cursor.epoch = self._restored_epochs[partition] = epoch

    @property
    def cursors(self) -> list[Cursor]:
        return [intake.cursor for intake in self.intakes.values()]

    @property
    def behind(self) -> bool:
        """Whether there is work at hand, so that a fetch should not wait for more."""
        return self._more_due or any(cursor.behind and not cursor.trouble for cursor in self.cursors)

    def has_room(self, intake: Intake) -> bool:
        return intake.rereading or intake.window.span() < merge.window_size(len(self.intakes))

    def hungry(self) -> Iterator[Cursor]:
        return (intake.cursor for intake in self.intakes.values() if self.has_room(intake))

    def unparsed(self) -> list[Intake]:
        """Those that have fetched records, and room for them. The emptiest come first."""
        due = [intake for intake in self.intakes.values() if intake.cursor.fetched and self.has_room(intake)]
        return sorted(due, key=lambda intake: intake.window.span())

    def routed_to(self) -> dict[int, int]:
        return {partition: intake.routed_to() for partition, intake in self.intakes.items()}

    def epochs(self) -> dict[int, int]:
        return {
            p: self._restored_epochs[p] if i.rereading else i.cursor.epoch for p, i in self.intakes.items()
        }

    def positions(self) -> dict[int, Position]:
        return {partition: intake.position() for partition, intake in self.intakes.items()}

    def release(self, most_bytes: int) -> Release:
        """What to route now."""
        now, held = time.monotonic(), {partition: len(i.window) for partition, i in self.intakes.items()}
        awaited = self._awaited(now)
        events: list[Events] = []
        self._more_due = False
        # A window that is being filled again gives nothing: its position cannot be written yet.
        if not any(intake.rereading and awaited[p] for p, intake in self.intakes.items()):
            windows = {
                intake.window: awaited[p] for p, intake in self.intakes.items() if not intake.rereading
            }
            events, self._more_due = merge.release(
                windows, merge.window_size(len(self.intakes)), most_bytes, now
            )
        positions = self.positions()
        for partition in sorted(positions, key=lambda partition: -len(positions[partition].held)):
            if sum(len(position.held) for position in positions.values()) <= _MOST_HELD_BYTES:
                break
            # Only times in no order at all take so much room, so little order is lost.
            if not (intake := self.intakes[partition]).rereading:
                events += intake.window.release(float("inf"))
                positions[partition] = intake.position()
        self._left = {p: (intake.cursor.offset, len(intake.window)) for p, intake in self.intakes.items()}
        moved = {
            partition for partition, count in held.items() if len(self.intakes[partition].window) < count
        }
        return Release(events, moved, positions)

    def _awaited(self, now: float) -> dict[int, bool]:
        """For each partition, whether it may still bring events that are earlier than those held."""
        fresh = max((cursor.asked_at for cursor in self.cursors), default=0) - _STALE_SECONDS
        awaited = {}
        for partition, intake in self.intakes.items():
            cursor, has_room = intake.cursor, self.has_room(intake)
            is_silent = bool(cursor.trouble) or cursor.asked_at < fresh
            if self._barren_seconds(partition, now) > _PATIENCE_SECONDS[True]:
                awaited[partition] = False
            elif is_silent and has_room and not cursor.fetched:
                since = self._silent_since.setdefault(partition, now)
                awaited[partition] = now - since < _PATIENCE_SECONDS[cursor.behind]
            else:
                self._silent_since.pop(partition, None)
                awaited[partition] = cursor.behind or not has_room
        return awaited

    def _barren_seconds(self, partition: int, now: float) -> float:
        intake, (offset, count) = self.intakes[partition], self._left.get(partition, (0, 0))
        if intake.rereading or len(intake.window) > count or not intake.cursor.behind:
            self._barren.pop(partition, None)
        elif intake.cursor.offset > offset:
            self._barren[partition] = self._barren.get(partition, (now, now))[0], now
        first, last = self._barren.get(partition, (0, 0))
        return last - first

    def watermark(self) -> float | None:
        """Note where the partitions end, and when; once all of that is routed, return that monotonic time."""
        now, cursors = time.monotonic(), self.cursors
        asked = min((cursor.asked_at for cursor in cursors), default=now)
        if self._mark is None and asked and now - self._watermarked_at >= self._watermark_seconds:
            self._mark = asked, {cursor.partition: cursor.end for cursor in cursors}
        if self._mark is None or any(intake.rereading for intake in self.intakes.values()):
            return None
        asked, ends = self._mark
        if any(self.intakes[partition].routed_to() < end for partition, end in ends.items()):
            return None
        self._mark, self._watermarked_at = None, now
        return asked
