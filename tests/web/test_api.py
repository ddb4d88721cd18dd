import re

import pytest
from msgspec.structs import replace

from dicewatch.errors import DicewatchError
from dicewatch.settings import Settings
from dicewatch.stream.control import now_ms
from dicewatch.web.server import serve
from tests.support.kafka import free_port
from tests.support.samples import HOSTILE_ID, alert, model, report, segment, summary

OPEN = ("/metrics", "/healthz", "/readyz")
TOKEN = "pässword"


def private_paths(console):
    paths = {route.resource.canonical for route in console.client.app.router.routes()}
    return sorted(paths - {*OPEN, "/sign-in", "/static/{name}"})


async def statuses(console, paths, **headers):
    return {(await console.client.get(path, headers=headers)).status for path in paths}


async def test_health_and_readiness_say_why_not(console):
    assert await statuses(console, OPEN) == {200}
    console.status.faults, console.status.waits = ["shard 1 is stuck"], ["restoring"]
    for path, reason in (("/healthz", "shard 1 is stuck\n"), ("/readyz", "restoring\n")):
        response = await console.client.get(path)
        assert (response.status, await response.text()) == (503, reason)


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("localhost:8600", 200),
        ("LOCALHOST", 200),
        ("[::1]:8600", 200),
        ("dice.example:443", 200),
        ("other.example", 403),
        ("localhost.other.example", 403),
        ("127.0.0.1.other.example", 403),
        ("[", 403),
    ],
)
async def test_on_loopback_the_host_header_is_checked(start_console, host, expected):
    console = await start_console(http_allowed_hosts="Dice.example")
    assert await statuses(console, ["/", "/api/floor"], Host=host) == {expected}
    assert await statuses(console, OPEN, Host=host) == {200}


async def test_away_from_loopback_the_console_is_off_without_a_token(start_console):
    console = await start_console(http_host="0.0.0.0")
    assert await statuses(console, private_paths(console), Authorization="Bearer ") == {403}
    assert (await console.client.post("/sign-in", data={"token": ""})).status == 403
    assert await statuses(console, OPEN) == {200}


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1"])
async def test_a_token_that_is_set_is_needed(start_console, host):
    console = await start_console(http_host=host, http_token=TOKEN)
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": "dicewatch=wröng"}):
        assert await statuses(console, private_paths(console), **headers) == {401}
    assert await statuses(console, ["/", "/api/floor"], Authorization=f"Bearer {TOKEN}") == {200}
    assert await statuses(console, OPEN) == {200}


async def test_a_taken_port_is_named(status):
    settings = Settings(_env_file=None, http_port=0, bootstrap_servers=f"127.0.0.1:{free_port()}")
    async with serve(settings, status) as url:
        settings.http_port = int(url.rpartition(":")[2])
        with pytest.raises(DicewatchError, match="DICEWATCH_HTTP_PORT"):
            async with serve(settings, status):
                pass


async def test_alerts_come_strongest_first_and_an_unreadable_message_stops_nothing(console):
    await console.listener.take([("alerts", b"{"), ("floor", b'{"sent": "\xff"}')])
    await console.hear(alert("weak"), alert("over", "ended", evidence=99.0), alert("strong", evidence=40.0))
    floor = await console.ask("floor")
    assert [each["alert"]["gambler_id"] for each in floor["live_alerts"]] == ["strong", "weak"]
    assert [each["gambler_id"] for each in floor["ended_alerts"]] == ["over"]
    assert [each["gambler_id"] for each in (await console.ask("alerts"))["alerts"]] == [
        "strong",
        "weak",
        "over",
    ]


async def test_tables_do_not_go_quiet_because_kafka_is_away(console):
    long_ago = now_ms() - 600_000
    await console.hear(report(long_ago, T1=2))
    assert (await console.ask("floor"))["tables"][0]["quiet"]
    console.listener.heard = long_ago
    assert not (await console.ask("floor"))["tables"][0]["quiet"]
    assert not (await console.ask("status"))["kafka_connected"]


async def test_search_finds_gamblers_and_tables_with_an_exact_match_first(console):
    seated = [summary([1], who, "Straße") for who in ("a-007", "007", "7")]
    await console.hear(report(summaries=seated, Straße=3), alert("0070"), model(1))
    assert [each["gambler_id"] for each in (await console.ask("search", q="007"))["gamblers"]] == [
        "007",
        "0070",
        "a-007",
    ]
    assert [each["table_id"] for each in (await console.ask("search", q="STRASSE"))["tables"]] == ["Straße"]
    assert len((await console.ask("table", id="Straße"))["gamblers"]) == 3


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("gambler?id=x", 404),
        ("table?id=x", 404),
        ("evidence?alert=x", 404),
        ("no-such-path", 404),
        ("search", 400),
        ("evidence?format=x", 400),
    ],
)
async def test_a_bad_question_gets_its_reason(console, path, expected):
    response = await console.client.get(f"/api/{path}")
    assert response.status == expected
    assert (await response.json())["error"]


async def test_a_pin_adds_to_the_history_and_names_the_live_model(console):
    pinned = replace(model(1), status="pinned", created=model(3).created)
    await console.hear(model(1), model(2), pinned)
    history = (await console.ask("models"))["history"]
    assert [(each["version"], each["status"]) for each in history] == [
        (1, "refitted"),
        (2, "refitted"),
        (1, "pinned"),
    ]
    assert (await console.ask("status"))["model_version"] == 1


async def test_the_evidence_is_whole_and_an_id_stays_text_in_it(console):
    raised = alert(HOSTILE_ID, table=HOSTILE_ID)
    await console.hear(raised, segment(HOSTILE_ID), report(summaries=[summary([2, 1, 6, 6], HOSTILE_ID)]))
    evidence = await console.ask("evidence", alert=raised.id)
    assert evidence["alert"]["gambler_id"] == HOSTILE_ID
    assert evidence["visit"]["dice"]["faces"] == [2, 1, 6, 6]

    response = await console.client.get("/api/evidence", params={"alert": raised.id, "format": "txt"})
    sheet = await response.text()
    assert re.fullmatch(r'attachment; filename="[\w-]+\.txt"', response.headers["Content-Disposition"])
    assert sheet.replace("\n", "").isprintable()
    assert not re.search("^=", sheet, re.MULTILINE)
    for fact in (
        f"{raised.start} to {raised.end}  table <img",
        raised.summary,
        "rolls 2 to 6",
        "0:  2 1 6 6",
    ):
        assert fact in sheet
