"""A subject's evidence: the sum of a Shiryaev-Roberts statistic for each member of the mixture.

Each step adds a member's weight to its statistic and multiplies that by a ratio whose mean is at most 1 on
fair dice. The sum therefore gains at most the subject's share a roll, which bounds the rate of false alerts.
"""

import math
from typing import NamedTuple

import numpy as np

from dicewatch.compiling import borrowing, inlined
from dicewatch.detection.evidence.arrays import CROOKED_IN_HAND, FAIR_IN_HAND, Counts, Evidence, Scratch
from dicewatch.detection.evidence.lanes import Singles, from_half, lanes, sum_in_place, to_half
from dicewatch.detection.evidence.mixture import THROWS_PART, Mixture, Swaps
from dicewatch.detection.evidence.roll_members import LEARNERS, MAX_RATIO, N_LEARNERS, SHRINK, SWAP_CHANCE
from dicewatch.detection.evidence.throw_members import (
    LEARNER_MEMORY,
    LEARNER_PRIOR,
    LEARNER_WEIGHT,
    STUCK_SLIPS,
    STUCK_WEIGHT,
    outcome,
)
from dicewatch.markov.arrays import Bytes, Floats, Integers

MOST_LEARNT = 65_000.0
DUST = 1e-20  # smaller parts become 0, for arithmetic on denormal numbers is slow

_SWAP = np.float32(SWAP_CHANCE * SHRINK)
_KEEP = np.float32((1 - SWAP_CHANCE) * SHRINK)


class Throw(NamedTuple):
    """The dice `faces[first : first + n_dice]`, three at most."""

    faces: Bytes
    first: int
    n_dice: int
    begins_hand: bool


@borrowing
def add_throw(evidence: Evidence, mixture: Mixture, scratch: Scratch, row: int, throw: Throw) -> None:
    subject, growth = evidence.subjects[row], 1.0
    whole = throw.n_dice > 1 and len(mixture.throws.outcome_of) > 0
    share = mixture.share * (1 - THROWS_PART) if whole else mixture.share
    for die in range(throw.first, throw.first + throw.n_dice):
        growth *= max(_add_roll(evidence, mixture, scratch, row, int(throw.faces[die]), share), 1.0)
    if whole:
        growth = max(growth, _add_outcome(evidence, mixture, row, throw))
    subject["rolls"] += throw.n_dice
    # Summing the evidence costs more than updating it, so that waits until the sum might matter.
    subject["ceiling"] = min((np.float64(subject["ceiling"]) + throw.n_dice) * growth * 1.0001, 1e38)


@inlined
def _add_roll(
    evidence: Evidence, mixture: Mixture, scratch: Scratch, row: int, face: int, share: float
) -> float:
    """Returns the highest ratio that any member gave the face."""
    rolls, parts, single_share = mixture.rolls, evidence.by_roll[row], np.float32(share)
    n_faces, n_states = len(rolls.inverse_fair), len(scratch.states)

    ratios, weights = rolls.kept_ratios[face], rolls.kept_weights
    for member in lanes(len(ratios)):
        parts[member] = (parts[member] + weights[member] * single_share) * ratios[member]

    ratios, weights = rolls.swapped_ratios[face], rolls.swapped_weights
    fair, crooked = parts[mixture.members.swapped :], parts[mixture.members.configured :]
    for member in lanes(len(ratios)):
        in_play = fair[member] * _SWAP + crooked[member] * _KEEP + weights[member] * single_share
        fair[member] = fair[member] * _KEEP + crooked[member] * _SWAP
        crooked[member] = in_play * ratios[member]

    configured = parts[len(parts) - n_states :]
    for state in range(n_states):
        part = rolls.configured_weights[state] * share
        for earlier in range(n_states):
            part += configured[earlier] * rolls.configured_transition[earlier, state]
        scratch.states[state] = part * rolls.configured_ratios[face, state]
    for state in range(n_states):
        configured[state] = scratch.states[state] if scratch.states[state] > DUST else 0.0

    highest: float = rolls.highest_ratio[face]
    learners = parts[mixture.members.learners :]
    for learner in range(N_LEARNERS):
        weight, prior, memory = LEARNERS[learner]
        counts = evidence.roll_counts[row, learner]
        ratio = predicted(counts[face], counts[n_faces], rolls.inverse_fair[face], prior * n_faces)
        learners[learner] = (np.float64(learners[learner]) + weight * share) * ratio * SHRINK
        highest = max(highest, ratio)
        _count(counts, face, 0, n_faces, n_faces, min(memory * n_faces, MOST_LEARNT))
    return highest


