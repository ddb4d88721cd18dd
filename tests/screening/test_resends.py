import random

import numpy as np
import pytest

from dicewatch.events.screening import fingerprints
from dicewatch.events.screening.screen import FeedScreen
from dicewatch.stream.stored.feed_memory import StoredScreen
from tests.screening.feeds import DAY, START, as_totals, columns, floor, verdicts, without_seq

either = pytest.mark.parametrize("form", [list, without_seq], ids=["seq", "no seq"])


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr(fingerprints, "GENERATION", 256)


def quick(throws, each_second, seed=0, dice=1):
    """One gambler, a clock in whole seconds, and no seq."""
    events = without_seq(floor(throws, 1, seed, dice=dice))
    return [e | {"gambler_id": "g", "ts": START + n // each_second * 1000} for n, e in enumerate(events)]


@either
@pytest.mark.parametrize("length", [2, 1050, 9000])
def test_a_replay_counts_once(form, length):
    events = form(floor(9100, 1))
    sent = events[:9000] + events[9000 - length : 9000] * 3 + events[9000:]
    assert verdicts(sent) == "c" * 9000 + "-" * 3 * length + "c" * 100


def test_resends_with_seq_match_a_plain_set():
    draws = np.random.default_rng(2).integers(1, (3, 4, 3, 31, 31), (9000, 5)).tolist()
    events = [
        {"gambler_id": f"g{g}", "table_id": f"T{t}", "faces": [face], "ts": time, "seq": seq}
        for g, t, face, time, seq in draws
    ]
    firsts = {tuple(draw): n for n, draw in reversed(list(enumerate(draws)))}
    assert verdicts(events) == "".join("-c"[firsts[tuple(draw)] == n] for n, draw in enumerate(draws))


@either
def test_a_late_upload_counts_whole_also_between_rolls_that_came_on_time(form):
    events = form(floor(3000, 1))
    late = events[500:1500] + events[1501::2]
    sent = events[:500] + events[1500::2] + late
    assert verdicts(sent + late) == "c" * 3000 + "-" * len(late)


def test_a_counter_that_restarts_and_a_month_of_silence_lose_nothing(short_memory):
    sent = [event for month in range(4) for event in floor(700, 2, start=START + month * 31 * DAY)]
    assert set(verdicts(sent)) == {"c"}


@pytest.mark.parametrize("dice", [1, 2])
@pytest.mark.parametrize("each_second", [2, 3, 4, 50, 10**6])
def test_honest_equal_throws_in_one_second_all_count(each_second, dice):
    assert set(verdicts(quick(20_000, each_second, dice=dice))) == {"c"}


@pytest.mark.parametrize("each_second", [2, 5, 200])
def test_a_die_that_shows_only_six_is_no_resend(each_second):
    assert set(verdicts([event | {"faces": [6]} for event in quick(200, each_second)])) == {"c"}


def test_a_replay_of_quick_throws_counts_once_and_a_late_upload_of_them_whole():
    events = quick(3000, 5)
    assert verdicts(events[1000:] + events[:1000] + events[333:]) == "c" * 3000 + "-" * 2667


@pytest.mark.parametrize(("each_second", "dice"), [(1, 2), (2, 1), (3, 1)])
def test_throws_that_are_repeated_at_once_are_soon_left_out(each_second, dice):
    events = quick(600, each_second, dice=dice)
    sent = [e for start in range(0, 600, each_second) for e in events[start : start + each_second] * 4]
    found = verdicts(sent)
    assert found[48:] == (("c" * each_second + "-" * 3 * each_second) * (600 // each_second))[48:]


def test_whether_a_throw_is_evidence_never_rests_on_its_own_faces():
    chance, events = random.Random(3), quick(150, 2, dice=2)
    sent = events[:60] + events[20:50] + [e for e in events[60:90:2] for _ in range(3)] + events[90:]
    sent += [event | {"faces": [chance.randint(1, 6), 1]} for event in events[100:110]] + events[:20]
    seen = set()
    for row, event in enumerate(sent):
        others = [event | {"faces": faces} for faces in (event["faces"], [1, 2], [6, 6])]
        letters = {verdicts([*sent[:row], other])[-1] for other in others}
        assert letters == {"c"} or "c" not in letters
        seen |= letters
    assert seen == set("ce-")


def test_past_the_fingerprints_a_replay_with_seq_still_counts_once_and_a_late_upload_whole(short_memory):
    events, screen = floor(5000, 2), FeedScreen(10)
    sent = events[:200] + events[300:] + events[:200] + events[300:] + events[200:300]
    assert verdicts(sent, screen=screen) == "c" * 9900 + "-" * 9900 + "c" * 100
    assert sum(map(len, StoredScreen(screen).contents())) < 6000


@pytest.mark.parametrize("form", [without_seq, lambda events: [e | {"seq": 3 * e["seq"]} for e in events]])
def test_past_the_fingerprints_any_other_replay_is_no_evidence(short_memory, form):
    events = form(floor(5100, 2))
    found = verdicts(events[:10_000] + events)
    assert found[:10_000] + found[20_000:] == "c" * 10_200
    assert set(found[10_000:20_000]) == {"e", "-"}


@pytest.mark.parametrize("seed", range(3))
def test_verdicts_are_the_same_in_any_batches_and_across_restarts(short_memory, seed):
    chance = random.Random(seed)
    events = as_totals(floor(400, 3, seed), "T1") + without_seq(floor(400, 2, seed, prefix="U"))
    events += [event for event in quick(100, 1, dice=2) for _ in range(2)]
    sent, done = [], 0
    while done < len(events):
        step = chance.randrange(200)
        sent += events[max(0, done - chance.choice([0, 0, 30, 900])) : done + step]
        done += step
    expected = verdicts(sent)
    assert set(expected) == set("ce-")
    assert verdicts(sent, 7) == verdicts(sent, 61, restarts=True) == expected


def test_the_journal_fits_kafka_records_with_the_longest_ids():
    events = floor(60, 2000, prefix="x" * 250)
    screen, restored = FeedScreen(5000), FeedScreen(5000)
    screen.screen(columns(events), np.arange(len(events)))
    for value in StoredScreen(screen).changes():
        assert len(value) < 900_000
        StoredScreen(restored).learn(value, 0)
    assert set(verdicts(events[::97], screen=restored)) == {"-"}
