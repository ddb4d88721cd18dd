"""Tells an event that a table sent again from a new one. Events come in the order of their arrival."""

import math
from typing import NamedTuple

import numpy as np

from dicewatch.compiling import borrowing, inlined
from dicewatch.events.columns import NO_SEQ, Bytes, Events, Hashes, Integers, hash_bytes, scramble
from dicewatch.events.screening.echoes import EXCUSED, NEW, RESENT, judge_in_moment, judge_return
from dicewatch.events.screening.fingerprints import (
    ABSENT,
    COUNT,
    FACE_BITS,
    SAME,
    Fingerprints,
    append,
    find,
    generation,
)
from dicewatch.events.screening.records import (
    REPLAY,
    RUNS,
    UNVERIFIABLE,
    WILD_TIMES,
    Record,
    Records,
    note_fault,
)

_FACE_MASK = np.uint64(2**16 - 1)


class _Columns(NamedTuple):
    codes: Integers
    times: Integers
    stated_times: Integers
    seqs: Integers
    face_offsets: Integers
    prints: Hashes


def sift(
    events: Events, codes: Integers, records: Records, log: Fingerprints, n_faces: int, wary: bool
) -> Bytes:
    """NEW, RESENT or EXCUSED for each event. If `wary`, one that is too old to look up is not taken for new."""
    gamblers, faces, times, stated = events.gamblers, events.faces, events.times, events.stated_times
    prints, verdicts = np.empty(len(events), np.uint64), np.zeros(len(events), np.uint8)
    _fingerprint(
        gamblers.data, gamblers.offsets, faces.data, faces.offsets, times, stated, events.seqs, prints
    )
    columns = _Columns(codes, times, stated, events.seqs, faces.offsets, prints)
    _sift(columns, records, log, math.log(n_faces), wary, verdicts)
    return verdicts


@borrowing
def _fingerprint(
    gamblers: Bytes,
    gambler_offsets: Integers,
    faces: Bytes,
    face_offsets: Integers,
    times: Integers,
    stated_times: Integers,
    seqs: Integers,
    prints: Hashes,
) -> None:
    """Of all but the table. Stored state depends on these values."""
    time_bits, stated_bits, seq_bits = (
        times.view(np.uint64),
        stated_times.view(np.uint64),
        seqs.view(np.uint64),
    )
    for row in range(len(times)):
        time = time_bits[row] if stated_times[row] < 0 else stated_bits[row]
        key = scramble(scramble(seq_bits[row]) ^ time)
        key = hash_bytes(gamblers, gambler_offsets[row], gambler_offsets[row + 1], key)
        if seqs[row] != NO_SEQ:
            prints[row] = hash_bytes(faces, face_offsets[row], face_offsets[row + 1], key)
        else:
            throw = hash_bytes(faces, face_offsets[row], face_offsets[row + 1], np.uint64(0))
            prints[row] = (key & ~_FACE_MASK) | (throw & _FACE_MASK)


@borrowing
def _sift(
    columns: _Columns,
    records: Records,
    log: Fingerprints,
    surprise_of_a_die: float,
    wary: bool,
    verdicts: Bytes,
) -> None:
    (codes, times, stated_times, seqs, face_offsets, prints), current = columns, generation(log)
    for row in range(len(codes)):
        feed, seq, is_wild = records[codes[row]], seqs[row], stated_times[row] >= 0
        time = stated_times[row] if is_wild else times[row]
        fingerprint = prints[row] ^ feed["id_hash"]
        if feed["generation"] != current:
            _age(feed, current)

        # Nearly every event has a new highest seq or time, and so cannot have come before.
        verdict, unknown = NEW, False
        if seq != NO_SEQ:
            if seq <= feed["top_seq"] and time <= feed["top_time"]:
                unknown = find(log, fingerprint, log.counts[COUNT]) != SAME
                verdict = NEW if unknown else RESENT
        else:
            surprise = (face_offsets[row + 1] - face_offsets[row]) * surprise_of_a_die
            if time != feed["moment"]:
                feed["moment"], feed["echo_key"] = time, 0
                feed["moment_log_count"] = -1 if time > feed["top_time"] else log.counts[COUNT]
            if feed["moment_log_count"] > 0:
                match = find(log, fingerprint, feed["moment_log_count"])
                unknown = match == ABSENT
                verdict = NEW if unknown else judge_return(feed, match == SAME, surprise)
            if verdict == NEW and surprise:
                faces = np.uint16(fingerprint & _FACE_MASK)
                verdict = judge_in_moment(feed, fingerprint >> FACE_BITS, faces, surprise)
            if verdict == RESENT:
                note_fault(feed, REPLAY)

        if wary and unknown and verdict == NEW and 0 < time <= feed["horizon"]:
            verdicts[row] = _judge_forgotten(feed, seq, time)
            if verdicts[row] != NEW:
                continue
        verdicts[row] = verdict
        if verdict != RESENT:
            append(log, fingerprint)
            feed["top_seq"], feed["top_time"] = max(feed["top_seq"], seq), max(feed["top_time"], time)
            feed["latest"] = times[row]
            if wary:
                _extend_runs(feed, seq, time)
            if is_wild:
                note_fault(feed, WILD_TIMES)
            if log.counts[COUNT] & (len(log.ring) // 2 - 1) == 0:
                current += 1


@inlined
def _age(feed: Record, current: int) -> None:
    """The ring has moved on since the table's last event."""
    two_on = current - feed["generation"] > 1
    feed["horizon"] = feed["latest"] if two_on else feed["latest_before_generation"]
    feed["latest_before_generation"], feed["generation"] = feed["latest"], current


@inlined
def _judge_forgotten(feed: Record, seq: int, time: int) -> int:
    for run in range(RUNS if seq != NO_SEQ else 0):
        in_time = feed["run_start"][run] <= time <= feed["run_end"][run]
        if in_time and 0 <= seq - feed["run_seq"][run] < feed["run_length"][run]:
            return RESENT
    if feed["loose_start"] <= time < feed["loose_stop"]:
        note_fault(feed, UNVERIFIABLE)
        return EXCUSED
    return NEW


@inlined
def _extend_runs(feed: Record, seq: int, time: int) -> None:
    if seq == NO_SEQ:
        _loosen(feed, time, time)
        return
    shortest = 0
    for run in range(RUNS):
        length = feed["run_length"][run]
        if length and seq - feed["run_seq"][run] == length and time >= feed["run_end"][run]:
            feed["run_length"][run], feed["run_end"][run] = length + 1, time
            return
        if length < feed["run_length"][shortest]:
            shortest = run
    if feed["run_length"][shortest]:
        _loosen(feed, feed["run_start"][shortest], feed["run_end"][shortest])
    feed["run_seq"][shortest], feed["run_length"][shortest] = seq, 1
    feed["run_start"][shortest] = feed["run_end"][shortest] = time


@inlined
def _loosen(feed: Record, start: int, end: int) -> None:
    feed["loose_start"] = min(feed["loose_start"], start) if feed["loose_stop"] else start
    feed["loose_stop"] = max(feed["loose_stop"], end + 1)
