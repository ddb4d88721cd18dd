import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicewatch.events.columns import Events
from dicewatch.offline import ordering
from tests.support.roll_files import HEADER, NOON, complaints, read_rows, rows_of

places = st.tuples(st.integers(0, 5), st.sampled_from(["T1", "T10", "T2", "é"]))


def shrink(patch):
    for name, value in {"HELD_ROWS": 4, "RUN_ROWS": 7, "BLOCK_ROWS": 2, "MERGED_RUNS": 3}.items():
        patch.setattr(ordering, name, value)


def order_by(method, rows, batch_rows):
    """The result, and what sorting in Python gives. A row's number serves as its gambler."""
    events = Events.of_rows(
        [(str(i), table, [i % 6] * (i % 3), time) for i, (time, table) in enumerate(rows)]
    )
    batches = (events.slice(start, start + batch_rows) for start in range(0, len(events), batch_rows))
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch)
        found = [row for batch in method(batches) for row in rows_of(batch)]
    return found, sorted(rows_of(events), key=lambda row: (row[3], row[0].encode()))


@settings(derandomize=True, deadline=None)
@given(st.lists(places, min_size=30, max_size=120) | st.lists(places), st.integers(1, 9))
def test_the_merge_sort_is_a_stable_sort(rows, batch_rows):
    found, expected = order_by(ordering.fully_sorted, rows, batch_rows)
    assert found == expected


@settings(derandomize=True, deadline=None)
@given(st.lists(places, min_size=1, max_size=60), st.integers(1, 9))
def test_one_pass_mends_a_little_disorder(rows, batch_rows):
    rows.sort()
    rows = [row for start in range(0, len(rows), 4) for row in reversed(rows[start : start + 4])]
    found, expected = order_by(ordering.nearly_ordered, rows, batch_rows)
    assert found == expected


@pytest.mark.parametrize("last", [(0, "T2"), (1, "T1")])
def test_one_pass_notices_what_it_cannot_mend(last):
    with pytest.raises(ordering.OutOfOrderError):
        order_by(ordering.nearly_ordered, [(1, "T2")] * 20 + [last], 3)


def test_a_shuffled_file_is_read_again_but_its_bad_rows_are_reported_once(path, capsys, monkeypatch):
    shrink(monkeypatch)
    monkeypatch.setattr("dicewatch.offline.formats.source.CHUNK_BYTES", 200)
    lines = [f"T,a,1,{NOON + time}" for time in np.random.default_rng(0).permutation(300)]
    rows = read_rows(path, "\n".join([HEADER, "first", *lines, "last"]))
    assert [row[3] - NOON for row in rows] == list(range(300))
    assert [text.split(":")[0] for text in complaints(capsys)] == ["line 2", "line 303"]
