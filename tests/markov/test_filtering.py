import numpy as np
import pytest

from dicewatch import HMM, ImpossibleSequenceError, StreamingFilter
from tests.markov.oracles import (
    CASINO,
    as_hmmlearn,
    every_path,
    extreme_model,
    random_model,
    share_of_each_state,
    with_gaps,
)


def check_against_every_path(model, symbols):
    def total(symbols):
        return np.logaddexp.reduce(every_path(model, symbols)[1])

    stream = StreamingFilter(model)
    if total(symbols) == -np.inf:
        for call in (
            model.filter,
            model.next_symbol,
            lambda symbols: [stream.feed([one]) for one in symbols],
        ):
            with pytest.raises(ImpossibleSequenceError):
                call(symbols)
        return
    rows = [share_of_each_state(model, symbols[: at + 1])[at] for at in range(len(symbols))]
    np.testing.assert_allclose(model.filter(symbols), rows, 0, 1e-9)
    np.testing.assert_allclose([stream.feed([symbol])[0] for symbol in symbols], rows, 0, 1e-9)
    assert stream.log_likelihood == pytest.approx(total(symbols), abs=1e-9)
    following = np.exp([total([*symbols, symbol]) - total(symbols) for symbol in range(model.n_symbols)])
    np.testing.assert_allclose([model.next_symbol(symbols), stream.next_symbol()], [following] * 2, 0, 1e-9)


@pytest.mark.parametrize("n_states", [2, 3])
def test_equals_a_search_of_every_path(n_states):
    generator = np.random.default_rng(n_states)
    for seed in range(150):
        model = extreme_model(generator, n_states) if seed % 3 else random_model(seed, n_states, seed % 2 / 2)
        check_against_every_path(model, with_gaps(generator.integers(3, size=1 + seed % 5), seed))


def test_any_split_of_a_long_sequence_equals_hmmlearn():
    symbols, stream, peer = CASINO.sample(5000, seed=0).symbols, StreamingFilter(CASINO), as_hmmlearn(CASINO)
    rows = np.concatenate([stream.feed(piece) for piece in np.split(symbols, [0, 1, 700, 700, 3000])])
    np.testing.assert_allclose(rows, CASINO.filter(symbols), 0, 1e-12)
    for end in (1, 701, 5000):
        np.testing.assert_allclose(rows[end - 1], peer.predict_proba(symbols[:end, None])[-1], 0, 1e-9)
    assert stream.log_likelihood == pytest.approx(peer.score(symbols[:, None]), rel=1e-12)


@pytest.mark.parametrize("n_pieces", [1, 2, 100])
def test_a_state_that_fell_below_the_smallest_float_comes_back(n_pieces):
    stream = StreamingFilter(HMM([0.5, 0.5], np.eye(2), [[0.9, 0.1], [0.1, 0.9]]))
    rows = np.concatenate([*map(stream.feed, np.split(np.repeat([0, 1], 2000), n_pieces))])
    np.testing.assert_allclose(rows[[1999, -1]], [[1, 0], [0.5, 0.5]], 0, 1e-9)


def test_before_any_symbol_and_after_an_impossible_one():
    model = HMM([0.25, 0.75], np.eye(2), np.eye(2))
    assert model.next_symbol([]) == pytest.approx([0.25, 0.75])
    assert model.filter([]).shape == (0, 2)
    stream = StreamingFilter(model)
    with pytest.raises(ImpossibleSequenceError, match=r"symbols\[1\] is 1"):
        stream.feed([0, 1])
    assert stream.feed([1]).tolist() == [[0, 1]]
    assert stream.log_likelihood == pytest.approx(np.log(0.75))
