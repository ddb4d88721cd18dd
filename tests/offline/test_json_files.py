import json

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from dicewatch.events.columns import Ragged
from dicewatch.events.dialect import Dialect
from dicewatch.events.reader import EventReader
from dicewatch.events.times import NO_TIME
from dicewatch.offline.formats.parsed import ReadOptions
from dicewatch.offline.formats.reading import read_batches
from dicewatch.offline.formats.source import open_source
from tests.support.roll_files import NOON, complaints, read_rows, rows_of

EVENTS = [
    {"table_id": "T1", "gambler_id": "007", "face": 6, "ts": NOON},
    {"table_id": "T1", "gambler_id": None, "faces": [3, 4], "ts": NOON + 1},
    {"table_id": "T2", "gambler_id": "Zoë", "face": 1, "ts": NOON + 2, "note": {"a": [1]}},
]
ROWS = [("T1", "007", [6], NOON), ("T1", "table:T1", [3, 4], NOON + 1), ("T2", "Zoë", [1], NOON + 2)]
LINES = "".join(json.dumps(event) + "\n" for event in EVENTS)
SAVED_AS = {
    "lines": LINES,
    "mark, CRLF and blank lines": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "array": json.dumps(EVENTS),
    "indented array": json.dumps(EVENTS, indent=2),
    "an array a line": f"{json.dumps(EVENTS[:2])}\n{json.dumps(EVENTS[2:])}",
}


@pytest.mark.usefixtures("any_chunks")
@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_every_layout_gives_the_same_rolls(path, capsys, content):
    assert read_rows(path, content) == ROWS
    assert complaints(capsys) == []


@pytest.mark.usefixtures("any_chunks")
def test_bad_lines_are_named_and_good_ones_go_on(path, capsys):
    assert read_rows(path, f'// rolls\n{LINES}\n{{"table_id": "T1", "face": 1}}\n{{"cut') == ROWS
    said = complaints(capsys)
    assert [text.split(":")[0] for text in said] == ["line 1", "line 6", "line 7"]
    assert said[1] == "line 6: gambler_id: is missing"


def test_an_arrays_bad_event_is_named_by_line_and_place(path, capsys):
    text = json.dumps([EVENTS[0], EVENTS[0] | {"face": 9}, EVENTS[1]], indent=1)
    assert read_rows(path, text) == ROWS[:2]
    assert complaints(capsys) == ["line 8: event 2: face: 9 is not a whole number from 1 to 6"]
    assert read_rows(path, text.replace(": 9,", ": nine,")) == ROWS[:2]
    assert complaints(capsys)[0].startswith("line 8: event 2: not valid JSON")


@pytest.mark.parametrize("face", [2, "2"])
@pytest.mark.parametrize("layout", ["{}\n{}\n", "[{},{}]", "[{}]\n[{}]"])
def test_table_and_time_are_optional(path, face, layout):
    text = layout.format(*(json.dumps({"gambler_id": 7, "face": face}) for _ in range(2)))
    assert read_rows(path, text) == [("unknown", "7", [2], 0)] * 2


PLAIN = {"table_id": "T", "gambler_id": "g", "face": 3, "ts": NOON}
ODD_VALUES = {
    "table_id": [7, "", None, " T", "x" * 257, 1.0],
    "gambler_id": [7, "", None, "0", "é", True, 2**70],
    "face": [None, 0, 6, 7, 6.0, "6", True, "3 4"],
    "faces": [None, [], [3], [1, 2], [1, None], [1, 9], [1] * 101, "12"],
    "ts": [None, "", 5, 5.25, -1, "2027-01-02T12:00:00Z", "2027-01-02 12:00", "2027/01/02", "1e12", True],
    "seq": [None, 1, -4, 2.0, "x", 2**63],
    "void": [None, True, False, 1, "yes"],
    "other": [1, {"face": 9}],
}
changes = st.one_of(st.tuples(st.just(k), st.sampled_from([..., *v])) for k, v in ODD_VALUES.items())
events = st.lists(changes, max_size=3).map(
    lambda pairs: json.dumps({key: value for key, value in (PLAIN | dict(pairs)).items() if value is not ...})
)
broken = st.sampled_from(
    ["{}", "{}{}", json.dumps(PLAIN) * 2, '{"face": tru}', '{"gambler_id": "\\ud800"}', "7"]
)


@settings(derandomize=True, max_examples=400, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.one_of(events, events, events, broken), min_size=1, max_size=3), st.booleans())
def test_lines_read_as_the_daemon_reads_them(path, lines, plain_first):
    lines.insert(0 if plain_first else len(lines), json.dumps(PLAIN))
    assume(lines[0] != "7")  # that would be a run of digits
    path.write_text("\n".join(lines))
    dialect = Dialect(unrated_ids=frozenset({"0"}))
    expected = EventReader(dialect).read(Ragged.of_texts(lines), np.ones(len(lines), int))
    expected.events.times[expected.events.times == 1] = NO_TIME
    with open_source(str(path)) as source:
        batches = list(read_batches(source, ReadOptions(dialect)))
    assert [row for batch in batches for row in rows_of(batch.events)] == rows_of(expected.events)
    assert [seq for batch in batches for seq in batch.events.seqs] == list(expected.events.seqs)
    assert [bad.line for batch in batches for bad in batch.bad_rows] == [
        f.message + 1 for f in expected.faults
    ]
