"""A die's bias, in words."""

import numpy as np
from numpy.typing import NDArray

from dicewatch.events.messages import Suspected
from dicewatch.markov.arrays import Floats

_MISSING_BELOW = 0.2  # of a face's fair share
_PHRASES = {
    "weighted": "dice weighted towards {}",
    "flats": "flat dice that favour {}",
    "missing": "mis-spotted dice that lack {}",
    "scarce": "dice that show too few of {}",
    "uneven": "uneven dice that favour {}",
}


def suspect(ratios: Floats) -> Suspected:
    """`ratios` is each face's chance over its fair chance."""
    excess = ratios - 1
    heavy = _faces(excess >= excess.max() / 2)
    if len(heavy) > 1 and ratios.min() < _MISSING_BELOW:
        return Suspected("missing", _faces(ratios < _MISSING_BELOW))
    if -excess.min() > 2 * excess.max():
        return Suspected("scarce", _faces(excess <= excess.min() / 2))
    if len(heavy) == 2 and sum(heavy) == len(ratios) + 1:
        return Suspected("flats", heavy)
    return Suspected("weighted" if len(heavy) == 1 else "uneven", heavy)


def summarize(
    suspected: Suspected, seen: list[int], expected: list[float], carried: bool, bound: float
) -> str:
    *others, last = suspected.faces or [0]
    faces = f"faces {', '.join(map(str, others))} and {last}" if others else f"face {last}"
    shown, due = (sum(counts[face - 1] for face in suspected.faces) for counts in (seen, expected))
    return (
        f"Fair dice are in doubt, and {_PHRASES[suspected.kind].format(faces)} are suspected: "
        f"{shown:,} of {sum(seen):,} rolls showed {'those faces' if others else 'it'}, "
        f"against {due:,.1f} expected"
        f"{', with more evidence from earlier visits' if carried else ''}; "
        f"on average, fair dice raise at most one such alert in {bound:,.0f} rolls."
    )


def _faces(chosen: NDArray[np.bool_]) -> list[int]:
    return [int(face) + 1 for face in np.flatnonzero(chosen)]
