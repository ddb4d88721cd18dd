"""Our reading of partitions against aiokafka's public consumer and librdkafka's."""

import asyncio
import random

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from confluent_kafka import Producer

from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.kafka.wire import Broker, LogChangedError
from tests.support.daemon import wait_for


def transactional(deployment, name, codec="none"):
    options = {"transactional.id": f"{deployment.app_id}-{name}", "compression.type": codec}
    producer = Producer(deployment.client | options)
    producer.init_transactions()
    return producer


def fields(records):
    return [(record.offset, record.timestamp, record.key, record.value or b"") for record in records]


async def test_equal_to_the_public_consumer_from_any_offset_with_interleaved_aborts(deployment):
    deployment.create(partitions=1)
    chance, topic = random.Random(1), deployment.rolls_topic
    producers = [
        transactional(deployment, codec, codec) for codec in ("none", "gzip", "snappy", "lz4", "zstd")
    ]
    for _ in range(6):
        for producer in producers:
            producer.begin_transaction()
        for producer in chance.choices(producers, k=12):
            for _ in range(chance.randint(1, 9)):
                producer.produce(topic, chance.choice([None, b"roll" * chance.randint(1, 99)]), b"key")
            producer.flush()
        for producer in chance.sample(producers, len(producers)):
            chance.choice([producer.commit_transaction, producer.abort_transaction])()

    options = {"bootstrap_servers": deployment.client["bootstrap.servers"]}
    async with (
        Broker(options) as broker,
        AIOKafkaConsumer(isolation_level="read_committed", **options) as consumer,
    ):
        await asyncio.sleep(0.3)  # the last markers
        _, end = await broker.bounds(topic, 0)
        consumer.assign([place := TopicPartition(topic, 0)])
        consumer.seek(place, 0)
        public = []
        while await consumer.position(place) < end:
            public += (await consumer.getmany(timeout_ms=100)).get(place, [])
        assert 50 < len(public) < end - 80

        for start in range(0, end, 7):
            cursor, ours = Cursor(topic, 0, start), []
            while cursor.offset < end:
                await broker.poll([cursor], 0, size=chance.choice([1, 700, 2**20]))
                ours += cursor.take(chance.choice([1, 2**20]))
            assert fields(ours) == fields(record for record in public if record.offset >= start)

        with pytest.raises(LogChangedError):
            await broker.poll([Cursor(topic, 0, end + 1)], 0)


async def test_markers_that_compaction_has_emptied(deployment):
    config = {"cleanup.policy": "compact", "segment.ms": "50", "min.cleanable.dirty.ratio": "0"}
    deployment.create(partitions=1, config=config | {"delete.retention.ms": "0"})
    topic, first, second = (
        deployment.rolls_topic,
        transactional(deployment, "a"),
        transactional(deployment, "b"),
    )

    def write(producer, value, end):
        producer.begin_transaction()
        producer.produce(topic, value, b"key")
        producer.flush()
        end()

    async def public_consumer_stops():
        write(second, b"last", second.commit_transaction)
        async with AIOKafkaConsumer(isolation_level="read_committed", **options) as consumer:
            consumer.assign([place := TopicPartition(topic, 0)])
            consumer.seek(place, 0)
            try:
                await consumer.getmany(timeout_ms=300)
            except Exception as error:
                return "did not contain any records" in str(error)

    # The cleaner empties, but keeps, a marker that is all there is of a producer's latest epoch.
    write(first, b"aborted", end=lambda: transactional(deployment, "a"))
    options = {"bootstrap_servers": deployment.client["bootstrap.servers"]}
    async with asyncio.timeout(60):
        while not await public_consumer_stops():  # noqa: ASYNC110
            await asyncio.sleep(0.2)
    async with Broker(options) as broker:
        assert {r.value for r in await broker.read(topic, 0, *await broker.bounds(topic, 0))} == {b"last"}


async def test_a_topic_made_again_has_another_id_and_asking_creates_none(deployment):
    async with Broker({"bootstrap_servers": deployment.client["bootstrap.servers"]}) as broker:
        ids = set()
        for _ in range(2):
            deployment.create(partitions=3)
            (info,) = (await broker.topics([deployment.rolls_topic])).values()
            ids.add(info.id)
            deployment.delete("rolls")
            wait_for(lambda: not deployment.partitions("rolls"))
            assert await broker.topics([deployment.rolls_topic]) == {}
        assert (len(ids), info.partitions) == (2, 3)
