"""Looks for what is wrong though watching goes on, and says so in the log, the metrics and the status."""

import asyncio
import contextlib
import logging
import math
import time

from dicewatch.stream.agreement import differences, shared_settings
from dicewatch.stream.kafka.connection import explain
from dicewatch.stream.kafka.pacing import THROTTLES
from dicewatch.stream.kafka.wire import Broker
from dicewatch.stream.monitoring.notices import KINDS, SHARED_KINDS
from dicewatch.stream.monitoring.status import Status
from dicewatch.stream.stored.control import Live, SharedNotice
from dicewatch.stream.topics import owned_topics, wrong_settings
from dicewatch.stream.worker.worker import Context

log = logging.getLogger(__name__)

_TOPIC_SECONDS = 30
_SHARING_SECONDS = 10
_SHARED_FOR_SECONDS = 25  # then its author is taken to have gone
_ENOUGH_REPLICAS = 3
_LONGEST_VALUE = 80


class Inspector:
    def __init__(self, context: Context, status: Status) -> None:
        self._context, self._status, self._control = context, status, context.control
        self._shared_settings = shared_settings(context.settings, context.rules)
        self._of_topics: dict[str, str] = {}
        self._own: dict[str, str] = {}

    async def run(self) -> None:
        await asyncio.gather(self._show(), self._inspect_topics(), self._share())

    async def _show(self) -> None:
        metrics, counted = self._context.metrics, THROTTLES.seconds
        while True:
            self._own = self._own_notices()
            found = self._others_notices() | self._own
            before, self._status.noticed = self._status.noticed, {k: found[k] for k in KINDS if k in found}
            for kind in KINDS:
                metrics.notices.labels(kind).set(kind in found)
                if kind in found and found[kind] != before.get(kind):
                    log.warning("notice", extra={"kind": kind, "notice": found[kind]})
                elif kind in before and kind not in found:
                    log.info("notice over", extra={"kind": kind})
            metrics.throttled_seconds.inc(THROTTLES.seconds - counted)
            counted = THROTTLES.seconds
            await asyncio.sleep(0.5)

    def _own_notices(self) -> dict[str, str]:
        notices = dict(self._of_topics)
        for worker in self._status.workers.values():
            notices |= {kind: text for kind, text in worker.notices.items() if text}
        if gaps := [gap for gap in self._control.gaps() if gap.waiting]:
            more = f" There are {len(gaps) - 1} earlier losses." if gaps[1:] else ""
            notices["data_lost"] = f"Data is missing: {gaps[-1].description}.{more} See `dicewatch gaps`."
        if quotas := THROTTLES.recent():
            notices["throttled"] = f"Kafka's {' and '.join(sorted(quotas))} quota is slowing dicewatch down."
        if differing := self._differing_settings():
            notices["settings_differ"] = (
                f"Instances disagree on settings: {differing}. Each router reads the feed by its own instance's,"
                " and the first router's instance decides the rest."
            )
        return notices

    def _differing_settings(self) -> str:
        live, group = self._control.get("live", Live), self._status.membership
        decides = self._status.runs_first_router()
        if decides or not (live and group and group.settled.is_set()):
            return ""
        return "; ".join(
            f"{name} is {in_force}, but {own} on another"
            if len(in_force + own) <= _LONGEST_VALUE
            else f"{name} differs"
            for name, in_force, own in differences(live, self._shared_settings)
        )

    def _others_notices(self) -> dict[str, str]:
        fresh = time.monotonic() - _SHARED_FOR_SECONDS
        kinds = [k for k in SHARED_KINDS if self._control.written_at.get(f"notice/{k}", -math.inf) > fresh]
        shared = {kind: self._control.get(f"notice/{kind}", SharedNotice) for kind in kinds}
        return {kind: notice.text for kind, notice in shared.items() if notice and notice.text}

    async def _share(self) -> None:
        told: dict[str, float] = {}
        while True:
            await asyncio.sleep(1)
            for kind in SHARED_KINDS:
                text, now = self._own.get(kind, ""), time.monotonic()
                if (now - told.get(kind, -math.inf) > _SHARING_SECONDS) if text else kind in told:
                    told[kind] = now
                    if not text:
                        del told[kind]
                    with contextlib.suppress(Exception):  # the workers report Kafka's faults
                        await self._control.write(f"notice/{kind}", SharedNotice(text))

    async def _inspect_topics(self) -> None:
        while True:
            try:
                async with Broker(self._context.options) as broker:
                    self._of_topics = await self._topic_notices(broker)
            except Exception as error:
                log.warning("cannot inspect the topics", extra={"cause": explain(error)})
                if not (isinstance(error, TimeoutError) or getattr(error, "retriable", False)):
                    self._of_topics["topic_settings"] = f"The topics cannot be checked: {explain(error)}."
            await asyncio.sleep(min(_TOPIC_SECONDS, self._context.settings.stall_timeout))
            await asyncio.sleep(10 * _TOPIC_SECONDS * THROTTLES.sparing_requests)

    async def _topic_notices(self, broker: Broker) -> dict[str, str]:
        settings, notices = self._context.settings, {}
        if wrong := await wrong_settings(broker, settings):
            notices["topic_settings"] = (
                f"Mend this before the next start, which would fail: {'; '.join(wrong)}."
            )
        owned = owned_topics(settings)
        found = await broker.topics([settings.rolls_topic, *(topic.name for topic in owned)])
        if missing := [topic.name for topic in owned if topic.optional and topic.name not in found]:
            notices["evidence_not_kept"] = (
                f"Cases and their evidence need topics that are missing: {', '.join(missing)}. See `dicewatch topics`."
            )
        elif (
            0
            <= int((await broker.config(throws := settings.topic("throws"))).get("retention.ms", -1))
            < (self._context.rules.evidence_ms)
        ):
            notices["evidence_not_kept"] = (
                f"The retention of {throws} is under DICEWATCH_EVIDENCE_DAYS, so an alert's first throws may be gone."
            )
        enough = min(_ENOUGH_REPLICAS, broker.n_brokers)
        if few := [
            f"{name} has {info.replicas}" for name, info in sorted(found.items()) if info.replicas < enough
        ]:
            notices["few_replicas"] = (
                f"The cluster has {broker.n_brokers} brokers, yet topics have under {enough} replicas, so the loss of"
                f" a broker can stop dicewatch or lose data: {', '.join(few)}."
            )
        if any(not info.id.strip("0") for info in found.values()):
            notices["no_topic_ids"] = (
                "This cluster gives topics no ids, so one that is deleted and made again may go unnoticed."
            )
        return notices
