"""The loop over rolls: visits begin and end, and each roll goes to the decoder, the refit and the evidence.

The loop makes no message. It leaves notes for segments, and stops for whatever else needs Python, which
reads the state as that roll left it and then resumes the loop.
"""

import math
from typing import NamedTuple

import numpy as np

from dicewatch.compiling import borrowing, inlined
from dicewatch.detection.alerts.evidence import add_roll, rescale, weigh
from dicewatch.detection.alerts.mixture import Mixture
from dicewatch.detection.refit.counting import count_block
from dicewatch.detection.segments.decoding import (
    Decoder,
    close_segment,
    follow_path,
    notes_are_full,
    same_table,
)
from dicewatch.detection.state.stamps import FACE_MASK, PLACE_SHIFT
from dicewatch.detection.state.store import (
    FADED,
    NO_ALERT,
    QUICK,
    RECENT,
    RING_AT,
    RISING,
    SLOW,
    SPANS,
    SPANS_AT,
    TRAIL,
    VISIT,
    Record,
    Store,
    fetch,
)
from dicewatch.markov.arrays import Bytes, Integers
from dicewatch.markov.fixed_lag import PENDING, flush, push

# Why the loop stopped. For the last three, the roll has been taken in.
DONE, NOTES_FULL, NO_ROOM, ALERTED_VISIT_OVER, ALERT_RAISED, ALERT_GREW, ALERT_FADED = range(7)
REFUSED = -1  # replaces the gambler's code in the batch

_FETCH_AHEAD = 32
_FIT_IN_CACHE = 500  # gamblers
_GROWTH_TO_REPORT = 1.5  # of the log evidence
# An alert stops following the rolls once its log evidence has fallen by both of these.
_FALL_TO_FADE, _SHARE_TO_FADE = 2.5, 0.04
# An alerted gambler's evidence is kept between these, above any threshold and within float32.
_SCALE_UP_BELOW, _SCALE_DOWN_ABOVE = 2.0**62, 2.0**100
_SCALE_STEP = 2.0**24
LOG_SCALE_STEP = math.log(_SCALE_STEP)


class RollColumns(NamedTuple):
    gamblers: Integers
    stamps: Integers
    times: Integers
    faces: Bytes
    offsets: Integers
    places: Integers
    now: int


class Limits(NamedTuple):
    visit_gap_ms: int
    evidence_ms: int
    max_gamblers: int
    threshold: float


@borrowing
def take_rolls(
    store: Store,
    decoder: Decoder,
    mixture: Mixture,
    limits: Limits,
    batch: RollColumns,
    first_row: int,
    die: int,
) -> tuple[int, int, int]:
    """Go on from `batch.faces[die]`, of `first_row` or the next row. Returns why and where it stopped."""
    counters, n_states = store.counters[0], len(decoder.states)
    for row in range(first_row, len(batch.times)):
        if row % _FETCH_AHEAD == 0 and counters["active"] > _FIT_IN_CACHE:
            decoder.work[0, 0] = fetch(store, batch.gamblers[row : row + _FETCH_AHEAD])
        code, time, stop = batch.gamblers[row], batch.times[row], batch.offsets[row + 1]
        gambler = store.gamblers[code]
        while die < stop:
            if notes_are_full(store, decoder):
                return NOTES_FULL, row, die
            if gambler["serial"] == 0 and counters["tracked"] >= limits.max_gamblers:
                if counters["active"] < limits.max_gamblers:
                    return NO_ROOM, row, die
                batch.gamblers[row], die = REFUSED, stop
                break
            if gambler["slot"] != 0 and time - gambler["last_time"] > limits.visit_gap_ms:
                if store.slots[gambler["slot"] - 1]["alert"] != NO_ALERT:
                    return ALERTED_VISIT_OVER, row, die
                _end_visit(store, decoder, batch.places, code)
            if gambler["serial"] != 0 and time < gambler["last_time"]:
                counters["late"] += 1
            if gambler["slot"] == 0:
                _begin_visit(store, mixture, limits, code, time)
            gambler["last_time"] = max(gambler["last_time"], time)
            gambler["heard"] = batch.now

            slot, face = gambler["slot"] - 1, np.int64(batch.faces[die]).item()
            die += 1
            _remember(store, batch.places, slot, batch.stamps[row] | face, time)
            count, forced, _ = push(
                n_states, decoder.log_start, decoder.log_transition, decoder.log_emission,
                store.scores, store.pointers, store.cursors, decoder.work, slot, face, decoder.decided,
            )  # fmt: skip
            counters["forced"] += forced
            follow_path(store, decoder, batch.places, code, slot, count, int(store.cursors[slot, PENDING]))
            if store.slots[slot]["uncounted"] == RECENT:
                count_block(store, decoder, gambler, slot)

            # Summing the evidence costs more than updating it, so it waits until it might matter.
            growth = add_roll(mixture, n_states, store.evidence[code], store.learnt[code], face, decoder.work)
            ceiling = (np.float64(gambler["ceiling"]) + 1) * max(growth, 1.0) * 1.0001
            if ceiling < limits.threshold and store.slots[slot]["alert"] == NO_ALERT:
                gambler["ceiling"] = ceiling
            else:
                news = _judge(store, mixture, limits.threshold, code, slot, die == stop)
                if news != DONE:
                    return news, row, die
    return DONE, len(batch.times), die


