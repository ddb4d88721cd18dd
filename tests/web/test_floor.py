from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicewatch.events.messages import format_time
from dicewatch.web import floor as limits
from dicewatch.web.floor import FloorState
from dicewatch.web.views import MAX_LISTED, Views
from dicewatch.web.visits import MAX_POINTS, MAX_ROLLS, MAX_SEGMENTS, UNKNOWN_FACE, Visit
from tests.support.samples import START, alert, model, report, segment, summary


def views(floor, now=START):
    return Views(floor, now, 120_000, [1 / 6] * 6)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 1500), min_size=1, max_size=40), st.integers(1, 300))
def test_every_roll_shown_is_at_its_own_index(ends, recent):
    faces = [1 + roll * roll % 13 % 6 for roll in range(1500)]
    visit, seen = Visit("g-1", ""), set()
    for end in ends:
        if end > visit.rolls:
            seen.update(range(max(end - recent, 0), end))
        visit.add_summary(summary(faces[:end], recent=recent), START)
    last = max(ends)
    first = min(roll for roll in seen if roll >= last - MAX_ROLLS)
    assert list(visit.faces) == [faces[roll] if roll in seen else UNKNOWN_FACE for roll in range(first, last)]


def test_a_long_visit_keeps_a_curve_over_all_of_it_in_bounded_room():
    visit = Visit("g-1", "")
    for rolls in range(1, 3001):
        visit.add_summary(summary([6] * rolls, evidence=rolls / 10), START)
        visit.add_segment(segment(first=rolls, last=rolls))
    points = [rolls for rolls, _ in visit.curve()]
    assert visit.curve() == [(rolls, rolls / 10) for rolls in points]
    assert (points[0], points[-1]) == (1, 3000)
    assert len(points) <= MAX_POINTS
    assert max(b - a for a, b in pairwise(points)) < 100
    assert (len(visit.faces), len(visit.segments)) == (MAX_ROLLS, MAX_SEGMENTS)


def test_a_closed_segment_supersedes_the_open_one_in_either_order():
    for order in (("open", "closed"), ("closed", "open")):
        visit = Visit("g-1", "")
        for status in order:
            visit.add_segment(segment(status=status))
        assert [each.status for each in visit.segments.values()] == ["closed"]


def test_the_highest_revision_wins():
    floor = FloorState()
    floor.add_alert(alert(status="updated", revision=2))
    floor.add_alert(alert())
    assert [each.revision for each in floor.alerts()] == [2]
    floor.add_alert(alert(status="ended", revision=3))
    floor.add_alert(alert(status="updated", revision=2))
    assert [each.status for each in floor.alerts()] == ["ended"]


def test_chatter_pushes_out_neither_an_alert_nor_its_rolls():
    floor = FloorState()
    for who, status in (("live", "raised"), ("gone", "ended")):
        floor.add_report(report(summaries=[summary([6] * 10, who)]), START)
        floor.add_segment(segment(who))
        floor.add_alert(alert(who, status))
    for n in range(2 * limits.MAX_VISITS):
        floor.add_report(report(summaries=[summary([1], f"g{n}")], **{f"T{n}": 1}), START)
        floor.add_segment(segment(f"s{n}"))
        floor.add_model(model(n % 700))
    for each in floor.alerts():
        assert (len(floor.visit_of(each).faces), len(floor.visit_of(each).segments)) == (10, 1)
    for n in range(2 * limits.MAX_ENDED_ALERTS):
        floor.add_alert(alert(f"e{n}", "ended"))
    assert list(floor.live_alerts) == ["live"]
    assert len(floor.ended_alerts) == limits.MAX_ENDED_ALERTS
    assert len(floor.visits) == limits.MAX_VISITS
    assert len(floor.tables) == limits.MAX_TABLES
    assert len(floor.models) == limits.MAX_MODELS


def test_a_flood_of_alerts_keeps_the_strongest_and_says_so():
    floor = FloorState()
    floor.add_alert(alert("strong", evidence=99.0))
    for n in range(2 * limits.MAX_LIVE_ALERTS):
        floor.add_alert(alert(f"g{n}"))
    assert len(floor.live_alerts) <= limits.MAX_LIVE_ALERTS
    assert floor.alerts()[0].gambler_id == "strong"
    assert floor.overflowed


@pytest.mark.parametrize("seconds", [3, 30, 600])
def test_a_steady_table_shows_its_rate_however_short_the_history(seconds):
    floor, now = FloorState(), START + 1000 * seconds
    for second in reversed(range(seconds + 1)):
        floor.add_report(report(START + 1000 * second, T1=2), now)
    assert views(floor, now).overview()["tables"][0]["rolls_per_minute"] == pytest.approx(120, rel=0.02)


def test_tables_that_need_a_look_are_listed_among_too_many_and_in_counting_order():
    floor, now = FloorState(), START + 121_000
    floor.add_report(report(START, T998=1), now)
    floor.add_report(report(now, **{f"T{n}": 1 for n in range(1000) if n != 998}), now)
    floor.add_alert(alert(table="T999"))
    overview = views(floor, now).overview()
    names = [table["table_id"] for table in overview["tables"]]
    assert (len(names), overview["total_tables"], overview["quiet_tables"]) == (MAX_LISTED, 1000, 1)
    assert names == sorted(names, key=lambda name: int(name[1:]))
    assert [(table["quiet"], table["alerted_gamblers"]) for table in overview["tables"][-2:]] == [
        (True, []),
        (False, ["g-1"]),
    ]


def test_an_alert_follows_its_gambler_to_the_next_table():
    floor = FloorState()
    floor.add_alert(alert(table="T1"))
    floor.add_report(report(summaries=[summary([6] * 5, table="T0")]), START)
    assert views(floor).overview()["live_alerts"][0]["table_id"] == "T1"
    floor.add_report(report(summaries=[summary([6] * 20, table="T2")]), START)
    assert views(floor).overview()["live_alerts"][0]["table_id"] == "T2"


def test_a_gambler_has_each_visit_apart():
    floor, later = FloorState(), START + 3_600_000
    floor.add_report(report(START, [summary([6, 6])]), later)
    floor.add_alert(alert(status="ended"))
    floor.add_report(report(later, [summary([1, 2, 3], visit=later)]), later)
    assert views(floor).gambler("g-1", None)["visit"]["dice"]["faces"] == [1, 2, 3]
    assert views(floor).gambler("g-1", format_time(START))["visit"]["dice"]["faces"] == [6, 6]
