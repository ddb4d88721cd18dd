"""Each message of the alerts topic to one receiver: at least once, and each subject's in order."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import CommitFailedError

from dicewatch.events.messages import Alert
from dicewatch.feeds.outbox import Message, Note, Outbox, Queue, read_note
from dicewatch.feeds.receiver import Failure, Receiver
from dicewatch.feeds.source import PATIENCE, POLL_MS, keep_consuming, read_alert, report_aged_out
from dicewatch.settings import Settings
from dicewatch.stream.kafka.connection import client_options

log = logging.getLogger(__name__)

_MOST_HELD = 10_000  # past this the rest waits in Kafka
# However many subjects are held, a receiver in trouble gets few requests.
_PAUSE_AFTER_REFUSAL = 0.05
_PAUSE_WHILE_DOWN = 1.0


class _Outboxes(ConsumerRebalanceListener):  # type: ignore[misc]
    """After a rebalance each is opened anew, and what it held is read again."""

    def __init__(self) -> None:
        self.current: dict[TopicPartition, Outbox] = {}

    def on_partitions_revoked(self, _: object) -> None:
        self.current = {}

    def on_partitions_assigned(self, _: object) -> None:
        self.current = {}


class Relay(ABC):
    def __init__(self, settings: Settings, receiver: Receiver) -> None:
        self._settings = settings
        self._receiver = receiver

    @abstractmethod
    async def send(self, message: Message) -> Failure | None:
        """One attempt."""

    def wants(self, alert: Alert, written_ms: int) -> bool:
        """Asked of each message in turn, with the time at which the daemon wrote it."""
        return True

    async def first_wanted(self, consumer: AIOKafkaConsumer, partition: TopicPartition) -> int:
        """The offset at which a new receiver begins."""
        return 0

    async def recall(self, consumer: AIOKafkaConsumer, partition: TopicPartition, offset: int) -> None:
        """Learn what `wants` needs to know of the messages before this offset. It may move the consumer."""
        return

    async def run(self) -> None:
        await keep_consuming(self._settings, self._receiver, self._consume)

    async def _consume(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        consumer.subscribe([topic], listener=(listener := _Outboxes()))
        while True:
            async with asyncio.timeout(PATIENCE + self._settings.session_timeout):
                record = await self._next_record(consumer, listener.current.values())
                outboxes = listener.current
                for partition in consumer.assignment() - outboxes.keys():
                    outboxes[partition] = await self._open(consumer, partition)
                    if record and record.partition == partition.partition:
                        record = None  # it will come again
                if record is None:
                    await _pass_markers(consumer, outboxes)
            if outboxes is not listener.current:
                continue
            if record:
                await self._take(outboxes, record)
            await self._retry_one(outboxes.values())
            held = _held(outboxes.values())
            self._receiver.held.set(held)
            if outboxes is listener.current:
                offsets = {partition: outbox.to_commit() for partition, outbox in outboxes.items()}
                # With nothing new too: it shows that Kafka still answers.
                with suppress(CommitFailedError):  # a rebalance: the next owner repeats this message
                    await asyncio.wait_for(consumer.commit(offsets or None), PATIENCE)
                    if not held:
                        self._receiver.progress.set_to_current_time()

    async def _next_record(
        self, consumer: AIOKafkaConsumer, outboxes: Collection[Outbox]
    ) -> ConsumerRecord | None:
        """Waits no longer than until a held message is due."""
        waits = [queue.due - time.monotonic() for outbox in outboxes for queue in outbox.queues.values()]
        wait = max(0, min([POLL_MS / 1000, *waits]))
        if _held(outboxes) >= _MOST_HELD:
            await asyncio.sleep(wait)
            return None
        batches = await consumer.getmany(timeout_ms=round(1000 * wait), max_records=1)
        return next((records[0] for records in batches.values()), None)

    async def _open(self, consumer: AIOKafkaConsumer, partition: TopicPartition) -> Outbox:
        """Sends the consumer to the committed offset, so that the outbox misses nothing."""
        # The consumer tells a committed offset, but not the note that came with it.
        admin = AIOKafkaAdminClient(**client_options(self._settings))
        try:
            await admin.start()
            group = self._settings.topic(self._receiver.group)
            offset, note = (await admin.list_consumer_group_offsets(group, None, [partition]))[partition]
        finally:
            await admin.close()
        if offset < 0:
            await consumer.seek_to_beginning(partition)
            return Outbox(0, Note(await self.first_wanted(consumer, partition)))
        await report_aged_out(consumer, {partition: offset})
        await self.recall(consumer, partition, offset)
        consumer.seek(partition, offset)
        return Outbox(offset, read_note(note))

    async def _take(self, outboxes: dict[TopicPartition, Outbox], record: ConsumerRecord) -> None:
        partition = TopicPartition(record.topic, record.partition)
        outbox = outboxes[partition]
        outbox.note_read(record.offset)
        alert = read_alert(record)
        if not (alert and self.wants(alert, record.timestamp)):
            return
        if queue := outbox.add(Message(record.offset, alert, record.value)):
            await self._attempt(outbox, queue)

    async def _retry_one(self, outboxes: Collection[Outbox]) -> None:
        held = [(outbox, queue) for outbox in outboxes for queue in outbox.queues.values()]
        if held and (first := min(held, key=lambda each: each[1].due))[1].due <= time.monotonic():
            await self._attempt(*first)

    async def _attempt(self, outbox: Outbox, queue: Queue) -> None:
        message = queue.messages[0]
        sent = {"alert": message.alert.id, "revision": message.alert.revision}
        failure = await self.send(message)
        self._receiver.note(failure, **sent)
        if failure:
            queue.due = time.monotonic() + queue.backoff.next_wait()
            await asyncio.sleep(_PAUSE_AFTER_REFUSAL if failure.refused else _PAUSE_WHILE_DOWN)
        else:
            outbox.delivered(queue)
            log.info("delivered", extra={"target": self._receiver.target} | sent)


def _held(outboxes: Collection[Outbox]) -> int:
    return sum(len(queue.messages) for outbox in outboxes for queue in outbox.queues.values())


async def _pass_markers(consumer: AIOKafkaConsumer, outboxes: dict[TopicPartition, Outbox]) -> None:
    """Or lag tools would count the last transaction's marker as unread."""
    for partition, outbox in outboxes.items():
        outbox.position = max(outbox.position, await consumer.position(partition))
