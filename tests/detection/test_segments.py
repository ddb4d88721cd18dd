import json
import math
from itertools import groupby

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

from dicewatch.detection.detector import Detector
from dicewatch.detection.model import DEFAULT_MODEL, parse_model
from dicewatch.detection.rules import Rules
from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events
from dicewatch.events.messages import format_time
from tests.detection.dice import START, THREE_STATES, events, run, segments, swapper
from tests.markov.oracles import known_casinos


def offline_runs(model, faces):
    """(state, first roll, last roll) of each loaded run of hmmlearn's path."""
    hmm = CategoricalHMM(len(model.states), n_features=model.n_faces)
    hmm.startprob_, hmm.transmat_, hmm.emissionprob_ = map(
        np.array, (model.start, model.transition, model.emission)
    )
    path = hmm.predict(np.reshape(faces, (-1, 1)).astype(int))
    runs = [(state, list(rolls)) for state, rolls in groupby(range(len(path)), path.__getitem__)]
    return [(state, rolls[0], rolls[-1]) for state, rolls in runs if state]


@pytest.mark.parametrize(("model", "lag"), [(DEFAULT_MODEL, 512), (DEFAULT_MODEL, 4096), (THREE_STATES, 512)])
def test_closed_segments_are_the_offline_paths_loaded_runs_in_every_field(model, lag):
    rng = np.random.default_rng(1)
    gamblers = rng.integers(0, 5, 20_000)
    faces, tables = np.zeros(20_000, np.uint8), np.arange(20_000) // 17 % 40
    for gambler in range(5):
        faces[gamblers == gambler] = swapper(rng, (gamblers == gambler).sum())
    times = START + 20_000 * np.arange(20_000)
    found = run(Detector(Rules(model, lag, visit_gap_ms=10**7)), events(faces, gamblers, tables, times))

    for gambler in range(5):
        own_faces, own_tables, own_times = (column[gamblers == gambler] for column in (faces, tables, times))
        closed = [segment for segment in segments(found, "closed") if segment.gambler_id == f"g{gambler}"]
        expected = offline_runs(model, own_faces)
        assert len(expected) > 20
        for segment, (state, first, last) in zip(closed, expected, strict=True):
            shown = own_faces[first : last + 1]
            assert (segment.state, segment.first_roll, segment.last_roll) == (
                model.states[state],
                first,
                last,
            )
            assert (segment.rolls, segment.face_counts) == (
                len(shown),
                np.bincount(shown, minlength=6).tolist(),
            )
            assert segment.table_ids == list(dict.fromkeys(f"T{n}" for n in own_tables[first : last + 1]))
            moments = [segment.visit_start, segment.start, segment.end]
            assert moments == [format_time(own_times[roll]) for roll in (0, first, last)]
            ratio = sum(math.log(model.emission[state][face] * 6) for face in shown)
            assert segment.log_likelihood_ratio == pytest.approx(ratio, abs=1e-4)


@pytest.mark.parametrize("data", known_casinos())
def test_the_segments_of_a_casinos_rolls_are_its_known_path(data):
    detector, path = Detector(Rules(parse_model(json.dumps(data["model"])))), ["F"] * 300
    for segment in segments(run(detector, events([int(face) - 1 for face in data["rolls"]])), "closed"):
        path[segment.first_roll : segment.last_roll + 1] = "L" * segment.rolls
    assert "".join(path) == data["viterbi"]


@pytest.mark.parametrize("lag", [0, 1, 5, 64])
def test_each_segment_opens_once_within_the_lag_and_then_closes_once(lag):
    detector, batch = Detector(Rules(lag=lag)), events(swapper(np.random.default_rng(2), 1500))
    found, forced = [], 0
    for roll in range(len(batch)):
        outcome = detector.feed(batch.slice(roll, roll + 1))
        assert all(roll - segment.first_roll <= lag for segment in segments(outcome.findings, "open"))
        assert all(roll - segment.last_roll <= lag + 1 for segment in segments(outcome.findings, "closed"))
        found, forced = found + segments(outcome.findings), forced + outcome.forced
    found += segments(detector.end_visits().findings)
    assert [segment.status for segment in found] == ["open", "closed"] * (len(found) // 2)
    assert [segment.id for segment in found[::2]] == [segment.id for segment in found[1::2]]
    assert len({segment.id for segment in found}) == len(found) // 2 > 10
    assert (forced > 100) == (lag < 64)


def test_a_visit_with_more_segments_than_one_pass_can_note_loses_none():
    faces = np.tile([5] * 12 + [0] * 16, 2000)
    found = run(Detector(Rules()), events(faces))
    assert [(1, s.first_roll, s.last_roll) for s in segments(found, "closed")] == offline_runs(
        DEFAULT_MODEL, faces
    )


def test_many_visits_that_end_at_once_all_close_their_segments():
    found = run(Detector(Rules()), events(np.full(24_000, 5), np.arange(24_000) % 3000, times=START))
    assert [segment.gambler_id for segment in segments(found, "closed")] == [f"g{n}" for n in range(3000)]


def test_a_throw_is_its_dice_in_order():
    faces = swapper(np.random.default_rng(3), 600)
    throws = Events.of_rows([("g0", "T0", pair, START + n) for n, pair in enumerate(faces.reshape(-1, 2))])
    singly = events(faces, times=START + np.arange(600) // 2)
    assert segments(run(Detector(Rules()), throws)) == segments(run(Detector(Rules()), singly)) != []


def test_a_segment_names_the_model_at_its_opening_and_only_so_many_tables():
    detector = Detector(Rules())
    detector.use_model(DEFAULT_MODEL, 7)
    detector.feed(events([5] * 500, tables=np.arange(500)))
    detector.use_model(DEFAULT_MODEL, 8)
    [closed] = segments(detector.end_visits().findings)
    assert (closed.model_version, closed.rolls, closed.table_ids) == (7, 500, [f"T{n}" for n in range(64)])


def test_a_face_that_the_model_lacks_is_refused_before_anything_changes():
    detector = Detector(Rules())
    with pytest.raises(DicewatchError, match="face 7"):
        detector.feed(events([0, 6]))
    assert detector.tracked == 0
