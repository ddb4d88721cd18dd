import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from dicewatch.fairness import Tally, chi_square_tail

D6 = [1 / 6] * 6


def judged(dice, chances=D6, first_face=1, tables=1):
    tally = Tally(chances, first_face)
    tally.add(np.array(dice, np.uint8))
    return tally.fairness(tables)


@pytest.mark.parametrize("freedom", [1, 2, 5, 10, 15, 254, 2001])
def test_the_tail_is_scipys(freedom):
    for statistic in (0, 1e-9, 0.3, freedom, 1.3 * freedom, 2 * freedom + 300, 1e7):
        assert chi_square_tail(statistic, freedom) == pytest.approx(
            stats.chi2.sf(statistic, freedom), rel=1e-9, abs=1e-300
        )


@pytest.mark.parametrize("size", [2, 3])
def test_each_comparison_is_scipys_on_every_outcome_listed(size):
    chances = [0.1, 0.2, 0.3, 0.4]
    dice = np.random.default_rng(size).choice(4, (20_000, size), p=chances)
    outcomes = {
        throw: np.prod([chances[face] for face in throw])
        for throw in itertools.product(range(4), repeat=size)
    }
    faces, totals, doubles = judged(dice, chances, first_face=5).comparisons
    assert faces.labels == ["5", "6", "7", "8"]
    assert faces.p_value == pytest.approx(
        stats.chisquare(np.bincount(dice.ravel()), dice.size * np.array(chances)).pvalue
    )
    for comparison, label in (
        (totals, lambda throw: str(sum(throw) + 5 * size)),
        (doubles, lambda throw: "double" if len(set(throw)) < size else "other"),
    ):
        seen = Counter(map(label, dice.tolist()))
        expected = [
            len(dice) * sum(chance for throw, chance in outcomes.items() if label(throw) == name)
            for name in comparison.labels
        ]
        assert comparison.seen == [seen[name] for name in comparison.labels]
        assert comparison.expected == pytest.approx(expected)
        assert comparison.p_value == pytest.approx(stats.chisquare(comparison.seen, expected).pvalue)


def test_rare_totals_are_pooled():
    totals = judged(np.random.default_rng(0).integers(6, size=(144, 2))).comparisons[1]
    cells = [[2, 3], [4], [5], [6], [7], [8], [9], [10], [11, 12]]
    seen = [sum(totals.seen[total - 2] for total in cell) for cell in cells]
    assert totals.p_value == pytest.approx(stats.chisquare(seen, [12, 12, 16, 20, 24, 20, 16, 12, 12]).pvalue)


@pytest.mark.parametrize(("throws", "size"), [(30, 2), (100, 2), (60, 3)])
def test_fair_dice_get_small_p_values_no_more_often_than_they_say(throws, size):
    trials = np.random.default_rng(throws).integers(6, size=(2000, throws, size))
    p_values = np.array([judged(dice).p_value for dice in trials])
    for level in (0.05, 0.005):
        assert np.sum(p_values <= level) <= stats.binom.ppf(0.999, len(trials), level)


def test_a_pair_with_even_faces_shows_in_the_totals():
    result = judged([(odd, even) for odd in (0, 2, 4) for even in (1, 3, 5)] * 12)
    assert result.comparisons[0].p_value == pytest.approx(1)
    assert result.verdict == "uneven"
    assert "totals of 2 dice and doubles" in result.summary


def test_tables_side_by_side_share_the_level():
    dice = np.repeat(np.arange(6), [91, 91, 91, 91, 91, 145])[:, None]
    assert [judged(dice, tables=tables).headline for tables in (1, 100)] == ["Uneven", "Inconclusive"]


def test_a_few_throws_get_no_verdict():
    assert judged([[5, 5]] * 5).verdict == Tally(D6).fairness().verdict == "too few"


def test_counted_throws_of_mixed_sizes_are_the_same_as_rows():
    pairs = np.random.default_rng(1).integers(6, size=(500, 2), dtype=np.uint8)
    by_row = Tally(D6)
    by_row.add(pairs)
    by_row.add(np.array([[1, 2, 3]] * 4))
    counted = Counter(map(bytes, pairs)) | Counter({b"\1\2\3": 4, b"": 9})
    assert Tally(D6).add_counted(counted).fairness() == by_row.fairness()
    assert (by_row.fairness().throws, by_row.fairness().rolls) == (504, 1012)