@inlined
def _add_outcome(evidence: Evidence, mixture: Mixture, row: int, throw: Throw) -> float:
    """Returns the highest ratio that any member gave the throw."""
    throws, subject = mixture.throws, evidence.subjects[row]
    thrown = outcome(throws, len(mixture.rolls.inverse_fair), throw.faces, throw.first, throw.n_dice)
    share = mixture.share * THROWS_PART * throw.n_dice
    swaps = mixture.before_hand if throw.begins_hand else mixture.within_hand
    _add_to_swapped(evidence, row, throws.swapped_ratios[thrown], throws.swapped_weights, share, swaps)

    parts, ratios, single_share = evidence.kept_throws[row], throws.kept_ratios[thrown], np.float32(share)
    for member in lanes(len(ratios)):
        parts[member] = (parts[member] + throws.kept_weights[member] * single_share) * ratios[member]

    counts, cell = evidence.throw_counts[row], throws.cell_of[thrown]
    first, stop = throws.first_cells[throw.n_dice - 2], throws.first_cells[throw.n_dice - 1]
    total, learner = throws.first_cells[2] + throw.n_dice - 2, len(ratios)
    learnt = predicted(
        counts[cell], counts[total], throws.inverse_fair_of_cell[cell], LEARNER_PRIOR * (stop - first)
    )
    parts[learner] = (np.float64(parts[learner]) + LEARNER_WEIGHT * share) * learnt * SHRINK
    _count(counts, cell, first, stop, total, LEARNER_MEMORY * (stop - first))

    repeated = STUCK_SLIPS
    if subject["last_outcome"] == thrown + 1:
        repeated = min((1 - STUCK_SLIPS) * throws.inverse_fair[thrown], MAX_RATIO)
    parts[learner + 1] = (np.float64(parts[learner + 1]) + STUCK_WEIGHT * share) * repeated * SHRINK
    if subject["last_outcome"] == 0:
        evidence.since[row, mixture.members.swapped_throws :] = max(subject["n_clips"] - 1, 0)
    subject["last_outcome"] = thrown + 1
    highest: float = max(throws.highest_ratio[thrown], max(learnt, repeated))
    return highest


@inlined
def _add_to_swapped(
    evidence: Evidence, row: int, ratios: Singles, weights: Singles, share: float, swaps: Swaps
) -> None:
    fair, crooked = evidence.swapped_throws[row, FAIR_IN_HAND], evidence.swapped_throws[row, CROOKED_IN_HAND]
    come_in, stay_out = np.float32(swaps.come_in * SHRINK), np.float32((1 - swaps.come_in) * SHRINK)
    go_out, stay_in = np.float32(swaps.go_out * SHRINK), np.float32((1 - swaps.go_out) * SHRINK)
    single_share = np.float32(share)
    for member in lanes(len(ratios)):
        was_fair, was_crooked = from_half(fair[member]), from_half(crooked[member])
        in_play = was_fair * come_in + was_crooked * stay_in + weights[member] * single_share
        fair[member] = to_half(was_fair * stay_out + was_crooked * go_out)
        crooked[member] = to_half(in_play * ratios[member])


@inlined
def predicted(seen: int, total: int, inverse_fair: float, prior: float) -> float:
    """A learner's ratio: the Dirichlet predictive from its counts so far, with a prior at the fair dice."""
    return float(min((np.float64(seen) * inverse_fair + prior) / (np.float64(total) + prior), MAX_RATIO))


