from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicewatch.events.fields import FieldError, read_time
from dicewatch.events.raw import RawColumn
from dicewatch.events.times import NO_TIME, plain_times, read_times

MOMENT = 1_805_058_464_310


@pytest.mark.parametrize(
    "value",
    [
        MOMENT / 1000,
        MOMENT,
        MOMENT * 1000 + 999,
        MOMENT * 10**6 + 999_999,
        str(MOMENT * 10**6 + 999_999),
        "1805058464.3109",
        "2027-03-14T21:07:44.310999999Z",
        "2027-03-15 05:07:44.31+08",
        "2027-03-14T17:37:44.310-03:30",
        "2027-03-14 17:07:44.310",
    ],
)
def test_common_forms_need_no_closer_look(value):
    times, settled = plain_times(RawColumn.of([value]), ZoneInfo("America/New_York"))
    assert (times.tolist(), settled.tolist()) == ([MOMENT], [True])


def test_a_numbers_size_tells_its_unit():
    numbers = [10**11, 10**14, 10**17, 10**10, 10**14 - 1, 10**17 - 1, 2**63]
    times, refusals = read_times(RawColumn.of(numbers), UTC)
    assert (times[:4].tolist(), list(refusals)) == ([10**11] * 3 + [10**13], [4, 5, 6])


days = [
    datetime(2027, 3, 14),
    datetime(2027, 11, 7),
    datetime(2028, 2, 29),
    datetime(1970, 1, 1),
    datetime(3000, 1, 1),
]
seconds = st.floats(-90_000, 90_000) | st.floats(0, 14_000)
naive = st.builds(
    lambda day, later: (day + timedelta(seconds=later)).isoformat(), st.sampled_from(days), seconds
)
offsets = st.sampled_from(["", "Z", "+05:30", "-0800", "+01", "z", "+24:00", "+05:60", "-00:00", "Z ", "."])
iso = st.builds(str.__add__, naive, offsets)
integers = st.integers(-5, 10**14) | st.integers(10**14, 2**64) | st.integers(-(2**64), 0)
floats = st.floats() | st.floats(-1, 4e13) | st.integers(0, 2 * 10**15).map(lambda micros: micros / 1e6)
texts = iso | integers.map(str) | floats.map("{:.6f}".format)
mistyped = st.builds(
    lambda text, at, new, lost: text[:at] + new + text[at + lost :],
    texts,
    st.integers(0, 30),
    st.sampled_from(["", *"01369-:. T\0é"]),
    st.sampled_from([0, 1, 1, 1, 3, 30]),
)
columns = [integers, floats, iso, mistyped, mistyped | integers | floats | st.booleans() | st.none()]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.one_of(st.lists(column, min_size=1, max_size=8) for column in columns))
def test_a_column_reads_as_pythons_datetime_reads_each_value(values):
    zone = ZoneInfo("America/New_York")
    times, refusals = read_times(RawColumn.of(values), zone)

    def expected(value):
        try:
            return NO_TIME if value is None else read_time(value, zone)
        except FieldError as error:
            return str(error)

    found = [str(refusals[row]) if row in refusals else time for row, time in enumerate(times.tolist())]
    assert found == list(map(expected, values))
