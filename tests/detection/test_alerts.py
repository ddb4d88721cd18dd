import math
from itertools import pairwise, product

import numpy as np
import pytest
from msgspec.structs import replace

from dicewatch.detection.detector import Detector
from dicewatch.detection.evidence.arrays import no_evidence, scratch_for
from dicewatch.detection.evidence.mixture import gamblers_mixture, tables_mixture
from dicewatch.detection.evidence.statistic import Throw, add_throw, shrink
from dicewatch.detection.model import DEFAULT_MODEL, Model
from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Events
from dicewatch.events.messages import Suspected, format_time
from tests.detection.dice import FAIR, START, THREE_STATES, alerts, die, events, floor, rolls, run, swapper

DAY = 86_400_000


def model_of(fair, loaded):
    return Model(["fair", "loaded"], [0.95, 0.05], DEFAULT_MODEL.transition, [list(fair), list(loaded)])


def uniform_model(n_faces):
    return model_of([1 / n_faces] * n_faces, [0.5 / (n_faces - 1)] * (n_faces - 1) + [0.5])


TWO_DICE = model_of([n / 36 for n in (1, 2, 3, 4, 5, 6, 5, 4, 3, 2, 1)], [1 / 11] * 11)
LOPSIDED = model_of([1e-30, 0.25, 0.75], [1.0, 0.0, 0.0])
MODELS = [DEFAULT_MODEL, THREE_STATES, TWO_DICE, LOPSIDED, *map(uniform_model, (2, 7, 20, 255))]


class Statistic:
    """One subject's evidence, summed here and not by the detector."""

    def __init__(self, mixture):
        self.mixture, self.evidence = mixture, no_evidence(mixture, 1)

    def after(self, faces, begins_hand=False):
        new = Statistic(self.mixture)
        new.evidence = self.evidence.changed(np.copy)
        throw = Throw(np.array(faces, np.uint8), 0, len(faces), begins_hand)
        add_throw(new.evidence, self.mixture, scratch_for(self.mixture), 0, throw)
        return new

    def total(self):
        swapped = (self.evidence.swapped_throws.astype(np.uint32) << 16).view(np.float32)
        return sum(
            parts.sum(dtype=float) for parts in (self.evidence.by_roll, swapped, self.evidence.kept_throws)
        )


