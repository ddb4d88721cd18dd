"""Against a real Alertmanager."""

import asyncio
import json
import time
from datetime import UTC, datetime, timedelta
from email.utils import formatdate
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from dicewatch.events.messages import Thrower
from dicewatch.stream.control import now_ms
from tests.feeds.tonight import DAY, NOW, alert
from tests.support.daemon import Deployment
from tests.support.kafka import TiedProcess, free_port
from tests.support.programs import get_json, program, until
from tests.support.samples import HOSTILE_ID

CONFIG = Path(__file__).parents[2] / "deploy/prometheus/alertmanager.yml"


class Alertmanager:
    def __init__(self, folder):
        self.url = f"http://127.0.0.1:{free_port()}"
        self._log = folder / "alertmanager.log"
        self._command = [
            program("prometheus-alertmanager", "alertmanager"),
            f"--config.file={CONFIG}",
            f"--storage.path={folder / 'alertmanager'}",
            f"--web.listen-address={self.url.removeprefix('http://')}",
            "--cluster.listen-address=",
        ]
        self.start()

    def start(self):
        self.process = TiedProcess(self._command, self._log)

    async def firing(self, *gamblers):
        """Waits until these, and only these, fire."""

        async def match():
            alerts = await get_json(f"{self.url}/api/v2/alerts")
            by_gambler = {each["labels"]["gambler_id"]: each for each in alerts}
            return len(alerts) == len(gamblers) and set(by_gambler) == set(gamblers) and [by_gambler]

        return (await until(match))[0]


@pytest.fixture
def alertmanager(tmp_path):
    made = Alertmanager(tmp_path)
    yield made
    made.process.end()


def time_left(notice):
    return datetime.fromisoformat(notice["endsAt"]) - datetime.now(UTC)


async def test_it_fires_is_sent_again_and_resolves(feed, alertmanager, monkeypatch):
    monkeypatch.setattr("dicewatch.feeds.alertmanager.RESEND_SECONDS", 0.3)
    feed.create_topic()
    ahead = alert("ahead", table=HOSTILE_ID, raised_at="2999-01-01T00:00:00.000Z")
    await feed.publish(alert("over"), alert("over", "ended", 2), alert(), ahead)
    async with feed.forwarding(alertmanager_url=alertmanager.url):
        firing = await alertmanager.firing("g-1", "ahead")
        assert firing["g-1"]["receivers"] == [{"name": "surveillance"}]
        assert firing["g-1"]["annotations"]["video"] == f"T1: {alert().start} to {alert().end}"
        assert firing["ahead"]["annotations"]["video"].isprintable()

        await feed.publish(alert(status="updated", revision=2, table="T2", evidence=30.0), alert("next"))
        alertmanager.process.end()
        alertmanager.start()
        await alertmanager.firing("g-1", "ahead", "next")
        await feed.publish(alert("ahead", "ended", 2, raised_at=ahead.raised_at), alert("next", "ended", 2))
        assert (await alertmanager.firing("g-1"))["g-1"]["annotations"]["evidence"] == "30.0"


async def test_what_happened_while_the_forwarder_was_dead_is_told(feed, alertmanager):
    feed.create_topic()
    first = feed.forward(alertmanager_url=alertmanager.url)
    await feed.publish(alert("stays"), alert("leaves"))
    await alertmanager.firing("stays", "leaves")
    await feed.publish(alert("later"))  # once this is told, the first two are committed
    await alertmanager.firing("stays", "leaves", "later")
    first.end()

    await feed.publish(alert("leaves", "ended", 2), alert("brief"), alert("brief", "ended", 2))
    feed.forward(alertmanager_url=alertmanager.url)
    firing = await alertmanager.firing("stays", "later", "brief")
    assert time_left(firing["brief"]) < timedelta(minutes=2) < time_left(firing["stays"])


@pytest.mark.parametrize("skew_ms", [20, 7_200_000, -7_200_000])
async def test_it_fires_and_resolves_whatever_the_forwarders_clock(feed, alertmanager, monkeypatch, skew_ms):
    monkeypatch.setattr("dicewatch.feeds.posting.now_ms", lambda: now_ms() + skew_ms)
    monkeypatch.setattr("dicewatch.feeds.alertmanager.RESEND_SECONDS", 1000)
    feed.create_topic()
    await feed.publish(alert(), alert("stays"))
    async with feed.forwarding(alertmanager_url=alertmanager.url):
        await alertmanager.firing("g-1", "stays")
        await feed.publish(alert(status="ended", revision=2))
        await alertmanager.firing("stays")


