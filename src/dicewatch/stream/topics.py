"""The topics that a deployment owns, and the rights that it needs."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from aiokafka import errors

from dicewatch.errors import DicewatchError
from dicewatch.settings import Settings
from dicewatch.stream.kafka.clients import timeout_unless_throttled
from dicewatch.stream.kafka.wire import Broker, TopicInfo

_DAY_MS = 86_400_000
_LEAST_MESSAGE_BYTES = 1_000_000
_MESSAGE_SIZE = {"max.message.bytes": "1048588"}  # Kafka's default, which a broker may have lowered
_SMALL_SEGMENTS = {"segment.bytes": str(2**26)}  # Confluent Cloud allows no less than 50 MiB
_CLEAN_ELECTIONS = {"unclean.leader.election.enable": "false"}


class Topic(NamedTuple):
    name: str
    partitions: int
    config: dict[str, str]
    required: tuple[str, ...]
    """The keys of `config` that recovery depends on."""
    purpose: str
    optional: bool = False
    """Watching goes on without it."""


class Acl(NamedTuple):
    resource: str
    name: str
    pattern: str
    operations: list[str]


def owned_topics(settings: Settings) -> list[Topic]:
    shards, workers = settings.shards, settings.shards + settings.routers

    def kept(
        name: str, partitions: int, days: float | None, purpose: str, more: dict[str, str] | None = None
    ) -> Topic:
        config = {"cleanup.policy": "delete", "retention.ms": str(round(days * _DAY_MS) if days else -1)}
        return Topic(settings.topic(name), partitions, config | (more or {}) | _MESSAGE_SIZE, (), purpose)

    def compacted(name: str, partitions: int, purpose: str) -> Topic:
        config = {"cleanup.policy": "compact"} | _SMALL_SEGMENTS | _MESSAGE_SIZE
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
            settings.topic(name), partitions, forever | _SMALL_SEGMENTS | _MESSAGE_SIZE, (*forever,), purpose
        )

    daily = {"segment.ms": str(_DAY_MS)}
    for_cases = [
        kept("throws", 1, settings.evidence_days + 1, "every throw, in blocks", daily),
        kept("recent-throws", settings.routers, 1, "throws that are not yet in a block", daily),
        compacted("evidence", 1, "each alert's throws, for as long as the alert is kept"),
        kept("cases", 1, None, "what operators did about alerts", {"retention.bytes": "-1"}),
        compacted("operators", 1, "operators' hashed passwords, and their sessions"),
    ]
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
        *(topic._replace(optional=True) for topic in for_cases),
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


async def ensure_topics(
    broker: Broker, settings: Settings, *, optional_too: bool = False
) -> dict[str, TopicInfo]:
    """Create those that are missing. Returns all that exist."""
    topics = owned_topics(settings)
    names = [topic.name for topic in topics]
    found, created = await broker.topics(names), set()
    for topic in topics:
        if topic.name not in found and (optional_too or not topic.optional):
            try:
                await _create(broker, topic)
                created.add(topic.name)
            except (errors.TopicAuthorizationFailedError, errors.PolicyViolationError) as error:
                if topic.optional:
                    continue
                why = "this login may not create it"
                if isinstance(error, errors.PolicyViolationError):
                    why = f"the cluster's policy refuses it ({error.args[0]})"
                raise DicewatchError(
                    f"topic {topic.name} is missing and {why}: see `dicewatch topics`"
                ) from None
    async with timeout_unless_throttled(15):
        while created - found.keys():
            await asyncio.sleep(0.05)
            found = await broker.topics(names)
    return found


async def _create(broker: Broker, topic: Topic) -> None:
    try:
        await broker.create_topic(topic.name, topic.partitions, topic.config)
    except errors.PolicyViolationError, errors.InvalidConfigurationError, errors.InvalidRequestError:
        # Some services keep this setting to themselves. Its value is checked all the same.
        config = {key: value for key, value in topic.config.items() if key not in _CLEAN_ELECTIONS}
        await broker.create_topic(topic.name, topic.partitions, config)


async def wrong_settings(broker: Broker, settings: Settings) -> list[str]:
    """All by which a topic could drop or refuse what recovery needs, the rolls topic included."""
    owned = owned_topics(settings)
    found = await broker.topics([settings.rolls_topic, *(topic.name for topic in owned)])
    wrong: list[str] = []
    for topic in owned:
        if topic.name in found:
            wrong += _faults(topic, found[topic.name], await broker.config(topic.name))
    if settings.rolls_topic in found:
        wrong += _compaction(settings.rolls_topic, await broker.config(settings.rolls_topic))
    return wrong


def _faults(topic: Topic, info: TopicInfo, config: dict[str, str]) -> Iterator[str]:
    if info.partitions < topic.partitions:
        yield (
            f"topic {topic.name} has {info.partitions} partitions, but DICEWATCH_SHARDS and DICEWATCH_ROUTERS call"
            f" for {topic.partitions}"
        )
    for key in topic.required:
        if config.get(key, topic.config[key]) != topic.config[key]:
            yield f"topic {topic.name} has {key}={config[key]}; set it to {topic.config[key]}"
    if "cleanup.policy" not in topic.required:
        yield from _compaction(topic.name, config)
    if int(config.get("max.message.bytes", _LEAST_MESSAGE_BYTES)) < _LEAST_MESSAGE_BYTES:
        yield f"topic {topic.name} needs max.message.bytes of at least {_LEAST_MESSAGE_BYTES}"


async def check_rolls_topic(broker: Broker, settings: Settings) -> None:
    for fault in _compaction(settings.rolls_topic, await broker.config(settings.rolls_topic)):
        raise DicewatchError(fault)


def _compaction(topic: str, config: dict[str, str]) -> Iterator[str]:
    if "compact" in config.get("cleanup.policy", ""):
        yield f"topic {topic} is compacted, which drops messages; set cleanup.policy to delete"
