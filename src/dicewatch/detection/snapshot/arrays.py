"""A detector's state as arrays: the header's length, the header, the ids, the places, and the store."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from dicewatch.detection.alerts.messages import OpenAlert
from dicewatch.detection.alerts.mixture import mixture_for
from dicewatch.detection.model import Model
from dicewatch.detection.rules import Rules
from dicewatch.detection.snapshot.chunks import ChunkReader, damaged, write_chunks
from dicewatch.detection.snapshot.validation import check_ids, check_rules, check_state
from dicewatch.detection.state.roster import Roster
from dicewatch.detection.state.stamps import Stamps
from dicewatch.detection.state.store import GAMBLER_ARRAYS, SLOT_ARRAYS, Store, empty_store
from dicewatch.events.columns import Ragged
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.events.messages import Segment

Size = Annotated[int, Meta(ge=0, lt=2**31)]
_BYTES, _INTEGERS = np.zeros(0, np.uint8), np.zeros(0, np.int64)


class Header(Struct, rename={"open_alerts": "cases", "n_slots": "n_seats"}):
    rules: Rules
    model: Model
    version: int
    segments: dict[int, Segment]
    open_alerts: dict[int, OpenAlert]
    n_gamblers: Size
    n_slots: Size
    n_tables: Size
    n_places: Size


def write_snapshot(
    rules: Rules,
    model: Model,
    version: int,
    segments: dict[int, Segment],
    open_alerts: dict[int, OpenAlert],
    roster: Roster,
) -> Iterator[bytes]:
    places = roster.places
    sizes = len(roster.names), int(roster.counters["slots"]), len(places.tables), places.count
    header = Header(rules, model, version, segments, open_alerts, *sizes)
    packed = np.frombuffer(msgspec.msgpack.encode(header), np.uint8)
    arrays: list[NDArray[Any]] = [np.array([len(packed)], np.int64), packed]
    for ids in (roster.names.column(), places.tables.column()):
        arrays += ids.offsets, ids.data
    arrays.append(places.rows[: places.count])
    arrays += (array[:n_rows] for array, n_rows in _stored(header, roster.store))
    return write_chunks(arrays)


def read_snapshot(chunks: Iterable[bytes]) -> tuple[Header, Roster]:
    reader = ChunkReader(chunks)
    packed = reader.read(reader.read(1, _INTEGERS)[0], _BYTES)
    try:
        header = msgspec.msgpack.decode(packed.data, type=Header)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise damaged(f"its header cannot be read ({error!r})") from None
    check_rules(header.rules, header.model)
    gamblers, tables = (_read_ids(reader, count) for count in (header.n_gamblers, header.n_tables))
    places = Stamps(tables, reader.read(header.n_places, Stamps().rows))
    empty = empty_store(header.rules, mixture_for(header.rules.model))
    store = Store(*(reader.read(n_rows, like) for like, n_rows in _stored(header, empty)))
    reader.finish()
    roster = Roster(store, DictionaryEncoder(gamblers), places)
    if (len(roster.names), len(places.tables)) != (len(gamblers), len(tables)):
        raise damaged("it has an id twice")
    check_state(roster, header.rules, header.segments, header.open_alerts)
    return header, roster


def _stored(header: Header, store: Store) -> list[tuple[NDArray[Any], int]]:
    """Each array, and how many of its rows are in use."""
    n_rows = dict.fromkeys(GAMBLER_ARRAYS, header.n_gamblers) | dict.fromkeys(SLOT_ARRAYS, header.n_slots)
    return [(array, n_rows.get(name, len(array))) for name, array in store._asdict().items()]


def _read_ids(reader: ChunkReader, count: int) -> Ragged:
    offsets = reader.read(count + 1, _INTEGERS)
    ids = Ragged(reader.read(offsets[-1], _BYTES), offsets)
    check_ids(ids)
    return ids
