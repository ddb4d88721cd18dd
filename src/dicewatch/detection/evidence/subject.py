"""One subject's evidence as Python reads it: the crooked dice that have most of it, and where it began."""

from typing import NamedTuple

import numpy as np

from dicewatch.detection.evidence.arrays import Evidence, Scratch
from dicewatch.detection.evidence.mixture import Mixture
from dicewatch.detection.evidence.roll_members import LEARNERS
from dicewatch.detection.evidence.statistic import DUST, weigh
from dicewatch.detection.evidence.throw_members import LEARNER_PRIOR
from dicewatch.markov.arrays import Floats

_RIVAL = 0.25  # of the strongest member's statistic


class Bias(NamedTuple):
    ratios: Floats
    """Chances over fair chances: by outcome if `whole_throws`, else by face."""
    whole_throws: bool
    swapped: bool
    member: int
    """Among the swapped members for whole throws, where it is one of them."""
    first_clip: int


class Subject(NamedTuple):
    """One row of evidence, in the order that kernels take it."""

    evidence: Evidence
    mixture: Mixture
    scratch: Scratch
    row: int

    @property
    def record(self) -> np.void:
        record: np.void = self.evidence.subjects[self.row]
        return record

    def bias(self) -> Bias:
        members = self.mixture.members
        weigh(*self)
        statistics = self.scratch.statistics[
            : members.end if self.record["last_outcome"] else members.swapped_throws
        ]
        member = int(statistics.argmax())
        rivals = np.flatnonzero(statistics >= _RIVAL * statistics[member])
        whole_throws = member >= members.swapped_throws
        return Bias(
            (self._throw_ratios(member) if whole_throws else self._roll_ratios(member)).astype(np.float64),
            whole_throws,
            members.swapped <= member < members.kept_throws,
            member - members.swapped_throws,
            int(self.evidence.since[self.row, rivals].min()),
        )

    def _roll_ratios(self, member: int) -> np.ndarray:
        rolls, members, learnt = self.mixture.rolls, self.mixture.members, self.evidence.roll_counts[self.row]
        if member < members.learners:
            return rolls.kept_ratios[:, member]
        if member < members.swapped:
            counts, prior = learnt[member - members.learners], LEARNERS[member - members.learners][1]
            return _learnt(counts[:-1], rolls.inverse_fair, prior)
        if member < members.configured:
            return rolls.swapped_ratios[:, member - members.swapped]
        loaded = rolls.configured_ratios[:, 1:].T
        return np.asarray(loaded[(np.log(np.maximum(loaded, DUST)) * learnt[-1, :-1]).sum(axis=1).argmax()])

    def _throw_ratios(self, member: int) -> np.ndarray:
        throws, members = self.mixture.throws, self.mixture.members
        if member < members.kept_throws:
            return throws.swapped_ratios[:, member - members.swapped_throws]
        if member < members.throw_learner:
            return throws.kept_ratios[:, member - members.kept_throws]
        if member == members.stuck:
            outcomes = np.arange(len(throws.inverse_fair))
            return np.where(outcomes == self.record["last_outcome"] - 1, throws.inverse_fair, 0.0)
        counts, inverse_fair = self.evidence.throw_counts[self.row], throws.inverse_fair_of_cell
        sizes = [slice(*throws.first_cells[size : size + 2]) for size in range(2)]
        by_cell: Floats = np.concatenate(
            [_learnt(counts[size], inverse_fair[size], LEARNER_PRIOR) for size in sizes]
        )
        return by_cell[throws.cell_of]


def _learnt(counts: Floats, inverse_fair: Floats, prior_a_cell: float) -> Floats:
    prior = prior_a_cell * len(counts)
    return np.asarray((counts * inverse_fair + prior) / (int(counts.sum()) + prior))
