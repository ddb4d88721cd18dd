"""The dice model: the built-in ones, and what a model file must hold to describe dice."""

import math
from collections import Counter
from itertools import product

import msgspec
from msgspec import Struct

from dicewatch.errors import DicewatchError
from dicewatch.events.messages import Matrix
from dicewatch.markov.model_file import format_model_file, parse_model_file

MAX_STATES = 64
MAX_FACES = 255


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


def parse_model(text: str) -> Model:
    """From TOML or JSON. Raises DicewatchError, naming the entry at fault."""
    file = parse_model_file(text)
    assert file.emission is not None
    model = Model(
        [str(state) for state in file.states],
        file.start.tolist(),
        file.transition.tolist(),
        file.emission.tolist(),
        1 if file.first_face is None else file.first_face,
    )
    for name, value, least, most in (
        ("the number of states", len(model.states), 2, MAX_STATES),
        ("the number of faces in emission", model.n_faces, 2, MAX_FACES),
        ("first_face", model.first_face, 0, MAX_FACES),
    ):
        if not least <= value <= most:
            raise DicewatchError(f"{name} is {value}, not from {least} to {most}")
    if 0 in model.emission[0]:
        raise DicewatchError(
            f"emission[0][{model.emission[0].index(0)}] is 0, but a fair die shows every face"
        )
    faces = range(model.first_face, model.first_face + model.n_faces)
    if file.symbols is not None and list(map(str, file.symbols)) != list(map(str, faces)):
        raise DicewatchError(
            f"symbols should be the faces {faces[0]} to {faces[-1]} in order, or be left out"
        )
    return model


def format_model(model: Model) -> str:
    """TOML that `parse_model` reads back."""
    return format_model_file(msgspec.to_builtins(model))
