"""A read_committed position in one partition. No I/O."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dicewatch.stream.kafka.batches import RecordBatch, Records, batches_in

_ABORT_KEY = b"\0\0\0\0"
_OPEN_TRANSACTION_PATIENCE = 25  # with the stall timeout, health fails within a minute


@dataclass(eq=False, slots=True)
class Cursor:
    topic: str
    partition: int
    offset: int
    """The first offset not yet taken."""
    epoch: int = -1
    """The leader epoch of the last batch taken, by which a log that was cut is known even once it has regrown."""
    first: int = 0
    stable_end: float = math.inf
    end: int = 0
    asked_at: float = 0
    """When the fetch that reported those ends was sent, on the monotonic clock."""
    served_at: float = 0
    marker_time: int = 0
    """The broker's own clock, as of the last transaction marker taken."""
    trouble: str | None = None
    _blocked_since: float = math.inf
    _batches: Iterator[RecordBatch] | None = None
    _put_back: tuple[Records, int] | None = None

    @property
    def where(self) -> str:
        return f"{self.topic}[{self.partition}]"

    @property
    def fetched(self) -> bool:
        """Whether `take` has more to give."""
        return self._batches is not None or self._put_back is not None

    @property
    def behind(self) -> bool:
        return self.offset < self.stable_end

    @property
    def blockage(self) -> str | None:
        is_long = self.asked_at - self._blocked_since > _OPEN_TRANSACTION_PATIENCE
        return f"an open transaction blocks {self.where} at offset {self.stable_end}" if is_long else None

    def note_ends(self, stable_end: int, end: int, asked_at: float) -> None:
        if stable_end == end or stable_end != self.stable_end:
            self._blocked_since = math.inf
        else:
            self._blocked_since = min(self._blocked_since, asked_at)
        self.stable_end, self.end, self.asked_at = stable_end, end, asked_at
        self.trouble = self.blockage

    def receive(self, data: bytes, aborted: Iterable[tuple[int, int]] = ()) -> None:
        """`aborted` has the producer and the first offset of each aborted transaction in `data`."""
        self._batches = self._committed(data, sorted(aborted, key=lambda transaction: -transaction[1]))

    def take(self, about_bytes: int) -> Records:
        """The next whole batches of what was fetched."""
        if self._put_back:
            (records, self.offset), self._put_back = self._put_back, None
            return records
        start = self.offset
        try:
            records = Records.unpack(self._batches or iter(()), about_bytes)
        except Exception:
            self.offset, self._batches = start, None  # the sound batches before a damaged one are still due
            raise
        if len(records) and records.offsets[0] < start:
            return records.slice(int(records.offsets.searchsorted(start)), len(records))
        return records

    def put_back(self, records: Records) -> None:
        """Undo the taking of the last records."""
        self._put_back, self.offset = (records, self.offset), int(records.offsets[0])

    def _committed(self, data: bytes, aborted: list[tuple[int, int]]) -> Iterator[RecordBatch]:
        aborting: set[int] = set()
        for batch in batches_in(data, self.where):
            while aborted and aborted[-1][1] < batch.next_offset:
                aborting.add(aborted.pop()[0])
            self.offset, self.epoch = max(self.offset, batch.next_offset), batch.epoch
            self.marker_time = batch.last_time if batch.is_marker else self.marker_time
            is_aborted = batch.producer in aborting and batch.is_transactional
            if not (is_aborted or batch.is_marker):
                yield batch
            elif is_aborted and batch.is_marker and _ABORT_KEY in list(Records.unpack(iter([batch]), 0).keys):
                aborting.remove(batch.producer)
        self._batches = None
