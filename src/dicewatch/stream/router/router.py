"""A router: reads rolls by table, and writes them by gambler, in event-time order, into the shards' logs."""

import asyncio
import time
from collections import Counter
from functools import partial

from msgspec.structs import replace

from dicewatch.detection.detector import check_change
from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events
from dicewatch.events.messages import Rejected
from dicewatch.events.reader import EventReader
from dicewatch.events.screening.tables import Tables
from dicewatch.stream.control import now_ms
from dicewatch.stream.kafka.producing import Outgoing
from dicewatch.stream.kafka.wire import LogChangedError, TopicInfo
from dicewatch.stream.router import merge
from dicewatch.stream.router.coordinator import Coordinator
from dicewatch.stream.router.intake import MOST_REJECTIONS, Intake
from dicewatch.stream.router.packing import Packer
from dicewatch.stream.router.recovery import Start, start_from, within_log
from dicewatch.stream.stored.checkpoints import Position, RouterCheckpoint
from dicewatch.stream.stored.control import Live
from dicewatch.stream.stored.encoding import dump
from dicewatch.stream.stored.entries import Entry, Watermark
from dicewatch.stream.topics import check_rolls_topic
from dicewatch.stream.worker.worker import POLL_SECONDS, Context, Worker

_MOST_LOOKS = 3
_THREADED_EVENTS = 10_000
_TOPIC_CHECK_SECONDS = 2
_SILENT_PARTITION_SECONDS = 15
_MOST_REJECTED_BYTES = 2**23


