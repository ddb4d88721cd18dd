"""Avro values as JSON. Each is read by the schema that it was written with."""

import io
import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import fastavro
import msgspec
from fastavro import _read_py

from dicewatch.events.decoders.paths import KeyTree, key_tree
from dicewatch.events.decoders.registered import TYPE_KEY, MisfitError, Schema, SchemaError, Transcoder
from dicewatch.events.dialect import Dialect

# Other logical types are read as the number or text under them. A timestamp's size tells its unit.
_CONVERTED = ("decimal", "uuid", "local-timestamp-millis", "local-timestamp-micros")
_encode = msgspec.json.Encoder(decimal_format="number").encode


def transcoder(schema: Schema, dialect: Dialect) -> Transcoder:
    """Raises SchemaError."""
    wanted = key_tree(dialect)
    keys = set(_keys_in(wanted))
    load = partial(json.loads, object_hook=partial(_adapted, keys))
    try:
        named: dict[str, Any] = {}
        for reference in schema.references.values():
            fastavro.parse_schema(load(reference), named)
        # Around any type, a record of one field has the same bytes, and is parsed only once.
        whole = {
            "type": "record",
            "name": "DicewatchMessage",
            "fields": [{"name": "value", "type": load(schema.text)}],
        }
        parsed: Any = fastavro.parse_schema(whole, named)
        top = parsed["fields"][0]["type"]
        is_recursive = _recurs(top, named, ())
    except Exception as error:  # fastavro raises whatever a strange schema runs into
        raise SchemaError(f"is not valid Avro: {error}") from None
    name = top.get("name") if isinstance(top, dict) else top
    # The compiled reader has no limit on depth, and a deep enough value would overflow its stack.
    read: Any = _read_py.schemaless_reader if is_recursive else fastavro.schemaless_reader
    inner_keys = {key for children in wanted.values() for key in _keys_in(children)}
    typed_throughout = TYPE_KEY in inner_keys or (
        TYPE_KEY in wanted and not isinstance(top, str) and "fields" not in top
    )

    def as_json(value: bytes) -> bytes:
        stream = io.BytesIO(value)
        try:
            event = read(stream, parsed, return_record_name=typed_throughout)["value"]
            if typed_throughout:
                event = _with_types(event, name)
            elif TYPE_KEY in wanted:
                event[TYPE_KEY] = name
            text = _encode(event)
        except Exception as error:  # ...and whatever damaged bytes do
            raise MisfitError(str(error)[:200] or "it is cut short") from None
        if stream.tell() < len(value):
            raise MisfitError(f"{len(value) - stream.tell()} bytes are left over")
        return text

    return as_json


def _keys_in(tree: KeyTree) -> Iterator[str]:
    for key, children in tree.items():
        yield key
        yield from _keys_in(children)


def _adapted(keys: set[str], part: dict[str, Any]) -> dict[str, Any]:
    """A field that was renamed is read under its former name, if that is the one asked for."""
    part.pop("default", None)  # never used here, and often one that fastavro would refuse
    if part.get("logicalType") not in _CONVERTED:
        part.pop("logicalType", None)
    if (
        "aliases" in part
        and part.keys().isdisjoint(("fields", "symbols", "size"))
        and part["name"] not in keys
    ):
        part["name"] = next((alias for alias in part["aliases"] if alias in keys), part["name"])
    return part


def _recurs(schema: Any, named: dict[str, Any], around: tuple[str, ...]) -> bool:
    if isinstance(schema, str):
        return schema in around or (schema in named and _recurs(named[schema], named, around))
    if isinstance(schema, list):
        return any(_recurs(branch, named, around) for branch in schema)
    if "fields" in schema:
        return any(_recurs(field["type"], named, (*around, schema["name"])) for field in schema["fields"])
    return _recurs(schema.get("items") or schema.get("values") or [], named, around)


def _with_types(value: Any, name: object = None) -> Any:
    """In a union, fastavro gives a value of a named type as a pair of the two."""
    if isinstance(value, tuple):
        name, value = value
    if isinstance(value, list):
        return list(map(_with_types, value))
    if isinstance(value, dict):
        return {TYPE_KEY: name} | {key: _with_types(inner) for key, inner in value.items()}
    return value
