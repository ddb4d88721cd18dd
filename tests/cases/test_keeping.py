import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicewatch.events.columns import NO_SEQ, Events
from dicewatch.settings import Settings
from dicewatch.stream.kafka.producing import MAX_RECORD_BYTES
from dicewatch.stream.router import keeping
from dicewatch.stream.router.keeping import Keeper
from dicewatch.stream.stored.blocks import Block
from dicewatch.stream.stored.encoding import dump, load

SETTINGS = Settings(_env_file=None)
NOW = 1_798_906_800_000
IDS = st.sampled_from(["g", "g-1", "g-17", "ÿ", "a\nb", "\0", "賭"])
THROWS = st.tuples(
    IDS,
    IDS,
    st.lists(st.integers(0, 254), min_size=1, max_size=3).map(bytes),
    st.integers(0, 2**45),
    st.sampled_from([NO_SEQ, -1, 0, 300, 2**63 - 1]),
    st.sampled_from([-1, 0, 70_000, (9 << 48) + 5]),
    st.integers(0, 1),
)


def events_of(rows):
    made = Events.of_rows([row[:4] for row in rows])
    seqs, origins, excused = (np.array([row[column] for row in rows], np.int64) for column in (4, 5, 6))
    return Events(made.gamblers, made.tables, made.faces, made.times, seqs, origins, excused.astype(np.uint8))


def rows_of(events):
    texts = ([each.decode() for each in column] for column in (events.gamblers, events.tables))
    numbers = (column.tolist() for column in (events.times, events.seqs, events.origins, events.excused))
    return list(zip(*texts, events.faces, *numbers, strict=True))


def blocks(records, topic):
    return [load(record.value, Block) for record in records if record.topic == SETTINGS.topic(topic)]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(THROWS, min_size=1, max_size=20), IDS)
def test_a_block_gives_back_its_throws_and_finds_exactly_one_gamblers(rows, who):
    [block] = (load(dump(block), Block) for block in Block.split(events_of(rows), 1))
    assert rows_of(block.events()) == rows
    own = block.gamblers.rows_of(who, block.rows())
    assert rows_of(block.events(own)) == [row for row in rows if row[0] == who]


def test_the_largest_throws_fit_in_records():
    rows = [
        (f"{n:0256}", f"{-n:0256}", bytes(100 - n % 2), n << 30, n << 40, n << 40, n % 2) for n in range(4000)
    ]
    made = list(Block.split(events_of(rows), 2**63 - 1))
    assert max(len(dump(block)) for block in made) <= MAX_RECORD_BYTES
    assert [row for block in made for row in rows_of(block.events())] == rows


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from([0, 1, 1, 3, 30, "restart", "rewrite", "hour"]), max_size=30))
def test_every_throw_is_kept_once_through_restarts(steps):
    keeper, journal, records, sent, now = Keeper(SETTINGS, 0), [], [], [], NOW
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keeping, "LOT_THROWS", 8)
        for step in steps:
            if step == "restart":
                keeper = Keeper(SETTINGS, 0)
                for value in journal:
                    keeper.learn(value, now)
            elif step == "rewrite":
                journal = list(keeper.contents())
            elif step == "hour":
                now += 3_600_000
                records += keeper.flush_if_due(now)
            else:
                rows = [("g", f"T{n % 3}", b"\1", now, len(sent) + n, n, 0) for n in range(step + 1)]
                records += keeper.keep(events_of(rows).slice(0, step), now)
                sent += rows[:step]
            journal += keeper.changes()
            lasting = blocks(records, "throws")
            written = {block.lot for block in lasting}
            recent = [block for block in blocks(records, "recent-throws") if block.lot not in written]
            assert sorted(row for block in lasting + recent for row in rows_of(block.events())) == sorted(
                sent
            )
            assert not (step == "hour" and recent)
