import json
import sys
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicewatch.events.columns import NO_SEQ, Ragged
from dicewatch.events.decoders.faults import MAX_EVENTS, MAX_MESSAGE_BYTES
from dicewatch.events.dialect import Dialect
from dicewatch.events.fields import read_time
from dicewatch.events.raw import RawColumn
from dicewatch.events.reader import REJECTION_CODES, EventReader
from dicewatch.events.values import NULL, OTHER

KAFKA_TIME = 1_700_000_000_000
GOOD = {"table_id": "T1", "gambler_id": "g", "face": 6, "ts": 1_798_906_841_000}


def read(*messages, dialect=None):
    payloads = [b"" if m is None else m if isinstance(m, bytes) else json.dumps(m).encode() for m in messages]
    return EventReader(dialect or Dialect()).read(
        Ragged.of_bytes(payloads), np.full(len(payloads), KAFKA_TIME)
    )


def rows(reading):
    e = reading.events
    return [
        (e.gamblers.text(i), e.tables.text(i), [face + 1 for face in e.faces[i]], e.times[i], e.seqs[i])
        for i in range(len(e))
    ]


def without(name):
    return {key: value for key, value in GOOD.items() if key != name}


@pytest.mark.parametrize(
    ("change", "column", "expected"),
    [
        ({"gambler_id": 7}, 0, "7"),
        ({"gambler_id": "007"}, 0, "007"),
        ({"gambler_id": "賭\0客🎲"}, 0, "賭\0客🎲"),
        ({"gambler_id": None}, 0, "table:T1"),
        ({"gambler_id": ""}, 0, "table:T1"),
        ({"table_id": 12}, 1, "12"),
        ({"face": 6.0}, 2, [6]),
        ({"face": "6"}, 2, [6]),
        ({"face": "6.0"}, 2, [6]),
        ({"face": None, "faces": [3, "4"]}, 2, [3, 4]),
        ({"face": 0, "void": True}, 2, []),
        ({"ts": "2027-01-02T16:20:35.120Z"}, 3, 1_798_906_835_120),
        ({"ts": "2027-01-02T17:20:35.1209+01:00"}, 3, 1_798_906_835_120),
        ({"ts": "2027-01-02 16:20:35"}, 3, 1_798_906_835_000),
        ({"ts": 1_798_906_835.12}, 3, 1_798_906_835_120),
        ({"ts": 1_798_906_835}, 3, 1_798_906_835_000),
        ({"ts": "1801011200123"}, 3, 1_801_011_200_123),
        ({"ts": None}, 3, KAFKA_TIME),
        ({"seq": 5}, 4, 5),
        ({"seq": "5"}, 4, 5),
        ({"seq": 5, "ts": None}, 4, NO_SEQ),
        ({"chips": {"red": [1, 2]}}, 0, "g"),
    ],
)
def test_a_spelling_reads_the_same_alone_and_among_others(change, column, expected):
    for reading in (read(GOOD | change), read(GOOD | change, GOOD), read([GOOD | change, GOOD])):
        assert not reading.faults
        assert rows(reading)[0][column] == expected


