"""One partition's messages that a receiver has yet to take. No I/O.

A message that fails holds up the later ones of its subject, a gambler or a table, and no others. The
committed offset stays at the oldest that is held. A note committed with it spares the others a repeat.
"""

import zlib
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from aiokafka.structs import OffsetAndMetadata

from dicewatch.events.messages import Alert
from dicewatch.feeds.receiver import Backoff

_LONGEST_NOTE = 4096  # the brokers' default for offset.metadata.max.bytes


class Message(NamedTuple):
    offset: int
    alert: Alert
    payload: bytes


@dataclass(eq=False)
class Queue:
    """One subject's messages, oldest first."""

    messages: deque[Message] = field(default_factory=deque)
    backoff: Backoff = field(default_factory=Backoff)
    due: float = 0


class Note(msgspec.Struct, frozen=True):
    """Every message below `read_to` is dealt with, except those of the subjects `owed`."""

    read_to: int = 0
    owed: frozenset[int] = frozenset()


class Outbox:
    def __init__(self, position: int, note: Note) -> None:
        self.position = position
        """The first offset not yet read."""
        self.queues: dict[str, Queue] = {}
        self._earlier = note

    def note_read(self, offset: int) -> None:
        if offset < self.position:  # the topic was cut or made again, and these offsets hold new messages
            self._earlier = Note()
        self.position = offset + 1

    def add(self, message: Message) -> Queue | None:
        """Returns the message's queue if the message is to be sent now."""
        subject = message.alert.gambler_id
        if message.offset < self._earlier.read_to and _digest(subject) not in self._earlier.owed:
            return None
        queue = self.queues.setdefault(subject, Queue())
        queue.messages.append(message)
        return queue if len(queue.messages) == 1 else None

    def delivered(self, queue: Queue) -> None:
        """Its oldest message."""
        subject = queue.messages.popleft().alert.gambler_id
        queue.backoff, queue.due = Backoff(), 0
        if not queue.messages:
            del self.queues[subject]

    def to_commit(self) -> OffsetAndMetadata:
        offset = min([self.position, *(queue.messages[0].offset for queue in self.queues.values())])
        owed = frozenset(map(_digest, self.queues))
        if self.position < self._earlier.read_to:
            owed |= self._earlier.owed
        read_to = max(self.position, self._earlier.read_to)
        note = msgspec.json.encode(Note(read_to, owed)).decode()
        return OffsetAndMetadata(offset, note if offset < read_to and len(note) <= _LONGEST_NOTE else "")


def read_note(metadata: str | None) -> Note:
    try:
        return msgspec.json.decode(metadata or "", type=Note)
    except msgspec.DecodeError:
        return Note()


def _digest(subject: str) -> int:
    return zlib.crc32(subject.encode())
