"""One instance: checks the deployment, joins the group, and runs the workers that it is given."""

import asyncio
import gc
import logging
import math
import threading
from concurrent.futures import Future

from msgspec.structs import replace

from dicewatch import __version__
from dicewatch.detection.rules import Rules, check_change
from dicewatch.errors import DicewatchError
from dicewatch.settings import Settings
from dicewatch.stream.control import Control
from dicewatch.stream.inspector import Inspector
from dicewatch.stream.kafka.clients import timeout_unless_throttled
from dicewatch.stream.kafka.connection import client_options, connect
from dicewatch.stream.kafka.membership import Membership
from dicewatch.stream.kafka.wire import Broker
from dicewatch.stream.monitoring.status import Status
from dicewatch.stream.registry import SchemaRegistry
from dicewatch.stream.reporting import Reporter
from dicewatch.stream.router.router import Router
from dicewatch.stream.shard.shard import Shard
from dicewatch.stream.stored.control import Layout, Live
from dicewatch.stream.topics import ensure_topics, wrong_settings
from dicewatch.stream.warm_up import warm_up
from dicewatch.stream.worker.worker import Context, Worker

log = logging.getLogger(__name__)

_SNAPSHOT_GRACE_SECONDS = 5  # past that a replay does as well, and SIGTERM is promised to take under 10


class Daemon:
    def __init__(self, settings: Settings) -> None:
        """Raises DicewatchError for a bad setting or model file."""
        self._settings = settings
        self._rules = replace(
            settings.rules(), max_gamblers=math.ceil(settings.max_gamblers / settings.shards)
        )
        self._options = client_options(settings)
        model = self._rules.model
        self._registry = SchemaRegistry(settings, settings.dialect(model.n_faces, model.first_face))
        self._workers: dict[int, Worker] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._stopping = False
        self.status = Status(settings.stall_timeout)
        if settings.rolls_topic.startswith(settings.topic("")):
            raise DicewatchError(
                "DICEWATCH_ROLLS_TOPIC: names that start with DICEWATCH_APP_ID are the daemon's own"
            )

    async def run(self, console_url: str) -> None:
        """Runs until cancelled, then stops cleanly. Raises DicewatchError if it cannot start."""
        # A task of its own, because aiokafka's clients swallow a cancellation that comes while they close.
        checking = asyncio.create_task(self._check_deployment())
        try:
            control, layout = await asyncio.shield(checking)
        finally:
            checking.cancel()
        log.info("starting", extra={"version": __version__, "console": console_url})
        await _in_background(self._rules)
        gc.freeze()  # a full collection over numba's objects would hold the stream up

        membership = Membership(self._settings, self._options, self._assign)
        self._context = Context(
            self._settings,
            self._options,
            self._rules,
            layout,
            control,
            self.status.metrics,
            membership.settled,
        )
        self.status.membership, self.status.control = membership, control
        jobs = (
            control.follow(),
            membership.run(),
            Reporter(self._context, self._workers).run(),
            Inspector(self._context, self.status).run(),
        )
        services = [asyncio.create_task(job) for job in jobs]
        try:
            done, _ = await asyncio.wait(services, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            await self._stop(services)

    async def _check_deployment(self) -> tuple[Control, Layout]:
        settings = self._settings
        async with connect(settings) as broker, timeout_unless_throttled(60):
            await broker.check_versions()
            topics = await ensure_topics(broker, settings, optional_too=True)
            control = await Control.read(broker, settings)
            stored = control.get("layout", Layout)
            for name in ("shards", "routers") if stored else ():
                if getattr(stored, name) != getattr(settings, name):
                    raise DicewatchError(
                        f"DICEWATCH_{name.upper()}: this deployment was started with {getattr(stored, name)},"
                        " which cannot change; for another number use a new DICEWATCH_APP_ID"
                    )
            if live := control.get("live", Live):
                check_change(live.rules, self._rules)
            if wrong := await wrong_settings(broker, settings):
                raise DicewatchError("; ".join(wrong))
            # Rolls were routed, yet nothing says where anybody stood: this is no new deployment.
            orphaned = (
                not stored and await self._used(broker, "routed") and not await self._used(broker, "state")
            )
            state_id = "" if orphaned else topics[settings.topic("state")].id
            layout = stored or Layout(settings.shards, settings.routers, state_id)
            if not stored:
                await control.write("layout", layout)
        return control, layout

    async def _used(self, broker: Broker, name: str) -> bool:
        return (await broker.bounds(self._settings.topic(name), 0))[1] > 0

    def _assign(self, partitions: set[int]) -> None:
        workers, shards = self._workers, self._settings.shards
        for partition in workers.keys() - partitions:
            workers.pop(partition).stopping.set()
            self._tasks.pop(partition).cancel()
        for partition in () if self._stopping else partitions - workers.keys():
            worker = (
                Shard(self._context, partition)
                if partition < shards
                else Router(self._context, partition - shards, self._registry)
            )
            workers[partition], self._tasks[partition] = worker, asyncio.create_task(worker.run())
        self.status.workers = {partition: worker.health for partition, worker in workers.items()}
        log.info("assigned", extra={"units": sorted(worker.name for worker in workers.values())})

    async def _stop(self, services: list[asyncio.Task[None]]) -> None:
        """Snapshot first and leave the group last, so that successors find the snapshots."""
        log.info("stopping")
        self._stopping = True
        for partition, worker in self._workers.items():
            worker.stopping.set()
            if not worker.health.restored:
                self._tasks[partition].cancel()
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=_SNAPSHOT_GRACE_SECONDS)
        tasks = [*self._tasks.values(), *services]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=2)
        log.info("stopped")


async def _in_background(rules: Rules) -> None:
    """Warm up in a thread that does not hold up an exit, as the loop's own would."""
    done: Future[None] = Future()
    done.set_running_or_notify_cancel()

    def work() -> None:
        try:
            warm_up(rules)
        except Exception as error:
            done.set_exception(error)
        else:
            done.set_result(None)

    threading.Thread(target=work, daemon=True).start()
    await asyncio.wrap_future(done)
