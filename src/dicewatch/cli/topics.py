"""`dicewatch topics`."""

import argparse
import json

from dicewatch.cli.flags import add_settings, settings_from
from dicewatch.options.daemon import LayoutOptions
from dicewatch.options.kafka import KafkaOptions
lazy from dicewatch.stream.topics import needed_acls, owned_topics

EXAMPLES = """\
  dicewatch topics
  dicewatch topics --app-id north-floor --json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="for a program")
    add_settings(parser, KafkaOptions, LayoutOptions)


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    topics, acls = owned_topics(settings), needed_acls(settings)
    if arguments.json:
        listing = {"topics": [topic._asdict() for topic in topics], "acls": [acl._asdict() for acl in acls]}
        print(json.dumps(listing, indent=2))
        return 0
    print("Topics, with the cluster's default replication. Recovery depends on the settings marked *.")
    for topic in topics:
        config = " ".join(
            f"{key}={value}{'*' * (key in topic.required)}" for key, value in topic.config.items()
        )
        purpose = topic.purpose + " (optional: for cases)" * topic.optional
        print(f"\n  {topic.name}: {purpose}\n    partitions={topic.partitions} {config}")
    print("\nACLs. Add Create on the topic prefix if the daemon is to make the topics itself.\n")
    width = max(len(acl.name) for acl in acls)
    for acl in acls:
        print(f"  {acl.resource:<16}  {acl.pattern:<8}  {acl.name:<{width}}  {', '.join(acl.operations)}")
    return 0
