"""The merge and its restarts, with the fetching played by lists."""

import json
import random
from collections import defaultdict
from types import SimpleNamespace

import pytest

from dicewatch.detection.detector import Detector
from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Events
from dicewatch.events.fields import Dialect
from dicewatch.events.order import decoding_order
from dicewatch.events.reader import EventReader
from dicewatch.events.screening.tables import FORGET_AFTER_MS, Tables
from dicewatch.stream.kafka.membership import spread
from dicewatch.stream.router import merge
from dicewatch.stream.router.inputs import Inputs
from dicewatch.stream.router.intake import Intake, read_some
from dicewatch.stream.shard.playback import Playback
from dicewatch.stream.stored.checkpoints import Position
from dicewatch.stream.stored.encoding import dump
from dicewatch.stream.stored.entries import Rolls, Watermark
from tests.support.batches import batch_of_values
from tests.support.waves import OPENING

SIZE = 512
YEAR = 365 * 86_400_000


def read(intakes, reader=None, tables=None, now=0):
    unmended = SimpleNamespace(mend=lambda *_: None)  # so that the merge meets wrong times as they are
    return read_some(intakes, reader or EventReader(Dialect()), tables or Tables(10), now, unmended)


def route(logs, chance, restarts, most_bytes=2**24, step_seconds=0):
    """Returns each gambler's times as routed, the positions of the rejections, and the most that was ever held."""
    reader, tables = EventReader(Dialect()), Tables(100)
    intakes = [Intake("rolls", n, Position(0)) for n in range(len(logs))]
    routed, rejected, most_held = defaultdict(list), [], 0

    def batch(start, log):
        messages = log[start : start + chance.randint(1, 12)]
        return batch_of_values(start, [json.dumps(message).encode() for message in messages])

    for step in range(100_000):
        due = []
        for intake, log in zip(intakes, logs, strict=True):
            intake.cursor.stable_end = len(log)
            if intake.cursor.behind and (intake.rereading or intake.window.span() < SIZE):
                if not intake.cursor.fetched:
                    intake.cursor.receive(batch(intake.cursor.offset, log))
                due.append(intake)
        while due := [intake for intake in due if intake.cursor.fetched]:  # as the router does
            rejected += [(r.partition, r.offset, r.index) for r in read(due, reader, tables).rejected]
        most_held = max(most_held, *(len(intake.window) for intake in intakes))
        backlogs = {intake.window: intake.cursor.behind for intake in intakes}
        if not any(intake.rereading for intake in intakes) and (
            released := merge.release(backlogs, SIZE, most_bytes, step * step_seconds)[0]
        ):
            events = Events.concatenate(released)
            for row in (order := decoding_order(events))[events.strays[order] < 0]:
                routed[events.gamblers.text(row)].append(int(events.times[row]))
        if [intake.routed_to() for intake in intakes] == list(map(len, logs)):
            return routed, rejected, most_held
        if chance.random() < restarts:
            intakes = [Intake("rolls", n, intake.position()) for n, intake in enumerate(intakes)]
    raise AssertionError("the merge is stuck")


@pytest.mark.parametrize("restarts", [0, 0.02])
@pytest.mark.parametrize("array", [1, 5])
@pytest.mark.parametrize("shifts", [(), (YEAR,), (-YEAR,), (YEAR, -YEAR), (-3000,)], ids=str)
def test_everybody_else_is_routed_in_order_and_once_whatever_one_clock_says(shifts, array, restarts):
    chance = random.Random(5)
    logs, waiting, truth, bad = [[], [], [], []], defaultdict(list), defaultdict(list), []
    for step in range(6000):
        table = chance.choices(range(8), [20, 8, 1, 0, 20, 8, 1, 0])[0]
        gambler, time, partition = f"g{chance.randrange(5)}", OPENING + step, table % 4
        if shifts and chance.random() < 0.3:
            shift = chance.choice(shifts)
            table, gambler, time, partition = shift, f"wrong{shift}", time + shift, 0
        event = {
            "table_id": table,
            "gambler_id": gambler,
            "face": chance.choices([1, 0], [50, 1])[0],
            "ts": time,
        }
        truth[gambler] += [time] * event["face"]
        waiting[partition, table].append(event)
        for (partition, _), events in waiting.items() if step % array == array - 1 else ():
            bad += [
                (partition, len(logs[partition]), n) for n, event in enumerate(events) if not event["face"]
            ]
            logs[partition] += [list(events)] * bool(events)
            events.clear()

    routed, rejected, most_held = route(logs, chance, restarts)
    assert routed == truth
    assert sorted(rejected) == sorted(bad)
    # A batch may overfill a window, and after a restart so may the one that refills it.
    assert most_held < SIZE + 12 * array * (2 if restarts else 1)


