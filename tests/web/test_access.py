import asyncio
import time
from base64 import b64encode
from subprocess import PIPE, STDOUT

import pytest

from dicewatch.errors import DicewatchError
from dicewatch.settings import Settings
from dicewatch.stream.monitoring import connections
from dicewatch.web import access
from dicewatch.web.server import serve
from tests.support.daemon import DICEWATCH, Deployment, environment
from tests.support.kafka import free_port
from tests.web.consoles import PASSWORD, PATIENCE, TOPICS, GivenStatus, Site, alert, eventually

OPEN = ("metrics", "healthz", "readyz", "livez")
READS = ("status", "floor", "alerts", "handover", "models", "search", "alert", "cases", "evidence", "throws")
PRIVATE = (
    "",
    "static/main.js",
    *(f"api/{name}" for name in (*READS, "gambler", "table", "fairness", "unknown")),
)
TOKEN = "pässword"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


async def statuses(console, paths, **headers):
    return {await console.status_of(path, **headers) for path in paths}


@pytest.fixture
def away_from_loopback(monkeypatch):
    """As the rules go. The socket stays on loopback."""
    monkeypatch.setattr(access, "_is_loopback", lambda host: False)


async def test_health_and_readiness_say_why_not_while_the_process_is_alive(console):
    assert await statuses(console, OPEN) == {200}
    console.status.faults, console.status.waits = ["shard 1 is stuck"], ["restoring"]
    for path, expected in (
        ("healthz", (503, "shard 1 is stuck\n")),
        ("readyz", (503, "restoring\n")),
        ("livez", (200, "ok\n")),
    ):
        response = await console.client.get(path)
        assert (response.status, await response.text()) == expected


