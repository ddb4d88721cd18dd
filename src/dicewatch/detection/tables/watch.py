"""Table evidence: ordered throws in; tables' alerts, and what they mean for gamblers, out."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dicewatch.detection.alerts import rule
from dicewatch.detection.alerts.clearing import Clearance
from dicewatch.detection.evidence.arrays import RECENT_FACES, scratch_for, with_states
from dicewatch.detection.evidence.mixture import tables_mixture
from dicewatch.detection.evidence.statistic import log_evidence
from dicewatch.detection.evidence.throw_members import MOST_DICE
from dicewatch.detection.limits import Limits
from dicewatch.detection.rules import Rules, check_change
from dicewatch.detection.state.rows import with_room
from dicewatch.detection.tables import loop
from dicewatch.detection.tables.alerts import Table, TableAlerts
from dicewatch.detection.tables.arrays import THROWER_FIELDS, TableArrays
from dicewatch.detection.tables.snapshot import TablesState, read_snapshot, write_snapshot
from dicewatch.events.activity import VisitSummary
from dicewatch.events.columns import Events
from dicewatch.events.dictionary import UNKNOWN, DictionaryEncoder
from dicewatch.events.fields import UNRATED_PREFIX
from dicewatch.events.messages import Alert

_FEWEST_TO_SWEEP = 65_536


class Watched(NamedTuple):
    events: Events
    """With `excused` set."""
    alerts: list[Alert]
    clearances: list[tuple[int, Clearance]]
    """Each with the number of events that come before it."""

    def steps(self) -> Iterator[Events | Clearance]:
        """What the gamblers' detectors must be given, in order."""
        done = 0
        for row, clearance in self.clearances:
            if row > done:
                yield self.events.slice(done, row)
            yield clearance
            done = row
        if done < len(self.events):
            yield self.events.slice(done, len(self.events)) if done else self.events


