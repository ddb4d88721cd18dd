"""The recipes of docs/feeds.md, and a plain event rewritten in each feed's form."""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from confluent_kafka.schema_registry import SchemaRegistryClient, record_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from dicewatch.events.columns import Ragged
from dicewatch.settings import load_settings
from dicewatch.stream.registry import SchemaRegistry

KAFKA_TIME = 1_700_000_000_000
CONTEXT = SerializationContext("rolls", MessageField.VALUE)
BY_RECORD = {"subject.name.strategy": record_subject_name_strategy}

_JSON_SCHEMA = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Roll", "type": "object"}
_GUIDE = Path(__file__).parents[2].joinpath("docs/feeds.md").read_text()
_SECTIONS = dict(re.findall(r"(?ms)^##+ (.*?)\n(.*?)(?=^##|\Z)", _GUIDE))


def block(section, language):
    return re.search(rf"(?s)```{language}\n(.*?)```", _SECTIONS[section])[1]


def recipe(section):
    """Its settings."""
    pairs = (word.removeprefix("DICEWATCH_").partition("=") for word in shlex.split(block(section, "sh")))
    return {name.lower(): value for name, _, value in pairs}


def registry_for(**flags):
    settings = load_settings(**flags)
    model = settings.read_model()
    return SchemaRegistry(settings, settings.dialect(model.n_faces, model.first_face))


def payloads(values):
    """And a time for each."""
    values = [value if isinstance(value, bytes | None) else json.dumps(value).encode() for value in values]
    return Ragged.of_bytes([value or b"" for value in values]), np.full(len(values), KAFKA_TIME)


def read(values, **flags):
    return registry_for(**flags).read(*payloads(values))


def rows(reading):
    """(table, gambler, faces counted from 0, time)."""
    events = reading.events
    return [
        (events.tables.text(row), events.gamblers.text(row), list(events.faces[row]), time)
        for row, time in enumerate(events.times.tolist())
    ]


def message_classes(**sources):
    """By full name, for these .proto files."""
    packages = Path(descriptor_pb2.__file__).parents[2]
    with tempfile.TemporaryDirectory() as folder:
        for name, source in sources.items():
            Path(folder, f"{name}.proto").write_text(source)
        words = ["-I.", f"-I{packages}", "--include_imports", "-oall", *(f"{name}.proto" for name in sources)]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *words], cwd=folder, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "all").read_bytes()).file
    return message_factory.GetMessages(files, descriptor_pool.DescriptorPool())


def nested(event):
    at = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=event["ts"])
    header = {"table": event["table_id"], "at": at.isoformat()}
    body = {"player": event["gambler_id"] and {"card": event["gambler_id"]}, "red": 6, "blue": 6}
    bet = {"type": "BetPlaced", "header": header, "body": body}
    dice = dict(zip(("red", "blue"), event["faces"], strict=True))
    return [bet, bet | {"type": "DiceThrown", "body": body | dice, "seq": event["seq"]}]


def debezium(event):
    """Every other one is in its envelope."""
    row = {"pit_table": event["table_id"], "card": event["gambler_id"], "thrown_at": event["ts"] * 1000 + 999}
    row |= {"d1": event["faces"][0], "d2": event["faces"][1], "seq": event["seq"]}
    changes = [
        {"op": "r" if event["seq"] < 5 else "c", "before": None, "after": row, "ts_ms": 1},
        {"op": "u", "before": row, "after": row | {"seq": -row["seq"]}},
        {"op": "d", "before": row, "after": None},
    ]
    if event["seq"] % 2:
        changes = [{"schema": {"type": "struct", "fields": []}, "payload": change} for change in changes]
    return [*changes, None]


class Serializers:
    """confluent-kafka's own, with the guide's schemas."""

    def __init__(self, url, **config):
        self.client = SchemaRegistryClient({"url": url} | config)
        self._avro = AvroSerializer(self.client, block("Avro", "avro"), conf=BY_RECORD)
        self._bet = AvroSerializer(
            self.client, block("Avro", "avro").replace("DiceThrown", "Bet"), conf=BY_RECORD
        )
        self._json = JSONSerializer(json.dumps(_JSON_SCHEMA), self.client, conf=BY_RECORD)
        self.table_event = message_classes(events=block("Protobuf", "proto"))["casino.TableEvent"]
        self._protobuf = ProtobufSerializer(self.table_event, self.client, BY_RECORD)

    def avro(self, event):
        record = event | {"card": event["gambler_id"], "ts": event["ts"] * 1000}
        return [self._avro(record, CONTEXT), self._bet(record | {"faces": [6, 6]}, CONTEXT)]

    def protobuf_messages(self, event):
        seconds, milliseconds = divmod(event["ts"], 1000)
        common = {"table_id": event["table_id"], "ts": {"seconds": seconds, "nanos": milliseconds * 10**6}}
        throw = {"card": event["gambler_id"], "faces": event["faces"]}
        return [
            self.table_event(**common, seq=event["seq"], thrown=throw),
            self.table_event(**common, bet=throw),
        ]

    def protobuf(self, event):
        return [self._protobuf(message, CONTEXT) for message in self.protobuf_messages(event)]

    def json_schema(self, event):
        return [self._json(event | {"ts": event["ts"] * 10**6}, CONTEXT)]

    def forms(self):
        """By name, each with its settings but for the registry's."""
        return {
            "plain": (lambda event: [event], {}),
            "nested": (nested, recipe("Nested JSON") | recipe("Other events")),
            "debezium": (debezium, recipe("Debezium")),
            "avro": (self.avro, recipe("Avro")),
            "protobuf": (self.protobuf, recipe("Protobuf")),
            "json schema": (self.json_schema, {}),
        }


def floor(throws):
    """Six gamblers and the unrated, at three tables. Gambler 0 throws too many sixes."""
    random, events = np.random.default_rng(4), []
    for number in range(throws):
        gambler = number % 7
        faces = np.minimum(random.integers(1, 14 if gambler == 0 else 7, 2), 6).tolist()
        event = {"table_id": f"T{gambler % 3}", "gambler_id": f"g{gambler}" if gambler < 6 else None}
        events.append(event | {"faces": faces, "ts": 1_798_906_800_000 + 4321 * number, "seq": number + 1})
    return events
