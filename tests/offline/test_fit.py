import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from hmmlearn.hmm import CategoricalHMM

from dicewatch.detection.model import DEFAULT_MODEL, Model, parse_model
from dicewatch.detection.refit.estimate import PRIOR_COUNTS
from dicewatch.events.columns import Events, Ragged
from dicewatch.offline.fit import fit_visits
from dicewatch.offline.sequences import Visits, gather_visits
from tests.support.roll_files import dicewatch, floor_csv, swappers_faces


def fitted(faces, model=DEFAULT_MODEL):
    gamblers, rolls = faces.shape
    by_visit = Ragged((faces - 1).astype(np.uint8).ravel(), np.arange(gamblers + 1) * rolls)
    return fit_visits(Visits(by_visit, np.arange(gamblers)), model)


def swap_rates(model):
    return model.transition[0][1], model.transition[1][0]


def test_the_command_finds_the_rates_of_a_few_swappers_and_its_model_loads(path, tmp_path):
    faces = swappers_faces(0, 5000, 500, 100, 0.02, 0.10)
    pyarrow.csv.write_csv(pa.table({"gambler": np.tile(np.arange(5000), 500), "face": faces.T.ravel()}), path)
    done = dicewatch("fit", path)
    assert done.returncode == 0
    assert swap_rates(parse_model(done.stdout)) == pytest.approx((0.02, 0.10), rel=0.2)
    (tmp_path / "model.toml").write_text(done.stdout)
    scanned = dicewatch("scan", "-", stdin="6" * 30, DICEWATCH_MODEL=str(tmp_path / "model.toml"))
    assert "1 segment" in scanned.stdout


@pytest.mark.parametrize("seed", range(1, 6))
def test_other_floors_with_a_few_swappers(seed):
    result = fitted(swappers_faces(seed, 5000, 500, 100, 0.02, 0.10))
    assert swap_rates(result.model) == pytest.approx((0.02, 0.10), rel=0.2)
    assert result.swappers == pytest.approx(100, rel=0.25)
    assert result.converged


@pytest.mark.parametrize("shape", [(2000, 500), (20_000, 20), (3, 20_000), (1, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_an_honest_floor_leaves_the_model_alone(seed, shape):
    result = fitted(swappers_faces(seed, *shape, 0))
    assert (result.model, result.moved) == (DEFAULT_MODEL, False)


def test_the_command_says_when_it_left_the_model_alone(path):
    path.write_text(floor_csv(swappers_faces(0, 3, 200, 0)))
    done = dicewatch("fit", path)
    assert (done.returncode, parse_model(done.stdout)) == (0, DEFAULT_MODEL)
    assert "no clear sign of swapping" in done.stderr


def test_where_everybody_swaps_it_is_hmmlearns_fit():
    faces = swappers_faces(4, 20, 2000, 20, 0.03, 0.08)
    prior = 1 + PRIOR_COUNTS * np.array(DEFAULT_MODEL.transition)
    hmm = CategoricalHMM(2, transmat_prior=prior, n_iter=300, tol=-np.inf, params="t", init_params="")
    hmm.startprob_, hmm.transmat_ = np.array(DEFAULT_MODEL.start), np.array(DEFAULT_MODEL.transition)
    hmm.emissionprob_, hmm.implementation = np.array(DEFAULT_MODEL.emission), "scaling"
    hmm.fit(faces.reshape(-1, 1) - 1, [2000] * 20)
    np.testing.assert_allclose(fitted(faces).model.transition, hmm.transmat_, rtol=0.005)


def test_a_long_visit_of_a_strong_swapper_does_not_overflow():
    result = fitted(swappers_faces(8, 1, 30_000, 1, 0.1, 0.02))
    assert swap_rates(result.model) == pytest.approx((0.1, 0.02), rel=0.4)


def test_a_transition_that_the_model_rules_out_stays_out():
    transition = [[0.9, 0.05, 0.05], [0.1, 0.9, 0.0], [0.1, 0.0, 0.9]]
    emission = [*DEFAULT_MODEL.emission, [0.0, 0.0, 0.25, 0.25, 0.25, 0.25]]
    model = Model(["fair", "six", "tops"], [1.0, 0.0, 0.0], transition, emission)
    found = fitted(swappers_faces(5, 100, 1000, 50, 0.02, 0.10), model).model.transition
    assert found[1][2] == found[2][1] == 0
    assert found[0][1] == pytest.approx(0.02, rel=0.25)
    assert found[0][2] < 0.005


def test_one_busy_gambler_cannot_outweigh_the_floor():
    floor, busy = swappers_faces(6, 200, 1000, 200, 0.02, 0.10), swappers_faces(7, 200, 1000, 200, 0.2, 0.02)
    faces = Ragged((np.vstack((floor, busy)) - 1).astype(np.uint8).ravel(), np.arange(401) * 1000)
    result = fit_visits(Visits(faces, np.arange(400).clip(max=200)), DEFAULT_MODEL)
    assert swap_rates(result.model)[1] > 0.05  # unweighted, the busy one's loaded rolls give about 0.02


def test_rolls_are_regrouped_by_visit():
    rows = [("a", "T", [0, 1], 0), ("b", "T", [2], 5), ("a", "U", [3], 10), ("b", "T", [4], 16)]
    events = Events.of_rows(rows)
    visits = gather_visits(iter([events.slice(0, 2), events.slice(2, 4)]), 10)
    assert [list(visits.faces[visit]) for visit in range(len(visits.faces))] == [[0, 1, 3], [2], [4]]
    assert visits.owners.tolist() == [0, 1, 1]
