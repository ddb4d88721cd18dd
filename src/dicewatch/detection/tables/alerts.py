"""A table's alerts: whether to raise one, who threw, and whom it excuses."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from dicewatch.detection.alerts import rule
from dicewatch.detection.alerts.clearing import Clearance
from dicewatch.detection.alerts.messages import Alerts, Dossier, Occasion
from dicewatch.detection.evidence.subject import Subject
from dicewatch.detection.ids import digest
from dicewatch.detection.rules import Rules
from dicewatch.detection.tables import loop
from dicewatch.detection.tables.arrays import LOGGED_THROWS, MOST_APART, TableArrays
from dicewatch.detection.tables.sharing import Inquiry, Verdict
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.events.fields import UNRATED_PREFIX
from dicewatch.events.messages import Alert, Thrower

_MOST_LISTED, _MOST_TALLIED = 64, 1000
_LEAD_IN = 0.15  # of an alert's first rolls may be from before the bias


class Tally(Struct, array_like=True):
    rolls: int = 0
    excess: float = 0.0
    variance: float = 1e-9


class TableDossier(Struct):
    """A table's live alert. Rolls count as its evidence counts them."""

    dossier: Dossier
    first_roll: int
    tallied_to: int
    tallies: dict[str, Tally]
    ratios: list[float]
    whole_throws: bool
    has_cleared: bool = False
    apart: list[str] = []


class Table(NamedTuple):
    """One table's state, as a throw left it."""

    arrays: TableArrays
    machinery: loop.TableMachinery
    code: int
    table_id: str
    throwers: DictionaryEncoder

    @property
    def record(self) -> np.void:
        record: np.void = self.arrays.tables[self.code]
        return record

    @property
    def subject(self) -> Subject:
        return Subject(self.arrays.evidence, self.machinery.mixture, self.machinery.scratch, self.code)

    @property
    def rolls(self) -> int:
        return int(self.subject.record["rolls"])