async def test_a_table_fires_and_what_it_explains_is_withdrawn_without_a_page(feed, alertmanager):
    feed.create_topic(partitions=1)
    await feed.publish(alert("live"), alert("left"))
    settings = {"alertmanager_url": alertmanager.url, "console_url": "https://dice.example/"}
    async with feed.forwarding(**settings):
        await alertmanager.firing("live", "left")
        await feed.publish(alert("left", "ended", 2))
        await alertmanager.firing("live")
    table = alert("table:T1", subject="table", throwers=[Thrower("live", 40), Thrower(None, 8)])
    withdrawals = [alert(who, "ended", 3, withdrawn=table.id) for who in ("live", "left", "unseen")]
    await feed.publish(alert("unseen"), *withdrawals, table)
    async with feed.forwarding(**settings):
        notice = (await alertmanager.firing("table:T1"))["table:T1"]
    assert notice["receivers"] == [{"name": "surveillance"}]
    assert notice["annotations"]["title"] == "Table T1"
    assert notice["annotations"]["throwers"] == "live (40 rolls), unrated (8 rolls)"
    assert notice["generatorURL"] == f"https://dice.example/#/alert?id=alert-table%3AT1-{NOW}"


async def test_history_pages_nobody_until_it_reaches_recent_rolls(feed, alertmanager):
    feed.create_topic(partitions=1)
    await feed.publish(alert("for-days", visit=NOW - 3 * DAY), written_ms=NOW - 3 * DAY)
    async with feed.forwarding(alertmanager_url=alertmanager.url) as metric:
        await alertmanager.firing("for-days")
        old = {"visit": NOW - 2 * DAY}
        await feed.publish(
            alert("old", **old), alert("over", **old), alert("over", "ended", 2, **old), alert()
        )
        await alertmanager.firing("for-days", "g-1")
        assert metric("dicewatch_forward_too_old_total", "alertmanager") == 2
        await feed.publish(alert("old", "updated", 2, end=alert().end, **old))
        await alertmanager.firing("for-days", "g-1", "old")


async def test_behind_a_gateway_that_refuses_one_alert_and_runs_fast(feed, alertmanager, monkeypatch, caplog):
    monkeypatch.setattr("dicewatch.feeds.alertmanager.RESEND_SECONDS", 0.3)
    refused = [b"odd-one"]

    async def gateway(request):
        body, ahead = await request.read(), {"Date": formatdate(time.time() + 2, usegmt=True)}
        if any(word in body for word in refused):
            return web.Response(status=403, text="blocked by rule 7", headers=ahead)
        async with aiohttp.request("POST", alertmanager.url + request.path, json=json.loads(body)) as answer:
            return web.Response(status=answer.status, headers=ahead)

    app = web.Application()
    app.router.add_post("/api/v2/alerts", gateway)
    feed.create_topic()
    await alertmanager.firing()
    await feed.publish(alert(), alert("odd-one"), alert("g-2"))
    async with (
        TestServer(app) as server,
        feed.forwarding(alertmanager_url=str(server.make_url(""))) as metric,
    ):
        await alertmanager.firing("g-1", "g-2")
        await feed.publish(alert(status="ended", revision=2))
        await alertmanager.firing("g-2")
        assert metric("dicewatch_forward_held_messages", "alertmanager") >= 1
        named = {(record.alert, record.reply) for record in caplog.records if hasattr(record, "alert")}
        assert named == {(alert("odd-one").id, "blocked by rule 7")}
        refused.clear()
        await alertmanager.firing("g-2", "odd-one")


async def test_an_outage_of_kafka_resolves_nothing_and_is_ridden_out(
    start_cluster, feed_of, alertmanager, tmp_path, monkeypatch
):
    monkeypatch.setattr("dicewatch.feeds.alertmanager.RESEND_SECONDS", 0.3)
    cluster = start_cluster()
    feed = feed_of(Deployment(cluster.bootstrap, tmp_path))
    feed.create_topic()
    await feed.publish(alert())
    async with feed.forwarding(alertmanager_url=alertmanager.url):
        await alertmanager.firing("g-1")
        cluster.kill()
        alertmanager.process.end()
        alertmanager.start()
        await alertmanager.firing("g-1")
        await asyncio.to_thread(cluster.start)
        await feed.publish(alert(status="ended", revision=2), alert("next"))
        await alertmanager.firing("next")
