import json
import ssl
import subprocess
import sys
from datetime import datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf.message_factory import GetMessageClass
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dicewatch.errors import DicewatchError
from dicewatch.events.decoders.registered import UnknownSchemasError
from dicewatch.events.reader import REJECTION_CODES
from tests.connect.forms import (
    BY_RECORD,
    CONTEXT,
    KAFKA_TIME,
    block,
    debezium,
    floor,
    message_classes,
    payloads,
    read,
    recipe,
    registry_for,
    rows,
)
from tests.support.kafka import free_port
from tests.support.programs import program
from tests.support.registry import Registry

EVENT = floor(1)[0]
ROW = rows(read([EVENT]))[0]


def record(name, **fields):
    listed = [{"name": key} | (kind if "aliases" in kind else {"type": kind}) for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def avro(serializers, schema, value, references=()):
    schema = Schema(json.dumps(schema), "AVRO", list(references))
    return AvroSerializer(serializers.client, schema, conf=BY_RECORD)(value, CONTEXT)


def test_avro_schemas_evolve(registry, serializers):
    first = record("Roll", table_id="string", gambler_id="int", face="int")
    second = record(
        "Roll",
        note={"type": "int", "logicalType": "date"},
        face="long",
        card={"type": {"type": "bytes", "logicalType": "decimal", "precision": 9}, "aliases": ["gambler_id"]},
        table_id={"type": "enum", "name": "Table", "symbols": ["T"]},
        ts=["null", {"type": "long", "logicalType": "local-timestamp-millis"}],
    )
    later = {"note": 10**9, "face": 2, "card": Decimal(7), "table_id": "T", "ts": datetime(2027, 1, 2, 20)}
    values = [
        avro(serializers, first, {"table_id": "T", "gambler_id": 7, "face": 1}),
        avro(serializers, second, later),
    ]
    reading = read([*values, EVENT, *values], schema_registry_url=registry.url, timezone="Asia/Macau")
    both = [("T", "7", [0], KAFKA_TIME), ("T", "7", [1], 1_798_891_200_000)]
    assert rows(reading) == [*both, ROW, *both]
    assert len([path for path in registry.asked if path.startswith("/schemas")]) == 2


def test_avro_references_and_a_union_of_event_types(registry, serializers):
    references = []
    for name in ("Throw", "Bet"):
        text = json.dumps(record(name, faces={"type": "array", "items": "int"}))
        serializers.client.register_schema(f"casino/{name}", Schema(text, "AVRO"))
        references.append(SchemaReference(name, f"casino/{name}", 1))
    schema = record("Event", table_id="string", gambler_id="string", what=["Throw", "Bet"])
    values = [
        avro(
            serializers,
            schema,
            {"table_id": "T", "gambler_id": name, "what": (name, {"faces": [1]})},
            references,
        )
        for name in ("Bet", "Throw")
    ]
    flags = {"fields": {"faces": "what.faces"}, "only": {"what.@type": "Throw"}}
    reading = read(values, schema_registry_url=registry.url, **flags)
    assert (reading.faults, rows(reading), reading.skipped) == ([], [("T", "Throw", [0], KAFKA_TIME)], 1)

    either = [record(name, table_id="string", face="int") for name in ("Chip", "Die")]
    frame = registry.framed("AVRO", json.dumps(either))
    flags = {"fields": {"gambler_id": None}, "only": {"@type": "Die"}}
    reading = read([frame + b"\0\2T\2", frame + b"\2\2T\4"], schema_registry_url=registry.url, **flags)
    assert (rows(reading), reading.skipped) == ([("T", "table:T", [1], KAFKA_TIME)], 1)


def test_debezium_in_avro(registry, serializers):
    time = {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}
    row = record("Value", pit_table="string", card=["null", "string"], d1="int", d2="int", thrown_at=time)
    schema = record("Envelope", before=["null", row], after=["null", "Value"], op="string")
    changes = debezium(EVENT | {"seq": 2})
    values = [change and avro(serializers, schema, change) for change in changes]
    registry.schemas[-1]["schema"] = json.dumps(schema).replace(
        '"name": "d1"', '"name": "d1", "default": "0"'
    )
    reading = read(values, schema_registry_url=registry.url, **recipe("Debezium"))
    assert (rows(reading), reading.faults, reading.skipped) == ([ROW], [], 3)


def test_an_avro_value_nested_without_end_is_only_a_fault(registry):
    frame = registry.framed("AVRO", json.dumps(record("Link", next=["null", "Link"])))
    (fault,) = read([frame + b"\2" * 10**6], schema_registry_url=registry.url).faults
    assert fault.code == "bad_encoding"


def test_protobuf_references_nested_messages_and_types(registry, serializers):
    classes = message_classes(
        dice='syntax = "proto3"; enum Pips { NONE = 0; ONE = 1; TWO = 2; } enum Kind { BET = 0; ROLL = 1; }',
        pit="""syntax = "proto3"; import "dice.proto"; import "google/protobuf/wrappers.proto";
        message Zebra {} message Yak {} message Pit { message Other {} message Roll {
          map<string, string> tags = 1; google.protobuf.Int64Value gambler_id = 2; Kind kind = 3;
          Pips red_die = 4; optional Pips blue = 5; int64 ts = 6; } } message Ant {}""",
    )
    roll = GetMessageClass(classes["Pit"].DESCRIPTOR.nested_types_by_name["Roll"])
    serialize = ProtobufSerializer(roll, serializers.client, BY_RECORD)
    common = {"tags": {"table": "T"}, "red_die": 2}
    messages = [
        roll(**common),
        roll(**common, kind=1),
        roll(**common, kind=1, blue=1, gambler_id={"value": 7}),
    ]
    flags = {"fields": {"table_id": "tags.table", "faces": ["redDie", "blue"]}, "only": {"kind": "ROLL"}}
    reading = read([serialize(m, CONTEXT) for m in messages], schema_registry_url=registry.url, **flags)
    assert rows(reading) == [("T", "table:T", [1], KAFKA_TIME), ("T", "7", [1, 0], KAFKA_TIME)]


def test_protobuf_given_as_source_with_confluents_own_imports(registry, serializers):
    source = block("Protobuf", "proto").replace("\nimport", '\nimport "confluent/meta.proto";\nimport')
    source = source.replace("table_id = 1", 'table_id = 1 [(confluent.field_meta) = {tags: "PII"}]')
    value = registry.framed("PROTOBUF", source) + serializers.protobuf(EVENT)[0][5:]
    assert rows(read([value], schema_registry_url=registry.url, **recipe("Protobuf"))) == [ROW]


def test_a_message_that_no_schema_describes_is_rejected_alone(registry, serializers):
    good = serializers.avro(EVENT)[0]
    unusable = [registry.framed(kind, "{nonsense") + b"\0" for kind in ("AVRO", "PROTOBUF", "XML")]
    values = [good[:-1], good + b"x", b"\0\0\0\7\7x", *unusable, good]
    reading = read(values, schema_registry_url=registry.url, **recipe("Avro"))
    assert [fault.code for fault in reading.faults] == ["bad_encoding"] * 2 + ["unknown_schema"] * 4
    assert (rows(reading), reading.messages.tolist()) == ([ROW], [6])
    assert "DICEWATCH_SCHEMA_REGISTRY_URL" in read([good]).faults[0].reason


@pytest.mark.parametrize("name", ["avro", "protobuf", "json schema"])
def test_damaged_values_never_raise_or_touch_their_neighbours(name, registry, serializers):
    rewrite, flags = serializers.forms()[name]
    good, feed = rewrite(EVENT)[0], registry_for(schema_registry_url=registry.url, **flags)

    @settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.integers(5, len(good)), st.binary(max_size=12), st.integers(0, 60))
    def check(cut, noise, lost):
        reading = feed.read(*payloads([good, good[:cut] + noise + good[cut + lost :], good]))
        assert {fault.code for fault in reading.faults if fault.message == 1} <= set(REJECTION_CODES)
        assert (rows(reading)[0], rows(reading)[-1], reading.messages[-1]) == (ROW, ROW, 2)

    check()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((503, b"busy"), "it answers 503"),
        ((403, {"error_code": 40301}), "check the login's rights"),
        ((404, {"error_code": 404}), "check DICEWATCH_SCHEMA_REGISTRY_URL"),
        ((200, b"<html>Sign in</html>"), "its answer is no schema"),
    ],
)
async def test_events_wait_while_the_registry_gives_no_schema(
    answer, cause, registry, serializers, monkeypatch
):
    monkeypatch.setattr("dicewatch.stream.registry._RETRY_SECONDS", 0.01)
    values, feed = payloads(serializers.json_schema(EVENT)), registry_for(schema_registry_url=registry.url)
    registry.answer = answer
    with pytest.raises(UnknownSchemasError) as unknown:
        feed.reader.read(*values)
    while cause not in await feed.fetch(unknown.value.ids):
        assert len(registry.asked) < 3
    assert not feed.has_answered_for(unknown.value.ids)
    registry.answer = None
    while await feed.fetch(unknown.value.ids):
        assert len(registry.asked) < 5
    assert feed.has_answered_for(unknown.value.ids)
    assert rows(feed.reader.read(*values)) == [ROW]


