"""The evidence of many subjects, a row each. A subject is a gambler or a table; a row of zeros has none."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import borrowing
from dicewatch.detection.evidence.lanes import Halves, Singles
from dicewatch.detection.evidence.mixture import Mixture
from dicewatch.detection.evidence.roll_members import N_LEARNERS
from dicewatch.markov.arrays import Bytes, Integers

Records = NDArray[Any]
Record = Any
Counts = NDArray[np.uint16]

MOST_CLIPS = 24
RECENT_FACES = 64
FAIR_IN_HAND, CROOKED_IN_HAND = 0, 1
NOW, AT_PEAK = 0, 1

SUBJECT = np.dtype(
    [
        ("rolls", "<i8"),  # since the evidence began
        ("last_time", "<i8"),  # of the throw before,
        ("last_table", "<i4"),  # its table,
        ("last_outcome", "<i4"),  # and 1 + its outcome; 0 until a throw has had one
        ("ceiling", "<f4"),  # the evidence is no more than this
        ("n_clips", "<i2"),
        ("alerted", "<i2"),
        ("folded", "<i4"),  # stays whose rolls were added to the first clip's counts
        # The rest is 0 unless alerted.
        ("confirmed", "<i2"),  # clips up to the peak
        ("moved", "<i2"),  # whether a hand has begun since the last revision
        ("peak_rolls", "<i8"),
        ("reported_rolls", "<i8"),
        ("log_scale", "<f8"),  # by how much the statistics have been scaled down
        ("peak", "<f8"),  # a log, as is the next
        ("reported_peak", "<f4"),
        ("revisions", "<i4"),
    ]
)
CLIP = np.dtype(
    [
        ("start", "<i8"),
        ("duration", "<i4"),
        ("table", "<i4"),
        ("rolls", "<u2"),
        ("level", "<u2"),  # the log evidence before it, rounded up
    ]
)


class Evidence(NamedTuple):
    subjects: Records
    by_roll: Singles
    """The statistics of the kept dice and the learners; the swapped dice's parts for a fair die in hand, then
    for a crooked one; the configured model's part for each state."""
    roll_counts: Counts
    """[learner, face], and then the learner's total."""
    swapped_throws: Halves
    """[what is in hand, member]."""
    kept_throws: Singles
    """The learner's and the stuck reading's come last."""
    throw_counts: Counts
    """[cell], and then the totals for two dice and for three."""
    since: Bytes
    """[member]: the first clip that its statistic rests on."""
    clips: Records
    clip_counts: Counts
    """[clip, face]."""
    recent_faces: Bytes
    """[NOW or AT_PEAK, rolls modulo the length]."""

    def changed(self, change: Callable[[NDArray[Any]], Any]) -> Evidence:
        return Evidence(*map(change, self))


class Scratch(NamedTuple):
    """For one thread. It carries nothing from one call to the next."""

    statistics: Singles
    """[member]."""
    spare: Singles
    states: NDArray[np.float64]
    needed: Bytes
    """[clip]."""
    renumbered: Bytes


def no_evidence(mixture: Mixture, n_subjects: int = 0) -> Evidence:
    rolls, members, n_faces = mixture.rolls, mixture.members, len(mixture.rolls.inverse_fair)
    shapes: list[tuple[tuple[int, ...], Any]] = [
        ((), SUBJECT),
        ((members.configured + len(rolls.swapped_weights) + len(rolls.configured_weights),), np.float32),
        ((N_LEARNERS, n_faces + 1), np.uint16),
        ((2, members.kept_throws - members.swapped_throws), np.uint16),
        ((members.end - members.kept_throws,), np.float32),
        ((mixture.throws.first_cells[-1] + 2,), np.uint16),
        ((members.end,), np.uint8),
        ((MOST_CLIPS,), CLIP),
        ((MOST_CLIPS, n_faces), np.uint16),
        ((2, RECENT_FACES), np.uint8),
    ]
    return Evidence(*(np.zeros((n_subjects, *shape), dtype) for shape, dtype in shapes))


def scratch_for(mixture: Mixture) -> Scratch:
    by_member, by_clip = np.zeros(mixture.members.end, np.float32), np.zeros(MOST_CLIPS, np.uint8)
    states = np.zeros(len(mixture.rolls.configured_weights))
    return Scratch(by_member, by_member.copy(), states, by_clip, by_clip.copy())


def with_states(evidence: Evidence, old: Mixture, new: Mixture) -> Evidence:
    """For a model with another number of states. The configured member's sum goes on in its fair state."""
    n_old, n_new = (len(mixture.rolls.configured_weights) for mixture in (old, new))
    if n_old == n_new:
        return evidence
    by_roll = np.pad(evidence.by_roll[:, :-n_old], ((0, 0), (0, n_new)))
    by_roll[:, -n_new] = evidence.by_roll[:, -n_old:].sum(axis=1)
    return evidence._replace(by_roll=by_roll)


@borrowing
def clear(evidence: Evidence, row: int) -> None:
    subject = evidence.subjects[row]
    if subject["last_outcome"]:  # otherwise these pages may never have been touched
        evidence.swapped_throws[row, :, :] = 0
        evidence.kept_throws[row, :] = 0
        evidence.throw_counts[row, :] = 0
    evidence.by_roll[row, :] = 0
    evidence.roll_counts[row, :, :] = 0
    evidence.since[row, :] = 0
    subject["rolls"] = subject["last_outcome"] = subject["ceiling"] = subject["n_clips"] = subject[
        "folded"
    ] = 0
    subject["alerted"] = subject["confirmed"] = subject["moved"] = subject["log_scale"] = 0


@borrowing
def clear_rows(evidence: Evidence, rows: Integers) -> None:
    for row in rows:
        clear(evidence, row)
