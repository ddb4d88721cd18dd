"""A shard: feeds its log to a detector, and commits what comes out together with its position.

Snapshots are rare. Recovery loads the last one and replays the log in silence up to the committed position.
"""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, cast

from msgspec.structs import replace

from dicewatch.detection.detector import DETECTOR_VERSION, Detector, Outcome
from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events
from dicewatch.events.floor import Portrait
from dicewatch.events.messages import Alert, Finding, encode, format_time
from dicewatch.stream.control import now_ms
from dicewatch.stream.intake import rejection
from dicewatch.stream.producing import Outgoing
from dicewatch.stream.steering import model_of
from dicewatch.stream.stored import Collect, Configure, Entry, Report, Rolls, ShardCheckpoint, Tick, load
from dicewatch.stream.unit import POLL_SECONDS, Context, Unit
from dicewatch.stream.wire import Cursor, Record

_POSITION_SECONDS = 1  # with nothing to say, commit the position no more often
_MOST_OUTPUTS = 5000  # a transaction has to stay short
# Replay work is counted in rolls. A snapshot is due when replay would take several times as long as it does.
_WORK_PER_ENTRY = 300
_SNAPSHOT_WORK = 2_000_000
_SNAPSHOT_WORK_PER_GAMBLER = 40

# The kernels release the interpreter, so a large entry is decoded beside the router's parsing.
_THREADED_BYTES = 2**16
_WORKER = ThreadPoolExecutor(1)

_LOST_WITH_STATE = "its gamblers' evidence; their open segments and alerts will never end"


@dataclass
class _Uncommitted:
    records: list[Outgoing] = field(default_factory=list)
    findings: list[tuple[Finding, int | None]] = field(default_factory=list)
    refused: int = 0
    rolls: bool = False


