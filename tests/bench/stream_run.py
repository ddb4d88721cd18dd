"""One contender on its own topics: rolls go in by one client, and segments come out to another."""

import json
import threading
import time
import uuid
from contextlib import ExitStack

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.bench.stream_inputs import identity

PATIENCE = 180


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
        self._done = threading.Event()

        self.callback(self._delete_topics)
        self.create_topic(self.topic)
        batching = {
            "batch.num.messages": shape.messages_a_batch,
            "linger.ms": 500,
            "compression.type": shape.codec,
        }
        transactions = {"transactional.id": self.name, "transaction.timeout.ms": 600_000}
        self._producer = Producer(self._client | batching | transactions)
        self._producer.list_topics(self.topic)
        self._producer.init_transactions()
        if contender:
            reader = threading.Thread(target=self._read, daemon=True)
            reader.start()
            self.callback(reader.join)
            self.callback(self._done.set)
            self.callback(contender.end)

    def create_topic(self, topic):
        self.admin.create_topics([NewTopic(topic, self.shape.partitions)])[topic].result()

    def hold(self, part):
        """Write a part in a transaction and leave that open: the backlog is on the broker, but hidden."""
        self._producer.begin_transaction()
        produce = self._producer.produce
        for message in part.messages:
            while True:
                try:
                    produce(self.topic, *message)
                    break
                except BufferError:
                    self._producer.poll(0.01)
        self._producer.flush()
        self._expected.update(part.segments)

    def release(self):
        """Returns the time from which the backlog may have been visible."""
        began = time.perf_counter()
        self._producer.commit_transaction()
        return began

    def write(self, part):
        self.hold(part)
        self.release()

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
        topic = f"{self.name}.segments"
        options = {"group.id": f"{self.name}-reader", "enable.auto.commit": False}
        consumer = Consumer(self._client | options | {"isolation.level": "read_committed"})
        while not (partitions := consumer.list_topics(topic).topics[topic].partitions):
            if self._done.wait(0.1):
                break
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
        while not self._done.is_set():
            message = consumer.poll(0.1)
            if message is not None and not message.error():
                now, segment = time.perf_counter(), json.loads(message.value())
                key = identity(segment["gambler_id"], segment)
                if self._seen.setdefault(key, now) != now:
                    self._repeats.append(key)
        consumer.close()

    def _delete_topics(self):
        self._producer = None
        if own := [topic for topic in self.admin.list_topics().topics if self.name in topic]:
            for deletion in self.admin.delete_topics(own).values():
                deletion.result()
