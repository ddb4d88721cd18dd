"""Files in the shapes that dice logs and their tools give them."""

import json
import random
import tracemalloc
import uuid

import pyarrow as pa
import pyarrow.parquet
import pytest

from dicewatch.errors import DicewatchError
from dicewatch.events.dialect import Dialect
from dicewatch.offline.formats import source
from tests.support.roll_files import NOON, complaints, read_rows, write_workbook

CHANCE = random.Random(2)
TOTALS = [CHANCE.randint(1, 6) + CHANCE.randint(1, 6) for _ in range(300)]
EVENTS = [{"table_id": "T", "gambler_id": f'"{n}}}]\\', "faces": [n, 1], "ts": NOON + n} for n in range(1, 7)]
ROWS = [tuple(event.values()) for event in EVENTS]


def faces_in(path, content, dialect=None):
    """Counted as if the first face were 1."""
    return [face for row in read_rows(path, content, dialect) for face in row[2]]


@pytest.mark.parametrize("gap", ["\n", " ", ", ", "\r\n"])
def test_numbers_that_stand_apart_are_never_cut_into_digits(path, gap):
    text = gap.join(map(str, TOTALS))
    with pytest.raises(DicewatchError, match="2d6-total"):
        read_rows(path, text)
    assert faces_in(path, text, Dialect(11, first_face=2)) == [total - 1 for total in TOTALS]


@pytest.mark.parametrize("text", ["31 52 66 1", "3152\n66\n1", "315 2 66 1"])
def test_digits_may_still_run_together(path, text):
    assert faces_in(path, text) == [3, 1, 5, 2, 6, 6, 1]


def test_a_ten_sided_die_from_zero_runs_together(path):
    assert faces_in(path, "0917", Dialect(10, first_face=0)) == [1, 10, 2, 8]


@pytest.mark.parametrize(
    "text",
    [
        "# red die, run 2; a long remark\n3\n1\n5\n",
        "> seq 1|casino\n31\n  # a pause, 15 min\n5 # was it 6?",
        "Face\n3\n1\n5",
        "\n" * 100_000 + "315",
    ],
    ids=["comment", "among", "heading", "blank"],
)
def test_comments_among_digits_are_skipped(path, capsys, text):
    assert (faces_in(path, text), complaints(capsys)) == ([3, 1, 5], [])


def test_a_line_of_labels_is_named(path):
    with pytest.raises(DicewatchError, match=r"line 4: 'FFLLLL' is not rolls"):
        read_rows(path, "# states below\n\n316664\nFFLLLL\n")


@pytest.mark.parametrize("first", [0, 1])
def test_any_number_of_die_columns_in_any_order(path, first):
    throw = [CHANCE.randint(1, 6) for _ in range(25)]
    columns = sorted((f"Die {number}", face) for number, face in enumerate(throw, first))
    names, faces = (",".join(map(str, line)) for line in zip(*columns, strict=True))
    assert faces_in(path, f"player,{names}\na,{faces}\n") == throw


def test_die_columns_with_one_missing_are_refused(path):
    with pytest.raises(DicewatchError, match="'die4' is out of step"):
        read_rows(path, "player,die1,die2,die4\na,1,2,3\n")
    assert faces_in(path, None, Dialect(names={"faces": ["die4", "die1"]})) == [3, 1]


def test_a_table_with_no_column_of_gamblers(path):
    assert read_rows(path, ",Roll No,die1,die2,Sum\n0,1,3,4,7\n") == [("unknown", "gambler", [3, 4], 0)]
    assert read_rows(path, "table,face\nT,3\n") == [("T", "table:T", [3], 0)]
    with pytest.raises(DicewatchError, match=r"""if 'Card' is the gambler.*"Card"}'.*"gambler_id": null"""):
        read_rows(path, "Card,face,total\n17,3,3\n")
    assert read_rows(path, dialect=Dialect(names={"gambler_id": None}))[0][1] == "gambler"
    with pytest.raises(DicewatchError, match="no column is named Patron"):
        read_rows(path, "face,time\n3,\n", Dialect(names={"gambler_id": "Patron"}))


def test_only_needs_its_column(path):
    dialect = Dialect(only={"kind": ["roll"]})
    assert faces_in(path, "gambler,face,Kind\na,6,bet\na,2,roll\na,x,\n", dialect) == [2]
    with pytest.raises(DicewatchError, match=r"no column is named kind.*--only"):
        read_rows(path, "gambler,face\na,6\n", dialect)


CARD = uuid.UUID(int=2**127 + 5)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array([CARD.bytes, None], pa.uuid()), [str(CARD), "table:T"]),
        (pa.array([b"\xff\0", b"ann"]), ["ff00", "ann"]),
        (pa.array([b"\xfe\1", b"\xff\0"], pa.binary(2)).dictionary_encode(), ["fe01", "ff00"]),
        (pa.array([2**64 - 1, 0], pa.uint64()), [str(2**64 - 1), "0"]),
    ],
    ids=["uuid", "binary", "fixed", "unsigned"],
)
def test_parquet_ids_that_are_not_text(path, ids, expected):
    pyarrow.parquet.write_table(pa.table({"gambler": ids, "table": ["T"] * 2, "face": [1, 2]}), path)
    assert [row[1] for row in read_rows(path)] == expected


