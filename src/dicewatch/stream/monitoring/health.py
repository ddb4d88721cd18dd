"""How one worker is doing: whether the oldest event that waits for it is moving. No I/O."""

import math
import time
from collections import deque
from collections.abc import Collection, Mapping
from typing import NamedTuple

from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.stored.control import Gap

LONGEST_WATERMARK_INTERVAL = 5
_FRESH_SECONDS = 3  # an idle worker asks Kafka for more several times in this


class _Sighting(NamedTuple):
    """At this time, these partitions had events waiting up to these offsets."""

    time: float
    ends: dict[int, float]


class Health:
    def __init__(self, name: str) -> None:
        self.name = name
        self.restored = False
        self.gap: Gap | None = None
        """The loss that it has stopped for."""
        self.waits_for: str | None = None
        """Something outside Kafka that holds its events up."""
        self.trouble: str | None = None
        self.notices: dict[str, str | None] = {}
        self.progressed = self._watermarked_at = time.monotonic()
        self._watermark: int | None = None
        self._failing = False
        self._sightings: deque[_Sighting] = deque()

    def note_failure(self, trouble: str) -> None:
        self.restored, self._failing, self.trouble = False, True, trouble

    def observe(self, cursors: Collection[Cursor], done: Mapping[int, int]) -> None:
        """`done` has the offset up to which each partition is dealt with. Finding that nothing waits is progress."""
        now, sightings = time.monotonic(), self._sightings
        ends = {c.partition: c.stable_end for c in cursors if done.get(c.partition, 0) < c.stable_end}
        known = {partition: end for partition, end in ends.items() if end < math.inf}
        while sightings:
            left = {p: end for p, end in sightings[0].ends.items() if p in ends and done.get(p, 0) < end}
            if left:
                sightings[0] = _Sighting(sightings[0].time, left)
                break
            sightings.popleft()
        # The age is kept to a second, or to 5% in a long backlog.
        if known and (not sightings or now - sightings[-1].time > max(1, (now - sightings[0].time) / 20)):
            sightings.append(_Sighting(now, known))
        if not self._failing:
            self.trouble = next((cursor.trouble for cursor in cursors if cursor.trouble), None)
            if not (ends or self.trouble):
                self.progressed = max(self.progressed, min((c.asked_at for c in cursors), default=now))

    def note_progress(self, partitions: Collection[int] | None = None, *, new_ground: bool = False) -> None:
        """Events of these partitions have moved on. That counts only if the oldest that wait are there.

        After a fault only new ground counts, or a worker that fails at one offset for ever would look well.
        """
        if new_ground and self._failing:
            self._failing, self.trouble = False, None
        at_the_front = (
            partitions is None or not self._sightings or self._sightings[0].ends.keys() & partitions
        )
        if at_the_front and not self.trouble:
            self.progressed = time.monotonic()

    def waiting_seconds(self) -> float:
        """Since the oldest waiting event was first seen, or since it was last known that none waits."""
        now = time.monotonic()
        unsure = now - self.progressed if now - self.progressed > _FRESH_SECONDS else 0
        return max(unsure, now - self._sightings[0].time if self._sightings else 0)

    def note_watermark(self, watermark: int) -> None:
        if watermark != self._watermark:
            self._watermark, self._watermarked_at = watermark, time.monotonic()

    def watermark_overdue(self) -> float:
        """A router writes no watermark while older events wait, so this is their age as a shard sees it."""
        if self._watermark is None:
            return 0
        overdue = time.monotonic() - self._watermarked_at - LONGEST_WATERMARK_INTERVAL
        return overdue if overdue > _FRESH_SECONDS else 0
