import itertools
from collections import Counter

import numpy as np
import pytest

from dicewatch import MarkovChain, MarkovError
from tests.markov.oracles import random_model, random_rows

CHAIN = MarkovChain([0.2, 0.5, 0.3], [[0.1, 0.2, 0.7], [0.6, 0, 0.4], [0, 0.7, 0.3]])


def test_the_paths_of_one_length_sum_to_one():
    paths = list(itertools.product(range(3), repeat=4))
    assert sum(map(CHAIN.path_probability, paths)) == pytest.approx(1)
    assert CHAIN.path_probability([1, 1]) == 0


def test_the_likelihood_of_many_takes_no_step_between_them():
    sequences = [[0, 1], [], [1, 2], [0]]
    assert CHAIN.log_likelihood(sequences) == pytest.approx(np.log(0.2 * 0.2 * 0.5 * 0.4 * 0.2))
    assert CHAIN.log_likelihood(sequences, given_first=True) == pytest.approx(np.log(0.2 * 0.4))
    assert CHAIN.log_likelihood([0, 1]) == CHAIN.log_path_probability([0, 1])


def test_steps_are_matrix_powers_and_do_not_drift():
    for steps in range(9):
        np.testing.assert_allclose(CHAIN.step(steps), np.linalg.matrix_power(CHAIN.transition, steps))
    np.testing.assert_allclose(CHAIN.step(10**30), [CHAIN.stationary()] * 3)


@pytest.mark.parametrize(
    ("transition", "expected"),
    [
        pytest.param([[1]], [1], id="one state"),
        pytest.param([[0, 1, 0], [0.5, 0, 0.5], [0, 1, 0]], [0.25, 0.5, 0.25], id="periodic"),
        pytest.param([[0.5, 0.5, 0], [0, 0.9, 0.1], [0, 0.3, 0.7]], [0, 0.75, 0.25], id="transient"),
        pytest.param([[1, 1e-30], [3e-30, 1]], [0.75, 0.25], id="all but cut apart"),
    ],
)
def test_stationary(transition, expected):
    assert MarkovChain(expected, transition).stationary() == pytest.approx(expected)


def test_several_closed_classes_have_one_distribution_each():
    chain = MarkovChain([0, 1, 0], [[1, 0, 0], [0.5, 0, 0.5], [0, 0, 1]])
    with pytest.raises(MarkovError, match="states 0 and 2"):
        chain.stationary()
    assert chain.stationary_distributions().tolist() == [[1, 0, 0], [0, 0, 1]]


def test_stationary_distributions_span_the_eigenvectors():
    for seed in range(200):
        chain = random_model(seed, 7, zeros=0.9).chain
        rows = chain.stationary_distributions()
        assert len(rows) == np.isclose(np.linalg.eigvals(chain.transition), 1).sum()
        np.testing.assert_allclose(rows @ chain.transition, rows, 0, 1e-12)
        np.testing.assert_allclose(rows.sum(axis=1), 1)


def test_a_fit_recovers_what_was_sampled():
    generator = np.random.default_rng(0)
    fitted = MarkovChain.fit((CHAIN.sample(30, generator) for _ in range(5000)), n_states=3)
    np.testing.assert_allclose(fitted.start, CHAIN.start, 0, 0.02)
    np.testing.assert_allclose(fitted.transition, CHAIN.transition, 0, 0.01)
    np.testing.assert_array_equal(fitted.transition == 0, CHAIN.transition == 0)


def test_priors_add_to_the_counts():
    chain = MarkovChain.fit([[0, 0, 1], [0]], 2, prior=[[1, 0], [1, 3]], start_prior=1)
    np.testing.assert_allclose(chain.start, [0.75, 0.25])
    np.testing.assert_allclose(chain.transition, [[2 / 3, 1 / 3], [0.25, 0.75]])


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_fit_counts_every_window_without_a_gap(order):
    generator = np.random.default_rng(order)
    sequences = [generator.choice([0, 0, 1, 1, None], length % 12).tolist() for length in range(300)]
    firsts = Counter(tuple(sequence[:order]) for sequence in sequences)
    windows = Counter(tuple(one[at : at + order + 1]) for one in sequences for at in range(len(one)))
    blocks = list(itertools.product((0, 1), repeat=order))
    chain = MarkovChain.fit(sequences, 2, order=order)
    start = np.array([firsts[block] for block in blocks])
    np.testing.assert_allclose(chain.start, start / start.sum())
    for (row, block), state in itertools.product(enumerate(blocks), (0, 1)):
        share = windows[*block, state] / (windows[*block, 0] + windows[*block, 1])
        assert chain.transition[row, blocks.index((*block[1:], state))] == pytest.approx(share)


def test_a_higher_order_is_a_first_order_chain_over_blocks():
    table = random_rows(np.random.default_rng(0), 9, 3, zeros=0)
    chain = MarkovChain.of_order(2, np.full(9, 1 / 9), table)
    blocks = MarkovChain.blocks([2, 0, 1, 1], n_states=3, order=2)
    assert blocks.tolist() == [6, 1, 4]
    assert chain.path_probability(blocks) == pytest.approx(table[6, 1] * table[1, 1] / 9)
    fitted = MarkovChain.fit(chain.sample(300_000, seed=0) % 3, 3, order=2)
    np.testing.assert_allclose(fitted.transition, chain.transition, 0, 0.02)


def test_an_unseen_block_leads_only_to_blocks_that_can_follow_it():
    assert MarkovChain.fit([0, 0, 0], 2, order=2).transition[1].tolist() == [0, 0, 0.5, 0.5]
