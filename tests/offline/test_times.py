from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from dicewatch.errors import DicewatchError
from dicewatch.events.dialect import Dialect
from dicewatch.events.times import NO_TIME, read_times
from dicewatch.offline.formats.times import TimeReader
from tests.support.roll_files import NOON, complaints, read_rows

MOMENT = int(datetime(2027, 4, 23, 16, 5, tzinfo=UTC).timestamp()) * 1000


def times_in(path, *cells, **options):
    return [
        row[3]
        for row in read_rows(path, "gambler;face;ts\n" + "".join(f"a;1;{c}\n" for c in cells), **options)
    ]


@pytest.mark.parametrize(
    "spelling",
    [
        "2027-04-23T16:05:00Z",
        "2027-04-23 21:35:00.000+05:30",
        "2027-04-23 16:05",
        "2027-04-23 16:05:00 UTC",
        "2027/4/23 16:05:00",
        "23/04/2027 16:05",
        "4/23/2027 4:05:00 PM",
        "4/23/27 4:05 pm",
        "23.04.2027, 16:05:00,000",
        "23-Apr-2027 16:05",
        "Fri, 23 Apr 2027 17:05:00 +0100",
        "April 23, 2027 4:05 PM",
        "20270423160500",
        "202704231605",
        "20270423 4:05 PM",
        "20270423T160500Z",
        MOMENT,
        MOMENT // 1000,
        f"{MOMENT // 1000}.0",
        f"{MOMENT:.9E}",
    ],
)
def test_common_spellings(path, spelling):
    assert times_in(path, spelling) == [MOMENT]


@pytest.mark.parametrize("cells", ["23/04/2027,4:05 PM", "20270423,160500", f"2027-04-23,{MOMENT}"])
def test_a_date_and_a_time_in_two_columns(path, cells):
    assert read_rows(path, f"Date,Time,Gambler,Face\n{cells},a,1\n")[0][3] == MOMENT


@pytest.mark.parametrize("clock", ["1605", "0.67"])
def test_a_bare_number_beside_a_date_is_not_taken_for_a_unix_time(path, clock):
    with pytest.raises(DicewatchError, match=f"the time of day '{clock}' is ambiguous"):
        read_rows(path, f"Date,Time,Gambler,Face\n20270423,{clock},a,1\n")


def test_compact_times_are_dates_unless_said_to_be_unix_times(path, capsys):
    assert times_in(path, "20270423") == [MOMENT - (16 * 60 + 5) * 60_000]
    assert times_in(path, "20270423", dates="unix") == [20_270_423_000]
    assert times_in(path, *["20270423160500"] * 20, "20271323160500") == [MOMENT] * 20
    assert "line 22: ts:" in complaints(capsys)[0]


@pytest.mark.parametrize("kind", [pa.int64(), pa.float64()])
def test_compact_times_in_a_column_of_numbers(kind):
    times, reasons = read_times(TimeReader(UTC).raw(pa.array([20270423160500, None], kind))[0], UTC)
    assert (times.tolist(), reasons) == ([MOMENT, NO_TIME], {})


def test_a_time_of_day_alone_is_said_to_lack_its_date(path, capsys):
    assert times_in(path, MOMENT, "16:05:00") == [MOMENT]
    assert "'16:05:00' has no date" in complaints(capsys)[0]


def test_an_ambiguous_date_names_the_flag_that_settles_it(path):
    with pytest.raises(DicewatchError, match="'03/04/2027' is ambiguous: add --dates day-first"):
        times_in(path, "03/04/2027 16:05")
    assert times_in(path, "03/04/2027 16:05", dates="day-first") == [MOMENT - 20 * 86_400_000]
    assert times_in(path, "03/04/2027 16:05", dates="month-first") == [MOMENT - 50 * 86_400_000]


def test_other_dates_in_the_file_settle_the_order_unless_they_disagree(path):
    assert times_in(path, "03/04/2027 16:05", "23/04/2027 16:05") == [MOMENT - 20 * 86_400_000, MOMENT]
    with pytest.raises(DicewatchError, match="ambiguous"):
        times_in(path, "03/04/2027", "23/04/2027", "04/23/2027")


def test_spreadsheet_serials_are_not_taken_for_seconds(path):
    with pytest.raises(DicewatchError, match="--dates serial"):
        times_in(path, "46389.5")
    assert times_in(path, "46389,5", dates="serial") == [NOON]
    assert times_in(path, "46389.5", dates="unix") == [46_389_500]


@pytest.mark.parametrize(
    "cell", ["1.79889E+12", "2027-02-30 10:00", "16:05", "1969-12-31T00:00Z", "0x10", "-5"]
)
def test_a_time_that_cannot_be_right_is_a_bad_row(path, capsys, cell):
    assert times_in(path, NOON, cell) == [NOON]
    assert complaints(capsys)[0].startswith("line 3: ts: ")


def test_the_timezone_applies_where_there_is_no_offset(path):
    dialect = Dialect(timezone=ZoneInfo("America/New_York"))
    cells = "2027-01-02 07:00", "23/04/2027 12:05", "2027-04-23T16:05Z"
    assert times_in(path, *cells, dialect=dialect) == [NOON, MOMENT, MOMENT]
