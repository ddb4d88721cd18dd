"""Format 1 of the internal topics. The fixture never changes: a new format adds a file, and a migration."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicewatch.detection.model import DEFAULT_MODEL
from dicewatch.detection.rules import Rules
from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events, Ragged
from dicewatch.events.order import shards_of
from dicewatch.events.screening.screen import FeedScreen
from dicewatch.stream.router.coordinator import model_of
from dicewatch.stream.router.merge import HeldRuns, event_keys
from dicewatch.stream.stored import checkpoints, control, encoding, entries, feed_memory

FIXTURE = json.loads((Path(__file__).parent / "stored-format-1.json").read_text())
KINDS = vars(checkpoints) | vars(control) | vars(feed_memory)
KINDS |= dict.fromkeys(("Rolls", "Watermark", "Configure", "Collect"), entries.Entry)
ROWS = [("賭客", "T1", [2, 3], 1_798_906_800_000), ("g-2", "T2", [5], 1_798_906_800_001)]


def load(name, data=None):
    return encoding.load(bytes.fromhex(FIXTURE[name]) if data is None else data, KINDS[name])


def holds(new, old):
    """Whether `new` is `old`, but for fields added since."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) >= len(old) and all(map(holds, new, old, strict=False))
    return new == old


@pytest.mark.parametrize("name", FIXTURE)
def test_every_kind_of_value_opens_whole(name):
    old, new = (
        msgspec.msgpack.decode(data[1:]) for data in (bytes.fromhex(FIXTURE[name]), encoding.dump(load(name)))
    )
    assert holds(new, old)


def test_the_values_still_mean_the_same():
    events = load("Rolls").events()
    assert [
        (events.gamblers.text(n), events.tables.text(n), [*events.faces[n]], events.times[n]) for n in (0, 1)
    ] == ROWS
    assert load("Configure") == entries.Configure(Rules(visit_gap_ms=600_000), DEFAULT_MODEL, 3)
    assert load("ShardCheckpoint") == checkpoints.ShardCheckpoint(
        "routed", 90, 1, checkpoints.Extent("snapshots", 4, 6), 70, [5]
    )

    router = load("RouterCheckpoint")
    assert model_of(router.live.model) == router.live.refit.model == DEFAULT_MODEL
    keys = event_keys(np.array([6, 7, 7, 8]), np.array([0, 1, 2, 0]))
    assert HeldRuns.unpack(router.positions[2].held).contains(keys).tolist() == [False, False, True, True]

    screen, sent = FeedScreen(2), replace(Events.of_rows(ROWS), seqs=np.array([41, 43]))
    load("JournalEntry").teach(screen, 0)
    assert screen.screen(sent, np.arange(2)).order.tolist() == [1]
    assert shards_of(Ragged.of_texts(["é0", "é1"]), 4).tolist() == [2, 1]


def test_a_later_format_is_refused():
    with pytest.raises(DicewatchError, match="format 2"):
        load("Watermark", b"\2" + bytes.fromhex(FIXTURE["Watermark"])[1:])


def test_rolls_with_the_longest_ids_are_split_to_fit_a_record():
    rows = [("g" * 256, "t" * 256, [1] * 100, n) for n in range(4000)]
    parts = list(entries.Rolls.split(Events.of_rows(rows), 0, 0))
    assert max(len(encoding.dump(entry)) for entry in parts) < 950_000
    assert [time for entry in parts for time in entry.events().times] == list(range(4000))


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.sampled_from(sorted(FIXTURE)), st.integers(0, 2000), st.binary(max_size=3))
def test_damage_gives_a_clear_error_or_a_value(name, position, junk):
    data = bytes.fromhex(FIXTURE[name])
    position %= len(data)
    with suppress(DicewatchError):
        value = load(name, data[:position] + junk + data[position + 1 :])
        if isinstance(value, entries.Rolls):
            events = value.events()
            assert events.faces.offsets[-1] == len(events.faces.data)
