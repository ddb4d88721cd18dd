"""Throws with no `seq` that have the gambler and time of an earlier one: resent, or only quick?

Such a throw is an echo. Whether it counts is settled before its faces are seen, by whether the table's
earlier echoes showed the faces of their originals. Leaving out just those that match would bias the rest.
"""

import math

import numpy as np

from dicewatch.compiling import inlined
from dicewatch.events.screening.records import PERIODS, Record

NEW, RESENT, EXCUSED = range(3)

_SURPRISE_TO_BELIEVE = math.log(1e6)
_MOST_SURPRISE = 100.0
_MOST_COPIES = 12  # a longer run of one throw is what a stuck reader or a fixed die gives


@inlined
def judge_return(feed: Record, matches: bool, surprise: float) -> int:
    """For an echo of a time that the table had left behind. Honest feeds seldom have any."""
    resending = feed["mismatches"][0] == 0 or _is_surprising(feed, 0)
    _score(feed, 0, matches, surprise)
    return NEW if not resending else RESENT if matches else EXCUSED


@inlined
def judge_in_moment(feed: Record, key: np.uint64, faces: np.uint16, surprise: float) -> int:
    """For any throw. A resend at once, or a sorted export, gives `a a b b`, or with an event a die `a b a b`."""
    position = min(int(feed["echo_position"]) + 1, _MOST_COPIES * PERIODS) if key == feed["echo_key"] else 0
    verdict, believed = NEW, _believed_period(feed) if position else 0
    for period in range(1, min(position, PERIODS) + 1):
        matches = faces == feed["echo_faces"][period - 1]
        if period == believed:
            verdict = RESENT if matches else EXCUSED
        elif position >= _MOST_COPIES * period:
            matches = False
        if matches and position == period:
            # Equal throws prove nothing while they are all one throw: a crooked die gives those too.
            if feed["surprise"][period] == 0:
                feed["first_match"][period] = faces
            elif feed["first_match"][period] != faces:
                feed["varied"][period] = 1
        _score(feed, period, matches, surprise)
    for back in range(min(position, PERIODS - 1), 0, -1):
        feed["echo_faces"][back] = feed["echo_faces"][back - 1]
    feed["echo_key"], feed["echo_position"], feed["echo_faces"][0] = key, position, faces
    return verdict


@inlined
def _believed_period(feed: Record) -> int:
    """After how many events the table's moments repeat, or 0."""
    best = 0
    for period in range(1, PERIODS + 1):
        is_better = not best or feed["surprise"][period] > feed["surprise"][best]
        if is_better and feed["varied"][period] and _is_surprising(feed, period):
            best = period
    return best


@inlined
def _is_surprising(feed: Record, period: int) -> bool:
    """The bar rises with each honest echo, so that all of a table's together are unlikely to pass it once."""
    spare = float(feed["surprise"][period]) - _SURPRISE_TO_BELIEVE
    return spare >= 0 and spare >= math.log1p(float(feed["mismatches"][period]))


@inlined
def _score(feed: Record, period: int, matches: bool, surprise: float) -> None:
    if matches:
        feed["surprise"][period] = min(float(feed["surprise"][period]) + surprise, _MOST_SURPRISE)
    else:
        feed["surprise"][period] = feed["varied"][period] = 0
        feed["mismatches"][period] += 1
