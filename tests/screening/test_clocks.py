import random

import numpy as np
import pytest

from dicewatch.events.screening.clocks import Clocks
from tests.screening.feeds import DAY, HOUR, MINUTE, START, columns, floor

YEAR = 365 * DAY


def mended(events, how, true_times=None):
    """The times, as read from a file, live and one at a time, from a backlog, or from an upload of history."""
    clocks, found = Clocks(), []
    arrivals = np.array(true_times or [event["ts"] for event in events]) + 40
    if how == "upload":
        arrivals[:] = START + 3 * YEAR
    size = 1 if how == "live" else 700
    for start in range(0, len(events), size):
        some, rest = columns(events[start : start + size]), events[start + size : start + 2 * size]
        if how == "file":
            clocks.mend(0, some, upcoming=columns(rest) if rest else None)
        else:
            clocks.mend(0, some, arrivals[start : start + size])
        found += some.times.tolist()
    return found


def times(events):
    return [event["ts"] for event in events]


def assert_mended(honest, sent, how):
    errors = np.subtract(mended(sent, how, times(honest)), times(honest))
    assert not errors[np.equal(times(honest), times(sent))].any()
    assert np.abs(errors).max() <= MINUTE


everywhere = pytest.mark.parametrize("how", ["file", "live", "backlog", "upload"])


@everywhere
@pytest.mark.parametrize("tables", [1, 4])
@pytest.mark.parametrize("shift", [3 * HOUR, 31 * DAY, 10 * YEAR, -START])
def test_one_wild_event_gets_the_floors_time(how, tables, shift):
    honest = floor(60, tables)
    for row in (1, 30, 55):
        sent = [event | {"ts": event["ts"] + shift * (n == row)} for n, event in enumerate(honest)]
        assert_mended(honest, sent, how)


@everywhere
@pytest.mark.parametrize("table", ["T0", "T2"])
@pytest.mark.parametrize("shift", [31 * DAY, YEAR, -START, 946_684_800_000 - START])
def test_a_table_with_a_wrong_clock_gets_the_floors_time(how, table, shift):
    honest = floor(300)[1:]
    assert_mended(honest, [e | {"ts": e["ts"] + shift * (e["table_id"] == table)} for e in honest], how)


@pytest.mark.parametrize("how", ["file", "backlog", "upload"])
def test_the_very_first_event_may_be_wild(how):
    honest = floor(20)
    assert_mended(honest, [honest[0] | {"ts": START + YEAR}, *honest[1:]], how)


@everywhere
def test_a_clock_at_1970_keeps_its_pace_while_no_other_table_throws(how):
    honest = floor(600, 1)
    assert_mended(honest, [e | {"ts": e["ts"] - START * (100 < e["seq"] < 500)} for e in honest], how)


def test_a_table_alone_in_its_partition_goes_by_the_others():
    clocks, others, alone = Clocks(), columns(floor(5)), columns(floor(5, 1, start=START + YEAR))
    clocks.mend(0, others, others.times.copy())
    clocks.mend(1, alone, alone.times - YEAR + HOUR)
    assert np.abs(alone.times - START - HOUR).max() < 3 * MINUTE


def test_a_partition_that_has_been_quiet_goes_by_the_others():
    """As when a floor is played faster than the clock."""
    clocks, found = Clocks(), []
    sent = [(0, START), *((1, START + n * HOUR) for n in range(1, 6)), (0, 0), (0, START + 5 * HOUR + 9)]
    for second, (partition, time) in enumerate(sent):
        events = columns(floor(1, 1, start=time))
        clocks.mend(partition, events, np.array([START - 2 * HOUR + 1000 * second]))
        found.append(events.times[0] - START)
    assert found[-2:] == [5 * HOUR, 5 * HOUR + 9]


@everywhere
@pytest.mark.parametrize("tables", [1, 4])
def test_a_floor_that_reopens_after_a_night_a_month_or_a_year_is_believed(how, tables):
    events = [
        e
        for day in (0, 1, 32, 33, 400)
        for e in floor(1 if day == 33 else 40, tables, start=START + day * DAY)
    ]
    assert mended(events, how) == times(events)


@everywhere
@pytest.mark.parametrize("history_first", [True, False])
def test_a_late_upload_among_live_events_is_believed(how, history_first):
    live, late = floor(200, 1), floor(200, 1, start=START - 40 * DAY, prefix="late")
    events = [
        e for pair in zip(*((late, live) if history_first else (live, late)), strict=True) for e in pair
    ]
    assert mended(events, how, sorted(times(live) * 2)) == times(events)


@pytest.mark.parametrize("ahead", [8 * HOUR, 70 * DAY])
def test_a_whole_floor_that_is_ahead_of_kafka_is_believed(ahead):
    events = [event for day in range(3) for event in floor(30, start=START + day * DAY)]
    assert mended(events, "live", [time - ahead for time in times(events)]) == times(events)


@pytest.mark.parametrize("tables", [1, 3])
@pytest.mark.parametrize("days", [(0, 20), range(0, 90, 3)])
@pytest.mark.parametrize("order", ["gambler_id", "table_id", "reversed", *range(8)])
def test_a_file_in_any_order_is_believed(tables, days, order):
    events = [event for day in days for event in floor(40, tables, start=START + day * DAY)]
    if order == "reversed":
        events.reverse()
    elif isinstance(order, str):
        events.sort(key=lambda event: event[order])
    else:
        random.Random(order).shuffle(events)
    assert mended(events, "file") == times(events)


def test_a_file_that_is_all_in_1970_is_left_as_it_is():
    events = floor(50, start=0)
    assert mended(events, "file") == times(events)
