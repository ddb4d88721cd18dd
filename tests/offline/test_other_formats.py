"""Parquet, workbooks and runs of digits."""

import gzip
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet
import pytest

from dicewatch.errors import DicewatchError
from dicewatch.events.dialect import Dialect
from tests.support.roll_files import NOON, complaints, read_rows, write_workbook

TWELVE = datetime(2027, 1, 2, 12)
COLUMNS = {"Table": ["T1", "T2"], "gambler_id": ["7", None], "face": [6, 1], "ts": [NOON, NOON]}
ROWS = [("T1", "7", [6], NOON), ("T2", "table:T2", [1], NOON)]


@pytest.mark.parametrize(
    "typed",
    [
        {},
        {"gambler_id": [7, None]},
        {"gambler_id": [7.0, float("nan")]},
        {"gambler_id": [Decimal(7), None]},
        {"Table": pa.array(["T1", "T2"]).dictionary_encode()},
        {"Table": pa.array(["T1", "T2"], pa.large_string())},
        {"face": pa.array([6, 1], pa.uint8())},
        {"face": [6.0, 1.0]},
        {"face": [[6], [1]]},
        {"ts": [TWELVE] * 2},
        {"ts": pa.array([TWELVE.replace(tzinfo=UTC)] * 2, pa.timestamp("ns", "Asia/Macau"))},
        {"ts": pa.array([NOON] * 2, pa.uint64())},
        {"ts": [NOON / 1000] * 2},
    ],
    ids=lambda typed: " ".join(f"{name} {pa.array(values).type}" for name, values in typed.items()),
)
def test_parquet_columns_of_any_fitting_type(path, capsys, typed):
    pyarrow.parquet.write_table(pa.table(COLUMNS | typed), path)
    assert read_rows(path) == ROWS
    assert complaints(capsys) == []


def test_parquet_gzipped_in_batches_with_a_bad_row(path, capsys, monkeypatch):
    monkeypatch.setattr("dicewatch.offline.formats.parquet.BATCH_ROWS", 2)
    faces = [[1, 2], [3], [4], [5, 9], [6, 6]]
    pyarrow.parquet.write_table(pa.table({"gambler": ["a"] * 5, "faces": faces, "ts": [TWELVE] * 5}), path)
    rows = read_rows(path, gzip.compress(path.read_bytes()), Dialect(timezone=ZoneInfo("Europe/Berlin")))
    assert [row[2:] for row in rows] == [(throw, NOON - 3_600_000) for throw in faces if 9 not in throw]
    assert complaints(capsys) == ["row 4: faces: 9 is not a whole number from 1 to 6"]


def test_parquet_that_cannot_be_read(path):
    pyarrow.parquet.write_table(pa.table(COLUMNS | {"gambler_id": [[1]] * 2}), path)
    with pytest.raises(DicewatchError, match="gambler_id cannot be a list"):
        read_rows(path)
    with pytest.raises(DicewatchError, match="cannot be read as Parquet"):
        read_rows(path, path.read_bytes()[:-20])


def test_a_workbook_with_a_cover_sheet_a_title_and_a_bad_row(path, capsys):
    header = [None, "Table", "Gambler", "Face", "Time"]
    rolls = [[], [None, "Dice log"], header, [None, 1, "007", 6, TWELVE], [], [None, 1, 7, 9, TWELVE]]
    rolls.append([None, 1, 7, "2", TWELVE.replace(second=1)])
    write_workbook(path, {"Cover": [["Pit 3"]], "Empty": [], "Rolls": rolls})
    assert read_rows(path) == [("1", "007", [6], NOON), ("1", "7", [2], NOON + 1000)]
    assert complaints(capsys) == ["row 6: face: '9' is not a whole number from 1 to 6"]


def test_an_id_that_a_spreadsheet_mangled_is_no_gambler(path, capsys):
    write_workbook(path, {"Rolls": [["gambler", "face"], ["#N/A", 1], ["4.11111E+15", 2], ["#12+1", 3]]})
    assert [row[1] for row in read_rows(path)] == ["#12+1"]
    assert [text.split(" is ")[0] for text in complaints(capsys)] == [
        "row 2: gambler_id: '#N/A'",
        "row 3: gambler_id: '4.11111E+15'",
    ]
    assert read_rows(path, dialect=Dialect(unrated_ids=frozenset({"#N/A"})))[0][1] == "table:unknown"


def test_two_sheets_of_rolls_need_a_choice(path):
    write_workbook(path, {name: [["gambler", "face"], [name, 1]] for name in ("Mon", "Tue")})
    with pytest.raises(DicewatchError, match=r"'Mon', 'Tue'.*--sheet"):
        read_rows(path)
    assert read_rows(path, sheet="Tue")[0][1] == "Tue"
    with pytest.raises(DicewatchError, match="no sheet is named 'Wed'"):
        read_rows(path, sheet="Wed")
    with pytest.raises(DicewatchError, match="cannot be read as a workbook"):
        read_rows(path, path.read_bytes()[:-30])


def faces_in(path, text, n_faces=6):
    return [row[2][0] for row in read_rows(path, text, Dialect(n_faces))]


@pytest.mark.parametrize(
    "text", ["315266", "315\r\n266\r\n", "\ufeff3 1 5 2 6 6", "3,1,5,2,6,6", "[3, 1, 5, 2, 6, 6]"]
)
def test_a_run_of_digits(path, capsys, text):
    assert faces_in(path, text) == [3, 1, 5, 2, 6, 6]
    assert complaints(capsys) == []


def test_what_is_no_roll_in_a_run_of_digits_is_reported(path, capsys):
    assert faces_in(path, "Day 12\n315x266\n\n1171111") == [3, 1, 5, 2, 6, 6, 1, 1, 1, 1, 1, 1]
    assert [text.split(" is ")[0] for text in complaints(capsys)] == [
        "line 1: face: 'Day 12'",
        "line 2: face: 'x'",
        "line 4: face: '7'",
    ]


def test_faces_of_two_digits_are_never_cut_apart(path, monkeypatch):
    monkeypatch.setattr("dicewatch.offline.formats.digits.BATCH_ROWS", 7)
    assert faces_in(path, "12 1 20 " * 9, 20) == [12, 1, 20] * 9
