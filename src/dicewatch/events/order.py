"""The order in which events are decoded."""

import numpy as np

from dicewatch.events.columns import Events, Integers
from dicewatch.events.dictionary import DictionaryEncoder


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
    return order[np.argsort(moments * len(names) + ranks[codes[order]], kind="stable")]
