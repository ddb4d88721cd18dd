import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicewatch.events.columns import Events, Ragged
from dicewatch.events.dictionary import UNKNOWN, DictionaryEncoder
from dicewatch.events.order import decoding_order, rows_by_shard, shards_of

seeded = settings(max_examples=100, derandomize=True, deadline=None)


@seeded
@given(st.lists(st.text(max_size=5) | st.text("a\0é", max_size=3)))
def test_texts_survive_a_column(texts):
    column = Ragged.of_texts(texts).take(np.arange(len(texts))[::-1].copy())
    assert [column.text(row) for row in range(len(column))] == texts[::-1]


def test_hashes_are_part_of_the_stored_format():
    assert Ragged.of_texts(["é0", "é1"]).hashes().tolist() == [10357176231255211423, 5702790840545813380]
    assert Ragged.of_texts(["an id of thirty bytes, or so."]).hashes().tolist() == [15405569672421257284]


def test_names_number_like_a_dict_up_to_the_limit():
    texts = [str(n) * (n % 40) for n in np.random.default_rng(1).integers(0, 3000, 20_000)]
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    expected = [numbers[text] if numbers[text] < 2000 else UNKNOWN for text in texts]
    assert DictionaryEncoder().codes(Ragged.of_texts(texts), limit=2000).tolist() == expected


@seeded
@given(st.lists(st.tuples(st.sampled_from(["T2", "T10", "é", "T"]), st.integers(0, 5))))
def test_order_is_time_then_table_then_arrival(pairs):
    events = Events.of_rows([("g", table, [0], time) for table, time in pairs])
    expected = sorted(range(len(pairs)), key=lambda row: (pairs[row][1], pairs[row][0].encode()))
    assert decoding_order(events).tolist() == expected


@pytest.mark.parametrize("shards", [1, 3, 4, 255, 256])
@pytest.mark.parametrize("size", [0, 50, 20_000])
def test_each_gamblers_rows_go_to_one_shard_in_order(shards, size):
    numbers = np.random.default_rng(1).integers(0, 900, size)
    gamblers = Ragged.of_texts([f"g-{number}" for number in numbers])
    parts = rows_by_shard(gamblers, shards)
    rows = np.concatenate(parts)
    assert shards_of(gamblers, shards)[rows].tolist() == [n for n, part in enumerate(parts) for _ in part]
    assert rows[numbers[rows].argsort(kind="stable")].tolist() == numbers.argsort(kind="stable").tolist()