@pytest.mark.parametrize("mixture_for", [gamblers_mixture, tables_mixture])
@pytest.mark.parametrize(
    ("model", "n_dice"),
    [
        *((model, 1) for model in MODELS),
        *((model, 2) for model in MODELS[:-1]),
        (DEFAULT_MODEL, 3),
        (LOPSIDED, 3),
    ],
    ids=lambda value: getattr(value, "n_faces", None),
)
def test_on_fair_dice_the_evidence_gains_at_most_its_share_whatever_came_before(model, n_dice, mixture_for):
    """The whole of the bound: the mean is taken exactly, over every next throw."""
    rng, statistic = np.random.default_rng(1), Statistic(mixture_for(model))
    throws = list(product(range(model.n_faces), repeat=n_dice))
    chances = np.array(model.emission[0])[throws].prod(axis=1)
    for step in range(max(3, 600 // len(throws)) if len(throws) > 60 else 10):
        most = statistic.total() + n_dice * statistic.mixture.share
        mean = np.dot([statistic.after(throw, step % 2 == 0).total() for throw in throws], chances)
        assert mean <= most
        assert model.n_faces < 4 or mean > most * (0.9999 if n_dice == 1 and step == 0 else 0.99)
        crooked = rng.dirichlet(np.ones(len(throws)) / 3)
        for throw in rng.choice(throws, 23, p=crooked):
            statistic = statistic.after(throw)
            shrink(statistic.evidence, 0, 1.0, 1e6)


def test_the_gambler_and_the_table_share_one_budget():
    assert gamblers_mixture(DEFAULT_MODEL).share + tables_mixture(DEFAULT_MODEL).share <= 1


@pytest.mark.parametrize("n_dice", [1, 2, 3])
def test_an_alert_is_raised_on_the_very_throw_that_takes_the_evidence_to_the_threshold(n_dice):
    rng = np.random.default_rng(2)
    for crooked in (die(six=0.5), die(two=0.3), die(one=0, two=0), die(three=0.95)) * 2:
        throws = rolls(rng, (1, 2400), crooked, 0.05, 0.02).reshape(-1, n_dice).tolist()
        statistic, thrown = Statistic(gamblers_mixture(DEFAULT_MODEL)), 0
        while statistic.total() < 1e6:
            statistic, thrown = statistic.after(throws[thrown], thrown == 0), thrown + 1
        batch = Events.of_rows([("g", "T", faces, START + 1000 * n) for n, faces in enumerate(throws)])
        detector = Detector(Rules())
        assert alerts(detector.feed(batch.slice(0, thrown - 1)).findings) == []
        [alert] = alerts(detector.feed(batch.slice(thrown - 1, thrown)).findings)
        assert (alert.raised_at_roll, alert.raised_at) == (
            thrown * n_dice - 1,
            format_time(START + 1000 * (thrown - 1)),
        )
        assert alert.evidence == pytest.approx(math.log(statistic.total()), abs=1e-4)


@pytest.mark.parametrize("model", [DEFAULT_MODEL, TWO_DICE, uniform_model(20)])
def test_fair_dice_raise_alerts_at_no_more_than_the_stated_rate(model):
    faces = np.random.default_rng(3).choice(model.n_faces, 500_000, p=model.emission[0])
    batch = events(faces, times=START + np.arange(len(faces)) // 20 * DAY)
    assert 100 < len(alerts(run(Detector(Rules(model, false_alarm_rolls=1000)), batch), "raised")) <= 500


@pytest.mark.parametrize(
    ("crooked", "suspected"),
    [
        (die(six=0.5), Suspected("weighted", [6])),
        (die(four=0.25), Suspected("weighted", [4])),
        (die(two=0.22, five=0.22), Suspected("flats", [2, 5])),
        (die(one=0, two=0, six=0), Suspected("missing", [1, 2, 6])),
        (die(three=0.06), Suspected("scarce", [3])),
        (die(two=0.24, three=0.24), Suspected("uneven", [2, 3])),
    ],
)
def test_the_alert_names_the_bias(crooked, suspected):
    found = run(Detector(Rules()), events(rolls(np.random.default_rng(4), (1, 8000), crooked)[0]))
    [ended] = alerts(found, "ended")
    assert ended.suspected == suspected
    assert "are suspected: " in ended.summary
    assert " came too " not in ended.summary
    assert "at most one such alert in 1,000,000 rolls" in ended.summary


def test_mis_spots_that_are_swapped_in_are_said_to_be_in_some_throws():
    faces = np.tile(np.concatenate((np.arange(36) % 6, np.arange(45) % 3)), 3)
    [ended] = alerts(run(Detector(Rules()), events(faces)), "ended")
    assert "lack faces 4, 5 and 6 are suspected in some of the throws: " in ended.summary


@pytest.mark.parametrize("n_faces", [2, 20, 255])
def test_a_bias_that_the_model_does_not_name_is_caught_on_any_number_of_faces(n_faces):
    rng = np.random.default_rng(5)
    faces = np.where(rng.random(3000) < 0.3, 0, rng.integers(0, n_faces, 3000))
    [ended] = alerts(run(Detector(Rules(uniform_model(n_faces))), events(faces)), "ended")
    assert 1 in ended.suspected.faces
    assert len(ended.face_counts) == n_faces


def test_every_revision_describes_the_rolls_from_its_start_to_its_end():
    rng = np.random.default_rng(6)
    faces, tables = np.append(rng.integers(0, 6, 700), swapper(rng, 1500)), np.arange(2200) // 37
    found = alerts(run(Detector(Rules()), events(faces, tables=tables)))
    assert [alert.status for alert in found] == ["raised", *["updated"] * (len(found) - 2), "ended"]
    assert [alert.revision for alert in found] == list(range(1, len(found) + 1))
    assert len({(alert.id, alert.start, alert.raised_at, alert.threshold) for alert in found}) == 1
    assert all(earlier.evidence <= later.evidence for earlier, later in pairwise(found))
    assert len(found) >= 4
    times = [format_time(START + 1000 * roll) for roll in range(2200)]
    for alert in found:
        covered = np.arange(times.index(alert.start), times.index(alert.end) + 1)
        assert alert.face_counts == np.bincount(faces[covered]).tolist()
        assert alert.expected_counts == pytest.approx([len(covered) / 6] * 6, abs=1e-4)
        assert alert.table_ids == [f"T{table}" for table in np.unique(tables[covered])]
        assert alert.recent_faces == (faces[covered][-64:] + 1).tolist()
        stays = [covered[tables[covered] == table] for table in np.unique(tables[covered])]
        expected = [(f"T{tables[stay[0]]}", times[stay[0]], times[stay[-1]]) for stay in stays]
        assert [(span.table_id, span.start, span.end) for span in alert.spans] == expected


@pytest.mark.parametrize(
    ("crooked", "length", "slack"), [(die(one=0.5), 200, 70), (die(two=0.25), 2500, 500)]
)
def test_the_alert_covers_the_cheating_and_little_of_the_honest_play_around_it(crooked, length, slack):
    rng = np.random.default_rng(7)
    faces = np.hstack(
        [rolls(rng, (21, n), shown) for n, shown in ((4000, FAIR), (length, crooked), (4000, FAIR))]
    )
    ended = alerts(run(Detector(Rules()), floor(faces)), "ended")
    roll_at = {format_time(START + 1000 * roll): roll for roll in range(faces.shape[1])}
    assert len(ended) == 21
    assert np.median([abs(roll_at[alert.start] - 4000) for alert in ended]) < slack
    assert np.median([abs(roll_at[alert.end] - 4000 - length) for alert in ended]) < slack


def test_changing_tables_or_leaving_for_a_day_delays_no_alert():
    faces = swapper(np.random.default_rng(8), 2000)
    [staying] = alerts(run(Detector(Rules()), events(faces)), "raised")
    [moving] = alerts(run(Detector(Rules()), events(faces, tables=np.arange(2000) // 10)), "raised")
    daily = alerts(run(Detector(Rules()), events(faces, times=START + np.arange(2000) // 10 * DAY)), "raised")
    assert moving.raised_at_roll == staying.raised_at_roll
    assert daily[0].visit_start == format_time(START + staying.raised_at_roll // 10 * DAY)
    assert daily[0].raised_at_roll == staying.raised_at_roll % 10
    assert staying.evidence == daily[0].evidence > daily[0].carried_evidence > staying.carried_evidence == 0


def test_evidence_restarts_after_an_alerted_visit_and_the_next_alert_points_back():
    found = run(Detector(Rules()), events([5] * 60, times=START + np.arange(60) // 30 * DAY))
    first, second = alerts(found, "raised")
    assert (first.previous_alert_id, second.previous_alert_id) == (None, first.id)
    assert (second.raised_at_roll, second.carried_evidence) == (first.raised_at_roll, 0)


@pytest.mark.parametrize(("absence", "n_alerts"), [(30 * DAY, 1), (30 * DAY + 1, 0)])
def test_evidence_expires_by_event_time(absence, n_alerts):
    found = run(Detector(Rules()), events([5] * 20, times=START + np.arange(20) // 10 * absence))
    assert len(alerts(found, "raised")) == n_alerts


def test_no_refit_changes_an_alert():
    batch, blinded = events(swapper(np.random.default_rng(9), 1000)), Detector(Rules())
    blinded.use_model(replace(DEFAULT_MODEL, start=[1.0, 0.0], transition=[[1.0, 0.0], [1.0, 0.0]]), 2)
    assert run(blinded, batch) == alerts(run(Detector(Rules()), batch)) != []


@pytest.mark.parametrize(
    ("model", "face", "gain"), [(DEFAULT_MODEL, 5, math.log(6)), (LOPSIDED, 0, 20 * math.log(2))]
)
def test_a_gambler_who_cheats_for_ever_overflows_nothing_and_is_reported_sparingly(model, face, gain):
    detector = Detector(Rules(model))
    found = alerts(detector.feed(events([face] * 1_000_000)).findings)
    found += alerts(Detector.restore(detector.snapshot()).end_visits().findings)
    assert found[-1].evidence == pytest.approx(1e6 * gain, rel=0.01)
    assert len(found) < 40
