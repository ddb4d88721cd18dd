"""Reading the alerts topic, through any fault of Kafka's."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from dicewatch.events.messages import Alert
from dicewatch.feeds.receiver import Receiver
from dicewatch.settings import Settings
from dicewatch.stream.kafka.connection import client_options, explain

log = logging.getLogger(__name__)

POLL_MS = 5000
PATIENCE = 30  # seconds for any one call: aiokafka retries some for ever

_RETRY_SECONDS = 2
_STOP_SECONDS = 3


async def keep_consuming(
    settings: Settings, receiver: Receiver, consume: Callable[[AIOKafkaConsumer, str], Awaitable[None]]
) -> None:
    """Run `consume(consumer, topic)` until cancelled.

    After an error the consumer is dropped with nothing more committed, since its position may then be
    past records that it never handed over.
    """
    topic = settings.topic("alerts")
    while True:
        consumer = AIOKafkaConsumer(
            **client_options(settings)
            | {
                "group_id": settings.topic(receiver.group),
                "isolation_level": "read_committed",
                "enable_auto_commit": False,
                "auto_offset_reset": "earliest",  # a lost position repeats alerts, and skips none
                "session_timeout_ms": round(settings.session_timeout * 1000),
                "heartbeat_interval_ms": round(settings.session_timeout * 1000 / 4),
                "max_poll_interval_ms": 2**31 - 1,  # a receiver may be down for days
                "metadata_max_age_ms": 30_000,
            }
        )
        try:
            async with asyncio.timeout(PATIENCE):
                await consumer.start()
                # Asking for the topic by name could create it, with the wrong settings.
                exists = topic in await consumer.topics()
            if exists:
                await consume(consumer, topic)
            else:
                log.warning("waiting for the topic: it is missing or may not be read", extra={"topic": topic})
        except (KafkaError, OSError) as error:
            log.error(
                "lost Kafka; connecting again", extra={"target": receiver.target, "cause": explain(error)}
            )
        finally:
            with suppress(KafkaError, OSError):
                await asyncio.wait_for(consumer.stop(), _STOP_SECONDS)
        await asyncio.sleep(_RETRY_SECONDS)


async def report_aged_out(consumer: AIOKafkaConsumer, positions: dict[TopicPartition, int]) -> None:
    """The consumer would go on from the oldest message without a word."""
    for partition, oldest in (await consumer.beginning_offsets(list(positions))).items():
        if positions[partition] < oldest:
            where = {"partition": partition.partition, "first": positions[partition], "last": oldest - 1}
            log.error("offsets of the alerts topic were deleted before they were forwarded", extra=where)


def read_alert(record: ConsumerRecord) -> Alert | None:
    try:
        return msgspec.json.decode(record.value or b"", type=Alert)
    except (msgspec.DecodeError, UnicodeError) as error:
        where = {"partition": record.partition, "offset": record.offset, "cause": str(error)}
        log.error("skipped a message that is not an alert", extra=where)
        return None