@pytest.mark.parametrize(
    ("event", "code", "named"),
    [
        (without("gambler_id"), "missing_field", "gambler_id"),
        (without("table_id"), "missing_field", "table_id"),
        (without("face"), "missing_field", "face"),
        (GOOD | {"table_id": ""}, "bad_id", "table_id"),
        (GOOD | {"table_id": None}, "bad_id", "table_id"),
        (GOOD | {"gambler_id": "é" * 129}, "bad_id", "gambler_id"),
        (GOOD | {"gambler_id": True}, "bad_id", "gambler_id"),
        (GOOD | {"face": 7}, "bad_face", "face: 7"),
        (GOOD | {"face": 0}, "bad_face", "face: 0"),
        (GOOD | {"face": 262}, "bad_face", "face: 262"),
        (GOOD | {"face": 2.5}, "bad_face", "face: 2.5"),
        (GOOD | {"face": True}, "bad_face", "face"),
        (GOOD | {"faces": [1, 2]}, "bad_face", "faces"),
        (without("face") | {"faces": []}, "bad_face", "faces"),
        (without("face") | {"faces": [1, None]}, "bad_face", "faces"),
        (without("face") | {"faces": [1] * 101}, "too_many_dice", "faces"),
        (GOOD | {"ts": "yesterday"}, "bad_time", "ts"),
        (GOOD | {"ts": -5}, "bad_time", "ts"),
        (GOOD | {"ts": 10**400}, "bad_time", "ts"),
        (GOOD | {"seq": "x"}, "bad_seq", "seq"),
        (GOOD | {"void": "maybe"}, "bad_void", "void"),
        (42, "not_an_event", "object"),
    ],
)
def test_a_bad_event_is_named_and_its_neighbours_go_on(event, code, named):
    for reading, place in ((read(GOOD, event, GOOD), (1, None)), (read([GOOD, event, GOOD]), (0, 1))):
        (fault,) = reading.faults
        assert (fault.message, fault.element, fault.code) == (*place, code)
        assert named in fault.reason
        assert rows(reading) == rows(read(GOOD, GOOD))


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (None, "empty"),
        (b"{", "not_json"),
        (b'[{"table_id": "T1"', "not_json"),
        (json.dumps(GOOD).encode() * 2, "not_json"),
        (b'{"table_id": "\xff", "gambler_id": "g", "face": 1}', "not_json"),
        (b'{"x":' + b"[" * 200_000, "too_deep"),
        (b" " * (MAX_MESSAGE_BYTES + 1), "too_large"),
        ([GOOD] * (MAX_EVENTS + 1), "too_many_events"),
        ([0] * (MAX_EVENTS + 1), "too_many_events"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_one_fault(message, code):
    reading = read(GOOD, message, GOOD)
    assert [(fault.message, fault.element, fault.code) for fault in reading.faults] == [(1, None, code)]
    assert reading.messages.tolist() == [0, 2]


def test_nothing_is_read_as_nothing():
    assert (rows(read()), rows(read([])), read([]).faults) == ([], [], [])


def test_ids_of_every_kind_in_one_column():
    ids = ["a", -12, None, 2**70, 0, -(2**63), "", 1.0, "7"]
    reading = read(*(GOOD | {"gambler_id": value} for value in ids))
    assert [row[0] for row in rows(reading)] == [
        "table:T1" if value in (None, "") else str(value) for value in ids if type(value) is not float
    ]


def test_strays_keep_their_numbers_and_their_places():
    throws = [[1, 2], [0, 6], [3], [7, 300], [7, "x"], [12]]
    reading = read(*(without("face") | {"faces": faces} for faces in throws), GOOD | {"face": 9, "ts": "x"})
    assert (list(reading.strays.faces), reading.stray_places.tolist()) == ([b"\0\6", b"\14"], [1, 2])
    assert [fault.code for fault in reading.faults] == ["bad_face"] * 5
    assert reading.with_strays(Dialect())[1].tolist() == [0, 1, 2, 5]


def test_a_byte_order_mark_and_200_levels_of_nesting_are_read():
    nested = json.dumps(GOOD)[:-1] + ', "x": ' + "[" * 200 + "]" * 200 + "}"
    assert rows(read(nested.encode("utf-8-sig"), json.dumps([GOOD]).encode("utf-8-sig"))) == rows(
        read(GOOD, GOOD)
    )


@pytest.mark.parametrize(
    ("opening", "closing", "named"), [(b"[", b"]", "a list"), (b'{"a":', b"}", "an object")]
)
@pytest.mark.parametrize("key", [b"type", b"seq"])
def test_nesting_up_to_the_interpreters_limit_is_a_fault_or_a_skip(key, opening, closing, named):
    start = json.dumps(GOOD).encode()[:-1] + b', "' + key + b'": '
    depths = range(sys.getrecursionlimit() - 300, sys.getrecursionlimit())
    messages = [start + opening * depth + b"1" + closing * depth + b"}" for depth in depths]
    reading = read(*messages, dialect=Dialect(only={"type": [None]}))
    assert len(reading.faults) + reading.skipped == len(messages)
    assert all(fault.code == "too_deep" or named in fault.reason for fault in reading.faults)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(
        st.integers() | st.integers(-(2**64), 2**64) | st.floats(allow_nan=False) | st.text() | st.none()
    )
)
def test_a_raw_column_holds_any_value_as_it_was(values):
    column = RawColumn.of(values)
    assert [column.value(row) for row in range(len(values))] == values
    for row, value in enumerate(values):
        if isinstance(value, str):
            assert column.texts.text(row) == value
        elif isinstance(value, float):
            assert column.floats[row] == value
        elif value is not None and -(2**63) <= value < 2**63:
            assert column.integers[row] == value
        else:
            assert column.kinds[row] == (NULL if value is None else OTHER)


