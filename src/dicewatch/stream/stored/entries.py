"""A shard's log. Its detector is a function of these entries alone, whatever the settings where it runs."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Self

import numpy as np
from msgspec import Struct

from dicewatch.detection.alerts.clearing import Clearance
from dicewatch.detection.model import Model
from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Events
from dicewatch.events.packed import PackedColumn, PackedEvents
from dicewatch.stream.kafka.producing import MAX_RECORD_BYTES


class Rolls(Struct, tag=0, array_like=True, omit_defaults=True):
    now: int
    """The router's clock."""
    sent: int
    """The earliest Kafka timestamp among the messages just read."""
    gamblers: PackedColumn
    tables: PackedColumn
    faces: PackedColumn
    times: bytearray
    others: dict[str, bytearray] = {}

    @classmethod
    def split(cls, events: Events, now: int, sent: int) -> Iterator[Self]:
        """As few as fit in a record each."""
        sizes = (
            events.gamblers.offsets
            + events.tables.offsets
            + events.faces.offsets
            + 15 * np.arange(len(events) + 1)
        )
        cuts = sizes.searchsorted(np.arange(0, sizes[-1], MAX_RECORD_BYTES)).tolist()
        for start, stop in pairwise([*cuts, len(events)]):
            yield cls(now, sent, *PackedEvents.of(events.slice(start, stop), others=("excused",)))

    def events(self) -> Events:
        return PackedEvents(self.gamblers, self.tables, self.faces, self.times, self.others).unpacked()


class Watermark(Struct, tag=1, array_like=True):
    """This router has passed on everything that reached Kafka before `time`."""

    router: int
    time: int


class Configure(Struct, tag=2, array_like=True):
    rules: Rules
    model: Model
    version: int


class Collect(Struct, tag=3, array_like=True):
    """Asks for the refit's counts."""

    round: int


Entry = Rolls | Watermark | Configure | Collect | Clearance
