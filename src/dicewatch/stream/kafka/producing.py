"""Writing to Kafka, in transactions and outside them."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from aiokafka import AIOKafkaProducer

from dicewatch.events.messages import Message, cloud_event_headers, encode
from dicewatch.settings import Settings
from dicewatch.stream.kafka.wire import abandon

MAX_RECORD_BYTES = 900_000  # under the brokers' default limit of 1 MiB
# A dead owner's open transaction holds readers up for this long, unless its successor comes first.
TRANSACTION_TIMEOUT = 10
_DEADLINE = 15  # aiokafka would retry for ever


class Outgoing(NamedTuple):
    topic: str
    partition: int
    key: bytes | None
    value: bytes
    headers: Sequence[tuple[str, bytes]] = ()

    @classmethod
    def of_message(
        cls, settings: Settings, topic: str, partition: int, key: bytes | None, message: Message
    ) -> Self:
        payload = encode(message)
        headers = cloud_event_headers(message, payload, settings.app_id)
        return cls(settings.topic(topic), partition, key, payload, headers)


class Producer:
    """Entering one that has a transactional id fences whoever had that id, and settles its transaction.

    After any error the outcome is unknown: leave it, enter a new one, and read back what was committed.
    """

    def __init__(self, options: Mapping[str, Any], transactional_id: str | None = None) -> None:
        self._producer = AIOKafkaProducer(
            **options,
            acks="all",
            transactional_id=transactional_id,
            transaction_timeout_ms=TRANSACTION_TIMEOUT * 1000,
            max_batch_size=MAX_RECORD_BYTES,
        )

    async def __aenter__(self) -> Self:
        try:
            async with asyncio.timeout(_DEADLINE):
                await self._producer.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await abandon(self._producer)

    async def prepare(self, topics: Sequence[str]) -> None:
        """Look the topics up now, and not inside the first transaction."""
        await asyncio.gather(*map(self._producer.partitions_for, topics))

    async def send(self, records: Sequence[Outgoing]) -> list[int]:
        """Returns the offsets, once every record is acknowledged."""
        async with asyncio.timeout(_DEADLINE):
            # A send waits when its batch is full. Start every partition first, so one request enlists them all.
            firsts = {(record.topic, record.partition): i for i, record in reversed(list(enumerate(records)))}
            sends = {}
            for i in (*firsts.values(), *range(len(records))):
                if i not in sends:
                    topic, partition, key, value, headers = records[i]
                    sends[i] = await self._producer.send(topic, value, key, partition, headers=list(headers))
            return [(await sends[i]).offset for i in range(len(records))]

    async def commit(self, records: Sequence[Outgoing]) -> list[int]:
        """Write all of the records or none."""
        async with asyncio.timeout(_DEADLINE):
            await self._producer.begin_transaction()
            # aiokafka would commit a transaction in which a send had failed; `send` raises first.
            offsets = await self.send(records)
            await self._producer.commit_transaction()
        return offsets
