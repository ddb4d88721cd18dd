from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicewatch.cases.history import Live
from dicewatch.detection.model import DEFAULT_MODEL
from dicewatch.events.activity import FloorReport, TableActivity
from dicewatch.events.messages import format_time
from dicewatch.settings import Settings
from dicewatch.web import floor as limits
from dicewatch.web.floor import FloorState
from dicewatch.web.views import MAX_LISTED, Views
from dicewatch.web.visits import MAX_POINTS, MAX_ROLLS, UNSEEN, Visit
from tests.support.samples import START, alert, model, report, summary

HOUR = 3_600_000
SETTINGS = Settings(_env_file=None, visit_gap=7200)


def views(floor, now=START):
    return Views(floor, SETTINGS, DEFAULT_MODEL, now)


def floor_of(*summaries):
    floor = FloorState()
    floor.add_report(report(summaries=summaries), START)
    return floor


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 1500), min_size=1, max_size=40), st.integers(1, 300))
def test_every_roll_shown_is_at_its_own_index(ends, recent):
    faces = [1 + roll * roll % 13 % 6 for roll in range(1500)]
    visit = Visit(summary(faces[: ends[0]], recent=recent), START)
    seen = set(range(max(ends[0] - recent, 0), ends[0]))
    for end in ends:
        if end > visit.summary.rolls:
            seen.update(range(max(end - recent, 0), end))
        visit.add_summary(summary(faces[:end], recent=recent), START)
    last = max(ends)
    first = min(roll for roll in seen if roll >= last - MAX_ROLLS)
    assert list(visit.faces) == [faces[roll] if roll in seen else UNSEEN for roll in range(first, last)]


def test_a_long_visit_keeps_a_curve_over_all_of_it_in_bounded_room():
    visit = Visit(summary([6], evidence=0.1), START)
    for rolls in range(2, 3001):
        visit.add_summary(summary([6] * rolls, evidence=rolls / 10), START)
    points = [rolls for rolls, _ in visit.curve()]
    assert visit.curve() == [(rolls, rolls / 10) for rolls in points]
    assert (points[0], points[-1]) == (1, 3000)
    assert len(points) <= MAX_POINTS
    assert max(b - a for a, b in pairwise(points)) < 100
    assert len(visit.faces) == MAX_ROLLS


def test_chatter_does_not_push_out_a_suspects_visit():
    floor = floor_of(summary([6] * 10, "suspect", evidence=15.0))
    for n in range(2 * limits.MAX_VISITS):
        floor.add_report(report(summaries=[summary([1], f"g{n}")], **{f"T{n}": 1}), START)
        floor.add_model(model(n % 700))
    assert len(floor.visit("suspect", format_time(START)).faces) == 10
    assert len(floor.latest_visits) == limits.MAX_VISITS + 1
    assert len(floor.tables) == limits.MAX_TABLES
    assert len(floor.models) == limits.MAX_MODELS


@pytest.mark.parametrize("seconds", [3, 30, 600])
def test_a_steady_table_shows_its_rate_however_short_the_history(seconds):
    floor, now = FloorState(), START + 1000 * seconds
    for second in reversed(range(seconds + 1)):
        floor.add_report(report(START + 1000 * second, T1=2), now)
    assert floor.rolls_per_minute(floor.tables["T1"], now) == pytest.approx(120, rel=0.02)


def test_a_backlog_is_not_taken_for_a_fast_table():
    floor = FloorState()
    for second in range(30):
        hour_of_play = TableActivity("T1", 200, START + HOUR * (second - 30), "g-1")
        floor.add_report(FloorReport(START + 1000 * second, [hour_of_play], []), START + 1000 * second)
    assert 2 < floor.rolls_per_minute(floor.tables["T1"], START + 30_000) < 8


def test_tables_that_need_a_look_are_listed_among_too_many_and_in_counting_order():
    floor, now = FloorState(), START + HOUR
    floor.add_report(report(START, T998=1), now)
    floor.add_report(report(now, **{f"T{n}": 1 for n in range(1000) if n != 998}), now)
    tables = views(floor, now).tables(floor.tables.values(), [alert(table="T999")])
    names = [table["table_id"] for table in tables]
    assert len(names) == MAX_LISTED
    assert names == sorted(names, key=lambda name: int(name[1:]))
    assert [(it["quiet"], it["alerted_gamblers"]) for it in tables[-2:]] == [(True, []), (False, ["g-1"])]


def test_an_alert_follows_its_gambler_to_the_next_table():
    assert views(floor_of(summary([6] * 5, table="T0"))).whereabouts(alert(table="T1")) == "T1"
    assert views(floor_of(summary([6] * 20, table="T2"))).whereabouts(alert(table="T1")) == "T2"


def test_alerts_rank_by_their_current_evidence_and_those_of_people_long_gone_are_not_on_the_floor():
    def live(who, peak, end=START):
        return Live(who, who, format_time(START), peak, format_time(end))

    floor = floor_of(summary([6] * 9, "rising", evidence=88.1), summary([6] * 9, "fading", evidence=20.0))
    alerts = [live("fading", 80.0), live("rising", 74.6), live("slow clock", 50.0, START - 5 * HOUR)]
    ranked = views(floor).on_the_floor([*alerts, live("last week", 99.0, START - 170 * HOUR)])
    assert [each.id for each in ranked] == ["rising", "slow clock", "fading"]


def test_somebody_without_whom_their_table_has_played_on_for_hours_is_not_on_the_floor():
    floor, live = floor_of(summary([6])), Live("a", "g-1", format_time(START), 15.0, format_time(START))
    assert views(floor, START + 3 * HOUR).on_the_floor([live])
    floor.add_report(report(START + 3 * HOUR, T1=2), START + 3 * HOUR)
    assert not views(floor, START + 3 * HOUR).on_the_floor([live])


def test_worth_a_look_is_past_one_in_ten_thousand_unalerted_and_still_here():
    level = 13.8 - 4.6052
    evidence = {"under": level - 0.01, "over": level + 0.01, "higher": 12.0, "alerted": 13.0}
    floor = floor_of(
        *(summary([6], who, evidence=value) for who, value in evidence.items()),
        summary([6], "replayed", visit=START - 100 * HOUR, evidence=12.0),
    )
    assert [each["gambler_id"] for each in views(floor).worth_a_look({"alerted"})] == ["higher", "over"]
    assert not views(floor, START + 3 * HOUR).worth_a_look(())
    assert not views(floor).worth_a_look({"table:T1"})
