"""The loop over a floor's throws, table by table. It stops for whatever needs Python, which then resumes it."""

import math
from typing import NamedTuple

import numpy as np

from dicewatch.compiling import borrowing, inlined
from dicewatch.detection.alerts.rule import END, NOTHING, judge
from dicewatch.detection.evidence.arrays import Record, Records, Scratch, clear
from dicewatch.detection.evidence.clips import forget_if_quiet, note_throw
from dicewatch.detection.evidence.mixture import Mixture
from dicewatch.detection.evidence.statistic import (
    Throw,
    add_throw,
    cut_down_to,
    members_in_use,
    shrink,
    weigh,
)
from dicewatch.detection.evidence.throw_members import dice_at_a_time
from dicewatch.detection.limits import Limits, ends_visit
from dicewatch.detection.tables.arrays import LOGGED_THROWS, MOST_APART, NO_OUTCOME, TableArrays
from dicewatch.markov.arrays import Bytes, Integers

# Why the loop stopped, besides what the alert rule called for after a throw.
DONE, ALERTED_SESSION_OVER, REVIEW = NOTHING, END + 1, END + 2

SUSPECT_GONE_AFTER = 256  # throws
_THROWS_TO_SHOW = 25  # that the others have the suspect's bias too, before the table's history lets go of it
_MOST_EVIDENCE = 2.0**62  # three more dice cannot overflow it


class ThrowColumns(NamedTuple):
    tables: Integers
    """Negative for one that is not watched."""
    throwers: Integers
    times: Integers
    faces: Bytes
    offsets: Integers
    excused: Bytes
    """By the feed's checks."""
    verdicts: Bytes
    """Comes in as a copy of `excused`."""
    now: int


class TableMachinery(NamedTuple):
    mixture: Mixture
    scratch: Scratch
    other_scratch: Scratch
    limits: Limits


@borrowing
def take_throws(
    arrays: TableArrays, machinery: TableMachinery, batch: ThrowColumns, first_row: int, die: int
) -> tuple[int, int, int]:
    """Go on from `batch.faces[die]`, of `first_row` or the next row. Returns why and where it stopped."""
    row = first_row
    while row < len(batch.times):  # one loop, not two: see `take_rolls`
        code, stop = batch.tables[row], batch.offsets[row + 1]
        if code < 0 or batch.excused[row]:
            die = stop
        if die < stop:
            table, time = arrays.tables[code], batch.times[row]
            if table["session_rolls"] == 0 or ends_visit(
                table["newest"], time, machinery.limits.visit_gap_ms
            ):
                if arrays.evidence.subjects[code]["alerted"]:
                    return ALERTED_SESSION_OVER, row, die
                _begin_session(arrays, machinery, code, time)
            n_dice = dice_at_a_time(stop - batch.offsets[row])
            action = _take_throw(arrays, machinery, batch, row, die, n_dice)
            die += n_dice
            if action != NOTHING:
                return action, row, die
        row += int(die >= stop)
    return DONE, row, die


@inlined
def _take_throw(
    arrays: TableArrays, machinery: TableMachinery, batch: ThrowColumns, row: int, die: int, n_dice: int
) -> int:
    evidence, (mixture, scratch, _, limits) = arrays.evidence, machinery
    code, thrower, time = batch.tables[row], batch.throwers[row], batch.times[row]
    table, subject = arrays.tables[code], evidence.subjects[code]
    if subject["alerted"] and _is_excused(table, thrower):
        batch.verdicts[row] = 1
    before = arrays.log[code, (table["throws"] - 1) % LOGGED_THROWS]
    throw = Throw(batch.faces, die, n_dice, table["throws"] == 0 or before["thrower"] != thrower)
    note_throw(
        evidence, mixture, scratch, code, throw, int(np.int64(0)), time
    )  # a literal would compile anew
    add_throw(evidence, mixture, scratch, code, throw)
    _log(arrays, code, thrower, throw)
    table["newest"], table["heard"] = max(table["newest"], time), batch.now
    if table["suspect"]:
        _allow_for_suspect(arrays, machinery, code, thrower, throw)
    action = judge(evidence, mixture, scratch, code, limits.threshold)
    return (
        REVIEW
        if action == NOTHING and subject["alerted"] and table["throws"] >= table["review_at"]
        else action
    )


@inlined
def _is_excused(table: Record, thrower: int) -> bool:
    """Unrated players always are: their alert would only repeat the table's."""
    excused = bool(table["excusing"])
    for index in range(MOST_APART):
        excused = excused and table["apart"][index] != thrower + 1
    return excused or bool(table["unrated"] == thrower + 1)


