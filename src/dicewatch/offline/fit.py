"""Transitions fitted to a floor on which most gamblers are honest.

Pooling all rolls would fit the honest majority and blind the decoder. So the floor is a mixture: an unknown
share of gamblers follow the model, and the rest roll fair dice. EM counts each gambler's expected transitions
by the chance that this one swaps, on top of a prior at the configured model. Whoever throws other
dice than the model's is left out, by the chance of that.
"""

import math
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dicewatch.compiling import THREADS
from dicewatch.detection.model import Model
from dicewatch.detection.refit.counting import MOST_INFLUENCE, SWAPPERS
from dicewatch.detection.refit.estimate import GATE_OPENS, PRIOR_COUNTS
from dicewatch.detection.refit.other_dice import best_dice, habits
from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Events, Ragged
from dicewatch.markov.arrays import Floats
from dicewatch.markov.estimation import expected_counts, normalize_rows
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.sequences import Visits, gather_visits
from dicewatch.offline.threads import ahead
from dicewatch.wording import counted

TOLERANCE = 1e-4
"""EM ends when a step changes no log of a probability by more."""

_MOST_ROUNDS = 60
_PIECE_ROLLS = 1 << 19
_DIGITS = 4


class FloorFit(NamedTuple):
    model: Model
    """The configured one unless `moved`."""
    moved: bool
    converged: bool
    gamblers: int
    swappers: float
    """Their expected number."""

    def verdict(self, rolls: int) -> str:
        floor = f"{counted(rolls, 'roll')} by {counted(self.gamblers, 'gambler')}"
        if not self.moved:
            return f"{floor} show no clear sign of swapping, so this is the configured model, unchanged"
        doubt = "" if self.converged else "; the estimate had not settled when the fit stopped"
        return f"fitted to {floor}, with swapping by about {self.swappers:,.0f} of them{doubt}"


class _Step(NamedTuple):
    """What is known at one transition matrix."""

    transition: Floats
    following: Floats
    score: float
    """Log likelihood against an honest floor, less the prior's penalty."""
    share: float

    @property
    def change(self) -> Floats:
        return _logs(self.following) - _logs(self.transition)


def fit(file: RollFile, rules: Rules) -> FloorFit:
    visits = file.process(
        "reading", lambda batches: gather_visits(ahead(map(_unexcused, batches)), rules.visit_gap_ms)
    )
    return fit_visits(visits, rules.model, lambda: file.progress.show("fitting"))


def _unexcused(events: Events) -> Events:
    return events.take(np.flatnonzero(events.excused == 0)) if events.excused.any() else events


def fit_visits(visits: Visits, configured: Model, on_step: Callable[[], None] = lambda: None) -> FloorFit:
    with ThreadPoolExecutor(THREADS) as pool:
        floor = _Population(
            visits, configured, pool if len(visits.faces.data) > _PIECE_ROLLS else None, on_step
        )
        step = floor.step(np.array(configured.transition))
        for _ in range(_MOST_ROUNDS):
            if converged := bool(np.abs(step.change).max() < TOLERANCE):
                break
            step = _leap(floor, step)
    # Each free parameter gains an honest floor half a unit, on average.
    free = np.count_nonzero(configured.transition) - len(configured.states) + 1
    if step.score <= GATE_OPENS + free / 2:
        return FloorFit(configured, False, True, floor.n_gamblers, 0.0)
    rows = [_rounded(row) for row in step.following.tolist()]
    return FloorFit(
        replace(configured, transition=rows), True, converged, floor.n_gamblers, step.share * floor.n_gamblers
    )


def _leap(floor: _Population, first: _Step) -> _Step:
    """Plain EM crawls here, so extrapolate from two of its steps (SQUAREM), and keep that if it is better."""
    second = floor.step(first.following)
    bend = second.change - first.change
    length = min(math.sqrt((first.change**2).sum() / max((bend**2).sum(), 1e-300)), 100.0)
    if length <= 1 or np.abs(second.change).max() < TOLERANCE:
        return second
    logs = _logs(first.transition) + (2 * length * first.change + length**2 * bend).clip(-2, 2)
    third = floor.step(normalize_rows(np.exp(logs) * (first.transition > 0)))
    return floor.step((third if third.score >= second.score else second).following)


