"""A die's bias, in words."""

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
    by_face = dict(enumerate(ratios.tolist(), 1))  # on so few numbers, numpy is the slower
    most, least = max(by_face.values()) - 1, min(by_face.values()) - 1
    heavy = [face for face, ratio in by_face.items() if ratio - 1 >= most / 2]
    missing = [face for face, ratio in by_face.items() if ratio < _MISSING_BELOW]
    if len(heavy) > 1 and missing:
        return Suspected("missing", missing)
    if -least > 2 * most:
        return Suspected("scarce", [face for face, ratio in by_face.items() if ratio - 1 <= least / 2])
    if len(heavy) == 2 and sum(heavy) == len(ratios) + 1:
        return Suspected("flats", heavy)
    return Suspected("weighted" if len(heavy) == 1 else "uneven", heavy)


def summarize(
    suspected: Suspected, seen: list[int], expected: list[float], carried: bool, bound: float
) -> str:
    *others, last = suspected.faces or [0]
    faces = f"faces {', '.join(map(str, others))} and {last}" if others else f"face {last}"
    shown, due = (sum(counts[face - 1] for face in suspected.faces) for counts in (seen, expected))
    when = " in some of the throws" if suspected.kind == "missing" and shown > _MISSING_BELOW * due else ""
    return (
        f"Fair dice are in doubt, and {_PHRASES[suspected.kind].format(faces)} are suspected{when}: "
        f"{shown:,} of {sum(seen):,} rolls showed {'those faces' if others else 'it'}, "
        f"against {due:,.1f} expected"
        f"{', with more evidence from earlier visits' if carried else ''}; "
        f"on average, fair dice raise at most one such alert in {bound:,.0f} rolls."
    )
