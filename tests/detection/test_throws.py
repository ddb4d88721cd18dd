"""Dice that are crooked only together, and the video that an alert points to."""

import random

import numpy as np
import pytest

from dicewatch.detection.detector import Detector
from dicewatch.detection.model import BUILT_IN_MODELS
from dicewatch.detection.rules import Rules
from dicewatch.events.messages import Suspected, format_time
from tests.detection.casino import (
    ALL,
    DAY,
    FAIR,
    HOUR,
    Cheat,
    Table,
    Throw,
    as_events,
    final,
    on_video,
    pair,
    up_to,
    watch,
)
from tests.detection.dice import START, alerts, events, run

TOPS = pair((4, 5, 6), (4, 5, 6))


def thrown(dice, count, table="T", time=START, seed=1):
    chance = random.Random(seed)
    return [Throw("g", table, dice(chance), time + 36_000 * n, dice is not FAIR) for n in range(count)]


def no_seven(chance):
    return next(faces for faces in iter(lambda: FAIR(chance), None) if sum(faces) != 7)


def often_doubles(chance):
    return [chance.choice(ALL)] * 2 if chance.random() < 0.3 else FAIR(chance)


@pytest.mark.parametrize(
    ("dice", "suspected", "words"),
    [
        (
            pair((1, 3, 5), (2, 4, 6)),
            Suspected("pair", [], [[1, 3, 5], [2, 4, 6]]),
            "no total of 2, 4, 6, 8, 10 or 12",
        ),
        (pair((3, 4, 5), (1, 5, 6)), Suspected("pair", [2], [[1, 5, 6], [3, 4, 5]]), "no face of 2"),
        (pair((2, 3, 6), ALL), Suspected("pair", [], [[2, 3, 6], list(ALL)]), "the other is fair"),
        (pair((4,), ALL), Suspected("pair", [], [[4], list(ALL)]), "shows only 4"),
        (
            pair((1, 3, 5), (1, 3, 5)),
            Suspected("missing", [2, 4, 6], [[1, 3, 5]] * 2),
            "lack faces 2, 4 and 6",
        ),
        (pair((2,), (5,)), Suspected("stuck", [2, 5]), "stuck on 2 and 5"),
        (no_seven, Suspected("totals", []), "7 too seldom"),
        (often_doubles, Suspected("doubles", []), "too many doubles"),
    ],
)
def test_the_alert_names_what_is_wrong_with_the_throws(dice, suspected, words):
    raised, *_, ended = watch(thrown(dice, 300))
    assert suspected in (raised.suspected, ended.suspected)
    assert words in raised.summary + ended.summary


def test_a_stuck_reading_is_still_named_when_the_alert_ends_on_another_throw():
    [ended] = final(watch(thrown(pair([1], [2]), 20) + thrown(pair([3], [3]), 1, time=START + HOUR)))
    assert ended.suspected == Suspected("stuck", [1, 2])


def test_the_order_of_the_dice_does_not_matter_to_the_throws_evidence():
    throws = thrown(pair((1, 2, 6), (3, 4, 5)), 60)
    [given], [ascending] = (
        final(watch(each)) for each in (throws, [t._replace(faces=sorted(t.faces)) for t in throws])
    )
    assert (given.raised_at, given.suspected) == (ascending.raised_at, ascending.suspected)


def test_a_feed_that_sorts_fair_dice_raises_nothing():
    assert watch([t._replace(faces=sorted(t.faces)) for t in thrown(FAIR, 20_000)]) == []


def test_a_crooked_pair_is_seen_among_three_dice():
    odd_and_even = pair((1, 3, 5), (2, 4, 6))
    [alert] = final(watch(thrown(lambda chance: sorted([*odd_and_even(chance), chance.choice(ALL)]), 200)))
    assert alert.suspected.dice == [[1, 3, 5], [2, 4, 6]]


