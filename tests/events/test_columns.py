from collections import defaultdict
from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dicewatch.events.columns import Events, Ragged
from dicewatch.events.dictionary import UNKNOWN, DictionaryEncoder
from dicewatch.events.order import decoding_order
from dicewatch.events.screening.resends import ResendFilter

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


def test_resends_match_a_plain_list_of_the_last_thousand_also_after_learning():
    random = np.random.default_rng(2)
    rows = [
        (f"g{g}", f"T{t}", [f], time, seq)
        for g, t, f, time, seq in random.integers(0, (2, 3, 2, 30, 30), (9000, 5))
    ]
    recent, expected = defaultdict(list), []
    for row in rows:
        expected.append(row not in recent[row[1]][-1000:])
        if expected[-1]:
            recent[row[1]].append(row)
    events = replace(Events.of_rows(rows), seqs=np.array([row[4] for row in rows]))

    first, second = ResendFilter(), ResendFilter()
    found = first.fresh(events.slice(0, 5000)).tolist()
    for memory in first.memories(Ragged.of_texts(["T0", "T1", "T2", "unseen"])):
        second.learn(memory)
    fresh, memories = first.sift(events.slice(5000, 7000), np.arange(2000))
    for memory in memories:
        second.learn(memory)
    assert found + fresh.tolist() + second.fresh(events.slice(7000, 9000)).tolist() == expected
    assert 1000 < expected.count(False) < 8000
