import json

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import NO_SEQ
from dicewatch.settings import load_settings
from tests.connect.forms import KAFKA_TIME, block, floor, read, recipe, rows
from tests.support.roll_files import read_rows

MOMENT = 1_805_058_464_310  # 2027-03-14T21:07:44.310Z
PLAIN = {"table_id": "T", "gambler_id": "g", "faces": [2, 5]}


@pytest.mark.parametrize(
    ("section", "table", "gambler", "faces"),
    [
        ("Nested JSON", "craps-3", "40417", [1, 4]),
        ("Other events", "craps-3", "40417", [1, 4]),
        ("Debezium", "craps-3", "40417", [1, 4]),
        ("Totals", "craps-3", "40417", [5]),
        ("Faces from 0", "craps-3", "40417", [0, 5]),
        ("No gambler", "sicbo-1", "table:sicbo-1", [1, 4, 4]),
    ],
)
def test_each_recipe_reads_its_example(section, table, gambler, faces, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "from-0.toml").write_text(block("Faces from 0", "toml"))
    lines = block(section, "json").encode().splitlines()
    reading = read(lines, **recipe(section))
    assert (rows(reading), reading.faults) == ([(table, gambler, faces, MOMENT)], [])
    assert reading.skipped == len(lines) - 1


@pytest.mark.parametrize("name", ["nested", "debezium", "avro", "protobuf", "json schema"])
def test_every_form_gives_the_events_of_the_plain_one(name, registry, serializers):
    events, (rewrite, settings) = floor(30), serializers.forms()[name]
    values = [value for event in events for value in rewrite(event)]
    reading, plain = read(values, schema_registry_url=registry.url, **settings), read(events)
    assert (rows(reading), reading.faults, reading.skipped) == (rows(plain), [], len(values) - 30)
    assert reading.events.seqs.tolist() == list(range(1, 31))


@pytest.mark.parametrize("name", ["nested", "debezium"])
@pytest.mark.parametrize("kind", ["lines", "array", "parquet", "csv"])
def test_files_take_the_same_settings(name, kind, serializers, tmp_path):
    rewrite, settings = serializers.forms()[name]
    values = [value for event in floor(20) for value in rewrite(event)]
    path, dialect = tmp_path / "rolls", load_settings(**settings).dialect(6)
    if kind in ("lines", "array"):
        path.write_text(json.dumps(values) if kind == "array" else "\n".join(map(json.dumps, values)))
    else:
        table = pa.Table.from_struct_array(
            pa.array([value.get("payload", value) for value in values if value])
        )
        pyarrow.parquet.write_table(table, path)
        if kind == "csv":
            pyarrow.csv.write_csv(table.flatten().flatten(), path)
    found = read_rows(path, dialect=dialect)
    assert [(*row[:2], [face - 1 for face in row[2]], row[3]) for row in found] == rows(read(floor(20)))


def test_a_key_that_holds_a_dot_wins_event_by_event():
    deep, event = {"a": {"b": {"c": "deep"}}}, {"table_id": "T", "face": 1}
    values = [
        deep,
        deep | {"a.b.c": "flat"},
        {"a": {"b.c": "half", "b": {"c": "deep"}}},
        {"a": None},
        {"a": 5},
        {},
    ]
    reading = read([event | value for value in values], fields={"gambler_id": "a.b.c"})
    assert [row[1] for row in rows(reading)] == ["deep", "flat", "half", "table:T"]
    assert [fault[2:] for fault in reading.faults] == [("missing_field", "a.b.c: is missing")] * 2


def test_a_path_may_go_through_one_of_our_own_names():
    reading = read([PLAIN | {"face": {"up": [3]}, "ts": 5}], fields={"faces": "face.up"})
    assert rows(reading) == [("T", "g", [2], 5000)]


def test_a_null_die_was_not_thrown_and_an_absent_one_is_a_fault():
    dice = [
        {"a": 1, "b": 2},
        {"a": None, "b": "3"},
        {"a": 1},
        {"a": 1, "b": 7},
        {"a": None, "b": None},
        {"void": 1},
    ]
    reading = read([PLAIN | some for some in dice], fields={"faces": ["a", "b"]})
    assert [row[2] for row in rows(reading)] == [[0, 1], [2], []]
    assert [(fault.code, fault.reason[:5]) for fault in reading.faults] == [
        ("missing_field", "b: is"),
        ("bad_face", "b: 7 "),
        ("bad_face", "a, b:"),
    ]
    assert (list(reading.strays.faces), reading.stray_places.tolist()) == ([b"\1\7"], [2])


def test_only_skips_other_events_whatever_their_shape_and_still_names_bad_rolls():
    roll = PLAIN | {"header": {"type": 7}, "live": True}
    others = [roll | {"live": 1}, roll | {"header": "7"}, {"header": {"type": [7]}, "faces": "x"}, {}, None]
    reading = read(
        [*others, [others[0], roll, roll | {"faces": [9]}], b"{"], only={"header.type": ["7"], "live": True}
    )
    assert (rows(reading), reading.skipped) == ([("T", "g", [1, 4], KAFKA_TIME)], 6)
    assert [fault[:3] for fault in reading.faults] == [(5, 2, "bad_face"), (6, None, "not_json")]
    assert (reading.elements.tolist(), reading.events.seqs.tolist()) == ([1], [NO_SEQ])


@pytest.mark.parametrize("prefix", ["", "payload."])
def test_updates_count_only_if_asked_for_and_deletes_never(prefix):
    changes = [{"op": op, "after": PLAIN | {"gambler_id": op}} for op in "cud"]
    changes += [{"payload": change} for change in changes]
    fields = {"table_id": f"{prefix}after.table_id"}
    assert [row[1] for row in rows(read(changes, fields=fields))] == ["c"] * 2
    assert [row[1] for row in rows(read(changes, fields=fields, only={f"{prefix}op": ["u", "d"]}))] == [
        "u"
    ] * 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"fields": '{"table_id": null}'}, "FIELDS: only gambler_id may be null"),
        ({"fields": '{"ts": ["a", "b"]}'}, "FIELDS: only faces may be a list"),
        ({"fields": '{"faces": ["a", "a"]}'}, "FIELDS: two fields would have the same name"),
        ({"fields": '{"ts": "a.b.c.d.e.f.g.h"}'}, "FIELDS: a path may have at most 6 dots"),
        ({"only": '{"header": {"type": "x"}}'}, "ONLY: each path needs a value"),
        ({"only": '{"type": []}'}, "ONLY: each path needs a value"),
        ({"schema_registry_url": "localhost:8081"}, "URL: should be one http"),
        ({"schema_registry_url": "https://me:pw@localhost"}, "URL: give the login in"),
        ({"schema_registry_username": "me"}, "USERNAME with DICEWATCH_SCHEMA_REGISTRY_PASSWORD"),
        ({"schema_registry_url": "http://localhost", "schema_registry_cafile": "ca"}, "starts with https"),
    ],
)
def test_settings_that_cannot_be_right_are_refused(flags, message):
    with pytest.raises(DicewatchError, match=message):
        read([], **flags)
