"""Table evidence, and what it does to gamblers' alerts, on a floor at its real pace."""

import random
from itertools import pairwise

import numpy as np
import pytest
from msgspec.structs import replace

from dicewatch.detection.detector import Detector
from dicewatch.detection.rules import Rules
from dicewatch.detection.tables.watch import TableWatch
from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events
from dicewatch.events.messages import Suspected, Thrower, format_time
from dicewatch.offline.scan import findings
from tests.detection.casino import (
    ALL,
    DAY,
    FAIR,
    HOUR,
    Cheat,
    Table,
    Throw,
    as_events,
    final,
    loaded,
    machine,
    misread,
    on_video,
    pair,
    watch,
)
from tests.detection.dice import START, THREE_STATES, events, run, segments

TOPS = pair((4, 5, 6), (4, 5, 6))
seeds = pytest.mark.parametrize("seed", range(5))


def shift(seed, dice, hours=6):
    table = Table(random.Random(seed))
    table.play(1)
    table.dice = dice
    table.play(hours)
    return table


def hands(*turns, table="T", time=START):
    """From (gambler, dice, throws)."""
    chance = random.Random(1)
    thrown = [(gambler, dice(chance)) for gambler, dice, throws in turns for _ in range(throws)]
    return [Throw(gambler, table, faces, time + 36_000 * n) for n, (gambler, faces) in enumerate(thrown)]


@seeds
@pytest.mark.parametrize("dice", [misread(2, 3), loaded(5, 0.4), pair([3], [4]), pair((1, 3, 5), (2, 4, 6))])
def test_a_faulty_table_is_blamed_and_no_patron(seed, dice):
    table = shift(seed, dice)
    [alert] = final(watch(table.throws))
    assert (alert.subject, alert.gambler_id, alert.table_ids) == ("table", "table:T", ["T"])
    covered = on_video(table.throws, alert)
    assert (
        alert.face_counts
        == np.bincount([face - 1 for t in covered for face in t.faces], minlength=6).tolist()
    )
    rolls = {name: 2 * sum(t.gambler == name for t in covered) for name in {t.gambler for t in covered}}
    assert {thrower.gambler_id or "table:T": thrower.rolls for thrower in alert.throwers} == rolls


def test_a_misreading_is_named_by_what_is_missing_and_what_is_too_common():
    [alert] = final(watch(shift(1, misread(2, 3)).throws))
    assert alert.suspected == Suspected("missing", [2])
    assert "face 3 came too often" in alert.summary
    assert "too seldom" not in alert.summary


def test_a_patrons_alert_is_withdrawn_once_the_others_show_the_same():
    found = watch(hands(("first", TOPS, 30), *((f"p{n}", TOPS, 8) for n in range(8))))
    [table] = final(found)
    *earlier, withdrawal = [alert for alert in found if alert.gambler_id == "first"]
    assert (withdrawal.status, withdrawal.withdrawn) == ("ended", table.id)
    assert (earlier[-1].status, earlier[-1].revision + 1) == ("ended", withdrawal.revision)
    assert not any(alert.withdrawn for alert in earlier)


def test_so_is_one_that_ended_because_the_patron_had_left():
    throws = hands(("first", TOPS, 30), *((f"p{n}", TOPS, 8) for n in range(8)))
    assert [alert.subject for alert in final(watch(throws, Rules(visit_gap_ms=120_000)))] == ["table"]


def test_evidence_from_a_faulty_table_does_not_follow_a_patron():
    fault = hands(("patron", TOPS, 11), *((f"p{n}", TOPS, 8) for n in range(8)))
    luck = hands(("patron", TOPS, 5), table="U", time=START + DAY)
    assert final(watch(fault + luck), "gambler") == []
    assert final(watch(fault[:11] + luck), "gambler") != []


def test_an_alert_from_elsewhere_is_not_withdrawn_by_a_faulty_table():
    elsewhere = hands(("cheat", TOPS, 30), table="U")
    here = hands(*((name, TOPS, 8) for name in ["a", "cheat", *"bcdefg"]), time=START + HOUR)
    assert {alert.gambler_id for alert in final(watch(elsewhere + here))} == {"cheat", "table:T"}


def test_nor_is_a_cheats_whose_dice_are_not_the_tables():
    camera = misread(2, 3)
    throws = hands(("cheat", pair((2, 4, 6), (2, 4, 6)), 40), *((f"p{n}", camera, 15) for n in range(12)))
    assert {alert.gambler_id for alert in final(watch(throws))} == {"cheat", "table:T"}


