"""What each field of a roll event may hold, whether it came from Kafka or from a file. Loads no kernel.

These rules take one value. `validation` settles the plain values of a column at once, and asks them of the rest.
"""

import math
import re
from datetime import UTC, datetime, timedelta, tzinfo

from dicewatch.events.dialect import Dialect

UNRATED_PREFIX = "table:"

MAX_ID_BYTES = 256
MAX_DICE = 100
MAX_TIME = 32_503_680_000_000  # the year 3000, in milliseconds
MILLISECONDS_FROM, MICROSECONDS_FROM, NANOSECONDS_FROM = 10**11, 10**14, 10**17
HALF_MICROSECOND = 0.0005
"""In milliseconds. Added to a float before it is rounded down: 0.12 s is a hair under 120 ms."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DECIMAL = re.compile(r"\s*[+-]?[0-9]{1,30}(\.[0-9]{0,30})?\s*", re.ASCII)


class FieldError(ValueError):
    """A value that its field may not hold. The text lacks the field's name, which the caller knows."""

    def __init__(self, reason: str, code: str | None = None) -> None:
        super().__init__(reason)
        self.code = code
        """Of the rejection, if it is not the field's usual one."""


def shown(value: object) -> str:
    if isinstance(value, bool) or value is None:
        return "null" if value is None else str(value).lower()
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = repr(value)
    return text if len(text) <= 40 else text[:40] + "..."


def read_id(value: object) -> str:
    if not isinstance(value, str) and type(value) is not int:
        raise FieldError(f"{shown(value)} is neither text nor an integer")
    return str(value)


def no_face(value: object, dialect: Dialect) -> FieldError:
    return FieldError(
        f"{shown(value)} is not a whole number from {dialect.first_face} to {dialect.last_face}"
    )


def read_whole_number(value: object) -> int:
    number = _number(value)
    if number is None or number % 1 or not -(2**63) <= number < 2**63:
        raise FieldError(f"{shown(value)} is not a whole number that fits in 64 bits")
    return int(number)


def read_time(value: object, timezone: tzinfo) -> int:
    """Unix milliseconds, from ISO 8601 or a Unix time."""
    if (number := _number(value)) is not None:
        time = _milliseconds(number) if 0 <= number < 2**63 else -1
    else:
        try:
            moment = datetime.fromisoformat(value.strip().upper() if isinstance(value, str) else "")
        except ValueError:
            raise FieldError(f"{shown(value)} is neither ISO 8601 nor a Unix time") from None
        time = ((moment if moment.tzinfo else moment.replace(tzinfo=timezone)) - _EPOCH) // _MILLISECOND
    if not 0 <= time < MAX_TIME:
        raise FieldError(f"{shown(value)} is not between the years 1970 and 3000")
    return time


def _milliseconds(number: float) -> int:
    """Its size tells its unit."""
    if number >= MICROSECONDS_FROM:
        return int(number) // (10**6 if number >= NANOSECONDS_FROM else 1000)
    return math.floor((number * 1000 if number < MILLISECONDS_FROM else number) + HALF_MICROSECOND)


def _number(value: object) -> float | None:
    if isinstance(value, str) and _DECIMAL.fullmatch(value):
        return float(value) if "." in value else int(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None
