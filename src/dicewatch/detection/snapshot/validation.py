"""Checks on a snapshot whose checksums match. The kernels check no index, so each is checked here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dicewatch.detection.alerts.evidence import MOST_LEARNT
from dicewatch.detection.alerts.messages import OpenAlert
from dicewatch.detection.model import Model, format_model, parse_model
from dicewatch.detection.rules import Rules
from dicewatch.detection.snapshot.chunks import damaged
from dicewatch.detection.state.roster import Roster
from dicewatch.detection.state.rows import blocks
from dicewatch.detection.state.stamps import FACE_MASK, PERIOD, PERIOD_BITS, PLACE_SHIFT, TABLE
from dicewatch.detection.state.store import FADED, QUICK, RECENT, RING_AT, SLOW
from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Ragged
from dicewatch.events.messages import Segment

_MAX_LAG = 4096
_HUGE = 2**62
_EARLIEST_MS, _LATEST_MS = -6 * 10**13, 25 * 10**13  # well within the years 1 to 9999


def check_rules(rules: Rules, model: Model) -> None:
    try:
        for each in (rules.model, model):
            parse_model(format_model(each))
    except DicewatchError as error:
        raise damaged(f"in its model, {error}") from None
    _require("model", np.shape(model.emission) == np.shape(rules.model.emission))
    _require("lag", 0 <= rules.lag <= _MAX_LAG)
    _require("threshold", 1 < rules.false_alarm_rolls <= 1e18)
    _require(
        "limits", all(0 <= n < _HUGE for n in (rules.visit_gap_ms, rules.evidence_ms, rules.max_gamblers))
    )


def check_ids(ids: Ragged) -> None:
    _require("ids", ids.offsets[0] == 0)
    _within("ids", ids.offsets, 0, len(ids.data))
    _within("ids", ids.lengths(), 0, len(ids.data))
    try:
        str(ids.data.data, "utf-8")
    except UnicodeError:
        raise damaged("an id is not text") from None
    _require("ids", (ids.data[ids.offsets[ids.offsets < len(ids.data)]] & 0xC0 != 0x80).all())


def check_state(
    roster: Roster, rules: Rules, segments: dict[int, Segment], open_alerts: dict[int, OpenAlert]
) -> None:
    _check_slots(roster)
    _check_stamps(roster, rules.model.n_faces)
    _check_chains(roster, rules)
    store = roster.store
    _within("evidence", store.evidence, 0, 2.0**101)
    _within("evidence", store.gamblers["ceiling"], 0, 2.0**101)
    _within("counts", store.learnt, 0, MOST_LEARNT)
    _within("odds", store.gamblers["swap_odds"], -100, 100)
    _within("beliefs", store.beliefs, 0, 1)
    _within("counts", store.transitions, 0, _HUGE)
    _within("gate", store.counters["gate_gain"], -_HUGE, _HUGE)
    for name in ("peak", "carried", "scale", "rolls", "stays", "mark_stay"):
        _within(name, store.slots[name], 0, _HUGE)
    _within("alerts", store.slots["alert"], 0, FADED)
    _within("times", store.slots["start"], _EARLIEST_MS, _LATEST_MS)

    visiting = store.gamblers[store.gamblers["slot"] > 0]
    visits = store.slots[visiting["slot"] - 1]
    _require("stays", (visits["mark_stay"].max(axis=1) < visits["stays"]).all())
    _require("segments", set(visiting["serial"][visits["segment_state"] > 0].tolist()) == segments.keys())
    _require("segments", all(segment.state in rules.model.states for segment in segments.values()))
    _require("alerts", set(visiting["serial"][visits["alert"] > 0].tolist()) == open_alerts.keys())
    _require("alerts", all(held.stretch in (SLOW, QUICK) and held.bound > 1 for held in open_alerts.values()))


def _check_slots(roster: Roster) -> None:
    store, counters = roster.store, roster.counters
    serials, slot_of = store.gamblers["serial"], store.gamblers["slot"]
    tracked, taken = np.sort(serials[serials != 0]), slot_of[slot_of != 0] - 1
    totals = [counters[name] for name in ("tracked", "active", "slots", "notes", "late", "forced")]
    _require("totals", totals == [len(tracked), len(taken), len(store.slots), 0, 0, 0])
    _require("totals", all(0 <= counters[name] < _HUGE for name in ("serial", "all_rolls", "counted_rolls")))
    _within("serials", tracked, 1, counters["serial"])
    _require("serials", np.diff(tracked).all() and serials[slot_of != 0].all())
    vacant = store.vacant[: len(store.slots) - len(taken)]
    _require("slots", np.array_equal(np.sort(np.append(taken, vacant)), np.arange(len(store.slots))))
    for name in ("rolls", "stays", "segment_state", "alert"):
        _require("slots", not store.slots[name][vacant].any())
    _require("slots", not store.stamps[vacant, :RING_AT].any())


def _check_stamps(roster: Roster, n_faces: int) -> None:
    store, places = roster.store, roster.places
    _require("places", places.count > 0 and places.rows[0].tolist() == [-1, 0])
    _within("places", places.rows[1:, TABLE], 0, len(places.tables) - 1)
    _within("places", places.rows[:, PERIOD], _EARLIEST_MS >> PERIOD_BITS, _LATEST_MS >> PERIOD_BITS)
    _within("places", store.trails, 0, places.count - 1)
    for block in blocks(store.stamps, 256):
        _within("places", block, 0, (places.count << PLACE_SHIFT) - 1)
        _within("faces", block & FACE_MASK, 0, n_faces - 1)
    _within("cursors", store.slots["head"], 0, store.stamps.shape[1] - RING_AT - 1)
    _within("cursors", store.slots["uncounted"], 0, RECENT - 1)


def _check_chains(roster: Roster, rules: Rules) -> None:
    store, n_states = roster.store, len(rules.model.states)
    pending, oldest, before_pivot, last = store.cursors.T
    _within("states", store.slots["segment_state"], 0, n_states - 1)
    _within("states", store.pointers, 0, n_states - 1)
    _within("states", last, 0, n_states)
    _within("scores", store.scores, -np.inf, 0)
    _within("cursors", pending, 0, rules.lag)
    _within("cursors", oldest, 0, rules.lag)
    _within("cursors", before_pivot, -1, rules.lag)
    _require("cursors", (before_pivot <= pending).all())


def _within(what: str, values: NDArray[Any], low: float, high: float) -> None:
    _require(what, values.size == 0 or (low <= values.min() and values.max() <= high))


def _require(what: str, holds: object) -> None:
    if not holds:
        raise damaged(f"it has impossible {what}")
