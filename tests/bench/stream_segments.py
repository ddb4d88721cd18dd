"""The segments that a contender must emit: the recursion of peers/viterbi.py, compiled for millions of rolls."""

from math import copysign, log

import numba
import numpy as np

from tests.bench.peers.viterbi import LAG

_START, _SWAP = log(0.05 / 0.95), log(0.95 / 0.05)
_SIX, _OTHER = log(0.5 * 6), log(0.1 * 6)
_RING = LAG + 1
_VISIT = np.dtype(
    [
        ("lead", "f8"),
        *((name, "i4") for name in ("rolls", "decided", "first", "is_open")),
        ("counts", "i4", 6),
        ("waiting", "u1", _RING),
    ],
    align=True,
)


def identity(gambler, segment):
    """What all contenders must agree on. An open segment's values so far may differ."""
    so_far = (segment["last_roll"], *segment["face_counts"]) if segment["status"] == "closed" else ()
    return gambler, segment["status"], segment["first_roll"], *so_far


class Visits:
    """Of gamblers numbered from 0, who never pause."""

    def __init__(self, gamblers):
        self._visits = np.zeros(gamblers, _VISIT)

    def segments(self, gamblers, faces, name_of):
        """From each `identity` to the row that decides it. A throw that shows a 7 is passed over."""
        return {
            (name_of(gambler), "closed" if rest else "open", first, *rest): row
            for row, gambler, first, *rest in _roll(self._visits, gamblers, faces)
        }


@numba.njit
def _roll(visits, gamblers, faces):
    found = [[0][:0]][:0]
    for row in range(len(gamblers)):
        visit = visits[gamblers[row]]
        for die in range(faces.shape[1] * (faces[row, 0] <= 6)):
            if visit["rolls"] == 0:
                visit["lead"] = _START
            elif not -_SWAP < visit["lead"] <= _SWAP:
                _decide(visit, visit["rolls"] - visit["decided"], row, gamblers[row], found)
                visit["lead"] = copysign(_SWAP, visit["lead"])
            visit["lead"] += _SIX if faces[row, die] == 6 else _OTHER
            visit["waiting"][visit["rolls"] % _RING] = faces[row, die] - 1
            visit["rolls"] += 1
            if visit["rolls"] - visit["decided"] > LAG:
                _decide(visit, 1, row, gamblers[row], found)
    return found


@numba.njit
def _decide(visit, count, row, gambler, found):
    if visit["lead"] > 0:
        if not visit["is_open"]:
            visit["is_open"], visit["first"] = 1, visit["decided"]
            visit["counts"][:] = 0
            found.append([row, gambler, visit["first"]])
        for roll in range(visit["decided"], visit["decided"] + count):
            visit["counts"][visit["waiting"][roll % _RING]] += 1
    elif visit["is_open"]:
        visit["is_open"] = 0
        found.append([row, gambler, visit["first"], visit["decided"] - 1])
        for face in range(6):
            found[-1].append(visit["counts"][face])
    visit["decided"] += count
