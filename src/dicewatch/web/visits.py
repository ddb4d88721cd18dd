"""One visit as the console knows it, pieced together from summaries."""

from array import array

from dicewatch.events.activity import VisitSummary
from dicewatch.events.messages import format_time

MAX_ROLLS = 1000
MAX_POINTS = 256
UNSEEN = 255
"""Stands for a roll that fell between two summaries."""


class Visit:
    def __init__(self, summary: VisitSummary, heard: int) -> None:
        self.gambler_id, self.start = summary.gambler_id, format_time(summary.visit_start)
        self.summary, self.heard = summary, heard
        self.faces = bytearray(summary.recent_faces)
        """The last rolls, ending where the summary does."""
        self._curve_rolls = array("q", [summary.rolls])
        self._curve_evidence = array("d", [summary.evidence])
        self._curve_step = 1

    def add_summary(self, summary: VisitSummary, heard: int) -> None:
        new_rolls = summary.rolls - self.summary.rolls
        if new_rolls <= 0:
            return
        fresh = summary.recent_faces[-new_rolls:]
        self.faces += bytes([UNSEEN]) * min(new_rolls - len(fresh), MAX_ROLLS) + fresh
        self.faces = self.faces[-MAX_ROLLS:].lstrip(bytes([UNSEEN]))
        self.summary, self.heard = summary, heard
        self._add_point(summary.rolls, summary.evidence)

    def curve(self) -> list[tuple[int, float]]:
        """The evidence after so many rolls."""
        return list(zip(self._curve_rolls, self._curve_evidence, strict=True))

    def _add_point(self, rolls: int, evidence: float) -> None:
        # The newest point is always kept, but gives way to the next until it is a step from the one before.
        if len(self._curve_rolls) > 1 and self._curve_rolls[-1] - self._curve_rolls[-2] < self._curve_step:
            del self._curve_rolls[-1], self._curve_evidence[-1]
        if len(self._curve_rolls) == MAX_POINTS:
            del self._curve_rolls[1::2], self._curve_evidence[1::2]
            self._curve_step = (rolls - self._curve_rolls[0]) // len(self._curve_rolls)
        self._curve_rolls.append(rolls)
        self._curve_evidence.append(evidence)
