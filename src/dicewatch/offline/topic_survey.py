"""How a topic's events were read, or why not: what a dry run shows."""

import json
from collections import Counter
from collections.abc import Iterator

import numpy as np

from dicewatch.events.columns import NO_SEQ, Events
from dicewatch.events.dialect import Dialect
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.events.fields import MAX_TIME, UNRATED_PREFIX
from dicewatch.events.messages import format_time
from dicewatch.events.reader import Reading
from dicewatch.events.screening.rejections import Causes
from dicewatch.stream.kafka.batches import Records

_MOST_SAMPLES = 3
_MOST_CAUSES = 10
_EXCERPT_BYTES = 300


class Survey:
    def __init__(self, dialect: Dialect) -> None:
        self.causes = Causes()
        self._first_face = dialect.first_face
        self._counts: Counter[str] = Counter()
        self._tables, self._gamblers = DictionaryEncoder(), DictionaryEncoder()
        self._earliest, self._latest = MAX_TIME, 0
        self._samples: list[str] = []
        self._examples: dict[str, str] = {}

    @property
    def events_read(self) -> int:
        return self._counts["read"]

    def add(self, partition: int, records: Records, reading: Reading) -> None:
        def place(message: int) -> str:
            return f"partition {partition}, offset {records.offsets[message]}"

        events = reading.events
        self._tables.codes(events.tables)
        self._gamblers.codes(events.gamblers)
        self._earliest = int(events.times.min(initial=self._earliest))
        self._latest = int(events.times.max(initial=self._latest))
        self._counts.update(
            messages=len(records),
            read=len(events),
            skipped=reading.skipped,
            no_seq=int(np.count_nonzero(events.seqs == NO_SEQ)),
            kafka_time=int(np.count_nonzero(events.times == records.timestamps[reading.messages])),
        )
        for row in range(min(len(events), _MOST_SAMPLES - len(self._samples))):
            self._samples.append(f"{place(reading.messages[row])} is read as {self._as_read(events, row)}")
        self.causes.add(reading.faults)
        for fault in reading.faults:
            if fault.code not in self._examples:
                value = records.values[fault.message]
                excerpt = value[:_EXCERPT_BYTES].decode(errors="replace") + "..." * (
                    len(value) > _EXCERPT_BYTES
                )
                self._examples[fault.code] = f"{place(fault.message)}: {excerpt}"

    def lines(self) -> Iterator[str]:
        counts = self._counts
        yield (
            f"messages: {counts['messages']:,}; events read: {counts['read']:,}, "
            f"skipped as no rolls: {counts['skipped']:,}, rejected: {self.causes.total():,}"
        )
        if counts["read"]:
            rated = sum(not name.startswith(UNRATED_PREFIX.encode()) for name in self._gamblers.column())
            yield (
                f"tables: {len(self._tables):,}, rated gamblers: {rated:,}, "
                f"times: {format_time(self._earliest)} to {format_time(self._latest)}"
            )
        yield from self._samples
        if counts["kafka_time"]:
            yield f"events whose time is Kafka's timestamp, as when ts is not found: {counts['kafka_time']:,}"
        if counts["no_seq"]:
            yield f"events that lack seq or ts: {counts['no_seq']:,}"
        examples = self._examples.copy()
        for code, reason, count in self.causes.commonest(_MOST_CAUSES):
            yield f"rejected as {code} ({count:,}): {reason}"
            if code in examples:
                yield f"  the first {code} is at {examples.pop(code)}"

    def _as_read(self, events: Events, row: int) -> str:
        event = {
            "table_id": events.tables.text(row),
            "gambler_id": events.gamblers.text(row),
            "faces": [face + self._first_face for face in events.faces[row]],
            "ts": format_time(events.times[row]),
            "seq": None if events.seqs[row] == NO_SEQ else int(events.seqs[row]),
        }
        return json.dumps(event, ensure_ascii=False)
