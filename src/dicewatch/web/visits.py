"""One visit as the console knows it, pieced together from summaries and segments."""

from array import array

from dicewatch.events.activity import VisitSummary
from dicewatch.events.messages import Segment

MAX_ROLLS = 1000
MAX_POINTS = 256
MAX_SEGMENTS = 32
UNKNOWN_FACE = 0


class Visit:
    def __init__(self, gambler_id: str, start: str) -> None:
        self.gambler_id = gambler_id
        self.start = start
        self.summary: VisitSummary | None = None
        self.heard = 0
        self.faces = bytearray()
        """The last rolls, ending where the summary does."""
        self.segments: dict[str, Segment] = {}
        self._curve_rolls = array("q")
        self._curve_evidence = array("d")
        self._curve_step = 1

    @property
    def rolls(self) -> int:
        return self.summary.rolls if self.summary else 0

    def add_summary(self, summary: VisitSummary, heard: int) -> None:
        new_rolls = summary.rolls - self.rolls
        if new_rolls <= 0:
            return
        fresh = summary.recent_faces[-new_rolls:]
        if self.faces:
            self.faces += bytes([UNKNOWN_FACE]) * min(new_rolls - len(fresh), MAX_ROLLS)
        self.faces += fresh
        self.faces = self.faces[-MAX_ROLLS:].lstrip(bytes([UNKNOWN_FACE]))
        self.summary, self.heard = summary, heard
        self._add_point(summary.rolls, summary.evidence)

    def add_segment(self, segment: Segment) -> None:
        known = self.segments.get(segment.id)
        if known is None or known.status == "open":
            self.segments[segment.id] = segment
        if len(self.segments) > MAX_SEGMENTS:
            del self.segments[next(iter(self.segments))]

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
