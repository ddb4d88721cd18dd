import re

import numpy as np
import pytest

from dicewatch import HMM, ImpossibleSequenceError, MarkovChain, MarkovError, StreamingDecoder
from tests.markov.oracles import CASINO

SYMBOLS = [5, 5, 5, 5, 0, 5, 5, 5, 1, 2]
FAIR = [[0.5, 0.5], [0.5, 0.5]]
STRICT = HMM([1, 0], np.eye(2), np.eye(2))


@pytest.mark.parametrize(
    "symbols",
    [
        tuple(SYMBOLS),
        np.repeat(SYMBOLS, 2)[::2],
        *(np.array(SYMBOLS, kind) for kind in ("i1", "u1", "i2", ">i4", "u8", "f4", "f8", object)),
    ],
)
def test_any_container_of_whole_numbers(symbols):
    assert CASINO.viterbi(symbols).log_probability == CASINO.viterbi(SYMBOLS).log_probability
    expected = CASINO.log_likelihood(SYMBOLS)
    assert CASINO.log_likelihood_many(symbols).tolist() == [expected]
    for many in ([symbols, SYMBOLS], np.array([symbols, symbols]), iter([symbols, symbols])):
        assert CASINO.log_likelihood_many(many).tolist() == [expected, expected]


def test_nothing_has_probability_one():
    path, log_probability = CASINO.viterbi([])
    assert (len(path), log_probability, CASINO.log_likelihood([]), CASINO.log_joint([], [])) == (0, 0, 0, 0)
    assert CASINO.posteriors([]).shape == (0, 2)
    assert CASINO.viterbi_many([]).paths == CASINO.posteriors_many([]) == []
    assert len(CASINO.log_likelihood_many([])) == len(CASINO.sample(0).symbols) == 0
    assert len(StreamingDecoder(CASINO).finish()) == 0


def test_a_model_shares_nothing_that_can_change():
    transition = np.array(FAIR)
    model = HMM([1, 0], transition, FAIR)
    transition[0] = 7
    assert model.transition.tolist() == FAIR
    with pytest.raises(ValueError, match="read-only"):
        model.emission[0, 0] = 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HMM([0.5, 0.6], FAIR, FAIR), "start sums to 1.1, not 1"),
        (lambda: HMM([], [], []), "start sums to 0"),
        (lambda: HMM(1, FAIR, FAIR), "start has shape ()"),
        (lambda: HMM([1, 0], [[1, 0], [1.5, -0.5]], FAIR), "transition[1][1] is -0.5"),
        (lambda: HMM([1, 0], FAIR, [[1, 0], [np.nan, 1]]), "emission[1][0] is nan"),
        (lambda: HMM([1, 0], [[1, 0], [1]], FAIR), "transition should be numbers, in rows of equal length"),
        (lambda: HMM([1, 0], np.eye(3), FAIR), "transition has shape (3, 3), not (2, 2)"),
        (lambda: HMM([1, 0], FAIR, np.eye(3)), "emission has shape (3, 3), not (2, n)"),
        (lambda: CASINO.viterbi([1, 6]), "symbols[1] is 6, not a whole number from 0 to 5"),
        (lambda: CASINO.posteriors(np.array([0, 0, -1])), "symbols[2] is -1"),
        (lambda: CASINO.log_likelihood([256]), "symbols[0] is 256"),
        (lambda: CASINO.log_likelihood([0, 10**400]), "symbols[1] is 1000"),
        (lambda: CASINO.viterbi([0, 1.5]), "symbols[1] is 1.5"),
        (lambda: CASINO.viterbi([0, np.nan]), "symbols[1] is nan"),
        (lambda: CASINO.viterbi([0, None]), "symbols[1] is None"),
        (lambda: CASINO.viterbi([0, "1"]), "symbols[1] is '1'"),
        (lambda: CASINO.viterbi("123"), "is of type str"),
        (lambda: CASINO.viterbi([[0], [1]]), "has shape (2, 1)"),
        (lambda: CASINO.viterbi([[0], [1, 2]]), "symbols should be one flat sequence"),
        (lambda: CASINO.viterbi_many([[0], [1, 9]]), "sequences[1][1] is 9"),
        (lambda: CASINO.viterbi_many(np.array([[0, 0], [9, 0]])), "sequences[1][0] is 9"),
        (lambda: CASINO.viterbi_many([[0], 1]), "sequences[1] should be one flat sequence"),
        (lambda: CASINO.viterbi_many(3), "sequences is of type int"),
        (lambda: CASINO.log_joint([0, 1], [0]), "path has 1 states for 2 symbols"),
        (lambda: CASINO.log_joint([0], [2]), "path[0] is 2"),
        (lambda: CASINO.fit(np.zeros((9, 1), int)), "flatten it"),
        (lambda: CASINO.fit([[], []]), "no symbols"),
        (lambda: CASINO.fit([0], learn=["emissions"]), "learn has 'emissions'"),
        (lambda: CASINO.fit([0], iterations=0), "iterations is 0"),
        (lambda: CASINO.sample(-1), "length is -1"),
        (lambda: CASINO.chain.step(1.5), "steps is 1.5"),
        (lambda: StreamingDecoder(CASINO, -1), "lag is -1"),
        (lambda: StreamingDecoder(CASINO, 10**12), "more than"),
        (lambda: StreamingDecoder(CASINO).feed([6]), "symbols[0] is 6"),
        (lambda: MarkovChain.fit([[0], [0, None, 3]], 3), "sequences[1][2] is 3"),
        (lambda: MarkovChain.fit([], 3), "nothing to fit"),
        (lambda: MarkovChain.fit([0, 1], 2, prior=-1), "prior is -1"),
        (lambda: MarkovChain.fit([0, 1], 2, prior=[1, 1]), "prior has shape (2,)"),
        (lambda: MarkovChain.fit([0, 1], 6, order=10**9), "more than 4096 blocks"),
        (lambda: MarkovChain.of_order(2, [1, 0], FAIR), "table has 2 rows, but order 2 needs 4"),
    ],
)
def test_errors_name_the_entry(call, message):
    with pytest.raises(MarkovError, match=re.escape(message)):
        call()


@pytest.mark.parametrize(
    ("call", "symbols", "message"),
    [
        (STRICT.viterbi, [0, 0, 1, 0], "symbols[2] is 1"),
        (STRICT.posteriors, [1], "symbols[0] is 1"),
        *(
            (call, [[0], [0, 1], [1]], "sequences[1][1] is 1")
            for call in (STRICT.viterbi_many, STRICT.posteriors_many, STRICT.fit)
        ),
    ],
)
def test_an_impossible_sequence_names_its_first_impossible_symbol(call, symbols, message):
    with pytest.raises(ImpossibleSequenceError, match=re.escape(message)):
        call(symbols)


def test_rows_in_single_precision_are_scaled_to_sum_to_one():
    model = HMM(*(table.astype(np.float32) for table in (CASINO.start, CASINO.transition, CASINO.emission)))
    np.testing.assert_allclose([model.start.sum(), *model.emission.sum(axis=1)], 1, 1e-15)
