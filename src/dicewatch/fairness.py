"""A table's faces, totals and doubles against those of fair dice, by Pearson's chi-square test.

The test is for a period that was chosen without looking at its rolls. Alerts do not use it: they look after
every roll, and a p-value does not survive that.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Literal, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from dicewatch.wording import listed

LEVEL = 0.001
"""The chance that fair dice are called uneven."""

_INCONCLUSIVE_BELOW = 0.01
_LEAST_EXPECTED = 10  # in a cell; with fewer, the chi-square curve understates small p-values
_MOST_DICE_WITH_DOUBLES = 3

Counts = NDArray[np.int64]
Chances = NDArray[np.float64]
Verdict = Literal["even", "uneven", "too few"]


class Comparison(Struct, frozen=True):
    title: str
    labels: list[str]
    seen: list[int]
    expected: list[float]
    chi_square: float
    """Over cells, in which rare neighbours are pooled."""
    degrees_of_freedom: int
    p_value: float | None
    """None with too few throws for a test."""


class Fairness(Struct, frozen=True):
    throws: int
    rolls: int
    comparisons: list[Comparison]
    """Faces; then, for the commonest size of throw, totals and doubles."""
    p_value: float | None
    """The least of theirs, times their number (Bonferroni)."""
    verdict: Verdict
    headline: str
    summary: str


class Tally:
    """Counts throws. `chances` are the fair die's, and `first_face` is the number on its first face."""

    def __init__(self, chances: Sequence[float], first_face: int = 1) -> None:
        self._chances = np.array(chances, np.float64)
        self._first_face = first_face
        self._faces = np.zeros(len(chances), np.int64)
        self._totals: dict[int, Counts] = {}  # by the number of dice, as the doubles are
        self._doubles: dict[int, int] = defaultdict(int)

    def add(self, dice: NDArray[np.integer], repeats: Counts | None = None) -> None:
        """A row a throw and a column a die, faces counted from 0. `repeats` is how often each row was thrown."""
        throws, size = dice.shape
        if not dice.size:
            return
        repeats = np.ones(throws, np.int64) if repeats is None else repeats
        totals = self._totals.setdefault(size, np.zeros(size * (len(self._faces) - 1) + 1, np.int64))
        np.add.at(self._faces, dice.ravel(), repeats.repeat(size))
        np.add.at(totals, dice.sum(axis=1, dtype=np.int64), repeats)
        if size <= _MOST_DICE_WITH_DOUBLES:
            self._doubles[size] += int(repeats[(dice == np.roll(dice, 1, axis=1)).any(axis=1)].sum())

    def add_counted(self, throws: Mapping[bytes, int]) -> Self:
        """Each distinct throw, a byte a die, with how often it was thrown."""
        for size in set(map(len, throws)):
            alike = {throw: count for throw, count in throws.items() if len(throw) == size}
            dice = np.frombuffer(b"".join(alike), np.uint8).reshape(len(alike), size)
            self.add(dice, np.array(list(alike.values()), np.int64))
        return self

    def fairness(self, tables: int = 1) -> Fairness:
        """Where several `tables` are judged side by side, they share `LEVEL`."""
        throws = {size: int(totals.sum()) for size, totals in sorted(self._totals.items())}
        comparisons = [_compare("Faces", _numbers(self._first_face, self._faces), self._faces, self._chances)]
        size = max(throws, key=throws.__getitem__, default=1)
        if size > 1:
            comparisons.append(self._compare_totals(size))
        if 1 < size <= min(_MOST_DICE_WITH_DOUBLES, len(self._faces)):
            comparisons.append(self._compare_doubles(size, throws[size]))
        tested = {each.title: each.p_value for each in comparisons if each.p_value is not None}
        p_value = min(1.0, min(tested.values()) * len(tested)) if tested else None
        uneven = [title for title, chance in tested.items() if chance * len(tested) < LEVEL / tables]
        verdict: Verdict = "uneven" if uneven else "even" if tested else "too few"
        rolls = int(self._faces.sum())
        return Fairness(sum(throws.values()), rolls, comparisons, p_value, verdict, *_words(uneven, p_value))

    def _compare_totals(self, size: int) -> Comparison:
        totals, chances = self._totals[size], reduce(np.convolve, [self._chances] * size)
        return _compare(f"Totals of {size} dice", _numbers(size * self._first_face, totals), totals, chances)

    def _compare_doubles(self, size: int, throws: int) -> Comparison:
        """A double is a throw in which any two dice match."""
        two, three = (float(np.sum(self._chances**power)) for power in (2, 3))
        chance = two if size == 2 else 3 * two - 2 * three
        seen = np.array([self._doubles[size], throws - self._doubles[size]])
        return _compare("Doubles", ["double", "other"], seen, np.array([chance, 1 - chance]))


def chi_square_tail(statistic: float, degrees_of_freedom: int) -> float:
    """The chance of a statistic at least this large. With whole degrees of freedom it is a finite sum."""
    half = statistic / 2
    if half <= 0:
        return 1.0
    odd = degrees_of_freedom % 2
    powers = (step + odd / 2 for step in range(degrees_of_freedom // 2))
    terms = (math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(1.0, odd * math.erfc(math.sqrt(half)) + math.fsum(terms))


def format_p(p_value: float) -> str:
    """Far out, the chi-square curve is too rough for digits to mean much."""
    return (
        "p < 0.000001"
        if p_value < 1e-6
        else f"p = {np.format_float_positional(float(f'{p_value:.2g}'), trim='-')}"
    )


def _numbers(first: int, counts: Counts) -> list[str]:
    return [str(first + step) for step in range(len(counts))]


def _compare(title: str, labels: list[str], seen: Counts, chances: Chances) -> Comparison:
    expected = seen.sum() * chances
    starts = _cell_starts(expected)
    statistic, freedom, p_value = 0.0, len(starts) - 1, None
    if freedom:
        cells_seen, cells_expected = np.add.reduceat(seen, starts), np.add.reduceat(expected, starts)
        statistic = float(np.sum((cells_seen - cells_expected) ** 2 / cells_expected))
        p_value = chi_square_tail(statistic, freedom)
    return Comparison(title, labels, seen.tolist(), expected.tolist(), statistic, freedom, p_value)


def _cell_starts(expected: Chances) -> list[int]:
    """Pool neighbours until each cell expects enough. What is left over joins the last cell."""
    starts, held = [0], 0.0
    for index, count in enumerate(expected.tolist()):
        held += count
        if held >= _LEAST_EXPECTED - 1e-9:
            starts.append(index + 1)
            held = 0.0
    return starts[:-1] or [0]


def _words(uneven: list[str], p_value: float | None) -> tuple[str, str]:
    """The headline and the summary."""
    if p_value is None:
        return "Too few throws", "Too few throws for a test of fairness."
    chance = format_p(p_value)
    if uneven:
        return "Uneven", (
            f"The {listed(uneven).lower()} are further from fair dice than chance explains ({chance}). "
            "The test does not say whether a thrower, the dice or the reader is the cause."
        )
    if p_value < _INCONCLUSIVE_BELOW:
        return "Inconclusive", f"Inconclusive ({chance}): fair dice stray this far now and then."
    return "Consistent with fair dice", f"Consistent with fair dice ({chance})."