def test_segments_are_the_same_whatever_the_tables_state():
    batch = as_events(shift(2, loaded(6, 0.5)).throws)
    found = [message for some in findings(iter([batch]), Rules()) for message in some]
    assert sorted(segments(found), key=str) == sorted(segments(run(Detector(Rules()), batch)), key=str) != []


@seeds
def test_a_lone_cheat_does_not_hide_behind_the_table(seed):
    throws = Table(random.Random(seed)).play(8, [Cheat("cheat", TOPS, (14, 30))])
    assert {alert.gambler_id for alert in final(watch(throws))} == {"cheat"}


@seeds
def test_a_team_is_named_by_the_table_first_and_nothing_is_withdrawn(seed):
    throws = Table(random.Random(seed)).play(8, [Cheat(name, TOPS, (8, 8)) for name in "ABC"], together=True)
    found = watch(throws)
    first = min(found, key=lambda alert: alert.raised_at)
    assert first.subject == "table"
    assert {thrower.gambler_id for thrower in first.throwers[:3]} == set("ABC")
    assert {alert.gambler_id for alert in final(found)} == {*"ABC", "table:T"}
    assert not any(alert.withdrawn for alert in found)


@seeds
def test_an_unrated_cheat_raises_only_the_tables_alert(seed):
    alerts = final(watch(Table(random.Random(seed)).play(8, [Cheat(None, TOPS)])))
    assert {(alert.subject, alert.gambler_id, alert.throwers[0].gambler_id) for alert in alerts} == {
        ("table", "table:T", None)
    }


def test_a_machine_that_never_pauses_alerts_for_each_spell():
    chance, throws, spells = random.Random(1), [], []
    for hours, dice in ((5, None), (3, loaded(2, 0.4, 3)), (48, None), (3, loaded(5, 0.4, 3)), (9, None)):
        start = START + 60_000 * len(throws)
        throws += machine(chance, start, hours, dice)
        spells += [(start, start + hours * HOUR)] * bool(dice)
    first, second = alerts = final(watch(throws))
    assert (second.previous_alert_id, first.throwers) == (first.id, [Thrower(None, sum(first.face_counts))])
    for alert, (start, end) in zip(alerts, spells, strict=True):
        assert format_time(start - HOUR) < alert.start < alert.end < format_time(end + HOUR)


