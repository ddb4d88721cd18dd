"""Against a real Alertmanager."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from dicewatch.feeds.forwarder import forward
from dicewatch.feeds.receiver import ForwardMetrics
from dicewatch.settings import Settings
from tests.support.daemon import Deployment
from tests.support.kafka import TiedProcess, free_port
from tests.support.programs import get_json, program, until
from tests.support.samples import HOSTILE_ID, alert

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


@asynccontextmanager
async def forwarding(feed, alertmanager):
    settings = Settings(_env_file=None, alertmanager_url=alertmanager.url, **feed.settings)
    task = asyncio.create_task(forward(settings, ForwardMetrics()))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


def time_left(notice):
    return datetime.fromisoformat(notice["endsAt"]) - datetime.now(UTC)


async def test_it_fires_is_sent_again_and_resolves(feed, alertmanager, monkeypatch):
    monkeypatch.setattr("dicewatch.feeds.alertmanager.RESEND_SECONDS", 0.3)
    feed.create_topic()
    ahead = alert("ahead", table=HOSTILE_ID, raised_at="2999-01-01T00:00:00.000Z")
    await feed.publish(alert("over"), alert("over", "ended", 2), alert(), ahead)
    async with forwarding(feed, alertmanager):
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


async def test_an_outage_of_kafka_resolves_nothing_and_is_ridden_out(
    start_cluster, feed_of, alertmanager, tmp_path, monkeypatch
):
    monkeypatch.setattr("dicewatch.feeds.alertmanager.RESEND_SECONDS", 0.3)
    cluster = start_cluster()
    feed = feed_of(Deployment(cluster.bootstrap, tmp_path))
    feed.create_topic()
    await feed.publish(alert())
    async with forwarding(feed, alertmanager):
        await alertmanager.firing("g-1")
        cluster.kill()
        alertmanager.process.end()
        alertmanager.start()
        await alertmanager.firing("g-1")
        await asyncio.to_thread(cluster.start)
        await feed.publish(alert(status="ended", revision=2), alert("next"))
        await alertmanager.firing("next")
