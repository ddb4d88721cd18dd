"""What instances tell each other's consoles about the floor. Best effort, and no part of recovery."""

from typing import Literal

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


class FeedFault(Struct, frozen=True):
    """Something wrong with what one table sends."""

    kind: Literal["numbering", "wild_times", "replay", "unverifiable"]
    events: int
    """How many have shown it."""
    text: str
    """What is wrong, the likely cause, and what mends it."""
    excusing: bool
    """Whether the table's rolls count against nobody because of it."""


class Rejecting(Struct, frozen=True):
    """Nearly every event is being rejected."""

    since: int
    """Unix milliseconds on the sender's clock."""
    events: int
    code: str
    """The commonest."""
    reason: str
    """The latest with that code and field. It may quote an event."""
    text: str
    """One sentence, which quotes no event."""


class TableActivity(Struct, frozen=True, omit_defaults=True):
    table_id: str
    rolls: int
    """Since the table's last report."""
    last_time: int
    """The event time of its latest event."""
    gambler_id: str
    faults: list[FeedFault] = []
    """All that it has now."""


class FloorReport(Struct, frozen=True, omit_defaults=True):
    """Sent by each instance about once a second, unless nothing was rolled."""

    sent: int
    """Unix milliseconds on the sender's clock."""
    tables: list[TableActivity]
    gamblers: list[VisitSummary]
    """Those who rolled since their last summary; on a very busy floor, the strongest of them."""
    rejecting: Rejecting | None = None
