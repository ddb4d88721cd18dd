from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dicewatch.detection.detector import Detector
from dicewatch.detection.model import DEFAULT_MODEL
from dicewatch.detection.rules import Rules
from dicewatch.events.messages import encode
from tests.detection.dice import THREE_STATES, alerts, busy_floor, events, run, segments
from tests.detection.plain_python import in_plain_python

LENGTH = 500
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
floors = st.integers(0, 10**6).map(lambda seed: busy_floor(seed, LENGTH))
rule_sets = st.builds(
    Rules,
    model=st.sampled_from([DEFAULT_MODEL, THREE_STATES]),
    lag=st.sampled_from([0, 3, 63, 64, 200]),
    false_alarm_rolls=st.sampled_from([10.0, 1e3, 1e6]),
)
cut_lists = st.lists(st.integers(0, LENGTH), max_size=12).map(lambda cuts: [0, *sorted(cuts), LENGTH])


@seeded
@given(floors, rule_sets, cut_lists, st.booleans())
def test_any_split_into_batches_and_a_restore_at_any_roll_change_nothing(batch, rules, cuts, restore):
    whole, detector, found = Detector(rules), Detector(rules), []
    expected = run(whole, batch)
    for start, stop in pairwise(cuts):
        found += detector.feed(batch.slice(start, stop)).findings
        detector = Detector.restore(detector.snapshot()) if restore else detector
    assert found + detector.end_visits().findings == expected != []
    assert detector.take_counts() == whole.take_counts()


@seeded
@given(floors, rule_sets, st.lists(st.integers(0, 2), min_size=4, max_size=4))
def test_any_partition_of_the_gamblers_changes_nothing(batch, rules, shard_of):
    shards = np.array([shard_of[int(batch.gamblers.text(row)[-1])] for row in range(LENGTH)])
    found = [
        m for shard in range(3) for m in run(Detector(rules), batch.take(np.flatnonzero(shards == shard)))
    ]
    expected = run(Detector(rules), batch)
    assert sorted(found, key=lambda m: m.gambler_id) == sorted(expected, key=lambda m: m.gambler_id)


@seeded
@given(st.integers(0, 10**6), cut_lists, st.integers(1, 12))
def test_a_replay_agrees_under_the_clock_and_the_gambler_limit(seed, cuts, limit):
    batch, rules = busy_floor(seed, LENGTH, 12), Rules(max_gamblers=limit, evidence_ms=1_500_000)
    steady, restored = Detector(rules), Detector(rules)
    for step, (start, stop) in enumerate(pairwise(cuts)):
        now, restored = 400_000 * step, Detector.restore(restored.snapshot())
        expected = steady.feed(batch.slice(start, stop), now)
        singly = [restored.feed(batch.slice(row, row + 1), now) for row in range(start, stop)]
        assert [message for outcome in singly for message in outcome.findings] == expected.findings
        assert [
            row for row, outcome in enumerate(singly) if len(outcome.refused)
        ] == expected.refused.tolist()
        assert restored.advance(now + 300_000).findings == steady.advance(now + 300_000).findings
        assert restored.summaries(0, 20) == steady.summaries(0, 20)
        assert restored.tracked == steady.tracked <= limit


def transcript():
    lines = []
    crowd = events(np.arange(1400) % 6, np.arange(1400) % 700)
    for rules in (Rules(), Rules(THREE_STATES, lag=5, false_alarm_rolls=100)):
        for batch in (busy_floor(1, 1000), events([5] * 200 + [0, 1, 2, 3, 4] * 200), crowd):
            detector = Detector(rules)
            found = run(detector, batch)
            assert batch is crowd or (alerts(found) and segments(found))
            lines += [*map(encode, found), encode(detector.take_counts())]
    return b"\n".join(lines)


def test_plain_python_says_the_same_as_compiled_code_without_loading_numba():
    assert in_plain_python("test_determinism", "module.transcript()") == transcript()