class _Population:
    def __init__(
        self, visits: Visits, configured: Model, pool: Executor | None, on_step: Callable[[], None]
    ) -> None:
        self._configured, self._owners, self._on_step = configured, visits.owners, on_step
        self._map = pool.map if pool else map
        faces = visits.faces
        cuts = np.unique(faces.offsets.searchsorted(np.arange(0, len(faces.data), _PIECE_ROLLS)))
        self._pieces = [faces.slice(a, b) for a, b in pairwise([*cuts.tolist(), len(faces)]) if a < b]
        self._prior = PRIOR_COUNTS * np.array(configured.transition)
        # Against fair dice, so that a visit's likelihood comes out as the ratio.
        self._ratios = np.array(configured.emission) / configured.emission[0]
        self._influence = np.minimum(MOST_INFLUENCE / np.bincount(visits.owners, faces.lengths()), 1)
        self.n_gamblers = len(self._influence)
        by_habit = [self._counted(habit)[0] for habit in habits(configured.transition)]
        not_other = np.logaddexp(np.max(by_habit, axis=0), math.log(1 / SWAPPERS - 1))
        other = best_dice(faces.data, faces.offsets, visits.owners, np.array(configured.emission[0]))
        self._influence *= np.exp(not_other - np.logaddexp(not_other, other))

    def _counted(self, transition: Floats) -> tuple[Floats, Floats]:
        """Each gambler's log likelihood ratio, and each visit's expected transitions."""

        def count(piece: Ragged) -> tuple[Floats, Floats]:
            highest = self._ratios.max()  # forward-backward guards against underflow only
            logs, counts = expected_counts(
                self._configured.start, transition, self._ratios / highest, piece.data, piece.offsets
            )
            return logs + piece.lengths() * math.log(highest), counts

        self._on_step()
        by_visit, counts = map(np.concatenate, zip(*self._map(count, self._pieces), strict=True))
        return np.asarray(np.bincount(self._owners, by_visit), np.float64), counts

    def step(self, transition: Floats) -> _Step:
        log_ratios, counts = self._counted(transition)
        share = _best_share(log_ratios, self._influence)
        log_swaps = math.log(share) + log_ratios
        log_mixed = np.logaddexp(log_swaps, math.log1p(-share))
        weights = self._influence * np.exp(log_swaps - log_mixed)
        following = normalize_rows(np.einsum("v,vij->ij", weights[self._owners], counts) + self._prior)
        penalty = self._prior * (_logs(self._prior / PRIOR_COUNTS) - _logs(transition))
        return _Step(transition, following, float((self._influence * log_mixed).sum() - penalty.sum()), share)


def _best_share(log_ratios: Floats, influence: Floats) -> float:
    """The likeliest share of swappers, strictly between 0 and 1. The likelihood is concave in it."""
    excess = np.expm1(log_ratios.clip(max=100))
    low, high = 0.0, 1.0
    for _ in range(30):
        share = (low + high) / 2
        low, high = (share, high) if (influence * excess / (1 + share * excess)).sum() > 0 else (low, share)
    return (low + high) / 2


def _logs(probabilities: Floats) -> Floats:
    """A transition that the model rules out stays so, and counts as 0."""
    return np.log(np.where(probabilities > 0, probabilities, 1))


def _rounded(row: list[float]) -> list[float]:
    """Short enough to read, with a sum of 1."""
    rounded = [float(f"{entry:.{_DIGITS}g}") for entry in row]
    largest = row.index(max(row))
    rounded[largest] = round(1 - math.fsum(rounded) + rounded[largest], 12)
    return rounded
