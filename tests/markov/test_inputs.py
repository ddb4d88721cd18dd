import copy
import pickle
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
        (lambda: CASINO.viterbi([np.nan, np.inf]), "symbols[1] is inf"),
        (lambda: CASINO.viterbi([None, 6]), "symbols[1] is 6"),
        (lambda: CASINO.viterbi([None, {}]), "symbols[1] is {}"),
        (lambda: CASINO.viterbi(np.ma.array([9, 6], mask=[1, 0])), "symbols[1] is 6"),
        (lambda: CASINO.viterbi({0: 1, 1: 5}), "is of type dict"),
        (lambda: CASINO.fit({0: SYMBOLS, 1: SYMBOLS}), "pass sequences.values()"),
        (lambda: CASINO.fit([{0: 1, 1: 5}]), "is of type dict"),
        (lambda: CASINO.fit({0, 1, 5}), "is a set, which has no order"),
        (lambda: CASINO.fit([np.zeros((3, 1)), np.zeros((4, 1))]), "has shape (3, 1): flatten it"),
        (lambda: CASINO.fit([None, None]), "no symbols"),
        (lambda: CASINO.fit([0], method="em"), "method is 'em'"),
        (lambda: CASINO.fit([0], prior=-1), "prior is -1"),
        (lambda: CASINO.fit([0], prior=FAIR), "prior should be one number, or a dict"),
        (lambda: CASINO.fit([0], prior={"emissions": 1}), "prior has 'emissions'"),
        (lambda: CASINO.fit([0], prior={"emission": FAIR}), "prior['emission'] has shape (2, 2)"),
        (lambda: CASINO.log_joint([0, 1], [0, None]), "path[1] is missing"),
        (lambda: HMM([1, 0], np.ma.array(FAIR, mask=np.eye(2)), FAIR), "transition[0][0] is nan"),
        (lambda: HMM.fit_random([0, 1], 0, 2), "states is 0"),
        (lambda: HMM.fit_random([0, 1], 2, 2, starts=0), "starts is 0"),
        (lambda: HMM.fit_supervised([[0, 1], [1]], [0, 1], 2, 2), "1 paths for 2 sequences"),
        (lambda: HMM.fit_supervised([[0, 1], [1]], [[0], [1, 1]], 2, 2), "paths[0] has 1 states for 2"),
        (lambda: HMM.fit_supervised([0, None], [None, 1], 2, 2), "no symbols with known states"),
        (lambda: MarkovChain.blocks([0, None], 2, 2), "states[1] is missing"),
        (lambda: MarkovChain.score_orders([0, 1], 2, 2), "nothing to fit"),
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
            for call in (STRICT.viterbi_many, STRICT.posteriors_many, STRICT.filter_many, STRICT.fit)
        ),
    ],
)
def test_an_impossible_sequence_names_its_first_impossible_symbol(call, symbols, message):
    with pytest.raises(ImpossibleSequenceError, match=re.escape(message)):
        call(symbols)


def test_rows_in_single_precision_are_scaled_to_sum_to_one():
    model = HMM(*(table.astype(np.float32) for table in (CASINO.start, CASINO.transition, CASINO.emission)))
    np.testing.assert_allclose([model.start.sum(), *model.emission.sum(axis=1)], 1, 1e-15)


CALLS_ON_MANY = [
    CASINO.fit,
    CASINO.viterbi_many,
    CASINO.log_likelihood_many,
    CASINO.posteriors_many,
    CASINO.bic,
    CASINO.chain.log_likelihood,
    lambda sequences: HMM.fit_random(sequences, 2, 2),
    lambda sequences: HMM.fit_supervised([0, 1, 0, 1], sequences, 2, 2),
    lambda sequences: MarkovChain.fit(sequences, 2),
]


@pytest.mark.parametrize("call", CALLS_ON_MANY)
def test_a_column_or_a_dict_is_never_taken_for_many_sequences(call):
    column = np.array([[0], [1], [0], [1]])
    for spelt in (column, column.tolist(), list(column), tuple(zip([0, 1, 0, 1]))):
        with pytest.raises(MarkovError, match=r"column of shape \(4, 1\).*np.ravel.*iter"):
            call(spelt)
    with pytest.raises(MarkovError, match="is a dict"):
        call({0: [1, 1], 1: [1, 0]})


def test_sequences_of_one_symbol_can_still_be_passed():
    each = np.log([0.95 / 6 + 0.05 * 0.1, 0.95 / 6 + 0.05 * 0.5])
    assert CASINO.log_likelihood_many(iter([[0], [5]])) == pytest.approx(each)
    assert CASINO.log_likelihood_many({"a": [0], "b": [5]}.values()) == pytest.approx(each)
    assert CASINO.log_likelihood_many([[5]]) == pytest.approx(each[1:])
    assert CASINO.log_likelihood_many([[], [0, 5]])[0] == 0


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, *(lambda model, n=n: pickle.loads(pickle.dumps(model, n)) for n in (2, 5))],
)
def test_a_copy_is_read_only_and_whole(duplicate):
    model = HMM(CASINO.start, CASINO.transition, CASINO.emission, states="FL", symbols=range(1, 7))
    decoding = model.viterbi([6] * 5)
    twin, chain = duplicate(model), duplicate(model.chain)
    for table in (twin.start, twin.transition, twin.emission, chain.start, chain.transition):
        assert not table.flags.writeable
    assert twin.viterbi([6] * 5) == decoding
    assert chain.sample(20, seed=1) == model.chain.sample(20, seed=1)
