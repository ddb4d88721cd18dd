"""Messages in the Confluent wire format: a zero byte, a schema's id in four, and a value written by that schema.

Each is rewritten as JSON, so that paths and conditions mean the same in every encoding.
"""

from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

import numpy as np

from dicewatch.events.columns import Ragged
from dicewatch.events.decoders.faults import MAX_MESSAGE_BYTES, Fault, too_large
from dicewatch.events.dialect import Dialect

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


Schemas = Callable[[int], Transcoder | Unusable | None]
"""By id. None for one that is not fetched yet."""


class Schema(NamedTuple):
    """As a registry gives it."""

    kind: str
    text: str
    references: Mapping[str, str]
    """The texts that it refers to, by name, each after those that it refers to in turn."""


class SchemaError(Exception):
    """The text goes on from "schema 7"."""


class UnknownSchemasError(Exception):
    """Messages cannot be read before these schemas are fetched."""

    def __init__(self, ids: Set[int]) -> None:
        super().__init__(f"schemas {sorted(ids)} are not fetched yet")
        self.ids = ids


def transcoder_of(schema: Schema, dialect: Dialect) -> Transcoder:
    """Raises SchemaError, or ImportError if an optional library is missing."""
    if schema.kind == "AVRO":
        from dicewatch.events.decoders import avro

        return avro.transcoder(schema, dialect)
    if schema.kind == "PROTOBUF":
        from dicewatch.events.decoders import protobuf

        return protobuf.transcoder(schema, dialect)
    if schema.kind == "JSON":
        return bytes
    raise SchemaError(f"is of a kind that is not read: {schema.kind!r}")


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
    known = {schema_id: schema for schema_id in set(ids) if (schema := schemas(schema_id))}
    if unknown := set(ids) - known.keys():
        raise UnknownSchemasError(unknown)
    values, faults = list(payloads), []
    for message, schema_id in zip(framed.tolist(), ids, strict=True):
        value, values[message], schema = values[message], _NO_EVENTS, known[schema_id]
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
