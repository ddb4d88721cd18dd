import pytest
from aiokafka import AIOKafkaProducer

from dicewatch.events.messages import encode
from tests.support.daemon import DICEWATCH, environment
from tests.support.kafka import TiedProcess


class Feed:
    """A deployment's alerts topic, written by the test and read by real `dicewatch forward` processes."""

    def __init__(self, deployment):
        self.create_topic = lambda: deployment.create("alerts", 2)
        self.settings = deployment.settings
        self.topic = deployment.topic("alerts")
        self.log = deployment.folder / "forward.log"
        self.processes = []

    @property
    def bootstrap(self):
        return self.settings["bootstrap_servers"]

    async def publish(self, *alerts, commit=True):
        """Bytes go as they are."""
        async with AIOKafkaProducer(
            bootstrap_servers=self.bootstrap, transactional_id=self.topic
        ) as producer:
            await producer.begin_transaction()
            for alert in alerts:
                value, key = (alert, "") if isinstance(alert, bytes) else (encode(alert), alert.gambler_id)
                await producer.send_and_wait(self.topic, value, key.encode())
            await (producer.commit_transaction() if commit else producer.abort_transaction())

    def forward(self, *flags, **settings):
        options = {"env": environment(self.settings | settings), "cwd": self.log.parent}
        self.processes.append(TiedProcess([*DICEWATCH, "forward", *flags], self.log, **options))
        return self.processes[-1]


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
