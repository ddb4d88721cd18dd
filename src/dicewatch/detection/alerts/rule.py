"""The alert rule: raise at the threshold, revise as the evidence grows or moves, end when it has fallen."""

import math

import numpy as np

from dicewatch.compiling import borrowing, inlined
from dicewatch.detection.evidence.arrays import AT_PEAK, MOST_CLIPS, NOW, RECENT_FACES, Evidence, Scratch
from dicewatch.detection.evidence.clips import HAND_PAUSE_MS, can_join, join
from dicewatch.detection.evidence.mixture import Mixture
from dicewatch.detection.evidence.statistic import shrink, weigh

# What a throw calls for.
NOTHING, RAISE, REVISE, MAKE_ROOM, END = range(5)

# An alert ends once its log evidence is this far below its peak, and the log of that peak further: a longer bias
# has more chances of a lull.
_FALL_TO_END = 5.0
_GROWTH_TO_REVISE = 1.5  # of the log evidence
_LULL_ROLLS = 256  # with no new peak; the next one is a further bout
_PROMPT_REVISIONS = 32  # after so many, each waits a roll longer than the last
# An alerted subject's statistics are scaled, so that three more dice cannot overflow a float32.
_SCALE_DOWN_ABOVE, _SCALE_STEP = 2.0**62, 2.0**-30


@borrowing
def judge(evidence: Evidence, mixture: Mixture, scratch: Scratch, row: int, threshold: float) -> int:
    """Call after each throw. For RAISE, the caller goes on with `follow` unless it raises no alert."""
    subject = evidence.subjects[row]
    if subject["alerted"]:
        return follow(evidence, mixture, scratch, row)
    if subject["ceiling"] >= threshold:
        total = weigh(evidence, mixture, scratch, row)
        subject["ceiling"] = total
        if total >= threshold:
            return RAISE
    return NOTHING


@borrowing
def follow(evidence: Evidence, mixture: Mixture, scratch: Scratch, row: int) -> int:
    subject, total = evidence.subjects[row], weigh(evidence, mixture, scratch, row)
    level = math.log(max(total, 1e-30)) + subject["log_scale"]
    while total > _SCALE_DOWN_ABOVE:
        shrink(evidence, row, _SCALE_STEP, 1e38)
        total *= _SCALE_STEP
        subject["log_scale"] -= math.log(_SCALE_STEP)
    if subject["alerted"] and level < subject["peak"] - _FALL_TO_END - math.log(subject["peak"]):
        return END
    if not subject["alerted"] or level > subject["peak"]:
        resumed = subject["moved"] or subject["rolls"] - subject["peak_rolls"] > _LULL_ROLLS
        subject["peak"] = level
        confirm(evidence, row)
        if (
            not subject["alerted"]
            or level >= _GROWTH_TO_REVISE * np.float64(subject["reported_peak"])
            or (
                resumed
                and subject["rolls"] - subject["reported_rolls"] > subject["revisions"] - _PROMPT_REVISIONS
            )
        ):
            subject["revisions"] = subject["revisions"] + 1 if subject["alerted"] else 1
            subject["reported_peak"], subject["reported_rolls"] = level, subject["rolls"]
            subject["alerted"], subject["moved"] = 1, 0
            return REVISE
    return MAKE_ROOM if subject["n_clips"] == MOST_CLIPS else NOTHING


@inlined
def confirm(evidence: Evidence, row: int) -> None:
    """The alert covers every throw so far."""
    subject = evidence.subjects[row]
    last = int(subject["n_clips"]) - 1
    if last == subject["confirmed"] > 0 and can_join(evidence, row, last - 1, last, HAND_PAUSE_MS):
        join(evidence, row, last - 1, last)
        subject["n_clips"] -= 1
    subject["confirmed"], subject["peak_rolls"] = subject["n_clips"], subject["rolls"]
    for roll in range(RECENT_FACES):
        evidence.recent_faces[row, AT_PEAK, roll] = evidence.recent_faces[row, NOW, roll]
