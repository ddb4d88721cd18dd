"""Fixed-lag Viterbi for the default model alone, as fast as plain Python goes. Shares no code with dicewatch.

With two sticky states, one number says it all: the lead of the best path that ends loaded over the best that
ends fair. Once the lead passes the cost of a swap, both survivors come from one state, which decides every
waiting roll. Visit.java is the same in Java.
"""

from math import copysign, log

LAG = 64
GAP_MS = 600_000

_START = log(0.05 / 0.95)
_SWAP = log(0.95 / 0.05)
_RATIOS = (None, *[log(0.1 * 6)] * 5, log(0.5 * 6))

# A visit is a list, which is what serialises fastest. A waiting roll is its time times 8, plus its face.
_LEAD, _VISIT_START, _DECIDED, _WAITING, _SEGMENT = range(5)


def roll(visit, face, time, found):
    """Returns the visit after this roll, and adds segments to `found`. A newcomer's visit is None."""
    if visit is not None and time - (visit[_WAITING][-1] >> 3) > GAP_MS:
        _decide(visit, len(visit[_WAITING]), visit[_LEAD] > 0, found)
        _decide(visit, 0, False, found)
        visit = None
    if visit is None:
        return [_START + _RATIOS[face], time, 0, [time << 3 | face], None]
    lead, waiting = visit[_LEAD], visit[_WAITING]
    if not -_SWAP < lead <= _SWAP:
        _decide(visit, len(waiting), lead > 0, found)
        lead = copysign(_SWAP, lead)
    visit[_LEAD] = lead = lead + _RATIOS[face]
    waiting.append(time << 3 | face)
    if len(waiting) > LAG:
        _decide(visit, 1, lead > 0, found)
    return visit


def _decide(visit, count, loaded, found):
    waiting, segment = visit[_WAITING], visit[_SEGMENT]
    if loaded:
        opens = segment is None
        if opens:
            segment = {"first_roll": visit[_DECIDED], "start": waiting[0] >> 3, "face_counts": [0] * 6}
            visit[_SEGMENT] = segment
        for packed in waiting[:count]:
            segment["face_counts"][(packed & 7) - 1] += 1
        segment["last_roll"], segment["end"] = visit[_DECIDED] + count - 1, waiting[count - 1] >> 3
        if opens:
            found.append(_message(visit, "open"))
    elif segment is not None:
        found.append(_message(visit, "closed"))
        visit[_SEGMENT] = None
    visit[_DECIDED] += count
    del waiting[:count]


def _message(visit, status):
    counts = visit[_SEGMENT]["face_counts"]
    return visit[_SEGMENT] | {
        "status": status,
        "visit_start": visit[_VISIT_START],
        "rolls": sum(counts),
        "face_counts": counts.copy(),
        "log_likelihood_ratio": sum(count * _RATIOS[face] for face, count in enumerate(counts, 1)),
    }
