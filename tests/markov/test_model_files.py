import json
import tomllib

import numpy as np
import pytest

from dicewatch import HMM, MarkovChain, MarkovError
from dicewatch.detection.model import BUILT_IN_MODELS, DEFAULT_MODEL, format_model, parse_model
from dicewatch.errors import DicewatchError
from tests.markov.oracles import CASINO, extreme_model, tables


def by_the_library(row):
    return HMM([1, 0], np.eye(2), [np.full(len(row), 1 / len(row)), row]).emission[1].tolist()


def by_the_daemon(row):
    emission = [[1 / len(row)] * len(row), row]
    text = json.dumps(
        {"states": ["a", "b"], "start": [1, 0], "transition": [[1, 0], [0, 1]], "emission": emission}
    )
    return parse_model(text).emission[1]


def test_rounded_rows_are_scaled_to_sum_to_one_by_one_rule():
    generator = np.random.default_rng(0)
    rows = [[round(1 / n, decimals)] * n for n in (3, 6, 7, 12, 16, 37, 222, 255) for decimals in (3, 4)]
    rows += [generator.dirichlet([5] * n).round(3).tolist() for n in range(2, 60)]
    rows += [np.full(6, 0.167, np.float32).tolist(), [0.5, 0.499], [1 / 3, 0.6675]]
    for row in rows:
        assert by_the_library(row) == by_the_daemon(row) == pytest.approx(np.divide(row, sum(row)))


@pytest.mark.parametrize(
    "row",
    [
        [0.33] * 3,
        [0.17] * 6,
        [0.168] * 6,
        [0.1671] * 6,
        [0.5, 0.498],
        [0.5, 0.45] + [0] * 200,
        [0.99 / 233] * 233,
        [0, 0],
    ],
)
@pytest.mark.parametrize("read", [by_the_library, by_the_daemon])
def test_a_row_that_rounding_does_not_explain_is_refused(read, row):
    with pytest.raises(MarkovError, match=r"emission\[1\] sums to"):
        read(row)


@pytest.mark.parametrize(("name", "read"), [("model.toml", tomllib.loads), ("model.json", json.loads)])
def test_a_saved_model_loads_to_the_bit(name, read, tmp_path):
    generator, path = np.random.default_rng(0), tmp_path / name
    for n_states in (1, 2, 70):
        model = extreme_model(generator, n_states)
        model.save(path)
        assert read(path.read_text())["emission"] == model.emission.tolist()
        loaded = HMM.load(str(path))
        np.testing.assert_array_equal(tables(loaded), tables(model))
        assert (loaded.states, loaded.symbols) == (range(n_states), range(3))

    chain = MarkovChain([1, 0], np.eye(2), states=['a "b"\n\\', "雨\x7f"])
    chain.save(path)
    assert repr(MarkovChain.load(path)) == repr(chain)
    with pytest.raises(MarkovError, match=f"{name}: .*`emission`"):
        HMM.load(path)


@pytest.mark.parametrize("name", ["d6", "2d6-total"])
def test_the_daemons_file_goes_through_the_library_unchanged(name, tmp_path):
    text, path = format_model(BUILT_IN_MODELS[name]), tmp_path / "model.toml"
    path.write_text(text, "utf-8-sig", newline="\r\n")
    model = HMM.load(path)
    assert model.symbols == {"d6": range(6), "2d6-total": range(2, 13)}[name]
    model.save(path)
    assert path.read_text() == text


def test_the_daemon_reads_what_the_library_saves_unless_the_faces_differ(tmp_path):
    def saved(**labels):
        HMM(CASINO.start, CASINO.transition, CASINO.emission, **labels).save(tmp_path / "model.toml")
        return parse_model((tmp_path / "model.toml").read_text())

    assert saved(states=["fair", "loaded"], symbols=range(1, 7)) == DEFAULT_MODEL
    assert (saved().states, saved(states="FL", symbols="123456").states) == (["0", "1"], ["F", "L"])
    with pytest.raises(DicewatchError, match="symbols should be the faces 1 to 6 in order"):
        saved(symbols="654321")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\xff\xfe", "can't decode"),
        (b"", "missing required field `states`"),
        (b"states = []\nstart = []\ntransition = []\nemission = []", "start sums to 0"),
        (b"states = " + b"[" * 5000, "recursion"),
        (format_model(DEFAULT_MODEL).encode() + b'symbols = "HT"', "symbols has 2 labels for 6 symbols"),
    ],
    ids=["binary", "empty", "no states", "nested", "labels"],
)
def test_a_bad_file_is_named(content, message, tmp_path):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(MarkovError, match=f"bad.toml: .*{message}"):
        HMM.load(tmp_path / "bad.toml")