def test_a_closed_port_or_a_missing_library_is_named(registry, serializers, monkeypatch):
    values = serializers.avro(EVENT)
    with pytest.raises(DicewatchError, match=r"events wait for the Schema Registry at .*refused"):
        read(values, schema_registry_url=f"http://127.0.0.1:{free_port()}")
    monkeypatch.setitem(sys.modules, "fastavro", None)
    monkeypatch.delitem(sys.modules, "dicewatch.events.decoders.avro", raising=False)
    monkeypatch.delattr("dicewatch.events.decoders.avro", raising=False)
    with pytest.raises(DicewatchError, match=r"pip install 'dicewatch\[avro\]'"):
        read(values, schema_registry_url=registry.url)


def test_logins_and_mutual_tls(tmp_path):
    crt, key = tmp_path / "crt", tmp_path / "key"
    words = "req -x509 -days 2 -subj /CN=r -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -out crt -keyout key"
    command = [program("openssl"), *words.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=crt)
    tls.load_cert_chain(crt, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    with Registry(tls) as registry:
        value = registry.framed("JSON", "{}") + json.dumps(EVENT).encode()

        def read_with(**flags):
            flags = {f"schema_registry_{name}": text for name, text in flags.items()}
            return rows(read([value], schema_registry_url=registry.url, **flags))

        known = {"cafile": crt, "certfile": crt, "keyfile": key}
        registry.authorization = "Basic bWU6czNjcmV0"
        assert read_with(**known, username="me", password="s3cret") == [ROW]
        for flags, cause in (
            ({}, "not trusted"),
            ({"cafile": crt}, "wait"),
            (known | {"token": "t0k"}, "the login"),
        ):
            with pytest.raises(DicewatchError, match=cause) as refusal:
                read_with(**flags)
            assert "t0k" not in str(refusal.value)
        registry.authorization = "Bearer t0k"
        assert read_with(**known, token="t0k") == [ROW]
