import json
import math
from collections import defaultdict
from dataclasses import fields
from itertools import groupby

import numpy as np
import pytest
from scipy.stats import chisquare

from dicewatch.errors import DicewatchError
from dicewatch.simulation.cheats import CHEATS
from dicewatch.simulation.floor import OPENING_TIME, Floor
from dicewatch.simulation.throws import HONEST, Throws, gambler_id
from dicewatch.simulation.truth import Truth


@pytest.fixture(scope="module")
def night():
    return Floor(seed=3, tables=6, gamblers=20, swappers=len(CHEATS)).throw(300_000)


def test_the_seed_alone_decides_the_throws_however_they_are_batched():
    whole = Floor(seed=1).throw(5000)
    floor = Floor(seed=1)
    parts = [floor.throw(count) for count in (1, 0, 999, 4000)]
    for column in fields(Throws):
        joined = np.concatenate([getattr(part, column.name) for part in parts])
        np.testing.assert_array_equal(joined, getattr(whole, column.name))
    assert not np.array_equal(Floor(seed=2).throw(5000).faces, whole.faces)


def test_batches_round_up_to_a_whole_throw():
    assert sum(throws.faces.size for throws in Floor(dice=3).batches(250_000)) == 250_002


def test_fair_dice_are_fair_and_independent(night):
    fair = night.faces[~night.crooked.any(axis=1)]
    assert chisquare(np.bincount(fair[:, 0] * 6 + fair[:, 1], minlength=36)).pvalue > 0.001
    assert not night.crooked[night.cheats == HONEST].any()


@pytest.mark.parametrize("index", range(len(CHEATS)), ids=[cheat.kind for cheat in CHEATS])
def test_each_cheat_rolls_and_swaps_as_declared(night, index):
    cheat, own = CHEATS[index], night.cheats == index
    faces, crooked = night.faces[own].ravel(), night.crooked[own].ravel()
    assert np.bincount(faces[crooked], minlength=6) / crooked.sum() == pytest.approx(cheat.chances, abs=0.015)
    assert all(cheat.chances[face] for face in set(faces[crooked]))
    assert (~crooked[1:])[crooked[:-1]].mean() == pytest.approx(cheat.swap_out, rel=0.2)
    if cheat.swap_out:
        assert crooked[1:][~crooked[:-1]].mean() == pytest.approx(cheat.swap_in, rel=0.2)


def test_gamblers_come_move_and_leave(night):
    tables, gone, rolls = defaultdict(set), set(), defaultdict(int)
    columns = night.gamblers, night.tables, night.first_rolls, night.leaves
    for gambler, table, first_roll, leaves in zip(*(column.tolist() for column in columns), strict=True):
        assert gambler not in gone
        assert first_roll == rolls[gambler]
        rolls[gambler] += 2
        tables[gambler].add(table)
        if leaves:
            gone.add(gambler)
        assert len(rolls) - len(gone) <= 20
    assert night.faces.size / len(gone) == pytest.approx(1500, rel=0.15)
    assert sum(len(seen) > 1 for seen in tables.values()) > len(tables) / 2


def test_a_floor_can_stand_still():
    throws = Floor(tables=3, gamblers=10, visit_rolls=math.inf, move=0).throw(20_000)
    assert len(set(zip(throws.gamblers, throws.tables, strict=True))) == len(set(throws.gamblers)) == 10


def test_tables_without_gamblers_stay_shut():
    assert set(Floor(tables=8, gamblers=3).throw(1000).tables) == {0, 1, 2}


def test_each_table_counts_its_events_and_time_passes_at_the_rate(night):
    for table in range(6):
        seqs = night.seqs[night.tables == table]
        np.testing.assert_array_equal(seqs, np.arange(1, len(seqs) + 1))
    np.testing.assert_array_equal(night.times, OPENING_TIME + 10 * np.arange(len(night)))


@pytest.mark.parametrize("dice", [1, 2])
def test_payloads_and_columns_tell_the_same(dice):
    throws = Floor(dice=dice).throw(500)
    events = throws.events()
    assert json.loads(throws.payloads()[0])["ts"] == "2026-01-01T18:00:00.000Z"
    for row, payload in enumerate(throws.payloads(iso_times=False)):
        faces = [face + 1 for face in events.faces[row]]
        assert json.loads(payload) == {
            "table_id": events.tables.text(row),
            "gambler_id": events.gamblers.text(row),
            "ts": events.times[row],
            "seq": events.seqs[row],
        } | ({"face": faces[0]} if dice == 1 else {"faces": faces})


def test_the_truth_is_every_run_of_crooked_rolls():
    floor = Floor(seed=5, swappers=7, visit_rolls=200)
    truth, stretches, dice = Truth(floor.cheats), [], defaultdict(list)
    for _ in range(50):
        throws = floor.throw(333)
        stretches += truth.add(throws)
        for gambler, crooked in zip(throws.gamblers, throws.crooked, strict=True):
            dice[gambler_id(gambler)].extend(crooked)
    still_open = truth.finish()
    expected = []
    for gambler, flags in dice.items():
        for crooked, run in groupby(range(len(flags)), flags.__getitem__):
            rolls = list(run)
            if crooked:
                expected.append((gambler, rolls[0], rolls[-1]))
    assert sorted((s.gambler_id, s.first_roll, s.last_roll) for s in stretches + still_open) == sorted(
        expected
    )
    assert {stretch.kind for stretch in stretches} == {cheat.kind for cheat in CHEATS}
    assert 0 < len(still_open) <= 7


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("seed", -1),
        ("tables", 0),
        ("gamblers", 10**12),
        ("swappers", 33),
        ("dice", 101),
        ("move", 1.5),
        ("rate", 0),
        ("rate", math.nan),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(DicewatchError, match=f"^{name} should be"):
        Floor(**{name: value})
