"""The dice model, and the text of a model file."""

import math
import tomllib
from collections import Counter
from fractions import Fraction
from itertools import product
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from dicewatch.errors import DicewatchError
from dicewatch.events.messages import Matrix

MAX_STATES = 64
MAX_FACES = 255
_SUM_TOLERANCE = 1e-3  # people type 0.1667 for a sixth


class Model(Struct, frozen=True, omit_defaults=True):
    """The first state is the fair die; every other is a loaded one."""

    states: list[str]
    start: list[float]
    transition: Matrix
    emission: Matrix
    first_face: int = 1
    """The number on the face of the first emission column."""

    @property
    def n_faces(self) -> int:
        return len(self.emission[0])


def _built_in(sides: int, dice: int = 1) -> Model:
    """Of the total of a throw. A loaded die shows its highest face five times as often as each other."""
    return Model(
        states=["fair", "loaded"],
        start=[0.95, 0.05],
        transition=[[0.95, 0.05], [0.05, 0.95]],
        emission=[_chances_of_totals([1] * sides, dice), _chances_of_totals([1] * (sides - 1) + [5], dice)],
        first_face=dice,
    )


def _chances_of_totals(weights: list[int], dice: int) -> list[float]:
    ways = Counter[int]()
    for throw in product(range(len(weights)), repeat=dice):
        ways[sum(throw)] += math.prod(weights[face] for face in throw)
    return [ways[total] / ways.total() for total in sorted(ways)]


BUILT_IN_MODELS = {f"d{sides}": _built_in(sides) for sides in (4, 6, 8, 10, 12, 20)} | {
    f"{dice}d6-total": _built_in(6, dice) for dice in (2, 3)
}
DEFAULT_MODEL = BUILT_IN_MODELS["d6"]


class _ModelFile(Struct):
    states: Annotated[list[str], Meta(min_length=2, max_length=MAX_STATES)]
    start: list[float | str]
    transition: list[list[float | str]]
    emission: list[Annotated[list[float | str], Meta(min_length=2, max_length=MAX_FACES)]]
    first_face: Annotated[int, Meta(ge=0, le=MAX_FACES)] = 1


def parse_model(text: str) -> Model:
    """From TOML or JSON. Raises DicewatchError, naming the entry at fault."""
    try:
        table = msgspec.json.decode(text) if text.lstrip().startswith("{") else tomllib.loads(text)
        file = msgspec.convert(table, _ModelFile)
    except (msgspec.DecodeError, tomllib.TOMLDecodeError) as error:
        raise DicewatchError(str(error).replace("`$.", "`")) from None
    n_states = len(file.states)
    if len(set(file.states)) < n_states:
        raise DicewatchError("states has a name twice")
    for name, rows in (("transition", file.transition), ("emission", file.emission)):
        if len(rows) != n_states:
            raise DicewatchError(f"{name} has {len(rows)} rows for {n_states} states")
    n_faces = len(file.emission[0])
    model = Model(
        file.states,
        _distribution("start", file.start, n_states),
        [_distribution(f"transition[{i}]", row, n_states) for i, row in enumerate(file.transition)],
        [_distribution(f"emission[{i}]", row, n_faces) for i, row in enumerate(file.emission)],
        file.first_face,
    )
    if 0 in model.emission[0]:
        raise DicewatchError(
            f"emission[0][{model.emission[0].index(0)}] is 0, but a fair die shows every face"
        )
    return model


def format_model(model: Model) -> str:
    """TOML that `parse_model` reads back."""
    fields = msgspec.to_builtins(model)
    # A JSON array of numbers or strings is a TOML array too.
    arrays = {
        name: msgspec.json.format(msgspec.json.encode(value), indent=0) for name, value in fields.items()
    }
    return "".join(f"{name} = {array.decode()}\n" for name, array in arrays.items())


def _distribution(name: str, entries: list[float | str], length: int) -> list[float]:
    if len(entries) != length:
        raise DicewatchError(f"{name} has {len(entries)} entries, not {length}")
    row = [_probability(f"{name}[{i}]", entry) for i, entry in enumerate(entries)]
    total = math.fsum(row)
    if abs(total - 1) > _SUM_TOLERANCE:
        raise DicewatchError(f"{name} sums to {total:g}, not 1")
    return row if abs(total - 1) < 1e-12 else [entry / total for entry in row]


def _probability(name: str, entry: float | str) -> float:
    try:
        value = float(Fraction(entry) if isinstance(entry, str) and "/" in entry else entry)
    except (ValueError, ArithmeticError):
        value = math.nan
    if not 0 <= value <= 1:
        raise DicewatchError(f"{name} is {entry!r}, not a probability")
    return value
