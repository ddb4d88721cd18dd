"""What a table's fault does to the evidence and the alerts of those who threw there."""

import math

from msgspec import Struct

from dicewatch.detection.alerts.messages import Dossier, TableName
from dicewatch.detection.evidence.statistic import shrink
from dicewatch.detection.evidence.subject import Subject


class Clearance(Struct, tag=4, array_like=True):
    """A table's bias is shared among its players, and explains what these gamblers threw there."""

    alert_id: str
    table_id: str
    since: int
    gambler_ids: list[str]

    def explains(self, dossier: Dossier) -> bool:
        """Whether the alert was decided on the faulty table's throws, or mostly rests on them."""
        there = [
            span for span in dossier.grounds if span.table_id == self.table_id and span.end >= self.since
        ]
        rolls_there, rolls = (sum(span.rolls for span in spans) for spans in (there, dossier.grounds))
        return not dossier.alert.withdrawn and (
            any(span.deciding for span in there) or 2 * rolls_there > rolls
        )

    def discount(self, subject: Subject, table_name: TableName) -> None:
        """Cut the evidence of a gambler with no live alert back to what it was before those throws."""
        for start, duration, table, _, level in subject.evidence.clips[
            subject.row, : subject.record["n_clips"]
        ].tolist():
            if start + duration >= self.since and table_name(table) == self.table_id:
                shrink(subject.evidence, subject.row, 1.0, math.exp(level) / 2)
                return
