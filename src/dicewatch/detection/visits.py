"""The loop over rolls: visits begin and end, and each roll goes to the decoder, the refit and the evidence.

The loop makes no message. It leaves notes for segments, and stops for whatever else needs Python, which
reads the state as that throw left it and then resumes the loop.
"""

import math
from typing import NamedTuple

from dicewatch.compiling import borrowing, inlined
from dicewatch.detection.alerts.rule import END, NOTHING, judge
from dicewatch.detection.evidence.arrays import Evidence, Scratch, clear
from dicewatch.detection.evidence.clips import begins_hand, note_throw
from dicewatch.detection.evidence.mixture import Mixture
from dicewatch.detection.evidence.statistic import Throw, add_throw, weigh
from dicewatch.detection.evidence.throw_members import dice_at_a_time
from dicewatch.detection.limits import Limits, ends_visit
from dicewatch.detection.refit.counting import count_block
from dicewatch.detection.segments.decoding import Decoder, close_segment, follow_path, notes_are_full
from dicewatch.detection.state.stamps import FACE_MASK, PLACE_SHIFT, TABLE
from dicewatch.detection.state.store import RECENT, RING_AT, VISIT, Store, prefetch
from dicewatch.markov.arrays import Bytes, Integers
from dicewatch.markov.fixed_lag import PENDING, Slots, flush, push

# Why the loop stopped, besides what the alert rule called for after a throw.
DONE, NOTES_FULL, NO_ROOM, ALERTED_VISIT_OVER = NOTHING, END + 1, END + 2, END + 3
REFUSED = -1  # replaces the gambler's code in the batch

_FETCH_AHEAD = 16


class RollColumns(NamedTuple):
    gamblers: Integers
    stamps: Integers
    times: Integers
    faces: Bytes
    offsets: Integers
    excused: Bytes
    places: Integers
    newcomers: Integers
    """The rows whose gamblers' state is worth fetching ahead, and last the number of rows."""
    now: int


class Machinery(NamedTuple):
    """All that follows from the rules and the live model."""

    decoder: Decoder
    mixture: Mixture
    scratch: Scratch
    limits: Limits


@borrowing
def take_rolls(
    store: Store, evidence: Evidence, machinery: Machinery, batch: RollColumns, first_row: int, die: int
) -> tuple[int, int, int]:
    """Go on from `batch.faces[die]`, of `first_row` or the next row. Returns why and where it stopped."""
    counters, decoder, limits, row = store.counters[0], machinery.decoder, machinery.limits, first_row
    fetched = 0
    while batch.newcomers[fetched] < row:
        fetched = min(fetched + _FETCH_AHEAD, len(batch.newcomers) - 1)
    # One loop for rows and dice. With two, the compiler prepares for every inner loop below once a row.
    while row < len(batch.times):
        if row == batch.newcomers[fetched]:
            ahead = batch.newcomers[fetched : min(fetched + _FETCH_AHEAD, len(batch.newcomers) - 1)]
            decoder.work[0, 0] = prefetch(store, evidence, batch.gamblers, ahead)
            fetched += len(ahead)
        code, time, stop = batch.gamblers[row], batch.times[row], batch.offsets[row + 1]
        gambler, n_dice = store.gamblers[code], dice_at_a_time(stop - batch.offsets[row])
        if die < stop and gambler["serial"] == 0 and counters["tracked"] >= limits.max_gamblers:
            if counters["active"] < limits.max_gamblers:
                return NO_ROOM, row, die
            batch.gamblers[row], die = REFUSED, stop
        if die < stop:
            if notes_are_full(store, decoder):
                return NOTES_FULL, row, die
            if gambler["slot"] != 0 and ends_visit(gambler["newest_in_visit"], time, limits.visit_gap_ms):
                if evidence.subjects[code]["alerted"]:
                    return ALERTED_VISIT_OVER, row, die
                _end_visit(store, decoder, batch.places, code)
            if gambler["serial"] != 0 and time < gambler["newest_in_visit"]:
                counters["late"] += n_dice
            if gambler["slot"] == 0:
                _begin_visit(store, evidence, machinery, code, time)
            gambler["newest_in_visit"] = max(gambler["newest_in_visit"], time)
            gambler["heard"] = batch.now

            first, die = die, die + n_dice
            for roll in range(first, die):
                _decode(store, decoder, batch, row, int(batch.faces[roll]))
            action = (
                NOTHING
                if batch.excused[row]
                else _weigh_throw(evidence, machinery, batch, row, first, n_dice)
            )
            if action != NOTHING:
                return action, row, die
        row += int(die >= stop)
    return DONE, row, die


