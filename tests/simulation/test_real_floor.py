import json
from collections import Counter, defaultdict
from datetime import datetime
from itertools import groupby, pairwise

import numpy as np
import pytest
from scipy.stats import binomtest, chisquare

from dicewatch.errors import DicewatchError
from dicewatch.simulation.plots import PLOTS
from dicewatch.simulation.real_floor import RealFloor
from dicewatch.simulation.truth import RealTruth

DAYS = 11
HONEST_TABLES = ["T9", "T10"]


def seconds(time):
    return datetime.fromisoformat(time).timestamp()


@pytest.fixture(scope="module")
def played():
    """Each table's events, and the truth."""
    floor = RealFloor(seed=1, tables=10)
    truth = RealTruth(floor.plots)
    tables, spells = defaultdict(list), []
    for throws in floor.batches(seconds=DAYS * 86_400):
        for event in map(json.loads, throws.payloads()):
            tables[event["table_id"]].append(event)
        spells += truth.add(throws)
    return tables, spells + truth.finish()


def spells_of(played, kind):
    """Each spell of a plot, with its events."""
    tables, spells = played
    return [(s, tables[s.table_id][s.first_seq - 1 : s.last_seq]) for s in spells if s.kind == kind]


def throws_of(played, kind):
    return [event["faces"] for _, events in spells_of(played, kind) for event in events]


def hands(events):
    """Cut at the seven-outs."""
    hand, point = [], 0
    for event in events:
        hand.append(event)
        total = sum(event["faces"])
        if point and total == 7:
            yield hand
            hand, point = [], 0
        elif point == total:
            point = 0
        elif not point and total in (4, 5, 6, 8, 9, 10):
            point = total


def test_the_seed_alone_decides_the_throws_however_they_are_batched():
    [whole] = RealFloor(seed=1).batches(seconds=7200)
    floor = RealFloor(seed=1)
    parts = [*floor.batches(rolls=1), *floor.batches(rolls=999), *floor.batches(seconds=7200)]
    assert [payload for part in parts for payload in part.payloads()] == whole.payloads()
    assert np.all(np.diff(whole.times) >= 0)
    assert next(RealFloor(seed=2).batches(seconds=7200)).payloads() != whole.payloads()


def test_payloads_and_columns_tell_the_same():
    [throws] = RealFloor().batches(rolls=500)
    events = throws.events()
    for row, event in enumerate(map(json.loads, throws.payloads())):
        assert events.gamblers.text(row) == (event["gambler_id"] or f"table:{event['table_id']}")
        assert events.tables.text(row) == event["table_id"]
        assert [face + 1 for face in events.faces[row]] == event["faces"]


def test_craps_goes_by_its_rules_and_at_its_pace(played):
    tables, _ = played
    every_hand = [hand for table in HONEST_TABLES for hand in hands(tables[table])]
    assert all(len({event["gambler_id"] for event in hand}) == 1 for hand in every_hand)
    assert np.mean([len(hand) for hand in every_hand]) == pytest.approx(1671 / 196, rel=0.03)
    assert len(tables["T9"]) / (24 * DAYS) == pytest.approx(100, rel=0.02)
    assert np.mean([hand[0]["gambler_id"] is None for hand in every_hand]) == pytest.approx(0.4, abs=0.04)

    last_seen, waits = {}, []
    for hand in hands(tables["T9"]):
        if (gambler := hand[0]["gambler_id"]) in last_seen and gambler:
            waits.append((seconds(hand[0]["ts"]) - last_seen[gambler]) / 60)
        last_seen[gambler] = seconds(hand[-1]["ts"])
    assert 30 < np.median(waits) < 60
    assert max(waits) > 24 * 60


def test_nobody_throws_at_two_tables_at_once(played):
    tables, _ = played
    stays = defaultdict(list)
    for table in HONEST_TABLES:
        for hand in hands(tables[table]):
            stays[hand[0]["gambler_id"]].append((hand[0]["ts"], hand[-1]["ts"], table))
    steps = [step for gambler, own in stays.items() if gambler for step in pairwise(sorted(own))]
    assert all(before[1] < after[0] for before, after in steps)
    assert any(before[2] != after[2] for before, after in steps)


def test_a_machine_throws_three_dice_a_minute_for_nobody(played):
    events = played[0]["M2"]
    assert len(events) == DAYS * 24 * 60
    assert {(event["gambler_id"], len(event["faces"])) for event in events} == {(None, 3)}


def test_every_throw_outside_the_truth_is_fair(played):
    tables, spells = played
    crooked = {(s.table_id, seq) for s in spells for seq in range(s.first_seq, s.last_seq + 1)}
    for table, events in tables.items():
        outcomes = Counter(tuple(e["faces"][:2]) for e in events if (table, e["seq"]) not in crooked)
        assert len(outcomes) == 36
        assert chisquare(list(outcomes.values())).pvalue > 1e-4


def test_the_truth_gives_each_spells_times_and_cheat(played):
    assert {spell.kind for spell in played[1]} == set(PLOTS)
    for kind in PLOTS:
        for spell, events in spells_of(played, kind):
            assert (spell.start, spell.end) == (events[0]["ts"], events[-1]["ts"])
            if kind in ("pair", "one-die", "slide", "team", "unrated"):
                assert {event["gambler_id"] for event in events} == {spell.gambler_id}
                assert (spell.gambler_id is None) == (kind == "unrated")
            else:
                assert spell.gambler_id is None


def test_each_cheat_throws_their_own_dice(played):
    assert all(sum(throw) % 2 for throw in throws_of(played, "pair"))
    assert {throw[0] for throw in throws_of(played, "pair")} == {1, 2, 3, 4, 5, 6}
    assert all(max(throw) >= 4 for throw in throws_of(played, "one-die"))
    assert all(6 in throw for throw in throws_of(played, "slide"))
    assert {face for throw in throws_of(played, "team") for face in throw} == {4, 5, 6}
    assert {face for throw in throws_of(played, "unrated") for face in throw} == {1, 3, 5}
    team = spells_of(played, "team")
    assert len({spell.gambler_id for spell, _ in team}) == 3
    assert {len(events) for _, events in team} == {8}
    assert 20 < len(throws_of(played, "pair")) / DAYS < 60


def test_each_fault_shows_for_its_shifts(played):
    def is_share(kind, face, share):
        faces = [each for throw in throws_of(played, kind) for each in throw]
        return binomtest(faces.count(face), len(faces), share).pvalue > 1e-3

    assert is_share("misread", 2, 0)
    assert is_share("misread", 3, 1 / 3)
    assert is_share("house-dice", 5, 0.3)
    assert is_share("machine", 1, 0.3)
    for _, events in spells_of(played, "stuck"):
        assert len(list(groupby(event["faces"] for event in events))) == 1 < len(events)
    (first, _), (second, _) = spells_of(played, "machine")
    assert seconds(second.start) - seconds(first.start) == 10 * 86_400
    assert seconds(first.end) - seconds(first.start) == 8 * 3600 - 60


def test_every_plot_needs_a_table():
    with pytest.raises(DicewatchError, match="tables should be at least 8"):
        RealFloor(tables=7)
