"""Record batches as a broker would send them, built by aiokafka."""

import struct

from aiokafka.record.default_records import DefaultRecordBatchBuilder


def batch_of(first_offset, records, codec=0):
    """`records` are (offset within the batch, timestamp, key, value, headers)."""
    builder = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, -1, 2**30)
    for record in records:
        builder.append(*record)
    return struct.pack(">q", first_offset) + bytes(builder.build()[8:])


def batch_of_values(first_offset, values):
    return batch_of(first_offset, [(n, 1, None, value, []) for n, value in enumerate(values)])
