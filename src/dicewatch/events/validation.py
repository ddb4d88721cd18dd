"""Raw columns to events, and the first fault of each row that is none. Every format's rows come through here."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import count, takewhile
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dicewatch.events.columns import NO_SEQ, Events, Integers, Ragged
from dicewatch.events.dialect import Dialect, die_field
from dicewatch.events.dictionary import UNKNOWN, DictionaryEncoder
from dicewatch.events.fields import (
    MAX_DICE,
    MAX_ID_BYTES,
    MAX_TIME,
    UNRATED_PREFIX,
    FieldError,
    no_face,
    read_id,
    read_whole_number,
    shown,
)
from dicewatch.events.numbers import plain_whole_numbers
from dicewatch.events.raw import Coded, Mask, RawColumn, Refusals, rows_where, settle_rest
from dicewatch.events.times import NO_TIME, read_times
from dicewatch.events.values import ABSENT, BOOLEAN, INTEGER, LIST, OTHER, TEXT

RawColumns = Mapping[str, RawColumn | Coded]
"""By field. `table_id` and `gambler_id` are always there, and the fields of single dice may stand for `faces`."""

_CODE_OF_FIELD = {
    "table_id": "bad_id", "gambler_id": "bad_id", "ts": "bad_time", "seq": "bad_seq", "void": "bad_void",
}  # fmt: skip
_STRAY = "stray"
"""Marks a `bad_face` whose number fits in a byte."""
_MISSING = FieldError("is missing", "missing_field")


class Refusal(NamedTuple):
    row: int
    code: str
    reason: str


class Validated(NamedTuple):
    events: Events
    rows: Integers
    """Each event's."""
    refusals: list[Refusal]
    """In order."""
    strays: Events
    """Events refused only for a number that is no face. Their `faces` are the numbers as written."""
    stray_rows: Integers


def validate(
    columns: RawColumns,
    dialect: Dialect,
    fallback_times: Callable[[Mask], Integers] | None = None,
    *,
    tabular: bool = False,
    refused: Mapping[str, Refusals] | None = None,
) -> Validated:
    """`fallback_times` gives the times of some rows that have none, which otherwise have NO_TIME.

    In `tabular` data `face` holds lists, as `faces` does. `refused` has what the decoder found, by field.
    """
    size = len(_kinds(columns["table_id"]))
    check = _Check(columns, dialect, size)
    for field, refusals in (refused or {}).items():
        check.refuse(field, refusals)

    tables = check.apply("table_id", _ids)
    check.refuse_where(tables.lengths() == 0, "table_id", FieldError("is empty"))
    gamblers = check.apply("gambler_id", _ids)
    void = check.apply("void", _flags) if check.has("void") else np.zeros(size, bool)
    numbers = check.throws(void, tabular)

    read = partial(read_times, timezone=dialect.timezone)
    times = check.apply("ts", read) if "ts" in columns else np.full(size, NO_TIME)
    seqs = check.apply("seq", _seqs) if "seq" in columns else np.full(size, NO_SEQ)
    if np.count_nonzero(untimed := times == NO_TIME):
        seqs[untimed] = NO_SEQ
        if fallback_times is not None:
            times[untimed] = fallback_times(untimed)
            unusable = FieldError("is missing, and the message has no usable timestamp", "missing_field")
            check.refuse_where((times < 0) | (times >= MAX_TIME), "ts", unusable)

    gamblers = resolve_gamblers(gamblers, tables, dialect.unrated_ids)
    written = Events(gamblers, tables, numbers, times, seqs)
    stray_rows = np.array(sorted(check.faults.keys() - check.beyond_strays), np.int64)
    strays, rows = written.take(stray_rows) if len(stray_rows) else _no_events(), np.arange(size)
    if check.faults:
        rows = np.delete(rows, list(check.faults))
        written = written.take(rows)
    written.faces.data[:] -= np.uint8(dialect.first_face)
    return Validated(written, rows, sorted(check.faults.values()), strays, stray_rows)


def resolve_gamblers(gamblers: Ragged, tables: Ragged, unrated_ids: frozenset[str]) -> Ragged:
    """Name each unrated player after the table."""
    unrated = gamblers.lengths() == 0
    if unrated_ids:
        unrated |= DictionaryEncoder(Ragged.of_texts(list(unrated_ids))).codes(gamblers, limit=0) != UNKNOWN
    if not np.count_nonzero(unrated):
        return gamblers
    # Every id is two pieces end to end: nothing and the gambler, or the prefix and the table.
    pieces = Ragged.concatenate([Ragged.of_texts(["", UNRATED_PREFIX]), gamblers, tables])
    second = 2 + np.arange(len(gamblers)) + len(gamblers) * unrated
    joined = pieces.take(np.column_stack((unrated, second)).ravel())
    return Ragged(joined.data, joined.offsets[::2].copy())


@cache
def _no_events() -> Events:
    return Events.of_rows([])


