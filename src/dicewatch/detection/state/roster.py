"""Who is tracked: making room for gamblers, and forgetting them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dicewatch.detection.evidence.arrays import (
    Evidence,
    Record,
    Records,
    clear_rows,
    scratch_for,
    with_states,
)
from dicewatch.detection.evidence.mixture import Mixture
from dicewatch.detection.evidence.statistic import log_evidence
from dicewatch.detection.evidence.subject import Subject
from dicewatch.detection.state.rows import with_room
from dicewatch.detection.state.stamps import Stamps
from dicewatch.detection.state.store import GAMBLER_ARRAYS, SLOT_ARRAYS, Store
from dicewatch.events.columns import Integers, Ragged
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.markov.arrays import Floats

_SLACK = 1024  # unused rows that are not worth a compaction


class Roster:
    def __init__(
        self, store: Store, evidence: Evidence, mixture: Mixture, names: DictionaryEncoder, stamps: Stamps
    ) -> None:
        self.store, self.evidence = store, evidence
        self.mixture, self.scratch = mixture, scratch_for(mixture)
        self.names, self.stamps = names, stamps
        self.counters: Record = store.counters[0]
        self._room = {GAMBLER_ARRAYS: 0, SLOT_ARRAYS: 0}  # rows that all of a group are known to have

    @property
    def gamblers(self) -> Records:
        return self.store.gamblers[: len(self.names)]

    def codes(self, ids: Ragged) -> Integers:
        """Each row's gambler, with a row made for it and a slot in reserve."""
        codes = self.names.codes(ids)
        n_gamblers = len(self.names)
        if n_gamblers > self._room[GAMBLER_ARRAYS]:
            self._replace(GAMBLER_ARRAYS, lambda array: with_room(array, n_gamblers))
        n_slots = min(n_gamblers, int(self.counters["active"]) + len(codes))
        if n_slots > self._room[SLOT_ARRAYS]:
            self._replace(SLOT_ARRAYS, lambda array: with_room(array, n_slots))
        return codes

    def by_arrival(self, chosen: NDArray[np.bool_]) -> Integers:
        codes = np.flatnonzero(chosen)
        return codes[np.argsort(self.gamblers["serial"][codes], kind="stable")]

    def absent(self) -> NDArray[np.bool_]:
        absent: NDArray[np.bool_] = (self.gamblers["slot"] == 0) & (self.gamblers["serial"] > 0)
        return absent

    def subject(self, code: int) -> Subject:
        return Subject(self.evidence, self.mixture, self.scratch, code)

    def log_evidence(self, codes: Integers) -> Floats:
        logs = np.zeros(len(codes))
        log_evidence(self.evidence, self.mixture, self.scratch, codes, logs)
        return logs

    def forget(self, absent: Integers) -> list[int]:
        """Returns their serials."""
        serials: list[int] = self.gamblers["serial"][absent].tolist()
        for name in GAMBLER_ARRAYS:
            getattr(self.store, name)[absent] = 0
        clear_rows(self.evidence, absent)
        self.counters["tracked"] -= len(absent)
        return serials

    def evict(self, limit: int) -> list[int]:
        """Forget the absent gamblers with least evidence: a share of the limit, as each search is long."""
        absent = self.by_arrival(self.absent())
        surplus = self.counters["tracked"] - limit + 1 + limit // 64
        return self.forget(absent[np.argsort(self.log_evidence(absent), kind="stable")[:surplus]])

    def tidy(self) -> None:
        """Give back memory that is no longer used. Codes, slots and places may change."""
        tracked, active, n_slots = (int(self.counters[name]) for name in ("tracked", "active", "slots"))
        if len(self.names) > tracked + tracked // 4 + _SLACK:
            kept = np.flatnonzero(self.gamblers["serial"])
            self.names = DictionaryEncoder(self.names.column().take(kept))
            self._replace(GAMBLER_ARRAYS, lambda array: array[kept])
        if n_slots > 4 * active + _SLACK:
            slot_of = self.gamblers["slot"]
            visiting = np.flatnonzero(slot_of)
            taken = slot_of[visiting] - 1
            self._replace(SLOT_ARRAYS, lambda array: array[taken])
            slot_of[visiting] = np.arange(active) + 1
            self.counters["slots"] = n_slots = active
        n_gamblers = len(self.names)
        tables = self.evidence.clips["table"][:n_gamblers], self.evidence.subjects["last_table"][:n_gamblers]
        self.stamps.sweep(self.store.stamps[:n_slots], *tables)

    def reshape(self, empty: Store) -> None:
        """Take on the shapes of another lag or number of states. Nobody may be in a visit."""
        self._room[SLOT_ARRAYS] = self.counters["slots"] = 0
        self.store = self.store._replace(**{name: getattr(empty, name) for name in SLOT_ARRAYS})
        if empty.transitions.shape != self.store.transitions.shape:
            self.store = self.store._replace(transitions=empty.transitions)

    def use_mixture(self, mixture: Mixture) -> None:
        self._replace(GAMBLER_ARRAYS, lambda array: array[: len(self.names)])
        self.evidence = with_states(self.evidence, self.mixture, mixture)
        self.mixture, self.scratch = mixture, scratch_for(mixture)

    def _replace(self, names: tuple[str, ...], change: Callable[[NDArray[Any]], Any]) -> None:
        for name in names:  # one by one, so that only one array exists twice at a time
            self.store = self.store._replace(**{name: change(getattr(self.store, name))})
        self._room[names] = min(len(getattr(self.store, name)) for name in names)
        for name in Evidence._fields if names is GAMBLER_ARRAYS else ():
            self.evidence = self.evidence._replace(**{name: change(getattr(self.evidence, name))})
            self._room[names] = min(self._room[names], len(getattr(self.evidence, name)))
