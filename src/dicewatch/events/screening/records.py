"""What the screen knows of each table: one record a table, and the changes to them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import inlined
from dicewatch.events.columns import Bytes, Hashes, Integers, Ragged
from dicewatch.events.dictionary import DictionaryEncoder

Record = Any
Records = NDArray[np.void]

RUNS = 4
PERIODS = 3
NUMBERS = 22
"""0 to 20, and all above."""
WILD_TIMES, REPLAY, UNVERIFIABLE, MISNUMBERED = range(4)
SHOWN_FOR_MS = 86_400_000

# Stored. Add fields at the end only, in whole words; a new table's are all 0.
FEED = np.dtype(
    [
        ("id_hash", "u8"),
        ("top_seq", "i8"),
        ("top_time", "i8"),
        ("latest", "i8"),  # the time of its latest new event
        # Beyond the fingerprints' reach.
        ("generation", "i8"),
        ("latest_before_generation", "i8"),
        ("horizon", "i8"),  # events up to this time may be forgotten
        ("run_seq", "i8", RUNS),  # unbroken runs of `seq`
        ("run_length", "i8", RUNS),
        ("run_start", "i8", RUNS),
        ("run_end", "i8", RUNS),
        ("loose_start", "i8"),  # the times of all events that are in no run
        ("loose_stop", "i8"),
        # The moment: consecutive events with no `seq` and one time.
        ("moment", "i8"),
        ("moment_log_count", "i8"),  # the fingerprints that came before it, or -1 if its time is new
        ("echo_key", "u8"),
        ("echo_position", "u2"),
        ("echo_faces", "u2", PERIODS),
        # By period, and at 0 for a time that the table has come back to.
        ("surprise", "f4", PERIODS + 1),
        ("mismatches", "f4", PERIODS + 1),
        ("first_match", "u2", PERIODS + 1),
        ("varied", "u1", PERIODS + 1),
        ("misnumbered", "u4"),
        # For numbers below the lowest face, and above the highest.
        ("suspicion", "f4", 2),
        ("balance", "i4", 2),
        ("numbers", "u4", NUMBERS),  # how often each came under suspicion
        # By kind of fault.
        ("fault_events", "i8", 4),
        ("fault_time", "i8", 4),
    ],
    align=True,
)
_WORDS = FEED.itemsize // 8


@inlined
def note_fault(feed: Record, kind: int) -> None:
    feed["fault_events"][kind] += 1
    feed["fault_time"][kind] = feed["latest"]


class RecordChanges(NamedTuple):
    tables: Ragged
    changed: Bytes
    """For each table, a bit for each word of its record, padded to whole bytes."""
    words: Hashes


class FeedRecords:
    def __init__(self) -> None:
        self.names = DictionaryEncoder()
        self.records: Records = np.zeros(0, FEED)

    def codes(self, tables: Ragged) -> Integers:
        known = len(self.names)
        codes, count = self.names.codes(tables), len(self.names)
        if count > len(self.records):
            self.records = np.concatenate((self.records, np.zeros(count * 5 // 4 - len(self.records), FEED)))
        if count > known:
            self.records["id_hash"][known:count] = self.names.column().slice(known, count).hashes()
        return codes

    def have_faults(self, codes: Integers) -> NDArray[np.bool_]:
        records = self.records
        recent = records["latest"][codes, None] - records["fault_time"][codes] <= SHOWN_FOR_MS
        passing = (recent & (records["fault_events"][codes] > 0)).any(1)
        return np.asarray(passing | (records["misnumbered"][codes] > 0))

    def words(self, codes: Integers) -> Hashes:
        """A copy, indexed by [table, word]."""
        return self._all_words()[codes]

    def changes(self, codes: Integers, before: Hashes | int = 0) -> RecordChanges:
        after = self.words(codes)
        changed = after != before
        return RecordChanges(self.names.column().take(codes), np.packbits(changed, 1).ravel(), after[changed])

    def learn(self, changes: RecordChanges) -> None:
        if len(changes.tables):
            codes = self.codes(changes.tables)
            rows, columns = np.nonzero(np.unpackbits(changes.changed.reshape(len(codes), -1), 1, _WORDS))
            self._all_words()[codes[rows], columns] = changes.words

    def keep_only(self, tables: Ragged) -> None:
        codes = self.names.codes(tables, limit=0)
        codes = codes[codes >= 0]
        self.names, self.records = DictionaryEncoder(self.names.column().take(codes)), self.records[codes]

    def _all_words(self) -> Hashes:
        return self.records.view(np.uint64).reshape(-1, _WORDS)
