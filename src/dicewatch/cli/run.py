"""`dicewatch run`."""

import argparse
from collections.abc import Awaitable, Callable
lazy import asyncio
lazy import signal

from dicewatch.cli.flags import add_settings, settings_from
from dicewatch.options.console import ConsoleOptions, HttpOptions
from dicewatch.options.daemon import DaemonOptions, LayoutOptions, LoggingOptions
from dicewatch.options.detection import DetectionOptions
from dicewatch.options.feed import FeedOptions
from dicewatch.options.kafka import KafkaOptions
lazy from dicewatch.logs import start_logging
lazy from dicewatch.settings import Settings
lazy from dicewatch.stream.daemon import Daemon
lazy from dicewatch.web.server import serve

EXAMPLES = """\
  dicewatch run
  dicewatch run --bootstrap-servers kafka-1:9092,kafka-2:9092 --rolls-topic floor.rolls
  DICEWATCH_FIELDS='{"gambler_id": "playerId"}' dicewatch run --log-format text"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(
        parser,
        KafkaOptions,
        DetectionOptions,
        FeedOptions,
        LayoutOptions,
        DaemonOptions,
        HttpOptions,
        ConsoleOptions,
        LoggingOptions,
    )


def run(arguments: argparse.Namespace) -> int:
    run_daemon(settings_from(arguments))
    return 0


def run_daemon(settings: Settings, beside: Callable[[str], Awaitable[None]] | None = None) -> None:
    """Until SIGTERM or SIGINT, or until `beside`, called with the console's URL once ready, returns."""

    async def main() -> None:
        signalled = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        daemon = Daemon(settings)

        async def once_ready(job: Callable[[str], Awaitable[None]]) -> None:
            while daemon.status.unready():  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            await job(url)

        async with serve(settings, daemon.status) as url:
            jobs = [daemon.run(url), signalled.wait(), *([once_ready(beside)] if beside else [])]
            tasks = [asyncio.ensure_future(job) for job in jobs]
            done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in pending:
                task.cancel()
            await asyncio.wait(tasks)
            for task in done:
                task.result()

    start_logging(settings.log_level, settings.log_format)
    # Not asyncio.run, which would wait for aiokafka's tasks, and those can outlast a lost broker.
    loop = asyncio.new_event_loop()
    try:
        loop.run_until_complete(main())
    finally:
        loop.set_exception_handler(lambda *_: None)  # or each of them is logged as it is collected