@borrowing
def end_visits(store: Store, decoder: Decoder, places: Integers, codes: Integers) -> int:
    """Returns how many it ended before the notes were full."""
    for index in range(len(codes)):
        if notes_are_full(store, decoder):
            return index
        _end_visit(store, decoder, places, codes[index])
    return len(codes)


@inlined
def _begin_visit(store: Store, mixture: Mixture, limits: Limits, code: int, time: int) -> None:
    counters, gambler, evidence = store.counters[0], store.gamblers[code], store.evidence[code]
    repeat = 0
    if gambler["serial"] == 0:
        counters["tracked"] += 1
        counters["serial"] += 1
        gambler["serial"], gambler["newest_ever"] = counters["serial"], time
    elif time <= gambler["newest_ever"]:
        gambler["repeats"] += 1
        repeat = gambler["repeats"]
    elif time - gambler["newest_ever"] > limits.evidence_ms:
        gambler["last_alert"] = gambler["swap_odds"] = 0
        _clear_evidence(store, code)
    gambler["last_time"] = time

    if counters["active"] == counters["slots"]:
        slot = counters["slots"]
        counters["slots"] += 1
    else:
        slot = store.vacant[counters["slots"] - counters["active"] - 1]
    counters["active"] += 1
    gambler["slot"] = slot + 1
    visit = store.slots[slot]
    visit["start"], visit["fingerprint"] = time, repeat
    slow, quick = weigh(mixture, evidence)
    visit["carried"] = math.log(max(slow + quick, 1.0))
    _mark(store, slot, SLOW, slow)
    _mark(store, slot, QUICK, quick)


@borrowing
def _end_visit(store: Store, decoder: Decoder, places: Integers, code: int) -> None:
    counters, gambler = store.counters[0], store.gamblers[code]
    slot = gambler["slot"] - 1
    visit = store.slots[slot]
    count = flush(
        len(decoder.states), store.scores, store.pointers, store.cursors, decoder.work, slot, decoder.decided
    )
    follow_path(store, decoder, places, code, slot, count, 0)
    close_segment(store, decoder, code, slot)
    count_block(store, decoder, gambler, slot)
    if visit["alert"] != NO_ALERT:
        _clear_evidence(store, code)

    visit["rolls"] = visit["stays"] = visit["head"] = visit["alert"] = visit["scale"] = 0
    store.stamps[slot, :] = 0
    store.trails[slot, :] = 0
    store.face_counts[slot, VISIT, :] = 0
    store.beliefs[slot, :] = 0
    store.vacant[counters["slots"] - counters["active"]] = slot
    counters["active"] -= 1
    gambler["slot"] = 0
    gambler["newest_ever"] = max(gambler["newest_ever"], gambler["last_time"])


