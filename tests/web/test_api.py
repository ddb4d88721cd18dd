import asyncio
import csv
import io
import random
import re
from collections import Counter
from unittest.mock import Mock

from msgspec import to_builtins
from msgspec.structs import replace

from dicewatch.cases import database, replica, sealing
from dicewatch.events.messages import encode, format_time
from dicewatch.stream.kafka.producing import Outgoing
from tests.support.samples import HOSTILE_ID, model
from tests.web.consoles import TONIGHT, Site, alert, eventually, report, segment, summary

HOUR = 3_600_000


def names(alerts):
    return [each["gambler_id"] for each in alerts]


async def test_the_highest_revision_wins_and_an_unreadable_message_stops_nothing(site, console):
    topics = map(site.settings.topic, ("alerts", "floor", "cases", "throws", "segments"))
    await site.send([Outgoing(topic, 0, b"weak", b'{"sent": "\xff"}') for topic in topics])
    await site.hear(
        alert("weak"), alert("over", "ended", 3, evidence=99.0), alert("strong", "updated", 2, evidence=40.0)
    )
    await site.hear(
        alert("over", "updated", 2), alert("strong"), segment("weak"), segment("weak", status="open")
    )
    floor = await console.ask("floor")
    assert names(each["alert"] for each in floor["live_alerts"]) == ["strong", "weak"]
    assert names(floor["ended_alerts"]) == ["over"]
    assert names((await console.ask("alerts"))["alerts"]) == ["strong", "weak", "over"]
    assert [each["status"] for each in (await console.ask("gambler", id="weak"))["visit"]["segments"]] == [
        "closed"
    ]


