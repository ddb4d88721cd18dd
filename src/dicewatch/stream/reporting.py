"""What an instance tells onlookers: gauges, offsets for lag tools, and the floor for consoles."""

import asyncio
import logging
from collections.abc import Mapping

from prometheus_client import Gauge

from dicewatch.events.activity import FloorReport, Rejecting
from dicewatch.events.messages import Matrix, encode
from dicewatch.stream.control import now_ms
from dicewatch.stream.kafka.connection import explain
from dicewatch.stream.kafka.pacing import THROTTLES
from dicewatch.stream.kafka.producing import Outgoing, Producer
from dicewatch.stream.kafka.wire import Broker
from dicewatch.stream.router.router import Router
from dicewatch.stream.shard.shard import Shard
from dicewatch.stream.stored.control import Live
from dicewatch.stream.worker.worker import Context, Worker

log = logging.getLogger(__name__)

_SUMMARIES_PER_SHARD = 100
_SPREAD_SECONDS = 0.08  # the shards' summaries are spread over this, so that no roll waits for them all
_ENTRIES_PER_REPORT = 200  # keeps a report in one record, with the longest ids too


class Reporter:
    """Nothing here may hold the stream up: what cannot be sent is dropped."""

    def __init__(self, context: Context, workers: Mapping[int, Worker]) -> None:
        self._context, self._workers, self._metrics = context, workers, context.metrics
        self._reports: asyncio.Queue[list[FloorReport]] = asyncio.Queue(1)
        self._shown: Live | None = None
        metrics = self._metrics
        metrics.active_gamblers.set_function(
            lambda: sum(s.detector.active for s in self._shards() if s.detector)
        )
        metrics.tracked_gamblers.set_function(
            lambda: sum(s.detector.tracked for s in self._shards() if s.detector)
        )
        metrics.tracked_tables.set_function(
            lambda: sum(len(router.tables.names) for router in self._routers())
        )
        metrics.faulty_tables.set_function(lambda: sum(router.tables.faulty() for router in self._routers()))
        for stage, owned in (("router", self._routers), ("shard", self._shards)):
            metrics.workers.labels(stage).set_function(lambda owned=owned: len(owned()))  # type: ignore[misc]
            metrics.oldest_waiting.labels(stage).set_function(
                lambda owned=owned: max((w.health.waiting_seconds() for w in owned()), default=0)  # type: ignore[misc]
            )
            metrics.backlog.labels(stage).set_function(
                lambda owned=owned: sum(worker.backlog() for worker in owned())  # type: ignore[misc]
            )

    def _shards(self) -> list[Shard]:
        return [worker for worker in self._workers.values() if isinstance(worker, Shard)]

    def _routers(self) -> list[Router]:
        return [worker for worker in self._workers.values() if isinstance(worker, Router)]

    async def run(self) -> None:
        await asyncio.gather(self._observe(), self._send(), self._show_models())

    async def _observe(self) -> None:
        while True:
            await asyncio.sleep(10 if THROTTLES.recent() else 1)  # a quota is better spent on rolls
            tables = [table for router in self._routers() for table in router.tables.activity()]
            gamblers = []
            for shard in (shards := self._shards()):
                await asyncio.sleep(_SPREAD_SECONDS / len(shards))
                gamblers += shard.new_summaries(_SUMMARIES_PER_SHARD)
            gamblers += [one for router in self._routers() for one in router.new_summaries()]
            rejecting = next(filter(None, [self._check_feed(router) for router in self._routers()]), None)
            parts = [
                slice(i, i + _ENTRIES_PER_REPORT)
                for i in range(0, max(len(tables), len(gamblers), bool(rejecting)), _ENTRIES_PER_REPORT)
            ]
            if not self._reports.full():
                self._reports.put_nowait(
                    [FloorReport(now_ms(), tables[part], gamblers[part], rejecting) for part in parts]
                )

    @staticmethod
    def _check_feed(router: Router) -> Rejecting | None:
        for table, fault in router.tables.take_notices():
            log.warning("faulty feed", extra={"table": table, "kind": fault.kind, "fault": fault.text})
        rejecting, notices = router.rejecting(), router.health.notices
        if rejecting and not notices.get("all_rejected"):
            log.error(
                "nearly every event is rejected", extra={"code": rejecting.code, "reason": rejecting.reason}
            )
        notices["all_rejected"] = (
            f"Nearly every event is being rejected, most often as {rejecting.code}, so the floor is not watched."
            if rejecting
            else None
        )
        skipping = "Every event is being skipped, so the floor is not watched. Check DICEWATCH_ONLY."
        notices["all_skipped"] = skipping if router.skips_everything else None
        return rejecting

    async def _send(self) -> None:
        published: dict[str, dict[int, int]] = {}
        topic = self._context.settings.topic("floor")
        while True:
            try:
                async with (
                    Broker(self._context.options) as broker,
                    Producer(self._context.options) as producer,
                ):
                    while True:
                        reports = await self._reports.get()
                        await producer.send([Outgoing(topic, 0, None, encode(report)) for report in reports])
                        for worker in list(self._workers.values()):
                            if (offsets := worker.committed_offsets) and offsets != published.get(
                                worker.name
                            ):
                                await broker.publish_offsets(worker.offsets_group, worker.source(), offsets)
                                published[worker.name] = offsets
            except Exception as error:
                log.warning("cannot report", extra={"cause": explain(error)})
                await asyncio.sleep(5)

    async def _show_models(self) -> None:
        while True:
            live, metrics = await self._context.control.live(), self._metrics
            if live is not self._shown:
                self._shown, states = live, live.model.states
                metrics.model_version.set(live.model.version)
                metrics.model_pinned.set(live.model.status == "pinned")
                metrics.refit_gate.set(live.refit.gate)
                metrics.refit_gate_open.set(live.refit.gate_open)
                _show_matrix(metrics.transition, states, live.model.transition)
                _show_matrix(metrics.configured_transition, states, live.rules.model.transition)
                _show_matrix(metrics.transition_counts, states, live.refit.counts)
            await self._context.control.next_news()


def _show_matrix(gauge: Gauge, states: list[str], matrix: Matrix) -> None:
    gauge.clear()
    for source, row in zip(states, matrix, strict=True):
        for target, value in zip(states, row, strict=True):
            gauge.labels(source, target).set(value)
