"""The crooked dice that evidence is kept against, and the weight of each.

On fair dice all evidence together may gain 1 a roll. The thrower's takes most of that, and the table's the rest.
"""

from typing import NamedTuple

import numpy as np

from dicewatch.detection.evidence import roll_members
from dicewatch.detection.evidence.lanes import Singles
from dicewatch.detection.evidence.roll_members import (
    CONFIGURED_WEIGHT,
    LEARNERS,
    N_LEARNERS,
    SHRINK,
    SWAP_CHANCE,
    RollMembers,
)
from dicewatch.detection.evidence.throw_members import (
    LEARNER_WEIGHT,
    STUCK_WEIGHT,
    ThrowMembers,
    throw_members,
)
from dicewatch.detection.model import Model
from dicewatch.markov.arrays import Floats

GAMBLER_SHARE, TABLE_SHARE = 0.75, 0.25
THROWS_PART = 0.4
"""Of a subject's share, in a throw of two or three dice, what the members for whole throws take."""
_QUIET = 1.0
_LEARNERS_QUIET_ROLLS = (1000.0, 150.0, 30.0)


class Swaps(NamedTuple):
    """The chances that a crooked pair comes in, or goes out, before a throw."""

    come_in: float
    go_out: float


class Members(NamedTuple):
    """Where each group begins in a row that has a number for every member. The kept dice come first."""

    learners: int
    swapped: int
    configured: int
    swapped_throws: int
    kept_throws: int
    throw_learner: int
    stuck: int
    end: int


class Mixture(NamedTuple):
    rolls: RollMembers
    throws: ThrowMembers
    members: Members
    share: float
    within_hand: Swaps
    before_hand: Swaps
    quiet_levels: Singles
    """[member]: a statistic below this owes nothing to the throws so far."""


def gamblers_mixture(model: Model) -> Mixture:
    return _mixture(
        model, roll_members.for_gamblers(model), GAMBLER_SHARE, Swaps(0.12, 0.08), Swaps(0.5, 0.2)
    )


def tables_mixture(model: Model) -> Mixture:
    """Most hands at a table are honest, even while a team works it."""
    return _mixture(model, roll_members.for_tables(model), TABLE_SHARE, Swaps(0.03, 0.04), Swaps(0.2, 0.35))


def _mixture(
    model: Model, rolls: RollMembers, share: float, within_hand: Swaps, before_hand: Swaps
) -> Mixture:
    throws = throw_members(np.array(model.emission[0]))
    sizes = [len(rolls.kept_weights), N_LEARNERS, len(rolls.swapped_weights), 1]
    sizes += [len(throws.swapped_weights), len(throws.kept_weights), 1, 1]
    by_roll = [
        rolls.kept_weights * _memory(rolls.kept_ratios, 1 / rolls.inverse_fair),
        [weight * quiet for (weight, _, _), quiet in zip(LEARNERS, _LEARNERS_QUIET_ROLLS, strict=True)],
        rolls.swapped_weights / SWAP_CHANCE,
        [CONFIGURED_WEIGHT / SWAP_CHANCE],
    ]
    by_throw = [
        throws.swapped_weights / (within_hand.come_in + before_hand.come_in / 8),
        throws.kept_weights * _memory(throws.kept_ratios, 1 / throws.inverse_fair),
        np.array([LEARNER_WEIGHT * 60, STUCK_WEIGHT]),
    ]
    quiet = np.concatenate([*by_roll, *(levels * 2 * THROWS_PART for levels in by_throw)])
    members = Members(*np.cumsum(sizes).tolist())
    levels = (_QUIET * SHRINK * share * quiet).astype(np.float32)
    return Mixture(rolls, throws, members, share, within_hand, before_hand, levels)


def _memory(ratios: Singles, fair: Floats) -> Floats:
    """About how many steps of fair dice it takes to undo a kept member's luck."""
    variance = ((ratios - 1.0) ** 2 * fair[:, None]).sum(axis=0) / max(fair.sum(), 1)
    return np.asarray(1 + 2 / np.maximum(variance, 1e-3))
