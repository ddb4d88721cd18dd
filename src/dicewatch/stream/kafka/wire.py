"""Requests to the cluster, over aiokafka's connections.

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
from typing import Any, NamedTuple, Self

import aiokafka.client
import aiokafka.conn
import aiokafka.producer.sender
from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol import admin, commit, fetch, metadata, offset

from dicewatch.stream.kafka import protocol
from dicewatch.stream.kafka.batches import Record, first_header
from dicewatch.stream.kafka.clients import Mutes
from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.kafka.pacing import THROTTLES, fetch_allowance

KafkaError: type[Exception] = errors.KafkaError

_READ_UNCOMMITTED, _READ_COMMITTED = 0, 1
_EARLIEST, _LATEST = -2, -1
_RETRY_SECONDS = 0.2
_SPARING_WAIT_SECONDS = 5
_TIMEOUT_MS = 8000
_LEAST_BATCH_BYTES = 16  # fewer are the useless start of one

# A transaction that follows another at once is told to wait while the markers are written: a millisecond or two.
aiokafka.producer.sender.BACKOFF_OVERRIDE = 0.003
# With its 64 KiB, reading a large response is paused and resumed at every chunk.
aiokafka.conn.READER_LIMIT = 2**26


class TopicInfo(NamedTuple):
    id: str
    """Differs when a topic is made again under the same name. All zeros on a cluster that has no ids."""
    partitions: int
    replicas: int = 1
    """Of the partition that has the fewest."""


class LogChangedError(Exception):
    """A partition is gone, or no longer holds the offset asked for."""


class UnsupportedError(errors.KafkaError):  # type: ignore[misc]
    """The broker has no version of a request that we can send."""

    def __str__(self) -> str:
        return str(self.args[0])


class Broker:
    """Connections to the cluster. A waiting `poll` holds up this object's other calls to the same node."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        # Any of aiokafka's clients could otherwise make a deleted topic again, with the wrong retention.
        aiokafka.client.MetadataRequest = partial(metadata.MetadataRequest, allow_auto_topic_creation=False)
        self._client = AIOKafkaClient(**options)
        self._fetches: dict[int | None, asyncio.Task[None]] = {}
        self._in_flight: set[Cursor] = set()
        self._allowance, self._batch_bytes = fetch_allowance(), 0
        Mutes(self._client)

    async def __aenter__(self) -> Self:
        await self._client.bootstrap()
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._fetches.values():
            task.cancel()
        await asyncio.gather(*self._fetches.values(), return_exceptions=True)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._client.close(), 1)

    @property
    def n_brokers(self) -> int:
        return len(self._client.cluster.brokers())

    async def check_versions(self) -> None:
        """Raises UnsupportedError, which names all that the daemon would miss."""
        if line := protocol.lacking(await self._versions(self._client.get_random_node())):
            raise UnsupportedError(line)

    async def poll(
        self, cursors: Iterable[Cursor], wait: float, size: int = 2**22, patience: float | None = None
    ) -> None:
        """Fetch up to `size` bytes for each cursor that has none.

        Returns when any node has answered, or after `patience` seconds while the fetches go on. A fault
        that may pass is noted in the cursor's `trouble`. Raises LogChangedError.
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
            await asyncio.wait(self._fetches.values(), timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        for leader, task in list(self._fetches.items()):
            if task.done():
                self._fetches.pop(leader).result()

    async def _fetch(self, leader: int | None, cursors: list[Cursor], wait: float, size: int) -> None:
        try:
            try:
                await self._fetch_in_turn(leader, cursors, wait, size)
            except UnsupportedError:
                raise
            except errors.KafkaError as error:
                if isinstance(error, errors.RequestTimedOutError):
                    self._allowance.bytes = self._allowance.least
                for cursor in cursors:
                    cursor.trouble = f"cannot read {cursor.where}: {describe(error)}"
            if any(cursor.trouble for cursor in cursors) and not any(cursor.fetched for cursor in cursors):
                self._refresh(*{cursor.topic for cursor in cursors})
                await asyncio.sleep(_RETRY_SECONDS)
        finally:
            self._in_flight.difference_update(cursors)

    async def _fetch_in_turn(self, leader: int | None, cursors: list[Cursor], wait: float, size: int) -> None:
        pace = THROTTLES.fetch_paces[leader]
        if (delay := pace.free_at - time.monotonic()) > 0.001:
            await asyncio.sleep(delay)
        wait = _SPARING_WAIT_SECONDS if wait and THROTTLES.sparing_requests else wait
        asked_at, wanted = time.monotonic(), defaultdict(list)
        # The broker fills its answer in this order.
        for cursor in sorted(cursors, key=lambda cursor: cursor.served_at):
            wanted[cursor.topic].append((cursor.partition, cursor.offset, size))
        total = int(min(self._allowance.bytes, pace.rate(asked_at) / 2))
        if total < 4 * self._batch_bytes:
            total = 1  # brings one whole batch, and no useless part of the next
        request = fetch.FetchRequest(int(wait * 1000), 1, total, _READ_COMMITTED, list(wanted.items()))
        response, now = await self._send(leader, request), time.monotonic()
        if response.API_VERSION < 11:
            raise UnsupportedError(protocol.lacking(await self._versions(leader), [request.API_KEY]))
        _check(response.error_code, "a fetch")

        answers = {(topic, answer[0]): answer for topic, some in response.topics for answer in some}
        if not answers:
            throttle = response.throttle_time_ms / 1000
            pace.note_refused(throttle, THROTTLES.quota_behind("fetch", throttle), asked_at, now)
            return
        served = sum(len(answer[-1] or b"") for answer in answers.values())
        pace.note_served(served, asked_at, now)
        self._allowance.note(served, now - asked_at - wait)
        for cursor in cursors:
            if answer := answers.get((cursor.topic, cursor.partition)):
                await self._accept(cursor, answer, asked_at)

    async def _accept(self, cursor: Cursor, answer: Sequence[Any], asked_at: float) -> None:
        _, code, end, stable_end, first, aborted, _, data = answer
        if code in (errors.OffsetOutOfRangeError.errno, errors.UnknownTopicOrPartitionError.errno):
            raise LogChangedError(f"{cursor.where} does not hold offset {cursor.offset}")
        if code:
            cursor.trouble = f"cannot read {cursor.where}: {errors.for_code(code).__name__}"
            return
        if data and len(data) >= _LEAST_BATCH_BYTES:
            self._batch_bytes, epoch = first_header(data)
            if epoch != cursor.epoch:
                cut = await self.epoch_end(cursor.topic, cursor.partition, cursor.epoch)
                if cut is not None and cut < cursor.offset:
                    raise LogChangedError(f"{cursor.where} was cut at offset {cut}")
            cursor.receive(data, aborted or ())
            cursor.served_at = asked_at
        cursor.first = first
        cursor.note_ends(stable_end, end, asked_at)

    async def epoch_end(self, topic: str, partition: int, epoch: int) -> int | None:
        """Where the log stops holding what leaders up to that epoch wrote. None if the broker cannot tell."""
        if epoch < 0:
            return None
        try:
            request = protocol.EpochEndRequest(topic, partition, epoch)
            end = int((await self._ask_leader(topic, partition, request, code_at=0))[-1])
        except UnsupportedError:
            return None
        return end if end >= 0 else None

    async def read(self, topic: str, partition: int, start: int, end: int) -> list[Record]:
        """The committed records in [start, end). Waits for open transactions among them."""
        return await self.read_to(Cursor(topic, partition, start), end)

    async def read_to(self, cursor: Cursor, end: int) -> list[Record]:
        records: list[Record] = []
        while cursor.offset < end:
            await self.poll([cursor], 0.2, 2**24)
            if cursor.trouble:
                raise errors.KafkaError(cursor.trouble)
            records += cursor.take(2**62)
        return [record for record in records if record.offset < end]

    async def topics(self, names: Sequence[str]) -> dict[str, TopicInfo]:
        """Those that exist."""
        response = await self._send(self._client.get_random_node(), protocol.TopicsRequest(names))
        found = {}
        for code, name, topic_id, _, partitions, *_ in response.topics:
            if code != errors.UnknownTopicOrPartitionError.errno:
                _check(code, name)
                found[name] = TopicInfo(
                    topic_id, len(partitions), min((len(p[4]) for p in partitions), default=1)
                )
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

    async def offset_at(self, topic: str, partition: int, when: int | None) -> int:
        """Of the first record stamped at or after a time. With none, or no time, the end of what is committed."""
        for which in (_LATEST,) if when is None else (when, _LATEST):
            request = offset.OffsetRequest(-1, _READ_COMMITTED, [(topic, [(partition, which)])])
            if (found := int((await self._ask_leader(topic, partition, request, code_at=1))[-1])) >= 0:
                break
        return found

    async def delete_before(self, topic: str, partition: int, before: int) -> None:
        request = admin.DeleteRecordsRequest([(topic, [(partition, before)])], _TIMEOUT_MS)
        with contextlib.suppress(UnsupportedError):  # the demo's broker trims by itself
            await self._ask_leader(topic, partition, request, code_at=2)

    async def create_topic(self, name: str, partitions: int, config: Mapping[str, str]) -> None:
        """With the cluster's default replication."""
        request = protocol.CreateRequest(name, partitions, config.items(), _TIMEOUT_MS)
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
        except UnsupportedError:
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
        try:
            return await self._client.send(node, request)
        except NotImplementedError, errors.IncompatibleBrokerVersion:
            line = protocol.lacking(await self._versions(node), [request.API_KEY])
            raise UnsupportedError(line or f"the broker lacks {type(request).__name__}") from None

    async def _versions(self, node: int | None) -> Any:
        return (await self._client.send(node, admin.ApiVersionRequest())).api_versions

    def _refresh(self, *topics: str) -> asyncio.Future[bool]:
        for topic in topics:
            self._client.add_topic(topic)
        update: asyncio.Future[bool] = self._client.force_metadata_update()
        return update


def _check(code: int, subject: str) -> None:
    if code:
        raise errors.for_code(code)(subject)


def describe(error: BaseException) -> str:
    return str(error) or type(error).__name__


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