@inlined
def _count(counts: Counts, cell: int, first: int, stop: int, total: int, memory: float) -> None:
    counts[cell] += 1
    counts[total] += 1
    if counts[total] >= memory:
        counts[total] = 0
        for other in range(first, stop):
            counts[other] >>= 1
            counts[total] += counts[other]


@inlined
def members_in_use(evidence: Evidence, mixture: Mixture, row: int) -> int:
    return mixture.members.end if evidence.subjects[row]["last_outcome"] else mixture.members.swapped_throws


@borrowing
def weigh(evidence: Evidence, mixture: Mixture, scratch: Scratch, row: int) -> float:
    """The evidence, as scaled. Leaves the statistics of the members in use in `scratch.statistics`."""
    members, parts, statistics = mixture.members, evidence.by_roll[row], scratch.statistics
    for member in lanes(members.configured):
        statistics[member] = parts[member]
    swapped, crooked = statistics[members.swapped :], parts[members.configured :]
    for member in lanes(members.configured - members.swapped):
        swapped[member] += crooked[member]
    statistics[members.configured] = 0
    for part in range(len(parts) - len(scratch.states), len(parts)):
        statistics[members.configured] += parts[part]

    n_members = members_in_use(evidence, mixture, row)
    if n_members > members.swapped_throws:
        without, held = (
            evidence.swapped_throws[row, FAIR_IN_HAND],
            evidence.swapped_throws[row, CROOKED_IN_HAND],
        )
        swapped, kept, parts = (
            statistics[members.swapped_throws :],
            statistics[members.kept_throws :],
            evidence.kept_throws[row],
        )
        for member in lanes(len(held)):
            swapped[member] = from_half(without[member]) + from_half(held[member])
        for member in lanes(len(parts)):
            kept[member] = parts[member]
    spare = scratch.spare[:n_members]
    for member in lanes(n_members):
        spare[member] = statistics[member]
    return sum_in_place(spare)


@borrowing
def log_evidence(
    evidence: Evidence, mixture: Mixture, scratch: Scratch, rows: Integers, logs: Floats
) -> None:
    """Never below 0."""
    for index in range(len(rows)):
        total = weigh(evidence, mixture, scratch, rows[index])
        logs[index] = math.log(max(total, 1.0)) + evidence.subjects[rows[index]]["log_scale"]


@borrowing
def shrink(evidence: Evidence, row: int, factor: float, most: float) -> None:
    """Multiply every part of every statistic by a power of two, and cut it down to `most`."""
    for parts in (evidence.by_roll[row], evidence.kept_throws[row]):
        for part in range(len(parts)):
            scaled = min(np.float64(parts[part]) * factor, most)
            parts[part] = scaled if scaled > DUST else 0.0
    for held in range(2 if evidence.subjects[row]["last_outcome"] else 0):
        halves = evidence.swapped_throws[row, held]
        for member in lanes(len(halves)):
            halves[member] = to_half(
                np.minimum(from_half(halves[member]) * np.float32(factor), np.float32(most))
            )


@borrowing
def cut_down_to(evidence: Evidence, other: Evidence, row: int, factor: float, leeway: float) -> None:
    """No part of any statistic stays above that many times the same part in `other`, plus the leeway."""
    times, plus = np.float32(factor), np.float32(leeway)
    for parts, most in (
        (evidence.by_roll[row], other.by_roll[row]),
        (evidence.kept_throws[row], other.kept_throws[row]),
    ):
        for part in lanes(len(parts)):
            parts[part] = np.minimum(parts[part], most[part] * times + plus)
    for held in range(2 if evidence.subjects[row]["last_outcome"] else 0):
        halves, others = evidence.swapped_throws[row, held], other.swapped_throws[row, held]
        for member in lanes(len(halves)):
            halves[member] = np.minimum(halves[member], to_half(from_half(others[member]) * times + plus))
