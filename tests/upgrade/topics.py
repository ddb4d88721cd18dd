"""A deployment's topics as a file, and back again with every record at its old offset."""

import base64
import json
import lzma
import sys
from itertools import groupby, zip_longest
from pathlib import Path

from confluent_kafka import Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import OffsetSpec

from tests.support.daemon import PATIENCE, wait_for

HERE = Path(__file__).parent


def at_time(milliseconds):
    """The command of a daemon whose clock shows this time when it starts."""
    return sys.executable, str(HERE / "at_time.py"), str(milliseconds / 1000)


def send(deployment, events):
    """Each event reaches Kafka at its own `ts`, as on a live floor."""
    producer = Producer(deployment.client | {"enable.idempotence": True})
    for event in events:
        producer.produce(deployment.rolls_topic, json.dumps(event), event["table_id"], timestamp=event["ts"])
    assert producer.flush(PATIENCE) == 0


def _topic_id(deployment, name):
    """As checkpoints spell it."""
    (describing,) = deployment.admin.describe_topics(TopicCollection([deployment.topic(name)])).values()
    topic_id = describing.result(60).topic_id
    halves = topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits()
    return b"".join(half.to_bytes(8, signed=True) for half in halves).hex()


def _text(data):
    return data and base64.b64encode(data).decode()


def _bytes(text):
    return text and base64.b64decode(text)


def save(deployment, configs, path, **notes):
    """`configs` has each topic's settings, by its short name."""
    topics = {}
    for name, config in configs.items():
        partitions = [
            dict(zip(("first", "end"), deployment.bounds(name, number), strict=True), records=[])
            for number in range(deployment.partitions(name))
        ]
        for record in deployment.records(name):
            partitions[record.partition()]["records"].append(
                {
                    "offset": record.offset(),
                    "timestamp": record.timestamp()[1],
                    "key": _text(record.key()),
                    "value": _text(record.value()),
                    "headers": [(header, value.decode()) for header, value in record.headers() or ()],
                }
            )
        topics[name] = {"id": _topic_id(deployment, name), "config": config, "partitions": partitions}
    stored = {"app_id": deployment.app_id, "topics": topics} | notes
    path.write_bytes(lzma.compress(json.dumps(stored).encode()))


def _runs(partition):
    """Runs of records, and how to write each so that offsets which held no committed record stay empty."""
    filler = {"timestamp": 0, "key": _text(b"filler"), "value": None, "headers": []}
    records = {offset: filler | {"offset": offset} for offset in range(partition["first"])}
    records |= {record["offset"]: record for record in partition["records"]}
    runs = []
    for filled, offsets in groupby(range(partition["end"]), records.__contains__):
        run = [records.get(offset, filler | {"offset": offset}) for offset in offsets]
        if filled:
            runs.append(("plain", run))
        elif len(run) == 1:  # the marker takes it
            runs[-1] = ("commit", runs[-1][1])
        else:
            runs.append(("abort", run[:-1]))
    return runs


def _wait_for_offset(deployment, place, offset):
    def is_written():
        return deployment.admin.list_offsets({place: OffsetSpec.latest()})[place].result(60).offset > offset

    wait_for(is_written, "a marker", pause=0.005)


def restore(deployment, path):
    """Returns what `save` stored.

    Kafka chooses a topic's id, so the ids and the app id in the records are swapped for this deployment's,
    which are as long. No other byte changes.
    """
    stored = json.loads(lzma.decompress(path.read_bytes()))
    swaps, runs = {stored["app_id"]: deployment.app_id}, []
    for name, topic in stored["topics"].items():
        # The records keep their timestamps, which are older every day.
        unending = {"retention.ms": "-1"} if "retention.ms" in topic["config"] else {}
        deployment.create(name, len(topic["partitions"]), topic["config"] | unending)
        swaps[topic["id"]] = _topic_id(deployment, name)
        for number, partition in enumerate(topic["partitions"]):
            runs.append([(deployment.topic(name), number, *run) for run in _runs(partition)])

    def swapped(data):
        for old, new in swaps.items():
            assert len(old) == len(new)
            data = data and data.replace(old.encode(), new.encode())
        return data

    misplaced = []

    def produce(producer, topic, number, run):
        for record in run:
            producer.produce(
                topic,
                swapped(_bytes(record["value"])),
                _bytes(record["key"]),
                number,
                timestamp=record["timestamp"],
                headers=[(header, swapped(value.encode())) for header, value in record["headers"]],
                on_delivery=lambda error, sent, offset=record["offset"]: (
                    (error or sent.offset() != offset) and misplaced.append((topic, number, offset, error))
                ),
            )

    client = deployment.client | {"enable.idempotence": True, "retry.backoff.ms": 5}
    producers = {
        how: Producer(client | {"transactional.id": deployment.topic(how)}) for how in ("commit", "abort")
    }
    for producer in producers.values():
        producer.init_transactions(PATIENCE)
    producers["plain"] = Producer(client)
    for one_of_each in zip_longest(*runs):
        producers["commit"].begin_transaction()
        producers["abort"].begin_transaction()
        for topic, number, how, run in filter(None, one_of_each):
            produce(producers[how], topic, number, run)
        assert not any(producer.flush(PATIENCE) for producer in producers.values())
        assert not misplaced
        producers["commit"].commit_transaction(PATIENCE)
        producers["abort"].abort_transaction(PATIENCE)
        # A marker is written after its transaction has been answered.
        for topic, number, how, run in filter(None, one_of_each):
            if how != "plain":
                _wait_for_offset(deployment, TopicPartition(topic, number), run[-1]["offset"] + 1)
    for name, topic in stored["topics"].items():
        for number, partition in enumerate(topic["partitions"]):
            if partition["first"]:
                deployment.delete_records(name, number, partition["first"])
    return stored
