"""All that leans on aiokafka's internals: its connections and request types.

Its consumer builds a `ConsumerRecord` a message, which costs more than all our own work on a roll, can
lose records when it raises, and stops for good at a marker that compaction has emptied. So partitions are
read here, at positions that the caller owns. The tests compare this path with the public one.
"""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple, Self

import aiokafka.client
import aiokafka.conn
import aiokafka.producer.sender
from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol import admin, api, commit, fetch, metadata, offset, types

from dicewatch.stream.kafka.batches import Record
from dicewatch.stream.kafka.cursor import Cursor

KafkaError: type[Exception] = errors.KafkaError

_READ_UNCOMMITTED, _READ_COMMITTED = 0, 1
_EARLIEST, _LATEST = -2, -1
_RETRY_SECONDS = 0.2
_TIMEOUT_MS = 8000

# A transaction that follows another at once is told to wait while the markers are written: a millisecond or two.
aiokafka.producer.sender.BACKOFF_OVERRIDE = 0.003
# With its 64 KiB, reading a large response is paused and resumed at every chunk.
aiokafka.conn.READER_LIMIT = 2**26


class TopicInfo(NamedTuple):
    id: str
    """Differs when a topic is made again under the same name."""
    partitions: int


class LogChangedError(Exception):
    """A partition is gone, or no longer holds the offset asked for."""


