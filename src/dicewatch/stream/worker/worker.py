"""What routers and shards share: one owner at a time, one checkpoint, and beginning again after any fault.

Worker n owns partition n of the state and snapshots topics, and one transactional id. Shards come first,
then routers.
"""

import asyncio
import contextlib
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ClassVar

from aiokafka import errors
from msgspec import Struct
from msgspec.structs import replace

from dicewatch.compiling import THREADS
from dicewatch.detection.rules import Rules
from dicewatch.errors import DicewatchError
from dicewatch.events.messages import format_time
from dicewatch.settings import Settings
from dicewatch.stream.control import Control, now_ms
from dicewatch.stream.kafka.connection import check_connection, explain
from dicewatch.stream.kafka.pacing import TransactionPace
from dicewatch.stream.kafka.producing import Outgoing, Producer
from dicewatch.stream.kafka.wire import Broker, KafkaError, LogChangedError
from dicewatch.stream.monitoring.health import Health
from dicewatch.stream.monitoring.metrics import Metrics
from dicewatch.stream.stored.checkpoints import Extent
from dicewatch.stream.stored.control import Gap, Layout
from dicewatch.stream.topics import ensure_topics
from dicewatch.stream.worker.losses import GapError, Losses
from dicewatch.stream.worker.store import Store

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
_RETRY_SECONDS = 1.0  # two heartbeats: time to hear that the worker has gone to another instance

# On a crowded floor a detector mostly waits for memory, and several can wait at once.
_THREADS = {"router": ThreadPoolExecutor(1), "shard": ThreadPoolExecutor(THREADS)}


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
    store: Store
    losses: Losses

    def __init__(self, context: Context, number: int, partition: int) -> None:
        self.context, self.settings, self.metrics = context, context.settings, context.metrics
        self.number, self.partition = number, partition
        self.name = f"{self.stage}-{number}"
        self.stopping = asyncio.Event()
        self.health = Health(self.name)
        self._pace = TransactionPace()
        self._started = time.monotonic()
        self.committed_offsets: dict[int, int] = {}
        """Of the topic that it reads, for lag tools."""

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
                await self._connect_and_work()
            except GapError as error:
                await self._wait_for_operator(error.gap)
            except Exception as error:
                await self._note_failure(error)
                await self._pause(_RETRY_SECONDS)

    async def _connect_and_work(self) -> None:
        settings, options = self.settings, self.context.options
        async with Broker(options) as self.broker:
            topics = await ensure_topics(self.broker, settings)
            async with Producer(options, settings.topic(self.name), self._pace) as producer:
                await producer.prepare(list(topics))
                self.store = Store(settings, self.name, self.partition, self.broker, producer, topics)
                await self.work()

    async def _pause(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), seconds)

    async def _note_failure(self, error: Exception) -> None:
        if isinstance(error, errors.InvalidProducerIdMapping):
            self.health.restored = False
            log.info("renewing a transactional id that expired while idle", extra={"unit": self.name})
            return
        self.health.note_failure(explain(error))
        self.metrics.restarts.labels(self.stage).inc()
        if "Unable to bootstrap" in str(error):
            try:
                await check_connection(self.settings)
            except DicewatchError as cause:
                self.health.trouble = str(cause)
        elif isinstance(error, errors.InvalidTimestampError):
            self.health.trouble = (
                "Kafka refuses this instance's timestamps: check its clock, and the broker's"
            )
        foreseen = isinstance(error, KafkaError | LogChangedError | DicewatchError | TimeoutError)
        details = {"unit": self.name, "cause": self.health.trouble}
        log.warning("beginning again", extra=details, exc_info=None if foreseen else error)

    async def _wait_for_operator(self, gap: Gap) -> None:
        self.health.restored, self.health.gap, control = False, gap, self.context.control
        log.error("data is missing", extra={"unit": self.name, "gap": gap.id, "missing": gap.description})
        published = False
        while not (self.stopping.is_set() or control.accepted(gap.id)):
            with contextlib.suppress(KafkaError, TimeoutError):
                if not published:
                    await control.write(f"gap/{gap.id}", gap)
                    published = True
            await self._pause(0.5)
        self.health.gap, self.health.progressed = None, time.monotonic()

    async def note_restored(self) -> None:
        for gap in self.context.control.gaps():
            if gap.worker == self.name and gap.waiting and not gap.went_on:
                await self.context.control.write(f"gap/{gap.id}", replace(gap, cleared=format_time(now_ms())))
        self.health.restored, seconds = True, time.monotonic() - self._started
        self.metrics.restore_seconds.labels(self.stage).observe(seconds)
        log.info("restored", extra={"unit": self.name, "seconds": round(seconds, 3)})

    async def read_checkpoint[Checkpoint](self, kind: type[Checkpoint]) -> Checkpoint | None:
        checkpoint, offset = await self.store.read_checkpoint(kind)
        self.losses = Losses(self.context.control, self.name, self.store.topic_id("state"), offset)
        return checkpoint

    async def require_first_start(self, lost: str) -> bool:
        """With no checkpoint: true on a new deployment, false once the loss is accepted. Raises GapError."""
        first, _ = await self.store.bounds("state")
        if first == 0 and self.store.topic_id("state") == self.context.layout.state_topic_id:
            return True
        self.losses.require_accepted(
            f"state from {first}",
            f"{self.store.where('state')} has lost the checkpoint of {self.name}, and with it {lost}. It would go"
            f" on from the offsets of group {self.offsets_group}, and may repeat the few seconds before the loss",
        )
        return False

    async def require_snapshot(self, extent: Extent, lost: str) -> list[tuple[bytes, bytes]] | None:
        """None if it is gone and that is accepted. Raises GapError."""
        if (chunks := await self.store.read_snapshot(extent)) is None:
            self.losses.require_accepted(
                "snapshot",
                f"{self.store.where('snapshots')} has lost the snapshot of {self.name} at offset {extent.start},"
                f" and with it {lost}",
            )
        return chunks

    async def commit(self, records: Sequence[Outgoing], checkpoint: Struct) -> None:
        started = time.monotonic()
        await self.store.commit(records, checkpoint)
        self.metrics.commit_seconds.labels(self.stage).observe(time.monotonic() - started)

    async def compute[Result](self, job: Callable[[], Result], beside: bool) -> Result:
        """Kernels release the interpreter, so a large job gains by running `beside` the parser, in a thread."""
        timed = self.computing()(job)
        if beside:
            return await asyncio.get_running_loop().run_in_executor(_THREADS[self.stage], timed)
        return timed()

    @contextlib.contextmanager
    def computing(self) -> Iterator[None]:
        """Time a stretch that does not wait."""
        started, cpu = time.monotonic(), time.thread_time()
        yield
        self.metrics.cpu_seconds.labels(self.stage).inc(time.thread_time() - cpu)
        self.metrics.batch_seconds.labels(self.stage).observe(time.monotonic() - started)
