"""Kept throws: a row for each block, and a copy of each alert's throws, called its seal, that outlasts them."""

import logging
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from dicewatch.cases.database import Database, on_its_thread, origin
from dicewatch.detection.rules import DAY_MS
from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events, Hashes
from dicewatch.events.fields import UNRATED_PREFIX
from dicewatch.events.messages import Alert
from dicewatch.events.order import decoding_order
from dicewatch.fairness import Tally
from dicewatch.stream.kafka.batches import Record, Records
from dicewatch.stream.stored.blocks import Block, fenced
from dicewatch.stream.stored.encoding import load

log = logging.getLogger(__name__)


MOST_THROWS = 200_000
"""Of one subject. A table that never pauses throws about a quarter of this in 30 days."""

_FOR_EVER = 2**62
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SCHEMA = """
CREATE TABLE blocks (origin INTEGER PRIMARY KEY, lot INT, arrived INT, earliest INT, latest INT, tables, gamblers);
CREATE INDEX by_lot ON blocks (lot);
CREATE TABLE bodies (origin INTEGER PRIMARY KEY, body BLOB);
CREATE TRIGGER with_its_body AFTER DELETE ON blocks BEGIN DELETE FROM bodies WHERE origin = old.origin; END;
CREATE TABLE seals (key BLOB UNIQUE, alert TEXT, made INT, body BLOB);
CREATE INDEX by_alert ON seals (alert, made, key);
"""
_RECENT = origin(1, 0)  # blocks of `recent-throws` are filed as if in the partitions after that of `throws`


class Seal(Struct, array_like=True):
    """A record of the `evidence` topic. Those of an alert that were made at one time belong together."""

    alert: str
    made: int
    block: Block | None


class Subject(NamedTuple):
    column: str
    name: str

    @classmethod
    def of(cls, gambler_id: str) -> Subject:
        """A table's throws are those of everybody there."""
        if gambler_id.startswith(UNRATED_PREFIX):
            return cls("tables", gambler_id.removeprefix(UNRATED_PREFIX))
        return cls("gamblers", gambler_id)


