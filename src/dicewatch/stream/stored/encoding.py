"""A stored value is one byte of format version, then MessagePack."""

from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from dicewatch.errors import DicewatchError

FORMAT = 1


def dump(value: Struct) -> bytes:
    return bytes([FORMAT]) + msgspec.msgpack.encode(value)


def load[Stored](data: bytes | None, kind: type[Stored]) -> Stored:
    if not data or data[0] != FORMAT:
        found = data[0] if data else "none"
        raise DicewatchError(f"stored state has format {found}, and this release reads format {FORMAT}")
    try:
        value: Stored = _decoder(kind).decode(memoryview(data)[1:])  # type: ignore[arg-type]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DicewatchError(f"stored state is damaged: {error}") from None
    return value


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind)