@inlined
def _begin_session(arrays: TableArrays, machinery: TableMachinery, code: int, time: int) -> None:
    table = arrays.tables[code]
    if time - table["newest"] > machinery.limits.evidence_ms:
        clear(arrays.evidence, code)
        table["last_alert"] = table["suspect"] = 0
    table["session_start"], table["newest"], table["session_rolls"] = time, time, 0
    table["carried"] = math.log(max(weigh(arrays.evidence, machinery.mixture, machinery.scratch, code), 1.0))


@inlined
def _log(arrays: TableArrays, code: int, thrower: int, throw: Throw) -> None:
    table = arrays.tables[code]
    entry = arrays.log[code, table["throws"] % LOGGED_THROWS]
    entry["thrower"], entry["n_dice"] = thrower, throw.n_dice
    entry["outcome"] = arrays.evidence.subjects[code]["last_outcome"] - 1 if throw.n_dice > 1 else NO_OUTCOME
    for die in range(throw.n_dice):
        entry["faces"][die] = throw.faces[throw.first + die]
    table["throws"] += 1
    table["session_rolls"] += throw.n_dice


@borrowing
def _allow_for_suspect(
    arrays: TableArrays, machinery: TableMachinery, code: int, thrower: int, throw: Throw
) -> None:
    """The suspect's throws may bring the table no more than halfway to the threshold, in logs."""
    table, evidence, others = arrays.tables[code], arrays.evidence, arrays.without_suspect
    mixture, scratch, _, limits = machinery
    clip = int(evidence.subjects[code]["n_clips"]) - 1
    if table["suspect"] == thrower + 1:
        table["suspect_seen"] = table["throws"]
        if not throw.begins_hand:
            table["suspect_held"] = table["throws"]
    else:
        if (
            table["throws"] - table["suspect_held"] > _THROWS_TO_SHOW
            and evidence.clips[code, clip]["rolls"] == throw.n_dice
        ):
            scratch.statistics[:] = 0
            weigh(others, mixture, scratch, code)
            forget_if_quiet(evidence, mixture, scratch.statistics, code, clip)
        _add_without_suspect(arrays, machinery, code, throw)
        if table["throws"] - table["suspect_seen"] > SUSPECT_GONE_AFTER:
            table["suspect"] = 0
            cut_down_to(evidence, others, code, 1.0, 0.0)
            return
    # The leeway keeps the suspect's throws in the table's history.
    cut_down_to(evidence, others, code, math.sqrt(limits.threshold), math.sqrt(limits.threshold) / 30)


@borrowing
def _add_without_suspect(arrays: TableArrays, machinery: TableMachinery, code: int, throw: Throw) -> None:
    evidence, mixture, scratch = arrays.without_suspect, machinery.mixture, machinery.scratch
    add_throw(evidence, mixture, scratch, code, throw)
    if evidence.subjects[code]["ceiling"] > _MOST_EVIDENCE:
        shrink(evidence, code, 1.0, _MOST_EVIDENCE / 2**20)
        evidence.subjects[code]["ceiling"] = weigh(evidence, mixture, scratch, code)


@borrowing
def outlasts_suspect(arrays: TableArrays, machinery: TableMachinery, code: int) -> bool:
    """Whether the table would still be past the threshold, once the suspect is allowed for."""
    mixture, scratch, others, limits = machinery
    weigh(arrays.evidence, mixture, scratch, code)
    weigh(arrays.without_suspect, mixture, others, code)
    total, halfway = np.float64(0), math.sqrt(limits.threshold)
    for member in range(members_in_use(arrays.without_suspect, mixture, code)):
        total += min(np.float64(scratch.statistics[member]), halfway * np.float64(others.statistics[member]))
    return bool(total >= limits.threshold)


@borrowing
def name_suspect(
    arrays: TableArrays, machinery: TableMachinery, code: int, suspect: int, throws: Records, faces: Bytes
) -> None:
    """Weigh these throws of the log, whose faces are also given end to end, without the suspect's."""
    table = arrays.tables[code]
    table["suspect"] = suspect + 1
    table["suspect_seen"] = table["suspect_held"] = table["throws"]
    clear(arrays.without_suspect, code)
    for index in range(len(throws)):
        entry = throws[index]
        if entry["thrower"] != suspect:
            begins_hand = index == 0 or entry["thrower"] != throws[index - 1]["thrower"]
            throw = Throw(faces, index * len(entry["faces"]), int(np.int64(entry["n_dice"])), begins_hand)
            _add_without_suspect(arrays, machinery, code, throw)