@inlined
def _clear_evidence(store: Store, code: int) -> None:
    store.gamblers[code]["ceiling"] = 0
    store.evidence[code, :] = 0
    store.learnt[code, :, :] = 0


@inlined
def _remember(store: Store, places: Integers, slot: int, stamp: int, time: int) -> None:
    visit, stamps, face = store.slots[slot], store.stamps[slot], stamp & FACE_MASK
    span = SPANS_AT + 2 * ((visit["stays"] - 1) % SPANS)
    if not same_table(places, stamp, stamps[span + 1]):
        span = SPANS_AT + 2 * (visit["stays"] % SPANS)
        stamps[span] = stamp
        store.trails[slot, visit["stays"] % TRAIL] = stamp >> PLACE_SHIFT
        visit["stays"] += 1
    stamps[span + 1] = stamp
    for stretch in range(2):
        if visit["stretch_rolls"][stretch] == 0:
            stamps[stretch], visit["mark_stay"][stretch] = stamp, visit["stays"] - 1
        visit["stretch_rolls"][stretch] += 1
        store.face_counts[slot, stretch, face] += 1
    store.face_counts[slot, VISIT, face] += 1

    stamps[RING_AT + visit["head"]] = stamp
    visit["head"] = visit["head"] + 1 if RING_AT + visit["head"] + 1 < len(stamps) else 0
    visit["fingerprint"] = (visit["fingerprint"] * 0x5851F42D4C957F2D) + (time << 8 | face)
    visit["rolls"] += 1
    visit["uncounted"] += 1
    store.counters[0]["all_rolls"] += 1


@inlined
def _judge(store: Store, mixture: Mixture, threshold: float, code: int, slot: int, ends_throw: bool) -> int:
    visit, evidence = store.slots[slot], store.evidence[code]
    slow, quick = weigh(mixture, evidence)
    total = slow + quick
    news = DONE
    if visit["alert"] == NO_ALERT and total < threshold:
        # A stretch starts afresh once it has brought less than fair dice would, on average.
        for stretch in range(2 if ends_throw else 0):
            level = slow if stretch == SLOW else quick
            weight = mixture.lasting_weight if stretch == SLOW else 1 - mixture.lasting_weight
            rolls = np.float64(visit["stretch_rolls"][stretch])
            if level < visit["mark_level"][stretch] + 0.5 * weight * rolls:
                _mark(store, slot, stretch, level)
    else:
        news = _follow_alert(visit, math.log(total) + visit["scale"] * LOG_SCALE_STEP)
        if total > _SCALE_DOWN_ABOVE or (total < _SCALE_UP_BELOW and visit["scale"] > 0):
            down = total > _SCALE_DOWN_ABOVE
            factor = 1 / _SCALE_STEP if down else _SCALE_STEP
            visit["scale"] += 1 if down else -1
            rescale(evidence, factor)
            total *= factor
    store.gamblers[code]["ceiling"] = total
    return news


@inlined
def _follow_alert(visit: Record, evidence: float) -> int:
    news = DONE
    if visit["alert"] == NO_ALERT or evidence > visit["peak"]:
        if visit["alert"] == NO_ALERT or evidence >= _GROWTH_TO_REPORT * np.float64(visit["reported_peak"]):
            news = ALERT_RAISED if visit["alert"] == NO_ALERT else ALERT_GREW
            visit["reported_peak"] = evidence
        visit["alert"], visit["peak"] = RISING, evidence
    elif visit["alert"] == RISING and visit["peak"] - evidence > max(
        _FALL_TO_FADE, _SHARE_TO_FADE * evidence
    ):
        visit["alert"], news = FADED, ALERT_FADED
    return news


@inlined
def _mark(store: Store, slot: int, stretch: int, level: float) -> None:
    """Start a stretch at the next roll."""
    visit = store.slots[slot]
    visit["stretch_rolls"][stretch], visit["mark_level"][stretch] = 0, level
    for face in range(store.face_counts.shape[2]):
        store.face_counts[slot, stretch, face] = 0
