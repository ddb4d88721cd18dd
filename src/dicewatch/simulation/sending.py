"""A floor's throws, sent to the rolls topic: a message a throw, keyed by table."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import numpy as np
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, UnknownTopicOrPartitionError
from aiokafka.partitioner import DefaultPartitioner

from dicewatch.errors import DicewatchError
from dicewatch.settings import Settings
from dicewatch.simulation.files import Witness
from dicewatch.simulation.throws import Throws, table_id
from dicewatch.stream.kafka.connection import check_connection, client_options

_PATIENCE = 30  # seconds; an idempotent producer would retry for ever
_SHORTEST_PAUSE = 0.01
_MOST_THROWS_AT_ONCE = 10_000


async def send_at_once(batches: Iterable[Throws], settings: Settings, witness: Witness | None = None) -> None:
    """As fast as Kafka takes them, with the floor's own event times."""
    async with _connected(settings, witness) as sender:
        for throws in batches:
            await sender.send(throws)


async def send_live(
    batches: Iterator[Throws], settings: Settings, speed: float = 1, witness: Witness | None = None
) -> None:
    """Each throw when it is due, with its time on the wall clock. The floor's clock runs `speed` times as fast."""
    throws = await asyncio.to_thread(next, batches, None)  # the first may compile
    opening = throws.times[0] if throws else 0
    async with _connected(settings, witness) as sender:
        began, began_on_wall = time.monotonic(), time.time()
        while throws:
            due = (throws.times - opening) / (1000 * speed)
            throws = replace(throws, times=(1000 * (began_on_wall + due)).astype(np.int64))
            sent = 0
            while sent < len(throws):
                await asyncio.sleep(max(began + due[sent] - time.monotonic(), _SHORTEST_PAUSE))
                stop = min(int(due.searchsorted(time.monotonic() - began)), sent + _MOST_THROWS_AT_ONCE)
                await sender.send(throws.slice(sent, stop))
                sent = stop
            throws = await asyncio.to_thread(next, batches, None)


class _Sender:
    """Fills whole batches, because the producer's own `send` costs several times as much a message."""

    def __init__(self, producer: AIOKafkaProducer, topic: str, partitions: int, witness: Witness | None):
        self._producer = producer
        self._topic = topic
        self._partitions = list(range(partitions))
        self._witness = witness
        self._routes: dict[int, tuple[bytes, int]] = {}

    async def send(self, throws: Throws) -> None:
        """Returns once Kafka has them all."""
        messages: dict[int, list[tuple[bytes, bytes]]] = {}
        for table, payload in zip(throws.tables.tolist(), throws.payloads(), strict=True):
            key, partition = self._routes.get(table) or self._route(table)
            messages.setdefault(partition, []).append((key, payload))
        async with asyncio.timeout(_PATIENCE):
            await asyncio.gather(*(self._send_to(*share) for share in messages.items()))
        if self._witness:
            self._witness(throws)

    def _route(self, table: int) -> tuple[bytes, int]:
        key = table_id(table).encode()
        self._routes[table] = key, DefaultPartitioner()(key, self._partitions, self._partitions)
        return self._routes[table]

    async def _send_to(self, partition: int, messages: list[tuple[bytes, bytes]]) -> None:
        now = round(1000 * time.time())
        batches = [self._producer.create_batch()]
        for key, payload in messages:
            while batches[-1].append(key=key, value=payload, timestamp=now) is None:
                batches.append(self._producer.create_batch())
        for batch in batches:
            await (await self._producer.send_batch(batch, self._topic, partition=partition))


@asynccontextmanager
async def _connected(settings: Settings, witness: Witness | None) -> AsyncIterator[_Sender]:
    await check_connection(settings)
    producer = AIOKafkaProducer(
        **client_options(settings), enable_idempotence=True, compression_type="lz4", max_batch_size=256 * 1024
    )
    failure = f"cannot send to the topic {settings.rolls_topic} at {settings.bootstrap_servers}"
    try:
        async with asyncio.timeout(_PATIENCE):
            await producer.start()
            partitions = await producer.partitions_for(settings.rolls_topic)
        yield _Sender(producer, settings.rolls_topic, len(partitions), witness)
    except UnknownTopicOrPartitionError:
        raise DicewatchError(f"{failure}: it does not exist, and the broker does not create topics") from None
    except KafkaError as error:
        raise DicewatchError(f"{failure}: {error}") from None
    except TimeoutError:
        raise DicewatchError(f"{failure}: no answer in {_PATIENCE} s") from None
    finally:
        with suppress(TimeoutError, KafkaError):
            await asyncio.wait_for(producer.stop(), 2)
