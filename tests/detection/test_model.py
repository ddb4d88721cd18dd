import msgspec
import numpy as np
import pytest

from dicewatch.detection.model import BUILT_IN_MODELS, DEFAULT_MODEL, Model, format_model, parse_model
from dicewatch.errors import DicewatchError

SIXTHS = ", ".join(["0.16666666666666666"] * 6)
DEFAULT_FILE = f"""states = ["fair", "loaded"]
start = [0.95, 0.05]
transition = [[0.95, 0.05], [0.05, 0.95]]
emission = [[{SIXTHS}], [0.1, 0.1, 0.1, 0.1, 0.1, 0.5]]
"""


def test_faces_count_from_1_unless_the_model_says_otherwise():
    assert format_model(DEFAULT_MODEL) == DEFAULT_FILE
    assert parse_model(DEFAULT_FILE).first_face == 1
    assert parse_model(DEFAULT_FILE + "first_face = 0").first_face == 0
    stored = msgspec.msgpack.encode(msgspec.toml.decode(DEFAULT_FILE))
    assert msgspec.msgpack.decode(stored, type=Model) == DEFAULT_MODEL


@pytest.mark.parametrize("first_face", ["-1", "256", "1.5", "true", '"one"'])
def test_a_bad_first_face_is_named(first_face):
    with pytest.raises(DicewatchError, match="first_face"):
        parse_model(f"{DEFAULT_FILE}first_face = {first_face}")


@pytest.mark.parametrize(
    ("name", "first_face", "ways"),
    [
        *((f"d{sides}", 1, [1] * sides) for sides in (4, 6, 8, 10, 12, 20)),
        ("2d6-total", 2, [1, 2, 3, 4, 5, 6, 5, 4, 3, 2, 1]),
        ("3d6-total", 3, [1, 3, 6, 10, 15, 21, 25, 27, 27, 25, 21, 15, 10, 6, 3, 1]),
    ],
)
def test_built_in_models(name, first_face, ways):
    model = BUILT_IN_MODELS[name]
    assert model.first_face == first_face
    assert model.emission[0] == [count / sum(ways) for count in ways]
    assert parse_model(format_model(model)) == model


def test_loaded_totals_are_those_of_loaded_dice():
    die = DEFAULT_MODEL.emission[1]
    two = np.convolve(die, die)
    assert BUILT_IN_MODELS["2d6-total"].emission[1] == pytest.approx(two)
    assert BUILT_IN_MODELS["3d6-total"].emission[1] == pytest.approx(np.convolve(two, die))


@pytest.mark.parametrize(
    ("n_states", "n_faces", "message"),
    [
        (1, 6, "states is 1,"),
        (65, 6, "states is 65,"),
        (2, 1, "emission is 1,"),
        (2, 256, "emission is 256,"),
    ],
)
def test_a_model_of_dice_has_limits(n_states, n_faces, message):
    stay, fair = np.eye(n_states).tolist(), [[1 / n_faces] * n_faces] * n_states
    with pytest.raises(DicewatchError, match=message):
        parse_model(format_model(Model([str(n) for n in range(n_states)], stay[0], stay, fair)))
