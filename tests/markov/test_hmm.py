import numpy as np
import pytest

from dicewatch import HMM, ImpossibleSequenceError
from dicewatch.markov.estimation import expected_counts, normalize_rows
from tests.markov.oracles import CASINO, as_hmmlearn, every_path, extreme_model, random_model

sizes = pytest.mark.parametrize("n_states", [2, 3, 4, 5])
sparsities = pytest.mark.parametrize("zeros", [0, 0.5])


def check_against_every_path(model, symbols):
    paths, logs = every_path(model, symbols)
    if logs.max() == -np.inf:
        assert model.log_likelihood(symbols) == -np.inf
        for call in (model.viterbi, model.posteriors, model.fit):
            with pytest.raises(ImpossibleSequenceError):
                call(symbols)
        return
    path, log_probability = model.viterbi(symbols)
    assert log_probability == pytest.approx(logs.max(), abs=1e-9)
    assert path.tolist() in paths[logs > logs.max() - 1e-9].tolist()
    assert model.log_joint(symbols, path) == pytest.approx(log_probability)
    total = np.logaddexp.reduce(logs)
    assert model.log_likelihood(symbols) == pytest.approx(total, abs=1e-9)

    shares, in_state = np.exp(logs - total), np.eye(model.n_states)[paths]
    posteriors = np.einsum("p,pts->ts", shares, in_state)
    np.testing.assert_allclose(model.posteriors(symbols), posteriors, 0, 1e-9)
    tables = model.start, model.transition, model.emission
    _, counts = expected_counts(*tables, symbols.astype(np.uint8), np.array([0, len(symbols)]))
    pairs = np.einsum("p,pti,ptj->ij", shares, in_state[:, :-1], in_state[:, 1:])
    np.testing.assert_allclose(counts[0], pairs, 0, 1e-9)


@sizes
@sparsities
def test_equals_a_search_of_every_path(n_states, zeros):
    for seed in range(60):
        symbols = np.random.default_rng(seed).integers(4, size=1 + seed % 6)
        check_against_every_path(random_model(seed, n_states, zeros), symbols)


@pytest.mark.parametrize("n_states", [2, 3])
def test_extreme_probabilities_equal_a_search_of_every_path(n_states):
    generator = np.random.default_rng(n_states)
    for _ in range(1000):
        check_against_every_path(extreme_model(generator, n_states), generator.integers(3, size=6))


@pytest.mark.parametrize("n_states", [1, 2, 3, 4, 5, 16, 260])
@sparsities
def test_equals_hmmlearn(n_states, zeros):
    model = random_model(1, n_states, zeros, n_symbols=300 if n_states > 256 else 4)
    symbols = model.sample(100 if n_states > 256 else 5000, seed=2).symbols
    peer, column = as_hmmlearn(model), symbols[:, None]
    best, _ = peer.decode(column)
    path, log_probability = model.viterbi(symbols)
    assert log_probability == pytest.approx(best, rel=1e-12)
    assert model.log_joint(symbols, path) == pytest.approx(best, rel=1e-12)
    assert model.log_likelihood(symbols) == pytest.approx(peer.score(column), rel=1e-12)
    np.testing.assert_allclose(model.posteriors(symbols), peer.predict_proba(column), 0, 1e-9)


def test_a_state_that_fell_below_the_smallest_float_comes_back():
    model = HMM([0.5, 0.5], np.eye(2), [[0.9, 0.1], [0.1, 0.9]])
    symbols = [0] * 2000 + [1] * 3000
    assert model.log_likelihood(symbols) == pytest.approx(np.log([0.5, 0.1, 0.9]) @ [1, 2000, 3000])
    np.testing.assert_allclose(model.posteriors(symbols)[:, 1], 1)
    assert model.fit(symbols, iterations=1).model.emission[1] == pytest.approx([0.4, 0.6])


def test_an_unreachable_state_that_fits_better_does_not_overflow():
    model = HMM([1, 0], np.eye(2), [[0.99, 0.01], [0.01, 0.99]])
    np.testing.assert_allclose(model.posteriors([1] * 5000), [[1, 0]] * 5000)


