"""Released events to entries for the shards' logs. No I/O."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dicewatch.events.columns import Bytes, Events, Ragged
from dicewatch.events.order import decoding_order
from dicewatch.events.resends import ResendFilter
from dicewatch.stream.stored import JournalEntry, Rolls, dump


class Packed(NamedTuple):
    entries: list[tuple[int, bytes]]
    """With the shard of each."""
    journal: list[bytes]
    """What the resend filter has learnt."""
    resent: int
    void: int


def shards_of(gamblers: Ragged, shards: int) -> Bytes:
    """Stored state depends on this."""
    return np.asarray(((gamblers.hashes() >> np.uint64(32)) * np.uint64(shards)) >> np.uint64(32), np.uint8)


def pack(released: list[Events], resends: ResendFilter, n_shards: int, now: int, sent: int) -> Packed:
    events = Events.concatenate(released)
    order = decoding_order(events)
    fresh, memories = resends.sift(events, order)
    thrown = fresh & (events.faces.lengths() > 0)
    order = order[thrown[order]]
    shards = shards_of(events.gamblers, n_shards)[order]
    by_shard = order[np.argsort(shards, kind="stable")]
    entries = [
        (shard, dump(entry))
        for shard, (start, stop) in enumerate(pairwise([0, *np.cumsum(np.bincount(shards)).tolist()]))
        if stop > start
        for entry in Rolls.split(events.take(by_shard[start:stop]), now, sent)
    ]
    n_fresh = np.count_nonzero(fresh)
    journal = [dump(JournalEntry.of(memory)) for memory in memories]
    return Packed(entries, journal, len(events) - int(n_fresh), int(n_fresh) - len(order))
