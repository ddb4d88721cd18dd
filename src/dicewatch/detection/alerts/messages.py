"""Alert messages, from a subject's evidence."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from dicewatch.detection.alerts import rule
from dicewatch.detection.alerts.spans import Footage, add_footage
from dicewatch.detection.alerts.suspicion import Describer
from dicewatch.detection.evidence.arrays import AT_PEAK, MOST_CLIPS, NOW, RECENT_FACES, clear
from dicewatch.detection.evidence.subject import Bias, Subject
from dicewatch.detection.ids import MOST_TABLES
from dicewatch.detection.rules import Rules
from dicewatch.events.fields import UNRATED_PREFIX
from dicewatch.events.messages import Alert, Span, Suspected, Thrower, format_time

TableName = Callable[[int], str]


class Occasion(NamedTuple):
    """Whose alert is raised, and on which roll."""

    alert_id: bytes
    gambler_id: str
    previous_id: int
    visit_start: int
    roll: int
    carried_evidence: float


class Dossier(Struct):
    """What is kept of a subject's latest alert."""

    alert: Alert
    """As last sent, but for the counts and tables of throws that it has covered since."""
    bound: float
    spans: list[Footage]
    grounds: list[Footage]
    """The spans when it was raised."""
    pattern: str = ""

    @property
    def live(self) -> bool:
        return self.alert.status != "ended"

    def withdraw(self, table_alert_id: str) -> Alert:
        """Once it has ended."""
        summary = f"Withdrawn: the table's alert {table_alert_id} explains these rolls. It read: {self.alert.summary}"
        self.alert = replace(
            self.alert, revision=self.alert.revision + 1, withdrawn=table_alert_id, summary=summary
        )
        return self.alert


class Alerts:
    """Writes the messages. `table_name` gives the id for a clip's table."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self._describer = rules, Describer(rules.model)

    def open(self, subject: Subject, table_name: TableName, occasion: Occasion) -> Dossier:
        bias, bound = subject.bias(), self._rules.false_alarm_rolls
        rule.follow(*subject)
        time = format_time(subject.record["last_time"])
        alert = Alert(
            id=occasion.alert_id.hex(),
            revision=0,
            status="raised",
            gambler_id=occasion.gambler_id,
            visit_start=format_time(occasion.visit_start),
            previous_alert_id=occasion.previous_id.to_bytes(8, signed=True).hex()
            if occasion.previous_id
            else None,
            raised_at=time,
            raised_at_roll=occasion.roll,
            start=time,
            end=time,
            table_ids=[],
            face_counts=[0] * self._rules.model.n_faces,
            expected_counts=[],
            spans=[],
            evidence=0.0,
            threshold=round(math.log(bound), 4),
            carried_evidence=round(occasion.carried_evidence, 4),
            suspected=Suspected("", []),
            recent_faces=[],
            summary="",
            spans_left_out=0 if bias.first_clip else int(subject.record["folded"]),
        )
        dossier = Dossier(alert, bound, [], [])
        self._cover(dossier, subject, table_name, bias.first_clip)
        dossier.spans[-1].deciding = True
        dossier.grounds = list(dossier.spans)
        self._next_revision(dossier, subject, "raised", bias)
        return dossier

    def act(self, dossier: Dossier, subject: Subject, table_name: TableName, action: int) -> list[Alert]:
        """Do what the rule called for, short of raising."""
        if (
            action == rule.MAKE_ROOM and not subject.record["confirmed"]
        ):  # so many hands, and it has not ended
            record = subject.record
            record["confirmed"], record["peak_rolls"] = MOST_CLIPS, record["rolls"]
            subject.evidence.recent_faces[subject.row, AT_PEAK] = subject.evidence.recent_faces[
                subject.row, NOW
            ]
        self._cover(dossier, subject, table_name)
        if action == rule.MAKE_ROOM:
            return []
        if action == rule.REVISE:
            return [self._next_revision(dossier, subject, "updated", subject.bias())]
        at_peak = subject.record["peak_rolls"] == subject.record["rolls"]
        alert = self._next_revision(dossier, subject, "ended", subject.bias() if at_peak else None)
        clear(subject.evidence, subject.row)  # the bound holds only if evidence raises one alert
        return [alert]

    def _cover(self, dossier: Dossier, subject: Subject, table_name: TableName, first_clip: int = 0) -> None:
        """Move the confirmed clips into the dossier."""
        record, alert = subject.record, dossier.alert
        confirmed, n_clips = int(record["confirmed"]), int(record["n_clips"])
        clips, counts = subject.evidence.clips[subject.row], subject.evidence.clip_counts[subject.row]
        tables, left_out = dict.fromkeys(alert.table_ids), alert.spans_left_out
        for start, duration, table, rolls, _ in clips[first_clip:confirmed].tolist():
            footage = Footage(table_name(table), start, start + duration, rolls)
            left_out += add_footage(dossier.spans, footage)
            tables[footage.table_id] = None
        table_ids = list(tables)
        del table_ids[1 : max(1, 1 + len(table_ids) - MOST_TABLES)]
        seen = counts[first_clip:confirmed].sum(axis=0, dtype=np.int64) + alert.face_counts
        dossier.alert = replace(
            alert, table_ids=table_ids, face_counts=seen.tolist(), spans_left_out=left_out
        )
        for array in (clips, counts):
            array[: n_clips - confirmed] = array[confirmed:n_clips]
        record["n_clips"], record["confirmed"] = n_clips - confirmed, 0

    def _next_revision(self, dossier: Dossier, subject: Subject, status: str, bias: Bias | None) -> Alert:
        """With no bias, what is suspected stays as it was: the statistics have moved on since their peak."""
        alert, record, model = dossier.alert, subject.record, self._rules.model
        rolls, suspected = sum(alert.face_counts), alert.suspected
        if bias:
            suspected, dossier.pattern = self._describer.suspicion(
                bias, record["last_outcome"] - 1, alert.face_counts
            )
        recent = np.arange(max(record["peak_rolls"] - min(rolls, RECENT_FACES), 0), record["peak_rolls"])
        faces = subject.evidence.recent_faces[subject.row, AT_PEAK, recent % RECENT_FACES]
        spans = sorted(dossier.spans, key=lambda span: span.start)
        of_table = alert.gambler_id.startswith(UNRATED_PREFIX)
        alert = replace(
            alert,
            revision=alert.revision + 1,
            status=status,
            start=format_time(spans[0].start),
            end=format_time(max(span.end for span in spans)),
            expected_counts=[round(rolls * chance, 4) for chance in model.emission[0]],
            spans=[Span(span.table_id, format_time(span.start), format_time(span.end)) for span in spans],
            evidence=round(float(record["peak"]), 4),
            suspected=suspected,
            recent_faces=[face + model.first_face for face in faces.tolist()],
            subject="table" if of_table else "gambler",
            throwers=[Thrower(None, rolls)] if of_table else [],
        )
        dossier.alert = replace(alert, summary=self._describer.summary(alert, dossier.pattern, dossier.bound))
        return dossier.alert
