"""Live alerts to Alertmanager, which keeps nothing across a restart and has to be told again and again.

So the forwarder reads the topic from its start to learn what is live. The group's offsets only mark how
far Alertmanager has been told.
"""

import asyncio
import logging

from aiokafka import AIOKafkaConsumer, TopicPartition

from dicewatch.events.messages import Alert, encode, format_time
from dicewatch.feeds.ledger import Ledger
from dicewatch.feeds.paging import Recency, console_link
from dicewatch.feeds.posting import HttpReceiver
from dicewatch.feeds.receiver import Backoff, Failure
from dicewatch.feeds.source import PATIENCE, POLL_MS, keep_consuming, read_alert, report_aged_out
from dicewatch.printable import printable
from dicewatch.settings import Settings
from dicewatch.stream.kafka.connection import client_options
from dicewatch.stream.kafka.wire import Broker
from dicewatch.wording import alert_words, video

log = logging.getLogger(__name__)

RESEND_SECONDS = 15
_ALERTS_PER_REQUEST = 200


class Alertmanager:
    def __init__(self, settings: Settings, receiver: HttpReceiver) -> None:
        self._settings = settings
        self._receiver = receiver
        self._ledger = Ledger()
        self._recency = Recency(settings, receiver)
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
                    self._ledger.repeat(self._receiver.now_ms())
                    await self._tell()

    async def _consume(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        # The consumer knows only assigned topics' partitions, and a second assignment can end its coordinator.
        async with Broker(client_options(self._settings)) as broker:
            found = await broker.topics([topic])
        if topic not in found:
            return
        numbers = set(range(found[topic].partitions))
        partitions = [TopicPartition(topic, number) for number in numbers]
        await asyncio.wait_for(self._take_up(consumer, partitions), PATIENCE)
        wait_ms, backoff = 0, Backoff()
        while consumer.partitions_for_topic(topic) == numbers:
            await self._read_to_the_end(consumer, partitions, wait_ms)
            async with self._telling:
                self._caught_up = True
                is_up = await self._tell()
                held = self._ledger.held()
            self._receiver.held.set(held)
            if not held:
                await asyncio.wait_for(consumer.commit(self._read_to), PATIENCE)
                self._receiver.progress.set_to_current_time()
            if is_up:
                wait_ms, backoff = POLL_MS, Backoff()
            else:
                wait_ms = 0
                await asyncio.sleep(backoff.next_wait())

    async def _take_up(self, consumer: AIOKafkaConsumer, partitions: list[TopicPartition]) -> None:
        consumer.assign(partitions)
        ends = await consumer.end_offsets(partitions)
        if not self._news_from:
            told_to = await _committed(consumer, partitions)
            await report_aged_out(consumer, told_to)
            # At a first start, alerts that have already ended page nobody.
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
                            is_news = record.offset >= self._news_from.get(partition, 0)
                            self._take(alert, record.timestamp, is_news)
                for partition, position in positions.items():
                    if position < self._read_to.get(partition, 0):  # the topic was made again
                        self._news_from[partition] = 0
                self._read_to = positions

    def _take(self, alert: Alert, written_ms: int, is_news: bool) -> None:
        if self._ledger.knows(alert) or self._recency.is_recent(alert, written_ms):
            self._ledger.add(alert, is_news)
        elif is_news:
            self._recency.pass_over(alert)

    async def _tell(self) -> bool:
        """False if Alertmanager is down. An alert that it refuses waits for the next repeat."""
        untold = list(self._ledger.untold.values())
        # An empty request first: the answer has Alertmanager's time, which decides what has ended.
        if untold and (failure := await self._post([])) and not failure.refused:
            return False
        for first in range(0, len(untold), _ALERTS_PER_REQUEST):
            if not await self._tell_of(untold[first : first + _ALERTS_PER_REQUEST]):
                return False
        return True

    async def _tell_of(self, alerts: list[Alert]) -> bool:
        failure = await self._post(alerts)
        if failure is None:
            self._ledger.told(alerts, self._receiver.now_ms())
        elif not failure.refused:
            return False
        elif len(alerts) == 1:
            self._ledger.refuse(alerts[0])
        else:  # find which
            half = len(alerts) // 2
            return await self._tell_of(alerts[:half]) and await self._tell_of(alerts[half:])
        return True

    async def _post(self, alerts: list[Alert]) -> Failure | None:
        body = encode([self._notice(alert) for alert in alerts])
        failure = await self._receiver.post(self._receiver.url / "api/v2/alerts", body, {})
        sent = {"alert": alerts[0].id} if len(alerts) == 1 else {"alerts": len(alerts)}
        self._receiver.note(failure, **sent)
        return failure

    def _notice(self, alert: Alert) -> dict[str, object]:
        now, words = self._receiver.now_ms(), alert_words(alert)
        end = self._ledger.end_ms(alert, now)
        annotations = {
            "subject": words.subject,
            "title": words.title,
            "summary": alert.summary,
            "status": "withdrawn" if alert.withdrawn else alert.status,
            "withdrawn": alert.withdrawn or "",
            "tables": ", ".join(alert.table_ids),
            "throwers": ", ".join(words.throwers),
            "evidence": f"{alert.evidence:.1f}",
            "threshold": f"{alert.threshold:.1f}",
        }
        link = console_link(self._settings, alert.id)
        return {
            # Labels are an alert's identity there, so nothing that a revision can change is among them.
            "labels": {
                "alertname": "CrookedDiceSuspected",
                "severity": "critical",
                "app_id": self._settings.app_id,
                "alert_id": alert.id,
                "gambler_id": printable(alert.gambler_id),
            },
            "annotations": {name: printable(text) for name, text in annotations.items() if text}
            | {"video": "\n".join(map(printable, video(alert)))},
            # A table's clock may be ahead, and Alertmanager refuses an end before the start.
            "startsAt": min(alert.raised_at, format_time(min(now, end))),
            "endsAt": format_time(end),
        } | ({"generatorURL": link} if link else {})


async def _committed(
    consumer: AIOKafkaConsumer, partitions: list[TopicPartition]
) -> dict[TopicPartition, int]:
    """aiokafka reads a coordinator's passing error as "no offset", so that answer is asked for twice."""
    offsets = {each: await consumer.committed(each) for each in partitions}
    if None in offsets.values():
        await asyncio.sleep(1)
        offsets = {each: await consumer.committed(each) for each in partitions}
    return {each: offset for each, offset in offsets.items() if offset is not None}
