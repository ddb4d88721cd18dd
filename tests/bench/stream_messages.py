"""Throws as Kafka messages and record batches, a column at a time: a backlog has tens of millions."""

import io
import json
import struct
from functools import cache
from typing import NamedTuple

import cramjam
import fastavro
import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

AVRO_SCHEMA = {
    "type": "record",
    "name": "Throw",
    "fields": [
        {"name": "table_id", "type": "string"},
        {"name": "gambler_id", "type": ["null", "string"]},
        {"name": "faces", "type": {"type": "array", "items": "int"}},
        {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "seq", "type": "long"},
    ],
}
NESTED_PATHS = {"table_id": "header.table", "ts": "header.at", "seq": "header.seq"}
NESTED_PATHS |= {"gambler_id": "body.card", "faces": "body.dice"}

# A number stands for that field of AVRO_SCHEMA.
_TEMPLATES = {
    "plain": [b'{"table_id":', 0, b',"gambler_id":', 1, b',"face":', 2, b',"ts":', 3, b',"seq":', 4, b"}"],
    "documented": [
        *(b'{"table_id":', 0, b',"gambler_id":', 1, b',"faces":', 2, b',"ts":', 3, b',"seq":', 4, b"}")
    ],
    "nested": [
        *(b'{"header":{"type":"DiceThrown","table":', 0, b',"at":', 3, b',"seq":', 4),
        *(b'},"body":{"card":', 1, b',"dice":', 2, b"}}"),
    ],
    "avro": [b"\0\0\0\0\1", 0, 1, 2, 3, 4],
}
_ZSTD = 4


class Field(NamedTuple):
    codes: np.ndarray
    value_of: object
    """Called once for each distinct code."""

    def written(self, write):
        coded = pa.array(self.codes).dictionary_encode()
        return pa.array([write(self.value_of(code)) for code in coded.dictionary.to_pylist()]).take(
            coded.indices
        )


def values_of(form, fields):
    """`fields` are in the order of AVRO_SCHEMA."""

    def writer(field):
        if form != "avro":
            return lambda value: json.dumps(value, separators=(",", ":")).encode()
        schema = fastavro.parse_schema(AVRO_SCHEMA["fields"][field]["type"])
        return lambda value: _avro(schema, value)

    return _joined(*(fields[it].written(writer(it)) if type(it) is int else it for it in _TEMPLATES[form]))


def batches_of(keys, values, shape, timestamp):
    """Record batches, as a producer with no transactions sends them."""
    size, small = shape.messages_a_batch, _varints()
    body = _joined(
        b"\0\0",
        small.take(np.arange(len(values)) % size),
        *(part for column in (keys, values) for part in (small.take(pc.binary_length(column)), column)),
        b"\0",
    )
    records = _joined(small.take(pc.binary_length(body)), body)
    ends, data = np.frombuffer(records.buffers()[1], np.int32), records.buffers()[2]
    for first in range(0, len(records), size):
        count = min(size, len(records) - first)
        content = data[ends[first] : ends[first + count]].to_pybytes()
        codec = _ZSTD if shape.codec == "zstd" else 0
        content = bytes(cramjam.zstd.compress(content, level=3)) if codec else content
        checked = (
            struct.pack(">hiqqqhii", codec, count - 1, timestamp, timestamp, -1, -1, -1, count) + content
        )
        yield struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, google_crc32c.value(checked)) + checked


def _avro(schema, value):
    fastavro.schemaless_writer(written := io.BytesIO(), schema, value)
    return written.getvalue()


@cache
def _varints():
    """Kafka writes a length as Avro does."""
    return pa.array([_avro("long", number) for number in range(2**15)])


def _joined(*pieces):
    return pc.binary_join_element_wise(*pieces, b"")
