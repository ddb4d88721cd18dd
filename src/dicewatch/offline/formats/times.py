"""A table's times as a raw column: what people and spreadsheets write, respelled as a feed would have it."""

import re
from datetime import tzinfo
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Integers
from dicewatch.events.fields import MAX_TIME, FieldError, shown
from dicewatch.events.raw import Mask, RawColumn, Refusals
from dicewatch.events.times import DAY, localised, plain_times
from dicewatch.events.values import NULL, OTHER
from dicewatch.offline.formats import arrow
from dicewatch.offline.formats.arrow import Column
from dicewatch.offline.formats.dates import DATE_AND_REST, iso_clock, iso_date, order_shown_by

_SERIAL_OF_1970 = 25_569
_SERIALS_OF_THIS_CENTURY = (36_526, 73_051)
_COMPACT = r"^20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){1,2})?$"
_TIME_OF_DAY = r"^[0-9]{1,2}:[0-9]{2}(:[0-9.,]+)? *([AaPp][Mm])?$"
_EXPONENT = r"^[0-9]\.?([0-9]*)[eE]\+?([0-9]{1,2})$"


class TimeReader:
    """`dates` is the flag's value."""

    def __init__(self, timezone: tzinfo, dates: str | None = None) -> None:
        self._timezone = timezone
        self._dates = dates
        self._order = dates if dates in ("day-first", "month-first") else None
        self._compact = False
        self._first = True  # only the first batch may settle anything: later ones run in any order

    def raw(self, column: Column) -> tuple[RawColumn, Refusals]:
        """With the faults that only a table's times can have."""
        try:
            return self._raw(column)
        finally:
            self._first = False

    def _raw(self, column: Column) -> tuple[RawColumn, Refusals]:
        if pa.types.is_timestamp(column.type):
            return self._timestamps(column), {}
        if pa.types.is_temporal(column.type) or pa.types.is_decimal(column.type):
            column = column.cast(pa.string())
        if not (
            arrow.is_text(column) or pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        ):
            return arrow.raw_of(column), {}
        if self._first and self._dates is None:
            _refuse_serials(column)
        if self._first and self._dates not in ("serial", "unix"):
            self._compact = _is_compact(column)
        if self._compact:
            column = _expanded(column)
        raw = arrow.raw_of(column)
        if not arrow.is_text(column) and self._dates != "serial":
            return raw, {}
        times, settled = (
            self._serials(column) if self._dates == "serial" else plain_times(raw, self._timezone)
        )
        rows = np.flatnonzero(raw.given() & ~settled)
        refusals: Refusals = {}
        if not len(rows):
            return RawColumn(raw.kinds, raw.value).with_instants(times, settled), refusals
        if arrow.is_text(column):
            texts, refusals = _without_exponents(self._respelled(column.take(rows)), rows)
            raw = arrow.raw_of(pc.replace_with_mask(column, raw.given() & ~settled, texts))
        return raw.with_instants(times, settled) if self._dates == "serial" else raw, refusals

    def _timestamps(self, column: Column) -> RawColumn:
        times = arrow.integers_of(column.cast(pa.timestamp("ms", column.type.tz), safe=False))
        if column.type.tz is None:
            times = localised(times, self._timezone)
        given = arrow.mask_of(column.is_valid())
        raw = RawColumn(np.where(given, np.uint8(OTHER), np.uint8(NULL)), lambda row: _iso(times[row]))
        return raw.with_instants(times, given)

    def _serials(self, column: Column) -> tuple[Integers, Mask]:
        days = _floats(column) - _SERIAL_OF_1970
        settled = (days >= 1) & (days < MAX_TIME / DAY - 1)
        wall_times = np.rint(np.where(settled, days, 1) * DAY).astype(np.int64)
        return localised(wall_times, self._timezone), settled

    def _respelled(self, texts: Column) -> Column:
        parts = pc.extract_regex(texts, DATE_AND_REST)
        dates, clocks = (part.fill_null("") for part in parts.flatten())
        if self._first and self._order is None:
            self._order = order_shown_by(dates.unique().to_pylist())
        halves = []
        for half, rule in ((dates, lambda date: iso_date(date, self._order)), (clocks, iso_clock)):
            results, indices = arrow.by_distinct(half, rule)
            halves.append(pa.array(results, pa.string()).take(indices))
        return pc.if_else(parts.is_valid(), pc.binary_join_element_wise(*halves, ""), texts)


def _iso(time: int) -> str:
    return f"{np.datetime64(int(time), 'ms')}Z"


def _without_exponents(texts: Column, rows: Integers) -> tuple[Column, Refusals]:
    """`rows` are where the texts stand. Those that have lost their digits, or their date, are refused."""
    odd = pc.match_substring_regex(texts, f"{_EXPONENT}|{_TIME_OF_DAY}")
    refusals: Refusals = {}
    plain: list[Any] = []
    for row, text in zip(rows[arrow.mask_of(odd)].tolist(), texts.filter(odd).to_pylist(), strict=True):
        if not (match := re.match(_EXPONENT, text)):
            refusals[row] = FieldError(f"{shown(text)} has no date: add one, or a column named Date")
        elif len(match[1]) < 6 <= int(match[2]):
            refusals[row] = FieldError(
                f"{shown(text)} has lost its last digits, as spreadsheets round long numbers"
            )
        plain.append(f"{float(text):.6f}" if match else text)
    return pc.replace_with_mask(texts, odd, pa.array(plain, pa.string())), refusals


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
