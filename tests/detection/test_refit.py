import itertools

import msgspec
import numpy as np
import pytest

from dicewatch.detection.detector import Detector
from dicewatch.detection.model import DEFAULT_MODEL
from dicewatch.detection.refit.estimate import Counts, Refit
from dicewatch.detection.refit.other_dice import habits
from dicewatch.detection.rules import Rules
from tests.detection.dice import START, THREE_STATES, die, events, floor, rolls, run, segments, swapper


def mixed_floor(n_gamblers, length, share):
    rng = np.random.default_rng(1)
    faces, n_swappers = rng.integers(0, 6, (n_gamblers, length), np.uint8), round(n_gamblers * share)
    swappers = rng.permutation(n_gamblers)[:n_swappers]
    faces[swappers] = rolls(rng, (n_swappers, length), die(six=0.5), 0.02, 0.10, crooked_first=False)
    return faces


def refitted(batch, n_refits=100):
    """Every model that the refit went through."""
    detector, refit, history = Detector(Rules()), Refit.begin(DEFAULT_MODEL), []
    size = len(batch) // n_refits
    for version in range(n_refits):
        detector.feed(batch.slice(version * size, (version + 1) * size))
        refit = refit.updated([detector.take_counts()])
        detector.use_model(refit.model, version + 2)
        history.append(refit.model)
    return history


def swap_rates(model):
    return model.transition[0][1], model.transition[1][0]


@pytest.mark.parametrize("interleaved", [True, False])
@pytest.mark.parametrize("share", [0.02, 1])
def test_the_refit_finds_the_swappers_rates(share, interleaved):
    history = refitted(floor(mixed_floor(2000, 5000, share), interleaved))
    assert swap_rates(history[-1]) == pytest.approx((0.02, 0.10), rel=0.25)


@pytest.mark.parametrize("interleaved", [True, False])
@pytest.mark.parametrize("shape", [(2000, 5000), (20_000, 500)])
def test_an_honest_floor_never_moves_the_model(shape, interleaved):
    assert refitted(floor(mixed_floor(*shape, 0), interleaved)) == [DEFAULT_MODEL] * 100


def test_one_very_busy_gambler_cannot_take_the_model_over():
    others = mixed_floor(40, 5000, 1)
    busy = rolls(np.random.default_rng(2), (1, 800_000), die(six=0.5), 0.5, 0.01)
    faces = np.hstack([others.T, busy.reshape(5000, -1)])
    gamblers = np.minimum(np.indices(faces.shape)[1], 40)
    history = refitted(events(faces.ravel(), gamblers.ravel(), times=START))
    assert swap_rates(history[-1]) == pytest.approx((0.02, 0.10), rel=0.35)


@pytest.mark.parametrize("model", [DEFAULT_MODEL, THREE_STATES])
def test_a_short_visits_counts_are_those_of_every_path_enumerated(model):
    faces, n_states = [5, 5, 0, 5, 1, 5, 5], len(model.states)

    def enumerated(transition):
        counts, likelihood = np.zeros((n_states, n_states)), 0.0
        for path in itertools.product(range(n_states), repeat=len(faces)):
            steps = list(itertools.pairwise(path))
            chance = model.start[path[0]] * np.prod([transition[i][j] for i, j in steps])
            chance *= np.prod(
                [model.emission[state][face] * 6 for state, face in zip(path, faces, strict=True)]
            )
            likelihood += chance
            np.add.at(counts, tuple(np.transpose(steps)), chance)
        return counts, likelihood

    (counts, likelihood), *others = map(enumerated, habits(model.transition))
    best_die = (5 / 7 * 6) ** 5 * (1 / 7 * 6) ** 2 / np.exp(2.5)
    share = 1 / (1 + best_die / max(likelihood, *(ratio for _, ratio in others)))
    detector = Detector(Rules(model))
    run(detector, events(faces))
    taken = detector.take_counts()
    assert taken.transitions == pytest.approx(share * counts * 0.02 / (0.98 + 0.02 * likelihood))
    gain = np.log((0.98 + 0.02 * likelihood * share) / 0.99)  # the share begins at a half
    assert (taken.rolls, taken.gate_gain) == (7, pytest.approx(gain))
    assert detector.take_counts() == Counts(np.zeros_like(counts).tolist(), 0, 0.0)


def test_an_open_visit_counts_each_step_once():
    detector = Detector(Rules())
    detector.feed(events(np.tile([5, 5, 5, 0] * 8 + [0, 1, 2, 3, 4] * 6 + [1, 2], 16)))
    counts = detector.take_counts()
    assert counts.rolls == 1008
    assert np.sum(counts.transitions) == pytest.approx(1007, abs=48)  # the first block is in doubt


@pytest.mark.parametrize(
    "crooked", [die(one=0, two=0, three=0), die(four=0.25, five=0.25, six=0.25), die(six=0.3)]
)
def test_other_dice_than_the_models_teach_it_nothing(crooked):
    faces = rolls(np.random.default_rng(4), (40, 5000), crooked)
    assert swap_rates(refitted(floor(faces, interleaved=True))[-1]) == pytest.approx((0.05, 0.05), rel=0.35)


def test_nor_do_excused_rolls():
    detector, batch = Detector(Rules()), events(swapper(np.random.default_rng(5), 3000))
    batch.excused[:] = 1
    assert segments(run(detector, batch))
    assert not np.any(detector.take_counts().transitions)


def test_a_cheat_who_mostly_holds_the_models_die_still_teaches_it():
    faces = rolls(np.random.default_rng(6), (40, 5000), die(six=0.5), 0.1, 0.02)
    assert swap_rates(refitted(floor(faces, interleaved=True))[-1]) == pytest.approx((0.1, 0.02), rel=0.35)


def test_the_model_moves_only_while_the_gate_is_open_and_survives_json():
    counts = [[900.0, 100.0], [100.0, 400.0]]
    shut = Refit.begin(DEFAULT_MODEL).updated([Counts(counts, 0, 7.0), Counts([[0.0] * 2] * 2, 1, 6.0)])
    assert (shut.gate_open, shut.model, shut.counts) == (False, DEFAULT_MODEL, counts)
    opened = shut.updated([Counts(counts, 1_000_000, 1000.0)])
    assert opened.gate_open
    assert swap_rates(opened.model) == pytest.approx((160 / 1700, 160 / 950))
    shut_again = opened.updated([Counts([[0.0, 500.0], [500.0, 0.0]], 1000, -50.0)])
    assert (shut_again.gate_open, shut_again.model) == (False, opened.model)
    assert msgspec.json.decode(msgspec.json.encode(opened), type=Refit) == opened
    assert opened.updated([]) == opened.updated([Counts([[1.0] * 3] * 3, 9, 9.0)]) == opened


def test_a_transition_that_the_model_rules_out_stays_ruled_out():
    refit = Refit.begin(THREE_STATES).updated([Counts([[50.0] * 3] * 3, 450, 100.0)])
    assert refit.model.transition[1][2] == 0 < refit.model.transition[1][0]
