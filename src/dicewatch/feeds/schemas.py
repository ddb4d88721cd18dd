"""JSON Schemas and the AsyncAPI document. `python -m dicewatch.feeds.schemas FOLDER` writes them."""

import json
import sys
from pathlib import Path
from typing import Any, get_args, get_type_hints

import msgspec

from dicewatch import __version__
from dicewatch.events.fields import MAX_DICE, MAX_ID_BYTES
from dicewatch.events.messages import Alert, ModelVersion, Rejected, Segment
from dicewatch.events.reader import MAX_EVENTS

Schema = dict[str, Any]

# Each output's topic, after the app id.
OUTPUTS: dict[str, type[msgspec.Struct]] = {
    "alerts": Alert,
    "segments": Segment,
    "rejected": Rejected,
    "models": ModelVersion,
}
_KEYED_BY_GAMBLER = (Alert, Segment)
_DRAFT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def documents() -> dict[str, Schema]:
    """By file name."""
    schemas = {f"{_tag(kind)}.schema.json": _DRAFT | msgspec.json.schema(kind) for kind in OUTPUTS.values()}
    return schemas | {"rolls.schema.json": _DRAFT | _rolls(), "asyncapi.json": _asyncapi()}


def _tag(kind: type[msgspec.Struct]) -> str:
    return str(kind.__struct_config__.tag)


def _rolls() -> Schema:
    """The reader takes more spellings than a type can state, so this one is written out."""
    face = {"type": ["integer", "string"], "minimum": 1}
    event = {
        "type": "object",
        "required": ["table_id", "gambler_id"],
        "properties": {
            "table_id": {"type": ["string", "integer"], "minLength": 1, "maxLength": MAX_ID_BYTES},
            "gambler_id": {"type": ["string", "integer", "null"], "maxLength": MAX_ID_BYTES},
            "face": face | {"type": ["integer", "string", "null"]},
            "faces": {"type": ["array", "null"], "items": face, "maxItems": MAX_DICE},
            "ts": {
                "type": ["string", "number", "null"],
                "description": "ISO 8601, or a Unix time in s, ms, µs or ns",
            },
            "seq": {"type": ["integer", "string", "null"]},
            "void": {"enum": [True, False, 0, 1, None]},
        },
        "anyOf": [
            {"required": ["face"], "properties": {"face": face}},
            {"required": ["faces"], "properties": {"faces": {"type": "array", "minItems": 1}}},
            {"required": ["void"], "properties": {"void": {"enum": [True, 1]}}},
        ],
    }
    return {
        "title": "Rolls",
        "description": "One throw, or an array of them, under the default field names and model.",
        "oneOf": [event, {"type": "array", "items": event, "maxItems": MAX_EVENTS}],
    }


def _asyncapi() -> Schema:
    references, schemas = msgspec.json.schema_components(
        OUTPUTS.values(), ref_template="#/components/schemas/{name}"
    )
    rolls = {
        "payload": _rolls(),
        "bindings": {"kafka": {"key": {"type": "string", "description": "table_id"}}},
    }
    channels: dict[str, Schema] = {"rolls": {"address": "rolls", "messages": {"rolls": rolls}}}
    for (topic, kind), payload in zip(OUTPUTS.items(), references, strict=True):
        channels[topic] = {
            "address": f"{{appId}}.{topic}",
            "parameters": {"appId": {"description": "DICEWATCH_APP_ID", "default": "dicewatch"}},
            "messages": {_tag(kind): _message(kind, payload)},
        }
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "dicewatch",
            "version": __version__,
            "description": "Read the outputs with isolation.level=read_committed, and ignore unknown fields.",
        },
        "defaultContentType": "application/json",
        "servers": {"kafka": {"host": "localhost:9092", "protocol": "kafka"}},
        "channels": channels,
        "operations": {
            topic: {
                "action": "send" if topic in OUTPUTS else "receive",
                "channel": {"$ref": f"#/channels/{topic}"},
            }
            for topic in channels
        },
        "components": {"schemas": schemas},
    }


def _message(kind: type[msgspec.Struct], payload: Schema) -> Schema:
    statuses = get_args(get_type_hints(kind)["status"])
    headers = {
        "ce_specversion": {"const": "1.0"},
        "ce_id": {"type": "string", "description": "Never names two different payloads."},
        "ce_type": {"enum": [f"dicewatch.{_tag(kind)}.{status}" for status in statuses]},
        "ce_source": {"type": "string", "pattern": "^/dicewatch/"},
        "content-type": {"const": "application/json"},
    }
    message: Schema = {
        "headers": {"type": "object", "required": list(headers), "properties": headers},
        "payload": payload,
    }
    if kind in _KEYED_BY_GAMBLER:
        message["bindings"] = {"kafka": {"key": {"type": "string", "description": "gambler_id"}}}
    return message


if __name__ == "__main__":
    for name, document in documents().items():
        Path(sys.argv[1], name).write_text(json.dumps(document, indent=2) + "\n")
