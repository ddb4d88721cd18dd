import gzip

import pytest

from dicewatch.errors import DicewatchError
from dicewatch.events.dialect import Dialect
from tests.support.roll_files import HEADER, NOON, complaints, read_rows

pytestmark = pytest.mark.usefixtures("any_chunks")

LINES = [HEADER, f"T1,007,6,{NOON}", f"T2,7,1,{NOON + 1}", f"T1,Zoë,3,{NOON + 2}", f"T2,007,2,{NOON + 3}"]
CLEAN = "\n".join(LINES) + "\n"
ROWS = [("T1", "007", [6], NOON), ("T2", "7", [1], NOON + 1), ("T1", "Zoë", [3], NOON + 2)]
ROWS += [("T2", "007", [2], NOON + 3)]
QUOTED = "\n".join('"' + line.replace(",", '","') + '"' for line in LINES)
SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "header in words": CLEAN.replace(HEADER, " Table , Gambler ID,FACE,Time"),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n  \n,,,\n,\n"),
    "title": 'Dice log; pit 3,,,\n"Exported\nyesterday"\n\n' + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "reversed": "\n".join([HEADER, *LINES[:0:-1]]),
    "quoted": QUOTED,
    "quoted with spaces": QUOTED.replace(",", ", "),
    "padded": CLEAN.replace(",", " ,\xa0"),
    "trailing separators": CLEAN.replace(f"{NOON + 1}", f"{NOON + 1},,"),
    "notes over lines": CLEAN.replace("\n", ',"a,\n""b"""\n'),
    "notes left off": CLEAN.replace(HEADER, HEADER + ",notes"),
    "inch marks": CLEAN.replace("\n", ',5" die\n'),
    "floats": CLEAN.replace(",6,", ",6.0,").replace(",1,", ",1E+00,"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_files_as_people_save_them_give_the_clean_result(path, capsys, content):
    assert read_rows(path, content) == ROWS
    assert complaints(capsys) == []


@pytest.mark.parametrize("note", ["plain", '"over\nlines"'])
def test_bad_rows_are_named_by_their_true_line_and_good_ones_go_on(path, capsys, note):
    lines = [
        "Title",
        f"{HEADER},note",
        f"T1,a,6,{NOON},{note}",
        "",
        f"T1,a,7,{NOON},",
        "T1,a",
        "T1,a,1,soon,",
        f"T1,{'x' * 257},1,{NOON},",
        f"T1,a,,{NOON},",
        f"T1,a,1,{NOON},,more",
        ",,,,only a note",
        f'T1,"a,1,{NOON},',
        f"T1,a,2,{NOON + 1},",
    ]
    assert read_rows(path, "\n".join(lines)) == [("T1", "a", [6], NOON), ("T1", "a", [2], NOON + 1)]
    reasons = [
        "face: '7' is not a whole number from 1 to 6",
        "the header has 5 cells, and this row has 2",
        "ts: 'soon' is neither ISO 8601 nor a Unix time",
        "gambler_id: has 257 bytes; the limit is 256",
        "face: is empty",
        "the header has 5 cells, and this row has 6",
        "gambler_id: is empty, and the row names no table",
        "the header has 5 cells, and this row has 2",
    ]
    first = 5 + note.count("\n")
    assert complaints(capsys) == [f"line {line}: {reason}" for line, reason in enumerate(reasons, first)]


def test_another_encoding_is_named_not_guessed(path, capsys):
    assert len(read_rows(path, CLEAN.encode("cp1252"))) == 3
    assert complaints(capsys)[0].startswith("line 4: is not UTF-8 text")
    assert read_rows(path, encoding="cp1252") == ROWS
    with pytest.raises(DicewatchError, match="--encoding utf-16"):
        read_rows(path, CLEAN.encode("utf-16"))
    assert read_rows(path, encoding="utf-16") == ROWS


@pytest.mark.parametrize("throw", ["3 4", '"3,4"', '"[3, 4]"', "3-4", "3;4", "3+4"])
def test_a_cell_may_hold_a_throw(path, throw):
    assert read_rows(path, f"gambler,faces\na,{throw}\n") == [("unknown", "a", [3, 4], 0)]


def test_without_times_the_order_is_the_files(path):
    rows = read_rows(path, "gambler,table,face\n" + "a,T9,1\na,T1,2\n" * 20)
    assert [row[2] for row in rows] == [[1], [2]] * 20


def test_a_row_without_a_time_takes_that_of_the_row_before(path):
    rows = read_rows(path, f"{HEADER}\nT,a,1,{NOON + 5}\nT,a,2,\nT,a,3,{NOON}\n")
    assert [row[2:] for row in rows] == [([3], NOON), ([1], NOON + 5), ([2], NOON + 5)]


def test_resends_and_void_rows_are_left_out(path):
    rows = [f"T,a,1,{NOON},1,", f"T,a,,{NOON},2,TRUE", f"T,a,1,{NOON},1,no", f"T,a,1,{NOON},3,", "T,a,5,,3,"]
    assert [row[2] for row in read_rows(path, "\n".join([f"{HEADER},seq,void", *rows]))] == [[1], [1], [5]]


def test_the_feeds_names_and_unrated_ids_apply(path):
    dialect = Dialect(8, {"gambler_id": "cardNo", "face": "pips"}, frozenset({"0"}))
    rows = read_rows(path, "Table,Player,Card No,Pips\nT1,x,0,8\nT2,x,,1\nT2,x,00,1\n", dialect)
    assert [row[1:3] for row in rows] == [("table:T1", [8]), ("table:T2", [1]), ("00", [1])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (HEADER, "it holds no rolls"),
        ("who,face\na,1\n", "no column is named gambler_id .found 'who', 'face'.*--fields"),
        ("gambler,result\na,1\n", "no column is named face"),
        (f"1,17,6,{NOON}\n1,17,2,{NOON}\n", "add a header row"),
        ("gambler,face,Face\na,1,2\n", "two columns are named 'face'"),
        (gzip.compress(CLEAN.encode())[:-12], "ended before"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(path, content, message):
    with pytest.raises(DicewatchError, match=f"rolls: .*{message}"):
        read_rows(path, content)