def test_scarce_faces_of_a_large_die_are_named():
    chances = np.ones(20)
    chances[[4, 15]] = 0.3
    faces = np.random.default_rng(1).choice(20, 3000, p=chances / chances.sum())
    [ended] = alerts(run(Detector(Rules(BUILT_IN_MODELS["d20"])), events(faces)), "ended")
    assert ended.suspected == Suspected("scarce", [5, 16])


def test_totals_are_named_as_the_feed_gives_them():
    [ended] = alerts(
        run(Detector(Rules(BUILT_IN_MODELS["2d6-total"])), events([5, 5, 4, 5, 6] * 30)), "ended"
    )
    assert 7 in ended.suspected.faces
    assert set(ended.recent_faces) == {6, 7, 8}


@pytest.mark.parametrize("seed", range(5))
def test_the_video_holds_the_crooked_hands_of_every_night(seed):
    chance, cheat = random.Random(seed), Cheat("g", pair((1, 3, 5), (2, 4, 6)), honest_hands=15)
    throws = [
        t for night in range(14) for t in Table(chance, f"T{night}", START + night * DAY).play(2, [cheat])
    ]
    alert = next(alert for alert in watch(throws) if alert.gambler_id == "g")
    own = up_to([throw for throw in throws if throw.gambler == "g"], alert)
    video, began = on_video(own, alert), next(throw.time for throw in own if throw.crooked)
    assert own[-1] in video
    assert sum(throw.crooked for throw in video) >= 0.9 * sum(throw.crooked for throw in own)
    assert sum(throw.time < began for throw in video) < 40
    assert (alert.start, alert.end) == (format_time(video[0].time), alert.raised_at)
    assert alert.face_counts == np.bincount([face - 1 for t in video for face in t.faces]).tolist()


def test_an_alert_is_revised_when_the_cheating_reaches_a_new_table():
    throws = thrown(TOPS, 60) + thrown(FAIR, 3, "U", START + HOUR) + thrown(TOPS, 8, "V", START + 2 * HOUR)
    latest = [alert for alert in watch(throws) if alert.status != "ended"][-1]
    assert (latest.table_ids[-1], latest.spans[-1].table_id) == ("V", "V")


def test_a_late_upload_is_covered_whole():
    late = thrown(TOPS, 55, "U", START)
    [ended] = alerts(
        run(Detector(Rules()), as_events(thrown(FAIR, 5, "T", START + HOUR) + late[::-1])), "ended"
    )
    assert on_video(late, ended) == late
    assert ended.start == format_time(START)


def test_a_second_bout_in_one_visit_is_a_second_alert():
    throws = (
        thrown(TOPS, 30) + thrown(FAIR, 150, time=START + HOUR // 3) + thrown(TOPS, 30, time=START + 2 * HOUR)
    )
    first, second = final(watch(throws))
    assert (second.previous_alert_id, second.visit_start) == (first.id, first.visit_start)
    assert first.end < format_time(START + HOUR // 2) < format_time(START + 3 * HOUR // 2) < second.start


@pytest.mark.parametrize("threshold", [1e6, 1e18])
def test_spans_that_do_not_fit_are_counted_and_the_first_the_deciding_and_the_latest_stay(threshold):
    rules = Rules(false_alarm_rolls=threshold)
    throws = [throw._replace(table=f"T{n}") for n, throw in enumerate(thrown(TOPS, 200))]
    [ended] = final(watch(throws, rules))
    covered = [throw for throw in throws if format_time(throw.time) >= ended.start]
    assert len(covered) > 195
    assert (len(ended.spans), 64 + ended.spans_left_out, sum(ended.face_counts)) == (
        64,
        len(covered),
        2 * len(covered),
    )
    assert {ended.start, ended.raised_at, format_time(throws[-1].time)} <= {
        span.start for span in ended.spans
    }


def test_a_shooters_evening_is_one_visit():
    throws = [t for t in Table(random.Random(1)).play(6, [Cheat("g", TOPS)]) if t.gambler == "g"]
    detector = Detector(Rules())
    detector.feed(as_events(throws))
    assert detector.summaries(0, 1)[0].rolls == 2 * len(throws)
