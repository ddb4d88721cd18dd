"""The loop over rolls: visits begin and end, and each roll goes to the decoder, the refit and the evidence.

The loop makes no message. It leaves notes for segments, and stops for whatever else needs Python, which
reads the state as that roll left it and then resumes the loop.
"""

import math
from typing import NamedTuple

import numpy as np

from dicewatch.compiling import borrowing, inlined
from dicewatch.detection.decoding import Decoder, close_segment, follow_path, notes_are_full, same_table
from dicewatch.detection.evidence import add_roll, rescale, weigh
from dicewatch.detection.mixture import Mixture
from dicewatch.detection.places import FACE_MASK, PLACE_SHIFT
from dicewatch.detection.smoothing import count_block
from dicewatch.detection.store import (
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


class Batch(NamedTuple):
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
    store: Store, decoder: Decoder, mixture: Mixture, limits: Limits, batch: Batch, first_row: int, die: int
) -> tuple[int, int, int]:
    """Go on from `batch.faces[die]`, of `first_row` or the next row. Returns why and where it stopped."""
    tally, n_states = store.tally[0], len(decoder.states)
    for row in range(first_row, len(batch.times)):
        if row % _FETCH_AHEAD == 0 and tally["active"] > _FIT_IN_CACHE:
            decoder.work[0, 0] = fetch(store, batch.gamblers[row : row + _FETCH_AHEAD])
        code, time, stop = batch.gamblers[row], batch.times[row], batch.offsets[row + 1]
        gambler = store.gamblers[code]
        while die < stop:
            if notes_are_full(store, decoder):
                return NOTES_FULL, row, die
            if gambler["serial"] == 0 and tally["tracked"] >= limits.max_gamblers:
                if tally["active"] < limits.max_gamblers:
                    return NO_ROOM, row, die
                batch.gamblers[row], die = REFUSED, stop
                break
            if gambler["seat"] != 0 and time - gambler["last_time"] > limits.visit_gap_ms:
                if store.seats[gambler["seat"] - 1]["alert"] != NO_ALERT:
                    return ALERTED_VISIT_OVER, row, die
                _end_visit(store, decoder, batch.places, code)
            if gambler["serial"] != 0 and time < gambler["last_time"]:
                tally["late"] += 1
            if gambler["seat"] == 0:
                _begin_visit(store, mixture, limits, code, time)
            gambler["last_time"] = max(gambler["last_time"], time)
            gambler["heard"] = batch.now

            seat, face = gambler["seat"] - 1, np.int64(batch.faces[die]).item()
            die += 1
            _remember(store, batch.places, seat, batch.stamps[row] | face, time)
            count, forced, _ = push(
                n_states, decoder.log_start, decoder.log_transition, decoder.log_emission,
                store.scores, store.pointers, store.cursors, decoder.work, seat, face, decoder.decided,
            )  # fmt: skip
            tally["forced"] += forced
            follow_path(store, decoder, batch.places, code, seat, count, int(store.cursors[seat, PENDING]))
            if store.seats[seat]["uncounted"] == RECENT:
                count_block(store, decoder, gambler, seat)

            # Summing the evidence costs more than updating it, so it waits until it might matter.
            growth = add_roll(mixture, n_states, store.evidence[code], store.learnt[code], face, decoder.work)
            ceiling = (np.float64(gambler["ceiling"]) + 1) * max(growth, 1.0) * 1.0001
            if ceiling < limits.threshold and store.seats[seat]["alert"] == NO_ALERT:
                gambler["ceiling"] = ceiling
            else:
                news = _judge(store, mixture, limits.threshold, code, seat, die == stop)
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
    tally, gambler, evidence = store.tally[0], store.gamblers[code], store.evidence[code]
    repeat = 0
    if gambler["serial"] == 0:
        tally["tracked"] += 1
        tally["serial"] += 1
        gambler["serial"], gambler["latest_time"] = tally["serial"], time
    elif time <= gambler["latest_time"]:
        gambler["repeats"] += 1
        repeat = gambler["repeats"]
    elif time - gambler["latest_time"] > limits.evidence_ms:
        gambler["last_alert"] = gambler["swap_odds"] = 0
        _clear_evidence(store, code)
    gambler["last_time"] = time

    if tally["active"] == tally["seats"]:
        seat = tally["seats"]
        tally["seats"] += 1
    else:
        seat = store.vacant[tally["seats"] - tally["active"] - 1]
    tally["active"] += 1
    gambler["seat"] = seat + 1
    visit = store.seats[seat]
    visit["start"], visit["fingerprint"] = time, repeat
    slow, quick = weigh(mixture, evidence)
    visit["carried"] = math.log(max(slow + quick, 1.0))
    _mark(store, seat, SLOW, slow)
    _mark(store, seat, QUICK, quick)


