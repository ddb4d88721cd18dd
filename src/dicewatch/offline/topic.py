"""The rolls topic in place of a file. Nothing here joins a group, commits an offset or makes a topic."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import numpy as np

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events
from dicewatch.events.dialect import Dialect
from dicewatch.events.fields import MAX_TIME
from dicewatch.events.packed import PackedEvents
from dicewatch.events.screening.clocks import Clocks
from dicewatch.events.screening.faults import Dice
from dicewatch.offline.formats.numbering import NumberCounts
from dicewatch.offline.formats.source import TemporaryFileError
from dicewatch.offline.progress import Progress
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.spill import SpillFile, SpooledFile
from dicewatch.offline.topic_survey import Survey
from dicewatch.settings import Settings
from dicewatch.stream.kafka.batches import Records
from dicewatch.stream.kafka.connection import connect
from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.kafka.wire import LogChangedError
from dicewatch.stream.registry import SchemaRegistry

_SLICE_BYTES = 2**20
_FETCH_BYTES = 2**25  # for all partitions together
_PATIENCE_SECONDS = 30
_CLOCKS_DIFFER_MS = 86_400_000


class Period(NamedTuple):
    """In event time."""

    warm_up_from: int = 0
    start: int = 0
    stop: int = MAX_TIME


class TopicRecording:
    """The topic is read once, into a temporary file, so that every pass sees the same events."""

    timed = needs_sorting = True

    def __init__(self, dialect: Dialect, period: Period, progress: Progress, scratch: IO[bytes]) -> None:
        self._dialect, self._period, self._progress = dialect, period, progress
        self.survey = Survey(dialect)
        self.causes = self.survey.causes
        self.dice = Dice(dialect.n_faces, dialect.first_face)
        self.numbers = NumberCounts(self.dice)
        self._spill = SpillFile[PackedEvents](scratch)
        self._positions: list[int] = []
        self._warming = self.rolls_in_period = self.skipped = 0

    async def read(self, settings: Settings) -> None:
        registry, clocks, now = SchemaRegistry(settings, self._dialect), Clocks(), int(time.time() * 1000)
        # Kafka's timestamps only say where to begin: an event arrives after its time, give or take a clock.
        since = max(min(self._period.warm_up_from, now) - _CLOCKS_DIFFER_MS, 0)
        async for partition, records in _records(settings, since, self._progress):
            reading = registry.read(records.values, records.timestamps)
            events, messages, _ = reading.with_strays(self._dialect)
            self.skipped += reading.skipped
            self.survey.add(partition, records, reading)
            clocks.mend(partition, events, np.minimum(records.timestamps[messages], now))
            self._keep(events)

    def _keep(self, events: Events) -> None:
        first, start, stop = self._period
        events = events.take(np.flatnonzero((events.times >= first) & (events.times < stop)))
        if len(events):
            rolls = events.faces.lengths()
            self._warming += int(rolls[events.times < start].sum())
            self.rolls_in_period += int(rolls[events.times >= start].sum())
            self.numbers.add(events)
            self._positions.append(self._spill.put(PackedEvents.of(events)))

    def batches(self, task: str) -> Iterator[Events]:
        for done, position in enumerate(self._positions):
            self._progress.show(task, done / len(self._positions))
            yield self._spill.get(position).unpacked()

    def list_bad_events(self) -> None:
        """The survey has given their causes."""

    def remarks(self) -> Iterator[str]:
        if self._warming:
            yield f"rolls before --from, which only warmed the evidence up: {self._warming:,}"


@contextmanager
def open_topic(settings: Settings, dialect: Dialect, period: Period) -> Iterator[RollFile]:
    """Says on standard error how the events were read."""
    name = f"topic {settings.rolls_topic}"
    progress = Progress(name, "offset")
    with SpooledFile() as scratch:
        recording = TopicRecording(dialect, period, progress, scratch)
        try:
            asyncio.run(recording.read(settings))
        finally:
            progress.clear()
        for line in recording.survey.lines():
            progress.note(line)
        if recording.survey.events_read and period != Period() and not recording.rolls_in_period:
            raise DicewatchError(f"{name}: no roll is in the period asked for")
        file = RollFile(name, recording, dialect.timezone, progress)
        file.since = period.start
        try:
            yield file
        except TemporaryFileError:
            raise
        except DicewatchError as error:
            raise DicewatchError(f"{name}: {error}") from None


async def _records(settings: Settings, since: int, progress: Progress) -> AsyncIterator[tuple[int, Records]]:
    """With their partition: from a Kafka timestamp to what was committed when the reading began."""
    topic = settings.rolls_topic
    async with connect(settings) as broker:
        if not (info := (await broker.topics([topic])).get(topic)):
            raise DicewatchError(f"topic {topic} (DICEWATCH_ROLLS_TOPIC) does not exist")
        ends = {}
        for partition in range(info.partitions):
            first = await broker.offset_at(topic, partition, since) if since else None
            first = (await broker.bounds(topic, partition))[0] if first is None else first
            ends[Cursor(topic, partition, first)] = await broker.offset_at(topic, partition, None)
        total = left = sum(max(end - cursor.offset, 0) for cursor, end in ends.items())
        moved = time.monotonic()
        while cursors := [cursor for cursor, end in ends.items() if cursor.offset < end]:
            try:
                await broker.poll(cursors, 0.2, min(max(_FETCH_BYTES // len(cursors), 2**18), 2**22))
            except LogChangedError as error:
                raise DicewatchError(f"{error}: it was deleted during the reading; try again") from None
            for cursor in cursors:
                while cursor.fetched:
                    records = cursor.take(_SLICE_BYTES)
                    if wanted := int(records.offsets.searchsorted(ends[cursor])):
                        yield cursor.partition, records.slice(0, wanted)
            before, left = left, sum(max(end - cursor.offset, 0) for cursor, end in ends.items())
            progress.show("reading", 1 - left / total)
            if left < before:
                moved = time.monotonic()
            elif time.monotonic() - moved > _PATIENCE_SECONDS:
                troubles = (cursor.trouble for cursor in cursors if cursor.trouble)
                raise DicewatchError(next(troubles, f"cannot read {cursors[0].where}: Kafka sends nothing"))