@pytest.mark.parametrize("step_seconds", [0, 0.3, 5])
def test_small_transactions_and_slow_reading_change_nothing(step_seconds):
    events = [{"table_id": n % 7, "gambler_id": "g", "face": 1, "ts": OPENING + n} for n in range(2000)]
    logs = [[event for event in events if event["table_id"] % 3 == partition] for partition in range(3)]
    assert route(logs, random.Random(1), 0.01, 600, step_seconds)[0] == {
        "g": [event["ts"] for event in events]
    }


def add_events(inputs, partition, times):
    intake = inputs.intakes[partition]
    values = [
        json.dumps({"table_id": table, "gambler_id": "g", "face": 1, "ts": ts}).encode()
        for table, ts in times
    ]
    intake.cursor.receive(batch_of_values(intake.cursor.offset, values))
    while intake.cursor.fetched:
        read([intake], now=OPENING)


@pytest.mark.parametrize("shift", [0, -YEAR])
def test_however_slowly_a_backlog_is_read_its_events_wait_only_seconds(shift):
    inputs, read_at, longest = Inputs("rolls", 1), {}, 0
    for partition in range(2):
        inputs.add(partition, Position(0))
    for second in range(40):
        for partition in range(2):
            times = [OPENING + 1000 * second + 2 * n + partition for n in range(20)]
            read_at |= dict.fromkeys(times, second)
            add_events(inputs, partition, [("T", time) for time in times] + [("U", times[0] + shift - 500)])
        windows = {intake.window: True for intake in inputs.intakes.values()}
        for events in merge.release(windows, merge.window_size(2), 2**24, second)[0]:
            for time in events.times.tolist():
                read_at.pop(time, None)
        longest = max(longest, second - min(read_at.values()))
    assert longest <= (8 if shift else 3)


@pytest.mark.parametrize(
    ("state", "patience"), [("unanswered", 3), ("only rejected", 6), ("throttled", None)]
)
def test_how_long_the_others_wait_for_a_partition_that_brings_nothing(monkeypatch, state, patience):
    second = 0
    monkeypatch.setattr("time.monotonic", lambda: 100 + second)
    inputs = Inputs("rolls", 1)
    for partition in range(2):
        inputs.add(partition, Position(0))
    live, other = inputs.cursors
    add_events(inputs, 0, [("T", OPENING)])
    other.note_ends(*[0 if state == "unanswered" else 10**6] * 2, asked_at=90)
    for second in range(60):
        live.note_ends(1, 1, 100 + second if state != "throttled" else 90)
        if state == "only rejected":
            add_events(inputs, 1, [("", OPENING)])
            other.asked_at = live.asked_at
        if inputs.release(2**24).events:
            break
    assert second == (patience or 59)


def test_what_is_held_never_outgrows_a_checkpoint(monkeypatch):
    monkeypatch.setattr("dicewatch.stream.router.inputs._MOST_HELD_BYTES", 500)
    inputs, chance = Inputs("rolls", 1), random.Random(2)
    inputs.add(0, Position(0))
    inputs.intakes[0].cursor.stable_end = 10**6
    add_events(inputs, 0, [("T", OPENING + chance.choice([0, 10**6])) for _ in range(8000)])
    add_events(inputs, 0, [("T", OPENING + 1000)] * 33_000)
    release = inputs.release(2**24)
    assert len(release.positions[0].held) <= 500
    assert sum(map(len, release.events)) + len(inputs.intakes[0].window) == 41_000


def test_a_batch_full_of_faults_is_read_in_slices():
    intake, junk = Intake("rolls", 0, Position(0)), json.dumps([1] * 4000).encode()
    intake.cursor.receive(batch_of_values(0, [junk] * 6))
    slices = [(read([intake]).events, intake.position().read_to) for _ in range(3)]
    assert slices == [(8000, 2), (8000, 4), (8000, 6)]
    assert not intake.cursor.fetched


def test_partitions_that_are_read_as_one_give_what_each_gives_alone():
    chance = random.Random(3)

    def event():
        face = chance.choice([1, 2, 6, 0, 7, "x"])
        return {"table_id": "T", "gambler_id": f"g{chance.randrange(9)}", "face": face, "ts": OPENING}

    # Partition 2 has so many faults that a slice ends inside it.
    logs = [[chance.choice([event(), [event(), event()], "junk"]) for _ in range(n)] for n in (30, 1, 5, 40)]
    logs[2] += [[1] * 4000] * 3 + [event()]

    def outcome(groups):
        intakes, rejected = [Intake("rolls", n, Position(0)) for n in range(4)], []
        for intake, log in zip(intakes, logs, strict=True):
            intake.cursor.receive(batch_of_values(0, [json.dumps(message).encode() for message in log]))
        for group in groups:
            while due := [intakes[n] for n in group if intakes[n].cursor.fetched]:
                rejected += read(due, now=OPENING).rejected
        positions = [intake.position() for intake in intakes]
        held = Events.concatenate(merge.release({it.window: False for it in intakes}, SIZE, 2**24, 0)[0])
        rows = [(held.gamblers.text(n), held.origins[n], held.strays[n]) for n in range(len(held))]
        return rejected, positions, rows

    together = outcome([range(4)])
    assert together == outcome([[n] for n in range(4)])
    assert {stray < 0 for *_, stray in together[2]} == {True, False}