class TableAlerts:
    def __init__(self, rules: Rules, live: dict[str, TableDossier]) -> None:
        self.live = live
        """By table id."""
        self._alerts = Alerts(rules)

    def consider(self, table: Table) -> list[Alert]:
        """The evidence is past the threshold. Raises an alert unless one thrower accounts for it."""
        subject, record = table.subject, table.record
        bias = subject.bias()
        clips = subject.evidence.clips[table.code, bias.first_clip : subject.record["n_clips"]]
        first_roll = table.rolls - int(clips["rolls"].sum())
        stretch, tried = (
            table.arrays.throws_between(table.code, first_roll, table.rolls),
            record["suspect"] - 1,
        )
        # An earlier suspect's throws may be from before the stretch, and two of them make a team.
        recent = table.arrays.throws_between(table.code, 0, table.rolls)[
            -max(len(stretch), loop.SUSPECT_GONE_AFTER) :
        ]
        for suspect in Inquiry(stretch, subject.mixture, bias.ratios, bias.whole_throws).suspects():
            if suspect != tried:
                faces = recent["faces"].flatten()
                loop.name_suspect(table.arrays, table.machinery, table.code, suspect, recent, faces)
                if not loop.outlasts_suspect(table.arrays, table.machinery, table.code):
                    return []
        name, start, roll = (
            UNRATED_PREFIX + table.table_id,
            int(record["session_start"]),
            int(record["session_rolls"]) - 1,
        )
        alert_id = digest(8, name, start, -int(subject.record["last_time"]), roll)
        occasion = Occasion(alert_id, name, int(record["last_alert"]), start, roll, float(record["carried"]))
        record["last_alert"], record["suspect"] = int.from_bytes(alert_id, signed=True), 0
        dossier = self._alerts.open(subject, lambda _: table.table_id, occasion)
        self.live[table.table_id] = TableDossier(
            dossier, first_roll, first_roll, {}, bias.ratios.tolist(), bias.whole_throws
        )
        record["review_at"] = 0
        return [self._with_throwers(table)]

    def act(self, table: Table, action: int) -> list[Alert]:
        """Do what the alert rule called for, short of raising."""
        held = self.live[table.table_id]
        if action == rule.REVISE:
            bias = table.subject.bias()
            held.ratios, held.whole_throws = bias.ratios.tolist(), bias.whole_throws
        self._tally(table)
        if not self._alerts.act(held.dossier, table.subject, lambda _: table.table_id, action):
            return []
        alert = self._with_throwers(table)
        if action == rule.END:
            del self.live[table.table_id]
            table.record["excusing"] = 0
        return [alert]

    def review(self, table: Table) -> Clearance | None:
        """Decide whether the throws to come are excused, and whether those so far are explained."""
        held, record = self.live[table.table_id], table.record
        length, is_first = table.rolls - held.first_roll, record["review_at"] == 0
        record["review_at"] = record["throws"] + _throws_to_next_review(length)
        if table.subject.record["peak_rolls"] - held.tallied_to > LOGGED_THROWS // 2:
            self._tally(table)
        unrated = table.throwers.code(UNRATED_PREFIX + table.table_id)
        inquiry = self._inquiry(table, held.first_roll + int(_LEAD_IN * length), table.rolls)
        verdict = (
            Verdict(True, True) if inquiry.is_stuck() else inquiry.verdict(unrated, bool(record["excusing"]))
        )
        if not verdict.alike:  # a fault that came and went makes the throwers differ too
            inquiry = self._inquiry(table, table.rolls - min(length, LOGGED_THROWS) // 2, table.rolls)
            if (lately := inquiry.verdict(unrated, False)).shared:
                verdict = lately
        apart = inquiry.apart()
        held.apart = list(map(table.throwers.text, apart))
        record["excusing"], record["unrated"] = verdict.alike, unrated + 1
        record["apart"] = [*(code + 1 for code in apart), *[0] * MOST_APART][:MOST_APART]
        held.has_cleared &= verdict.alike
        gambler_ids = [UNRATED_PREFIX + table.table_id] if is_first else []
        if verdict.shared and not held.has_cleared:
            held.has_cleared = True
            throwers = table.arrays.throws_between(table.code, held.first_roll, table.rolls)["thrower"]
            gambler_ids = sorted(
                {*gambler_ids, *map(table.throwers.text, set(throwers.tolist()) - set(apart))}
            )
        if not gambler_ids:
            return None
        return Clearance(held.dossier.alert.id, table.table_id, held.dossier.spans[0].start, gambler_ids)

    def _inquiry(self, table: Table, first_roll: int, stop_roll: int) -> Inquiry:
        held, throws = (
            self.live[table.table_id],
            table.arrays.throws_between(table.code, first_roll, stop_roll),
        )
        return Inquiry(throws, table.machinery.mixture, np.array(held.ratios), held.whole_throws)

    def _tally(self, table: Table) -> None:
        """Add the throws up to the peak to their throwers' tallies."""
        held, peak = self.live[table.table_id], int(table.subject.record["peak_rolls"])
        if peak <= held.tallied_to:
            return
        showing = self._inquiry(table, held.tallied_to, peak).showing()
        for code, _, rolls, excess, variance in zip(*(column.tolist() for column in showing), strict=True):
            tally = held.tallies.setdefault(table.throwers.text(code), Tally())
            tally.rolls, tally.excess, tally.variance = (
                tally.rolls + rolls,
                tally.excess + excess,
                tally.variance + variance,
            )
        ranked = sorted(held.tallies.items(), key=lambda item: -item[1].excess / math.sqrt(item[1].variance))
        held.tallies, held.tallied_to = dict(ranked[:_MOST_TALLIED]), peak

    def _with_throwers(self, table: Table) -> Alert:
        self._tally(table)
        held, unrated = self.live[table.table_id], UNRATED_PREFIX + table.table_id
        names = sorted(held.tallies, key=lambda name: name not in held.apart)
        throwers = [Thrower(None if name == unrated else name, held.tallies[name].rolls) for name in names]
        return replace(held.dossier.alert, throwers=throwers[:_MOST_LISTED])


def _throws_to_next_review(alert_rolls: int) -> int:
    """A review costs as much as some thousands of throws, so an alert that has stood for days gets fewer."""
    return max(4, min(alert_rolls // 50, 32), min(alert_rolls // 400, LOGGED_THROWS // 4))
