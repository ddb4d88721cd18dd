import random

import pytest

from dicewatch.offline.report.charts import strip
from dicewatch.offline.report.replay import OneGambler
from dicewatch.simulation.floor import OPENING_TIME
from dicewatch.simulation.real_floor import RealFloor
from tests.support.roll_files import NOON

DAY = 86_400_000


def throws(count, faces=range(1, 7), seed=0):
    chance = random.Random(seed)
    return [f"{chance.choice(faces)} {chance.choice(faces)}" for _ in range(count)]


def visits(*each):
    return [
        ("T", "ann", throw, NOON + DAY * day + 1000 * second)
        for day, visit in enumerate(each)
        for second, throw in enumerate(visit)
    ]


@pytest.mark.parametrize("chunk_bytes", [1 << 22, 300])
def test_the_curve_crosses_the_threshold_at_the_deciding_roll(scanned, monkeypatch, chunk_bytes):
    monkeypatch.setattr("dicewatch.offline.formats.source.CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr("dicewatch.offline.ordering.HELD_ROWS", 1)
    monkeypatch.setattr("dicewatch.offline.report.trace.WINDOW_ROLLS", 60)
    monkeypatch.setattr("dicewatch.offline.report.replay._HELD_THROWS", 120)
    visit = throws(200) + ["6 6"] * 12 + throws(200, seed=1)
    result = scanned(visits(throws(15) + ["6 6"] * 2, visit, throws(9)))
    [alert], [trace] = result.digest.alerts, result.survey.traces
    crossing = next(throw for throw in trace.throws if throw.evidence >= alert.threshold)
    assert (crossing.time, crossing.first_roll // 2) == (alert.raised_at, alert.raised_at_roll // 2)
    first = trace.throws[0].first_roll // 2
    assert first > 150
    assert [" ".join(map(str, throw.faces)) for throw in trace.throws] == visit[first : first + 30]
    assert trace.segments == result.digest.segments[:1]


def test_the_strip_marks_the_segments_and_the_deciding_roll_in_the_detectors_visits(scanned):
    result = scanned(visits(throws(9) + ["6 6"] * 4, ["6 6"] * 9 + throws(20, seed=2)))
    [alert], [trace] = result.digest.alerts, result.survey.traces
    dice = {
        (row.first.visit_start, roll): die
        for row in strip(trace)
        for roll, die in enumerate((die for throw in row.throws for die in throw.dice), row.first.first_roll)
    }
    assert len(dice) == 2 * (13 + 29)
    assert [place for place, die in dice.items() if die.deciding] == [
        (alert.visit_start, alert.raised_at_roll)
    ]
    segments = result.digest.segments
    assert len({segment.visit_start for segment in segments}) == 2
    assert {place for place, die in dice.items() if die.in_segment} == {
        (item.visit_start, roll) for item in segments for roll in range(item.first_roll, item.last_roll + 1)
    }


@pytest.mark.parametrize("faces", [(4, 5, 6), (1, 2, 3), (1, 3, 5)])
def test_the_crooked_stretch_is_the_one_that_stands_out(scanned, faces):
    result = scanned(visits(throws(100) + throws(30, faces) + throws(100, seed=1)))
    [trace] = result.survey.traces
    shown = [throw for row in strip(trace) for throw in row.throws]
    shaded = {number for number, throw in enumerate(shown, trace.throws[0].first_roll // 2) if throw.in_climb}
    assert len(shaded & set(range(100, 130))) >= 22
    assert len(shaded - set(range(100, 130))) <= 4
    assert not any(die.favoured for throw in shown for die in throw.dice if die.face not in faces)


def test_every_alert_of_a_real_floor_is_replayed_to_the_same_evidence(scanned):
    """The slider also throws under the misreading camera, so some of their throws are excused and cleared."""
    rows = [
        (throw.table_id, throw.gambler_id or "", " ".join(map(str, throw.faces)), throw.ts)
        for batch in RealFloor(seed=0, tables=8, machines=1).batches(seconds=2 * 86_400)
        for throw in batch.records(iso_times=False)
    ]
    hours = [(row[3] - OPENING_TIME) / 3_600_000 for row in rows]
    result = scanned(
        (table, "g-3" if table == "T1" and 4 < hour < 4.5 else gambler, *rest)
        for (table, gambler, *rest), hour in zip(rows, hours, strict=True)
        if not (table == "T6" and hour < 24)
    )
    alerts = {alert.id for alert in result.digest.alerts if not alert.withdrawn}
    assert sorted(trace.finding.id for trace in result.survey.traces) == sorted(alerts)
    assert {"g-3", "table:T1", "table:T8", "table:M1"} <= {r.finding.gambler_id for r in result.survey.traces}
    for trace in result.survey.traces:
        alert = trace.finding
        [deciding] = [throw for throw in trace.throws if throw.time == alert.raised_at]
        assert deciding.evidence >= alert.threshold
        assert deciding.first_roll + len(deciding.faces) - 1 == alert.raised_at_roll
        if alert.subject == "gambler":
            assert max(throw.evidence for throw in trace.throws) == pytest.approx(alert.evidence, abs=1e-3)


def test_a_subject_with_many_alerts_is_replayed_once(scanned, monkeypatch):
    fed, feed = [], OneGambler.feed
    monkeypatch.setattr(
        OneGambler, "feed", lambda self, events: fed.append(len(events)) or feed(self, events)
    )
    result = scanned(visits(*[throws(20) + ["6 6"] * 9] * 5))
    assert [len(trace.throws) for trace in result.survey.traces] == [29] * 5
    assert sum(fed) == 2 * 5 * 29  # once for the page, and once for `survey`