async def test_history_filters_and_pages_as_a_plain_search_would(site, console):
    draw = random.Random(1)
    alerts = [
        alert(f"g{n % 7}", draw.choice(["raised", "ended"]), table=f"T{n % 3}", visit=TONIGHT - n // 2 * HOUR)
        for n in range(120)
    ]
    await site.hear(*alerts)
    await console.act(alerts[0].id, "close", outcome="unfounded")
    moment = format_time(TONIGHT - 20 * HOUR + 5000)
    questions = [
        ({}, lambda it: True),
        ({"table": "T1", "state": "ended"}, lambda it: it.table_ids == ["T1"] and it.status == "ended"),
        ({"gambler": "g3", "from": moment}, lambda it: it.gambler_id == "g3" and it.end >= moment),
        ({"from": moment, "to": moment}, lambda it: it.start <= moment <= it.end),
        ({"to": moment[:10]}, lambda it: it.start[:10] <= moment[:10]),
        ({"state": "closed"}, lambda it: it.gambler_id == "g0"),
        ({"state": "unfounded", "table": "T0"}, lambda it: (it.gambler_id, it.table_ids) == ("g0", ["T0"])),
        ({"id": alerts[9].id}, lambda it: it is alerts[9]),
    ]
    for query, matches in questions:
        expected = sorted(filter(matches, alerts), key=lambda it: (it.raised_at, it.id), reverse=True)
        found, page = [], {"next": ""}
        while page["next"] is not None:
            page = await console.ask("alerts", **query, limit=7, after=page["next"])
            found += page["alerts"]
            assert page["total"] == len(expected) > 0
        assert [each["id"] for each in found] == [each.id for each in expected]


async def test_a_bad_question_gets_its_reason(site, console):
    await site.hear(raised := alert())
    missing = ("gambler?id=x", "table?id=x", "evidence?alert=x", "no-such-path")
    bad = (
        "search",
        "evidence?format=x",
        "alerts?tabel=T1",
        "alerts?state=x",
        "alerts?from=soon",
        "alerts?limit=0",
    )
    for path, expected in (dict.fromkeys(missing, 404) | dict.fromkeys(bad, 400)).items():
        response = await console.client.get(f"api/{path}")
        assert (response.status, bool((await response.json())["error"])) == (expected, True), path
    for action, more in (("close", {}), ("close", {"outcome": "x"}), ("note", {"note": " "}), ("delete", {})):
        assert (await console.act(raised.id, action, **more))[0] == 400


async def test_operators_at_once_lose_nothing_and_every_instance_agrees(site):
    pair = [await site.start(), await site.start()]
    await site.hear(first := alert())
    answers = await asyncio.gather(
        *(pair[n % 2].act(first.id, "note", note=str(n), user=f"u{n}") for n in range(8))
    )
    assert all(str(n) in [it["note"] for it in case["actions"]] for n, (_, case) in enumerate(answers))
    await pair[0].act(first.id, "acknowledge", user="ana")
    await site.hear(second := alert(visit=TONIGHT + 1000), unseen := alert(visit=TONIGHT + 2000))
    assert (await pair[1].ask("status"))["untaken_alerts"] == 2
    _, closed = await pair[1].act(first.id, "close", outcome="confirmed", user="bo", latest_seen=second.id)
    assert (closed["alerts"], closed["state"], len(closed["actions"])) == (
        [first.id, second.id],
        "closed",
        10,
    )
    for console in (pair[0], await site.start()):
        await eventually(lambda console=console: console.ask("cases", alert=second.id), closed)
        assert [each["id"] for each in (await console.ask("alerts", state="untaken"))["alerts"]] == [
            unseen.id
        ]
    assert (await pair[0].ask("handover"))["cases"] == [closed]


async def test_topics_may_have_more_partitions_than_they_need(kafka):
    async with Site(kafka.bootstrap) as site:
        console = await (await site.create(spare_partitions=2)).start()
        await site.hear(raised := alert())
        assert (await console.act(raised.id, "acknowledge"))[0] == 200


async def test_a_withdrawn_alert_waits_for_nobody(site, console):
    await site.hear(alert(), alert(status="ended", revision=2))
    assert (await console.ask("status"))["untaken_alerts"] == 1
    await site.hear(alert(status="ended", revision=3, withdrawn="of-the-table"))
    assert (await console.ask("status"))["untaken_alerts"] == 0
    assert (await console.ask("alerts", state="withdrawn"))["total"] == 1


async def test_the_releases_alerts_are_in_history_and_only_its_live_ones_wait(site, console):
    added = ("subject", "throwers", "withdrawn", "spans_left_out")
    old = [
        {k: v for k, v in to_builtins(it).items() if k not in added}
        for it in (alert("a", "ended"), alert("b"))
    ]
    await site.send([Outgoing(site.settings.topic("alerts"), 0, b"", encode(each)) for each in old])
    assert (await console.ask("alerts", state="new"))["total"] == 2
    assert names((await console.ask("alerts", state="untaken"))["alerts"]) == ["b"]
    assert "2 1 6 6 6" in await console.ask("evidence", alert=old[0]["id"], format="txt")


async def test_search_finds_gamblers_and_tables_with_an_exact_match_first(site, console):
    seated = [summary([1], who, "Straße") for who in ("a-007", "007", "7")]
    await site.hear(report(seated, Straße=3), alert("0070"))
    await site.keep([("long gone", "T9", [1], TONIGHT - 500 * HOUR)])
    assert names((await console.ask("search", q="007"))["gamblers"]) == ["007", "0070", "a-007"]
    assert [each["table_id"] for each in (await console.ask("search", q="STRASSE"))["tables"]] == ["Straße"]
    assert names((await console.ask("search", q="long gone"))["gamblers"]) == ["long gone"]
    assert len((await console.ask("table", id="Straße"))["gamblers"]) == 3


async def test_a_pin_adds_to_the_history_and_names_the_live_model(site, console):
    await site.hear(model(1), model(2), replace(model(1), status="pinned", created=model(3).created))
    history = (await console.ask("models"))["history"]
    assert [(it["version"], it["status"]) for it in history] == [
        (1, "refitted"),
        (2, "refitted"),
        (1, "pinned"),
    ]
    assert (await console.ask("status"))["model_version"] == 1


async def test_an_id_stays_text_in_the_sheet_and_in_a_spreadsheet(site, console):
    who = "=" + HOSTILE_ID
    await site.hear(raised := alert(who, table="@T"), segment(who))
    await site.keep([(who, "@T", [2, 6], TONIGHT + 1000)])
    assert (await console.ask("evidence", alert=raised.id))["throws"][0]["gambler_id"] == who
    text = await console.ask("evidence", alert=raised.id, format="csv")
    assert list(csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""))) == [
        ["table_id", "gambler_id", "faces", "ts", "seq", "partition", "offset", "excused"],
        ["'@T", f"'{who}", "2 6", raised.start, "1", "2", "0", ""],
    ]
    response = await console.client.get("api/evidence", params={"alert": raised.id, "format": "txt"})
    sheet = await response.text()
    assert re.fullmatch(r'attachment; filename="[\w-]+\.txt"', response.headers["Content-Disposition"])
    assert sheet.replace("\n", "").isprintable()
    assert not re.search("^=", sheet, re.MULTILINE)
    for fact in (
        f"@T: {raised.start} to {raised.end}",
        raised.summary,
        "rolls 2 to 6",
        f"{raised.start}  2 6",
    ):
        assert fact in sheet


