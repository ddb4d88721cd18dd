"""A column of times, as Unix milliseconds. Casts settle the common forms, and `read_time` the rest."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Integers
from dicewatch.events.fields import MAX_TIME, MILLISECONDS_FROM, FieldError, read_time, shown
from dicewatch.offline.formats import arrow
from dicewatch.offline.formats.arrow import Column, Mask, Reasons
from dicewatch.offline.formats.dates import DATE_AND_REST, iso_clock, iso_date, order_shown_by

NO_TIME = -1

_MINUTE = 60_000
_DAY = 86_400_000
_SERIAL_OF_1970 = 25_569
_SERIALS_OF_THIS_CENTURY = (36_526, 73_051)
_MONTH_AND_DAY = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_ISO = rf"^2[01]\d\d-{_MONTH_AND_DAY}[T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{{1,9}})?)?"
_OFFSET = r"(Z|[+-][01]\d(:?[0-5]\d)?)"
_COMPACT = r"^20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){1,2})?$"
_FRACTION = r"^\d{1,13}\.\d{0,9}$"
_TIME_OF_DAY = re.compile(r"[0-9]{1,2}:[0-9]{2}(:[0-9.,]+)? *([AaPp][Mm])?$")
_EXPONENT = re.compile(r"[0-9]\.?([0-9]*)[eE]\+?([0-9]{1,2})")

Cast = Callable[[Column], Integers]


class TimeReader:
    """`dates` is the flag's value. A `strict` reader takes only what the daemon takes."""

    def __init__(self, timezone: tzinfo, dates: str | None = None, *, strict: bool = False) -> None:
        self._timezone = timezone
        self._dates = dates
        self._order = dates if dates in ("day-first", "month-first") else None
        self._strict = strict
        self._compact = False
        self._first = not strict  # only the first batch may settle anything: later ones run in any order

    def read(self, column: Column) -> tuple[Integers, Reasons]:
        """An empty cell gives NO_TIME."""
        if pa.types.is_temporal(column.type):
            column = _as_text(column)
        if self._first and self._dates is None:
            _refuse_serials(column)
        if self._first and self._dates not in ("serial", "unix"):
            self._compact = _is_compact(column)
        if self._compact:
            column = _expanded(column)
        times, settled = self._serials(column) if self._dates == "serial" else self._cast(column)
        reasons: Reasons = {}
        if not settled.all():
            rows = np.flatnonzero(~settled)
            rest = column.take(rows)
            if arrow.is_text(rest) and not self._strict:
                rest = self._respelled(rest)
            rest_times, rest_settled = self._cast(rest)
            refused = arrow.settle_rest(rest, rest_times, rest_settled, self._read_one, NO_TIME)
            times[rows] = rest_times
            reasons = {int(rows[row]): reason for row, reason in refused.items()}
        self._first = False
        return times, reasons

    def _cast(self, column: Column) -> tuple[Integers, Mask]:
        if pa.types.is_floating(column.type):
            numbers = _floats(column)
            settled = (numbers >= 0) & (numbers < MAX_TIME)
            numbers = np.where(settled, numbers, 0)
            scaled = np.where(numbers < MILLISECONDS_FROM, numbers * 1000, numbers)
            # Leave to the rule whatever its rounding could tip either way.
            settled &= np.abs(scaled % 1 - 0.9995) > 0.0001
            times = np.floor(scaled).astype(np.int64) + (scaled % 1 > 0.9995)
        else:
            times, settled = arrow.whole_numbers(column)
            if len(times) and times.min() < MILLISECONDS_FROM:
                settled = settled & (times >= 0)
                times[times < MILLISECONDS_FROM] *= 1000
            if arrow.is_text(column) and not settled.all():
                self._cast_text(column, times, settled)
        return times, settled & (times >= 0) & (times < MAX_TIME)

    def _cast_text(self, texts: Column, times: Integers, settled: Mask) -> None:
        iso_forms: dict[str, Cast] = {
            f"{_ISO}{_OFFSET}$": lambda part: _cast_iso(part, "UTC"),
            f"{_ISO}$": lambda part: self._localised(_cast_iso(part, None)),
        }
        for pattern, cast in iso_forms.items():
            first_fits = not texts.null_count and pc.match_substring_regex(texts[:1], pattern)[0].as_py()
            if first_fits and _try(cast, texts, times, slice(None)):
                settled[:] = True  # one form throughout: no need to match every row
                return
        for pattern, cast in (iso_forms | {_FRACTION: self._cast_fractions}).items():
            rows = np.flatnonzero(arrow.mask_of(pc.match_substring_regex(texts, pattern)))
            if len(rows):
                settled[rows] = _try(cast, texts.take(rows), times, rows)
            if settled.all():
                return

    def _cast_fractions(self, texts: Column) -> Integers:
        times, settled = self._cast(texts.cast(pa.float64()))
        return np.where(settled, times, NO_TIME)

    def _localised(self, wall_times: Integers) -> Integers:
        """From the clock on the wall to UTC. Offsets change on whole minutes."""
        if (fixed := self._timezone.utcoffset(None)) is not None:
            return wall_times - fixed // timedelta(milliseconds=1)
        offsets, indices, _ = arrow.by_distinct(pa.array(wall_times // _MINUTE), self._offset_at, 0)
        return wall_times - np.array(offsets, np.int64)[indices]

    def _offset_at(self, minute: int) -> int:
        offset = self._timezone.utcoffset(datetime(1970, 1, 1) + timedelta(minutes=minute))
        return (offset or timedelta()) // timedelta(milliseconds=1)

    def _serials(self, column: Column) -> tuple[Integers, Mask]:
        days = _floats(column) - _SERIAL_OF_1970
        settled = (days >= 1) & (days < MAX_TIME / _DAY - 1)
        return self._localised(np.rint(np.where(settled, days, 1) * _DAY).astype(np.int64)), settled

    def _respelled(self, texts: Column) -> Column:
        parts = pc.extract_regex(texts, DATE_AND_REST)
        dates, clocks = (part.fill_null("") for part in parts.flatten())
        if self._first and self._order is None:
            self._order = order_shown_by(dates.unique().to_pylist())
        halves = []
        for half, rule in ((dates, lambda date: iso_date(date, self._order)), (clocks, iso_clock)):
            results, indices, _ = arrow.by_distinct(half, rule, "")
            halves.append(pa.array(results, pa.string()).take(indices))
        return pc.if_else(parts.is_valid(), pc.binary_join_element_wise(*halves, ""), texts)

    def _read_one(self, value: Any) -> int:
        if isinstance(value, bool):
            raise FieldError(f"{shown(value)} is not a time")
        if isinstance(value, str) and not self._strict and (match := _EXPONENT.fullmatch(value)):
            if len(match[1]) < 6 <= int(match[2]):
                raise FieldError(
                    f"{shown(value)} has lost its last digits, as spreadsheets round long numbers"
                )
            value = float(value)
        if isinstance(value, str) and not self._strict and _TIME_OF_DAY.match(value):
            raise FieldError(f"{shown(value)} has no date: add one, or a column named Date")
        return read_time(value if isinstance(value, int | float) else str(value), self._timezone)


def _as_text(column: Column) -> Column:
    """A typed column in a form that `_cast` takes: numbers if it has a zone, else ISO 8601."""
    if not pa.types.is_timestamp(column.type):
        return column.cast(pa.string())
    column = column.cast(pa.timestamp("ms", column.type.tz), safe=False)
    if column.type.tz is None:
        return column.cast(pa.string())
    return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), 1000.0)


