"""What instances tell each other's consoles about the floor. Best effort, and no part of recovery."""

from msgspec import Struct


class VisitSummary(Struct, frozen=True):
    """A gambler's current visit. Times are Unix milliseconds; faces count from 1."""

    gambler_id: str
    table_id: str
    visit_start: int
    last_time: int
    rolls: int
    face_counts: list[int]
    recent_faces: bytes
    """The visit's last rolls, oldest first: the final one is roll `rolls - 1`."""
    evidence: float
    threshold: float


class TableActivity(Struct, frozen=True):
    table_id: str
    rolls: int
    """Since the table's last report."""
    last_time: int
    """The event time of its latest event, by the table's own clock."""
    gambler_id: str


class FloorReport(Struct, frozen=True):
    """Sent by each instance about once a second, unless nothing was rolled."""

    sent: int
    """Unix milliseconds on the sender's clock."""
    tables: list[TableActivity]
    gamblers: list[VisitSummary]
    """Those who rolled since their last summary; on a very busy floor, the strongest of them."""
