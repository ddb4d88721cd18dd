"""Migrates a snapshot of format 1, in which evidence knew only of single rolls and of the current visit."""

import math
from datetime import datetime

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from dicewatch.detection.alerts.messages import Dossier
from dicewatch.detection.alerts.spans import Footage
from dicewatch.detection.evidence.arrays import RECENT_FACES, Evidence, Record, no_evidence
from dicewatch.detection.evidence.clips import MOST_CLIP_ROLLS
from dicewatch.detection.evidence.mixture import gamblers_mixture
from dicewatch.detection.model import Model
from dicewatch.detection.refit.other_dice import N_HABITS
from dicewatch.detection.rules import Rules
from dicewatch.detection.snapshot.chunks import ChunkReader
from dicewatch.detection.snapshot.header import Header
from dicewatch.detection.snapshot.parts import Size
from dicewatch.detection.state.stamps import PLACE_SHIFT, TABLE, Stamps
from dicewatch.detection.state.store import GAMBLER, RING_AT, SLOT, Store, empty_store, recent_faces
from dicewatch.events.messages import Alert, Segment
from dicewatch.markov.arrays import Integers

_GAMBLER = np.dtype(
    [
        *((name, "<i8") for name in ("serial", "newest_in_visit", "newest_ever", "heard", "last_alert")),
        *[("slot", "<i4"), ("repeats", "<i4"), ("ceiling", "<f4"), ("swap_odds", "<f4")],
        *[("era", "<i4"), ("influence", "<f4")],
    ]
)
_SLOT = np.dtype(
    [
        *[("rolls", "<i8"), ("fingerprint", "<i8"), ("stays", "<i4")],
        *((name, "<i2") for name in ("head", "uncounted", "segment_state", "alert")),
        *[("scale", "<i4"), ("stretch_rolls", "<f4", 2), ("mark_stay", "<i4", 2), ("mark_level", "<f4", 2)],
        *[("start", "<i8"), ("peak", "<f8"), ("reported_peak", "<f4"), ("carried", "<f4")],
    ]
)
# A slot's stamps were the first rolls of two stretches, a segment's end, the ends of six stays, and the ring.
# Its face counts were the stretches', the visit's and the segment's.
_STRETCHES, _SEGMENT_END, _STAYS_AT, _STAYS, _RING_AT = 2, 2, 3, 6, 15
_TRAIL, _FADED, _LOG_SCALE_STEP = 20, 2, 24 * math.log(2)
_WORTH_A_HISTORY = 100


class _OldAlert(Struct):
    alert: Alert
    stretch: int
    bound: float


class OldHeader(Struct):
    rules: Rules
    model: Model
    version: int
    segments: dict[int, Segment]
    cases: dict[int, _OldAlert]
    n_gamblers: Size
    n_seats: Size
    n_tables: Size
    n_places: Size

    def upgraded(self) -> Header:
        """`read_arrays` fills in the dossiers."""
        sizes = self.n_gamblers, self.n_seats, self.n_tables, self.n_places
        return Header(self.rules, self.model, self.version, self.segments, {}, *sizes)


def read_arrays(
    reader: ChunkReader, old: OldHeader, stamps: Stamps, dossiers: dict[int, Dossier]
) -> tuple[Store, Evidence]:
    mixture, empty, n_faces = (
        gamblers_mixture(old.rules.model),
        empty_store(old.rules),
        old.rules.model.n_faces,
    )
    evidence = no_evidence(mixture, old.n_gamblers)
    counters, transitions = (reader.read(len(like), like) for like in empty[:2])
    gamblers, by_roll, roll_counts = (
        reader.read(old.n_gamblers, like)
        for like in (np.zeros(0, _GAMBLER), evidence.by_roll, evidence.roll_counts)
    )
    shapes = (
        np.zeros(0, _SLOT),
        np.zeros((0, _RING_AT + empty.stamps.shape[1] - RING_AT), np.int64),
        np.zeros((0, _TRAIL), np.int32),
        np.zeros((0, _STRETCHES + 2, n_faces), np.uint32),
        empty.beliefs[:, 0],
        *empty[Store._fields.index("scores") :],
    )
    slots, slot_stamps, _, face_counts, beliefs, *decoding = (
        reader.read(old.n_seats, like) for like in shapes
    )
    store = Store(
        counters,
        transitions,
        _with_fields(gamblers, GAMBLER),
        np.zeros((old.n_gamblers, n_faces), np.uint16),
        _with_fields(slots, SLOT),
        np.delete(
            slot_stamps, [column for column in range(_RING_AT) if column != _SEGMENT_END], axis=1
        ).copy(),
        face_counts[:, _STRETCHES:].copy(),
        np.repeat(beliefs[:, None], N_HABITS, axis=1),
        *decoding,
    )
    evidence = evidence._replace(by_roll=by_roll, roll_counts=roll_counts)
    evidence.subjects["ceiling"] = gamblers["ceiling"]

    quick_from = mixture.members.swapped - 1
    for code in np.flatnonzero((gamblers["slot"] > 0) & (gamblers["ceiling"] > 0)).tolist():
        serial, slot = int(gamblers[code]["serial"]), gamblers[code]["slot"] - 1
        held = old.cases.get(serial)
        if held or by_roll[code].sum() > _WORTH_A_HISTORY:
            stretch = (
                held.stretch
                if held
                else int(by_roll[code, quick_from:].sum() > by_roll[code, :quick_from].sum())
            )
            stays, counts = (
                _stays(slots[slot], slot_stamps[slot].tolist(), stretch),
                face_counts[slot, stretch],
            )
            if held:
                dossiers[serial] = _dossier(held, slots[slot], stays, counts, stamps)
                counts = np.array(dossiers[serial].alert.face_counts)
            _begin_history(evidence, code, [] if held else stays, counts, stamps)
            subject, faces = evidence.subjects[code], recent_faces(store, slot)
            if held and slots[slot]["alert"] == _FADED:
                faces = np.array(held.alert.recent_faces, np.uint8) - 1
            evidence.recent_faces[code][
                :, np.arange(subject["rolls"] - len(faces), subject["rolls"]) % RECENT_FACES
            ] = faces
            if held:
                _go_on_alerting(evidence, code, slots[slot])
    return store, evidence


