"""A shard: feeds its log to a detector, and commits what comes out together with its position.

Snapshots are rare. Recovery loads the last one and replays the log in silence up to the committed position.
"""

import asyncio
import time
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from dicewatch.detection.detector import DETECTOR_VERSION, Detector
from dicewatch.errors import DicewatchError
from dicewatch.events.activity import VisitSummary
from dicewatch.events.messages import Rejected, Segment
from dicewatch.stream.control import now_ms
from dicewatch.stream.kafka.batches import Record
from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.kafka.producing import Outgoing
from dicewatch.stream.router.coordinator import model_of
from dicewatch.stream.shard import recovery
from dicewatch.stream.shard.playback import Effect, Output, Playback
from dicewatch.stream.stored.checkpoints import ShardCheckpoint
from dicewatch.stream.stored.control import Report
from dicewatch.stream.worker.worker import POLL_SECONDS, Context, Worker

_POSITION_SECONDS = 1  # with nothing to say, commit the position no more often
_MOST_OUTPUTS = 5000  # a transaction has to stay short
_OUTPUT_BYTES = 1000  # about
# Replay work is counted in rolls. A snapshot is due when replay would take several times as long as it does.
_WORK_PER_ENTRY = 300
_SNAPSHOT_WORK = 2_000_000
_SNAPSHOT_WORK_PER_GAMBLER = 40

_THREADED_BYTES = 2**16

_LOST_WITH_STATE = "its gamblers' evidence; their open segments and alerts will never end"