async def test_an_alerts_throws_outlast_the_others_and_go_with_the_alert(site, monkeypatch):
    monkeypatch.setattr(replica, "_SURVEY_SECONDS", 0.3)
    monkeypatch.setattr(sealing, "_SWEEP_SECONDS", 0)
    console = await site.start()
    rows = [(("g-1", "g-17", "table:T1")[n % 3], "T1", [1 + n % 6, 6], TONIGHT + 10 * n) for n in range(90)]
    await site.keep(rows[:60], in_a_lot=True)
    await site.keep(rows[60:])
    await site.hear(own := alert(), of_table := alert("table:T1", subject="table"))

    async def seqs(of, at=console):
        return [throw["seq"] for throw in (await at.ask("evidence", alert=of.id))["throws"]]

    assert await seqs(own) == list(range(1, 91, 3))
    await console.listener.archive.sealer.round()
    await site.keep([("g-1", "T2", [3], TONIGHT + 5000)], in_a_lot=True)
    assert await seqs(own) == [*range(1, 91, 3), 91]

    for topic in ("throws", "recent-throws"):
        await site.age_out(topic)
    await eventually(lambda: console.status_of("api/gambler?id=g-17"), 404)
    fresh = await site.start()
    assert await asyncio.gather(seqs(own, fresh), seqs(of_table, fresh)) == [
        [*range(1, 91, 3)],
        [*range(1, 91)],
    ]

    await site.age_out("alerts")
    await eventually(lambda: console.status_of(f"api/alert?id={own.id}"), 404)
    await console.listener.archive.sealer.round()
    await eventually(fresh.listener.archive.throws.seal_times, {})


async def test_fairness_counts_one_tables_throws_in_the_period_also_where_nothing_is_writable(
    site, monkeypatch
):
    monkeypatch.setattr(database.tempfile, "gettempdir", Mock(side_effect=FileNotFoundError))
    console = await site.start()
    draw = random.Random(2)
    faces = [[draw.choice([1, 3, 5]), draw.choice([2, 4, 6])] for _ in range(600)]
    await site.keep([("g", f"T{n % 2}", throw, TONIGHT + n) for n, throw in enumerate(faces)], in_a_lot=True)
    period = {"from": format_time(TONIGHT + 100), "to": format_time(TONIGHT + 500)}
    found = (await console.ask("fairness", table="T0", **period))["fairness"]
    totals = Counter(map(sum, faces[100:501:2]))
    assert (found["throws"], found["verdict"]) == (201, "uneven")
    assert found["comparisons"][1]["seen"] == [totals[total] for total in range(2, 13)]


async def test_past_its_room_an_instance_drops_the_oldest_throws_and_says_so(site):
    console = await site.start(console_megabytes=16)
    for part in range(5):
        await site.keep([(f"{part}-{n:0200}", "T1", [1], TONIGHT) for n in range(10_000)])
    assert (await console.ask("status"))["out_of_room"]
    assert [(await console.ask("throws", gambler=f"{part}-{9999:0200}"))["total"] for part in (0, 4)] == [
        0,
        1,
    ]
