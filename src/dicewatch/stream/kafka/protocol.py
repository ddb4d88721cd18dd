"""The requests that aiokafka lacks, and the versions that a broker has to offer."""

from collections.abc import Iterable, Sequence
from io import BytesIO
from typing import Any

from aiokafka.protocol import admin, api, types

# By API key: its name, the versions that we can use, and what needs it.
_NEEDED = {
    0: ("Produce", range(3, 8), "transactions"),
    1: ("Fetch", range(11, 12), "reading"),
    2: ("ListOffsets", range(2, 4), "reading"),
    3: ("Metadata", range(10, 11), "topic ids"),
    11: ("JoinGroup", range(6), "sharing the work"),
    22: ("InitProducerId", range(1), "transactions"),
    24: ("AddPartitionsToTxn", range(1), "transactions"),
    26: ("EndTxn", range(1), "transactions"),
}


def lacking(offered: Iterable[tuple[int, int, int]], keys: Iterable[int] = _NEEDED) -> str | None:
    """One line on what is missing, given each API's key with its least and its greatest version."""
    ranges, missing = {key: range(least, most + 1) for key, least, most in offered}, []
    for key in sorted(_NEEDED.keys() & keys):
        name, usable, purpose = _NEEDED[key]
        if not set(usable) & set(has := ranges.get(key, range(0))):
            found = f"it has {has[0]} to {has[-1]}" if has else "it has none"
            missing.append(f"{name} version {usable[0]} (for {purpose}; {found})")
    if not missing:
        return None
    return f"the broker lacks {', '.join(missing)}: dicewatch needs the protocol of Apache Kafka 2.8 or later"


# aiokafka stops at Metadata version 5. Version 10 (Kafka 2.8) is the first with topic ids.
class _TopicId:
    @staticmethod
    def encode(_: None) -> bytes:
        return bytes(16)

    @staticmethod
    def decode(data: BytesIO) -> str:
        return data.read(16).hex()


def _flexible(**fields: Any) -> Any:
    return types.Schema(*fields.items(), tagged_fields=())


_TEXT, _INTEGERS = types.CompactString("utf-8"), types.CompactArray(types.Int32)


class _TopicsResponse(api.Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = _flexible(
        throttle_time_ms=types.Int32,
        brokers=types.CompactArray(_flexible(node=types.Int32, host=_TEXT, port=types.Int32, rack=_TEXT)),
        cluster=_TEXT,
        controller=types.Int32,
        topics=types.CompactArray(
            _flexible(
                code=types.Int16, name=_TEXT, id=_TopicId, internal=types.Boolean,
                partitions=types.CompactArray(
                    _flexible(
                        code=types.Int16, partition=types.Int32, leader=types.Int32, epoch=types.Int32,
                        replicas=_INTEGERS, in_sync=_INTEGERS, offline=_INTEGERS,
                    )
                ),
                operations=types.Int32,
            )
        ),
        operations=types.Int32,
    )  # fmt: skip


class _TopicsStruct(api.RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 10, _TopicsResponse
    SCHEMA = _flexible(
        topics=types.CompactArray(_flexible(id=_TopicId, name=_TEXT)),
        create=types.Boolean,
        cluster_operations=types.Boolean,
        topic_operations=types.Boolean,
    )


class TopicsRequest(api.Request[_TopicsStruct]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def build(self, _: object) -> _TopicsStruct:
        return _TopicsStruct([(None, name) for name in self._names], False, False, False)


# Version 4 is the first in which a replication factor of -1 means the cluster's default. Its fields are version 3's.
class _CreateStruct(admin.CreateTopicsRequest_v3):  # type: ignore[misc]
    API_VERSION = 4


class CreateRequest(api.Request[_CreateStruct]):  # type: ignore[misc]
    API_KEY = 19

    def __init__(
        self, name: str, partitions: int, config: Iterable[tuple[str, str]], timeout_ms: int
    ) -> None:
        self._fields: Any = [(name, partitions, -1, [], list(config))], timeout_ms, False

    def build(self, _: object) -> _CreateStruct:
        return _CreateStruct(*self._fields)


def _by_topic(**fields: Any) -> Any:
    return types.Array(("topic", types.String("utf-8")), ("partitions", types.Array(*fields.items())))


class _EpochEndResponse(api.Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 23, 2
    SCHEMA = types.Schema(
        ("throttle_time_ms", types.Int32),
        ("topics", _by_topic(code=types.Int16, partition=types.Int32, epoch=types.Int32, end=types.Int64)),
    )


class _EpochEndStruct(api.RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 23, 2, _EpochEndResponse
    SCHEMA = types.Schema(
        ("topics", _by_topic(partition=types.Int32, current=types.Int32, epoch=types.Int32))
    )


class EpochEndRequest(api.Request[_EpochEndStruct]):  # type: ignore[misc]
    """OffsetForLeaderEpoch (KIP-320)."""

    API_KEY = 23

    def __init__(self, topic: str, partition: int, epoch: int) -> None:
        self._topics = [(topic, [(partition, -1, epoch)])]

    def build(self, _: object) -> _EpochEndStruct:
        return _EpochEndStruct(self._topics)
