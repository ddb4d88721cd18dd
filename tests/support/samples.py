"""Made-up outputs, for the tests of what reads them."""

from msgspec.structs import replace

from dicewatch.events.activity import FloorReport, TableActivity, VisitSummary
from dicewatch.events.messages import Alert, ModelVersion, Segment, Span, Suspected, format_time

START = 1_798_906_800_000
HOSTILE_ID = '<img src=x onerror="document.title=1">/../\u202e\x1b[2J\r\n=1+1&id=#'


def alert(gambler="g-1", status="raised", revision=1, table="T1", visit=START, **changes):
    start, end = format_time(visit + 1000), format_time(visit + 9000)
    made = Alert(
        id=f"alert-{gambler}-{visit}",
        revision=revision,
        status=status,
        gambler_id=gambler,
        visit_start=format_time(visit),
        previous_alert_id=None,
        raised_at=end,
        raised_at_roll=9,
        start=start,
        end=end,
        table_ids=[table],
        face_counts=[1, 0, 0, 0, 0, 8],
        expected_counts=[1.5] * 6,
        spans=[Span(table, start, end)],
        evidence=15.0,
        threshold=13.8,
        carried_evidence=0.0,
        suspected=Suspected("weighted", [6]),
        recent_faces=[2, 1] + [6] * 8,
        summary="Dice weighted towards face 6 are suspected.",
    )
    return replace(made, **changes)


def segment(gambler="g-1", first=2, last=6, status="closed", table="T1"):
    times = [format_time(START + 1000 * roll) for roll in (first, last)]
    rolls = last - first + 1
    head = f"segment-{gambler}-{first}", status, gambler, [table], "loaded", format_time(START)
    return Segment(*head, first, last, *times, rolls, [0, 0, 0, 0, 0, rolls], 5.5, 1)


def summary(faces, gambler="g-1", table="T1", recent=32, visit=START, evidence=3.0):
    """After all of `faces`, one a second."""
    counts = [faces.count(face) for face in range(1, 7)]
    last_time = visit + 1000 * (len(faces) - 1)
    return VisitSummary(
        gambler, table, visit, last_time, len(faces), counts, bytes(faces[-recent:]), evidence, 13.8
    )


def report(sent=START, summaries=(), **rolls_by_table):
    tables = [TableActivity(table, rolls, sent, "g-1") for table, rolls in rolls_by_table.items()]
    return FloorReport(sent, tables, list(summaries))


def model(version, swap_in=0.05):
    return ModelVersion(
        status="refitted",
        version=version,
        created=format_time(START + 60_000 * version),
        states=["fair", "loaded"],
        start=[0.95, 0.05],
        transition=[[1 - swap_in, swap_in], [0.05, 0.95]],
        emission=[[1 / 6] * 6, [0.1] * 5 + [0.5]],
    )
