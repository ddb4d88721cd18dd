"""The real server on Apache Kafka, with no router or shard: the test writes what they would."""

import asyncio
import secrets
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

import numpy as np
from aiohttp import ClientSession, DummyCookieJar
from msgspec.structs import replace

from dicewatch.cases.people import PasswordHash
from dicewatch.events.activity import FloorReport
from dicewatch.events.columns import Events
from dicewatch.events.messages import Alert, ModelVersion, Segment, encode
from dicewatch.settings import Settings
from dicewatch.stream.control import now_ms
from dicewatch.stream.kafka.connection import client_options, connect
from dicewatch.stream.kafka.producing import Outgoing, Producer
from dicewatch.stream.monitoring.metrics import Metrics
from dicewatch.stream.router.keeping import Keeper
from dicewatch.stream.topics import owned_topics
from dicewatch.web.listener import Listener
from dicewatch.web.server import serve
from tests.support import samples

TOPICS = {Alert: "alerts", Segment: "segments", ModelVersion: "models", FloorReport: "floor"}
ALL_TOPICS = (*TOPICS.values(), "throws", "recent-throws", "evidence", "cases", "operators")
PASSWORD = "correct horse"
PATIENCE = 120
TONIGHT = now_ms() // 1000 * 1000 - 600_000
"""When the samples' visits begin."""


def alert(gambler="g-1", status="raised", revision=1, visit=TONIGHT, **changes):
    return samples.alert(gambler, status, revision, visit=visit, **changes)


def summary(faces, gambler="g-1", table="T1", visit=TONIGHT, **more):
    return samples.summary(faces, gambler, table, visit=visit, **more)


def segment(gambler="g-1", first=2, last=6, **more):
    times = [samples.format_time(TONIGHT + 1000 * roll) for roll in (0, first, last)]
    return replace(
        samples.segment(gambler, first, last, **more), visit_start=times[0], start=times[1], end=times[2]
    )


def report(summaries=(), sent=None, **rolls_by_table):
    return samples.report(sent or now_ms(), summaries, **rolls_by_table)


async def eventually(question, expected):
    async with asyncio.timeout(PATIENCE):
        while await question() != expected:  # noqa: ASYNC110
            await asyncio.sleep(0.05)


@dataclass
class GivenStatus:
    metrics: Metrics = field(default_factory=Metrics)
    faults: list = field(default_factory=list)
    waits: list = field(default_factory=list)
    told: list = field(default_factory=list)
    behind: float = 0

    def problems(self):
        return self.faults

    def unready(self):
        return self.waits

    def notices(self):
        return self.told

    def waiting_seconds(self):
        return self.behind

    def runs_first_router(self):
        return False


class Console(AsyncExitStack):
    """One instance."""

    async def start(self, settings, wait=True):
        self.status, self.listener = GivenStatus(), Listener(settings)
        self.url = await self.enter_async_context(serve(settings, self.status, self.listener)) + "/"
        self.client = await self.enter_async_context(ClientSession(self.url, cookie_jar=DummyCookieJar()))
        archive = self.listener.archive
        self.replicas = [
            self.listener.people.replica,
            self.listener.reports,
            archive.alerts,
            archive.blocks,
            archive.paths,
        ]
        async with asyncio.timeout(PATIENCE):
            for replica in self.replicas if wait else ():
                await replica.complete()
        return self

    async def status_of(self, path, **headers):
        async with self.client.get(path, headers=headers) as response:
            return response.status

    async def ask(self, name, **query):
        async with self.client.get(f"api/{name}", params=query) as response:
            assert response.status == 200, await response.text()
            return await (response.json() if response.content_type == "application/json" else response.text())

    async def act(self, alert_id, action, headers=None, **more):
        """The status and the answer."""
        wish = {"alert": alert_id, "action": action} | more
        async with self.client.post("api/cases", json=wish, headers=headers) as response:
            return response.status, await response.json()

    async def sign_in(self, headers=None, **form):
        """The status, and the headers that carry the session."""
        async with self.client.post("sign-in", data=form, headers=headers, allow_redirects=False) as response:
            cookie = response.cookies.get("dicewatch")
            return response.status, {"Cookie": f"dicewatch={cookie.value}"} if cookie else {}

    async def add_operator(self, name, role="operator"):
        await self.listener.people.add(name, role, PasswordHash.of(PASSWORD))


class Site(AsyncExitStack):
    """One deployment's topics, and its consoles."""

    def __init__(self, bootstrap):
        super().__init__()
        self.given = {"bootstrap_servers": bootstrap, "app_id": f"app-{secrets.token_hex(4)}", "shards": 1}
        self.settings = Settings(_env_file=None, **self.given)
        self.consoles, self._keeper, self._offset = [], Keeper(self.settings, 0), 0

    async def create(self, names=ALL_TOPICS, spare_partitions=0):
        topics = [
            topic for topic in owned_topics(self.settings) if topic.name in map(self.settings.topic, names)
        ]
        async with connect(self.settings) as broker, asyncio.timeout(PATIENCE):
            await asyncio.gather(
                *(broker.create_topic(it.name, it.partitions + spare_partitions, it.config) for it in topics)
            )
            while len(await broker.topics([topic.name for topic in topics])) < len(topics):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        self._producer = await self.enter_async_context(Producer(client_options(self.settings)))
        return self

    async def start(self, wait=True, **settings):
        console = await self.enter_async_context(Console())
        await console.start(Settings(_env_file=None, **{"http_port": 0} | self.given | settings), wait)
        self.consoles.append(console)
        return console

    async def stop(self, console):
        self.consoles.remove(console)
        await console.aclose()

    async def hear(self, *messages):
        topic = self.settings.topic
        await self.send(
            [
                Outgoing(topic(TOPICS[type(it)]), 0, getattr(it, "gambler_id", "").encode(), encode(it))
                for it in messages
            ]
        )

    async def keep(self, rows, in_a_lot=False):
        """Rows are (gambler, table, faces counted from 1, time). Their seq and offset count up."""
        made = Events.of_rows(
            [(who, table, [face - 1 for face in faces], time) for who, table, faces, time in rows]
        )
        numbers = np.arange(self._offset, self._offset + len(rows))
        self._offset += len(rows)
        events = Events(made.gamblers, made.tables, made.faces, made.times, numbers + 1, numbers + (2 << 48))
        records = self._keeper.keep(events, now_ms())
        await self.send(records + (self._keeper.flush_if_due(2**50) if in_a_lot else []))

    async def send(self, records):
        """Returns when every console has them."""
        ends = defaultdict(int)
        for record, offset in zip(records, await self._producer.send(records), strict=True):
            ends[record.topic.removeprefix(self.settings.topic(""))] = offset
        async with asyncio.timeout(PATIENCE):
            for replica in (replica for console in self.consoles for replica in console.replicas):
                for name in ends.keys() & replica.copies.keys():
                    await replica.taken(name, ends[name])

    async def age_out(self, name):
        """As retention would."""
        async with connect(self.settings) as broker:
            topic = self.settings.topic(name)
            await broker.delete_before(topic, 0, (await broker.bounds(topic, 0))[1])
