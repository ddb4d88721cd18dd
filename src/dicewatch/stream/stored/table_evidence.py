"""Table evidence as a part of a router's journal: a snapshot, and the throws and watermarks since."""

from collections.abc import Iterator
from typing import Any, cast

from msgspec import Struct

from dicewatch.detection.rules import Rules
from dicewatch.detection.tables.watch import TableWatch, Watched
from dicewatch.events.columns import Events
from dicewatch.events.messages import Alert
from dicewatch.stream.stored.encoding import dump, load
from dicewatch.stream.stored.entries import Rolls, Watermark

_EVENTS_AS_DEAR_AS_A_TABLE = 400
_BYTES_A_PIECE = 900_000


class SnapshotPiece(Struct, tag=5, array_like=True):
    chunks: list[bytes]
    is_first: bool
    """An owner that died in the middle of a snapshot left pieces that belong to none."""
    is_last: bool


class JournaledTables:
    """What a replay finds was committed along with its throws, so it is not said again."""

    def __init__(self, rules: Rules, max_tables: int) -> None:
        self._rules, self._max_tables = rules, max_tables
        self.tables = TableWatch(rules, max_tables)
        self._changes: list[bytes] = []
        self._chunks: list[bytes] = []
        self._has_snapshot = self._snapshot_due = False

    def watch(self, events: Events, now: int) -> Watched:
        self._follow_rules()
        # In a backlog the state is smaller than the throws.
        self._snapshot_due |= len(events) > _EVENTS_AS_DEAR_AS_A_TABLE * (len(self.tables) + 10)
        if not self._snapshot_due:
            self._changes += map(dump, Rolls.split(events, now, 0))
        return self.tables.watch(events, now)

    def advance(self, watermark: int) -> list[Alert]:
        self._follow_rules()
        if not self.tables.is_due(watermark):
            return []
        self._changes.append(dump(Watermark(0, watermark)))
        return self.tables.advance(watermark)

    def changes(self) -> Iterator[bytes]:
        changes, self._changes = self._changes, []
        return self.contents() if self._snapshot_due else iter(changes)

    def contents(self) -> Iterator[bytes]:
        self._has_snapshot, self._snapshot_due = True, False
        chunks, size, is_first = list[bytes](), 0, True
        for chunk in self.tables.snapshot():
            if size + len(chunk) > _BYTES_A_PIECE:
                yield dump(SnapshotPiece(chunks, is_first, False))
                chunks, size, is_first = [], 0, False
            chunks.append(chunk)
            size += len(chunk) + 5
        yield dump(SnapshotPiece(chunks, is_first, True))

    def learn(self, value: bytes, now: int) -> None:
        entry: Rolls | Watermark | SnapshotPiece = load(value, cast(Any, Rolls | Watermark | SnapshotPiece))
        match entry:
            case Rolls():
                self.tables.watch(entry.events(), entry.now)
            case Watermark():
                self.tables.advance(entry.time)
            case SnapshotPiece(chunks, is_first, is_last):
                self._chunks = chunks if is_first else self._chunks + chunks
                if is_last:
                    self.tables, self._chunks, self._has_snapshot = TableWatch.restore(self._chunks), [], True

    def _follow_rules(self) -> None:
        """A replay goes by the rules in the snapshot before it."""
        if (self.tables.rules, self.tables.max_tables) != (self._rules, self._max_tables):
            self.tables.change_rules(self._rules, self._max_tables)
            self._has_snapshot = False
        self._snapshot_due |= not self._has_snapshot
