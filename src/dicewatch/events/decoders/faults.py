"""Why a message, or one event in it, is rejected."""

from typing import NamedTuple

MAX_MESSAGE_BYTES = 4 * 2**20
MAX_EVENTS = 50_000


class Fault(NamedTuple):
    message: int
    element: int | None
    """The event's place in its array; None if the fault is the whole message's."""
    code: str
    reason: str


def too_large(message: int, size: int) -> Fault:
    return Fault(
        message, None, "too_large", f"the message has {size} bytes; the limit is {MAX_MESSAGE_BYTES}"
    )
