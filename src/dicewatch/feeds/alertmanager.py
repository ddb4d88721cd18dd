"""Live alerts to Alertmanager, which keeps nothing across a restart and has to be told again and again.

So the forwarder reads the topic from its start to learn what is live. The group's offsets only mark how
far Alertmanager has been told.
"""

import asyncio
import logging
from dataclasses import dataclass, field

from aiokafka import AIOKafkaConsumer, TopicPartition

from dicewatch.events.messages import Alert, encode, format_time
from dicewatch.feeds.receiver import Receiver
from dicewatch.feeds.source import PATIENCE, POLL_MS, keep_consuming, read_alert, report_aged_out
from dicewatch.printable import printable
from dicewatch.settings import Settings
from dicewatch.stream.control import now_ms

log = logging.getLogger(__name__)

RESEND_SECONDS = 15
_LEASE_MS = 3_600_000  # how long an alert outlives a dead forwarder
_BRIEF_MS = 60_000  # twice Alertmanager's default group_wait, within which a resolved alert pages nobody
_ALERTS_PER_REQUEST = 200


@dataclass
class _Ledger:
    live: dict[str, Alert] = field(default_factory=dict)
    untold: dict[str, Alert] = field(default_factory=dict)
    """The latest revision of each alert that Alertmanager is behind on."""
    never_told: set[str] = field(default_factory=set)

    def add(self, alert: Alert, is_news: bool) -> None:
        if is_news and alert.id not in self.live:
            self.never_told.add(alert.id)
        if alert.status == "ended":
            self.live.pop(alert.id, None)
        else:
            self.live[alert.id] = alert
        if is_news or alert.status != "ended":
            self.untold[alert.id] = alert
        else:
            self.untold.pop(alert.id, None)

    def lifetime_ms(self, alert: Alert) -> int:
        if alert.status != "ended":
            return _LEASE_MS
        return _BRIEF_MS if alert.id in self.never_told else 0


class Alertmanager:
    def __init__(self, settings: Settings, receiver: Receiver) -> None:
        self._settings = settings
        self._receiver = receiver
        self._ledger = _Ledger()
        self._read_to: dict[TopicPartition, int] = {}
        self._news_from: dict[TopicPartition, int] = {}
        self._caught_up = False
        # A repeat must not overtake the alert's end, nor the ledger change under a request.
        self._telling = asyncio.Lock()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(keep_consuming(self._settings, self._receiver, self._consume))
            tasks.create_task(self._keep_repeating())

    async def _keep_repeating(self) -> None:
        """Apart from the reading, so that an outage of Kafka resolves nothing."""
        while True:
            await asyncio.sleep(RESEND_SECONDS)
            async with self._telling:
                if self._caught_up:
                    self._ledger.untold |= self._ledger.live
                    await self._tell()

    async def _consume(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        # The consumer knows a topic's partitions only once it has been given one and has used it.
        consumer.assign([TopicPartition(topic, 0)])
        await consumer.end_offsets([TopicPartition(topic, 0)])
        numbers = consumer.partitions_for_topic(topic)
        partitions = [TopicPartition(topic, number) for number in numbers]
        await asyncio.wait_for(self._take_up(consumer, partitions), PATIENCE)
        wait_ms = 0
        while consumer.partitions_for_topic(topic) == numbers:
            await self._read_to_the_end(consumer, partitions, wait_ms)
            async with self._telling:
                self._caught_up = True
                told = await self._tell()
            if told:
                await asyncio.wait_for(consumer.commit(self._read_to), PATIENCE)
                self._receiver.progress.set_to_current_time()
            else:
                await self._receiver.backoff.wait()
            wait_ms = POLL_MS if told else 0

    async def _take_up(self, consumer: AIOKafkaConsumer, partitions: list[TopicPartition]) -> None:
        consumer.assign(partitions)
        if not self._news_from:
            told_to = await _committed(consumer, partitions)
            await report_aged_out(consumer, told_to)
            # At a first start, alerts that have already ended page nobody.
            ends = await consumer.end_offsets(partitions)
            self._news_from = {each: min(told_to.get(each, end), end) for each, end in ends.items()}
        for partition in partitions:
            consumer.seek(partition, self._read_to.get(partition, 0))

    async def _read_to_the_end(
        self, consumer: AIOKafkaConsumer, partitions: list[TopicPartition], wait_ms: int
    ) -> None:
        """In a backlog, an alert's end may be just behind it, and has to be known before it is told."""
        ends = None
        while ends is None or any(self._read_to[each] < end for each, end in ends.items()):
            async with asyncio.timeout(PATIENCE):
                batches = await consumer.getmany(timeout_ms=100 if ends else wait_ms)
                positions = {each: await consumer.position(each) for each in partitions}
                ends = await consumer.end_offsets(partitions)
            async with self._telling:
                for partition, records in batches.items():
                    for record in records:
                        if alert := read_alert(record):
                            self._ledger.add(alert, record.offset >= self._news_from.get(partition, 0))
                for partition, position in positions.items():
                    if position < self._read_to.get(partition, 0):  # the topic was made again
                        self._news_from[partition] = 0
                self._read_to = positions

    async def _tell(self) -> bool:
        ledger = self._ledger
        untold = list(ledger.untold.values())
        for first in range(0, len(untold), _ALERTS_PER_REQUEST):
            alerts = untold[first : first + _ALERTS_PER_REQUEST]
            body = encode([self._notice(alert) for alert in alerts])
            if not await self._receiver.post(self._receiver.url / "api/v2/alerts", body, {}):
                return False
            for alert in alerts:
                del ledger.untold[alert.id]
                ledger.never_told.discard(alert.id)
            log.debug("delivered", extra={"target": "alertmanager", "alerts": len(alerts)})
        return True

    def _notice(self, alert: Alert) -> dict[str, object]:
        now = now_ms()
        video = (f"{printable(span.table_id)}: {span.start} to {span.end}" for span in alert.spans)
        return {
            # Labels are an alert's identity there, so nothing that a revision can change is among them.
            "labels": {
                "alertname": "CrookedDiceSuspected",
                "severity": "critical",
                "app_id": self._settings.app_id,
                "alert_id": alert.id,
                "gambler_id": printable(alert.gambler_id),
            },
            "annotations": {
                "summary": printable(alert.summary),
                "status": alert.status,
                "tables": printable(", ".join(alert.table_ids)),
                "video": "\n".join(video),
                "evidence": f"{alert.evidence:.1f}",
                "threshold": f"{alert.threshold:.1f}",
            },
            # A table's clock may be ahead, and Alertmanager refuses an end before the start.
            "startsAt": min(alert.raised_at, format_time(now)),
            "endsAt": format_time(now + self._ledger.lifetime_ms(alert)),
        }


async def _committed(
    consumer: AIOKafkaConsumer, partitions: list[TopicPartition]
) -> dict[TopicPartition, int]:
    """aiokafka reads a coordinator's passing error as "no offset", so that answer is asked for twice."""
    offsets = {each: await consumer.committed(each) for each in partitions}
    if None in offsets.values():
        await asyncio.sleep(1)
        offsets = {each: await consumer.committed(each) for each in partitions}
    return {each: offset for each, offset in offsets.items() if offset is not None}