def _cast_iso(texts: Column, zone: str | None) -> Integers:
    return arrow.integers_of(texts.cast(pa.timestamp("ns", zone))) // 1_000_000


def _try(cast: Cast, texts: Column, times: Integers, rows: Integers | slice) -> bool:
    try:
        times[rows] = cast(texts)
    except pa.ArrowInvalid:
        return False
    return True


def _floats(column: Column) -> np.ndarray:
    """NaN for what is no number."""
    if arrow.is_text(column):
        column = pc.replace_substring(column, ",", ".")
        column = pc.if_else(pc.match_substring_regex(column, r"^\d{1,15}(\.\d*)?$"), column, None)
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _is_compact(column: Column) -> bool:
    """Like 20270423160500, which as a Unix time would be in the year 2612. A few bad cells do not decide."""
    numbers = _floats(column[:1000])
    digits = pa.array(numbers[(numbers > 0) & (numbers < 1e15)].astype(np.int64)).cast(pa.string())
    return bool(arrow.mask_of(pc.match_substring_regex(digits, _COMPACT)).sum() > 0.9 * len(digits))


def _expanded(column: Column) -> Column:
    """Compact times as ISO 8601. A miswritten one stays a date, so that it is refused as one."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None).cast(pa.int64(), safe=False)
    texts = column.cast(pa.string())
    padded = pc.utf8_rpad(texts, 14, "0")
    dated = pc.replace_substring_regex(padded, r"^(....)(..)(..)(..)(..)(..)$", r"\1-\2-\3 \4:\5:\6")
    return pc.if_else(pc.match_substring_regex(texts, r"^(\d{8}|\d{12}|\d{14})$"), dated, texts)


def _refuse_serials(column: Column) -> None:
    numbers = _floats(column[:1000])
    numbers = numbers[~np.isnan(numbers)]
    low, high = _SERIALS_OF_THIS_CENTURY
    if len(numbers) and low <= numbers.min() and numbers.max() < high:
        raise DicewatchError(
            f"the time {numbers[0]:g} is ambiguous: add --dates serial for a spreadsheet's count of days, "
            "or --dates unix for seconds"
        )
