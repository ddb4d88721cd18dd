import itertools
from collections import Counter

import numpy as np
import pytest

from dicewatch import HMM, MarkovChain
from tests.markov.oracles import CASINO, as_hmmlearn, every_path, random_model, random_rows, tables, with_gaps

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:hmmlearn.utils")

TRUTH = HMM([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], [[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])
VISITS = [TRUTH.sample(200, seed).symbols for seed in range(10)]


def counted(weighted_paths, n_states, n_symbols, prior):
    """The model for (symbols, path, weight) triples, counted one step at a time."""
    start, transition, emission = (
        np.full(shape, float(prior)) for shape in (n_states, (n_states, n_states), (n_states, n_symbols))
    )
    for symbols, path, weight in weighted_paths:
        steps = [(start, (path[0],))]
        steps += [(transition, pair) for pair in itertools.pairwise(path)]
        steps += [(emission, pair) for pair in zip(path, symbols, strict=True)]
        for table, at in steps:
            if None not in at:
                table[at] += weight
    return tables(
        HMM(*(table / table.sum(axis=-1, keepdims=True) for table in (start, transition, emission)))
    )


@pytest.mark.parametrize("prior", [0, 0.5])
def test_a_supervised_fit_counts_what_is_known(prior):
    samples = [random_model(0, 3).sample(1 + seed, seed) for seed in range(30)]
    sequences = [with_gaps(sample.symbols, seed) for seed, sample in enumerate(samples)]
    paths = [with_gaps(sample.path, 100 + seed) for seed, sample in enumerate(samples)]
    expected = counted(zip(sequences, paths, itertools.repeat(1)), 3, 4, prior)
    np.testing.assert_allclose(
        tables(HMM.fit_supervised([[], *sequences], [[], *paths], 3, 4, prior=prior)), expected
    )


def test_a_supervised_fit_gives_an_unseen_state_uniform_rows():
    assert tables(HMM.fit_supervised([0, 0], [0, 0], 2, 2)).tolist() == [
        [1, 1, 0, 1, 0],
        [0, 0.5, 0.5, 0.5, 0.5],
    ]


@pytest.mark.parametrize(("method", "prior"), [("baum-welch", 0), ("baum-welch", 2), ("viterbi", 0.5)])
def test_an_iteration_equals_counts_over_every_path(method, prior):
    for seed in range(5):
        model = random_model(seed, 3, n_symbols=12)
        # No symbol comes twice, or two paths could tie.
        sequences = [[0, 1, None, 2, 3], [None, 4, 5], [6], [7, 8, 9, None]]
        weighted, total = [], 0
        for symbols in sequences:
            paths, logs = every_path(model, symbols)
            score = logs.max() if method == "viterbi" else np.logaddexp.reduce(logs)
            weights = logs == score if method == "viterbi" else np.exp(logs - score)
            weighted += zip(itertools.repeat(symbols), paths.tolist(), weights)
            total += score
        fit = model.fit(sequences, iterations=1, prior=prior, method=method)
        np.testing.assert_allclose(tables(fit.model), counted(weighted, 3, 12, prior), 0, 1e-12)
        assert fit.log_likelihoods == pytest.approx([total])


def test_viterbi_training_ends_at_a_model_that_its_own_paths_give():
    guess = HMM([0.5, 0.5], [[0.8, 0.2], [0.2, 0.8]], [[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]])
    model, history, converged = guess.fit(VISITS, method="viterbi")
    assert converged
    assert len(history) > 2
    assert (np.diff(history) >= 0).all()
    again = HMM.fit_supervised(VISITS, model.viterbi_many(VISITS).paths, 2, 3)
    np.testing.assert_allclose(tables(again), tables(model))


def test_priors_equal_hmmlearns():
    guess, counts = random_model(3, 3, 0.3, emission_zeros=0, n_symbols=3), np.arange(9.0).reshape(3, 3)
    assert not guess.transition.all()
    fit = guess.fit(
        VISITS, iterations=5, tolerance=0, prior={"start": 2, "transition": counts, "emission": 0.5}
    )
    peer = as_hmmlearn(
        guess, n_iter=5, tol=-np.inf, startprob_prior=3, transmat_prior=counts + 1, emissionprob_prior=1.5
    )
    peer.fit(np.concatenate(VISITS)[:, None], [200] * 10)
    np.testing.assert_allclose(tables(fit.model), tables(peer), 0, 1e-9)


def test_a_prior_keeps_an_unseen_symbol_possible():
    rolls = [0, 1, 2, 3, 4] * 10
    assert CASINO.fit(rolls).model.likelihood([5]) == 0
    for fit in (CASINO.fit(rolls, prior=1), HMM.fit_random(rolls, 2, 6, starts=1, prior={"emission": 1})):
        assert fit.model.likelihood([5]) > 0.01


def test_a_fit_with_a_prior_stops_only_where_it_stands_still():
    model, history, converged = TRUTH.fit(VISITS, prior=50, tolerance=1e-9, iterations=2000)
    assert converged
    assert history[-1] < history[0]
    np.testing.assert_allclose(
        tables(model.fit(VISITS, prior=50, iterations=1).model), tables(model), 0, 1e-5
    )


FLAT = [[1 / 3] * 3] * 2


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (HMM([0.5, 0.5], [[0.5, 0.5]] * 2, FLAT), {}),
        (HMM([0.5, 0.5], [[0.5, 0.5]] * 2, FLAT), {"iterations": 1}),
        (HMM([0.5, 0.5], [[0.5, 0.5]] * 2, FLAT), {"method": "viterbi"}),
        (HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], FLAT), {"learn": "transition"}),
        (HMM([0.505, 0.495], [[0.5, 0.5]] * 2, FLAT), {}),
        (HMM([0.75, 0.25], [[0.9, 0.1], [0.3, 0.7]], FLAT), {}),
        (HMM([1 / 3] * 3, [[1 / 3] * 3] * 3, [*FLAT, [0.6, 0.3, 0.1]]), {}),
    ],
)
def test_identical_states_are_reported(model, options):
    with pytest.warns(UserWarning, match="states 0 and 1 are identical.*fit_random"):
        assert not model.fit(VISITS, **options).converged


