"""Kafka's record batches (message format 2) to columns, with no object per record. No I/O."""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import google_crc32c
import numpy as np
from aiokafka import codec
from aiokafka.errors import CorruptRecordException

from dicewatch.compiling import borrowing, inlined
from dicewatch.events.columns import Bytes, Integers, Ragged, copy_bytes

_HEADER = struct.Struct(">qiibIhiqqq6xi")
_LENGTH_FROM, _CHECKED_FROM = 12, 21
_CODEC, _BROKER_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32  # the bits of a batch's attributes
_DECOMPRESS: dict[int, Callable[[Any], Any]] = {
    0: lambda body: body,
    1: codec.gzip_decode,
    2: codec.snappy_decode,
    3: codec.lz4_decode,
    4: codec.zstd_decode,
}
_LEAST_RECORD_BYTES = 7


class RecordBatch(NamedTuple):
    first_offset: int
    next_offset: int
    first_time: int
    last_time: int
    attributes: int
    producer: int
    n_records: int
    body: memoryview
    epoch: int
    """Of the leader that appended it."""

    @property
    def is_marker(self) -> bool:
        return bool(self.attributes & _CONTROL)

    @property
    def is_transactional(self) -> bool:
        return bool(self.attributes & _TRANSACTIONAL)


def first_header(data: bytes) -> tuple[int, int]:
    """The size and the leader epoch of the first batch."""
    _, length, epoch = struct.unpack_from(">qii", data)
    return _LENGTH_FROM + length, epoch


def batches_in(data: bytes, where: str) -> Iterator[RecordBatch]:
    """The whole ones: a fetch may end inside a batch."""
    view, start = memoryview(data), 0
    while start + _HEADER.size <= len(data):
        offset, length, epoch, magic, crc, attributes, last, first_time, last_time, producer, count = (
            _HEADER.unpack_from(data, start)
        )
        if magic != 2:
            raise CorruptRecordException(
                f"{where} has message format {magic} at offset {offset}, and only 2 is read"
            )
        if (stop := start + _LENGTH_FROM + length) > len(data):
            return
        unchecked = attributes & _CONTROL and crc == 0  # the demo's broker gives its markers no checksum
        if (
            stop < start + _HEADER.size
            or attributes & _CODEC not in _DECOMPRESS
            or not (unchecked or crc == google_crc32c.value(view[start + _CHECKED_FROM : stop]))
        ):
            raise CorruptRecordException(f"{where} has a damaged batch at offset {offset}")
        body = view[start + _HEADER.size : stop]
        yield RecordBatch(
            offset, offset + last + 1, first_time, last_time, attributes, producer, count, body, epoch
        )
        start = stop


class Record(NamedTuple):
    offset: int
    timestamp: int
    key: bytes
    value: bytes


@dataclass(frozen=True, slots=True)
class Records:
    """A null key or value is empty here."""

    offsets: Integers
    timestamps: Integers
    keys: Ragged
    values: Ragged

    @classmethod
    def unpack(cls, batches: Iterator[RecordBatch], about_bytes: int) -> Self:
        """Takes batches until it has that many bytes, decompressed."""
        bodies, size, count = bytearray(), 0, 0
        headers: list[int] = []
        for offset, _, first_time, last_time, attributes, _, n_records, body, _ in batches:
            bodies += _DECOMPRESS[attributes & _CODEC](body)
            if not 0 <= n_records * _LEAST_RECORD_BYTES <= len(bodies) - size:
                raise CorruptRecordException(f"the batch at offset {offset} miscounts its records")
            size, count = len(bodies), count + n_records
            own_times = not attributes & _BROKER_TIME
            headers += (size, count, offset, first_time if own_times else last_time, own_times)
            if size >= about_bytes:
                break
        return cls._of(np.frombuffer(bodies, np.uint8), headers, count)

    @classmethod
    def _of(cls, bodies: Bytes, headers: Sequence[int], count: int) -> Self:
        offsets, timestamps = np.empty((2, count), np.int64)
        texts, ends = np.empty((2, len(bodies)), np.uint8), np.zeros((2, count + 1), np.int64)
        if not _split(bodies, np.array(headers, np.int64).reshape(-1, 5), offsets, timestamps, texts, ends):
            raise CorruptRecordException(f"a record at or after offset {headers[2]} is damaged")
        keys, values = (Ragged(texts[part, : ends[part, -1]], ends[part]) for part in range(2))
        return cls(offsets, timestamps, keys, values)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.offsets for part in parts]),
            np.concatenate([part.timestamps for part in parts]),
            Ragged.concatenate([part.keys for part in parts]),
            Ragged.concatenate([part.values for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.offsets)

    def __iter__(self) -> Iterator[Record]:
        return map(
            Record, self.offsets.tolist(), self.timestamps.tolist(), self.keys, self.values, strict=True
        )

    def slice(self, start: int, stop: int) -> Self:
        texts = self.keys.slice(start, stop), self.values.slice(start, stop)
        return type(self)(self.offsets[start:stop], self.timestamps[start:stop], *texts)


@borrowing
def _split(
    bodies: Bytes, headers: Integers, offsets: Integers, timestamps: Integers, texts: Bytes, ends: Integers
) -> bool:
    """`texts` and `ends` get the keys in row 0 and the values in row 1. False if a length is impossible."""
    at = record = 0
    for batch in range(len(headers)):
        stop, count, first_offset, first_time, own_times = headers[batch]
        while record < count:
            length, at = _varint(bodies, at, stop)
            if not 0 <= length <= stop - at:
                return False
            end = at + length
            later, at = _varint(bodies, at + 1, end)
            timestamps[record] = first_time + later * own_times
            later, at = _varint(bodies, at, end)
            offsets[record] = first_offset + later
            for part in range(2):
                length, at = _varint(bodies, at, end)
                length = max(length, 0)
                if length > end - at:
                    return False
                copy_bytes(bodies, at, texts[part], ends[part, record], length)
                ends[part, record + 1] = ends[part, record] + length
                at += length
            at, record = end, record + 1  # past the headers
        at = stop
    return True


@inlined
def _varint(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """A zigzag number, and the position after it. That is past `stop` if the number is cut short."""
    number, shift, byte = np.uint64(0), np.uint64(0), np.uint64(128)
    while byte >= 128:
        byte = np.uint64(data[np.uint64(at)] if at < stop else 0)
        number |= (byte & np.uint64(127)) << (shift & np.uint64(63))
        shift += np.uint64(7)
        at += 1
    return int(np.int64(number >> np.uint64(1)) ^ -np.int64(number & np.uint64(1))), at