class Throws(Database):
    def __init__(self, most_bytes: int) -> None:
        super().__init__(_SCHEMA, most_bytes)

    @on_its_thread
    def take_lots(self, _: int, records: Records) -> None:
        blocks = list(_loadable(records, Block))
        self._add(blocks, 0)
        for lot in {block.lot for _, block in blocks}:
            self._sql.execute("DELETE FROM blocks WHERE lot = ? AND origin >= ?", (lot, _RECENT))
        self._make_room("blocks", age="origin")

    @on_its_thread
    def take_recent(self, partition: int, records: Records) -> None:
        blocks = list(_loadable(records, Block))
        has_lot = "SELECT 1 FROM blocks WHERE lot = ? AND origin < ?"
        written = {lot for lot in {block.lot for _, block in blocks} if self._value(has_lot, lot, _RECENT)}
        self._add([(record, block) for record, block in blocks if block.lot not in written], partition + 1)

    @on_its_thread
    def take_seals(self, _: int, records: Records) -> None:
        for record in records:
            self._sql.execute("DELETE FROM seals WHERE key = ?", [record.key])
            for _record, seal in _loadable([record] if record.value else [], Seal):
                row = record.key, seal.alert, seal.made, record.value
                self._sql.execute("INSERT INTO seals VALUES (?, ?, ?, ?)", row)

    @on_its_thread
    def expire_lots(self, partition: int, first: int) -> None:
        if partition == 0:  # any other is unused
            self._sql.execute("DELETE FROM blocks WHERE origin < ?", [first])

    @on_its_thread
    def expire_recent(self, partition: int, first: int) -> None:
        gone = origin(partition + 1, 0), origin(partition + 1, first)
        self._sql.execute("DELETE FROM blocks WHERE origin >= ? AND origin < ?", gone)

    @on_its_thread
    def of_alert(self, alert: Alert) -> Events:
        """The subject's throws as far back as they are kept, and up to a day past an ended alert's last."""
        end = unix_ms(alert.end) + DAY_MS if alert.status == "ended" else _FOR_EVER
        kept = self._latest(Subject.of(alert.gambler_id), end)
        bodies = self._sql.execute("SELECT body FROM seals WHERE alert = ? ORDER BY made, key", [alert.id])
        seals = groupby((load(body, Seal) for (body,) in bodies), lambda seal: seal.made)
        sealed = [_joined([seal.block.events() for seal in pieces if seal.block]) for _, pieces in seals]
        return _in_order(_union([kept, *sealed]))

    @on_its_thread
    def of_subject(self, gambler_id: str) -> Events:
        return _in_order(self._latest(Subject.of(gambler_id), _FOR_EVER))

    @on_its_thread
    def has(self, gambler_id: str) -> bool:
        column, name = Subject.of(gambler_id)
        return bool(self._value(f"SELECT 1 FROM blocks WHERE instr({column}, ?) LIMIT 1", fenced(name)))

    @on_its_thread
    def tally(self, tally: Tally, table_id: str, start: int, end: int) -> tuple[int, int] | None:
        """Adds a table's throws of that period. Returns the times of the first and the last."""
        times: list[int] = []
        for events in self._select(Subject("tables", table_id), start, end):
            dice = events.faces.lengths()
            for size in np.unique(dice).tolist():
                tally.add(events.faces.take(np.flatnonzero(dice == size)).data.reshape(-1, size))
            times += int(events.times.min()), int(events.times.max())
        return (min(times), max(times)) if times else None

    @on_its_thread
    def kept_since(self) -> int | None:
        """Kafka's time for the oldest block."""
        since: int | None = self._value("SELECT arrived FROM blocks ORDER BY origin LIMIT 1")
        return since

    @on_its_thread
    def seal_times(self) -> dict[str, int]:
        return dict(self._sql.execute("SELECT alert, max(made) FROM seals GROUP BY alert"))

    @on_its_thread
    def seal_keys(self, alert_id: str) -> list[bytes]:
        return [key for (key,) in self._sql.execute("SELECT key FROM seals WHERE alert = ?", [alert_id])]

    def _add(self, blocks: list[tuple[Record, Block]], partition: int) -> None:
        bodies = [(origin(partition, record.offset), record.value) for record, _ in blocks]
        rows = [
            (place, it.lot, record.timestamp, it.earliest, it.latest, it.tables.names, it.gamblers.names)
            for (place, _), (record, it) in zip(bodies, blocks, strict=True)
        ]
        self._insert("INSERT OR IGNORE INTO bodies VALUES {}", bodies)
        self._insert("INSERT OR IGNORE INTO blocks VALUES {}", rows)

    def _select(self, subject: Subject, start: int, end: int) -> Iterator[Events]:
        """From the last block to the first."""
        query = f"""
            SELECT body FROM blocks JOIN bodies USING (origin)
            WHERE latest >= ? AND earliest <= ? AND instr({subject.column}, ?) ORDER BY origin DESC"""
        for (body,) in self._sql.execute(query, (start, end, fenced(subject.name))):
            block = load(body, Block)
            rows = getattr(block, subject.column).rows_of(subject.name, block.rows())
            if block.earliest < start or block.latest > end:
                times = block.times.at(rows)
                rows = rows[(times >= start) & (times <= end)]
            if len(rows):
                yield block.events(rows)

    def _latest(self, subject: Subject, end: int) -> Events:
        found, count = [], 0
        for events in self._select(subject, -_FOR_EVER, end):
            found.append(events)
            if (count := count + len(events)) >= MOST_THROWS:
                break
        return _joined(found[::-1])


def unix_ms(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 1000)


def _loadable[Stored](records: Iterable[Record], kind: type[Stored]) -> Iterator[tuple[Record, Stored]]:
    for record in records:
        try:
            yield record, load(record.value, kind)
        except DicewatchError as error:
            log.warning("the console skipped a message", extra={"kind": kind.__name__, "cause": str(error)})


def _joined(batches: list[Events]) -> Events:
    return Events.concatenate(batches) if batches else Events.of_rows([])


def _union(copies: list[Events]) -> Events:
    """Each throw once. Equal throws of one message are told apart by their number among their like."""
    _, firsts = np.unique(np.concatenate([_identities(copy) for copy in copies]), return_index=True)
    return Events.concatenate(copies).take(np.sort(firsts))


def _identities(events: Events) -> Hashes:
    hashes = np.zeros(len(events), np.uint64)
    texts = (column.hashes() for column in (events.gamblers, events.tables, events.faces))
    for column in (events.origins, events.times, events.seqs, *texts):
        hashes = (hashes ^ column.view(np.uint64)) * _MIXER
        hashes ^= hashes >> np.uint64(32)
    order = np.argsort(hashes, kind="stable")
    ranked = hashes[order]
    hashes[order] += (np.arange(len(order)) - ranked.searchsorted(ranked)).view(np.uint64)
    return hashes


def _in_order(events: Events) -> Events:
    by_arrival = events.take(np.argsort(events.origins, kind="stable"))
    return by_arrival.take(decoding_order(by_arrival)[-MOST_THROWS:])