def test_states_that_only_emit_alike_are_not_reported():
    left_to_right = HMM([1, 0], [[0.9, 0.1], [0, 1]], FLAT)
    assert left_to_right.fit([0] * 10 + [2] * 10).converged
    two_in_a_row = HMM([1, 0, 0], [[0, 1, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]], TRUTH.emission[[0, 0, 1]])
    assert two_in_a_row.fit(VISITS, learn="transition").converged


def test_random_starts_find_the_model_and_follow_the_seed():
    fit = HMM.fit_random(VISITS, 2, 3, starts=4)
    assert fit.converged
    assert fit.log_likelihoods[-1] == pytest.approx(TRUTH.fit(VISITS).log_likelihoods[-1], abs=0.01)
    assert HMM.fit_random(VISITS, 2, 3, starts=4).log_likelihoods == fit.log_likelihoods
    assert HMM.fit_random(VISITS, 2, 3, starts=4, seed=1).log_likelihoods != fit.log_likelihoods


def test_the_best_start_is_kept():
    generator = np.random.default_rng(5)
    each = [
        HMM.fit_random(VISITS, 3, 3, starts=n, seed=5, iterations=3).log_likelihoods[-1] for n in range(1, 9)
    ]
    assert each == sorted(each)
    assert each[0] < each[-1] == HMM.fit_random(VISITS, 3, 3, starts=8, seed=generator, iterations=3)[1][-1]


def test_aic_and_bic_equal_hmmlearns_and_choose_the_number_of_states():
    column, model = np.concatenate(VISITS)[:, None], random_model(0, 3)
    peer = as_hmmlearn(model)
    assert model.aic(VISITS) == pytest.approx(peer.aic(column, [200] * 10))
    assert model.bic(VISITS) == pytest.approx(peer.bic(column, [200] * 10))
    assert model.bic([0, 1, 2, None, None]) == pytest.approx(model.bic([0, 1, 2]))
    scores = {n: HMM.fit_random(VISITS, n, 3, starts=2, iterations=100).model.bic(VISITS) for n in (1, 2, 3)}
    assert min(scores, key=scores.get) == 2


def test_orders_are_scored_on_the_same_steps():
    generator = np.random.default_rng(0)
    sequences = [generator.choice([0, 0, 1, 2, 2, None], length % 15).tolist() for length in range(200)]
    windows = [tuple(one[at : at + 4]) for one in sequences for at in range(len(one) - 3)]
    windows = [window for window in windows if None not in window]
    scores = MarkovChain.score_orders(sequences, 3, max_order=3)
    for order in range(4):
        steps, contexts = (Counter(window[3 - order : end] for window in windows) for end in (4, 3))
        best = sum(count * np.log(count / contexts[step[:-1]]) for step, count in steps.items())
        free = 3**order * 2
        expected = [best, 2 * free - 2 * best, np.log(len(windows)) * free - 2 * best]
        assert [column[order] for column in scores] == pytest.approx(expected)


def test_bic_finds_a_chains_order():
    generator = np.random.default_rng(0)
    second = MarkovChain.of_order(2, np.full(9, 1 / 9), random_rows(generator, 9, 3, zeros=0))
    assert MarkovChain.score_orders(second.sample(5000, generator) % 3, 3, 4).bic.argmin() == 2
    assert MarkovChain.score_orders(generator.integers(3, size=5000), 3, 4).bic.argmin() == 0