def test_a_mended_table_ends_its_alert_and_its_players_count_again():
    table = shift(3, misread(2, 3), 3)
    mended, table.dice = table.time, FAIR
    table.play(3)
    first, second = sorted(final(watch(table.play(6, [Cheat("cheat", TOPS)]))), key=lambda alert: alert.start)
    assert (first.subject, second.gambler_id) == ("table", "cheat")
    assert first.end < format_time(mended + HOUR // 2)


def test_a_file_with_no_tables_has_no_table_evidence():
    throws = hands(*((f"p{n % 6}", TOPS, 8) for n in range(24)), table="unknown")
    assert {alert.subject for alert in final(watch(throws))} == {"gambler"}


def test_throws_that_the_feeds_checks_excused_are_no_evidence_against_the_table():
    batch = as_events(shift(1, TOPS).throws)
    batch.excused[:] = 1
    assert TableWatch(Rules(), 10).watch(batch).alerts == []


def mixed_floor(seed):
    chance = random.Random(seed)
    cheats = ([], [Cheat("cheat", TOPS, (14, 30))], [Cheat(name, TOPS) for name in "ABC"])
    tables = [
        Table(chance, f"T{n}", dice=FAIR if some else misread(1, 6)).play(5, some)
        for n, some in enumerate(cheats)
    ]
    return as_events(sorted((throw for throws in tables for throw in throws), key=lambda throw: throw.time))


@seeds
def test_any_split_into_batches_and_a_restore_at_any_throw_change_nothing(seed, monkeypatch):
    monkeypatch.setattr("dicewatch.detection.tables.watch._FEWEST_TO_SWEEP", 1)
    batch, whole, tables = mixed_floor(seed), TableWatch(Rules(), 10), TableWatch(Rules(), 10)
    expected, alerts, clearances, excused = whole.watch(batch), [], [], []
    for start, stop in pairwise([0, *sorted(random.Random(seed).sample(range(len(batch)), 25)), len(batch)]):
        watched = tables.watch(batch.slice(start, stop))
        alerts += watched.alerts
        clearances += [(start + row, clearance) for row, clearance in watched.clearances]
        excused += watched.events.excused.tolist()
        tables = TableWatch.restore(tables.snapshot())
    assert alerts + tables.end_sessions() == expected.alerts + whole.end_sessions()
    assert clearances == expected.clearances != []
    assert excused == expected.events.excused.tolist()


def test_throwers_who_have_left_every_log_are_forgotten_and_nobody_is_misnamed():
    tables, rng = TableWatch(Rules(), 10), np.random.default_rng(1)
    for wave in range(3):
        tables.watch(events(rng.integers(0, 6, 70_000), 70_000 * wave + np.arange(70_000), times=START))
    assert sum(map(len, tables.snapshot())) < 50_000
    throws = hands(*((f"p{n}", TOPS, 8) for n in range(8)), table="T0")
    tables.watch(as_events(throws))
    assert {thrower.gambler_id for thrower in tables.end_sessions()[0].throwers[:8]} == {
        f"p{n}" for n in range(8)
    }


def test_the_clock_ends_a_silent_tables_alert_and_later_forgets_the_table():
    tables, rules = TableWatch(Rules(), 10), Rules()
    [raised, *_] = tables.watch(as_events(shift(1, TOPS, 1).throws), now=5).alerts
    assert (tables.is_due(4 + rules.visit_gap_ms), tables.advance(4 + rules.visit_gap_ms)) == (False, [])
    [ended] = tables.advance(5 + rules.visit_gap_ms)
    assert (ended.id, ended.status, len(tables)) == (raised.id, "ended", 1)
    tables.advance(5 + rules.evidence_ms)
    assert len(tables) == 0


def test_at_the_limit_a_new_table_waits_for_a_closed_one_to_give_way():
    tables, crooked = TableWatch(Rules(), 1), as_events(shift(1, TOPS, 1).throws)
    tables.watch(Events.of_rows([("g", "other", [1], START)]), now=0)
    assert tables.watch(crooked, now=1).alerts == []
    tables.advance(Rules().visit_gap_ms)
    assert tables.watch(crooked, now=Rules().visit_gap_ms).alerts != []


def test_a_change_of_rules_keeps_a_tables_evidence():
    batch = as_events(hands(*((f"p{n}", pair(ALL, (6,)), 4) for n in range(12))))
    [raised, *_] = TableWatch(Rules(), 10).watch(batch).alerts
    tables, cut = TableWatch(Rules(), 10), raised.raised_at_roll // 2 - 2
    tables.watch(batch.slice(0, cut))
    tables.change_rules(replace(Rules(), model=THREE_STATES), 10)
    assert TableWatch.restore(tables.snapshot()).watch(batch.slice(cut, cut + 5)).alerts != []


def test_a_damaged_snapshot_is_refused():
    tables = TableWatch(Rules(), 10)
    tables.watch(mixed_floor(1))
    with pytest.raises(DicewatchError, match="damaged"):
        TableWatch.restore(list(tables.snapshot())[:-1])


@seeds
@pytest.mark.parametrize("dice", [pair((1, 3, 5), (1, 3, 5)), TOPS])
def test_a_cheat_cannot_hide_at_a_table_that_is_already_faulty(seed, dice):
    table = shift(seed, misread(2, 3), 2)
    alerts = final(watch(table.play(8, [Cheat("cheat", dice, (10, 14))])))
    assert {alert.gambler_id for alert in alerts} == {"cheat", "table:T"}


@seeds
def test_a_later_fault_neither_withdraws_a_cheats_alert_nor_covers_the_hours_before_it(seed):
    table = Table(random.Random(seed))
    table.play(5, [Cheat("cheat", pair((1, 3, 5), (1, 3, 5)), (14, 20))])
    broke, table.dice = table.time, misread(4, 6)
    alerts = final(watch(table.play(3)))
    assert {alert.gambler_id for alert in alerts} == {"cheat", "table:T"}
    assert min(alert.start for alert in alerts if alert.subject == "table") > format_time(broke - 2 * HOUR)


def test_a_table_does_not_stay_on_the_brink_once_its_cheat_has_left():
    throws = hands(("cheat", loaded(6, 0.4), 900), *((f"p{n}", FAIR, 10) for n in range(60)))
    assert {alert.gambler_id for alert in final(watch(throws))} == {"cheat"}


def test_unrated_players_alert_gives_way_to_the_tables():
    throws = hands(
        ("table:T", TOPS, 25), ("a", TOPS, 12), ("table:T", TOPS, 25), ("b", FAIR, 9), ("c", FAIR, 9)
    )
    [alert] = final(watch(throws), "table")
    assert {thrower.gambler_id for thrower in alert.throwers} == {None, "a"}
