"""A snapshot's header and its ids, as arrays."""

from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from dicewatch.detection.snapshot.chunks import ChunkReader, damaged
from dicewatch.detection.snapshot.validation import check_ids
from dicewatch.events.columns import Ragged
from dicewatch.events.dictionary import DictionaryEncoder

Size = Annotated[int, Meta(ge=0, lt=2**31)]
_BYTES, _INTEGERS = np.zeros(0, np.uint8), np.zeros(0, np.int64)


def header_arrays(header: Struct) -> list[NDArray[Any]]:
    packed = np.frombuffer(msgspec.msgpack.encode(header), np.uint8)
    return [np.array([len(packed)], np.int64), packed]


def read_header[Header: Struct](reader: ChunkReader, kind: type[Header]) -> Header:
    packed = reader.read(reader.read(1, _INTEGERS)[0], _BYTES)
    try:
        return msgspec.msgpack.decode(packed.data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise damaged(f"its header cannot be read ({error!r})") from None


def id_arrays(ids: DictionaryEncoder) -> list[NDArray[Any]]:
    return [ids.column().offsets, ids.column().data]


def read_ids(reader: ChunkReader, count: int) -> DictionaryEncoder:
    offsets = reader.read(count + 1, _INTEGERS)
    column = Ragged(reader.read(offsets[-1], _BYTES), offsets)
    check_ids(column)
    ids = DictionaryEncoder(column)
    if len(ids) != count:
        raise damaged("it has an id twice")
    return ids
