"""Who is tracked: making room for gamblers, and forgetting them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dicewatch.detection.evidence import statistics
from dicewatch.detection.mixture import Mixture
from dicewatch.detection.places import Places
from dicewatch.detection.rows import blocks, with_room
from dicewatch.detection.store import GAMBLER_ARRAYS, SEAT_ARRAYS, Record, Records, Store
from dicewatch.events.columns import Integers, Ragged
from dicewatch.events.names import Names
from dicewatch.markov.arrays import Floats

_SLACK = 1024  # unused rows that are not worth a compaction


class Roster:
    def __init__(self, store: Store, names: Names, places: Places) -> None:
        self.store = store
        self.names = names
        self.places = places
        self.tally: Record = store.tally[0]

    @property
    def gamblers(self) -> Records:
        return self.store.gamblers[: len(self.names)]

    def codes(self, ids: Ragged) -> Integers:
        """Each row's gambler, with a row made for it and a seat in reserve."""
        codes = self.names.codes(ids)
        n_gamblers = len(self.names)
        if n_gamblers > len(self.store.gamblers):
            self._replace(GAMBLER_ARRAYS, lambda array: with_room(array, n_gamblers))
        n_seats = min(n_gamblers, int(self.tally["active"]) + len(codes))
        if n_seats > len(self.store.seats):
            self._replace(SEAT_ARRAYS, lambda array: with_room(array, n_seats))
        return codes

    def by_arrival(self, chosen: NDArray[np.bool_]) -> Integers:
        codes = np.flatnonzero(chosen)
        return codes[np.argsort(self.gamblers["serial"][codes], kind="stable")]

    def absent(self) -> NDArray[np.bool_]:
        absent: NDArray[np.bool_] = (self.gamblers["seat"] == 0) & (self.gamblers["serial"] > 0)
        return absent

    def evidence(self, mixture: Mixture, codes: Integers) -> Floats:
        """Not a log, and as scaled."""
        parts = statistics(mixture, self.store.evidence)
        sums = [parts[block].sum(axis=1, dtype=np.float64) for block in blocks(codes, 4096)]
        return np.concatenate([np.zeros(0), *sums])

    def forget(self, absent: Integers) -> None:
        self.store.gamblers[absent] = 0
        self.store.evidence[absent] = 0
        self.tally["tracked"] -= len(absent)

    def evict(self, mixture: Mixture, limit: int) -> None:
        """Forget the absent gamblers with least evidence: a share of the limit, as each search is long."""
        absent = self.by_arrival(self.absent())
        surplus = self.tally["tracked"] - limit + 1 + limit // 64
        self.forget(absent[np.argsort(self.evidence(mixture, absent), kind="stable")[:surplus]])

    def tidy(self) -> None:
        """Give back memory that is no longer used. Codes, seats and places may change."""
        tracked, active, n_seats = (int(self.tally[name]) for name in ("tracked", "active", "seats"))
        if len(self.names) > tracked + tracked // 4 + _SLACK:
            kept = np.flatnonzero(self.gamblers["serial"])
            self.names = Names(self.names.column().take(kept))
            self._replace(GAMBLER_ARRAYS, lambda array: array[kept])
        if n_seats > 4 * active + _SLACK:
            seat_of = self.gamblers["seat"]
            seated = np.flatnonzero(seat_of)
            taken = seat_of[seated] - 1
            self._replace(SEAT_ARRAYS, lambda array: array[taken])
            seat_of[seated] = np.arange(active) + 1
            self.tally["seats"] = n_seats = active
        self.places.sweep(self.store.stamps[:n_seats], self.store.trails[:n_seats])

    def reshape(self, empty: Store) -> None:
        """Take on the shapes of another lag or number of states. Nobody may be in a visit."""
        old, n_states = self.store, len(empty.transitions)
        transitions, evidence = old.transitions, old.evidence
        if n_states != len(transitions):
            # The configured member's parts come last. Their sum goes on in its fair state.
            first = empty.evidence.shape[1] - n_states
            transitions, evidence = empty.transitions, with_room(empty.evidence, len(old.evidence))
            evidence[:, :first], evidence[:, first] = (
                old.evidence[:, :first],
                old.evidence[:, first:].sum(axis=1),
            )
        self.store = empty._replace(
            tally=old.tally, transitions=transitions, gamblers=old.gamblers, evidence=evidence
        )
        self.tally["seats"] = 0

    def _replace(self, names: tuple[str, ...], change: Callable[[NDArray[Any]], Any]) -> None:
        for name in names:  # one by one, so that only one array exists twice at a time
            self.store = self.store._replace(**{name: change(getattr(self.store, name))})
