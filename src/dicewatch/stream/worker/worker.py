"""What routers and shards share: one owner at a time, one checkpoint, and beginning again after any fault.

Worker n owns partition n of the state and snapshots topics, and one transactional id. Shards come first,
then routers.
"""

import asyncio
import contextlib
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, ClassVar, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from dicewatch.compiling import THREADS
from dicewatch.detection.rules import Rules
from dicewatch.errors import DicewatchError
from dicewatch.events.messages import format_time
from dicewatch.settings import Settings
from dicewatch.stream.control import Control, now_ms
from dicewatch.stream.kafka.connection import check_connection, explain
from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.kafka.producing import Outgoing, Producer
from dicewatch.stream.kafka.wire import Broker, KafkaError, LogChangedError, TopicInfo
from dicewatch.stream.monitoring.metrics import Metrics
from dicewatch.stream.stored.checkpoints import Extent
from dicewatch.stream.stored.control import Gap, Layout
from dicewatch.stream.stored.encoding import dump, load
from dicewatch.stream.topics import ensure_topics

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
_RETRY_SECONDS = 1.0  # two heartbeats: time to hear that the worker has gone to another instance
_SNAPSHOT_TRANSACTION_BYTES = 2**23  # well within a transaction's time, on a slow link too

# On a crowded floor a detector mostly waits for memory, and several can wait at once.
_WORKERS = {"router": ThreadPoolExecutor(1), "shard": ThreadPoolExecutor(THREADS)}

Checkpoint = TypeVar("Checkpoint")
Result = TypeVar("Result")


class GapError(Exception):
    def __init__(self, gap: Gap) -> None:
        super().__init__(gap.description)
        self.gap = gap


@dataclass(frozen=True)
class Context:
    settings: Settings
    options: Mapping[str, Any]
    rules: Rules
    layout: Layout
    control: Control
    metrics: Metrics
    assignment_settled: asyncio.Event