class Shard(Worker):
    stage = "shard"
    _checkpoint: ShardCheckpoint
    _replay_work: int

    def __init__(self, context: Context, number: int) -> None:
        super().__init__(context, number, number)
        self._playback: Playback | None = None
        self._cursor = Cursor(self.source(), number, 0)
        self._counted_to = self._summarised_to = 0
        self._in_other_thread = False

    @property
    def detector(self) -> Detector | None:
        return self._playback.detector if self._playback else None

    def source(self) -> str:
        return self.settings.topic("routed")

    def backlog(self) -> int:
        return max(0, self._cursor.end - self._cursor.offset)

    def new_summaries(self, most: int) -> list[VisitSummary]:
        """Of gamblers heard since the last call."""
        if not (self._playback and self.health.restored) or self._in_other_thread:
            return []
        since, self._summarised_to = self._summarised_to + 1, self._playback.last_heard
        return self._playback.detector.summaries(since, most)

    async def work(self) -> None:
        self._in_other_thread, self._playback = False, None  # free it before the next is built
        self._playback = playback = await self._restore()
        self._outputs: list[tuple[Output, int | None]] = []
        self._unsaved_since: float | None = None
        cursor, replayed_to = self._cursor, self._checkpoint.position
        while not self.stopping.is_set():
            if not self.health.restored and self._replayed():
                await self.note_restored()
            await self.broker.poll([cursor], POLL_SECONDS)
            before = cursor.offset
            while cursor.fetched:
                for record in cursor.take(2**20):
                    await self._queue(record.offset, await self._apply(playback, record))
                if cursor.fetched:
                    await asyncio.sleep(0)
            if self._outputs or (
                self._unsaved_since and time.monotonic() - self._unsaved_since > _POSITION_SECONDS
            ):
                await self._commit(cursor.offset)
            due = _SNAPSHOT_WORK + _SNAPSHOT_WORK_PER_GAMBLER * playback.detector.tracked
            # Retention set on the log by mistake would take what a replay needs.
            overtaken = cursor.first > self._checkpoint.snapshot_position
            if self.health.restored and (self._replay_work > due or overtaken):
                await self._snapshot(playback)
            # A replay moves no event that waits.
            if cursor.offset > max(before, replayed_to) or (self.health.trouble and not cursor.behind):
                self.health.note_progress(new_ground=not cursor.behind)
            self.health.observe([cursor], {self.number: cursor.offset})
            self.health.note_watermark(min(playback.watermarks))
        if self._replayed() and cursor.offset > self._checkpoint.snapshot_position:
            await self._snapshot(playback)

    def _replayed(self) -> bool:
        return (self._cursor.offset, 0) >= (self._checkpoint.position, self._checkpoint.outputs_ahead)

    async def _apply(self, playback: Playback, record: Record) -> Effect:
        self._in_other_thread = len(record.value) >= _THREADED_BYTES
        effect = await self.compute(partial(playback.apply, record, self._cursor), self._in_other_thread)
        self._in_other_thread = False
        return effect

    async def _queue(self, offset: int, effect: Effect) -> None:
        """Leaves out what an earlier owner committed."""
        outcome, checkpoint = effect.outcome, self._checkpoint
        self._replay_work += _WORK_PER_ENTRY + outcome.rolls
        if offset < checkpoint.position:
            return
        if outcome.rolls:
            self._unsaved_since = self._unsaved_since or time.monotonic()
        if offset >= self._counted_to:
            self._counted_to = offset + 1
            self.metrics.rolls.inc(outcome.rolls)
            self.metrics.late_rolls.inc(outcome.late)
            self.metrics.forced_decisions.inc(outcome.forced)
        done = checkpoint.outputs_ahead if offset == checkpoint.position else 0
        for index in range(done, len(effect.outputs)):
            if len(self._outputs) >= min(_MOST_OUTPUTS, self.store.transaction_bytes // _OUTPUT_BYTES):
                await self._commit(offset, outputs_ahead=index)
            self._outputs.append((effect.outputs[index], effect.sent))

    async def _commit(self, position: int, outputs_ahead: int = 0) -> None:
        outputs, self._outputs, self._unsaved_since = self._outputs, [], None
        self._checkpoint = replace(
            self._checkpoint, position=position, outputs_ahead=outputs_ahead, epoch=self._cursor.epoch
        )
        await self.commit([self._record(output) for output, _ in outputs], self._checkpoint)
        self.committed_offsets = {self.number: position}
        self.health.note_progress(new_ground=True)
        now = now_ms()
        for output, sent in outputs:
            if isinstance(output, Rejected):
                self.metrics.rejected.labels(output.code).inc()
            elif not isinstance(output, Report):
                if output.status in ("open", "raised"):
                    (self.metrics.segments if isinstance(output, Segment) else self.metrics.alerts).inc()
                if sent is not None:
                    self.metrics.latency.observe(max(0, now - sent) / 1000)

    def _record(self, output: Output) -> Outgoing:
        if isinstance(output, Report):
            return self.context.control.record(f"counts/{self.number}", output)
        if isinstance(output, Rejected):
            return Outgoing.of_message(self.settings, "rejected", 0, None, output)
        topic = "segments" if isinstance(output, Segment) else "alerts"
        return Outgoing.of_message(self.settings, topic, self.number, output.gambler_id.encode(), output)

    async def _snapshot(self, playback: Playback) -> None:
        """Only with every output committed."""
        position = self._cursor.offset
        extent = await self.store.write_snapshot((b"", chunk) for chunk in playback.detector.snapshot())
        self._checkpoint = ShardCheckpoint(
            self.store.topic_id("routed"),
            position,
            DETECTOR_VERSION,
            extent,
            position,
            list(playback.watermarks),
            epoch=self._cursor.epoch,
        )
        await self.commit([], self._checkpoint)
        self.committed_offsets, self._replay_work = {self.number: position}, 0
        await self.store.trim("snapshots", extent.start)
        await self.store.trim("routed", position)

    async def _restore(self) -> Playback:
        first, end = await self.broker.bounds(self.source(), self.number)
        stored = await self.read_checkpoint(ShardCheckpoint)
        if stored is None:
            position = 0
            if not await self.require_first_start(_LOST_WITH_STATE):
                position = await self.broker.published_offset(self.offsets_group, self.source(), self.number)
            return await self._begin(None, min(max(position, first), end))

        detector = await self._load(stored)
        if (cut := await self.broker.epoch_end(self.source(), self.number, stored.epoch)) is not None:
            end = min(end, cut)
        log = recovery.Log(self.store.where("routed"), self.store.topic_id("routed"), first, end)
        plan = recovery.plan(stored, detector is not None, log, self.losses)
        if isinstance(plan, recovery.BeginAt) or detector is None:
            return await self._begin(detector, plan.offset)
        self._checkpoint = replace(stored, detector_version=DETECTOR_VERSION)
        self._cursor, self._replay_work = Cursor(self.source(), self.number, plan.offset), 0
        return Playback(detector, list(stored.snapshot_watermarks))

    async def _load(self, stored: ShardCheckpoint) -> Detector | None:
        chunks = await self.require_snapshot(stored.snapshot, _LOST_WITH_STATE)
        try:
            return await asyncio.to_thread(Detector.restore, _consumed(chunks)) if chunks else None
        except DicewatchError as error:
            lost = f"the snapshot of {self.name} cannot be read ({error}); lost with it would be {_LOST_WITH_STATE}"
            self.losses.require_accepted("damaged", lost)
            return None

    async def _begin(self, detector: Detector | None, position: int) -> Playback:
        """From this offset of the log, with nothing to replay."""
        if detector is None:
            live = await self.context.control.live()
            detector = Detector(live.rules)
            detector.use_model(model_of(live.model), live.model.version)
        playback = Playback(detector, [0] * self.settings.routers)
        self._cursor, self._counted_to = Cursor(self.source(), self.number, position), 0
        await self._snapshot(playback)
        return playback


def _consumed(chunks: list[tuple[bytes, bytes]]) -> Iterator[bytes]:
    """Let go of each chunk once it is read."""
    chunks.reverse()
    while chunks:
        yield chunks.pop()[1]
