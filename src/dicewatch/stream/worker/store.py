"""A worker's own partition of the state and snapshots topics."""

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct

from dicewatch.settings import Settings
from dicewatch.stream.kafka.connection import explain
from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.kafka.producing import Outgoing, Producer
from dicewatch.stream.kafka.wire import Broker, KafkaError, TopicInfo
from dicewatch.stream.stored.checkpoints import Extent
from dicewatch.stream.stored.encoding import dump, load

log = logging.getLogger(__name__)


@dataclass
class Store:
    """Lasts as long as its producer. Every coroutine but `trim` may raise Kafka's errors."""

    settings: Settings
    worker: str
    partition: int
    broker: Broker
    producer: Producer
    topics: Mapping[str, TopicInfo]

    @property
    def transaction_bytes(self) -> int:
        """What Kafka takes well within a transaction's time, at present."""
        return self.producer.pace.allowance.bytes

    def topic_id(self, name: str) -> str:
        return self.topics[self.settings.topic(name)].id

    def where(self, name: str) -> str:
        return f"{self.settings.topic(name)}[{self.partition}]"

    async def bounds(self, name: str) -> tuple[int, int]:
        return await self.broker.bounds(self.settings.topic(name), self.partition)

    async def read_checkpoint[Checkpoint](self, kind: type[Checkpoint]) -> tuple[Checkpoint | None, int]:
        """With its offset, or -1. The last owner is fenced by now, so the last committed record is final."""
        first, end = await self.bounds("state")
        start, reach = end, 16
        while start > first:
            start, reach = max(first, end - reach), reach * 16
            if records := await self.broker.read(self.settings.topic("state"), self.partition, start, end):
                return load(records[-1].value, kind), records[-1].offset
        return None, -1

    async def commit(self, records: Sequence[Outgoing], checkpoint: Struct) -> int:
        """Returns the checkpoint's offset."""
        state = Outgoing(self.settings.topic("state"), self.partition, self.worker.encode(), dump(checkpoint))
        return (await self.producer.commit([*records, state]))[-1]

    async def broker_time(self, checkpoint_offset: int) -> int:
        """When that checkpoint was committed, by the broker's own stamp on the marker. 0 if it has none."""
        cursor = Cursor(self.settings.topic("state"), self.partition, checkpoint_offset)
        await self.broker.read_to(cursor, checkpoint_offset + 1)
        return max(0, cursor.marker_time)

    async def read_snapshot(self, extent: Extent) -> list[tuple[bytes, bytes]] | None:
        """None if any of it is gone."""
        first, end = await self.bounds("snapshots")
        stop = end if extent.end is None else extent.end
        if not (extent.topic_id == self.topic_id("snapshots") and first <= extent.start < stop <= end):
            return None
        topic, chunks = self.settings.topic("snapshots"), []
        for start in range(extent.start, stop, 4096):
            records = await self.broker.read(topic, self.partition, start, min(start + 4096, stop))
            chunks += [(record.key, record.value) for record in records]
        return chunks

    def snapshot_record(self, key: bytes, value: bytes) -> Outgoing:
        return Outgoing(self.settings.topic("snapshots"), self.partition, key or None, value)

    async def write_snapshot(self, chunks: Iterable[tuple[bytes, bytes]]) -> Extent:
        """In several transactions. It counts only once a checkpoint names it."""
        offsets: list[int] = []
        group: list[Outgoing] = []
        for chunk in chunks:
            if sum(len(record.value or b"") for record in group) >= self.transaction_bytes / 2:
                offsets, group = offsets + await self.producer.commit(group), []
            group.append(self.snapshot_record(*chunk))
            await asyncio.sleep(0)
        offsets += await self.producer.commit(group)
        return Extent(self.topic_id("snapshots"), offsets[0], offsets[-1] + 1)

    async def trim(self, name: str, before: int) -> None:
        """Delete what the committed checkpoint no longer needs. A failure costs disk space only."""
        try:
            if before:
                await self.broker.delete_before(self.settings.topic(name), self.partition, before)
        except KafkaError as error:
            log.warning("cannot trim", extra={"topic": self.settings.topic(name), "cause": explain(error)})