def test_ids_too_long_for_a_spreadsheets_numbers_are_not_merged(path, capsys):
    rows = [[12345678901234567, 1], [12345678901234568, 2], ["12345678901234567", 3], [4111111111111111, 4]]
    write_workbook(path, {"Rolls": [["gambler", "face", "ts"], *([*row, NOON * 10**6] for row in rows)]})
    assert [row[1::2] for row in read_rows(path)] == [("12345678901234567", NOON), ("4111111111111111", NOON)]
    assert [text[:18] for text in complaints(capsys)] == ["row 2: gambler_id:", "row 3: gambler_id:"]


def test_a_whole_id_written_as_a_float_is_the_same_gambler(path):
    ids = ["1234", "1234.0", "1234.00", "1234.5", "1.000", "007.0"]
    rows = read_rows(path, "gambler,face\n" + "".join(f"{name},1\n" for name in ids))
    assert [row[1] for row in rows] == ["1234"] * 3 + ids[3:]


def test_the_consoles_export_is_read_whatever_the_feeds_settings(path):
    lines = ["table_id,gambler_id,faces,ts,seq,partition,offset,excused"]
    lines += [
        f"'-T,{name},3 5,2027-01-02T12:00:00.000Z,,0,7,"
        for name in ("'=1+1", "''a", "' b ", "#N/A", "1.0", "")
    ]
    dialect = Dialect(names={"gambler_id": "after.card", "faces": ["after.a"]}, only={"type": ["roll"]})
    names = ["=1+1", "'a", " b", "#N/A", "1.0", "table:-T"]
    assert read_rows(path, "\ufeff" + "\r\n".join(lines), dialect) == [("-T", n, [3, 5], NOON) for n in names]
    assert read_rows(path, "gambler,face\n'a,1\n")[0][1] == "'a"


DOCUMENTS = {
    "wrapped": json.dumps({"rolls": EVENTS}),
    "wrapped among others": json.dumps(
        {"pit": {"boss": {}}, "tags": ["a"], "rolls": EVENTS, "n": 6}, indent=1
    ),
    "wrapped in two lists": json.dumps({"monday": EVENTS[:2], "tuesday": EVENTS[2:]}),
    "wrapped, an element a line": json.dumps({"rolls": EVENTS}).replace("}, {", "},\n{"),
    "as jq prints them": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "an element a line": "[\n" + ",\n".join(map(json.dumps, EVENTS)) + "\n]",
}


@pytest.mark.usefixtures("any_chunks")
@pytest.mark.parametrize("text", DOCUMENTS.values(), ids=DOCUMENTS)
def test_json_documents(path, capsys, text):
    assert (read_rows(path, text), complaints(capsys)) == (ROWS, [])


def test_an_array_below_a_remark_is_still_an_array(path, capsys):
    assert read_rows(path, "// from the pit\n" + json.dumps(EVENTS, indent=1)) == ROWS
    assert [text[:7] for text in complaints(capsys)] == ["line 1:"]


def test_an_event_that_holds_a_list_of_objects_is_no_wrapper(path):
    assert read_rows(path, json.dumps(EVENTS[0] | {"bets": EVENTS[1:]})) == ROWS[:1]


@pytest.mark.usefixtures("any_chunks")
def test_documents_that_cannot_be_read_say_why(path, capsys):
    with pytest.raises(DicewatchError, match="bare numbers under 'rolls'"):
        read_rows(path, '{"rolls": [3, 1, 5]}')
    with pytest.raises(DicewatchError, match="line 7: not valid JSON: the file ends before"):
        read_rows(path, DOCUMENTS["an element a line"][:-9])
    assert read_rows(path, json.dumps([EVENTS[0], 7, *EVENTS[1:], None])) == ROWS
    assert [text[:24] for text in complaints(capsys)] == [
        "line 1: event 2: an even",
        "line 1: event 8: an even",
    ]


@pytest.mark.parametrize("blank", ["\n", ",,\r\n"])
def test_lines_keep_their_numbers_past_any_number_of_blank_ones(path, capsys, blank):
    gap = blank * 100_000
    assert faces_in(path, f"{gap}Title\n{gap}gambler,face\na,1\n{gap}a,x\n") == [1]
    assert complaints(capsys)[0].startswith("line 300004: face")


LARGE = {
    "blank lines": "gambler,face\na,1\n" + "\n" * 3_000_000,
    "blank JSON lines": json.dumps(EVENTS[0]) + "\n" * 3_000_000,
    "an array": json.dumps([EVENTS[0] | {"note": "x" * 3000}] * 2000),
}


@pytest.mark.parametrize("text", LARGE.values(), ids=LARGE)
def test_memory_does_not_grow_with_the_file(path, monkeypatch, text):
    monkeypatch.setattr(source, "CHUNK_BYTES", 1 << 15)

    def peak(content):
        path.write_text(content)
        tracemalloc.start()
        try:
            read_rows(path)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    read_rows(path, text[:300].rpartition("\n")[0] or json.dumps(EVENTS))  # loads the kernels
    assert peak(text) - peak(json.dumps(EVENTS)) < len(text)


def test_a_full_temporary_folder_is_not_blamed_on_the_input(path, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", lambda buffering: open("/dev/full", "r+b", buffering))  # noqa: SIM115
    with pytest.raises(DicewatchError, match=r"^cannot write a temporary file .*No space.*TMPDIR"):
        read_rows(path, "gambler,face\na,1\n", encoding="cp1252")
