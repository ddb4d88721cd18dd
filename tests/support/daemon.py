"""Real `dicewatch run` processes, driven and read through librdkafka: a client that shares no code with them."""

import json
import os
import secrets
import socket
import struct
import subprocess
import sys
import time
import urllib.error
import urllib.request

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)
from prometheus_client.parser import text_string_to_metric_families

from tests.support.kafka import TiedProcess, free_port

PATIENCE = 180  # seconds: the first start compiles, and the machine may be busy
DICEWATCH = (sys.executable, "-m", "dicewatch")


def wait_for(condition, what="the condition", patience=PATIENCE, pause=0.1):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)
    return result


def environment(settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("DICEWATCH_")}
    return inherited | {f"DICEWATCH_{name.upper()}": str(value) for name, value in settings.items()}


class Daemon:
    def __init__(self, folder, command=DICEWATCH, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = folder / f"daemon-{self.port}.log"
        env = environment({"http_port": self.port} | settings)
        self.process = TiedProcess([*command, "run"], self._log, env=env, cwd=folder)

    def log(self):
        return self._log.read_text()

    def get(self, path):
        """The status and the body; (None, "") if nothing answers."""
        try:
            with urllib.request.urlopen(self.url + path, timeout=20) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def ready(self):
        def is_ready():
            assert self.process.poll() is None, self.log()
            return self.get("/readyz")[0] == 200

        wait_for(is_ready, "readiness")
        return self

    def workers(self):
        return self.metric("dicewatch_units") if self.get("/readyz")[0] == 200 else 0

    def complaint(self):
        """Waits for the health check to fail, and returns what it says."""
        return wait_for(lambda: (answer := self.get("/healthz"))[0] == 503 and answer[1], "ill health")

    def notices(self, kind):
        """What it has logged of this kind."""
        return [line["notice"] for line in self.logged("notice") if line["kind"] == kind]

    def logged(self, event):
        lines = (json.loads(line) for line in self.log().splitlines(True) if line.endswith("}\n"))
        return [line for line in lines if line["event"] == event]

    def stop(self):
        """SIGTERM, which has to end it cleanly within 10 s."""
        self.process.end(patience=10)
        assert self.process.returncode == 0, f"status {self.process.returncode}\n{self.log()}"

    def kill(self):
        self.process.end()


class Deployment:
    """An app id and a rolls topic of its own. The refit is off unless asked for."""

    def __init__(self, bootstrap, folder, **settings):
        self.folder, self.app_id = folder, f"app-{secrets.token_hex(4)}"
        self.rolls_topic = f"rolls-{self.app_id}"
        self.client = {"bootstrap.servers": bootstrap, "log_level": 0, "reconnect.backoff.max.ms": 500}
        self.admin = AdminClient(self.client)
        self.settings = {
            "bootstrap_servers": bootstrap,
            "app_id": self.app_id,
            "rolls_topic": self.rolls_topic,
            "refit_interval": 0,
            "session_timeout": 4,
        } | settings
        self.daemons, self._producers, self._show_logs = [], {}, True

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for daemon in self.daemons:
            daemon.kill()
        for daemon in self.daemons[-6:] if self._show_logs else ():
            print(f"--- {daemon.url}\n{daemon.log()[-6000:]}")

    def forget_logs(self):
        self._show_logs = False

    def topic(self, name):
        return self.rolls_topic if name == "rolls" else f"{self.app_id}.{name}"

    def create(self, name="rolls", partitions=4, config=None):
        topic = self.topic(name)
        self.admin.create_topics([NewTopic(topic, partitions, config=config or {})])[topic].result(60)
        wait_for(lambda: self.partitions(name) == partitions, f"topic {topic}")

    def delete(self, name):
        self.admin.delete_topics([self.topic(name)])[self.topic(name)].result(60)
        self._producers.clear()

    def configure(self, name, config):
        entries = [
            ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
            for key, value in config.items()
        ]
        resource = ConfigResource("topic", self.topic(name), incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result(60)

    def set_quotas(self, **quotas):
        """On the daemon's client id. None removes one. librdkafka has no AlterClientQuotas, so this is version 0."""

        def text(value):
            return struct.pack(">h", len(value)) + value.encode()

        request = struct.pack(">hhi", 49, 0, 1) + text("test") + struct.pack(">ii", 1, 1)
        request += text("client-id") + text(self.app_id) + struct.pack(">i", len(quotas))
        for name, value in quotas.items():
            request += text(name) + struct.pack(">d?", value or 0, value is None)
        host, port = self.client["bootstrap.servers"].split(",")[0].split(":")
        with (
            socket.create_connection((host, int(port)), 60) as connection,
            connection.makefile("rb") as answer,
        ):
            connection.sendall(struct.pack(">i", len(request) + 1) + request + b"\0")
            *_, code = struct.unpack(">iiiih", answer.read(18))
        assert code == 0

    def bounds(self, name, partition):
        place = TopicPartition(self.topic(name), partition)
        specs = (OffsetSpec.earliest(), OffsetSpec.latest())
        return [self.admin.list_offsets({place: spec})[place].result(60).offset for spec in specs]

    def offsets(self, group):
        """The sum of what a lag tool would read for this group."""
        (listing,) = self.admin.list_consumer_group_offsets(
            [ConsumerGroupTopicPartitions(self.topic(group))]
        ).values()
        return sum(place.offset for place in listing.result(60).topic_partitions)

    def delete_records(self, name, partition, before=OFFSET_END):
        def deleted():
            (deleting,) = self.admin.delete_records(
                [TopicPartition(self.topic(name), partition, before)]
            ).values()
            error = deleting.exception(60)
            # A new cleanup policy reaches the log a moment after it is acknowledged.
            if error and error.args[0].code() != KafkaError.POLICY_VIOLATION:
                raise error
            return not error

        wait_for(deleted, "the records to be deleted", patience=20)

    def partitions(self, name):
        found = self.admin.list_topics(timeout=60).topics.get(self.topic(name))
        return len(found.partitions) if found else 0

    def start(self, **settings):
        self.daemons.append(Daemon(self.folder, **self.settings | settings))
        return self.daemons[-1]

    def command(self, *words, **settings):
        env = environment(self.settings | settings)
        return subprocess.run(
            [*DICEWATCH, *words], env=env, cwd=self.folder, capture_output=True, text=True, timeout=900
        )

    def send(self, events, codec="none"):
        """Events, keyed by table, or (key, value) pairs. Returns when Kafka has them all."""
        if not (self._producers or self.partitions("rolls")):
            self.create()
        failures = []
        options = {
            "enable.idempotence": True,
            "compression.type": codec,
            "queue.buffering.max.messages": 10**7,
        }
        if codec not in self._producers:
            self._producers[codec] = Producer(self.client | options | {"delivery.report.only.error": True})
        producer = self._producers[codec]
        for event in events:
            key, value = event if isinstance(event, tuple) else (str(event["table_id"]), json.dumps(event))
            producer.produce(
                self.rolls_topic, value, key, on_delivery=lambda error, _: failures.append(error)
            )
        assert producer.flush(PATIENCE) == 0
        assert not any(failures)

    def records(self, name):
        """All that a read_committed consumer sees."""
        options = {"group.id": "reader", "isolation.level": "read_committed", "enable.partition.eof": True}
        consumer = Consumer(self.client | options | {"fetch.wait.max.ms": 10, "enable.auto.commit": False})
        unfinished, records = set(range(self.partitions(name))), []
        consumer.assign([TopicPartition(self.topic(name), number, OFFSET_BEGINNING) for number in unfinished])
        deadline = time.monotonic() + PATIENCE
        while unfinished:
            assert time.monotonic() < deadline, f"cannot read {name}"
            for record in consumer.consume(1000, 0.02):
                if not record.error():
                    records.append(record)
                elif record.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(record.partition())
        consumer.close()
        return records

    def messages(self, *names):
        return [json.loads(record.value()) for name in names for record in self.records(name)]

    def scan(self, events, **settings):
        """What `dicewatch scan` says of these events."""
        path = self.folder / "rolls.jsonl"
        with path.open("w") as file:
            file.writelines(json.dumps(event) + "\n" for event in events)
        return self.scan_file(path, **settings)

    def scan_file(self, path, **settings):
        result = self.command("scan", str(path), "--json", **settings)
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]
