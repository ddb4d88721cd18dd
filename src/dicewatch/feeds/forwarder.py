"""`dicewatch forward`: the alerts topic to each receiver that the settings name."""

import asyncio
import logging
import signal

from prometheus_client import start_http_server

from dicewatch.errors import DicewatchError
from dicewatch.feeds.alertmanager import Alertmanager
from dicewatch.feeds.receiver import ForwardMetrics, Receiver
from dicewatch.feeds.webhook import Webhook
from dicewatch.settings import Settings
from dicewatch.stream.kafka.connection import check_connection

log = logging.getLogger(__name__)


async def forward(settings: Settings, metrics: ForwardMetrics) -> None:
    """Until cancelled. One receiver that is down does not hold up the other."""
    feeds: list[Webhook | Alertmanager] = []
    if settings.webhook_url:
        feeds.append(Webhook(settings, Receiver("webhook", settings.webhook_url, metrics)))
    if settings.alertmanager_url:
        feeds.append(Alertmanager(settings, Receiver("alertmanager", settings.alertmanager_url, metrics)))
    if not feeds:
        raise DicewatchError("nowhere to forward to: give --webhook-url or --alertmanager-url")
    await check_connection(settings)
    log.info("forwarding", extra={"topic": settings.topic("alerts")})
    async with asyncio.TaskGroup() as tasks:
        for feed in feeds:
            tasks.create_task(feed.run())


async def forward_until_signalled(settings: Settings, metrics_port: int | None) -> None:
    metrics = ForwardMetrics()
    if metrics_port is not None:
        try:
            start_http_server(metrics_port, settings.http_host, metrics.registry)
        except (OSError, OverflowError) as error:
            raise DicewatchError(f"--metrics-port: cannot listen on {metrics_port}: {error}") from None
    forwarding = asyncio.create_task(forward(settings, metrics))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, forwarding.cancel)
    await asyncio.wait([forwarding])
    if not forwarding.cancelled():
        forwarding.result()