def test_many_equal_one_at_a_time():
    # The long one underflows and goes to log space, between neighbours that do not.
    model = HMM([0.6, 0.4], [[0.9, 0.1], [0, 1]], [[0.9, 0.1], [0.1, 0.9]])
    sequences = [[0, 1, 1], [], [1] * 1000 + [0] * 2000, [0], (1, 0, 0, 1), []]
    paths, log_probabilities = model.viterbi_many(sequences)
    likelihoods, posteriors = model.log_likelihood_many(sequences), model.posteriors_many(sequences)
    filtered = model.filter_many(sequences)
    tables = model.start, model.transition, model.emission
    offsets = np.cumsum([0, *map(len, sequences)])
    _, counts = expected_counts(*tables, np.concatenate(sequences).astype(np.uint8), offsets)
    for index, symbols in enumerate(sequences):
        path, log_probability = model.viterbi(symbols)
        assert (paths[index].tolist(), log_probabilities[index]) == (path.tolist(), log_probability)
        assert likelihoods[index] == model.log_likelihood(symbols)
        np.testing.assert_array_equal(posteriors[index], model.posteriors(symbols))
        np.testing.assert_array_equal(filtered[index], model.filter(symbols))
        assert counts[index].sum(axis=1) == pytest.approx(posteriors[index][:-1].sum(axis=0))


def test_probabilities_of_a_given_path():
    symbols, path = [5, 5, 0], [1, 1, 0]
    assert CASINO.conditional(symbols, path) == pytest.approx(0.5 * 0.5 / 6)
    assert CASINO.joint(symbols, path) == pytest.approx(0.5 * 0.5 / 6 * 0.05 * 0.95 * 0.05)
    assert CASINO.likelihood([5]) == pytest.approx(0.95 / 6 + 0.05 * 0.5)


@sizes
@sparsities
def test_baum_welch_equals_hmmlearn(n_states, zeros):
    guess = random_model(3, n_states, zeros, emission_zeros=0)
    sequences = [random_model(4, n_states).sample(20 + 40 * seed, seed).symbols for seed in range(8)]
    model, history, converged = guess.fit(sequences, iterations=5, tolerance=0)
    peer = as_hmmlearn(guess, n_iter=5, tol=-np.inf)
    peer.fit(np.concatenate(sequences)[:, None], [len(sequence) for sequence in sequences])
    assert not converged
    assert history == pytest.approx(list(peer.monitor_.history))
    np.testing.assert_allclose(model.start, peer.startprob_, 0, 1e-9)
    visited = peer.transmat_.any(axis=1)  # hmmlearn zeroes the other rows
    np.testing.assert_allclose(model.transition[visited], peer.transmat_[visited], 0, 1e-9)
    np.testing.assert_allclose(model.emission[visited], peer.emissionprob_[visited], 0, 1e-9)


def test_baum_welch_recovers_what_was_sampled_and_changes_only_what_it_may():
    truth = HMM(CASINO.start, [[0.98, 0.02], [0.1, 0.9]], CASINO.emission)
    sequences = [truth.sample(2000, seed).symbols for seed in range(100)]
    model, history, converged = CASINO.fit(sequences, learn="transition", iterations=500, tolerance=1e-3)
    assert converged
    assert (np.diff(history) > 0).all()
    np.testing.assert_allclose(model.transition, truth.transition, rtol=0.15)
    np.testing.assert_array_equal(model.emission, CASINO.emission)
    np.testing.assert_array_equal(model.start, CASINO.start)


def test_baum_welch_keeps_the_rows_of_a_state_never_visited():
    model = HMM([1, 0], [[1, 0], [0.3, 0.7]], [[0.5, 0.5], [0.2, 0.8]]).fit([0, 0, 0, 1]).model
    np.testing.assert_allclose(model.transition, [[1, 0], [0.3, 0.7]])
    np.testing.assert_allclose(model.emission, [[0.75, 0.25], [0.2, 0.8]])


def test_samples_follow_the_emissions_and_the_seed():
    model = random_model(5, 3, emission_zeros=0.4)
    symbols, path = model.sample(200_000, seed=1)
    counts = np.bincount(path * 4 + symbols, minlength=12).reshape(3, 4)
    np.testing.assert_allclose(normalize_rows(counts), model.emission, 0, 0.01)
    np.testing.assert_array_equal(counts == 0, model.emission == 0)
    np.testing.assert_array_equal(symbols, model.sample(200_000, seed=1).symbols)
