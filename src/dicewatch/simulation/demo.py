"""The demo's stage: a broker inside this process, and a floor that plays on it."""

import asyncio
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from confluent_kafka import Producer

from dicewatch.events.messages import Alert, Finding
from dicewatch.options.detection import DetectionOptions
from dicewatch.printable import printable
from dicewatch.settings import Settings
from dicewatch.simulation.plots import PLOTS, Schedule, Switch, weighted
from dicewatch.simulation.real_floor import RealFloor
from dicewatch.simulation.sending import send_live
from dicewatch.stream.kafka.follow import follow
from dicewatch.stream.topics import owned_topics
from dicewatch.wording import alert_words

SPEED = 300
STORY = (
    f"The floor plays {SPEED} times as fast as a real one. At T1 the camera reads 2 as 3 for a while. "
    "At T2 g-1 throws a 1-3-5 die with a 2-4-6 die, and at T3 g-2 has loaded sixes. Everybody else is honest."
)

_MOST_OF_THE_DAY = Schedule(first_hour=0, hours=16, every_days=1)
_PLOTS = (
    PLOTS["misread"]._replace(when=Schedule(first_hour=1, hours=8, every_days=1)),
    PLOTS["pair"]._replace(when=_MOST_OF_THE_DAY),
    Switch("loaded-six", (weighted(6, 0.5),) * 2, when=_MOST_OF_THE_DAY),
)

# The embedded broker gives every topic four partitions.
FIXED_SETTINGS: dict[str, object] = {
    "shards": 3,
    "routers": 1,
    "fields": {},
    "security_protocol": "PLAINTEXT",
    **dict.fromkeys(("ssl_cafile", "ssl_certfile", "sasl_username", "sasl_password")),
}
DEFAULT_SETTINGS = {
    "visit_gap": DetectionOptions.visit_gap / SPEED,
    "refit_interval": 5,
    "quiet_table": 10,
    "log_level": "warning",
    "log_format": "text",
}


@contextmanager
def embedded_broker(settings: Settings) -> Iterator[str]:
    """librdkafka's in-process cluster. It keeps little and promises nothing. Yields its address."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0, "logger": logging.getLogger(__name__)})
    # It has no admin API: a topic appears when it is first asked about.
    for topic in (settings.rolls_topic, *(topic.name for topic in owned_topics(settings))):
        (broker,) = host.list_topics(topic, timeout=10).brokers.values()
    yield f"{broker.host}:{broker.port}"


def demo_floor(seed: int) -> RealFloor:
    """Its tables are quiet, so that the dice soon come round to a cheat again."""
    return RealFloor(seed, tables=7, machines=1, plots=_PLOTS, players=(3, 5))


async def play(settings: Settings, seed: int, seconds: float | None, show: Callable[[str], None]) -> None:
    """Roll, and show a line for each segment and alert message."""

    async def watch() -> None:
        decode = msgspec.json.Decoder(Finding).decode
        async for batch in follow(settings, {"segments": 2**62, "alerts": 2**62}):
            for _, value in batch:
                show(printable(_line(decode(value))))

    watching = asyncio.create_task(watch())
    try:
        await send_live(demo_floor(seed).batches(seconds=SPEED * (seconds or math.inf)), settings, SPEED)
    finally:
        watching.cancel()
        await asyncio.wait([watching])


def _line(finding: Finding) -> str:
    where = f"{finding.status:<7} {finding.gambler_id:<8} at {','.join(finding.table_ids):<5}"
    if isinstance(finding, Alert):
        words = alert_words(finding)
        news = finding.summary if words.state == "live" else f"{words.state_note.capitalize()}."
        return f"{finding.end[11:19]}  ALERT   {where} {news}"
    rolls = f"rolls {finding.first_roll}-{finding.last_roll}"
    if finding.status == "open":
        return f"{finding.end[11:19]}  segment {where} from roll {finding.first_roll}"
    return f"{finding.end[11:19]}  segment {where} {rolls}, faces {finding.face_counts}"