def test_a_feeds_own_names_placeholders_and_timezone():
    dialect = Dialect(
        6, {"gambler_id": "playerId", "faces": "dice"}, frozenset({"0"}), ZoneInfo("Asia/Macau")
    )
    event = {"table_id": "T1", "playerId": 0, "dice": [1, 2], "ts": "2027-01-03T00:20:35"}
    reading = read(event, event | {"playerId": "p"}, event | {"dice": [9]}, dialect=dialect)
    assert [row[:4] for row in rows(reading)] == [
        (gambler, "T1", [1, 2], 1_798_906_835_000) for gambler in ("table:T1", "p")
    ]
    assert reading.faults[0].reason.startswith("dice: 9")


scalars = st.one_of(
    st.none(), st.booleans(), st.integers(-1, 8), st.integers(), st.floats(), st.text(max_size=4),
    st.integers(0, 10**13), st.datetimes().map(lambda moment: moment.isoformat() + "Z"),
)  # fmt: skip
names = st.sampled_from(["table_id", "gambler_id", "face", "faces", "ts", "seq", "void"])
events = st.dictionaries(names, scalars | st.lists(scalars, max_size=3), max_size=2).map(GOOD.__or__)


@st.composite
def payloads(draw):
    payload = json.dumps(draw(events | st.lists(events | scalars, max_size=3))).encode()
    if draw(st.integers(0, 4)):
        return payload
    cut = draw(st.integers(0, len(payload)))
    return payload[:cut] + draw(st.binary(max_size=2)) + payload[cut + 1 :]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(payloads(), max_size=5))
def test_fuzzed_messages_never_raise_and_never_affect_each_other(messages):
    together, alone = read(*messages), [read(message) for message in messages]
    assert rows(together) == [row for reading in alone for row in rows(reading)]
    assert [fault[1:] for fault in together.faults] == [f[1:] for reading in alone for f in reading.faults]
    assert {fault.code for fault in together.faults} <= set(REJECTION_CODES)
    assert (together.events.faces.data < 6).all()


@pytest.mark.parametrize(
    "halves",
    [
        (b'{"table_id": "T}', b'{", "gambler_id": "g", "face": 1}'),
        (b'{"table_id": "T", "note": "}', b'{", "gambler_id": "g", "face": 1}'),
        (b'{"table_id": "T", "note": {}', b', "gambler_id": "g", "face": 1}'),
        (b'{"table_id": "T", "note":', b'{}, "gambler_id": "g", "face": 1}'),
        (b'{"table_id": "T", "note": [[]', b'[]], "gambler_id": "g", "face": 1}'),
    ],
)
def test_an_event_split_over_two_messages_does_not_make_up_for_two_in_one(halves):
    reading = read(*halves, json.dumps(GOOD).encode() * 2, GOOD)
    assert [fault.message for fault in reading.faults] == [0, 1, 2]
    assert reading.messages.tolist() == [3]


def test_two_events_in_one_message_need_an_array():
    reading = read(GOOD, json.dumps(GOOD).encode() * 2)
    assert ([fault.message for fault in reading.faults], reading.messages.tolist()) == ([1], [0])


@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles", "Australia/Lord_Howe"])
def test_a_column_of_times_reads_as_each_does_alone(zone):
    clock_changes = ["2027-03-14 02:30:00", "2027-11-07T01:30:00.999", "2027-04-04 01:45"]
    spellings = [*clock_changes, "2027-01-02T10:00+05:30", "2027-01-02", "20270102", "2001010112345", 17]
    reading = read(*(GOOD | {"ts": ts} for ts in spellings), dialect=Dialect(timezone=ZoneInfo(zone)))
    assert reading.events.times.tolist() == [read_time(ts, ZoneInfo(zone)) for ts in spellings]