class Broker:
    """Connections to the cluster. A waiting `poll` holds up this object's other calls to the same node."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        # Any of aiokafka's clients could otherwise make a deleted topic again, with the wrong retention.
        aiokafka.client.MetadataRequest = partial(metadata.MetadataRequest, allow_auto_topic_creation=False)
        self._client = AIOKafkaClient(**options)
        self._fetches: dict[int | None, asyncio.Task[None]] = {}
        self._in_flight: set[Cursor] = set()

    async def __aenter__(self) -> Self:
        await self._client.bootstrap()
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._fetches.values():
            task.cancel()
        await asyncio.gather(*self._fetches.values(), return_exceptions=True)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._client.close(), 1)

    async def poll(self, cursors: Iterable[Cursor], wait: float, size: int = 2**22) -> None:
        """Fetch up to `size` bytes for each cursor that has none; return when any node has answered.

        A fault that may pass is noted in the cursor's `trouble`. Raises LogChangedError.
        """
        by_leader = defaultdict(list)
        for cursor in cursors:
            if not cursor.fetched and cursor not in self._in_flight:
                by_leader[self._leader(cursor.topic, cursor.partition)].append(cursor)
        for leader, wanted in by_leader.items():
            if leader not in self._fetches:
                self._in_flight.update(wanted)
                self._fetches[leader] = asyncio.create_task(self._fetch(leader, wanted, wait, size))
        if self._fetches:
            await asyncio.wait(self._fetches.values(), return_when=asyncio.FIRST_COMPLETED)
        for leader, task in list(self._fetches.items()):
            if task.done():
                self._fetches.pop(leader).result()

    async def _fetch(self, leader: int | None, cursors: list[Cursor], wait: float, size: int) -> None:
        asked_at = time.time()
        wanted = defaultdict(list)
        for cursor in cursors:
            wanted[cursor.topic].append((cursor.partition, cursor.offset, size))
        request = fetch.FetchRequest(int(wait * 1000), 1, 2**30, _READ_COMMITTED, list(wanted.items()))
        try:
            try:
                response = await self._send(leader, request)
            except errors.KafkaError as error:
                for cursor in cursors:
                    cursor.trouble = f"cannot read {cursor.topic}: {describe(error)}"
            else:
                answers = {(topic, answer[0]): answer for topic, some in response.topics for answer in some}
                for cursor in cursors:
                    _accept(cursor, answers[cursor.topic, cursor.partition], asked_at)
            if any(cursor.trouble for cursor in cursors) and not any(cursor.fetched for cursor in cursors):
                self._refresh(*wanted)
                await asyncio.sleep(_RETRY_SECONDS)
        finally:
            self._in_flight.difference_update(cursors)

    async def read(self, topic: str, partition: int, start: int, end: int) -> list[Record]:
        """The committed records in [start, end). Waits for open transactions among them."""
        cursor = Cursor(topic, partition, start)
        records: list[Record] = []
        while cursor.offset < end:
            await self.poll([cursor], 0.2, 2**24)
            if cursor.trouble:
                raise errors.KafkaError(cursor.trouble)
            records += cursor.take(2**62)
        return [record for record in records if record.offset < end]

    async def topics(self, names: Sequence[str]) -> dict[str, TopicInfo]:
        """Those that exist."""
        response = await self._send(self._client.get_random_node(), _TopicsRequest(names))
        found = {}
        for code, name, topic_id, _, partitions, *_ in response.topics:
            if code != errors.UnknownTopicOrPartitionError.errno:
                _check(code, name)
                found[name] = TopicInfo(topic_id, len(partitions))
        known = self._client.cluster.partitions_for_topic
        if any(len(known(name) or ()) != info.partitions for name, info in found.items()):
            await self._refresh(*found)
        return found

    async def bounds(self, topic: str, partition: int) -> tuple[int, int]:
        """The first offset, and the end with open transactions included."""
        found = []
        for which in (_EARLIEST, _LATEST):
            request = offset.OffsetRequest(-1, _READ_UNCOMMITTED, [(topic, [(partition, which)])])
            found.append((await self._ask_leader(topic, partition, request, code_at=1))[-1])
        return found[0], found[1]

    async def delete_before(self, topic: str, partition: int, before: int) -> None:
        request = admin.DeleteRecordsRequest([(topic, [(partition, before)])], _TIMEOUT_MS)
        with contextlib.suppress(errors.IncompatibleBrokerVersion):  # the demo's broker trims by itself
            await self._ask_leader(topic, partition, request, code_at=2)

    async def create_topic(self, name: str, partitions: int, config: Mapping[str, str]) -> None:
        """With the cluster's default replication."""
        request = admin.CreateTopicsRequest(
            [(name, partitions, -1, [], list(config.items()))], _TIMEOUT_MS, False
        )
        controller = self._client.cluster.controller
        node = controller.nodeId if controller else self._client.get_random_node()
        ((_, code, message, *_),) = (await self._send(node, request)).topic_errors
        if code != errors.TopicAlreadyExistsError.errno:
            _check(code, message or name)

    async def config(self, topic: str) -> dict[str, str]:
        """Empty if the broker does not tell."""
        try:
            request = admin.DescribeConfigsRequest([(2, topic, None)], False)
            ((code, _, _, _, entries),) = (
                await self._send(self._client.get_random_node(), request)
            ).resources
        except errors.IncompatibleBrokerVersion:
            return {}
        _check(code, topic)
        return {entry[0]: entry[1] for entry in entries}

    async def publish_offsets(self, group: str, topic: str, offsets: Mapping[int, int]) -> None:
        node = await self._client.coordinator_lookup(0, group)
        rows = [(partition, position, "") for partition, position in offsets.items()]
        for _, code in (
            await self._send(node, commit.OffsetCommitRequest(group, -1, "", -1, [(topic, rows)]))
        ).topics[0][1]:
            _check(code, group)

    async def published_offset(self, group: str, topic: str, partition: int) -> int:
        """-1 if there is none."""
        node = await self._client.coordinator_lookup(0, group)
        response = await self._send(node, commit.OffsetFetchRequest(group, [(topic, [partition])]))
        _check(response.error_code, group)
        ((_, position, *_, code),) = response.topics[0][1]
        _check(code, group)
        return int(position)

    async def _ask_leader(self, topic: str, partition: int, request: Any, code_at: int) -> Any:
        deadline = time.monotonic() + _TIMEOUT_MS / 1000
        while True:
            try:
                leader = self._leader(topic, partition)
                (answer,) = (await self._send(leader, request)).topics[0][1]
                _check(answer[code_at], topic)
                return answer
            except errors.KafkaError as error:
                # A topic that was just made, or a leader that just moved.
                if not error.retriable or time.monotonic() > deadline:
                    raise
                await asyncio.gather(self._refresh(topic), asyncio.sleep(_RETRY_SECONDS / 4))

    def _leader(self, topic: str, partition: int) -> int | None:
        leader: int | None = self._client.cluster.leader_for_partition(TopicPartition(topic, partition))
        return leader

    async def _send(self, node: int | None, request: Any) -> Any:
        if node is None or node < 0:
            raise errors.LeaderNotAvailableError
        return await self._client.send(node, request)

    def _refresh(self, *topics: str) -> asyncio.Future[bool]:
        for topic in topics:
            self._client.add_topic(topic)
        update: asyncio.Future[bool] = self._client.force_metadata_update()
        return update


