"""A table's faults in words: what is wrong, the likely cause, and what mends it."""

from collections.abc import Iterator
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicewatch.events.activity import FeedFault
from dicewatch.events.screening.records import (
    MISNUMBERED,
    NUMBERS,
    REPLAY,
    SHOWN_FOR_MS,
    UNVERIFIABLE,
    WILD_TIMES,
    Record,
)
from dicewatch.events.screening.strays import strays_are_a_code

_MIS_KEYED = 0.02
_LEAST_EXPLAINED = 0.9
_COMMON = 20.0  # how much likelier than another die a feed is to hold totals, or to count from 0
_PASSING_FAULTS: dict[int, tuple[Literal["wild_times", "replay", "unverifiable"], str]] = {
    WILD_TIMES: (
        "wild_times",
        "It has sent times far from the floor's, which were replaced. Its clock is likely wrong.",
    ),
    REPLAY: (
        "replay",
        "It has sent throws again with no seq, which were left out. With seq every resend is certain.",
    ),
    UNVERIFIABLE: (
        "unverifiable",
        "It has sent throws too old to be told from resends, which count against nobody. "
        "dicewatch scan can judge them.",
    ),
}


class Dice(NamedTuple):
    """The configured ones."""

    n_faces: int = 6
    first_face: int = 1


class _Numbering(NamedTuple):
    chances: NDArray[np.float64]
    weight: float
    advice: str


def current_faults(feed: Record, dice: Dice) -> list[FeedFault]:
    """In the daemon's words."""
    recent = feed["latest"] - feed["fault_time"] <= SHOWN_FOR_MS
    opening = "Its rolls count against nobody" if feed["misnumbered"] else None
    return list(_faults(feed, recent, opening, dice, "DICEWATCH_MODEL="))


def all_faults(feed: Record, dice: Dice) -> list[FeedFault]:
    """In the words of the file commands."""
    opening = "Its rolls count against nobody" + (not feed["misnumbered"]) * " for a while"
    return list(_faults(feed, feed["fault_events"] > 0, opening, dice, "--model "))


def _faults(
    feed: Record, wanted: NDArray[np.bool_], opening: str | None, dice: Dice, setting: str
) -> Iterator[FeedFault]:
    events = feed["fault_events"].tolist()
    if opening and events[MISNUMBERED]:
        text = f"{opening}: {diagnose(feed['numbers'], dice, setting)}."
        yield FeedFault("numbering", events[MISNUMBERED], text, excusing=True)
    for index, (kind, text) in _PASSING_FAULTS.items():
        if wanted[index] and events[index]:
            yield FeedFault(kind, events[index], text, excusing=False)


def diagnose(counts: NDArray[np.integer], dice: Dice, setting: str) -> str:
    """The numbering that best explains how often each number came. `setting` goes before a model's name."""

    def log_odds(numbering: _Numbering) -> float:
        return float(np.log(numbering.weight) + counts @ np.log(numbering.chances + _MIS_KEYED / NUMBERS))

    best = max(_numberings(dice, setting), key=log_odds)
    explained = counts[best.chances > 0].sum() >= _LEAST_EXPLAINED * counts.sum()
    if explained and not strays_are_a_code(counts, *dice):
        return best.advice
    return (
        f"many of its numbers are not from {dice.first_face} to {dice.first_face + dice.n_faces - 1}; "
        f"describe its dice in a model file ({setting}FILE), and send a no-roll as void"
    )


def _numberings(dice: Dice, setting: str) -> Iterator[_Numbering]:
    for sides in (4, 6, 8, 10, 12, 20):
        die = np.full(sides, 1 / sides)
        if dice != (sides, 1):
            advice = f"its numbers look like the faces of a die of {sides}; use {setting}d{sides}"
            yield _Numbering(_from(1, die), 1, advice)
        if dice != (sides, 0):
            advice = (
                f"its faces seem to run from 0 to {sides - 1}; number them from 1, "
                f"or put first_face = 0 in a model file ({setting}FILE)"
            )
            yield _Numbering(_from(0, die), _COMMON if sides == dice.n_faces else 0.1, advice)
    for count, word in ((2, "two"), (3, "three")):
        totals = reduce(np.convolve, [np.full(6, 1 / 6)] * count)
        if dice != (len(totals), count):
            advice = (
                f"its numbers look like the totals of {word} dice; "
                f"give each die's face, or use {setting}{count}d6-total"
            )
            yield _Numbering(_from(count, totals), _COMMON, advice)


def _from(first: int, chances: NDArray[np.floating]) -> NDArray[np.float64]:
    padded = np.zeros(NUMBERS)
    padded[first : first + len(chances)] = chances
    return padded
