"""A router's state by table, as records in its partition of the snapshots topic. No I/O.

Each transaction appends what it changed. Now and then everything is written anew, so that the rest can go.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

_COST_OF_A_RECORD = 4000  # as bytes. A restart replays them all, and must not outlast the session.
_LEAST_TO_REWRITE = 2**26


class Part(Protocol):
    """Each value fits in one Kafka record."""

    def changes(self) -> Iterator[bytes]: ...

    def contents(self) -> Iterator[bytes]: ...

    def learn(self, value: bytes, now: int) -> None: ...


class JournalRecord(NamedTuple):
    key: bytes
    """Names the part."""
    value: bytes


class Journal:
    def __init__(self, parts: Mapping[bytes, Part]) -> None:
        self._parts = parts
        self._appended = self._base = 0

    @property
    def is_long(self) -> bool:
        """Whether reading it back would cost well over what a rewrite does."""
        return self._appended > _LEAST_TO_REWRITE + 2 * self._base

    def replay(self, records: Iterable[tuple[bytes, bytes]], now: int) -> None:
        for key, value in records:
            self._parts[key].learn(value, now)
            self._appended += len(value) + _COST_OF_A_RECORD

    def changes(self) -> list[JournalRecord]:
        records = [JournalRecord(key, value) for key, part in self._parts.items() for value in part.changes()]
        self._appended += sum(len(record.value) + _COST_OF_A_RECORD for record in records)
        return records

    def rewrite(self) -> Iterator[JournalRecord]:
        """At least one record. They are made as they are read: change no part until the last."""
        self._appended = self._base = 0
        for key, part in self._parts.items():
            for value in part.contents():
                self._base += len(value)
                yield JournalRecord(key, value)
