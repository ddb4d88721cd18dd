from dataclasses import dataclass, field

import pytest
from aiohttp.test_utils import TestClient, TestServer

from dicewatch.events.activity import FloorReport
from dicewatch.events.messages import Alert, ModelVersion, Segment, encode
from dicewatch.settings import Settings
from dicewatch.stream.monitoring.metrics import Metrics
from dicewatch.web import api
from dicewatch.web.access import Access
from dicewatch.web.listener import Listener
from dicewatch.web.server import application

TOPICS = {Alert: "alerts", Segment: "segments", ModelVersion: "models", FloorReport: "floor"}


@dataclass
class GivenStatus:
    metrics: Metrics = field(default_factory=Metrics)
    faults: list = field(default_factory=list)
    waits: list = field(default_factory=list)

    def problems(self):
        return self.faults

    def unready(self):
        return self.waits


class Console:
    """The real application, told of the floor by the test. On loopback, whatever the settings say."""

    def __init__(self, settings):
        self.status, self.listener = GivenStatus(), Listener(settings)
        self.client = TestClient(
            TestServer(application(settings, self.status, Access(settings), self.listener))
        )

    @property
    def url(self):
        return str(self.client.make_url("/"))

    async def hear(self, *messages):
        await self.listener.take([(TOPICS[type(message)], encode(message)) for message in messages])

    async def ask(self, name, **query):
        response = await self.client.get(f"/api/{name}", params=query)
        assert response.status == 200
        return await response.json()


@pytest.fixture
def status():
    return GivenStatus()


@pytest.fixture
async def start_console(monkeypatch):
    monkeypatch.setattr(api, "_SHARED_SECONDS", 0)
    started = []

    async def start(**settings):
        started.append(console := Console(Settings(_env_file=None, **settings)))
        await console.client.start_server()
        return console

    yield start
    for console in started:
        await console.client.close()


@pytest.fixture
async def console(start_console):
    return await start_console()
