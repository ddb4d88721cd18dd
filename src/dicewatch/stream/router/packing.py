"""From the events that the merge releases to the records of a router's transaction. No I/O."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Bytes, Events, Integers, Ragged
from dicewatch.events.order import decoding_order
from dicewatch.events.screening.screen import FeedScreen, Tally
from dicewatch.settings import Settings
from dicewatch.stream.kafka.producing import Outgoing
from dicewatch.stream.monitoring.metrics import Metrics
from dicewatch.stream.router.journal import Journal, JournalRecord
from dicewatch.stream.router.keeping import Keeper
from dicewatch.stream.stored.encoding import dump
from dicewatch.stream.stored.entries import Rolls
from dicewatch.stream.stored.feed_memory import StoredScreen


class Routed(NamedTuple):
    """All of it commits in one transaction."""

    records: list[Outgoing]
    journal: list[JournalRecord]
    tally: Tally = Tally()

    def measure(self, metrics: Metrics) -> None:
        """Call once it is committed."""
        metrics.resent_events.inc(self.tally.resent)
        metrics.void_events.inc(self.tally.void)


def shards_of(gamblers: Ragged, shards: int) -> Bytes:
    """Stored state depends on this."""
    return np.asarray(((gamblers.hashes() >> np.uint64(32)) * np.uint64(shards)) >> np.uint64(32), np.uint8)


class Packer:
    """Holds all that a router knows of its tables. For one thread at a time."""

    def __init__(self, settings: Settings, rules: Rules, router: int = 0, keeps_throws: bool = False) -> None:
        self._settings, self._keeps_throws = settings, keeps_throws
        self.screen = FeedScreen(settings.max_tables, rules.model.n_faces, rules.model.first_face)
        self._keeper = Keeper(settings, router)
        self.journal = Journal({b"": StoredScreen(self.screen), b"kept": self._keeper})

    def pack(self, released: list[Events], now: int, sent: int, watermark: int | None) -> Routed:
        """`watermark`, if given, follows these events into the shards' logs."""
        if not released:
            return Routed(
                self._keeper.flush_if_due(now) if self._keeps_throws else [], self.journal.changes()
            )
        events = Events.concatenate(released)
        screened = self.screen.screen(events, decoding_order(events))
        records = list(self._by_shard(screened.events, screened.order, now, sent))
        if self._keeps_throws:
            records += self._keeper.keep(screened.events, screened.order, now)
        return Routed(records, self.journal.changes(), screened.tally)

    def _by_shard(self, events: Events, order: Integers, now: int, sent: int) -> Iterator[Outgoing]:
        shards = shards_of(events.gamblers, self._settings.shards)[order]
        by_shard = order[np.argsort(shards, kind="stable")]
        for shard, (start, stop) in enumerate(pairwise([0, *np.cumsum(np.bincount(shards)).tolist()])):
            for entry in Rolls.split(events.take(by_shard[start:stop]), now, sent):
                yield Outgoing(self._settings.topic("routed"), shard, None, dump(entry))