class _Check:
    """The faults found so far in some columns."""

    def __init__(self, columns: RawColumns, dialect: Dialect, size: int) -> None:
        self._columns, self._dialect, self._size = columns, dialect, size
        self.faults: dict[int, Refusal] = {}
        self.beyond_strays: set[int] = set()

    def has(self, field: str) -> bool:
        return field in self._columns and bool(np.count_nonzero(self._given(field)))

    def refuse(self, field: str, refusals: Refusals) -> None:
        name = self._dialect.name(field) if refusals else ""
        for row, error in refusals.items():
            code = error.code if error.code not in (None, _STRAY) else _CODE_OF_FIELD.get(field, "bad_face")
            self.faults.setdefault(row, Refusal(row, str(code), f"{name}: {error}"))
            if error.code != _STRAY:
                self.beyond_strays.add(row)

    def refuse_where(self, rows: Mask, field: str, error: FieldError) -> None:
        if np.count_nonzero(rows):
            self.refuse(field, dict.fromkeys(rows_where(rows), error))

    def apply(
        self, field: str, rule: Callable[[RawColumn], tuple[Any, Refusals]], spared: Mask | None = None
    ) -> Any:
        """The rule's result for each row. What it refuses is noted, but for the rows that are spared."""
        column = self._columns[field]
        results, refusals = rule(column.distinct if isinstance(column, Coded) else column)
        if isinstance(column, Coded):
            results = _expanded(results, column.codes)
            rows = rows_where(np.isin(column.codes, list(refusals))) if refusals else []
            refusals = {row: refusals[column.codes[row]] for row in rows}
        if refusals:
            self.refuse(
                field, {row: why for row, why in refusals.items() if spared is None or not spared[row]}
            )
        return results

    def throws(self, void: Mask, tabular: bool) -> Ragged:
        """Each row's numbers as written. A void row has none, whatever it says."""
        single, listed = partial(_dice, dialect=self._dialect), partial(_throws, dialect=self._dialect)
        throws, given = None, np.zeros(self._size, bool)
        if self.has("face"):
            throws, given = self.apply("face", listed if tabular else single, void), self._given("face")
        if dice := list(takewhile(self._columns.__contains__, map(die_field, count(1)))):
            others, others_given = self._die_by_die(dice, void)
        elif self.has("faces"):
            others, others_given = self.apply("faces", listed, void), self._given("faces")
        else:
            others, others_given = Ragged(np.empty(0, np.uint8), np.zeros(self._size + 1, np.int64)), None
        if others_given is not None:
            self.refuse_where(others_given & (others.lengths() == 0) & ~void, "faces", FieldError("is empty"))
            if throws is not None:
                if (both := given & others_given & ~void).any():
                    differs = FieldError(f"differs from {self._dialect.name('face')}")
                    self.refuse_where(both & (throws.hashes() != others.hashes()), "faces", differs)
                throws = Ragged.concatenate([throws, others]).take(
                    np.arange(self._size) + self._size * ~given
                )
            given = given | others_given
        throws = others if throws is None else throws

        unthrown = ~(given | void)
        if tabular:
            self.refuse_where(
                unthrown, "face" if "face" in self._columns else "faces", FieldError("is empty")
            )
        elif np.count_nonzero(unthrown):
            neither = FieldError(f"is missing, and so is {self._dialect.name('faces')}", "missing_field")
            self.refuse_where(unthrown, "face", neither)
        if np.count_nonzero(void):
            return Ragged.of_lengths(
                throws.data[np.repeat(~void, throws.lengths())], throws.lengths() * ~void
            )
        return throws

    def _die_by_die(self, dice: list[str], void: Mask) -> tuple[Ragged, Mask]:
        """The throws, and the rows that have any of these fields. A null is a die that was not thrown."""
        absent = np.column_stack([_kinds(self._columns[die]) == ABSENT for die in dice])
        thrown = np.column_stack([self._given(die) for die in dice])
        given, numbers = np.asarray(~absent.all(axis=1)), np.zeros(thrown.shape, np.uint8)
        for index, die in enumerate(dice):
            self.refuse_where(given & absent[:, index] & ~void, die, _MISSING)
            numbers[thrown[:, index], index] = self.apply(
                die, partial(_dice, dialect=self._dialect), void
            ).data
        return Ragged.of_lengths(numbers[thrown], thrown.sum(axis=1)), given

    def _given(self, field: str) -> Mask:
        column = self._columns[field]
        return column.distinct.given()[column.codes] if isinstance(column, Coded) else column.given()


def _kinds(column: RawColumn | Coded) -> Any:
    return column.distinct.kinds[column.codes] if isinstance(column, Coded) else column.kinds


def _expanded(results: Any, codes: Integers) -> Any:
    if isinstance(results, Ragged) and len(widths := np.unique(results.lengths())) == 1 and widths[0]:
        rows = results.data.view(f"V{widths[0]}")  # of one width, each is copied as a single item
        return Ragged(rows.take(codes).view(np.uint8), np.arange(len(codes) + 1) * widths[0])
    return results.take(codes)


