"""`dicewatch operators`."""

import argparse
import getpass
import sys
lazy import asyncio

from dicewatch.cli.flags import add_settings, settings_from
from dicewatch.errors import DicewatchError
from dicewatch.options.kafka import KafkaOptions
lazy from dicewatch.cases.people import LEAST_PASSWORD, MOST_PASSWORD, PasswordHash, People
lazy from dicewatch.logs import start_logging
lazy from dicewatch.settings import Settings
lazy from dicewatch.stream.kafka.connection import connect

EXAMPLES = """\
  dicewatch operators
  dicewatch operators add ana                       # asks for a password; again, to change it
  dicewatch operators add audit --viewer < password.txt
  dicewatch operators remove ana"""

_DEADLINE = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["list", "add", "remove"], default="list")
    parser.add_argument("name", nargs="?", metavar="NAME")
    parser.add_argument("--viewer", action="store_true", help="may read, but not act on cases")
    parser.add_argument("--no-password", action="store_true", help="signs in only through the proxy")
    add_settings(parser, KafkaOptions)


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    start_logging("warning", "text")
    if (arguments.action == "list") != (arguments.name is None):
        raise DicewatchError("add and remove take a name, and list takes none")
    password = _ask_password() if arguments.action == "add" and not arguments.no_password else None
    print(asyncio.run(_on_kafka(settings, arguments, password)))
    return 0


def _ask_password() -> PasswordHash:
    if sys.stdin.isatty():
        password = getpass.getpass()
        if getpass.getpass("Again: ") != password:
            raise DicewatchError("the two passwords differ")
    else:
        password = sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
    if not LEAST_PASSWORD <= len(password) <= MOST_PASSWORD:
        raise DicewatchError(f"a password has {LEAST_PASSWORD} to {MOST_PASSWORD} characters")
    return PasswordHash.of(password)


async def _on_kafka(settings: Settings, arguments: argparse.Namespace, password: PasswordHash | None) -> str:
    people, topic = People(settings), settings.topic("operators")
    async with connect(settings) as broker, asyncio.timeout(_DEADLINE):
        if not await broker.topics([topic]):
            raise DicewatchError(
                f"topic {topic} does not exist: run the daemon once, or see `dicewatch topics`"
            )
        following = asyncio.create_task(people.replica.run())
        try:
            await people.replica.complete()
            return await _carry_out(people, arguments, password)
        finally:
            following.cancel()
            await asyncio.wait([following])


async def _carry_out(people: People, arguments: argparse.Namespace, password: PasswordHash | None) -> str:
    name = arguments.name
    if arguments.action == "list":
        accounts = [account for _, account in sorted(people.accounts.items()) if account.role]
        return (
            "\n".join(f"{it.role:8}  since {it.changed}  {it.name}" for it in accounts) or "Nobody is listed."
        )
    known = people.account(name)
    if arguments.action == "add":
        await people.add(name, "viewer" if arguments.viewer else "operator", password)
        kind = "a viewer" if arguments.viewer else "an operator"
        return f"{name} is {kind}" + (", and is signed out everywhere." if known and known.role else ".")
    if not (known and known.role):
        raise DicewatchError(f"there is no operator {name!r}: see `dicewatch operators`")
    await people.remove(known.name)
    return f"{known.name} is removed, and signed out everywhere."
