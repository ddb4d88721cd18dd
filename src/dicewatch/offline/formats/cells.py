"""From a table's columns to events, by the daemon's rules for each field."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import NO_SEQ, Events, Integers, Ragged
from dicewatch.events.fields import MAX_DICE, MAX_ID_BYTES, FieldError, read_face, read_seq, shown
from dicewatch.events.reader import resolve_gamblers
from dicewatch.offline.formats import arrow
from dicewatch.offline.formats.arrow import Column, Mask, Reasons
from dicewatch.offline.formats.header import DIE_COLUMNS
from dicewatch.offline.formats.parsed import NO_TABLE, BadRow, ParsedRows, ReadOptions
from dicewatch.offline.formats.times import NO_TIME

_BETWEEN_DICE = re.compile(r"\s*[,;|+-]\s*|\s+")
_EXPONENT = re.compile(r"[0-9]\.?[0-9]*[eE]\+?[0-9]{1,2}")
# Many ids turn into the same one of these, and their rolls would pass for one gambler's.
_MANGLED_ID = r"^(#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)|\d[.,]\d+E\+\d\d)$"
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", "", "none", "null"), False
)


def read_cells(columns: Mapping[str, Column], lines: Integers, options: ReadOptions) -> ParsedRows:
    """`columns` go by the names in a `Header`, and `lines` says where each row stands in the file."""
    events, _, reasons = read_columns(columns, options)
    return ParsedRows(events, [BadRow(int(lines[row]), reason) for row, reason in sorted(reasons.items())])


def read_columns(columns: Mapping[str, Column], options: ReadOptions) -> tuple[Events, Mask, Reasons]:
    """The good rows' events, which rows those are, and each other row's first fault."""
    dialect = options.dialect
    columns = {field: arrow.plain(column) for field, column in columns.items()}
    if dice := [columns[die].cast(pa.string()).fill_null("") for die in DIE_COLUMNS if die in columns]:
        columns["faces"] = pc.binary_join_element_wise(*dice, " ")
    size = len(columns["gambler_id"])
    reasons: Reasons = {}

    def refuse(field: str, found: Reasons) -> None:
        for row, reason in found.items():
            reasons.setdefault(row, f"{dialect.name(field)}: {reason}")

    gamblers, found = _ids(columns["gambler_id"], dialect.unrated_ids)
    refuse("gambler_id", found)
    tables, found = _ids(columns.get("table_id", pa.nulls(size, pa.string())))
    refuse("table_id", found)
    if (tableless := tables.lengths() == 0).any():
        nobody = np.flatnonzero(tableless & (gamblers.lengths() == 0)).tolist()
        refuse("gambler_id", dict.fromkeys(nobody, "is empty, and the row names no table"))
        choices = Ragged.concatenate([tables, Ragged.of_texts([NO_TABLE])])
        tables = choices.take(np.where(tableless, size, np.arange(size)))

    void = np.zeros(size, bool)
    if "void" in columns and columns["void"].null_count < size:
        flags, indices, found = arrow.by_distinct(columns["void"], _read_flag, False)
        void = np.array(flags, bool)[indices]
        refuse("void", found)

    faces = None
    fields = [field for field in ("face", "faces") if field in columns]
    for field in [field for field in fields if columns[field].null_count < size] or fields[:1]:
        throws, found = _throws(columns[field], dialect.n_faces)
        refuse(field, {row: reason for row, reason in found.items() if not void[row]})
        if faces is not None:
            given = faces.lengths() > 0
            both = np.flatnonzero(given & (throws.lengths() > 0) & ~void).tolist()
            differs = f"differs from {dialect.name('face')}"
            refuse(field, {row: differs for row in both if faces[row] != throws[row]})
            throws = Ragged.concatenate([faces, throws]).take(np.arange(size) + size * ~given)
        faces = throws
    assert faces is not None
    refuse(fields[0], dict.fromkeys(np.flatnonzero((faces.lengths() == 0) & ~void).tolist(), "is empty"))
    if void.any():
        faces = Ragged.of_lengths(faces.data[np.repeat(~void, faces.lengths())], faces.lengths() * ~void)

    times, seqs = np.full(size, NO_TIME), np.full(size, NO_SEQ)
    if "ts" in columns:
        times, found = options.times.read(_with_date(columns["ts"], columns.get("date")))
        refuse("ts", found)
    if "seq" in columns and columns["seq"].null_count < size:
        seqs, settled = arrow.whole_numbers(columns["seq"])
        settled = settled & (seqs != NO_SEQ)
        refuse(
            "seq", arrow.settle_rest(columns["seq"], seqs, settled, lambda v: read_seq(_number(v)), NO_SEQ)
        )
        seqs[times == NO_TIME] = NO_SEQ

    events = Events(resolve_gamblers(gamblers, tables, dialect.unrated_ids), tables, faces, times, seqs)
    good = np.ones(size, bool)
    good[list(reasons)] = False
    return events.take(np.flatnonzero(good)) if reasons else events, good, reasons


def _ids(column: Column, unrated: frozenset[str] = frozenset()) -> tuple[Ragged, Reasons]:
    reasons: Reasons = {}
    if arrow.is_text(column) or pa.types.is_integer(column.type):
        ids = arrow.ragged_of(column.cast(pa.string()))
        if ((ids.data == ord("#")) | (ids.data == ord("+"))).any():
            for row in np.flatnonzero(arrow.mask_of(pc.match_substring_regex(column, _MANGLED_ID))).tolist():
                if ids.text(row) not in unrated:
                    reasons[row] = f"{shown(ids.text(row))} is a spreadsheet's error or rounding, not an id"
    else:
        texts, indices, reasons = arrow.by_distinct(column, _read_id, "")
        ids = Ragged.of_texts(texts).take(indices)
    too_long = np.flatnonzero(ids.lengths() > MAX_ID_BYTES).tolist()
    return ids, reasons | dict.fromkeys(too_long, f"is longer than {MAX_ID_BYTES} bytes")


def _read_id(value: Any) -> str:
    """A data frame turns whole numbers into floats as soon as one is missing."""
    if value is None or value != value:
        return ""
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float) and abs(value) >= 2**53:
        raise FieldError(f"{shown(value)} has lost its last digits")
    try:
        return str(read_seq(_number(value)))
    except FieldError:
        raise FieldError(f"{shown(value)} is neither text nor a whole number") from None


def _throws(column: Column, n_faces: int) -> tuple[Ragged, Reasons]:
    """An empty cell is a throw of no dice."""
    if pa.types.is_nested(column.type):
        return _listed_throws(column, n_faces)
    throws, indices, reasons = arrow.by_distinct(column, lambda value: _read_throw(value, n_faces), b"")
    distinct = Ragged.of_bytes(throws)
    if (distinct.lengths() == 1).all():
        return Ragged(distinct.data[indices], np.arange(len(indices) + 1)), reasons
    return distinct.take(indices), reasons


def _listed_throws(lists: Column, n_faces: int) -> tuple[Ragged, Reasons]:
    dice = arrow.plain(lists.flatten())
    faces, indices, refused = arrow.by_distinct(dice, lambda value: read_face(_number(value), n_faces), 0)
    lengths = arrow.integers_of(pc.list_value_length(lists))
    throws = Ragged.of_lengths(np.array(faces, np.uint8)[indices], lengths)
    rows = (np.searchsorted(throws.offsets, list(refused), "right") - 1).tolist()
    too_many = dict.fromkeys(np.flatnonzero(lengths > MAX_DICE).tolist(), f"has over {MAX_DICE} dice")
    return throws, dict(zip(rows, refused.values(), strict=True)) | too_many


def _read_throw(value: Any, n_faces: int) -> bytes:
    if not isinstance(value, str):
        return b"" if value is None else bytes([read_face(_number(value), n_faces)])
    text = value.strip("[]() ")
    dice = _BETWEEN_DICE.split(text) if text else []
    if not all(die[:1].isdigit() for die in dice) or _EXPONENT.fullmatch(text):
        dice = [text]
    if len(dice) > MAX_DICE:
        raise FieldError(f"has over {MAX_DICE} dice")
    return bytes(read_face(_number(die), n_faces) for die in dice)


def _number(value: Any) -> Any:
    """Decimals and exponents, in a form that the daemon's rules know."""
    if isinstance(value, str):
        return float(value) if _EXPONENT.fullmatch(value) else value
    return value if isinstance(value, int | float) else str(value)


def _read_flag(value: Any) -> bool:
    if (flag := _FLAGS.get(str(value).lower())) is None:
        raise FieldError(f"{shown(value)} is neither true nor false")
    return flag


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
