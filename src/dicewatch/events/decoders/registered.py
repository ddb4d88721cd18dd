"""Messages in the Confluent wire format: a zero byte, a schema's id in four, and a value written by that schema.

Each is rewritten as JSON, so that paths and conditions mean the same in every encoding.
"""

from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

import numpy as np

from dicewatch.events.columns import Ragged
from dicewatch.events.decoders.faults import MAX_MESSAGE_BYTES, Fault, too_large

TYPE_KEY = "@type"
"""Holds the full name of an Avro record or a Protobuf message."""

_FRAME_BYTES = 5
_NO_EVENTS = b"[]"

Transcoder = Callable[[bytes], bytes]
"""From a value to JSON. Raises MisfitError."""


class MisfitError(Exception):
    """A value that its schema does not describe."""


class Unusable(NamedTuple):
    """Stands for a schema that does not exist, or makes no sense."""

    reason: str


Schemas = Mapping[int, Transcoder | Unusable]


class UnknownSchemasError(Exception):
    """Messages cannot be read before these schemas are fetched."""

    def __init__(self, ids: Set[int]) -> None:
        super().__init__(f"schemas {sorted(ids)} are not fetched yet")
        self.ids = ids


def as_json(payloads: Ragged, schemas: Schemas) -> tuple[Ragged, list[Fault]]:
    """A message in another format stays as it is, and one with a fault holds no events."""
    framed = np.flatnonzero(payloads.lengths() >= _FRAME_BYTES)
    framed = framed[payloads.data[payloads.offsets[framed]] == 0]
    if not len(framed):
        return payloads, []
    ids = (
        payloads.data[payloads.offsets[framed, None] + np.arange(1, _FRAME_BYTES)]
        .view(">u4")
        .ravel()
        .tolist()
    )
    if unknown := {schema_id for schema_id in set(ids) if schema_id not in schemas}:
        raise UnknownSchemasError(unknown)
    values, faults = list(payloads), []
    for message, schema_id in zip(framed.tolist(), ids, strict=True):
        value, values[message], schema = values[message], _NO_EVENTS, schemas[schema_id]
        if len(value) > MAX_MESSAGE_BYTES:
            faults.append(too_large(message, len(value)))
        elif isinstance(schema, Unusable):
            faults.append(Fault(message, None, "unknown_schema", f"schema {schema_id} {schema.reason}"))
        else:
            try:
                values[message] = schema(value[_FRAME_BYTES:])
            except MisfitError as error:
                faults.append(
                    Fault(message, None, "bad_encoding", f"it does not fit schema {schema_id}: {error}")
                )
    return Ragged.of_bytes(values), faults
