"""`dicewatch forward`: the alerts topic to each receiver that the settings name."""

import asyncio
import logging
import signal
from contextlib import nullcontext
from importlib.util import find_spec

from dicewatch.errors import DicewatchError
from dicewatch.feeds.alertmanager import Alertmanager
from dicewatch.feeds.metrics_port import serve_metrics
from dicewatch.feeds.posting import HttpReceiver
from dicewatch.feeds.receiver import ForwardMetrics
from dicewatch.feeds.relay import Relay
from dicewatch.feeds.webhook import Webhook
from dicewatch.settings import Settings
from dicewatch.stream.kafka.connection import check_connection

log = logging.getLogger(__name__)


async def forward(settings: Settings, metrics: ForwardMetrics) -> None:
    """Until cancelled. One receiver that is down does not hold up another."""
    feeds: list[Relay | Alertmanager] = []
    if settings.webhook_url:
        feeds.append(Webhook(settings, HttpReceiver("webhook", settings.webhook_url, metrics)))
    if settings.alertmanager_url:
        feeds.append(Alertmanager(settings, HttpReceiver("alertmanager", settings.alertmanager_url, metrics)))
    if settings.chat_urls:
        feeds += _chats(settings, metrics)
    if not feeds:
        raise DicewatchError(
            "nowhere to forward to: give --webhook-url or --alertmanager-url, or set DICEWATCH_CHAT_URLS"
        )
    await check_connection(settings)
    log.info("forwarding", extra={"topic": settings.topic("alerts")})
    async with asyncio.TaskGroup() as tasks:
        for feed in feeds:
            tasks.create_task(feed.run())


def _chats(settings: Settings, metrics: ForwardMetrics) -> list[Relay]:
    if not find_spec("apprise"):
        raise DicewatchError("DICEWATCH_CHAT_URLS needs Apprise: install dicewatch with the extra [chat]")
    from dicewatch.feeds.chat import chats

    return list(chats(settings, metrics))


async def forward_until_signalled(settings: Settings, metrics_port: int | None) -> None:
    metrics = ForwardMetrics()
    async with (
        nullcontext() if metrics_port is None else serve_metrics(metrics, settings.http_host, metrics_port)
    ):
        forwarding = asyncio.create_task(forward(settings, metrics))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, forwarding.cancel)
        await asyncio.wait([forwarding])
    if not forwarding.cancelled():
        forwarding.result()
