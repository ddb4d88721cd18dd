"""Which events of a feed are rolls to decode, and which of those are evidence."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dicewatch.events.activity import FeedFault
from dicewatch.events.columns import Bytes, Events, Hashes, Integers, Ragged
from dicewatch.events.screening.clocks import Clocks
from dicewatch.events.screening.echoes import EXCUSED, RESENT
from dicewatch.events.screening.faults import Dice, all_faults
from dicewatch.events.screening.fingerprints import COUNT, Fingerprints, oldest
from dicewatch.events.screening.records import REPLAY, FeedRecords, RecordChanges
from dicewatch.events.screening.resends import sift
from dicewatch.events.screening.strays import excuse_misnumbered, is_sound
from dicewatch.events.screening.tables import Tables

# Together they fit in one Kafka record.
_PIECE_PRINTS, _PIECE_TABLES = 50_000, 600


class Tally(NamedTuple):
    """Counts of events."""

    resent: int = 0
    void: int = 0
    wild_times: int = 0
    excused: int = 0


class Screened(NamedTuple):
    events: Events
    order: Integers
    """The rows to decode, in decoding order."""
    tally: Tally


class Memory(NamedTuple):
    """A piece of what a screen knows, in a form that another can learn."""

    records: RecordChanges
    first_print: int
    """How many fingerprints came before these."""
    fingerprints: Hashes
    floor_clock: tuple[int, int]


class FeedScreen:
    """Its verdicts are the same however events are batched."""

    def __init__(self, max_tables: int = 0, n_faces: int = 6, first_face: int = 1) -> None:
        self._dice = Dice(n_faces, first_face)
        self.tables = Tables(max_tables, self._dice)
        self.clocks = Clocks()
        self._feeds = FeedRecords()
        self._prints = Fingerprints.empty()
        self._changes: Iterator[Memory] = iter(())

    def screen(self, events: Events, order: Integers) -> Screened:
        """`events` are in the order of arrival at each table, and `order` is the one to decode them in."""
        codes, first_print = self._feeds.codes(events.tables), int(self._prints.counts[COUNT])
        last_rows = np.full(len(self._feeds.names), -1)
        last_rows[codes] = np.arange(len(codes))
        touched = np.flatnonzero(last_rows >= 0)
        before, records, faces = self._feeds.words(touched), self._feeds.records, events.faces

        was_faulty = self._feeds.have_faults(touched)
        verdicts = sift(events, codes, records, self._prints, self._dice.n_faces, wary=True)
        excuse_misnumbered(codes, faces.data, faces.offsets, events.strays, records, *self._dice, verdicts)

        self._changes = self._pieces(touched, before, first_print)
        for code in touched[was_faulty | self._feeds.have_faults(touched)]:
            self.tables.note_faults(events, last_rows[code], records[code].copy())
        return _apply_verdicts(events, order, verdicts)

    def changes(self) -> Iterator[Memory]:
        """What the last call of `screen` changed. Read it before the next."""
        return self._changes

    def contents(self) -> Iterator[Memory]:
        return self._pieces(np.arange(len(self._feeds.names)), None, 0)

    def learn(self, memory: Memory, now: int) -> None:
        self._feeds.learn(memory.records)
        self._prints.put(memory.first_print, memory.fingerprints)
        self.clocks.floor = memory.floor_clock
        self.tables.note(memory.records.tables, now)

    def learn_events(
        self, tables: Ragged, tops: Integers, owners: Integers, prints: Hashes, now: int
    ) -> None:
        """Fingerprints that leave the table out, each one's row in `tables`, and each table's top seq and time."""
        codes = self._feeds.codes(tables)
        records = self._feeds.records
        records["top_seq"][codes], records["top_time"][codes] = tops.reshape(-1, 2).T
        self._prints.put(int(self._prints.counts[COUNT]), prints ^ records["id_hash"][codes[owners]])
        self.tables.note(tables, now)

    def make_room(self, now: int) -> bool:
        """Forget tables that have long been silent, if room is short. Returns whether it did."""
        if not self.tables.make_room(now):
            return False
        self._feeds.keep_only(self.tables.names.column())
        return True

    def _pieces(self, codes: Integers, before: Hashes | None, first_print: int) -> Iterator[Memory]:
        """At least one."""
        first_print, count = max(first_print, oldest(self._prints)), int(self._prints.counts[COUNT])
        done = 0
        while True:
            some, stop = slice(done, done + _PIECE_TABLES), min(first_print + _PIECE_PRINTS, count)
            records = self._feeds.changes(codes[some], 0 if before is None else before[some])
            yield Memory(records, first_print, self._prints.since(first_print, stop), self.clocks.floor)
            done, first_print = some.stop, stop
            if done >= len(codes) and first_print == count:
                return


class FileScreen:
    """The same checks for rolls that are all at hand. Sorting brings together what it has forgotten."""

    def __init__(self, dice: Dice) -> None:
        self._dice = dice
        self._feeds = FeedRecords()
        self._prints = Fingerprints.empty()

    def without_resends(self, events: Events) -> tuple[Events, Tally]:
        """The first of two passes, for rows that are yet to be sorted."""
        verdicts = self._sift(events, self._feeds.codes(events.tables))
        screened = _apply_verdicts(events, np.arange(len(events)), verdicts)
        fresh = np.flatnonzero(verdicts != RESENT)
        return screened.events.take(fresh) if len(fresh) < len(events) else screened.events, screened.tally

    def screen(self, events: Events, timed: bool) -> Screened:
        codes, faces = self._feeds.codes(events.tables), events.faces
        verdicts = self._sift(events, codes) if timed else np.zeros(len(events), np.uint8)
        records = self._feeds.records
        excuse_misnumbered(codes, faces.data, faces.offsets, events.strays, records, *self._dice, verdicts)
        return _apply_verdicts(events, np.arange(len(events)), verdicts)

    def _sift(self, events: Events, codes: Integers) -> Bytes:
        return sift(events, codes, self._feeds.records, self._prints, self._dice.n_faces, wary=False)

    def repeats_at_once(self) -> bool:
        """Whether a table proved to. Its first copies were counted before that."""
        return bool(len(self._repeating()))

    def expect_repeats(self, earlier: FileScreen) -> None:
        """Believe from the start what an earlier pass came to believe."""
        known = earlier._repeating()
        codes = self._feeds.codes(earlier._feeds.names.column().take(known))
        for field in ("surprise", "varied"):
            self._feeds.records[field][codes] = earlier._feeds.records[field][known]

    def _repeating(self) -> Integers:
        records = self._feeds.records
        return np.flatnonzero(records["varied"].any(1) & (records["fault_events"][:, REPLAY] > 0))

    def has_a_sound_table(self) -> bool:
        return bool(is_sound(self._feeds.records).any())

    def faults(self) -> Iterator[tuple[str, FeedFault]]:
        """Each with its table."""
        for code in np.flatnonzero(self._feeds.records["fault_events"].any(1)).tolist():
            for fault in all_faults(self._feeds.records[code], self._dice):
                yield self._feeds.names.text(code), fault


def _apply_verdicts(events: Events, order: Integers, verdicts: Bytes) -> Screened:
    fresh, thrown = verdicts != RESENT, events.faces.offsets[1:] > events.faces.offsets[:-1]
    accepted, kept, excused = events.strays < 0, fresh & thrown, (verdicts == EXCUSED) & thrown
    counted = (accepted & ~fresh, accepted & fresh & ~thrown, kept & (events.stated_times >= 0), excused)
    tally = Tally(*(int(np.count_nonzero(rows)) for rows in counted))
    if tally.excused:
        events = replace(events, excused=events.excused | excused)
    return Screened(events, order if kept.all() else order[kept[order]], tally)