@borrowing
def _end_visit(store: Store, decoder: Decoder, places: Integers, code: int) -> None:
    tally, gambler = store.tally[0], store.gamblers[code]
    seat = gambler["seat"] - 1
    visit = store.seats[seat]
    count = flush(
        len(decoder.states), store.scores, store.pointers, store.cursors, decoder.work, seat, decoder.decided
    )
    follow_path(store, decoder, places, code, seat, count, 0)
    close_segment(store, decoder, code, seat)
    count_block(store, decoder, gambler, seat)
    if visit["alert"] != NO_ALERT:
        _clear_evidence(store, code)

    visit["rolls"] = visit["stays"] = visit["head"] = visit["alert"] = visit["scale"] = 0
    store.stamps[seat, :] = 0
    store.trails[seat, :] = 0
    store.face_counts[seat, VISIT, :] = 0
    store.beliefs[seat, :] = 0
    store.vacant[tally["seats"] - tally["active"]] = seat
    tally["active"] -= 1
    gambler["seat"] = 0
    gambler["latest_time"] = max(gambler["latest_time"], gambler["last_time"])


@inlined
def _clear_evidence(store: Store, code: int) -> None:
    store.gamblers[code]["ceiling"] = 0
    store.evidence[code, :] = 0
    store.learnt[code, :, :] = 0


@inlined
def _remember(store: Store, places: Integers, seat: int, stamp: int, time: int) -> None:
    visit, stamps, face = store.seats[seat], store.stamps[seat], stamp & FACE_MASK
    span = SPANS_AT + 2 * ((visit["stays"] - 1) % SPANS)
    if not same_table(places, stamp, stamps[span + 1]):
        span = SPANS_AT + 2 * (visit["stays"] % SPANS)
        stamps[span] = stamp
        store.trails[seat, visit["stays"] % TRAIL] = stamp >> PLACE_SHIFT
        visit["stays"] += 1
    stamps[span + 1] = stamp
    for stretch in range(2):
        if visit["stretch_rolls"][stretch] == 0:
            stamps[stretch], visit["mark_stay"][stretch] = stamp, visit["stays"] - 1
        visit["stretch_rolls"][stretch] += 1
        store.face_counts[seat, stretch, face] += 1
    store.face_counts[seat, VISIT, face] += 1

    stamps[RING_AT + visit["head"]] = stamp
    visit["head"] = visit["head"] + 1 if RING_AT + visit["head"] + 1 < len(stamps) else 0
    visit["fingerprint"] = (visit["fingerprint"] * 0x5851F42D4C957F2D) + (time << 8 | face)
    visit["rolls"] += 1
    visit["uncounted"] += 1
    store.tally[0]["all_rolls"] += 1


@inlined
def _judge(store: Store, mixture: Mixture, threshold: float, code: int, seat: int, ends_throw: bool) -> int:
    visit, evidence = store.seats[seat], store.evidence[code]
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
                _mark(store, seat, stretch, level)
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
def _mark(store: Store, seat: int, stretch: int, level: float) -> None:
    """Start a stretch at the next roll."""
    visit = store.seats[seat]
    visit["stretch_rolls"][stretch], visit["mark_level"][stretch] = 0, level
    for face in range(store.face_counts.shape[2]):
        store.face_counts[seat, stretch, face] = 0
