import numpy as np
import pyarrow as pa
import pytest

from dicewatch import HMM, MarkovChain, StreamingDecoder, StreamingFilter
from tests.markov.oracles import CASINO, every_path, random_model, share_of_each_state, tables, with_gaps

GAPPED = [None, 1, 1, None, 0, 1]
MASK = [symbol is None for symbol in GAPPED]


class Unknown:
    """Compares as pandas' NA does."""

    __hash__ = object.__hash__

    def __eq__(self, other):
        return self

    def __bool__(self):
        raise TypeError("ambiguous")


def answers(symbols):
    decoder = StreamingDecoder(CASINO)
    return np.hstack(
        [
            *CASINO.viterbi(symbols),
            CASINO.log_joint(symbols, [0, 0, 1, 1, 0, 0]),
            CASINO.log_likelihood(symbols),
            *CASINO.log_likelihood_many(symbols),
            *CASINO.log_likelihood_many([symbols, symbols, [2]]),
            *CASINO.posteriors(symbols),
            *StreamingFilter(CASINO).feed(symbols),
            *decoder.feed(symbols),
            *decoder.finish(),
            *tables(CASINO.fit(symbols, iterations=2).model),
            *MarkovChain.fit(symbols, 2).transition,
            CASINO.chain.log_likelihood(symbols),
        ]
    )


@pytest.mark.parametrize(
    "symbols",
    [
        [np.nan, 1, 1, float("nan"), 0, 1],
        [Unknown(), 1, 1, Unknown(), 0, 1],
        [np.ma.masked, 1, 1, None, 0, 1],
        np.array(GAPPED),
        np.array(GAPPED, "f4"),
        *(np.ma.array([0, 1, 1, 99, 0, 1], kind, mask=MASK) for kind in ("u1", "f8", object)),
        np.ma.array([np.nan, 1, 1, 1, 0, 1], mask=[0, 0, 0, 1, 0, 0]),
        pa.array(GAPPED),
    ],
)
def test_every_way_to_write_a_gap_means_the_same(symbols):
    np.testing.assert_array_equal(answers(symbols), answers(GAPPED))


def test_a_masked_matrix_keeps_its_mask():
    matrix = np.ma.array([[5, 5, 5], [0, 1, 2]], mask=[[0, 1, 0], [1, 0, 0]])
    expected = CASINO.log_likelihood_many([[5, None, 5], [None, 1, 2]])
    np.testing.assert_array_equal(CASINO.log_likelihood_many(matrix), expected)


@pytest.mark.parametrize("n_states", [2, 3])
@pytest.mark.parametrize("zeros", [0, 0.5])
def test_equals_a_search_of_every_path(n_states, zeros):
    for seed in range(40):
        model = random_model(seed, n_states, zeros)
        symbols = with_gaps(model.sample(1 + seed % 7, seed).symbols, seed)
        paths, logs = every_path(model, symbols)
        decoder = StreamingDecoder(model)
        for path in (model.viterbi(symbols).path.tolist(), [*decoder.feed(symbols), *decoder.finish()]):
            assert path in paths[logs > logs.max() - 1e-9].tolist()
            assert model.log_joint(symbols, path) == pytest.approx(logs.max())
        assert model.log_likelihood(symbols) == pytest.approx(np.logaddexp.reduce(logs), abs=1e-9)
        np.testing.assert_allclose(model.posteriors(symbols), share_of_each_state(model, symbols), 0, 1e-9)


def test_a_gap_is_any_symbol_also_in_log_space():
    model = HMM([0.5, 0.5], np.eye(2), [[0.9, 0.1], [0.1, 0.9]])
    each = [model.log_likelihood([0] * 2000 + [symbol] + [1] * 2000) for symbol in (0, 1)]
    assert model.log_likelihood([0] * 2000 + [None] + [1] * 2000) == pytest.approx(np.logaddexp(*each))


def test_a_gap_is_not_mistaken_for_a_symbol_when_they_fill_a_byte():
    model = random_model(0, 2, n_symbols=256)
    assert model.log_likelihood([None]) == pytest.approx(0, abs=1e-12)
    assert model.likelihood([255]) == pytest.approx(model.start @ model.emission[:, 255])


def test_a_chain_sums_over_what_a_gap_may_hide():
    for seed in range(40):
        chain = random_model(seed, 3).chain
        seen = HMM(chain.start, chain.transition, np.eye(3))
        sequences = [with_gaps(chain.sample(length, seed), seed + length) for length in (5, 1, 6)]
        totals = [np.logaddexp.reduce(every_path(seen, states)[1]) for states in sequences]
        assert chain.log_likelihood([[], *sequences]) == pytest.approx(sum(totals))
    assert chain.path_probability([None, 2, None, 0], given_first=True) == pytest.approx(chain.step(2)[2, 0])
    assert chain.path_probability([None, None]) == 1
