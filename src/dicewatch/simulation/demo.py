"""The demo's stage: a broker inside this process, and a floor that plays on it."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from confluent_kafka import Producer

from dicewatch.events.messages import Alert, Finding
from dicewatch.printable import printable
from dicewatch.settings import Settings
from dicewatch.simulation.floor import Floor
from dicewatch.simulation.sending import send_live
from dicewatch.stream.kafka.follow import follow
from dicewatch.stream.topics import owned_topics

ROLLS_PER_SECOND = 200

# The embedded broker gives every topic four partitions.
FIXED_SETTINGS: dict[str, object] = {
    "shards": 3,
    "routers": 1,
    "fields": {},
    "security_protocol": "PLAINTEXT",
    **dict.fromkeys(("ssl_cafile", "ssl_certfile", "sasl_username", "sasl_password")),
}
DEFAULT_SETTINGS = {
    "visit_gap": 20,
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


async def play(settings: Settings, seed: int, seconds: float | None, show: Callable[[str], None]) -> None:
    """Roll, and show a line for each segment and alert message."""

    async def watch() -> None:
        decode = msgspec.json.Decoder(Finding).decode
        async for batch in follow(settings, {"segments": 2**62, "alerts": 2**62}):
            for _, value in batch:
                show(printable(_line(decode(value))))

    watching = asyncio.create_task(watch())
    try:
        await send_live(Floor(seed).batches(round((seconds or 10**9) * ROLLS_PER_SECOND) or 1), settings)
    finally:
        watching.cancel()
        await asyncio.wait([watching])


def _line(finding: Finding) -> str:
    where = f"{finding.status:<7} {finding.gambler_id:<6} at {','.join(finding.table_ids):<9}"
    if isinstance(finding, Alert):
        return f"{finding.end[11:19]}  ALERT   {where} {finding.summary}"
    rolls = f"rolls {finding.first_roll}-{finding.last_roll}"
    if finding.status == "open":
        return f"{finding.end[11:19]}  segment {where} from roll {finding.first_roll}"
    return f"{finding.end[11:19]}  segment {where} {rolls}, faces {finding.face_counts}"
