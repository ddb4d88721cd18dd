"""The loop over a floor's throws, table by table. It stops for whatever needs Python, which then resumes it."""

import math
from typing import NamedTuple

import numpy as np

from dicewatch.compiling import borrowing, inlined
from dicewatch.detection.alerts.rule import END, NOTHING, RAISE, judge
from dicewatch.detection.evidence.arrays import Records, Scratch, clear
from dicewatch.detection.evidence.clips import note_throw
from dicewatch.detection.evidence.mixture import Mixture
from dicewatch.detection.evidence.statistic import Throw, add_throw, members_in_use, shrink, weigh
from dicewatch.detection.evidence.throw_members import dice_at_a_time
from dicewatch.detection.limits import Limits, ends_visit
from dicewatch.detection.tables.arrays import LOGGED_THROWS, NO_OUTCOME, TableArrays
from dicewatch.markov.arrays import Bytes, Integers

# Why the loop stopped, besides what the alert rule called for after a throw.
DONE, ALERTED_SESSION_OVER, REVIEW = NOTHING, END + 1, END + 2

_SUSPECT_GONE_AFTER = 256  # throws
_HEADROOM = 1024  # times the threshold, that a table's evidence may keep of what one thrower gave it
_MOST_EVIDENCE = 2.0**62  # three more dice cannot overflow it
_TELLING = 1 / 30  # of the threshold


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
    evidence, (mixture, scratch, _, limits) = arrays.evidence, machinery
    for row in range(first_row, len(batch.times)):
        code, thrower, time, stop = (
            batch.tables[row],
            batch.throwers[row],
            batch.times[row],
            batch.offsets[row + 1],
        )
        if code < 0 or batch.excused[row]:
            die = stop
            continue
        table, subject = arrays.tables[code], evidence.subjects[code]
        n_dice = dice_at_a_time(stop - batch.offsets[row])
        while die < stop:
            if table["session_rolls"] == 0 or ends_visit(table["newest"], time, limits.visit_gap_ms):
                if subject["alerted"]:
                    return ALERTED_SESSION_OVER, row, die
                _begin_session(arrays, machinery, code, time)
            batch.verdicts[row] |= table["excusing"]
            before = arrays.log[code, (table["throws"] - 1) % LOGGED_THROWS]
            throw = Throw(batch.faces, die, n_dice, table["throws"] == 0 or before["thrower"] != thrower)
            note_throw(evidence, mixture, scratch, code, throw, 0, time)
            add_throw(evidence, mixture, scratch, code, throw)
            _log(arrays, code, thrower, throw)
            table["newest"], table["heard"] = max(table["newest"], time), batch.now
            die += n_dice

            if table["suspect"] == thrower + 1:
                table["suspect_seen"] = table["throws"]
            elif table["throws"] - table["suspect_seen"] > _SUSPECT_GONE_AFTER:
                table["suspect"] = 0
            elif table["suspect"]:
                _add_without_suspect(arrays, machinery, code, throw)
            action = judge(evidence, mixture, scratch, code, limits.threshold)
            if action == RAISE and table["suspect"] and not outlasts_suspect(arrays, machinery, code):
                # Or the table would stay on the brink long after the suspect had stopped.
                surplus = np.float64(subject["ceiling"]) / min(_HEADROOM * limits.threshold, _MOST_EVIDENCE)
                if surplus > 1:
                    shrink(evidence, code, 2.0 ** -math.ceil(math.log2(surplus)), _MOST_EVIDENCE)
            elif action != NOTHING:
                return action, row, die
            elif subject["alerted"] and table["throws"] >= table["review_at"]:
                return REVIEW, row, die
    return DONE, len(batch.times), die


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
def _add_without_suspect(arrays: TableArrays, machinery: TableMachinery, code: int, throw: Throw) -> None:
    evidence, mixture, scratch = arrays.without_suspect, machinery.mixture, machinery.scratch
    add_throw(evidence, mixture, scratch, code, throw)
    if evidence.subjects[code]["ceiling"] > _MOST_EVIDENCE:
        shrink(evidence, code, 1.0, _MOST_EVIDENCE / 2**20)
        evidence.subjects[code]["ceiling"] = weigh(evidence, mixture, scratch, code)


@borrowing
def outlasts_suspect(arrays: TableArrays, machinery: TableMachinery, code: int) -> bool:
    """Whether the bias that took the table past the threshold also shows in the others' throws."""
    mixture, scratch, others, limits = machinery
    weigh(arrays.evidence, mixture, scratch, code)
    if weigh(arrays.without_suspect, mixture, others, code) < math.sqrt(limits.threshold):
        return False
    total = np.float64(0)
    for member in range(members_in_use(arrays.without_suspect, mixture, code)):
        if scratch.statistics[member] >= _TELLING * limits.threshold:
            total += others.statistics[member]
    return bool(total >= math.sqrt(limits.threshold))


@borrowing
def name_suspect(
    arrays: TableArrays, machinery: TableMachinery, code: int, suspect: int, throws: Records, faces: Bytes
) -> None:
    """Weigh these throws of the log, whose faces are also given end to end, without the suspect's."""
    table = arrays.tables[code]
    table["suspect"], table["suspect_seen"] = suspect + 1, table["throws"]
    clear(arrays.without_suspect, code)
    for index in range(len(throws)):
        entry = throws[index]
        if entry["thrower"] != suspect:
            begins_hand = index == 0 or entry["thrower"] != throws[index - 1]["thrower"]
            throw = Throw(faces, index * len(entry["faces"]), int(entry["n_dice"]), begins_hand)
            _add_without_suspect(arrays, machinery, code, throw)