class TableWatch:
    """Its output is the same however throws are batched, and across a snapshot. For one thread at a time."""

    def __init__(self, rules: Rules, max_tables: int, unwatched: str | None = None) -> None:
        """`unwatched` is an id that stands for no table in particular."""
        self._unwatched = unwatched
        arrays = TableArrays.empty(tables_mixture(rules.model))
        self._adopt(TablesState(rules, max_tables, {}, DictionaryEncoder(), DictionaryEncoder(), arrays))

    def _adopt(self, state: TablesState) -> None:
        self.rules, self.max_tables, live, self._names, self._throwers, self._arrays = state
        mixture = tables_mixture(self.rules.model)
        self._machinery = loop.TableMachinery(
            mixture, scratch_for(mixture), scratch_for(mixture), Limits.of(self.rules)
        )
        self._alerts = TableAlerts(self.rules, live)
        self._throwers_kept = len(self._throwers)

    def __len__(self) -> int:
        return len(self._names)

    def watch(self, events: Events, now: int = 0) -> Watched:
        """Take in throws in decoding order. `now` is on the clock that `advance` is given."""
        codes = self._names.codes(events.tables, self.max_tables)
        if len(self._names) > len(self._arrays.tables):
            self._arrays = self._arrays.changed(lambda array: with_room(array, 2 * len(self._names)))
            room = min(map(len, self._arrays.flat()))
            self._arrays = self._arrays.changed(lambda array: array[:room])
        if self._unwatched is not None:
            codes[codes == self._names.code(self._unwatched)] = UNKNOWN
        faces, throwers = events.faces, self._throwers.codes(events.gamblers)
        verdicts = events.excused.copy()
        batch = loop.ThrowColumns(
            codes, throwers, events.times, faces.data, faces.offsets, events.excused, verdicts, now
        )
        watched, row, die = Watched(replace(events, excused=verdicts), [], []), 0, 0
        while True:
            stop, row, die = loop.take_throws(self._arrays, self._machinery, batch, row, die)
            if stop == loop.DONE:
                self._sweep_throwers()
                return watched
            table = self._table(codes.item(row))
            if stop == rule.RAISE:
                watched.alerts.extend(self._alerts.consider(table))
            elif stop != loop.REVIEW:
                watched.alerts.extend(
                    self._alerts.act(table, rule.END if stop == loop.ALERTED_SESSION_OVER else stop)
                )
            due = table.table_id in self._alerts.live and table.record["throws"] >= table.record["review_at"]
            if due and (clearance := self._alerts.review(table)):
                watched.clearances.append((row + 1, clearance))

    def is_due(self, now: int) -> bool:
        """Whether `advance` would change anything."""
        return bool(self._silent(now).any() or self._to_forget(now).any())

    def advance(self, now: int) -> list[Alert]:
        """End the sessions of tables that have been silent for the visit gap, and forget those long gone."""
        alerts = self._end_sessions(self._silent(now))
        if (forgotten := self._to_forget(now)).any():
            kept = np.flatnonzero(~forgotten)
            self._names = DictionaryEncoder(self._names.column().take(kept))
            self._arrays = self._arrays.changed(lambda array: array[kept])
        return alerts

    def end_sessions(self) -> list[Alert]:
        """As at the end of the input."""
        return self._end_sessions(np.ones(len(self), bool))

    def change_rules(self, rules: Rules, max_tables: int) -> None:
        check_change(self.rules, rules)
        mixtures, arrays = (self._machinery.mixture, tables_mixture(rules.model)), self._arrays
        arrays = arrays._replace(
            evidence=with_states(arrays.evidence, *mixtures),
            without_suspect=with_states(arrays.without_suspect, *mixtures),
        )
        self._adopt(self._state()._replace(rules=rules, max_tables=max_tables, arrays=arrays))

    def summaries(self, heard_since: int, most: int) -> list[VisitSummary]:
        """Of the tables heard at or after that time, strongest first. What one thrower accounts for is left out."""
        arrays, (mixture, scratch, _, limits) = self._arrays, self._machinery
        tables = arrays.tables[: len(self)]
        codes = np.flatnonzero((tables["heard"] >= heard_since) & (tables["session_rolls"] > 0))
        logs, others = np.zeros((2, len(codes)))
        log_evidence(arrays.evidence, mixture, scratch, codes, logs)
        log_evidence(arrays.without_suspect, mixture, scratch, codes, others)
        logs = np.where(tables["suspect"][codes] > 0, np.minimum(logs, others), logs)
        summaries = []
        for index in np.argsort(-logs, kind="stable")[:most].tolist():
            table, model = self._table(codes.item(index)), self.rules.model
            rolls = int(table.record["session_rolls"])
            throws = arrays.throws_between(table.code, table.rolls - rolls, table.rolls)
            faces = throws["faces"][np.arange(MOST_DICE) < throws["n_dice"][:, None]]
            summaries.append(
                VisitSummary(
                    gambler_id=UNRATED_PREFIX + table.table_id,
                    table_id=table.table_id,
                    visit_start=int(table.record["session_start"]),
                    last_time=int(table.record["newest"]),
                    rolls=rolls,
                    face_counts=np.bincount(faces, minlength=model.n_faces).tolist(),
                    recent_faces=(faces[-RECENT_FACES:] + np.uint8(model.first_face)).tobytes(),
                    evidence=round(logs.item(index), 4),
                    threshold=round(math.log(limits.threshold), 4),
                )
            )
        return summaries

    def snapshot(self) -> Iterator[bytes]:
        """Chunks of at most 900,000 bytes. They are made as they are read: change nothing until the last."""
        return write_snapshot(self._state())

    @classmethod
    def restore(cls, chunks: Iterable[bytes]) -> TableWatch:
        """Raises DicewatchError if the chunks are damaged, cut short or of an unknown format."""
        watch = cls.__new__(cls)
        watch._unwatched = None
        watch._adopt(read_snapshot(chunks))
        return watch

    def _state(self) -> TablesState:
        return TablesState(
            self.rules, self.max_tables, self._alerts.live, self._names, self._throwers, self._arrays
        )

    def _table(self, code: int) -> Table:
        return Table(self._arrays, self._machinery, code, self._names.text(code), self._throwers)

    def _silent(self, now: int) -> np.ndarray:
        tables = self._arrays.tables[: len(self)]
        return np.asarray((tables["session_rolls"] > 0) & (tables["heard"] <= now - self.rules.visit_gap_ms))

    def _to_forget(self, now: int) -> np.ndarray:
        """When room is short, a closed table's evidence gives way to an open one's."""
        life = self.rules.evidence_ms if len(self) < self.max_tables else 0
        tables = self._arrays.tables[: len(self)]
        return np.asarray(
            (tables["heard"] <= now - max(life, self.rules.visit_gap_ms)) & (tables["throws"] > 0)
        )

    def _end_sessions(self, chosen: np.ndarray) -> list[Alert]:
        alerted = np.flatnonzero(chosen & (self._arrays.evidence.subjects["alerted"][: len(self)] != 0))
        alerts = [
            alert for code in alerted.tolist() for alert in self._alerts.act(self._table(code), rule.END)
        ]
        self._arrays.tables["session_rolls"][: len(self)][chosen] = 0
        return alerts

    def _sweep_throwers(self) -> None:
        """Once enough are new to pay for it, forget those whom no log holds, and renumber the rest."""
        logs, tables = self._arrays.log["thrower"][: len(self)], self._arrays.tables[: len(self)]
        if len(self._throwers) - self._throwers_kept < max(
            self._throwers_kept, logs.size // 4, _FEWEST_TO_SWEEP
        ):
            return
        named = {name: np.maximum(tables[name] - 1, 0) for name in THROWER_FIELDS}
        self._throwers = self._throwers.swept(logs, *named.values())
        for name, codes in named.items():
            tables[name] = (codes + 1) * (tables[name] > 0)
        self._throwers_kept = len(self._throwers)
