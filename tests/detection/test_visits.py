import gc
import sys
import tracemalloc

import numpy as np
import pytest
from msgspec.structs import replace

from dicewatch.detection.detector import Detector
from dicewatch.detection.model import DEFAULT_MODEL, Model
from dicewatch.detection.rules import Rules, check_change
from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events
from dicewatch.events.messages import format_time
from tests.detection.dice import START, THREE_STATES, alerts, events, run, segments

GAP, EXPIRY = Rules().visit_gap_ms, Rules().evidence_ms
SIXES = [5] * 10  # a segment, and not yet an alert


def throws(*rows):
    return Events.of_rows([(gambler, "T", faces, time) for gambler, faces, time in rows])


def evidence(detector):
    return {summary.gambler_id: summary.evidence for summary in detector.summaries(0, 10**6)}


def stored_bytes(detector):
    return sum(map(len, detector.snapshot()))


@pytest.mark.parametrize(("pause", "lengths"), [(GAP, [20]), (GAP + 1, [10, 10])])
def test_only_a_pause_longer_than_the_gap_ends_a_visit(pause, lengths):
    found = run(Detector(Rules()), throws(("a", SIXES, START), ("a", SIXES, START + pause)))
    assert [segment.rolls for segment in segments(found, "closed")] == lengths


def test_a_late_roll_is_decoded_next_and_counted_and_ends_nothing():
    detector = Detector(Rules())
    outcome = detector.feed(
        throws(("a", SIXES, START), ("a", [5, 5], 0), ("a", [5], START + 1), ("b", [1], 5))
    )
    assert (outcome.rolls, outcome.late) == (14, 2)
    assert [segment.rolls for segment in segments(detector.end_visits().findings, "closed")] == [13]


def test_times_far_apart_within_one_visit_stay_exact():
    [closed] = segments(
        run(Detector(Rules()), throws(("a", SIXES, 32_000_000_000_123), ("a", [5], 7))), "closed"
    )
    assert (closed.start, closed.end) == (format_time(32_000_000_000_123), format_time(7))


def test_the_clock_ends_only_silent_visits_and_later_frees_their_gamblers():
    detector = Detector(Rules())
    detector.feed(throws(("a", SIXES, START)), now=1000)
    detector.feed(throws(("b", SIXES, START - 10**10)), now=2000)
    assert detector.advance(999 + GAP).findings == []
    assert [segment.gambler_id for segment in segments(detector.advance(1000 + GAP).findings, "closed")] == [
        "a"
    ]
    assert (detector.active, detector.tracked) == (1, 2)
    for now, tracked in ((999 + EXPIRY, 2), (1000 + EXPIRY, 1), (2000 + EXPIRY, 0)):
        detector.advance(now)
        assert (detector.active, detector.tracked) == (0, tracked)


def test_visits_with_the_same_start_and_rolls_have_different_ids():
    detector, found = Detector(Rules()), []
    for time in (START, START, START - 1, START):
        found += run(detector, throws(("a", SIXES * 3, time)))
    assert len({message.id for message in found}) == 8


def test_so_do_a_forgotten_gamblers_visits_with_the_same_start_and_other_rolls():
    detector, found = Detector(Rules(evidence_ms=0)), []
    for first in (0, 1):
        found += (
            detector.feed(throws(("a", [first, *SIXES * 3], START))).findings + detector.advance(GAP).findings
        )
        assert detector.tracked == 0
    assert len({message.id for message in found}) == 4


def test_ids_do_not_depend_on_whether_the_clock_or_the_next_roll_ended_the_visit_before():
    batch = throws(("a", SIXES * 3, START), ("a", SIXES * 3, START + 2 * GAP))
    ticked = Detector(Rules())
    found = (
        ticked.feed(batch.slice(0, 1)).findings
        + ticked.advance(GAP).findings
        + run(ticked, batch.slice(1, 2))
    )
    assert found == run(Detector(Rules()), batch)


def test_at_the_limit_the_absent_with_least_evidence_go_first_and_then_rolls_are_refused():
    detector = Detector(Rules(max_gamblers=3))
    run(detector, throws(("strong", SIXES, START), ("weak", [0, 1], START), ("middle", [5] * 6, START)))
    assert len(detector.feed(throws(("new", [0], START), ("newer", [0], START))).refused) == 0
    outcome = detector.feed(throws(("strong", [5], START), ("weak", [0, 1], START), ("new", [0], START)))
    assert (outcome.refused.tolist(), outcome.rolls, detector.tracked) == ([1], 2, 3)
    assert evidence(detector)["strong"] > 9


def test_refused_rows_are_numbered_right_in_a_very_large_batch():
    gamblers = np.zeros(150_000, int)
    gamblers[[5, 140_000]] = 1
    refused = Detector(Rules(max_gamblers=1)).feed(events(np.arange(150_000) % 6, gamblers)).refused
    assert refused.tolist() == [5, 140_000]