class Shard(Unit):
    stage = "shard"

    def __init__(self, context: Context, number: int) -> None:
        super().__init__(context, number, number)
        self.detector: Detector | None = None
        self._cursor = Cursor(self.source(), number, 0)
        self._counted_to = 0
        self._last_heard = self._portrayed = 0
        self._in_other_thread = False

    def source(self) -> str:
        return self.settings.topic("routed")

    def backlog(self) -> int:
        return max(0, self._cursor.end - self._cursor.offset)

    def new_portraits(self, most: int) -> list[Portrait]:
        """Of gamblers heard since the last call."""
        if not (self.detector and self.restored) or self._in_other_thread:
            return []
        since, self._portrayed = self._portrayed + 1, self._last_heard
        return self.detector.portraits(since, most)

    async def work(self) -> None:
        self._in_other_thread, self.detector = False, None  # free it before the next is built
        self.detector = detector = await self._restore()
        cursor, committed_at = self._cursor, time.monotonic()
        self._uncommitted = _Uncommitted()
        while not self.stopping.is_set():
            if not self.restored and cursor.offset >= self._checkpoint.position:
                self.note_restored()
            await self.broker.poll([cursor], POLL_SECONDS)
            while cursor.fetched:
                for record in cursor.take(2**20):
                    if len(record.value or b"") < _THREADED_BYTES:
                        self._apply(detector, record)
                    else:
                        self._in_other_thread = True
                        await asyncio.get_running_loop().run_in_executor(
                            _WORKER, self._apply, detector, record
                        )
                        self._in_other_thread = False
                    if len(self._uncommitted.records) > _MOST_OUTPUTS:
                        await self._commit(record.offset + 1)
                if cursor.fetched:
                    await asyncio.sleep(0)
            overdue = self._uncommitted.rolls and time.monotonic() - committed_at > _POSITION_SECONDS
            if self._uncommitted.records or overdue:
                await self._commit(cursor.offset)
                committed_at = time.monotonic()
            if (
                self.restored
                and self._replay_work > _SNAPSHOT_WORK + _SNAPSHOT_WORK_PER_GAMBLER * detector.tracked
            ):
                await self._snapshot(detector)
            self.note_progress([cursor], new_ground=not cursor.behind)
        if cursor.offset >= self._checkpoint.position and cursor.offset > self._checkpoint.snapshot_position:
            await self._commit(cursor.offset)
            await self._snapshot(detector)

    async def _restore(self) -> Detector:
        first, end = await self.broker.bounds(self.source(), self.number)
        stored = await self.read_checkpoint(ShardCheckpoint)
        self._ticks, self._replay_work = [0] * self.settings.routers, 0
        if stored is None:
            position = 0
            if not await self.require_first_start(_LOST_WITH_STATE):
                position = await self.broker.published_offset(self.offsets_group, self.source(), self.number)
            return await self._begin(await self._new_detector(), min(max(position, first), end))

        detector = await self._load(stored)
        where, start = (
            f"{self.source()}[{self.number}]",
            stored.snapshot_position if detector else stored.position,
        )
        same_topic = stored.routed_topic_id == self.topic_id("routed")
        if not (same_topic and first <= start and stored.position <= end):
            self.context.control.require_accepted(
                (self.name, stored.routed_topic_id, start),
                f"{where} has lost the rolls from offset {start} on, which {self.name} needs"
                f" ({f'it now holds {first} to {end}' if same_topic else 'the topic was made again'}). Its gamblers"
                " go back to their last snapshot, and segments and alerts that were open since may never end",
            )
            position = min(max(stored.position, first), end) if same_topic else first
            return await self._begin(detector or await self._new_detector(), position)
        if detector is None:
            return await self._begin(await self._new_detector(), stored.position)
        if stored.detector_version != DETECTOR_VERSION and start < stored.position:
            self.context.control.require_accepted(
                (self.name, stored.routed_topic_id, start, DETECTOR_VERSION),
                f"{self.name} was not stopped cleanly under detector version {stored.detector_version}, and version"
                f" {DETECTOR_VERSION} may read offsets {start} to {stored.position - 1} of {where} otherwise. Run the"
                " earlier release once and stop it with SIGTERM, or accept that messages may be lost or repeated",
            )
        self._checkpoint = replace(stored, detector_version=DETECTOR_VERSION)
        self._cursor, self._ticks = Cursor(self.source(), self.number, start), list(stored.snapshot_ticks)
        return detector

    async def _load(self, stored: ShardCheckpoint) -> Detector | None:
        chunks = await self.read_snapshot(stored.snapshot, _LOST_WITH_STATE)
        try:
            return await asyncio.to_thread(Detector.restore, _consumed(chunks)) if chunks else None
        except DicewatchError as error:
            self.context.control.require_accepted(
                (self.name, stored.snapshot.topic_id, stored.snapshot.start),
                f"the snapshot of {self.name} cannot be read ({error}); lost with it would be {_LOST_WITH_STATE}",
            )
            return None

    async def _new_detector(self) -> Detector:
        live = await self.context.control.live()
        detector = Detector(live.rules)
        detector.use_model(model_of(live.model), live.model.version)
        return detector

    async def _begin(self, detector: Detector, position: int) -> Detector:
        self._cursor, self._counted_to = Cursor(self.source(), self.number, position), 0
        await self._snapshot(detector)
        return detector

    def _apply(self, detector: Detector, record: Record) -> None:
        with self.computing():
            self._apply_entry(detector, record)

    def _apply_entry(self, detector: Detector, record: Record) -> None:
        entry: Entry = load(record.value, cast(Any, Entry))
        replaying = record.offset < self._checkpoint.position
        self._replay_work += _WORK_PER_ENTRY
        outcome, sent = None, None
        match entry:
            case Rolls():
                events = entry.events()
                outcome, sent = detector.feed(events, entry.now), entry.sent
                self._replay_work += outcome.rolls
                self._last_heard = max(self._last_heard, entry.now)
                if not replaying:
                    self._uncommitted.rolls = True
                    self._refuse(events, outcome, record.offset)
            case Tick(router, tick_time):
                self._ticks[router] = max(self._ticks[router], tick_time)
                outcome = detector.tick(min(self._ticks))
            case Configure(rules, model, version) if rules == detector.rules:
                detector.use_model(model, version)
            case Configure(rules, model, version):
                outcome = detector.change_rules(rules, model, version)
            case Collect(number):
                report = Report(number, detector.take_counts())
                if not replaying:
                    self._uncommitted.records.append(
                        self.context.control.record(f"counts/{self.number}", report)
                    )
        if outcome is None or replaying:
            return
        for finding in outcome.findings:
            topic, key = "alerts" if isinstance(finding, Alert) else "segments", finding.gambler_id.encode()
            self._uncommitted.records.append(
                Outgoing.of_message(self.settings, topic, self.number, key, finding)
            )
            self._uncommitted.findings.append((finding, sent))
        if record.offset >= self._counted_to:
            self._counted_to = record.offset + 1
            self.metrics.rolls.inc(outcome.rolls)
            self.metrics.late_rolls.inc(outcome.late)
            self.metrics.forced_decisions.inc(outcome.forced)

    def _refuse(self, events: Events, outcome: Outcome, offset: int) -> None:
        """The original message is the router's; here the event is spelt anew."""
        for row in outcome.refused.tolist():
            event = {
                "table_id": events.tables.text(row),
                "gambler_id": events.gamblers.text(row),
                "faces": [face + 1 for face in events.faces[row]],
                "ts": format_time(events.times[row]),
            }
            reason = "gambler_id: the limit of gamblers in a visit is reached (DICEWATCH_MAX_GAMBLERS)"
            message = rejection(self._cursor, offset, row, "too_many_gamblers", reason, encode(event))
            self._uncommitted.records.append(Outgoing.of_message(self.settings, "rejected", 0, None, message))
            self._uncommitted.refused += 1

    async def _commit(self, position: int) -> None:
        done, self._uncommitted = self._uncommitted, _Uncommitted()
        self._checkpoint = replace(self._checkpoint, position=position)
        await self.commit(done.records, self._checkpoint)
        self.committed_offsets = {self.number: position}
        self.note_progress([self._cursor], new_ground=True)
        if done.refused:
            self.metrics.rejected.labels("too_many_gamblers").inc(done.refused)
        now = now_ms()
        for finding, sent in done.findings:
            if finding.status in ("open", "raised"):
                (self.metrics.alerts if isinstance(finding, Alert) else self.metrics.segments).inc()
            if sent is not None:
                self.metrics.latency.observe(max(0, now - sent) / 1000)

    async def _snapshot(self, detector: Detector) -> None:
        """Only with every output committed."""
        position, extent = self._cursor.offset, await self.write_snapshot(detector.snapshot())
        self._checkpoint = ShardCheckpoint(
            self.topic_id("routed"), position, DETECTOR_VERSION, extent, position, list(self._ticks)
        )
        await self.commit([], self._checkpoint)
        self.committed_offsets, self._replay_work = {self.number: position}, 0
        for topic, before in (("snapshots", extent.start), ("routed", position)):
            if before:
                await self.trim(topic, before)


def _consumed(chunks: list[bytes]) -> Iterator[bytes]:
    """Let go of each chunk once it is read."""
    chunks.reverse()
    while chunks:
        yield chunks.pop()