def test_what_was_skipped_before_a_restart_is_not_counted_again():
    reader = EventReader(Dialect(only={"type": ["roll"]}))
    roll = json.dumps({"type": "roll", "table_id": "T", "gambler_id": "g", "face": 1, "ts": OPENING}).encode()

    def skipped(*intakes):
        for intake in intakes:
            intake.cursor.receive(batch_of_values(0, [roll] + [b'{"type": "beat"}'] * 5))
        return sum(read(intakes, reader).skipped for _ in intakes)

    assert skipped(first := Intake("rolls", 0, Position(0))) == 5
    assert skipped(Intake("rolls", 0, first.position())) == 0
    for order in (list, reversed):
        assert skipped(*order([Intake("rolls", 0, first.position()), Intake("rolls", 1, Position(0))])) == 5


def test_a_huge_batch_of_tiny_faults_is_parsed_a_bounded_number_of_times():
    class CountingReader(EventReader):
        parsed = 0

        def read(self, values, timestamps):
            self.parsed += len(values)
            return super().read(values, timestamps)

    intake, reader, rejected = Intake("rolls", 0, Position(0)), CountingReader(Dialect()), 0
    intake.cursor.receive(batch_of_values(0, [b"x"] * 80_000))
    while intake.cursor.fetched:
        rejected += len(read([intake], reader).rejected)
    assert rejected == 80_000
    assert reader.parsed <= 5 * rejected


def test_a_watermark_from_a_clock_far_ahead_does_not_rule_once_the_clock_is_mended():
    playback, statuses = Playback(Detector(Rules()), [0]), []
    entries = [Watermark(0, OPENING + YEAR)]
    for now in range(OPENING, OPENING + 40):
        entries += [*Rolls.split(Events.of_rows([("g", "T", [5], now)]), now, now), Watermark(0, now)]
    for entry in entries:
        effect = playback.apply(SimpleNamespace(offset=0, value=dump(entry)), None)
        statuses += [output.status for output in effect.outputs]
    assert statuses[:2] == ["open", "raised"]
    assert "ended" not in statuses


def test_equal_times_for_ever_keep_their_order_and_do_not_stall():
    log = [{"table_id": "T", "gambler_id": f"g{n}", "face": 1, "ts": OPENING} for n in range(3000)]
    routed, _, _ = route([log], random.Random(1), 0.01)
    assert list(routed.items()) == [(event["gambler_id"], [OPENING]) for event in log]


def test_tables_report_their_activity_and_the_silent_make_room():
    tables = Tables(2)
    events = Events.of_rows(
        [("a", "T1", [0, 1], 5), ("b", "T2", [0], 6), ("c", "T1", [0], 7), ("d", "T3", [0], 8)]
    )
    assert tables.admit(events, 0).tolist() == [True, True, True, False]
    assert [(a.table_id, a.rolls, a.last_time, a.gambler_id) for a in tables.activity()] == [
        ("T1", 3, 7, "c"),
        ("T2", 1, 6, "b"),
    ]
    tables.admit(events.slice(1, 2), 10)
    assert not tables.make_room(FORGET_AFTER_MS - 1)
    assert tables.make_room(FORGET_AFTER_MS)
    assert tables.admit(events.slice(3, 4), FORGET_AFTER_MS).all()
    assert not tables.admit(events.slice(0, 1), FORGET_AFTER_MS).any()


def test_workers_are_spread_evenly_and_stay_where_they_can():
    kinds, owned = [range(4, 5), range(4)], {}
    for member in "cab":
        before, owned = owned, spread(kinds, owned | {member: []})
        assert sorted(worker for workers in owned.values() for worker in workers) == list(range(5))
        assert max(map(len, owned.values())) - min(map(len, owned.values())) <= 1
        assert all(set(owned[old]) <= set(before[old]) for old in before)
    assert spread(kinds, owned) == owned
    disputed = spread(kinds, {"zombie": range(5), "heir": range(5)})
    assert sorted(disputed["zombie"] + disputed["heir"]) == list(range(5))
