"""A detector's state as arrays: a header, the ids, the places, the store and the evidence."""

from collections.abc import Iterable, Iterator

import numpy as np

from dicewatch.detection.evidence.arrays import no_evidence
from dicewatch.detection.evidence.mixture import gamblers_mixture
from dicewatch.detection.snapshot import format1
from dicewatch.detection.snapshot.chunks import ChunkReader, write_chunks
from dicewatch.detection.snapshot.header import Header
from dicewatch.detection.snapshot.parts import header_arrays, id_arrays, read_header, read_ids
from dicewatch.detection.snapshot.validation import check_rules, check_state
from dicewatch.detection.state.roster import Roster
from dicewatch.detection.state.stamps import Stamps
from dicewatch.detection.state.store import GAMBLER_ARRAYS, SLOT_ARRAYS, Store, empty_store


def write_snapshot(header: Header, roster: Roster) -> Iterator[bytes]:
    stamps = roster.stamps
    arrays = [
        *header_arrays(header),
        *id_arrays(roster.names),
        *id_arrays(stamps.tables),
        stamps.places[: stamps.count],
    ]
    arrays += (array[:n_rows] for array, n_rows in _with_rows(header, roster.store))
    return write_chunks([*arrays, *(array[: header.n_gamblers] for array in roster.evidence)])


def read_snapshot(chunks: Iterable[bytes]) -> tuple[Header, Roster]:
    reader = ChunkReader(chunks)
    old = read_header(reader, format1.OldHeader) if reader.format == 1 else None
    header = old.upgraded() if old else read_header(reader, Header)
    check_rules(header.rules, header.model)
    names, tables = read_ids(reader, header.n_gamblers), read_ids(reader, header.n_tables)
    stamps = Stamps(tables, reader.read(header.n_places, Stamps().places))
    mixture, empty = gamblers_mixture(header.rules.model), empty_store(header.rules)
    if old:
        store, evidence = format1.read_arrays(reader, old, stamps, header.dossiers)
    else:
        store = Store(*(reader.read(n_rows, like) for like, n_rows in _with_rows(header, empty)))
        evidence = no_evidence(mixture).changed(lambda like: reader.read(header.n_gamblers, like))
    reader.finish()
    roster = Roster(store, evidence, mixture, names, stamps)
    check_state(roster, header.rules, header.segments, header.dossiers)
    return header, roster


def _with_rows(header: Header, store: Store) -> list[tuple[np.ndarray, int]]:
    """Each array, and how many of its rows are in use."""
    n_rows = dict.fromkeys(GAMBLER_ARRAYS, header.n_gamblers) | dict.fromkeys(SLOT_ARRAYS, header.n_slots)
    return [(array, n_rows.get(name, len(array))) for name, array in store._asdict().items()]
