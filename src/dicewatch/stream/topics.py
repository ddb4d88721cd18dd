"""The topics that a deployment owns, and the rights that it needs."""

import asyncio
from typing import NamedTuple

from aiokafka import errors

from dicewatch.errors import DicewatchError
from dicewatch.settings import Settings
from dicewatch.stream.kafka import producing
from dicewatch.stream.kafka.wire import Broker, TopicInfo

MAX_RECORD_BYTES = producing.MAX_RECORD_BYTES
_DAY_MS = 86_400_000
_CLEAN_ELECTIONS = {"unclean.leader.election.enable": "false"}


class Topic(NamedTuple):
    name: str
    partitions: int
    config: dict[str, str]
    required: tuple[str, ...]
    """The keys of `config` that recovery depends on."""
    purpose: str


class Acl(NamedTuple):
    resource: str
    name: str
    pattern: str
    operations: list[str]


def owned_topics(settings: Settings) -> list[Topic]:
    shards, workers = settings.shards, settings.shards + settings.routers

    def kept(name: str, partitions: int, days: int, purpose: str) -> Topic:
        config = {"cleanup.policy": "delete", "retention.ms": str(days * _DAY_MS)}
        return Topic(settings.topic(name), partitions, config, (), purpose)

    def compacted(name: str, partitions: int, purpose: str) -> Topic:
        config = {"cleanup.policy": "compact", "segment.bytes": str(2**24)}
        return Topic(
            settings.topic(name),
            partitions,
            config | _CLEAN_ELECTIONS,
            ("cleanup.policy", *_CLEAN_ELECTIONS),
            purpose,
        )

    def trimmed(name: str, partitions: int, purpose: str) -> Topic:
        forever = {
            "cleanup.policy": "delete",
            "retention.ms": "-1",
            "retention.bytes": "-1",
        } | _CLEAN_ELECTIONS
        return Topic(
            settings.topic(name), partitions, forever | {"segment.bytes": str(2**26)}, (*forever,), purpose
        )

    return [
        kept("alerts", shards, 90, "alerts, keyed by gambler"),
        kept("segments", shards, 90, "segments, keyed by gambler"),
        kept("rejected", 1, 14, "events that could not be read"),
        compacted("models", 1, "every numbered model"),
        trimmed("routed", shards, "rolls by gambler; the daemon deletes what it no longer needs"),
        trimmed(
            "snapshots", workers, "detector and resend state; the daemon deletes what it no longer needs"
        ),
        compacted("state", workers, "each shard's and router's position"),
        compacted("control", 1, "the layout, the live model, pins and accepted gaps"),
        kept("floor", 1, 1, "what consoles show of tables and gamblers"),
    ]


def needed_acls(settings: Settings) -> list[Acl]:
    prefix = settings.topic("")
    return [
        Acl("topic", settings.rolls_topic, "literal", ["Read", "Describe", "DescribeConfigs"]),
        Acl("topic", prefix, "prefixed", ["Read", "Write", "Describe", "DescribeConfigs"]),
        Acl("topic", settings.topic("routed"), "literal", ["Delete"]),
        Acl("topic", settings.topic("snapshots"), "literal", ["Delete"]),
        Acl("group", prefix, "prefixed", ["Read", "Describe"]),
        Acl("transactional-id", prefix, "prefixed", ["Write", "Describe"]),
    ]


async def ensure_topics(broker: Broker, settings: Settings) -> dict[str, TopicInfo]:
    """Create those that are missing."""
    topics = owned_topics(settings)
    names = [topic.name for topic in topics]
    found = await broker.topics(names)
    for topic in topics:
        if topic.name not in found:
            try:
                await broker.create_topic(topic.name, topic.partitions, topic.config)
            except errors.TopicAuthorizationFailedError:
                raise DicewatchError(
                    f"topic {topic.name} is missing and this login may not create it: see `dicewatch topics`"
                ) from None
    async with asyncio.timeout(15):
        while len(found) < len(names):
            await asyncio.sleep(0.05)
            found = await broker.topics(names)
    return found


async def check_topics(broker: Broker, settings: Settings, found: dict[str, TopicInfo]) -> None:
    """Raises DicewatchError if one could drop or refuse what recovery needs."""
    for topic in owned_topics(settings):
        if found[topic.name].partitions < topic.partitions:
            raise DicewatchError(
                f"topic {topic.name} has {found[topic.name].partitions} partitions, but DICEWATCH_SHARDS and"
                f" DICEWATCH_ROUTERS call for {topic.partitions}"
            )
        config = await broker.config(topic.name)
        for key in topic.required:
            if config.get(key, topic.config[key]) != topic.config[key]:
                raise DicewatchError(
                    f"topic {topic.name} has {key}={config[key]}; set it to {topic.config[key]}"
                )
        if topic.config["cleanup.policy"] == "delete":
            _refuse_compaction(topic.name, config)
        if int(config.get("max.message.bytes", 10**6)) < 10**6:
            raise DicewatchError(f"topic {topic.name} needs max.message.bytes of at least 1000000")


async def check_rolls_topic(broker: Broker, settings: Settings) -> None:
    _refuse_compaction(settings.rolls_topic, await broker.config(settings.rolls_topic))


def _refuse_compaction(topic: str, config: dict[str, str]) -> None:
    if "compact" in config.get("cleanup.policy", ""):
        raise DicewatchError(
            f"topic {topic} is compacted, which drops messages; set cleanup.policy to delete"
        )
