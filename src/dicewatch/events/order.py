"""The order in which events are decoded."""

import numpy as np

from dicewatch.events.columns import Events, Integers, Ragged
from dicewatch.events.dictionary import DictionaryEncoder

_FEWEST_TO_GROUP = 8000


def decoding_order(events: Events) -> Integers:
    """Rows by time, then by table id in UTF-8, then as they stand."""
    order = np.argsort(events.times, kind="stable")
    times = events.times[order]
    same_as_next = times[1:] == times[:-1]
    if not same_as_next.any():
        return order
    names = DictionaryEncoder()
    codes = names.codes(events.tables)
    ranks = np.empty(len(names), np.int64)
    ranks[sorted(range(len(names)), key=names.text)] = np.arange(len(names))  # code points sort as UTF-8 does
    moments = np.concatenate(([0], np.cumsum(~same_as_next)))
    return order.take(np.argsort(moments * len(names) + ranks[codes[order]], kind="stable"))


def shards_of(gamblers: Ragged, shards: int) -> Integers:
    """Stored state depends on this."""
    return np.asarray(((gamblers.hashes() >> np.uint64(32)) * np.uint64(shards)) >> np.uint64(32)).view(
        np.int64
    )


def rows_by_shard(gamblers: Ragged, shards: int) -> list[Integers]:
    """Each gambler's stay in order. In a large batch they come together, so that the state is fetched once."""
    groups = 2**16 // shards if len(gamblers) >= _FEWEST_TO_GROUP else 1
    keys = shards_of(gamblers, shards * groups).astype(np.uint16)
    order = np.argsort(keys, kind="stable")
    return np.split(
        order, keys[order].searchsorted(np.arange(1, shards, dtype=np.uint16) * np.uint16(groups % 2**16))
    )