def _with_fields(records: np.ndarray, dtype: np.dtype) -> np.ndarray:
    new = np.zeros(len(records), dtype)
    for name in set(dtype.names or ()) & set(records.dtype.names or ()):
        new[name] = records[name]
    return new


def _stays(visit: Record, stamps: list[int], stretch: int) -> list[tuple[int, int]]:
    """The stamps at the ends of the latest stays in a stretch."""
    stays = (
        range(visit["mark_stay"][stretch], visit["stays"]) if visit["stretch_rolls"][stretch] else range(0)
    )
    columns = {stay: _STAYS_AT + 2 * (stay % _STAYS) for stay in stays[-_STAYS:]}
    return [
        (stamps[stretch if stay == stays[0] else column], stamps[column + 1])
        for stay, column in columns.items()
    ]


def _begin_history(
    evidence: Evidence, code: int, stays: list[tuple[int, int]], counts: Integers, stamps: Stamps
) -> None:
    """Only the stretch's counts are known, so they all go to the first clip."""
    subject = evidence.subjects[code]
    subject["rolls"] = counts.sum()
    if not stays or counts.sum() > MOST_CLIP_ROLLS:
        return
    for index, ends in enumerate(stays):
        start, end = sorted(map(stamps.time, ends))
        table = stamps.places[ends[1] >> PLACE_SHIFT, TABLE]
        evidence.clips[code, index] = start, min(end - start, 2**30), table, 0 if index else counts.sum(), 0
        subject["n_clips"], subject["last_table"], subject["last_time"] = index + 1, table, end
    evidence.clip_counts[code, 0] = counts


def _dossier(
    held: _OldAlert, visit: Record, stays: list[tuple[int, int]], counts: Integers, stamps: Stamps
) -> Dossier:
    alert = held.alert
    if visit["alert"] == _FADED:
        ends = [(span.table_id, _milliseconds(span.start), _milliseconds(span.end)) for span in alert.spans]
    else:
        ends = [
            (stamps.table(stay[1]), min(map(stamps.time, stay)), max(map(stamps.time, stay)))
            for stay in stays
        ]
        tables = dict.fromkeys([*alert.table_ids, *(table for table, _, _ in ends)])
        alert = replace(alert, face_counts=counts.tolist(), table_ids=list(tables))
    if (start := _milliseconds(alert.start)) < ends[0][1]:  # of a stay that was no longer kept
        ends.insert(0, (alert.table_ids[0], start, start))
    raised, rolls = _milliseconds(alert.raised_at), sum(alert.face_counts) // len(ends)
    spans = [Footage(table, start, end, rolls, start <= raised <= end) for table, start, end in ends]
    return Dossier(alert, held.bound, spans, list(spans))


def _go_on_alerting(evidence: Evidence, code: int, visit: Record) -> None:
    subject = evidence.subjects[code]
    subject["alerted"], subject["revisions"] = 1, 1
    subject["peak"], subject["reported_peak"] = visit["peak"], visit["reported_peak"]
    subject["peak_rolls"] = subject["reported_rolls"] = subject["rolls"]
    subject["log_scale"] = visit["scale"] * _LOG_SCALE_STEP
    if evidence.by_roll[code].max() > 2.0**62:
        evidence.by_roll[code] *= 2.0**-48
        subject["log_scale"] += 2 * _LOG_SCALE_STEP


def _milliseconds(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 1000)