class Worker(ABC):
    stage: ClassVar[str]
    broker: Broker
    producer: Producer
    topics: dict[str, TopicInfo]

    def __init__(self, context: Context, number: int, partition: int) -> None:
        self.context, self.settings, self.metrics = context, context.settings, context.metrics
        self.number, self.partition = number, partition
        self.name = f"{self.stage}-{number}"
        self.stopping = asyncio.Event()
        self.restored = False
        self.gap: Gap | None = None
        self.trouble: str | None = None
        self.progressed = self._started = time.monotonic()
        self.committed_offsets: dict[int, int] = {}
        """Of the topic that it reads, for lag tools."""
        self._failing = False

    @abstractmethod
    async def work(self) -> None:
        """Restore, then work until `stopping`. Any error leads to a new call."""

    @abstractmethod
    def backlog(self) -> int:
        """Offsets yet to be read."""

    @abstractmethod
    def source(self) -> str:
        """The topic that it reads."""

    @property
    def offsets_group(self) -> str:
        return self.settings.topic(f"{self.stage}s")

    async def run(self) -> None:
        """Returns once `stopping` is set; raises nothing else."""
        while not self.stopping.is_set():
            try:
                await self.context.assignment_settled.wait()
                self._started = time.monotonic()
                async with Broker(self.context.options) as self.broker:
                    self.topics = await ensure_topics(self.broker, self.settings)
                    async with Producer(
                        self.context.options, self.settings.topic(self.name)
                    ) as self.producer:
                        await self.producer.prepare(list(self.topics))
                        await self.work()
            except GapError as error:
                self.restored = False
                await self._wait_for_operator(error.gap)
            except Exception as error:
                self.restored = False
                await self._note_failure(error)
                await self._pause(_RETRY_SECONDS)

    async def _pause(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), seconds)

    async def _note_failure(self, error: Exception) -> None:
        self._failing, self.trouble = True, explain(error)
        self.metrics.restarts.labels(self.stage).inc()
        if "Unable to bootstrap" in self.trouble:
            try:
                await check_connection(self.settings)
            except DicewatchError as cause:
                self.trouble = str(cause)
        foreseen = isinstance(error, KafkaError | LogChangedError | DicewatchError | TimeoutError)
        details = {"unit": self.name, "cause": self.trouble}
        log.warning("beginning again", extra=details, exc_info=None if foreseen else error)

    async def _wait_for_operator(self, gap: Gap) -> None:
        self.gap, control = gap, self.context.control
        log.error("data is missing", extra={"unit": self.name, "gap": gap.id, "missing": gap.description})
        published = False
        while not (self.stopping.is_set() or control.accepted(gap.id)):
            with contextlib.suppress(KafkaError, TimeoutError):
                if not published:
                    await control.write(f"gap/{gap.id}", gap)
                    published = True
            await self._pause(0.5)
        self.gap, self.progressed = None, time.monotonic()

    def note_progress(self, cursors: Iterable[Cursor] = (), *, new_ground: bool = False) -> None:
        """After a fault only new ground counts, or a worker that fails at the same place for ever would look well."""
        self._failing &= not new_ground
        if not self._failing:
            self.trouble = next((cursor.trouble for cursor in cursors if cursor.trouble), None)
            if not self.trouble:
                self.progressed = time.monotonic()

    async def note_restored(self) -> None:
        for gap in self.context.control.gaps():
            if gap.worker == self.name and gap.waiting:
                await self.context.control.write(f"gap/{gap.id}", replace(gap, cleared=format_time(now_ms())))
        self.restored, seconds = True, time.monotonic() - self._started
        self.metrics.restore_seconds.labels(self.stage).observe(seconds)
        log.info("restored", extra={"unit": self.name, "seconds": round(seconds, 3)})

    def topic_id(self, name: str) -> str:
        return self.topics[self.settings.topic(name)].id

    async def read_checkpoint(self, kind: type[Checkpoint]) -> Checkpoint | None:
        """The last owner is fenced by now, so the last committed record is final."""
        topic = self.settings.topic("state")
        first, end = await self.broker.bounds(topic, self.partition)
        start, reach, self._restored_from = end, 16, -1
        while start > first:
            start, reach = max(first, end - reach), reach * 16
            if records := await self.broker.read(topic, self.partition, start, end):
                self._restored_from = records[-1].offset
                return load(records[-1].value, kind)
        return None

    def _gap_id(self, kind: str) -> str:
        """Tied to the checkpoint, so that an acceptance is spent once the worker has gone on."""
        identity = f"{self.name} {self.topic_id('state')} {self._restored_from} {kind}"
        return blake2b(identity.encode(), digest_size=6).hexdigest()

    def require_accepted(self, kind: str, description: str, resume_at: int | None = None) -> None:
        """Raises GapError unless an operator has accepted this very loss."""
        gap = Gap(self._gap_id(kind), self.name, description, format_time(now_ms()), resume_at)
        if not self.context.control.accepted(gap.id):
            raise GapError(gap)

    def cut_at(self, where: str, position: int, end: int, effect: str = "") -> int | None:
        """Where to go on if a partition was ever seen to end before our position. Raises GapError.

        It may have grown past the position since, with other records.
        """
        kind = f"{where} cut"
        seen = self.context.control.get(f"gap/{self._gap_id(kind)}", Gap)
        end = seen.resume_at if seen and seen.resume_at is not None else end
        if position <= end:
            return None
        lost = (
            f"{where} was read to offset {position} and then ended at {end}: the broker lost the rest{effect}"
        )
        self.require_accepted(kind, lost, resume_at=end)
        return end

    async def require_first_start(self, lost: str) -> bool:
        """With no checkpoint: true on a new deployment, false once the loss is accepted. Raises GapError."""
        topic = self.settings.topic("state")
        first, _ = await self.broker.bounds(topic, self.partition)
        if first == 0 and self.topic_id("state") == self.context.layout.state_topic_id:
            return True
        self.require_accepted(
            f"state from {first}",
            f"{topic}[{self.partition}] has lost the checkpoint of {self.name}, and with it {lost}. It would go on"
            f" from the offsets of group {self.offsets_group}, and may repeat the few seconds before the loss",
        )
        return False

    async def read_snapshot(self, extent: Extent, lost: str) -> list[tuple[bytes, bytes]] | None:
        """None if it is gone and that is accepted. Raises GapError."""
        topic = self.settings.topic("snapshots")
        first, end = await self.broker.bounds(topic, self.partition)
        stop = end if extent.end is None else extent.end
        if extent.topic_id == self.topic_id("snapshots") and first <= extent.start < stop <= end:
            values = []
            for start in range(extent.start, stop, 4096):
                records = await self.broker.read(topic, self.partition, start, min(start + 4096, stop))
                values += [(record.key, record.value) for record in records]
                self.note_progress()
            return values
        self.require_accepted(
            "snapshot",
            f"{topic}[{self.partition}] has lost the snapshot of {self.name} at offset {extent.start},"
            f" and with it {lost}",
        )
        return None

    def snapshot_record(self, key: bytes, value: bytes) -> Outgoing:
        return Outgoing(self.settings.topic("snapshots"), self.partition, key or None, value)

    async def write_snapshot(self, chunks: Iterable[tuple[bytes, bytes]]) -> Extent:
        """In several transactions. It counts only once a checkpoint names it."""
        offsets: list[int] = []
        group: list[Outgoing] = []
        for chunk in chunks:
            if sum(len(record.value) for record in group) >= _SNAPSHOT_TRANSACTION_BYTES:
                offsets, group = offsets + await self.producer.commit(group), []
                self.note_progress()
            group.append(self.snapshot_record(*chunk))
            await asyncio.sleep(0)
        offsets += await self.producer.commit(group)
        return Extent(self.topic_id("snapshots"), offsets[0], offsets[-1] + 1)

    async def commit(self, records: Sequence[Outgoing], checkpoint: Struct) -> None:
        started = time.monotonic()
        state = Outgoing(self.settings.topic("state"), self.partition, self.name.encode(), dump(checkpoint))
        await self.producer.commit([*records, state])
        self.metrics.commit_seconds.labels(self.stage).observe(time.monotonic() - started)

    async def trim(self, name: str, before: int) -> None:
        """Delete what the committed checkpoint no longer needs. A failure costs disk space only."""
        try:
            await self.broker.delete_before(self.settings.topic(name), self.partition, before)
        except KafkaError as error:
            log.warning("cannot trim", extra={"topic": self.settings.topic(name), "cause": explain(error)})

    async def compute(self, job: Callable[[], Result], beside: bool) -> Result:
        """Kernels release the interpreter, so a large job gains by running `beside` the parser, in a thread."""
        timed = self.computing()(job)
        if beside:
            return await asyncio.get_running_loop().run_in_executor(_WORKERS[self.stage], timed)
        return timed()

    @contextlib.contextmanager
    def computing(self) -> Iterator[None]:
        """Time a stretch that does not wait."""
        started, cpu = time.monotonic(), time.thread_time()
        yield
        self.metrics.cpu_seconds.labels(self.stage).inc(time.thread_time() - cpu)
        self.metrics.batch_seconds.labels(self.stage).observe(time.monotonic() - started)