def _ids(column: RawColumn) -> tuple[Ragged, Refusals]:
    """A null is empty."""
    ids = column.texts or Ragged(np.empty(0, np.uint8), np.zeros(len(column) + 1, np.int64))
    refusals: Refusals = {}
    if np.count_nonzero(column.kinds != TEXT):
        refusals = dict.fromkeys(rows_where(column.kinds == ABSENT), _MISSING)
        whole, rare = column.kinds == INTEGER, np.full(len(column), "", object)
        if column.integers is not None:
            ids = _merged(ids, whole, _digits_of(column.integers[whole]))
        refusals |= settle_rest(column, rare, whole | (column.kinds == TEXT), read_id)
        if (huge := column.kinds == OTHER).any():
            ids = _merged(ids, huge, Ragged.of_texts(rare[huge].tolist()))
    for row in rows_where(ids.lengths() > MAX_ID_BYTES):
        refusals[row] = FieldError(f"has {len(ids[row])} bytes; the limit is {MAX_ID_BYTES}")
    return ids, refusals


def _digits_of(numbers: Integers) -> Ragged:
    """By way of a JSON array, which is written several times as fast as each number's text."""
    text = np.frombuffer(msgspec.json.encode(numbers.tolist()), np.uint8)
    marks = (text > ord("9")) | (text == ord(","))
    return Ragged.of_lengths(text[~marks], np.diff(marks.nonzero()[0])[: len(numbers)] - 1)


def _merged(texts: Ragged, rows: Mask, theirs: Ragged) -> Ragged:
    """With new texts in some rows."""
    if len(theirs) == len(texts):
        return theirs
    choices = np.arange(len(texts))
    choices[rows] = len(texts) + np.arange(len(theirs))
    return Ragged.concatenate([texts, theirs]).take(choices)


def _flags(column: RawColumn) -> tuple[Mask, Refusals]:
    numbers = np.zeros(len(column), np.int64) if column.integers is None else column.integers
    flags = (column.kinds == BOOLEAN) | (column.kinds == INTEGER) & (numbers >> 1 == 0)
    others = rows_where(column.given() & ~flags)
    refusals = {row: FieldError(f"{shown(column.value(row))} is neither true nor false") for row in others}
    return flags & (numbers == 1), refusals


def _seqs(column: RawColumn) -> tuple[Integers, Refusals]:
    seqs, settled = plain_whole_numbers(column)
    seqs[~settled] = NO_SEQ
    return seqs, settle_rest(column, seqs, seqs != NO_SEQ, read_whole_number)


def _dice(column: RawColumn, dialect: Dialect) -> tuple[Ragged, Refusals]:
    """For each row with a value, a throw of that one number."""
    given = column.given()
    numbers, refusals = _numbers(column, dialect, given)
    if given.all():
        return Ragged(numbers, np.arange(len(numbers) + 1)), refusals
    return Ragged.of_lengths(numbers[given], given.view(np.uint8)), refusals


def _throws(column: RawColumn, dialect: Dialect) -> tuple[Ragged, Refusals]:
    unlisted = rows_where(column.given() & (column.kinds != LIST))
    refusals = {row: FieldError(f"{shown(column.value(row))} is not a list") for row in unlisted}
    if column.items is None or column.lengths is None:
        return Ragged(np.empty(0, np.uint8), np.zeros(len(column) + 1, np.int64)), refusals
    for row in rows_where(column.lengths > MAX_DICE):
        refusals[row] = FieldError(
            f"has {column.lengths[row]} dice; the limit is {MAX_DICE}", "too_many_dice"
        )
    judged = np.repeat(column.lengths <= MAX_DICE, column.lengths) if refusals else np.True_
    numbers, refused_dice = _numbers(column.items, dialect, judged)
    throws = Ragged.of_lengths(numbers, column.lengths)
    rows = (throws.offsets.searchsorted(list(refused_dice), "right") - 1).tolist()
    for row, error in zip(rows, refused_dice.values(), strict=True):
        if row not in refusals or (refusals[row].code == _STRAY and error.code != _STRAY):
            refusals[row] = error
    return throws, refusals


def _numbers(column: RawColumn, dialect: Dialect, judged: Mask | np.bool_) -> tuple[Any, Refusals]:
    """Each row's number as a byte. Of the rows to be judged, those that show no face are refused."""
    numbers, settled = plain_whole_numbers(column)
    numbers[~settled] = -1
    settle_rest(column, numbers, settled | ~judged, read_whole_number)
    refusals: Refusals = {}
    for row in rows_where(((numbers < dialect.first_face) | (numbers > dialect.last_face)) & judged):
        refusals[row] = error = no_face(column.value(row), dialect)
        error.code = _STRAY if 0 <= numbers[row] <= 255 else None
    return numbers.astype(np.uint8), refusals
