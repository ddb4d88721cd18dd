"""A router: reads rolls by table, and writes them by gambler, in event-time order, into the shards' logs."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Set
from functools import partial

from msgspec.structs import replace

from dicewatch.detection.rules import check_change
from dicewatch.errors import DicewatchError
from dicewatch.events.activity import Rejecting, VisitSummary
from dicewatch.events.decoders.registered import UnknownSchemasError
from dicewatch.events.messages import Rejected
from dicewatch.events.screening.rejections import RejectionWatch
from dicewatch.events.screening.tables import Tables
from dicewatch.stream.control import now_ms
from dicewatch.stream.kafka.pacing import THROTTLES
from dicewatch.stream.kafka.producing import Outgoing
from dicewatch.stream.kafka.wire import LogChangedError, TopicInfo
from dicewatch.stream.monitoring.health import LONGEST_WATERMARK_INTERVAL
from dicewatch.stream.registry import SchemaRegistry
from dicewatch.stream.router.clock import Clock
from dicewatch.stream.router.coordinator import Coordinator
from dicewatch.stream.router.inputs import Inputs
from dicewatch.stream.router.intake import MOST_REJECTIONS, Parsed, read_some
from dicewatch.stream.router.opening import open_partitions
from dicewatch.stream.router.packing import Packer, Routed
from dicewatch.stream.router.recovery import Plan, Start, plan_from
from dicewatch.stream.stored.checkpoints import Bookmark, Position, RouterCheckpoint
from dicewatch.stream.stored.control import Live
from dicewatch.stream.stored.encoding import dump
from dicewatch.stream.stored.entries import Entry, Watermark
from dicewatch.stream.topics import check_rolls_topic
from dicewatch.stream.worker.worker import POLL_SECONDS, Context, Worker

log = logging.getLogger(__name__)

_MOST_LOOKS, _BUSY_SECONDS = 3, 0.5
_THREADED_EVENTS = 10_000
_TOPIC_CHECK_SECONDS = 2
_MANY_SKIPPED = 200
_REJECTION_BYTES = 600  # besides its copies of the event, about


class Router(Worker):
    stage = "router"
    _checkpoint: RouterCheckpoint
    _clock: Clock
    _coordinator: Coordinator | None

    def __init__(self, context: Context, number: int, registry: SchemaRegistry) -> None:
        super().__init__(context, number, context.settings.shards + number)
        self._packer = Packer(self.settings, context.rules)
        self._registry = registry
        self._watermark_seconds = min(max(self.settings.visit_gap / 20, 0.05), LONGEST_WATERMARK_INTERVAL)
        self._inputs = Inputs(self.source(), self._watermark_seconds)
        self._throws_topics = [self.settings.topic(name) for name in ("throws", "recent-throws")]
        self._keeps_throws = False
        self._rejections, self._skipped = RejectionWatch(), 0
        self._busy_until = 0.0
        self._awaited_schemas: Set[int] = set()
        self._checked_at = self._tidied_at = time.monotonic()

    @property
    def tables(self) -> Tables:
        return self._packer.screen.tables

    def new_summaries(self) -> list[VisitSummary]:
        return self._packer.new_summaries()

    def rejecting(self) -> Rejecting | None:
        return self._rejections.current(now_ms())

    @property
    def skips_everything(self) -> bool:
        """Tables outlast a restart, so a floor that is closed and sends only heartbeats does not pass for this."""
        return self._skipped >= _MANY_SKIPPED and not len(self.tables.names)

    def source(self) -> str:
        return self.settings.rolls_topic

    def backlog(self) -> int:
        return sum(max(0, intake.cursor.end - intake.routed_to()) for intake in self._inputs.intakes.values())

    async def work(self) -> None:
        self._commits: deque[asyncio.Task[None]] = deque()
        self._packing: asyncio.Task[Routed] | None = None
        await self._restore()
        await self.note_restored()
        try:
            while not self.stopping.is_set():
                rejected, sent = await self._read()
                self.health.observe(self._inputs.cursors, self.committed_offsets)
                # In a backlog three transactions are under way: one is read, one packed and one committed.
                await self._await_commits(but=1 if self.store.producer.pace.is_ample else 0)
                # Another broker may have answered meanwhile, and unparsed records would count as a backlog.
                sent = min(sent, await self._parse(rejected))
                if self._journal_is_due():
                    await self._rewrite_journal()
                with self.computing():
                    self._route(rejected, sent)
                if not self._inputs.behind:  # the next commit takes all that came meanwhile
                    await self._await_commits()
            await self._rewrite_journal()  # so that a later release has nothing to replay
        finally:
            tasks = [*self._commits, *filter(None, [self._packing])]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _await_commits(self, but: int = 0) -> None:
        """Afterwards the packer is idle."""
        while len(self._commits) > but or (self._commits and self._commits[0].done()):
            await self._commits.popleft()
        if self._packing:
            await self._packing

    async def _restore(self) -> None:
        """Raises GapError, before it has written anything."""
        stored = await self.read_checkpoint(RouterCheckpoint)
        is_new = stored is None and await self.require_first_start("its positions and its memory of resends")
        live = stored.live if stored else None if is_new else self.context.control.get("live", Live)
        # Rolls may enter a log only after the rules, which the first router writes.
        if in_force := live if self.number == 0 else await self.context.control.live():
            check_change(in_force.rules, self.context.rules)

        info = await self._rolls_topic()
        if stored:
            plan = plan_from(stored, self.source(), info.id, self.losses)
        else:
            plan = Plan(
                Start.NEW if is_new else Start.CHECKPOINT_LOST, Bookmark(self.source(), info.id, {}, {}), []
            )
        self.health.waits_for = None
        self._inputs = inputs = Inputs(self.source(), self._watermark_seconds)
        lost = await open_partitions(
            inputs, self._partitions(info), plan, self.broker, self.settings, self.losses
        )
        journal = stored.journal if stored else None
        entries = await self.require_snapshot(journal, "its memory of resends") if journal else None

        self._checkpoint = RouterCheckpoint(
            self.source(),
            info.id,
            inputs.positions(),
            journal if entries else None,
            live,
            inputs.epochs(),
            plan.earlier,
            clock=stored.clock if stored else None,
        )
        await self._commit_start(lost)
        self._coordinator = Coordinator(self.context, live, self._clock.now()) if self.number == 0 else None
        self._keeps_throws = set(self._throws_topics) <= self.store.topics.keys()
        self._packer = Packer(self.settings, self.context.rules, self.number, self._keeps_throws)
        self._packer.journal.replay(entries or (), self._clock.now())
        if not entries:
            await self._rewrite_journal()

    async def _commit_start(self, lost: list[str]) -> None:
        """Record a loss with the checkpoint that goes past it, and set the clock by the broker's stamp on that."""
        gaps = [self.losses.gone_past("; ".join(lost))] if lost else []
        records = [self.context.control.record(f"gap/{gap.id}", gap) for gap in gaps]
        offset = await self.store.commit(records, self._checkpoint)
        self.committed_offsets = self._inputs.routed_to()
        for gap in gaps:
            log.error("data is missing", extra={"unit": self.name, "gap": gap.id, "missing": gap.description})
        self._clock = Clock(await self.store.broker_time(offset), self._checkpoint.clock)
        self.health.notices["clock"] = self._clock.notice

    async def _rolls_topic(self) -> TopicInfo:
        info = (await self.broker.topics([self.source()])).get(self.source())
        if info is None:
            raise DicewatchError(f"topic {self.source()} (DICEWATCH_ROLLS_TOPIC) does not exist")
        await check_rolls_topic(self.broker, self.settings)
        return info

    def _partitions(self, info: TopicInfo) -> range:
        return range(self.number, info.partitions, self.settings.routers)

    async def _fetch(self, may_wait: bool) -> None:
        inputs = self._inputs
        wait = min(POLL_SECONDS, self._watermark_seconds, self.settings.refit_interval or POLL_SECONDS)
        if not inputs.intakes:  # more routers than partitions
            await asyncio.sleep(wait)
        size = min(2**22, max(2**18, 2**24 // max(1, len(inputs.intakes))))
        wait = wait if may_wait and not inputs.behind else 0
        await self.broker.poll(inputs.hungry(), wait, size, patience=2 * POLL_SECONDS)
        # Before anything fetched is used: the topic may have been made again while this process was paused.
        if time.monotonic() - self._checked_at > _TOPIC_CHECK_SECONDS * (
            10 if THROTTLES.sparing_requests else 1
        ):
            await self._check_topic()
        if self._clock.jumped:
            raise DicewatchError("this instance's clock has jumped")

    async def _check_topic(self) -> None:
        found = await self.broker.topics([self.source(), *self._throws_topics])
        if (set(self._throws_topics) <= found.keys()) != self._keeps_throws:
            raise LogChangedError("a topic for throws was made or deleted")
        if (info := found.get(self.source())) is None or info.id != self._checkpoint.rolls_topic_id:
            raise LogChangedError(f"{self.source()} was deleted")
        for partition in self._partitions(info):
            if partition not in self._inputs.intakes:
                self._inputs.add(partition, Position(0))
        self._checked_at = time.monotonic()

    async def _read(self) -> tuple[list[Rejected], int]:
        """Returns the rejections, and the earliest Kafka timestamp seen."""
        rejected: list[Rejected] = []
        sent = 2**62
        # A fetch reads one partition after another, and can miss a roll older than one that it brings.
        # On a floor so busy that each further look brings more, they are of no use, and are seldom tried.
        for look in range(_MOST_LOOKS if time.monotonic() > self._busy_until else 1):
            await self._fetch(may_wait=look == 0)
            if not any(cursor.fetched for cursor in self._inputs.cursors):
                break
            sent = min(sent, await self._parse(rejected))
            if self._inputs.behind:
                break
            if look == _MOST_LOOKS - 1:
                self._busy_until = time.monotonic() + _BUSY_SECONDS
        return rejected, min(sent, self._clock.now())

    async def _parse(self, rejected: list[Rejected]) -> int:
        rejected_bytes, sent = _size_of(rejected), self._clock.now()
        while len(rejected) < MOST_REJECTIONS and rejected_bytes <= self.store.transaction_bytes:
            if not self._inputs.unparsed() or (parsed := await self._parse_slice()) is None:
                break
            rejected += parsed.rejected
            rejected_bytes += _size_of(parsed.rejected)
            sent = min(sent, parsed.timestamp)
            if self._inputs.unparsed():
                await asyncio.sleep(0)
        return sent

    async def _parse_slice(self) -> Parsed | None:
        """None while its records have to wait for their schema."""
        if self.health.waits_for and self._registry.has_answered_for(self._awaited_schemas):
            self.health.waits_for = None
        while True:
            # Those who need no missing schema must not be read along with one who does.
            intakes = self._inputs.unparsed()[: 1 if self.health.waits_for else None]
            try:
                with self.computing():
                    clocks = self._packer.screen.clocks
                    parsed = read_some(intakes, self._registry.reader, self.tables, self._clock.now(), clocks)
                break
            except UnknownSchemasError as unknown:
                trouble = await self._registry.fetch(unknown.ids)
                if trouble and trouble != self.health.waits_for:
                    log.warning("events wait", extra={"unit": self.name, "cause": trouble})
                self.health.waits_for, self._awaited_schemas = trouble, unknown.ids
                if trouble:
                    return None
        self.metrics.events.inc(parsed.events)
        self.metrics.skipped.inc(parsed.skipped)
        self._rejections.note(parsed.events - len(parsed.rejected), parsed.rejected, now_ms())
        self._skipped += parsed.skipped
        return parsed

    def _route(self, rejected: list[Rejected], sent: int) -> None:
        """Build the next transaction and start it. All of these commit together or not at all:

        1. the rejections;
        2. new rules or a new model, ahead of the rolls that they apply to;
        3. the rolls that the merge releases, and their fingerprints for the resend filter;
        4. a watermark, behind the rolls that it vouches for;
        5. the checkpoint.
        """
        now, inputs = self._clock.now(), self._inputs
        records = [
            Outgoing.of_message(self.settings, "rejected", 0, None, rejection) for rejection in rejected
        ]
        if self._coordinator:
            entries, others = self._coordinator.step(now)
            records += [record for entry in entries for record in self._to_all_shards(entry)] + others

        released, moved, positions = inputs.release(self.store.transaction_bytes)
        vouched = inputs.watermark()
        watermark = None if vouched is None else Watermark(self.number, self._clock.at(vouched))
        if not (records or released or watermark) and positions == self._checkpoint.positions:
            return
        live = self._coordinator.live if self._coordinator else None
        self._checkpoint = checkpoint = replace(
            self._checkpoint, positions=positions, epochs=inputs.epochs(), live=live, clock=now
        )
        offsets = inputs.routed_to()
        moved |= {p for p, offset in offsets.items() if offset > self.committed_offsets.get(p, 0)}

        # The packer is bound now: a cancelled job may still run when a new start has made another.
        job = partial(self._packer.pack, released, now, sent, watermark.time if watermark else None)
        is_large = sum(map(len, released)) >= _THREADED_EVENTS
        self._packing = packing = asyncio.create_task(self.compute(job, beside=is_large))
        earlier = list(self._commits)

        async def commit() -> None:
            routed = await packing
            for task in earlier:  # if one fails, so does this
                await task
            earlier.clear()
            journal = [self.store.snapshot_record(*record) for record in routed.journal]
            watermarks = self._to_all_shards(watermark) if watermark else []
            await self.commit([*records, *journal, *routed.records, *watermarks], checkpoint)
            routed.measure(self.metrics)
            self.committed_offsets = offsets
            for code, count in Counter(rejection.code for rejection in rejected).items():
                self.metrics.rejected.labels(code).inc(count)
            if moved or watermark:
                self.health.note_progress(moved, new_ground=True)
            self.health.observe(inputs.cursors, offsets)

        self._commits.append(asyncio.create_task(commit()))

    def _to_all_shards(self, entry: Entry) -> list[Outgoing]:
        value = dump(entry)
        return [
            Outgoing(self.settings.topic("routed"), shard, None, value)
            for shard in range(self.settings.shards)
        ]

    def _journal_is_due(self) -> bool:
        if time.monotonic() - self._tidied_at > 60:
            self._tidied_at = time.monotonic()
            if self._packer.screen.make_room(self._clock.now()):
                return True
        return self._packer.journal.is_long

    async def _rewrite_journal(self) -> None:
        await self._await_commits()
        extent = await self.store.write_snapshot(self._packer.journal.rewrite())
        self._checkpoint = replace(self._checkpoint, journal=replace(extent, end=None))
        await self.commit([], self._checkpoint)
        await self.store.trim("snapshots", extent.start)


def _size_of(rejected: list[Rejected]) -> int:
    return sum(_REJECTION_BYTES + 3 * len(rejection.value_base64) for rejection in rejected)
