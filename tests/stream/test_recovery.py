"""Checkpoints, snapshots and the choices made after a loss, with no broker."""

import numpy as np
import pytest
from msgspec.structs import replace

from dicewatch.detection.detector import DETECTOR_VERSION
from dicewatch.settings import Settings
from dicewatch.stream.control import Control
from dicewatch.stream.kafka.batches import Record
from dicewatch.stream.kafka.pacing import TransactionPace
from dicewatch.stream.kafka.wire import TopicInfo
from dicewatch.stream.router.merge import HeldRuns, event_keys
from dicewatch.stream.router.recovery import Log as InputLog
from dicewatch.stream.router.recovery import Start, plan_from, within_log
from dicewatch.stream.shard.recovery import BeginAt, Log, Replay, plan
from dicewatch.stream.stored.checkpoints import Extent, Position, RouterCheckpoint, ShardCheckpoint
from dicewatch.stream.stored.encoding import dump
from dicewatch.stream.worker.losses import GapError, Losses
from dicewatch.stream.worker.store import Store

SETTINGS = Settings(_env_file=None)
SHARD = ShardCheckpoint("routed", 50, DETECTOR_VERSION, Extent("snapshots", 0, 1), 20, [0])
LOG = Log("routed[0]", "routed", 20, 80)


@pytest.fixture
def losses():
    return Losses(Control(SETTINGS), "worker", "state", 7)


def once_accepted(losses, choose, words):
    with pytest.raises(GapError, match=words) as stopped:
        choose()
    gap = stopped.value.gap
    for key in ("gap", "accepted"):
        losses.control._note(f"{key}/{gap.id}".encode(), dump(gap))
    return choose()


def test_a_shard_with_nothing_missing_replays_from_its_snapshot(losses):
    assert plan(SHARD, True, LOG, losses) == Replay(20)
    cleanly_stopped = replace(SHARD, detector_version=0, snapshot_position=50)
    assert plan(cleanly_stopped, True, LOG, losses) == Replay(50)


@pytest.mark.parametrize(
    ("stored", "log", "words", "expected"),
    [
        (SHARD, LOG._replace(topic_id="new", first=0), "made again", BeginAt(0)),
        (SHARD, LOG._replace(end=40), "then ended at 40", BeginAt(40)),
        (SHARD, LOG._replace(first=30), "now starts at 30", BeginAt(50)),
        (replace(SHARD, outputs_ahead=3), LOG._replace(first=30), "now starts at 30", BeginAt(51)),
        (replace(SHARD, detector_version=0), LOG, "not stopped cleanly", Replay(20)),
    ],
)
def test_a_shard_stops_at_a_loss_until_it_is_accepted(losses, stored, log, words, expected):
    chosen = once_accepted(losses, lambda: plan(stored, True, log, losses), words)
    assert (type(chosen), chosen) == (type(expected), expected)


def test_an_acceptance_is_spent_at_the_next_checkpoint(losses):
    once_accepted(losses, lambda: losses.require_accepted("kind", "gone"), "gone")
    with pytest.raises(GapError):
        Losses(losses.control, "worker", "state", 8).require_accepted("kind", "gone")


def test_a_cut_that_the_broker_cannot_locate_stops_and_is_remembered_however_far_the_log_grows(losses):
    once_accepted(losses, lambda: within_log(Position(10), InputLog("r", 0, 5), losses), "ended at 5")
    assert within_log(Position(10), InputLog("r", 0, 99), losses) == (Position(5), [])


def held(*offsets):
    return HeldRuns(event_keys(np.array(offsets), np.zeros(len(offsets), np.int64))).pack()


@pytest.mark.parametrize(
    ("log", "expected", "words"),
    [
        (InputLog("r", 2, 99, 50), Position(10, held(2, 4, 6, 9)), []),
        (InputLog("r", 7, 99, 50), Position(10, held(7, 9)), ["offsets 2 to 6 of r"]),
        (InputLog("r", 20, 99, 50), Position(20), ["offsets 2 to 19 of r"]),
        (InputLog("r", 0, 99, 7), Position(7, held(2, 4, 6, 7)), ["then ended at 7"]),
        (InputLog("r", 9, 99, 7), Position(9), ["then ended at 7", "offsets 2 to 8 of r"]),
    ],
)
def test_a_router_goes_on_past_lost_input_and_names_it_once(losses, log, expected, words):
    position, lost = within_log(Position(10, held(2, 4, 6, 9)), log, losses)
    assert position == expected
    assert all(word in line for word, line in zip(words, lost, strict=True))
    assert within_log(position, log._replace(epoch_end=None), losses) == (position, [])


def test_a_router_stops_at_another_topic_and_goes_back_to_where_it_left_the_first(losses):
    stored = RouterCheckpoint("a", "id", {0: Position(9)}, None, None)
    assert plan_from(stored, "a", "id", losses).start is Start.RESUMED
    there = once_accepted(losses, lambda: plan_from(stored, "b", "id", losses), "0: 9")
    assert there.start is Start.OTHER_TOPIC
    stored = RouterCheckpoint("b", "id", {0: Position(3)}, None, None, earlier=there.earlier)
    back = once_accepted(losses, lambda: plan_from(stored, "a", "id", losses), "where it was left")
    assert (back.start, back.bookmark.positions) == (Start.RESUMED, {0: Position(9)})


class Logs:
    """Lists in place of a broker and a producer. Each transaction's marker takes an offset."""

    def __init__(self):
        self.records, self.first, self.end = [], 0, 0
        self.pace = TransactionPace()

    async def commit(self, records):
        offsets = list(range(self.end, self.end + len(records)))
        self.records += zip(offsets, records, strict=True)
        self.end += len(records) + 1
        return offsets

    async def bounds(self, *_):
        return self.first, self.end

    async def read(self, topic, _, start, end):
        wanted = [(at, r) for at, r in self.records if r.topic == topic and start <= at < end]
        return [Record(offset=at, timestamp=0, key=r.key or b"", value=r.value) for at, r in wanted]


def store_on(logs):
    topics = {SETTINGS.topic(name): TopicInfo(name, 1) for name in ("state", "snapshots")}
    return Store(SETTINGS, "shard-0", 0, logs, logs, topics)


async def test_the_last_checkpoint_is_found_behind_many_aborted_transactions():
    store = store_on(logs := Logs())
    assert await store.read_checkpoint(ShardCheckpoint) == (None, -1)
    await store.commit([], replace(SHARD, position=1))
    await store.commit([], SHARD)
    logs.end += 5000
    assert await store.read_checkpoint(ShardCheckpoint) == (SHARD, 2)


async def test_a_snapshot_of_several_transactions_comes_back_whole_or_not_at_all():
    store, chunks = store_on(logs := Logs()), [(b"", bytes([n]) * 800_000) for n in range(25)]
    extent = await store.write_snapshot(chunks)
    await store.write_snapshot([(b"", b"a later one, which no checkpoint names")])
    assert extent.end - extent.start > len(chunks)
    assert await store.read_snapshot(extent) == chunks
    assert await store.read_snapshot(replace(extent, topic_id="made again")) is None
    logs.first = 1
    assert await store.read_snapshot(extent) is None