async def test_on_loopback_the_host_header_is_checked(site):
    console = await site.start(http_allowed_hosts="Dice.example")
    for host in ("localhost:8600", "LOCALHOST", "[::1]:8600", "dice.example:443"):
        assert await statuses(console, ["", "api/floor"], Host=host) == {200}
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example", "["):
        assert await statuses(console, ["", "api/floor"], Host=host) == {403}
        assert await statuses(console, OPEN, Host=host) == {200}


@pytest.mark.usefixtures("away_from_loopback")
async def test_away_from_loopback_the_console_is_off_until_somebody_can_sign_in(console):
    assert await statuses(console, PRIVATE, Authorization="Bearer ") == {403}
    assert (await console.sign_in(token=""))[0] == 403
    assert await statuses(console, OPEN) == {200}
    await console.add_operator("ana")
    assert await statuses(console, PRIVATE, Authorization="Bearer ") == {401}
    assert (await console.sign_in(token=""))[0] == 401


async def test_the_token_reads_and_no_more_also_without_the_new_topics(kafka):
    async with Site(kafka.bootstrap) as site:
        await site.create(TOPICS.values())
        console = await site.start(http_token=TOKEN)
        await site.hear(raised := alert())
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": "dicewatch=wröng"}):
            assert await statuses(console, PRIVATE, **headers) == {401}
        _, session = await console.sign_in(token=TOKEN)
        for headers in (BEARER, session):
            assert await statuses(console, ["", f"api/evidence?alert={raised.id}"], **headers) == {200}
            assert (await console.act(raised.id, "acknowledge", headers, user="ana"))[0] == 403
        await console.client.post("sign-out", headers=session)
        assert await console.status_of("api/floor", **session) == 401

        unguarded = await site.start()
        assert len((await unguarded.ask("status"))["missing_topics"]) == 5
        status, answer = await unguarded.act(raised.id, "acknowledge")
        assert (status, "cases is missing" in answer["error"]) == (503, True)


async def test_a_session_holds_on_every_instance_until_it_is_ended(site, monkeypatch):
    one, other = await site.start(http_token=TOKEN), await site.start(http_token=TOKEN)
    await site.hear(raised := alert())
    await one.add_operator("Ana")
    await one.add_operator("audit", "viewer")

    async def ends(session):
        await eventually(lambda: other.status_of("api/floor", **session), 401)

    _, ana = await one.sign_in(name="ana", password=PASSWORD)
    _, case = await other.act(raised.id, "acknowledge", ana, user="somebody else")
    assert case["taken_by"] == "Ana"
    basic = {"Authorization": "Basic " + b64encode(f"audit:{PASSWORD}".encode()).decode()}
    assert await other.status_of("api/floor", **basic) == 200
    assert (await other.act(raised.id, "note", basic, note="x"))[0] == 403

    _, viewer = await one.sign_in(token=TOKEN)
    with monkeypatch.context() as patch:
        patch.setattr(
            access,
            "time",
            type("Later", (), {"time": lambda: time.time() + 13 * 3600, "monotonic": time.monotonic}),
        )
        assert {await other.status_of("api/floor", **session) for session in (ana, viewer)} == {401}
    for session in (ana, viewer):
        assert await other.status_of("api/floor", **session) == 200
        await one.client.post("sign-out", headers=session)
    await asyncio.gather(ends(ana), ends(viewer))

    _, ana = await one.sign_in(name="ana", password=PASSWORD)
    await one.add_operator("ana")
    await ends(ana)


async def test_the_command_adds_and_removes_and_kafka_holds_no_password(site, console, kafka, tmp_path):
    deployment = Deployment(kafka.bootstrap, tmp_path, app_id=site.settings.app_id)
    deployment.app_id = site.settings.app_id

    async def command(*words, typed=""):
        process = await asyncio.create_subprocess_exec(
            *DICEWATCH,
            "operators",
            *words,
            env=environment(deployment.settings),
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
        )
        return (await process.communicate(typed.encode()))[0].decode()

    assert "10 to 256 characters" in await command("add", "ana", typed="short\n")
    assert await command("add", "ana", typed=f"{PASSWORD}\r\n") == "ana is an operator.\n"
    status, session = await console.sign_in(name="ana", password=PASSWORD)
    assert status == 303
    stored = b"".join(record.key() + record.value() for record in deployment.records("operators"))
    assert PASSWORD.encode() not in stored
    assert session["Cookie"].rpartition(".")[2].encode() not in stored
    assert "is removed" in await command("remove", "ANA")
    assert await console.status_of("api/floor", **session) == await console.status_of("api/floor") == 401


async def test_attempts_are_limited(site):
    console = await site.start(http_token=TOKEN)
    await console.add_operator("ana")
    await console.add_operator("bo")
    tries = await asyncio.gather(*(console.sign_in(name="ana", password="wrong") for _ in range(7)))
    assert sorted(status for status, _ in tries) == [401] * 5 + [429] * 2
    assert (await console.sign_in(name="ANA", password=PASSWORD))[0] == 429
    assert (await console.sign_in(name="bo", password=PASSWORD))[0] == 303

    assert {await console.status_of("api/floor", Authorization="Bearer outdated") for _ in range(20)} == {401}
    assert await console.status_of("api/floor", **BEARER) == 200
    assert [await console.status_of("api/floor", Authorization=f"Bearer {n}") for n in range(10)][-2:] == [
        401,
        429,
    ]


async def test_a_name_is_believed_only_from_a_trusted_proxy(site):
    behind = await site.start(http_user_header="X-Forwarded-User")
    direct = await site.start(http_user_header="X-Forwarded-User", http_trusted_proxies="192.0.2.0/24")
    await site.hear(raised := alert())
    await behind.listener.people.add("audit", "viewer", None)
    ana = {"X-Forwarded-User": "ana@casino.example"}
    assert (await behind.act(raised.id, "acknowledge", ana))[1]["taken_by"] == "ana@casino.example"
    assert (await behind.act(raised.id, "acknowledge", {"X-Forwarded-User": "audit"}))[0] == 403
    assert await behind.status_of("api/floor") == await direct.status_of("api/floor", **ana) == 401


async def test_another_sites_page_cannot_write(site, console):
    await site.hear(raised := alert())
    for headers in ({"Origin": "http://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert (await console.act(raised.id, "acknowledge", headers))[0] == 403
        assert (await console.sign_in(headers, token="x"))[0] == 403
    plain = await console.client.post(
        "api/cases", data=f'{{"alert": "{raised.id}", "action": "acknowledge"}}'
    )
    assert plain.status == 415
    assert not (await console.ask("cases", alert=raised.id))["actions"]
    assert (await console.act(raised.id, "acknowledge", {"Origin": console.url.rstrip("/")}))[0] == 200


async def test_idle_connections_make_room_and_time_out(site, monkeypatch):
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 8)
    monkeypatch.setattr(connections, "IDLE_SECONDS", 2)
    console = await site.start(wait=False)
    idle = [
        await asyncio.open_connection("127.0.0.1", int(console.url.split(":")[2][:-1])) for _ in range(30)
    ]
    assert await console.status_of("healthz") == 200
    assert sum(not reader.at_eof() for reader, _ in idle) <= 8
    async with asyncio.timeout(PATIENCE):
        for reader, writer in idle:
            assert await reader.read() == b""
            writer.close()


async def test_a_taken_port_is_named():
    settings = Settings(_env_file=None, http_port=0, bootstrap_servers=f"127.0.0.1:{free_port()}")
    async with serve(settings, GivenStatus()) as url:
        settings.http_port = int(url.rpartition(":")[2])
        with pytest.raises(DicewatchError, match="DICEWATCH_HTTP_PORT"):
            async with serve(settings, GivenStatus()):
                pass
