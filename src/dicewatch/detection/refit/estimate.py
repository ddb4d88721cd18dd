"""The transition matrix, refitted online from the detectors' expected counts."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from dicewatch.detection.model import Model
from dicewatch.events.messages import Matrix
from dicewatch.markov.estimation import normalize_rows

GATE_OPENS = math.log(1e6)
_GATE_CAP = 4 * GATE_OPENS  # so that it shuts again once the swappers have left
PRIOR_COUNTS = 200.0  # a row
_HALF_LIFE_ROLLS = 1e6


class Counts(Struct, frozen=True):
    """What one detector saw since its last report."""

    transitions: Matrix
    """Expected, and weighted by the chance that their gambler swaps."""
    rolls: int
    gate_gain: float
    """Log likelihood ratio of "some gamblers swap" against "none does"."""


class Refit(Struct, frozen=True):
    configured: Model
    model: Model
    counts: Matrix
    gate: float
    """A CUSUM of the reports' gains. The model moves only while it is open."""

    @classmethod
    def begin(cls, configured: Model) -> Refit:
        return cls(configured, configured, np.zeros_like(configured.transition, float).tolist(), 0.0)

    @property
    def gate_open(self) -> bool:
        return self.gate > GATE_OPENS

    def updated(self, reports: list[Counts]) -> Refit:
        # A report from before the number of states was changed says nothing about this model.
        reports = [report for report in reports if len(report.transitions) == len(self.counts)]
        if not any(report.rolls for report in reports):
            return self
        counts = np.array(self.counts) * 0.5 ** (sum(report.rolls for report in reports) / _HALF_LIFE_ROLLS)
        counts += np.sum([report.transitions for report in reports], axis=0)
        gate = self.gate + math.fsum(report.gate_gain for report in reports)
        refit = replace(self, counts=counts.tolist(), gate=min(max(gate, 0.0), _GATE_CAP))
        if not refit.gate_open:
            return refit
        configured = np.array(self.configured.transition)
        transition = normalize_rows(counts * (configured > 0) + PRIOR_COUNTS * configured)
        return replace(refit, model=replace(self.configured, transition=transition.tolist()))