@borrowing
def end_visits(store: Store, decoder: Decoder, places: Integers, codes: Integers) -> int:
    """Returns how many it ended before the notes were full."""
    for index in range(len(codes)):
        if notes_are_full(store, decoder):
            return index
        _end_visit(store, decoder, places, codes[index])
    return len(codes)


@inlined
def _decode(store: Store, decoder: Decoder, batch: RollColumns, row: int, face: int) -> None:
    code, counters = batch.gamblers[row], store.counters[0]
    slot = store.gamblers[code]["slot"] - 1
    _remember(store, slot, batch.stamps[row] | face, batch.times[row])
    if batch.excused[row]:
        store.slots[slot]["excused_rolls"] = store.slots[slot]["rolls"]
    chains = Slots(store.scores, store.pointers, store.cursors)
    count, forced, _ = push(
        len(decoder.states), decoder.logs, chains, decoder.work, slot, face, decoder.decided
    )
    counters["forced"] += forced
    follow_path(store, decoder, batch.places, code, slot, count, int(store.cursors[slot, PENDING]))
    if store.slots[slot]["uncounted"] == RECENT:
        count_block(store, decoder, code, slot)


@inlined
def _weigh_throw(
    evidence: Evidence, machinery: Machinery, batch: RollColumns, row: int, first: int, n_dice: int
) -> int:
    _, mixture, scratch, limits = machinery
    code, time, table = (
        batch.gamblers[row],
        batch.times[row],
        batch.places[batch.stamps[row] >> PLACE_SHIFT, TABLE],
    )
    throw = Throw(batch.faces, first, n_dice, begins_hand(evidence, code, table, time))
    note_throw(evidence, mixture, scratch, code, throw, table, time)
    add_throw(evidence, mixture, scratch, code, throw)
    return judge(evidence, mixture, scratch, code, limits.threshold)


@inlined
def _begin_visit(store: Store, evidence: Evidence, machinery: Machinery, code: int, time: int) -> None:
    counters, gambler = store.counters[0], store.gamblers[code]
    repeat = 0
    if gambler["serial"] == 0:
        counters["tracked"] += 1
        counters["serial"] += 1
        gambler["serial"], gambler["newest_ever"] = counters["serial"], time
    elif time <= gambler["newest_ever"]:
        gambler["repeats"] += 1
        repeat = gambler["repeats"]
    elif time - gambler["newest_ever"] > machinery.limits.evidence_ms:
        gambler["last_alert"] = gambler["swap_odds"] = 0
        gambler["model_odds"][:] = 0
        store.counted_faces[code, :] = 0
        clear(evidence, code)
    gambler["newest_in_visit"] = time

    if counters["active"] == counters["slots"]:
        slot = counters["slots"]
        counters["slots"] += 1
    else:
        slot = store.vacant[counters["slots"] - counters["active"] - 1]
    counters["active"] += 1
    gambler["slot"] = slot + 1
    visit = store.slots[slot]
    visit["start"], visit["fingerprint"] = time, repeat
    visit["carried"] = math.log(max(weigh(evidence, machinery.mixture, machinery.scratch, code), 1.0))


@borrowing
def _end_visit(store: Store, decoder: Decoder, places: Integers, code: int) -> None:
    counters, gambler = store.counters[0], store.gamblers[code]
    slot = gambler["slot"] - 1
    visit = store.slots[slot]
    chains = Slots(store.scores, store.pointers, store.cursors)
    count = flush(len(decoder.states), chains, decoder.work, slot, decoder.decided)
    follow_path(store, decoder, places, code, slot, count, 0)
    close_segment(store, decoder, code, slot)
    count_block(store, decoder, code, slot)

    visit["rolls"] = visit["head"] = visit["excused_rolls"] = 0
    store.stamps[slot, :] = 0
    store.face_counts[slot, VISIT, :] = 0
    store.beliefs[slot, :, :] = 0
    store.vacant[counters["slots"] - counters["active"]] = slot
    counters["active"] -= 1
    gambler["slot"] = 0
    gambler["newest_ever"] = max(gambler["newest_ever"], gambler["newest_in_visit"])


@inlined
def _remember(store: Store, slot: int, stamp: int, time: int) -> None:
    visit, stamps, face = store.slots[slot], store.stamps[slot], stamp & FACE_MASK
    store.face_counts[slot, VISIT, face] += 1
    stamps[RING_AT + visit["head"]] = stamp
    visit["head"] = visit["head"] + 1 if RING_AT + visit["head"] + 1 < len(stamps) else 0
    visit["fingerprint"] = (visit["fingerprint"] * 0x5851F42D4C957F2D) + (time << 8 | face)
    visit["rolls"] += 1
    visit["uncounted"] += 1
    store.counters[0]["all_rolls"] += 1