class Router(Worker):
    stage = "router"
    _checkpoint: RouterCheckpoint
    _coordinator: Coordinator | None

    def __init__(self, context: Context, number: int) -> None:
        super().__init__(context, number, context.settings.shards + number)
        self._packer = Packer(self.settings, context.rules)
        self._reader = EventReader(self.settings.dialect(context.rules.model.n_faces))
        self._intakes: dict[int, Intake] = {}
        self._watermark_seconds = min(max(self.settings.visit_gap / 20, 0.05), 5)

    @property
    def tables(self) -> Tables:
        return self._packer.screen.tables

    def source(self) -> str:
        return self.settings.rolls_topic

    def backlog(self) -> int:
        return sum(max(0, intake.cursor.end - intake.routed_to()) for intake in self._intakes.values())

    async def work(self) -> None:
        await self._restore()
        await self.note_restored()
        self._more_due = False
        self._mark: tuple[float, dict[int, int]] | None = None
        self._watermarked_at = self._checked_at = self._tidied_at = self._waiting_since = time.monotonic()
        committing: asyncio.Task[None] | None = None
        try:
            while not self.stopping.is_set():
                rejected, sent = await self._read()
                if committing:
                    await committing
                # Another broker may have answered meanwhile, and unparsed records would count as a backlog.
                sent = min(sent, await self._parse(rejected))
                if self._journal_is_due():
                    await self._rewrite_journal()
                with self.computing():
                    committing = self._route(rejected, sent)
                # In a backlog, read on while it commits. Live, wait, and the next commit takes all that came.
                if committing and not self._behind():
                    await committing
                self.health.note_progress(intake.cursor for intake in self._intakes.values())
            if committing:
                await committing
        finally:
            if committing:
                committing.cancel()
                await asyncio.gather(committing, return_exceptions=True)

    async def _restore(self) -> None:
        stored = await self.read_checkpoint(RouterCheckpoint)
        is_new = stored is None and await self.require_first_start("its positions and its memory of resends")
        live = stored.live if stored else None if is_new else self.context.control.get("live", Live)
        self._coordinator = Coordinator(self.context, live, now_ms()) if self.number == 0 else None
        if not self._coordinator:  # rolls may enter a log only after the rules
            check_change((await self.context.control.live()).rules, self.context.rules)

        info = await self._rolls_topic()
        if stored:
            start = start_from(stored, self.source(), info.id, self.losses)
        else:
            start = Start.NEW if is_new else Start.CHECKPOINT_LOST
        self._intakes = {}
        for partition in self._partitions(info):
            self._intakes[partition] = await self._open(partition, start, stored.positions if stored else {})

        self._packer = Packer(self.settings, self.context.rules)
        journal = stored.journal if stored else None
        entries = await self.require_snapshot(journal, "its memory of resends") if journal else None
        self._packer.journal.replay(entries or (), now_ms())
        positions = {partition: intake.position() for partition, intake in self._intakes.items()}
        self._checkpoint = RouterCheckpoint(
            self.source(), info.id, positions, journal if entries else None, live
        )
        if entries is None:
            await self._rewrite_journal()

    async def _rolls_topic(self) -> TopicInfo:
        info = (await self.broker.topics([self.source()])).get(self.source())
        if info is None:
            raise DicewatchError(f"topic {self.source()} (DICEWATCH_ROLLS_TOPIC) does not exist")
        await check_rolls_topic(self.broker, self.settings)
        return info

    def _partitions(self, info: TopicInfo) -> range:
        return range(self.number, info.partitions, self.settings.routers)

    async def _open(self, partition: int, start: Start, positions: dict[int, Position]) -> Intake:
        first, end = await self.broker.bounds(self.source(), partition)
        match start:
            case Start.NEW | Start.OTHER_TOPIC:
                position = Position(first)
            case Start.RESUMED:
                position = positions.get(partition, Position(0))
            case Start.CHECKPOINT_LOST:
                published = await self.broker.published_offset(self.offsets_group, self.source(), partition)
                position = Position(max(0, published))
        position, offset = within_log(position, f"{self.source()}[{partition}]", first, end, self.losses)
        intake = Intake(self.source(), partition, position)
        intake.cursor.offset = offset
        return intake

    def _behind(self) -> bool:
        return self._more_due or any(intake.cursor.behind for intake in self._intakes.values())

    def _has_room(self, intake: Intake) -> bool:
        return intake.rereading or intake.window.span() < merge.window_size(len(self._intakes))

    async def _fetch(self, may_wait: bool) -> None:
        hungry = [intake.cursor for intake in self._intakes.values() if self._has_room(intake)]
        wait = min(POLL_SECONDS, self._watermark_seconds, self.settings.refit_interval or POLL_SECONDS)
        if not self._intakes:  # more routers than partitions
            await asyncio.sleep(wait)
        size = min(2**22, max(2**18, 2**24 // max(1, len(self._intakes))))
        await self.broker.poll(hungry, wait if may_wait and not self._behind() else 0, size)
        # Before anything fetched is used: the topic may have been made again while this process was paused.
        if time.monotonic() - self._checked_at > _TOPIC_CHECK_SECONDS:
            await self._check_topic()

    async def _check_topic(self) -> None:
        info = (await self.broker.topics([self.source()])).get(self.source())
        if info is None or info.id != self._checkpoint.rolls_topic_id:
            raise LogChangedError(f"{self.source()} was deleted")
        for partition in self._partitions(info):
            if partition not in self._intakes:
                self._intakes[partition] = Intake(self.source(), partition, Position(0))
        self._checked_at = time.monotonic()

    async def _read(self) -> tuple[list[Rejected], int]:
        """Returns the rejections, and the earliest Kafka timestamp seen."""
        rejected: list[Rejected] = []
        sent = 2**62
        # A fetch reads one partition after another, and can miss a roll older than one that it brings.
        for look in range(_MOST_LOOKS):
            await self._fetch(may_wait=look == 0)
            if not any(intake.cursor.fetched for intake in self._intakes.values()):
                break
            sent = min(sent, await self._parse(rejected))
            if self._behind():
                break
        return rejected, min(sent, now_ms())

    async def _parse(self, rejected: list[Rejected]) -> int:
        rejected_bytes, sent = sum(len(rejection.value_base64) for rejection in rejected), now_ms()
        for intake in sorted(self._intakes.values(), key=lambda intake: intake.window.span()):
            while intake.cursor.fetched and self._has_room(intake):
                if len(rejected) >= MOST_REJECTIONS or rejected_bytes > _MOST_REJECTED_BYTES:
                    return sent
                with self.computing():
                    parsed = intake.read_some(self._reader, self.tables, now_ms())
                self.metrics.events.inc(parsed.events)
                rejected += parsed.rejected
                rejected_bytes += sum(len(rejection.value_base64) for rejection in parsed.rejected)
                sent = min(sent, parsed.timestamp) if parsed.timestamp > 0 else sent
                if intake.cursor.fetched:
                    await asyncio.sleep(0)
        return sent

    def _route(self, rejected: list[Rejected], sent: int) -> asyncio.Task[None] | None:
        """Build the next transaction and start it. All of these commit together or not at all:

        1. the rejections;
        2. new rules or a new model, ahead of the rolls that they apply to;
        3. the rolls that the merge releases, and their fingerprints for the resend filter;
        4. a watermark, behind the rolls that it vouches for;
        5. the checkpoint.
        """
        now, intakes = now_ms(), self._intakes
        records = [
            Outgoing.of_message(self.settings, "rejected", 0, None, rejection) for rejection in rejected
        ]
        if self._coordinator:
            entries, others = self._coordinator.step(now)
            records += [record for entry in entries for record in self._to_all_shards(entry)] + others

        released: list[Events] = []
        watermark: Watermark | None = None
        if not any(intake.rereading for intake in intakes.values()):
            released, self._more_due = merge.release(self._backlogs(), merge.window_size(len(intakes)))
            watermark = self._watermark()

        positions = {partition: intake.position() for partition, intake in intakes.items()}
        if not (records or released or watermark) and positions == self._checkpoint.positions:
            return None
        live = self._coordinator.live if self._coordinator else None
        self._checkpoint = checkpoint = replace(self._checkpoint, positions=positions, live=live)
        offsets = {partition: intake.routed_to() for partition, intake in intakes.items()}

        async def commit() -> None:
            # The packer is bound now: a cancelled job may still run when a new start has made another.
            job = partial(self._packer.pack, released, now, sent, watermark.time if watermark else None)
            routed = await self.compute(job, beside=sum(map(len, released)) >= _THREADED_EVENTS)
            journal = [self.store.snapshot_record(*record) for record in routed.journal]
            watermarks = self._to_all_shards(watermark) if watermark else []
            await self.commit([*records, *journal, *routed.records, *watermarks], checkpoint)
            routed.measure(self.metrics)
            self.committed_offsets = offsets
            for code, count in Counter(rejection.code for rejection in rejected).items():
                self.metrics.rejected.labels(code).inc(count)
            if rejected or released or watermark:
                self.health.note_progress((intake.cursor for intake in intakes.values()), new_ground=True)

        return asyncio.create_task(commit())

    def _backlogs(self) -> dict[merge.Window, bool]:
        """A partition that was not fetched, or does not answer, may have one; the latter is not waited for long."""
        intakes = self._intakes.values()
        fresh = max((intake.cursor.asked_at for intake in intakes), default=0) - 3 * POLL_SECONDS
        silent = [intake for intake in intakes if intake.cursor.trouble or intake.cursor.asked_at < fresh]
        if not (silent and any(len(intake.window) for intake in intakes)):
            self._waiting_since = time.monotonic()
        elif time.monotonic() - self._waiting_since > _SILENT_PARTITION_SECONDS:
            silent = []
        return {i.window: i.cursor.behind or not self._has_room(i) or i in silent for i in intakes}

    def _to_all_shards(self, entry: Entry) -> list[Outgoing]:
        value = dump(entry)
        return [
            Outgoing(self.settings.topic("routed"), shard, None, value)
            for shard in range(self.settings.shards)
        ]

    def _watermark(self) -> Watermark | None:
        """Note where the partitions end, and when; once all of that is routed, vouch for that time."""
        cursors = [intake.cursor for intake in self._intakes.values()]
        if self._mark is None and time.monotonic() - self._watermarked_at >= self._watermark_seconds:
            asked = min((cursor.asked_at for cursor in cursors), default=time.time())
            self._mark = (asked, {cursor.partition: cursor.end for cursor in cursors})
        if self._mark is None or any(self._intakes[p].routed_to() < end for p, end in self._mark[1].items()):
            return None
        watermark, self._mark, self._watermarked_at = (
            Watermark(self.number, int(self._mark[0] * 1000)),
            None,
            time.monotonic(),
        )
        return watermark

    def _journal_is_due(self) -> bool:
        if time.monotonic() - self._tidied_at > 60:
            self._tidied_at = time.monotonic()
            if self._packer.screen.make_room(now_ms()):
                return True
        return self._packer.journal.is_long

    async def _rewrite_journal(self) -> None:
        extent = await self.store.write_snapshot(self._packer.journal.rewrite())
        self._checkpoint = replace(self._checkpoint, journal=replace(extent, end=None))
        await self.commit([], self._checkpoint)
        await self.store.trim("snapshots", extent.start)
