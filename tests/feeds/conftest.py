import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from aiokafka import AIOKafkaProducer

from dicewatch.events.messages import encode
from dicewatch.feeds.forwarder import forward
from dicewatch.feeds.receiver import ForwardMetrics
from dicewatch.settings import Settings
from tests.support.daemon import DICEWATCH, environment
from tests.support.kafka import TiedProcess, free_port


class Feed:
    """A deployment's alerts topic, written by the test and read by real `dicewatch forward` processes."""

    def __init__(self, deployment):
        self.create_topic = lambda partitions=2: deployment.create("alerts", partitions)
        self.settings = deployment.settings
        self.topic = deployment.topic("alerts")
        self.log = deployment.folder / "forward.log"
        self.processes = []

    @property
    def bootstrap(self):
        return self.settings["bootstrap_servers"]

    async def publish(self, *alerts, commit=True, written_ms=None):
        """Bytes go as they are."""
        async with AIOKafkaProducer(
            bootstrap_servers=self.bootstrap, transactional_id=self.topic
        ) as producer:
            await producer.begin_transaction()
            for alert in alerts:
                value, key = (alert, "") if isinstance(alert, bytes) else (encode(alert), alert.gambler_id)
                await producer.send_and_wait(self.topic, value, key.encode(), timestamp_ms=written_ms)
            await (producer.commit_transaction() if commit else producer.abort_transaction())

    def forward(self, *flags, **settings):
        options = {"env": environment(self.settings | settings), "cwd": self.log.parent}
        self.processes.append(TiedProcess([*DICEWATCH, "forward", *flags], self.log, **options))
        return self.processes[-1]

    @asynccontextmanager
    async def forwarding(self, **settings):
        """In this process. Yields a function that reads a metric."""
        metrics = ForwardMetrics()
        task = asyncio.create_task(forward(Settings(_env_file=None, **self.settings | settings), metrics))
        try:
            yield lambda name, target: metrics.registry.get_sample_value(name, {"target": target})
        finally:
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled(), task.result()


class Inbox:
    """Gives each of `answers` once, and then `answer`. A body that holds `refuses` gets a 400."""

    def __init__(self):
        self.answers, self.answer = [], 204
        self.refuses = self.text = None
        self.attempts, self.accepted = [], []
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self.server = TestServer(app, port=free_port())
        self.url = f"http://127.0.0.1:{self.server.port}/hook/secret-path"

    async def _handle(self, request):
        attempt = {name.lower(): value for name, value in request.headers.items()}, await request.read()
        self.attempts.append(attempt)
        if self.refuses and self.refuses in attempt[1]:
            return web.Response(status=400, text=f"no such patron at {request.path}")
        status = self.answers.pop(0) if self.answers else self.answer
        if status < 300:
            self.accepted.append(attempt)
        return web.Response(status=status, text=self.text, headers={"Location": "/elsewhere"})

    def revisions(self, gambler="g-1"):
        alerts = [json.loads(body) for _, body in self.accepted]
        return [each["revision"] for each in alerts if each["gambler_id"] == gambler]


@pytest.fixture
async def inbox():
    made = Inbox()
    yield made
    await made.server.close()


@pytest.fixture
def feed_of():
    feeds = []
    yield lambda deployment: feeds.append(Feed(deployment)) or feeds[-1]
    for feed in feeds:
        for process in feed.processes:
            process.end()
            print(feed.log.read_text())


@pytest.fixture
def feed(feed_of, deployment):
    return feed_of(deployment)
