"""Checks on a snapshot whose checksums match. The kernels check no index, so each is checked here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dicewatch.detection.alerts.messages import Dossier
from dicewatch.detection.evidence.arrays import MOST_CLIPS, Evidence
from dicewatch.detection.evidence.mixture import Mixture
from dicewatch.detection.evidence.statistic import MOST_LEARNT
from dicewatch.detection.model import Model, format_model, parse_model
from dicewatch.detection.rules import Rules
from dicewatch.detection.snapshot.chunks import damaged
from dicewatch.detection.state.roster import Roster
from dicewatch.detection.state.rows import blocks
from dicewatch.detection.state.stamps import FACE_MASK, PERIOD, PERIOD_BITS, PLACE_SHIFT, TABLE
from dicewatch.detection.state.store import RECENT, RING_AT
from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Ragged
from dicewatch.events.messages import Segment

_MAX_LAG = 4096
_HUGE = 2**62
_MOST_EVIDENCE = 2.0**80
_EARLIEST_MS, _LATEST_MS = -6 * 10**13, 25 * 10**13  # well within the years 1 to 9999


def check_rules(rules: Rules, model: Model) -> None:
    try:
        for each in (rules.model, model):
            parse_model(format_model(each))
    except DicewatchError as error:
        raise damaged(f"in its model, {error}") from None
    require("model", np.shape(model.emission) == np.shape(rules.model.emission))
    require("lag", 0 <= rules.lag <= _MAX_LAG)
    require("threshold", 1 < rules.false_alarm_rolls <= 1e18)
    require(
        "limits", all(0 <= n < _HUGE for n in (rules.visit_gap_ms, rules.evidence_ms, rules.max_gamblers))
    )


def check_ids(ids: Ragged) -> None:
    require("ids", ids.offsets[0] == 0)
    within("ids", ids.offsets, 0, len(ids.data))
    within("ids", ids.lengths(), 0, len(ids.data))
    try:
        str(ids.data.data, "utf-8")
    except UnicodeError:
        raise damaged("an id is not text") from None
    require("ids", (ids.data[ids.offsets[ids.offsets < len(ids.data)]] & 0xC0 != 0x80).all())


def check_state(
    roster: Roster, rules: Rules, segments: dict[int, Segment], dossiers: dict[int, Dossier]
) -> None:
    _check_slots(roster)
    _check_stamps(roster, rules.model.n_faces)
    _check_chains(roster, rules)
    check_evidence(roster.evidence, roster.mixture, len(roster.stamps.tables))
    store = roster.store
    for name in ("swap_odds", "model_odds"):
        within("odds", store.gamblers[name], -100, 100)
    within("beliefs", store.beliefs, 0, 1)
    within("counts", store.transitions, 0, _HUGE)
    within("gate", store.counters["gate_gain"], -_HUGE, _HUGE)
    for name in ("carried", "rolls"):
        within(name, store.slots[name], 0, _HUGE)
    within("times", store.slots["start"], _EARLIEST_MS, _LATEST_MS)

    visiting = store.gamblers[store.gamblers["slot"] > 0]
    in_segment = visiting["serial"][store.slots["segment_state"][visiting["slot"] - 1] > 0]
    require("segments", set(in_segment.tolist()) == segments.keys())
    require("segments", all(segment.state in rules.model.states for segment in segments.values()))
    alerted = store.gamblers[roster.evidence.subjects["alerted"] != 0]
    require(
        "alerts",
        set(alerted["serial"].tolist()) == {serial for serial, held in dossiers.items() if held.live},
    )
    require("alerts", alerted["slot"].all())
    for held in dossiers.values():
        require(
            "alerts", held.bound > 1 and held.spans and len(held.alert.face_counts) == rules.model.n_faces
        )
        within(
            "times",
            np.array([(span.start, span.end) for span in held.spans], float),
            _EARLIEST_MS,
            _LATEST_MS,
        )


def check_evidence(evidence: Evidence, mixture: Mixture, n_tables: int) -> None:
    subjects, clips = evidence.subjects, evidence.clips
    for parts in (evidence.by_roll, evidence.kept_throws):
        within("evidence", parts, 0, _MOST_EVIDENCE)
    within("evidence", evidence.swapped_throws, 0, int(np.float32(_MOST_EVIDENCE).view(np.uint32)) >> 16)
    within("evidence", subjects["ceiling"], 0, 2.0**127)
    for counts in (evidence.roll_counts, evidence.throw_counts):
        within("counts", counts, 0, MOST_LEARNT)
    for name in ("rolls", "peak_rolls", "peak", "reported_peak", "log_scale", "folded"):
        within(name, subjects[name], 0, _HUGE)
    within("outcomes", subjects["last_outcome"], 0, len(mixture.throws.inverse_fair))
    within("faces", evidence.recent_faces, 0, len(mixture.rolls.inverse_fair) - 1)
    within("alerts", subjects["alerted"], 0, 1)
    require("alerts", (subjects["peak"][subjects["alerted"] == 1] > 0).all())
    within("clips", subjects["n_clips"], 0, MOST_CLIPS)
    within("clips", subjects["n_clips"] + subjects["alerted"], 0, MOST_CLIPS)
    within("clips", subjects["confirmed"], 0, MOST_CLIPS)
    require("clips", (subjects["confirmed"] <= subjects["n_clips"] * subjects["alerted"]).all())
    first_clips = evidence.since.max(axis=1, initial=0)
    require("clips", ((first_clips < np.maximum(subjects["n_clips"], 1)) | (subjects["alerted"] == 1)).all())
    within("clips", first_clips, 0, MOST_CLIPS - 1)
    within("clips", clips["duration"], 0, 2**31)
    within("clips", clips["level"], 0, 100)
    for times in (clips["start"], subjects["last_time"]):
        within("times", times, _EARLIEST_MS, _LATEST_MS)
    for tables in (clips["table"], subjects["last_table"]):
        within("tables", tables, 0, max(n_tables - 1, 0))


def _check_slots(roster: Roster) -> None:
    store, counters = roster.store, roster.counters
    serials, slot_of = store.gamblers["serial"], store.gamblers["slot"]
    tracked, taken = np.sort(serials[serials != 0]), slot_of[slot_of != 0] - 1
    totals = [counters[name] for name in ("tracked", "active", "slots", "notes", "late", "forced")]
    require("totals", totals == [len(tracked), len(taken), len(store.slots), 0, 0, 0])
    require("totals", all(0 <= counters[name] < _HUGE for name in ("serial", "all_rolls", "counted_rolls")))
    within("serials", tracked, 1, counters["serial"])
    require("serials", np.diff(tracked).all() and serials[slot_of != 0].all())
    vacant = store.vacant[: len(store.slots) - len(taken)]
    require("slots", np.array_equal(np.sort(np.append(taken, vacant)), np.arange(len(store.slots))))
    for name in ("rolls", "segment_state"):
        require("slots", not store.slots[name][vacant].any())
    require("slots", not store.stamps[vacant, :RING_AT].any())


def _check_stamps(roster: Roster, n_faces: int) -> None:
    store, stamps = roster.store, roster.stamps
    require("places", stamps.count > 0 and stamps.places[0].tolist() == [-1, 0])
    within("places", stamps.places[1:, TABLE], 0, len(stamps.tables) - 1)
    within("places", stamps.places[:, PERIOD], _EARLIEST_MS >> PERIOD_BITS, _LATEST_MS >> PERIOD_BITS)
    for block in blocks(store.stamps, 256):
        within("places", block, 0, (stamps.count << PLACE_SHIFT) - 1)
        within("faces", block & FACE_MASK, 0, n_faces - 1)
    within("cursors", store.slots["head"], 0, store.stamps.shape[1] - RING_AT - 1)
    within("cursors", store.slots["uncounted"], 0, RECENT - 1)


def _check_chains(roster: Roster, rules: Rules) -> None:
    store, n_states = roster.store, len(rules.model.states)
    pending, oldest, before_pivot, last = store.cursors.T
    within("states", store.slots["segment_state"], 0, n_states - 1)
    within("states", store.pointers, 0, n_states - 1)
    within("states", last, 0, n_states)
    within("scores", store.scores, -np.inf, 0)
    within("cursors", pending, 0, rules.lag)
    within("cursors", oldest, 0, rules.lag)
    within("cursors", before_pivot, -1, rules.lag)
    require("cursors", (before_pivot <= pending).all())


def within(what: str, values: NDArray[Any], low: float, high: float) -> None:
    require(what, values.size == 0 or (low <= values.min() and values.max() <= high))


def require(what: str, holds: object) -> None:
    if not holds:
        raise damaged(f"it has impossible {what}")
