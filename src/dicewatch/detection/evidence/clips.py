"""Which throws the evidence rests on.

A subject's history is a short list of clips: runs of throws at one table, with their times and counts. When a
clip begins, each member whose statistic is no higher than fair dice leave it is taken to start there (Page's
estimate of a change point). Older clips are joined, and the oldest let go, as room runs out.
"""

import math

import numpy as np

from dicewatch.compiling import borrowing, inlined
from dicewatch.detection.evidence.arrays import MOST_CLIPS, NOW, RECENT_FACES, Evidence, Scratch
from dicewatch.detection.evidence.lanes import Singles, lanes
from dicewatch.detection.evidence.mixture import Mixture
from dicewatch.detection.evidence.statistic import Throw, members_in_use, weigh

HAND_PAUSE_MS = 300_000
"""A longer pause between two throws ends a hand."""
STAY_PAUSE_MS = 7_200_000
MOST_CLIP_ROLLS = 65_000
_LONGEST_CLIP_MS = 2**31 - 2 * HAND_PAUSE_MS
_CLIP_ROLLS = 16
_ROOM_TO_MAKE = 4
_NEEDED_ABOVE = 8  # times its quiet level, and a member's first clip is not joined to the one before
_JOIN_HANDS, _JOIN_STAYS, _LET_GO = range(3)


@inlined
def begins_hand(evidence: Evidence, row: int, table: int, time: int) -> bool:
    subject = evidence.subjects[row]
    return bool(
        subject["rolls"] == 0
        or table != subject["last_table"]
        or abs(time - subject["last_time"]) > HAND_PAUSE_MS
    )


@borrowing
def note_throw(
    evidence: Evidence, mixture: Mixture, scratch: Scratch, row: int, throw: Throw, table: int, time: int
) -> None:
    """Call before the throw is added to the statistics. An alerted subject must have room for a clip."""
    subject, clips = evidence.subjects[row], evidence.clips[row]
    last = int(subject["n_clips"]) - 1
    moves = begins_hand(evidence, row, table, time)
    if (
        moves
        or last < subject["confirmed"]
        or clips[last]["rolls"] >= (MOST_CLIP_ROLLS if subject["alerted"] else _CLIP_ROLLS)
        or clips[last]["duration"] > _LONGEST_CLIP_MS
    ):
        last = _begin_clip(evidence, mixture, scratch, row, table, time)
        if moves and subject["alerted"]:
            subject["moved"] = 1
    clip = clips[last]
    end = max(clip["start"] + clip["duration"], time)
    clip["start"] = min(clip["start"], time)
    clip["duration"] = end - clip["start"]
    clip["rolls"] += throw.n_dice
    for die in range(throw.n_dice):
        face = throw.faces[throw.first + die]
        evidence.clip_counts[row, last, face] += 1
        evidence.recent_faces[row, NOW, (subject["rolls"] + die) & (RECENT_FACES - 1)] = face
    subject["last_table"], subject["last_time"] = table, time


@inlined
def _begin_clip(
    evidence: Evidence, mixture: Mixture, scratch: Scratch, row: int, table: int, time: int
) -> int:
    subject, level = evidence.subjects[row], 0
    if not subject["alerted"]:
        total = weigh(evidence, mixture, scratch, row)
        subject["ceiling"], level = total, math.ceil(math.log(max(total, 1.0)))
        if subject["n_clips"] == MOST_CLIPS:
            _make_room(evidence, mixture, scratch, row)
        forget_if_quiet(evidence, mixture, scratch.statistics, row, int(subject["n_clips"]))
    new = int(subject["n_clips"])
    subject["n_clips"] += 1
    clip = evidence.clips[row, new]
    clip["start"], clip["duration"], clip["table"], clip["rolls"], clip["level"] = time, 0, table, 0, level
    evidence.clip_counts[row, new, :] = 0
    return new


@inlined
def forget_if_quiet(evidence: Evidence, mixture: Mixture, statistics: Singles, row: int, clip: int) -> None:
    """Members whose statistic is no higher than fair dice leave it start at this clip."""
    since, index = evidence.since[row], np.uint8(clip)
    for member in lanes(members_in_use(evidence, mixture, row)):
        since[member] = np.maximum(
            since[member], np.uint8(index * (statistics[member] < mixture.quiet_levels[member]))
        )


@borrowing
def _make_room(evidence: Evidence, mixture: Mixture, scratch: Scratch, row: int) -> None:
    subject, clips, since = evidence.subjects[row], evidence.clips[row], evidence.since[row]
    needed, n_members = scratch.needed, members_in_use(evidence, mixture, row)
    needed[:] = 0
    for member in range(n_members):
        if scratch.statistics[member] > _NEEDED_ABOVE * mixture.quiet_levels[member]:
            needed[since[member]] = 1
    for step in range(_LET_GO + 1):
        surplus = subject["n_clips"] - (MOST_CLIPS - _ROOM_TO_MAKE)
        if surplus <= 0:
            break
        kept = later_rolls = 0
        for clip in range(1, subject["n_clips"]):
            later_rolls += int(clips[clip]["rolls"])
        for clip in range(1, subject["n_clips"]):
            later_rolls -= int(clips[clip]["rolls"])
            rolls = int(clips[kept]["rolls"]) + int(clips[clip]["rolls"])
            pause = HAND_PAUSE_MS if step == _JOIN_HANDS else STAY_PAUSE_MS
            if (
                step != _LET_GO
                and not needed[clip]
                and rolls <= later_rolls
                and can_join(evidence, row, kept, clip, pause)
            ):
                join(evidence, row, kept, clip)
            elif step == _LET_GO and clip <= surplus and needed[kept] and rolls <= MOST_CLIP_ROLLS:
                _add_counts(evidence, row, kept, clip)
                subject["folded"] += 1
            else:
                if step == _LET_GO and clip <= surplus:
                    subject["folded"] = 0
                else:
                    kept += 1
                clips[kept], needed[kept] = clips[clip], needed[clip]
                for face in range(evidence.clip_counts.shape[2]):
                    evidence.clip_counts[row, kept, face] = evidence.clip_counts[row, clip, face]
            scratch.renumbered[clip] = kept
        subject["n_clips"] = kept + 1
        for member in range(n_members):
            since[member] = scratch.renumbered[since[member]]


@inlined
def can_join(evidence: Evidence, row: int, into: int, clip: int, pause: int) -> bool:
    one, other = evidence.clips[row, into], evidence.clips[row, clip]
    length = max(one["start"] + one["duration"], other["start"] + other["duration"]) - min(
        one["start"], other["start"]
    )
    return bool(
        one["table"] == other["table"]
        and length <= min(np.int64(one["duration"]) + np.int64(other["duration"]) + pause, _LONGEST_CLIP_MS)
        and int(one["rolls"]) + int(other["rolls"]) <= MOST_CLIP_ROLLS
    )


@inlined
def join(evidence: Evidence, row: int, into: int, clip: int) -> None:
    one, other = evidence.clips[row, into], evidence.clips[row, clip]
    end = max(one["start"] + one["duration"], other["start"] + other["duration"])
    one["start"] = min(one["start"], other["start"])
    one["duration"] = end - one["start"]
    _add_counts(evidence, row, into, clip)


@inlined
def _add_counts(evidence: Evidence, row: int, into: int, clip: int) -> None:
    evidence.clips[row, into]["rolls"] += evidence.clips[row, clip]["rolls"]
    for face in range(evidence.clip_counts.shape[2]):
        evidence.clip_counts[row, into, face] += evidence.clip_counts[row, clip, face]