def test_a_flood_of_new_ids_leaves_bounded_state_and_spoils_nobody_elses():
    flooded, calm, found, expected = Detector(Rules(max_gamblers=2)), Detector(Rules()), [], []
    for wave in range(40):
        own = Events.of_rows([("a", f"own {wave // 3}", [5, 5, 0, 5], START + wave)])
        flood = [(f"{wave} {n}" if n % 2 else "b", f"{wave} {n}", [n % 6], START) for n in range(2000)]
        found += flooded.feed(Events.concatenate([own, Events.of_rows(flood)])).findings
        expected += calm.feed(own).findings
    assert stored_bytes(flooded) < 50_000
    found += flooded.end_visits().findings
    assert [
        message for message in found if message.gambler_id == "a"
    ] == expected + calm.end_visits().findings


def test_gamblers_who_stay_are_unharmed_when_those_who_expired_are_cleared_away():
    crowded, calm = Detector(Rules()), Detector(Rules())
    crowded.feed(events(np.zeros(5000), np.arange(5000)), now=0)
    for detector in (crowded, calm):
        detector.feed(throws(("a", SIXES * 2, START), ("b", SIXES, START)), now=EXPIRY)
        detector.advance(EXPIRY)
    assert stored_bytes(crowded) < stored_bytes(calm) + 200
    later = throws(("b", SIXES, START), ("c", SIXES, START), ("a", SIXES, START))
    assert run(crowded, later) == run(calm, later) != []


def test_a_hundred_million_rolls_of_one_gambler_add_no_memory_and_lose_no_precision():
    faces = np.random.default_rng(4).integers(0, 6, 1_000_000)
    faces[:100] = faces[-100:] = np.arange(100) % 5  # so that each repeat's path is the same
    detector, batch, paths = Detector(Rules(false_alarm_rolls=1e18)), events(faces, times=START), []
    for repeat in range(100):
        if repeat == 95:  # tracing slows all else
            size = stored_bytes(detector)
            tracemalloc.start()
        closed = segments(detector.feed(batch).findings, "closed")
        paths.append(hash(tuple((s.first_roll - repeat * len(faces), s.rolls) for s in closed)))
    del closed
    gc.collect()
    sys._clear_internal_caches()  # one keeps up to 4,096 of the names by which numba reads a kernel's arguments
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(set(paths)) == 1
    assert grown < 100_000
    assert stored_bytes(detector) < size + 100 < 5000
    assert detector.summaries(0, 1)[0].face_counts == (100 * np.bincount(faces)).tolist()


def test_summaries_are_of_those_lately_heard_and_strongest_first():
    detector = Detector(Rules())
    detector.feed(throws(("early", SIXES, START)), now=1)
    rows = [
        ("mild", "T1", [0, 1], START),
        ("strong", "T1", [5] * 60, START),
        ("strong", "T2", [*SIXES[1:], 4], START + 5),
    ]
    detector.feed(Events.of_rows(rows), now=2)
    before = list(detector.snapshot())
    strong, mild = detector.summaries(2, 5)
    assert (strong.table_id, strong.visit_start, strong.last_time) == ("T2", START, START + 5)
    assert (strong.rolls, strong.face_counts) == (70, [0, 0, 0, 0, 1, 69])
    assert (strong.recent_faces, mild.recent_faces) == (bytes([6] * 63 + [5]), bytes([1, 2]))
    assert strong.evidence > strong.threshold > mild.evidence
    assert (detector.summaries(0, 1), detector.summaries(3, 5)) == ([strong], [])
    assert list(detector.snapshot()) == before


@pytest.mark.parametrize(
    ("change", "ends_visits"),
    [
        ({"lag": 200}, True),
        ({"model": THREE_STATES}, True),
        ({"visit_gap_ms": 5, "false_alarm_rolls": 1e5}, False),
    ],
)
def test_a_change_of_rules_keeps_the_evidence(change, ends_visits):
    detector = Detector(Rules())
    detector.feed(throws(("a", SIXES, START)))
    rules = replace(Rules(), **change)
    ended = detector.change_rules(rules, rules.model, 2).findings
    assert (len(segments(ended, "closed")), detector.active) == (ends_visits, not ends_visits)
    detector = Detector.restore(detector.snapshot())
    found = run(detector, throws(("a", SIXES, START + 1), ("b", SIXES, START + 1)))
    assert [alert.gambler_id for alert in alerts(found, "raised")] == ["a"]


def test_a_change_that_cannot_work_is_refused_by_the_settings_name():
    coins = Rules(Model(["fair", "bent"], [1.0, 0.0], DEFAULT_MODEL.transition, [[0.5, 0.5], [0.9, 0.1]]))
    with pytest.raises(DicewatchError, match=r"DICEWATCH_MODEL.* 2 faces"):
        check_change(Rules(), coins)
    with pytest.raises(DicewatchError, match="DICEWATCH_MODEL"):
        Detector(Rules()).change_rules(coins, coins.model, 2)
    with pytest.raises(DicewatchError, match="states and faces"):
        Detector(Rules()).use_model(THREE_STATES, 2)
