"""Which instance runs which routers and shards. The group only spreads the work: fencing keeps it safe."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata

from dicewatch.settings import Settings
from dicewatch.stream.kafka.clients import abandon, spare_heartbeats
from dicewatch.stream.kafka.connection import explain

log = logging.getLogger(__name__)


def spread(kinds: Sequence[range], owned: Mapping[str, Sequence[int]]) -> dict[str, list[int]]:
    """Share out each kind of worker evenly, moving as few as possible."""
    shares: dict[str, list[int]] = {member: [] for member in sorted(owned)}
    for workers in kinds:
        had = {member: [worker for worker in owned[member] if worker in workers] for member in shares}
        least, extra = divmod(len(workers), len(shares))
        ranked = sorted(shares, key=lambda member: (len(shares[member]), -len(had[member])))
        room = {member: least + (rank < extra) for rank, member in enumerate(ranked)}
        free = list(workers)
        for wishes in (had, dict.fromkeys(shares, workers)):
            for member in ranked:
                for worker in [worker for worker in wishes[member] if worker in free][: room[member]]:
                    shares[member].append(worker)
                    free.remove(worker)
                    room[member] -= 1
    return shares


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """A member of the group, and its assignor. A worker is a partition of the state topic, which is never read here."""

    name = "dicewatch"

    def __init__(
        self, settings: Settings, options: Mapping[str, Any], assigned: Callable[[set[int]], None]
    ) -> None:
        self._settings, self._options, self._assigned = settings, options, assigned
        self._topic = settings.topic("state")
        self._owned: list[int] = []
        self.settled = asyncio.Event()
        self.unsettled_since = time.monotonic()
        self.trouble: str | None = None

    async def run(self) -> None:
        """Leaves the group when cancelled."""
        session_ms = int(self._settings.session_timeout * 1000)
        while True:
            self._consumer = AIOKafkaConsumer(
                **{**self._options, "request_timeout_ms": session_ms + 5000},
                group_id=self._settings.topic("instances"),
                enable_auto_commit=False,
                session_timeout_ms=session_ms,
                heartbeat_interval_ms=min(500, session_ms // 4),
                consumer_timeout_ms=10_000,
                partition_assignment_strategy=[self],
            )
            spare_heartbeats(self._consumer, self._settings.session_timeout / 4)
            try:
                self._consumer.subscribe([self._topic], listener=self)
                # aiokafka can stay alive and never rejoin, so being outside the group has a deadline.
                async with asyncio.timeout(self._patience()) as self._deadline:
                    await self._consumer.start()
                    while True:
                        await self._consumer.getmany(timeout_ms=2000)
            except Exception as error:
                self.trouble = explain(error)
                log.warning("joining the group again", extra={"cause": self.trouble})
            finally:
                self._unsettle()
                await abandon(self._consumer)
            await asyncio.sleep(1)

    def _patience(self) -> float:
        return 2 * self._settings.session_timeout + 10

    def _unsettle(self) -> None:
        if self.settled.is_set():
            self.settled.clear()
            self.unsettled_since = time.monotonic()

    def on_partitions_revoked(self, _: object) -> None:
        # Work goes on: most workers come straight back, and a new owner fences the rest.
        if self.settled.is_set():
            self._deadline.reschedule(asyncio.get_running_loop().time() + self._patience())
        self._unsettle()

    def on_partitions_assigned(self, partitions: set[Any]) -> None:
        self._deadline.reschedule(None)
        self._consumer.pause(*partitions)
        for partition in partitions:
            self._consumer.seek(partition, 0)
        self._owned, self.trouble = sorted(partition.partition for partition in partitions), None
        self._assigned(set(self._owned))
        self.settled.set()

    def metadata(self, topics: set[str]) -> Any:
        return ConsumerProtocolMemberMetadata(0, list(topics), msgspec.json.encode(self._owned))

    def assign(self, _: object, members: Mapping[str, Any]) -> dict[str, Any]:
        owned = {
            member: msgspec.json.decode(data.user_data, type=list[int]) for member, data in members.items()
        }
        shards, routers = self._settings.shards, self._settings.routers
        shares = spread([range(shards, shards + routers), range(shards)], owned)
        return {
            member: ConsumerProtocolMemberAssignment(0, [(self._topic, workers)], b"")
            for member, workers in shares.items()
        }

    def on_assignment(self, _: object) -> None:
        """Part of the assignor's interface."""
