"""A table's cells as raw columns: what spreadsheets and data frames write, respelled as a feed would have it."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Integers
from dicewatch.events.dialect import Dialect, spelled
from dicewatch.events.fields import FieldError, shown
from dicewatch.events.raw import Coded, Mask, RawColumn, Refusals, rows_where
from dicewatch.events.validation import validate
from dicewatch.events.values import LIST, NULL
from dicewatch.offline.formats import arrow
from dicewatch.offline.formats.arrow import Column
from dicewatch.offline.formats.header import DATE, GUARDED, condition_field, dialect_of
from dicewatch.offline.formats.parsed import NO_TABLE, ONE_GAMBLER, ParsedRows, ReadOptions, constant

_BETWEEN_DICE = re.compile(r"\s*[,;|+-]\s*|\s+")
_EXPONENT = re.compile(r"[0-9]\.?[0-9]*[eE]\+?[0-9]{1,2}")
# Many ids turn into the same one of these, and their rolls would pass for one gambler's.
_MANGLED_ID = r"^(#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)|\d[.,]\d+[Ee]\+\d\d)$"
_WHOLE_AS_FLOAT = r"^(0|-?[1-9]\d*)[.,]00?$"  # a third zero may be of a thousand
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", "", "none", "null", "nan"), False
)


def read_cells(cells: Mapping[str, Column], lines: Integers, options: ReadOptions) -> ParsedRows:
    """`cells` go by the names in a `Header`, and `lines` says where each row stands in the file."""
    dialect = dialect_of(cells.keys(), options.dialect)
    cells = {field: arrow.plain(column) for field, column in cells.items()}
    rolls = _rolls_among(cells, dialect, len(lines))
    if skipped := len(lines) - int(np.count_nonzero(rolls)):
        cells, lines = {field: column.filter(rolls) for field, column in cells.items()}, lines[rolls]

    refused: dict[str, Refusals] = {}
    columns = _gamblers_and_tables(cells, dialect, len(lines), refused)
    for field, column in cells.items():
        if field in ("face", "faces"):
            columns[field] = _throws(column)
        elif field.startswith("die"):
            columns[field] = _coded(column, _number)
        elif field == "void":
            columns[field] = _coded(column, lambda value: _FLAGS.get(str(value).lower(), value))
        elif field == "seq":
            columns[field] = _coded(column, _number) if _may_hold(column, b"Ee") else arrow.raw_of(column)
        elif field == "ts":
            columns[field], refused[field] = options.times.raw(_with_date(column, cells.get(DATE)))
    return ParsedRows.of(validate(columns, dialect, tabular=True, refused=refused), lines.item, skipped)


def _rolls_among(cells: Mapping[str, Column], dialect: Dialect, size: int) -> Mask:
    rolls = np.ones(size, bool)
    for condition in dialect.conditions():
        if (field := condition_field(condition)) in cells:
            texts, indices = arrow.by_distinct(cells[field], lambda value: spelled(arrow.python_value(value)))
            rolls &= np.array([text in condition.values for text in texts], bool)[indices] == condition.wanted
    return rolls


def _gamblers_and_tables(
    cells: Mapping[str, Column], dialect: Dialect, size: int, refused: dict[str, Refusals]
) -> dict[str, RawColumn | Coded]:
    """With no column of gamblers, those at tables are unrated. With no tables either, there is one gambler."""
    ids = {}
    for field in ("gambler_id", "table_id"):
        if field in cells and GUARDED in cells:
            ids[field] = pc.replace_substring_regex(cells[field].cast(pa.string()), "^'((?s).*)", r"\1")
        elif field in cells:
            placeholders = dialect.unrated_ids if field == "gambler_id" else frozenset()
            ids[field], refused[field] = _id_texts(cells[field], placeholders)
    columns: dict[str, RawColumn | Coded] = {field: arrow.raw_of(texts) for field, texts in ids.items()}
    gamblers, tables = columns.get("gambler_id"), columns.get("table_id")

    tableless = ~tables.given() if isinstance(tables, RawColumn) else np.ones(size, bool)
    if tables is None:
        columns["table_id"] = constant(NO_TABLE, size)
    elif tableless.any():
        columns["table_id"] = arrow.raw_of(pc.if_else(tableless, NO_TABLE, ids["table_id"]))
    if not isinstance(gamblers, RawColumn):
        columns["gambler_id"] = constant(ONE_GAMBLER if tables is None else None, size)
    elif nobody := rows_where(tableless & ~gamblers.given()):
        error = FieldError("is empty, and the row names no table")
        refused["gambler_id"] = dict.fromkeys(nobody, error) | refused.get("gambler_id", {})
    return columns


def _id_texts(column: Column, placeholders: frozenset[str]) -> tuple[Column, Refusals]:
    if pa.types.is_integer(column.type):
        return column.cast(pa.string()), {}
    if not arrow.is_text(column):
        texts, indices = arrow.by_distinct(column, _id_text)
        faulty = [index for index, text in enumerate(texts) if isinstance(text, FieldError)]
        refusals: dict[int, Any] = {row: texts[indices[row]] for row in rows_where(np.isin(indices, faulty))}
        return pa.array(list(map(str, texts)), pa.string()).take(indices), refusals
    if not _may_hold(column, b"#.,"):
        return column, {}
    mangled = rows_where(arrow.mask_of(pc.match_substring_regex(column, _MANGLED_ID)))
    return pc.replace_substring_regex(column, _WHOLE_AS_FLOAT, r"\1"), {
        row: FieldError(f"{shown(text)} is a spreadsheet's error or rounding, not an id")
        for row in mangled
        if (text := column[row].as_py()) not in placeholders
    }


def _id_text(value: Any) -> str | FieldError:
    """A data frame turns whole numbers into floats as soon as one is missing."""
    if value is None or value != value:
        return ""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return value.hex()
    if isinstance(value, float) and abs(value) >= 2**53:
        return FieldError(f"{shown(value)} has lost its last digits")
    if hasattr(value, "as_integer_ratio") and not isinstance(value, bool):
        whole, divisor = value.as_integer_ratio()
        if divisor == 1:
            return str(whole)
    elif hasattr(value, "urn"):  # a UUID
        return str(value)
    return FieldError(f"{shown(value)} is neither text nor an integer")


def _may_hold(column: Column, characters: bytes) -> bool:
    if not arrow.is_text(column):
        return False
    content = arrow.bytes_in(column)
    return any((content == character).any() for character in characters)


def _coded(column: Column, rule: Callable[[Any], Any], *, lists: bool = False) -> Coded:
    values, indices = arrow.by_distinct(column, lambda value: rule(arrow.python_value(value)))
    return Coded(RawColumn.of(values, lists=lists), indices)


def _throws(column: Column) -> RawColumn | Coded:
    if not pa.types.is_nested(column.type):
        return _coded(column, _dice_in, lists=True)
    lengths = arrow.integers_of(pc.list_value_length(column))
    kinds = np.where(lengths > 0, np.uint8(LIST), np.uint8(NULL))
    dice = arrow.raw_of(arrow.plain(column.flatten()))
    return RawColumn(kinds, lambda row: column[row].as_py(), items=dice, lengths=lengths)


def _dice_in(value: Any) -> list[Any] | None:
    if not isinstance(value, str):
        return None if value is None else [value]
    text = value.strip("[](){} ")
    dice = _BETWEEN_DICE.split(text) if text else []
    if not all(die[:1].isdigit() for die in dice) or _EXPONENT.fullmatch(text):
        dice = [text]
    return list(map(_number, dice)) or None


def _number(value: Any) -> Any:
    return float(value) if isinstance(value, str) and _EXPONENT.fullmatch(value) else value


def _with_date(times: Column, dates: Column | None) -> Column:
    """Put the date before each time that is only a time of day."""
    if dates is None or pa.types.is_timestamp(times.type) or pa.types.is_date(times.type):
        return times
    times = pc.replace_substring_regex(times.cast(pa.string()), r"^(\d\d?)(\d\d)(\d\d)$", r"\1:\2:\3")
    if len(unclear := times.filter(pc.match_substring_regex(times, r"^\d{1,4}([.,]\d+)?$"))):
        raise DicewatchError(
            f"the time of day {shown(unclear[0].as_py())} is ambiguous: write it with colons"
        )
    joined = pc.binary_join_element_wise(dates.cast(pa.string()), times, " ")
    return pc.if_else(pc.match_substring_regex(times, r"^\d\d?:"), joined, times)
