"""Who shows a table's bias: one thrower, some, or all."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dicewatch.detection.evidence.arrays import Records
from dicewatch.detection.evidence.mixture import Mixture
from dicewatch.detection.tables.arrays import NO_OUTCOME
from dicewatch.markov.arrays import Floats, Integers

_FAINTLY, _CLEARLY, _SURELY = 1.5, 3.0, 3.75  # standard deviations
_MOST_SUSPECTS = 3
_THROWS_TO_TELL = 3
_TEAM, _ENOUGH_THROWERS = 3, 5
_STUCK_THROWS = 10
# How far the throwers may differ, in standard deviations of chi-square: to begin excusing, to go on, and
# for one of them to be throwing something else.
_ALIKE, _STILL_ALIKE, _APART = 3.0, 6.0, 5.5


class Showing(NamedTuple):
    """By thrower, in the order of their first throws: how far their throws lean the way of a bias."""

    throwers: Integers
    throws: Integers
    rolls: Integers
    excess: Floats
    """The sum of the bias's ratios over what fair dice would give."""
    variance: Floats
    """Of that sum, on fair dice."""

    @property
    def scores(self) -> Floats:
        return np.asarray(self.excess / np.sqrt(np.maximum(self.variance, 1e-9)))


class Verdict(NamedTuple):
    alike: bool
    """Nothing tells the throwers apart, so far."""
    shared: bool
    """And enough of them have thrown to tell a faulty table from a team."""


