"""The text of a model file, in TOML or JSON, for the library and the daemon alike."""

import math
import tomllib
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

import msgspec

from dicewatch.markov.arrays import Floats
from dicewatch.markov.checks import MarkovError, distributions

_Labels = str | list[str | int]
_Row = list[float | str]


class _Fields(msgspec.Struct):
    states: _Labels
    start: _Row
    transition: list[_Row]
    emission: list[_Row] | None = None
    symbols: _Labels | None = None
    first_face: int | None = None


class ModelFile(NamedTuple):
    """Its tables fit each other, and their rows sum to 1."""

    states: _Labels
    start: Floats
    transition: Floats
    emission: Floats | None
    """None in a chain's file."""
    symbols: _Labels | None
    first_face: int | None
    """Short for `symbols` that are the whole numbers from this one up."""


def parse_model_file(text: str, *, hidden: bool = True) -> ModelFile:
    """Raises MarkovError, naming the entry at fault. A `hidden` model needs `emission`."""
    try:
        table = msgspec.json.decode(text) if text.lstrip().startswith("{") else tomllib.loads(text)
        fields = msgspec.convert(table, _Fields)
    except (msgspec.DecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise MarkovError(str(error).replace("`$.", "`")) from None
    n_states = len(fields.states)
    if len(set(map(str, fields.states))) < n_states:
        raise MarkovError("states has a name twice")
    if hidden and fields.emission is None:
        raise MarkovError("Object missing required field `emission`")
    for name, rows in (("transition", fields.transition), ("emission", fields.emission)):
        if rows is not None and len(rows) != n_states:
            raise MarkovError(f"{name} has {len(rows)} rows for {n_states} states")
    return ModelFile(
        fields.states,
        distributions("start", _row("start", fields.start, n_states), (n_states,)),
        _table("transition", fields.transition, n_states),
        _table("emission", fields.emission, len(fields.emission[0])) if fields.emission else None,
        fields.symbols,
        fields.first_face,
    )


def format_model_file(fields: Mapping[str, object], *, as_json: bool = False) -> str:
    """Text that `parse_model_file` reads back to the bit."""
    if as_json:
        return _json(fields) + "\n"
    # A JSON number, string or array is a TOML one too, but for the one character that only TOML escapes.
    return "".join(f"{name} = {_json(value)}\n" for name, value in fields.items()).replace("\x7f", r"\u007f")


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def _table(name: str, rows: list[_Row], length: int) -> Floats:
    return distributions(
        name, [_row(f"{name}[{i}]", row, length) for i, row in enumerate(rows)], (None, length)
    )


def _row(name: str, entries: _Row, length: int) -> list[float]:
    if len(entries) != length:
        raise MarkovError(f"{name} has {len(entries)} entries, not {length}")
    return [_probability(f"{name}[{i}]", entry) for i, entry in enumerate(entries)]


def _probability(name: str, entry: float | str) -> float:
    try:
        value = float(Fraction(entry) if isinstance(entry, str) and "/" in entry else entry)
    except ValueError, ArithmeticError:
        value = math.nan
    if not 0 <= value <= 1:
        raise MarkovError(f"{name} is {entry!r}, not a probability")
    return value
