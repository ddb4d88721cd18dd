"""The ways in which logs write down dice."""

import json
import random
import zipfile

import pyarrow as pa
import pyarrow.parquet
import pytest

from dicewatch.errors import DicewatchError
from tests.support.roll_files import complaints, dicewatch, read_rows

CHANCE = random.Random(1)
THROWS = [[CHANCE.randint(1, 6), CHANCE.randint(1, 6)] for _ in range(200)]
FORMATS = {
    "csv": lambda faces: "gambler,dice\n" + "".join(f"a,{face}\n" for face in faces),
    "json": lambda faces: "".join(json.dumps({"gambler_id": "a", "face": face}) + "\n" for face in faces),
}


@pytest.mark.parametrize("header", ["Die 1,Die 2,Total", "d1,d2,Dice", "dice_1,dice_2,sum"])
def test_a_column_for_each_die(path, header):
    content = f"shooter,{header}\n" + "".join(f"a,{one},{two},{one + two}\n" for one, two in THROWS)
    assert [row[2] for row in read_rows(path, content)] == THROWS


def test_die_columns_of_numbers_with_gaps(path, capsys):
    columns = {"gambler": ["a"] * 4, "die1": [3, 1, None, 2], "die2": [4.0, None, None, 9.0]}
    pyarrow.parquet.write_table(pa.table(columns), path)
    assert [row[2] for row in read_rows(path)] == [[3, 4], [1]]
    assert complaints(capsys) == [
        "row 3: faces: is empty",
        "row 4: die2: 9.0 is not a whole number from 1 to 6",
    ]


def test_a_face_column_wins_over_numbered_ones(path):
    assert read_rows(path, "gambler,die1,die2,face\na,1,2,5\n")[0][2] == [5]


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_totals_are_refused_whole(path, write):
    with pytest.raises(DicewatchError, match="2d6-total"):
        read_rows(path, write(map(sum, THROWS)))


@pytest.mark.parametrize("write", [*FORMATS.values(), lambda faces: "".join(map(str, faces))])
def test_faces_counted_from_zero_are_refused_whole(path, write):
    with pytest.raises(DicewatchError, match="run from 0"):
        read_rows(path, write(die - 1 for die, _ in THROWS))


@pytest.mark.parametrize("stray", [0, 7])
def test_many_stray_faces_among_all_six_are_only_bad_rows(path, capsys, stray):
    assert len(read_rows(path, FORMATS["csv"]([die for die, _ in THROWS] + [stray] * 150))) == 200
    assert len(complaints(capsys)) == 150


def test_a_zipped_file_is_named_as_one(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("rolls.csv", "gambler,face\na,1\n")
    with pytest.raises(DicewatchError, match="zip archive: unpack it"):
        read_rows(path)


def test_an_alert_on_a_placeholder_id_points_to_the_setting():
    result = dicewatch("scan", "-", stdin="gambler,face\n" + "NULL,6\n" * 40)
    assert "'NULL' is taken for one gambler" in result.stderr
    assert "--unrated-ids" in dicewatch("scan", "--help").stdout
