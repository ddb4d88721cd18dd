"""One contender on its own topics: rolls go in by one client, and segments come out to another."""

import socket
import struct
import threading
import time
import uuid
from contextlib import ExitStack

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.bench.stream_inputs import Part
from tests.bench.stream_segments import identity

PATIENCE = 240


class Run(ExitStack):
    """Topics named `rolls-<name>` and `<name>.segments`. On exit it deletes those and the contender's own."""

    def __init__(self, cluster, shape, contender=None):
        super().__init__()
        self.name = f"bench-{uuid.uuid4().hex[:8]}"
        self.topic = f"rolls-{self.name}"
        self.bootstrap = cluster.bootstrap
        self.folder = cluster.folder / self.name
        self.folder.mkdir()
        self.shape = shape
        self.contender = contender
        self._client = {"bootstrap.servers": self.bootstrap, "log_level": 2}
        self.admin = AdminClient(self._client)
        self._expected = set()
        self._seen = {}
        self._repeats = []
        self.alerts = {}
        """For each gambler, the first alert and when it came."""
        self._done = threading.Event()

        self.callback(self._delete_topics)
        self.create_topic(self.topic)
        transactions = {"transactional.id": self.name, "transaction.timeout.ms": 600_000}
        self._producer = Producer(self._client | transactions)
        self._producer.list_topics(self.topic)
        self._producer.init_transactions()
        self.hold(Part())  # waits for each partition to have its leader
        self.release()
        if contender:
            reader = threading.Thread(target=self._read, daemon=True)
            reader.start()
            self.callback(reader.join)
            self.callback(self._done.set)
            self.callback(contender.end)

    def create_topic(self, topic):
        self.admin.create_topics([NewTopic(topic, self.shape.partitions)])[topic].result()

    def hold(self, part):
        """Write a part behind an open transaction: the backlog is on the broker, but hidden."""
        self._producer.begin_transaction()
        for partition in range(self.shape.partitions):
            self._producer.produce(self.topic, b"", partition=partition)
        self._producer.flush()
        self.write(part)

    def release(self):
        """Returns the time from which the backlog may have been visible."""
        began = time.perf_counter()
        self._producer.abort_transaction()
        return began

    def write(self, part):
        """In Produce requests of version 7, for zstd. No client library takes batches that are already made."""
        self._expected.update(part.segments)
        host, port = self.bootstrap.split(":")
        start = struct.pack(">hhihhhiih", 0, 7, 0, 0, -1, 1, 60_000, 1, len(self.topic)) + self.topic.encode()
        with socket.create_connection((host, int(port))) as connection, connection.makefile("rb") as answers:
            for first in range(0, len(part.batches), 50):
                for partition, batch in (some := part.batches[first : first + 50]):
                    request = start + struct.pack(">iii", 1, partition, len(batch))
                    connection.sendall(struct.pack(">i", len(request) + len(batch)) + request + batch)
                for _ in some:
                    answer = answers.read(int.from_bytes(answers.read(4)))
                    assert answer[-30:-28] == b"\0\0", f"the broker refused a batch: {answer}"

    def send_at_rate(self, part, rate):
        """Returns when each message was due, which a sender that falls behind cannot move."""
        self._expected.update(part.segments)
        producer = Producer(self._client | {"linger.ms": 1, "enable.idempotence": True})
        producer.list_topics(self.topic)
        began = time.perf_counter() + 0.6  # librdkafka takes half a second to get its producer id
        due = [began + number / rate for number in range(len(part.messages))]
        for moment, message in zip(due, part.messages, strict=True):
            if (early := moment - time.perf_counter()) > 0:
                time.sleep(max(early, 0.001))
            producer.produce(self.topic, *message)
            producer.poll(0)
        producer.flush()
        return due

    def arrivals(self, part):
        """Wait for the part's segments, and check that nothing else came. Returns when each one did."""
        missing = list(part.segments)

        def all_came():
            while missing and missing[-1] in self._seen:
                missing.pop()
            return not missing

        self.wait_until(all_came, "emit every segment")
        self._check_answer()
        return {segment: self._seen[segment] for segment in part.segments}

    def wait_until(self, condition, goal):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline or not self.contender.alive():
                self._check_answer()
                raise SystemExit(f"{self.contender.title} did not {goal}:\n{self.contender.log_tail()}")
            time.sleep(0.05)

    def _check_answer(self):
        if wrong := self._repeats + list(set(self._seen) - self._expected):
            raise SystemExit(
                f"{self.contender.title} gave {len(wrong)} wrong or repeated segments: {wrong[:3]}"
            )

    def _read(self):
        options = {"group.id": f"{self.name}-reader", "enable.auto.commit": False}
        consumer = Consumer(self._client | options | {"isolation.level": "read_committed"})
        places = []
        for topic in (f"{self.name}.{name}" for name in self.contender.outputs):
            while not (partitions := consumer.list_topics(topic).topics[topic].partitions):
                if self._done.wait(0.1):
                    break
            places += [TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions]
        consumer.assign(places)
        while not self._done.is_set():
            record = consumer.poll(0.1)
            if record is not None and not record.error():
                now, message = time.perf_counter(), msgspec.json.decode(record.value())
                if message.get("type") == "alert":
                    self.alerts.setdefault(message["gambler_id"], (message, now))
                elif self._seen.setdefault(key := identity(message["gambler_id"], message), now) != now:
                    self._repeats.append(key)
        consumer.close()

    def _delete_topics(self):
        self._producer = None
        if own := [topic for topic in self.admin.list_topics().topics if self.name in topic]:
            for deletion in self.admin.delete_topics(own).values():
                deletion.result()
