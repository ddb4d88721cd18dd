"""`dicewatch forward`."""

import argparse
lazy import asyncio

from dicewatch.cli.flags import add_settings, settings_from
from dicewatch.options.daemon import LoggingOptions
from dicewatch.options.forwarding import ForwardingOptions
from dicewatch.options.kafka import KafkaOptions
lazy from dicewatch.feeds.forwarder import forward_until_signalled
lazy from dicewatch.logs import start_logging

EXAMPLES = """\
  dicewatch forward --alertmanager-url http://localhost:9093
  DICEWATCH_WEBHOOK_SECRET=whsec_... dicewatch forward --webhook-url https://cases.example/dice
  DICEWATCH_CHAT_URLS=slack://... dicewatch forward --console-url https://dicewatch.example"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--metrics-port", type=int, metavar="PORT", help="serve /metrics here, on DICEWATCH_HTTP_HOST"
    )
    add_settings(parser, ForwardingOptions, KafkaOptions, LoggingOptions)


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    start_logging(settings.log_level, settings.log_format)
    asyncio.run(forward_until_signalled(settings, arguments.metrics_port))
    return 0
