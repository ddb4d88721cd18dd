"""What each field of a roll event may hold, whether it came from Kafka or from a file."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo

FIELD_NAMES = ("table_id", "gambler_id", "face", "faces", "ts", "seq", "void")
UNRATED_PREFIX = "table:"

MAX_ID_BYTES = 256
MAX_DICE = 100
MAX_TIME = 32_503_680_000_000  # the year 3000, in milliseconds
MILLISECONDS_FROM = 10**11

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DECIMAL = re.compile(r"\s*[+-]?[0-9]{1,30}(\.[0-9]{0,30})?\s*")


@dataclass(frozen=True)
class Dialect:
    """How one feed spells its events."""

    n_faces: int = 6
    names: Mapping[str, str] = field(default_factory=dict)
    """Our field names to the feed's, where they differ."""
    unrated_ids: frozenset[str] = frozenset()
    timezone: tzinfo = UTC
    first_face: int = 1

    def name(self, ours: str) -> str:
        return self.names.get(ours, ours)


class FieldError(ValueError):
    """A value that its field may not hold. The text lacks the field's name, which the caller knows."""


def shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 40 else text[:40] + "..."


def read_face(value: object, n_faces: int) -> int:
    """The face, counted from 0."""
    number = _whole_number(value)
    if number is None or not 1 <= number <= n_faces:
        raise FieldError(f"{shown(value)} is not a whole number from 1 to {n_faces}")
    return number - 1


def read_seq(value: object) -> int:
    number = _whole_number(value)
    if number is None or abs(number) >= 2**63:
        raise FieldError(f"{shown(value)} is not a whole number that fits in 64 bits")
    return number


def read_time(value: float | str, timezone: tzinfo) -> int:
    """Unix milliseconds, from ISO 8601 or a Unix time."""
    if isinstance(value, str) and not _DECIMAL.fullmatch(value):
        try:
            moment = datetime.fromisoformat(value.strip().upper())
        except ValueError:
            raise FieldError(f"{shown(value)} is neither ISO 8601 nor a Unix time") from None
        time = ((moment if moment.tzinfo else moment.replace(tzinfo=timezone)) - _EPOCH) // _MILLISECOND
    else:
        number = float(value) if isinstance(value, str) else value
        if not 0 <= number < MAX_TIME:
            time = -1
        else:
            # Round to the microsecond first: 0.12 s is a hair under 120 ms as a float.
            time = math.floor(round(number * 1000 if number < MILLISECONDS_FROM else number, 3))
    if not 0 <= time < MAX_TIME:
        raise FieldError(
            f"{shown(value)} is not between the years 1970 and 3000 (in seconds or milliseconds)"
        )
    return time


def _whole_number(value: object) -> int | None:
    if isinstance(value, str) and _DECIMAL.fullmatch(value):
        value = float(value) if "." in value else int(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if type(value) is int else None