class Inquiry:
    """A stretch of one table's log, scored for one bias."""

    def __init__(self, throws: Records, mixture: Mixture, ratios: Floats, whole_throws: bool) -> None:
        self._throws, self._mixture = throws, mixture
        # A row for each die, of as many as any throw has: numpy is slow along a short last axis.
        self._thrown = np.arange(throws["n_dice"].max(initial=0))[:, None] < throws["n_dice"]
        self._faces = throws["faces"].T[: len(self._thrown)].astype(np.int64, order="C")
        if whole_throws:
            of_three = mixture.throws.cell_of >= mixture.throws.first_cells[1]
            variances = np.bincount(2 + of_three, (ratios - 1) ** 2 / mixture.throws.inverse_fair)
            self._excess = np.where(throws["outcome"] == NO_OUTCOME, 0, ratios[throws["outcome"]] - 1)
            self._variance = variances[throws["n_dice"]]
        else:
            self._excess = ((ratios - 1)[self._faces] * self._thrown).sum(axis=0)
            self._variance = throws["n_dice"] * ((ratios - 1) ** 2 / mixture.rolls.inverse_fair).sum()
        codes, firsts, inverse = np.unique(throws["thrower"], return_index=True, return_inverse=True)
        order = np.argsort(firsts)  # codes are no part of the state, so nothing may depend on their order
        self._owners, self._throwers = np.argsort(order)[inverse], codes[order]

    def showing(self) -> Showing:
        rolls, excess, variance = (
            self._sums(values) for values in (self._throws["n_dice"], self._excess, self._variance)
        )
        return Showing(self._throwers, np.bincount(self._owners), rolls.astype(np.int64), excess, variance)

    def suspects(self) -> list[int]:
        """Those who might account for the bias alone, likeliest first."""
        scores = self.showing().scores
        order = np.argsort(-scores, kind="stable")[:_MOST_SUSPECTS]
        suspects: list[int] = self._throwers[order[scores[order] >= _CLEARLY]].tolist()
        return suspects

    def verdict(self, unrated: int, was_alike: bool) -> Verdict:
        """The bias must show in all throwers about equally, even in the half who show it least."""
        showing = self.showing()
        ordinary = ~self._apart & (showing.variance > 0)
        excess, variance = showing.excess[ordinary], showing.variance[ordinary]
        if len(excess) < 2:
            return Verdict(False, False)
        least = np.argsort(excess / variance, kind="stable")[: len(excess) // 2]
        beyond_a_team = np.argsort(showing.scores[ordinary], kind="stable")[: max(len(excess) - _TEAM, 1)]
        in_the_least = min(
            excess[some].sum() / math.sqrt(variance[some].sum()) for some in (least, beyond_a_team)
        )
        lean, theirs = excess.sum() / variance.sum(), ordinary[self._owners]
        spread = ((self._excess - lean * self._variance)[theirs] ** 2).sum() / variance.sum()
        chi_square = ((excess - lean * variance) ** 2 / variance).sum() / max(spread, 0.05)
        if in_the_least < (0 if was_alike else _FAINTLY) or chi_square > _limit(
            len(excess) - 1, _STILL_ALIKE if was_alike else _ALIKE
        ):
            return Verdict(False, False)
        turns = np.bincount(self._owners[np.diff(self._owners, prepend=-1) != 0])
        dice_came_round = (turns[ordinary & (self._throwers != unrated)] > 1).any()
        told = np.count_nonzero(showing.throws[ordinary] >= _THROWS_TO_TELL)
        return Verdict(True, bool(in_the_least >= _SURELY and (dice_came_round or told >= _ENOUGH_THROWERS)))

    def is_stuck(self) -> bool:
        """Whether the latest throws, by more than one thrower, all read the same. No team could do that."""
        throws = self._throws[-_STUCK_THROWS:]
        same = len(throws) == _STUCK_THROWS and (throws["outcome"] == throws["outcome"][0]).all()
        _, counts = np.unique(throws["thrower"], return_counts=True)
        return bool(
            same and throws["outcome"][0] != NO_OUTCOME and counts.max() <= _STUCK_THROWS - _THROWS_TO_TELL
        )

    def apart(self) -> list[int]:
        throwers: list[int] = self._throwers[self._apart].tolist()
        return throwers

    def _sums(self, values: Floats) -> Floats:
        return np.bincount(self._owners, values, len(self._throwers)).astype(np.float64)

    @cached_property
    def _apart(self) -> np.ndarray:
        """Whose throws are neither fair nor like the others': a cheat at a faulty table."""
        throws, owners = self._throws, np.broadcast_to(self._owners, self._thrown.shape)
        apart = self._differ(
            owners[self._thrown], self._faces[self._thrown], 1 / self._mixture.rolls.inverse_fair
        )
        pairs = (throws["n_dice"] == 2) & (throws["outcome"] != NO_OUTCOME)
        if pairs.any():
            members = self._mixture.throws
            fair = 1 / members.inverse_fair_of_cell[: members.first_cells[1]]
            apart |= self._differ(self._owners[pairs], members.cell_of[throws["outcome"][pairs]], fair)
        return apart

    def _differ(self, owners: Integers, cells: Integers, fair: Floats) -> np.ndarray:
        """By G-tests of each thrower's counts: against fair dice, everybody else's, and blends of the two."""
        own = np.bincount(owners * len(fair) + cells, minlength=len(self._throwers) * len(fair)).reshape(
            -1, len(fair)
        )
        others = own.sum(axis=0) - own + fair
        n_others = others.sum(axis=1, keepdims=True)
        # The others' counts are a sample too.
        limit = _limit(len(fair) - 1, _APART) * (1 + own.sum(axis=1) / n_others[:, 0])
        differs = np.ones(len(own), bool)
        for part in (0, 1, 0.5, 0.25, 0.75):
            differs &= _g(own, part * others / n_others + (1 - part) * fair) > limit
            if not differs.any():
                break
        return differs


def _g(counts: Integers, chances: Floats) -> Floats:
    expected = np.maximum(counts.sum(axis=1, keepdims=True) * chances, 1e-300)
    return np.asarray(2 * (counts * np.log(np.maximum(counts, 1) / expected)).sum(axis=1))


def _limit(degrees: int, deviations: float) -> float:
    return degrees + deviations * math.sqrt(2 * degrees)
