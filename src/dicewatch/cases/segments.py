"""Every segment in retention, by gambler. There are many, so none is decoded until it is asked for."""

import contextlib
from collections.abc import Iterable

import msgspec

from dicewatch.cases.database import Database, on_its_thread, origin
from dicewatch.events.columns import OFFSET_BITS
from dicewatch.events.messages import Segment, encode
from dicewatch.stream.kafka.batches import Records

_SCHEMA = """
CREATE TABLE segments (origin INTEGER PRIMARY KEY, gambler TEXT, body BLOB);
CREATE INDEX by_gambler ON segments (gambler);
"""
# JSON in UTF-8 holds no raw line feed, as the daemon writes it.
_LATEST = """
SELECT CAST(group_concat(body, char(10)) AS BLOB) FROM json_each(?) AS wanted JOIN segments ON origin IN (
    SELECT origin FROM segments WHERE gambler = wanted.value ORDER BY origin DESC LIMIT ?
)"""
_decode = msgspec.json.Decoder(Segment).decode


class Segments(Database):
    def __init__(self, most_bytes: int) -> None:
        super().__init__(_SCHEMA, most_bytes)

    @on_its_thread
    def take(self, partition: int, records: Records) -> None:
        origins = (records.offsets + origin(partition, 0)).tolist()
        rows = list(zip(origins, map(bytes.hex, records.keys), records.values, strict=True))
        self._insert("INSERT OR IGNORE INTO segments VALUES {}", rows)
        self._make_room("segments", age=f"origin & {2**OFFSET_BITS - 1}")

    @on_its_thread
    def expire(self, partition: int, first: int) -> None:
        gone = origin(partition, 0), origin(partition, first)
        self._sql.execute("DELETE FROM segments WHERE origin >= ? AND origin < ?", gone)

    @on_its_thread
    def of(self, gamblers: Iterable[str], most_each: int) -> list[Segment]:
        """From each one's latest messages, oldest first. A closed segment replaces the open one."""
        keys = encode([gambler.encode().hex() for gambler in gamblers]).decode()
        segments: dict[str, Segment] = {}
        for line in (self._value(_LATEST, keys, most_each) or b"").splitlines():
            with contextlib.suppress(msgspec.DecodeError, UnicodeError):
                segment = _decode(line)
                if segment.id not in segments or segment.status == "closed":
                    segments[segment.id] = segment
        return sorted(segments.values(), key=lambda segment: (segment.visit_start, segment.first_roll))