def _accept(cursor: Cursor, answer: Sequence[Any], asked_at: float) -> None:
    _, code, end, stable_end, _, aborted, _, data = answer
    if code in (errors.OffsetOutOfRangeError.errno, errors.UnknownTopicOrPartitionError.errno):
        raise LogChangedError(f"{cursor.where} does not hold offset {cursor.offset}")
    if code:
        cursor.trouble = f"cannot read {cursor.where}: {errors.for_code(code).__name__}"
        return
    cursor.note_ends(stable_end, end, asked_at)
    if data:
        cursor.receive(data, aborted or ())


def _check(code: int, subject: str) -> None:
    if code:
        raise errors.for_code(code)(subject)


def describe(error: BaseException) -> str:
    return str(error) or type(error).__name__


async def abandon(client: Any) -> None:
    """Stop a producer or a consumer. Its own `stop` can wait for ever on a broker that is gone."""
    stopping = asyncio.create_task(client.stop())
    await asyncio.wait([stopping], timeout=1)
    if stopping.done() and not stopping.cancelled() and not stopping.exception():
        return
    # Its tasks retry through the connections' owner, and end only when that raises something new.
    connections = getattr(client, "client", None) or client._client

    async def refuse(*_: object, **__: object) -> None:
        raise asyncio.CancelledError

    connections._get_conn = connections.coordinator_lookup = connections._maybe_wait_metadata = refuse
    connections.force_metadata_update = lambda: asyncio.ensure_future(refuse())
    if update := connections._md_update_fut:
        update.cancel()
    stopping.cancel()
    leftovers = [stopping, asyncio.create_task(connections.close())]
    if fetcher := getattr(client, "_fetcher", None):
        leftovers.append(asyncio.create_task(fetcher.close()))
    await asyncio.wait([asyncio.gather(*leftovers, return_exceptions=True)], timeout=0.5)


async def connection_errors(options: Mapping[str, Any]) -> dict[str, BaseException]:
    """Why each bootstrap server failed; empty if one answered. aiokafka's own bootstrap hides the causes."""
    own = {
        name: value
        for name, value in options.items()
        if name not in ("bootstrap_servers", "retry_backoff_ms")
    }
    failures: dict[str, BaseException] = {}
    for host, port, _ in collect_hosts(options["bootstrap_servers"], randomize=False):
        try:
            connection = await create_conn(host, port, **own)
            with contextlib.closing(connection):
                await connection.send(metadata.MetadataRequest([]))
            return {}
        except (OSError, errors.KafkaError, ValueError) as error:
            failures[f"{host}:{port}"] = error
    return failures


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
        throttle=types.Int32,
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


class _TopicsRequest(api.Request[_TopicsStruct]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def build(self, _: object) -> _TopicsStruct:
        return _TopicsStruct([(None, name) for name in self._names], False, False, False)
