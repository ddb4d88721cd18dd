"""Writing to Kafka, in transactions and outside them."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from aiokafka import AIOKafkaProducer

from dicewatch.events.messages import Message, cloud_event_headers, encode
from dicewatch.settings import Settings
from dicewatch.stream.kafka.clients import Mutes, abandon, hidden_cause
from dicewatch.stream.kafka.pacing import TRANSACTION_TIMEOUT, TransactionPace

MAX_RECORD_BYTES = 900_000  # under the brokers' default limit of 1 MiB
_GRACE_SECONDS = 5  # past a transaction's timeout: aiokafka would retry for ever
_RECORD_OVERHEAD = 200  # its key and headers, about


class Outgoing(NamedTuple):
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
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

    def __init__(
        self,
        options: Mapping[str, Any],
        transactional_id: str | None = None,
        pace: TransactionPace | None = None,
    ) -> None:
        self.pace = pace or TransactionPace()
        self._timeout = self.pace.take_timeout()
        self._producer = AIOKafkaProducer(
            **{**options, "request_timeout_ms": self._timeout * 1000},
            acks="all",
            transactional_id=transactional_id,
            transaction_timeout_ms=self._timeout * 1000,
            max_batch_size=MAX_RECORD_BYTES,
        )
        self._mutes = Mutes(self._producer.client)

    async def __aenter__(self) -> Self:
        try:
            async with asyncio.timeout(TRANSACTION_TIMEOUT + _GRACE_SECONDS):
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
        async with asyncio.timeout(self._mutes.remaining() + self._timeout + _GRACE_SECONDS):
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
        if wait := self._mutes.remaining():
            await asyncio.sleep(wait)  # before the transaction's time starts to run
        started, size = (
            time.monotonic(),
            sum(len(record.value or b"") + _RECORD_OVERHEAD for record in records),
        )
        try:
            async with asyncio.timeout(self._timeout + _GRACE_SECONDS):
                await self._producer.begin_transaction()
                # aiokafka would commit a transaction in which a send had failed; `send` raises first.
                offsets = await self.send(records)
                await self._producer.commit_transaction()
        except Exception as error:
            if time.monotonic() - started < self._timeout:
                raise hidden_cause(self._producer) or error from None
            self.pace.note_overrun(size, self._timeout)
            late = f"Kafka did not take a transaction of {size:,} bytes within {self._timeout} s"
            raise TimeoutError(late) from error
        self.pace.allowance.note(size, time.monotonic() - started + self._mutes.remaining())
        return offsets
