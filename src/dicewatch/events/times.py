"""A raw column of times as Unix milliseconds. The common forms are settled here, and the rest by `read_time`."""

from datetime import datetime, timedelta, tzinfo

import numpy as np

from dicewatch.compiling import borrowing
from dicewatch.events.columns import Bytes, Integers
from dicewatch.events.fields import (
    HALF_MICROSECOND,
    MAX_TIME,
    MICROSECONDS_FROM,
    MILLISECONDS_FROM,
    NANOSECONDS_FROM,
    read_time,
)
from dicewatch.events.numbers import digits_at, plain_whole_numbers
from dicewatch.events.raw import Mask, RawColumn, Refusals, settle_rest
from dicewatch.events.values import FLOAT, INSTANT

NO_TIME = -1
MINUTE, DAY = 60_000, 86_400_000

_IN_UTC, _ON_THE_WALL = 1, 2
_FIRST_DAYS = np.arange("1970-01", "3000-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)
"""Of each month since 1970."""
_HYPHEN, _COLON, _POINT, _PLUS, _SPACE, _T, _Z, _ZERO = b"-:.+ TZ0"


def read_times(column: RawColumn, timezone: tzinfo) -> tuple[Integers, Refusals]:
    """A row with no value, or a refused one, has NO_TIME."""
    times, settled = plain_times(column, timezone)
    return times, settle_rest(column, times, settled, lambda value: read_time(value, timezone))


def plain_times(column: RawColumn, timezone: tzinfo) -> tuple[Integers, Mask]:
    """The times that need no closer look, and which rows have them. The others have NO_TIME."""
    times, settled = plain_whole_numbers(column)
    if times.min(initial=MILLISECONDS_FROM) < MILLISECONDS_FROM or times.max(initial=0) >= MICROSECONDS_FROM:
        seconds = settled & (times < MILLISECONDS_FROM)
        finer = settled & (times >= MICROSECONDS_FROM)
        if finer.any():
            times[finer] //= np.where(times[finer] >= NANOSECONDS_FROM, 10**6, 1000)
        if seconds.any():
            times[seconds] = times[seconds].clip(-1) * 1000
    settled |= column.kinds == INSTANT
    if column.floats is not None:
        rows = np.flatnonzero((column.kinds == FLOAT) & (column.floats >= 0) & (column.floats < MAX_TIME))
        numbers = column.floats[rows]
        times[rows] = np.where(numbers < MILLISECONDS_FROM, numbers * 1000, numbers) + HALF_MICROSECOND
        settled[rows] = True
    if column.texts is not None and not settled.all():
        clocks = np.zeros(len(column), np.uint8)
        _read_texts(column.texts.data, column.texts.offsets, _FIRST_DAYS, times, clocks)
        if (on_the_wall := clocks == _ON_THE_WALL).any():
            times[on_the_wall] = localised(times[on_the_wall], timezone)
        settled |= clocks > 0
    settled &= (times >= 0) & (times < MAX_TIME)
    return times if settled.all() else np.where(settled, times, NO_TIME), settled


def localised(wall_times: Integers, timezone: tzinfo) -> Integers:
    """From the clock on the wall to UTC. Offsets change on whole minutes."""
    millisecond = timedelta(milliseconds=1)
    if (fixed := timezone.utcoffset(None)) is not None:
        return wall_times - fixed // millisecond
    minutes, indices = np.unique(wall_times.clip(-DAY, MAX_TIME + DAY) // MINUTE, return_inverse=True)
    moments = (datetime(1970, 1, 1) + timedelta(minutes=minute) for minute in minutes.tolist())
    offsets = [(timezone.utcoffset(moment) or timedelta()) // millisecond for moment in moments]
    return wall_times - np.array(offsets, np.int64)[indices]


@borrowing
def _read_texts(data: Bytes, offsets: Integers, first_days: Integers, times: Integers, clocks: Bytes) -> None:
    for row in range(len(times)):
        start, stop = int(offsets[row]), int(offsets[row + 1])
        if stop - start >= 16 and data[start + 4] == _HYPHEN:
            time, clock = _iso_time(data, start, stop, first_days)
        else:
            time, clock = _decimal_seconds(data, start, stop)
        if clock:
            times[row], clocks[row] = time, clock


@borrowing
def _decimal_seconds(data: Bytes, start: int, stop: int) -> tuple[int, int]:
    """Such as 1798906835.12. The time and its clock, which is 0 for any other form."""
    point = start + 10
    if not (0 < stop - point <= 7 and data[point] == _POINT):
        return 0, 0
    seconds = digits_at(data, start, point)
    fraction, end = _fraction(data, point, stop)
    return seconds * 1000 + fraction, _IN_UTC * (0 <= seconds < 2**32 and end == stop)


@borrowing
def _iso_time(data: Bytes, start: int, stop: int, first_days: Integers) -> tuple[int, int]:
    """Such as 2027-03-14T21:07:44.310+01:00, from the seconds on optional. Returns as `_decimal_seconds`."""
    year, month = digits_at(data, start, start + 4), _two_digits(data, start + 5)
    day, hour, minute = (
        _two_digits(data, start + 8),
        _two_digits(data, start + 11),
        _two_digits(data, start + 14),
    )
    marked = data[start + 7] == _HYPHEN and data[start + 13] == _COLON
    marked = marked and (data[start + 10] == _T or data[start + 10] == _SPACE)
    if not (marked and 1970 <= year < 3000 and 1 <= month <= 12 and hour < 24 and minute < 60):
        return 0, 0
    months = 12 * (year - 1970) + month - 1
    if not 1 <= day <= first_days[months + 1] - first_days[months]:
        return 0, 0
    time, at = (int(first_days[months]) + day - 1) * DAY + (60 * hour + minute) * MINUTE, start + 16
    second = _two_digits(data, at + 1) if stop - at >= 3 and data[at] == _COLON else 100
    if second < 60:
        fraction, at = _fraction(data, at + 3, stop)
        time += 1000 * second + fraction
    rest = stop - at
    if rest == 0:
        return time, _ON_THE_WALL
    if data[at] == _Z:
        return time, _IN_UTC * (rest == 1)
    signed = data[at] == _PLUS or data[at] == _HYPHEN
    if not (signed and (rest == 3 or rest == 5 or (rest == 6 and data[at + 3] == _COLON))):
        return 0, 0
    hours, minutes = _two_digits(data, at + 1), _two_digits(data, stop - 2) * (rest > 3)
    ahead = (60 * hours + minutes) * (MINUTE if data[at] == _PLUS else -MINUTE)
    return time - ahead, _IN_UTC * (hours < 24 and minutes < 60)


@borrowing
def _fraction(data: Bytes, point: int, stop: int) -> tuple[int, int]:
    """The whole milliseconds in a point and its digits, if those come next, and the place after them."""
    if stop - point < 2 or data[point] != _POINT:
        return 0, point
    milliseconds, worth, at = 0, 100, point + 1
    while at < stop and _ZERO <= data[at] <= _ZERO + 9:
        milliseconds, worth, at = milliseconds + (int(data[at]) - _ZERO) * worth, worth // 10, at + 1
    return milliseconds, at if at > point + 1 else point


@borrowing
def _two_digits(data: Bytes, at: int) -> int:
    """100 if they are not."""
    number = digits_at(data, at, at + 2)
    return number if number >= 0 else 100
