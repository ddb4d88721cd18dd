"""Protobuf values as JSON, with only the fields that are asked for."""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
from google.protobuf import message_factory
from google.protobuf.message import DecodeError

from dicewatch.events.decoders.paths import Keys, KeyTree, key_tree
from dicewatch.events.decoders.protobuf_schemas import file_of
from dicewatch.events.decoders.registered import TYPE_KEY, MisfitError, Schema, Transcoder
from dicewatch.events.dialect import Dialect
from dicewatch.events.fields import MAX_TIME, MILLISECONDS_FROM

Getter = Callable[[Any], Any]

_WRAPPERS = "google/protobuf/wrappers.proto"


def transcoder(schema: Schema, dialect: Dialect) -> Transcoder:
    """Raises SchemaError."""
    file, wanted = file_of(schema), key_tree(dialect)
    roles = {keys: field for field, path in dialect.paths().items() for keys in dialect.keys_of(path)}

    @cache
    def reader_of(indexes: tuple[int, ...]) -> Getter:
        descriptor, choices = None, list(file.message_types_by_name.values())
        for index in indexes:
            if index >= len(choices):
                raise MisfitError("it names a message that the schema lacks")
            descriptor = choices[index]
            choices = list(descriptor.nested_types)
        parse, select = (
            message_factory.GetMessageClass(descriptor).FromString,
            _selector(descriptor, wanted, roles, ()),
        )
        return lambda body: select(parse(body))

    def as_json(value: bytes) -> bytes:
        indexes, body = _message_indexes(value)
        try:
            return msgspec.json.encode(reader_of(indexes)(body))
        except DecodeError as error:
            raise MisfitError(str(error)) from None

    return as_json


def _message_indexes(value: bytes) -> tuple[tuple[int, ...], bytes]:
    """The way to the message among its file's, and the message. That way comes first, in zigzag varints."""
    numbers: list[int] = []
    number = shift = 0
    for place, byte in enumerate(value[:100], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number & 1:
                break
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), value[place:]
    raise MisfitError("it does not say which message it is")


def _selector(descriptor: Any, wanted: KeyTree, roles: dict[Keys, str], parent: Keys) -> Getter:
    """From a message to a dict. `roles` has our field for each chain of keys."""
    getters: list[tuple[str, Getter]] = []
    for key, inner in wanted.items():
        keys = (*parent, key)
        field = descriptor.fields_by_name.get(key) or descriptor.fields_by_camelcase_name.get(key)
        if field and field.message_type and field.message_type.GetOptions().map_entry:
            getters.append((key, _map_getter(field, inner, roles, keys)))
        elif field:
            getters.append((key, _getter(field, _converter(field, inner, roles, keys), roles.get(keys))))
        elif key in descriptor.oneofs_by_name:
            getters.append((key, lambda message, key=key: message.WhichOneof(key)))  # type: ignore[misc]
        elif key == TYPE_KEY:
            getters.append((key, lambda _: descriptor.full_name))
    named = {roles.get((*parent, key)): key for key, _ in getters}
    face, faces = named.get("face"), named.get("faces")

    def select(message: Any) -> dict[str, Any]:
        event = {key: get(message) for key, get in getters}
        if face and faces and event[faces] and event[face] == 0:
            event[face] = None
        return event

    return select


def _getter(field: Any, convert: Getter | None, role: str | None) -> Getter:
    """A field that is not set is null. Where Protobuf cannot tell that from zero, a zero time or counter is too."""
    name, get = field.name, attrgetter(field.name)
    if field.is_repeated:
        return lambda message: list(map(convert, get(message)) if convert else get(message)) or None
    value: Getter = (lambda message: convert(get(message))) if convert else get
    if field.has_presence:
        return lambda message: value(message) if message.HasField(name) else None
    return (lambda message: value(message) or None) if role in ("ts", "seq", "gambler_id") else value


def _map_getter(field: Any, wanted: KeyTree, roles: dict[Keys, str], keys: Keys) -> Getter:
    values = field.message_type.fields_by_name["value"]
    converters = {key: _converter(values, inner, roles, (*keys, key)) for key, inner in wanted.items()}

    def get(message: Any) -> dict[str, Any]:
        entries = (
            (str(key), value) for key, value in getattr(message, field.name).items() if str(key) in converters
        )
        return {key: convert(value) if (convert := converters[key]) else value for key, value in entries}

    return get


def _converter(field: Any, wanted: KeyTree, roles: dict[Keys, str], keys: Keys) -> Getter | None:
    """For one value of the field, unless JSON takes it as it is."""
    role = roles.get(keys, "")
    if field.enum_type and not role.startswith(("face", "die")):
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number, number)
    if not (inner := field.message_type):
        return None
    if inner.full_name == "google.protobuf.Timestamp" and not wanted:
        return _unix_time
    if inner.file.name == _WRAPPERS and not wanted:
        return attrgetter("value")
    return _selector(inner, wanted, roles, keys)


def _unix_time(time: Any) -> float:
    """In a unit that its size tells: early milliseconds would pass for seconds."""
    milliseconds: int = time.seconds * 1000 + time.nanos // 10**6
    if milliseconds >= MAX_TIME:
        return -1
    return milliseconds if milliseconds >= MILLISECONDS_FROM else milliseconds / 1000
