"""Following topics for ever, where a missed message does no harm to recovery."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from dicewatch.settings import Settings
from dicewatch.stream.kafka.batches import Record
from dicewatch.stream.kafka.connection import client_options, explain
from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.kafka.wire import Broker, KafkaError, LogChangedError

log = logging.getLogger(__name__)


async def follow(settings: Settings, latest: Mapping[str, int]) -> AsyncGenerator[list[tuple[str, bytes]]]:
    """Batches of (short topic name, value), from `latest[name]` offsets before each partition's end.

    Yields about once a second at least while the broker answers, and nothing while it does not.
    """
    async with aclosing(follow_records(settings, latest)) as batches:
        async for batch, _ in batches:
            yield [(name, record.value) for name, record in batch if record.value]


async def follow_records(
    settings: Settings, latest: Mapping[str, int]
) -> AsyncGenerator[tuple[list[tuple[str, Record]], bool]]:
    """Like `follow`, with whole records and whether that was all for now."""
    names = {settings.topic(name): name for name in latest}
    cursors: dict[tuple[str, str, int], Cursor] = {}
    options = client_options(settings)
    while True:
        try:
            async with Broker(options) as broker:
                found = await broker.topics(list(names))
                if len(found) < len(names):
                    raise LogChangedError("a topic is missing")
                current = []
                for topic, info in found.items():
                    for partition in range(info.partitions):
                        start, end = await broker.bounds(topic, partition)
                        known = cursors.get((topic, info.id, partition))
                        offset = known.offset if known else end - latest[names[topic]]
                        if (
                            known
                            and (cut := await broker.epoch_end(topic, partition, known.epoch)) is not None
                        ):
                            offset = min(offset, cut)
                        current.append(Cursor(topic, partition, min(max(offset, start), end)))
                        cursors[topic, info.id, partition] = current[-1]
                wait = 0.0
                while True:
                    await broker.poll(current, wait, 2**20)
                    batch = [
                        (names[cursor.topic], record) for cursor in current for record in cursor.take(2**62)
                    ]
                    caught_up = not any(cursor.behind for cursor in current)
                    wait = 1.0 if caught_up else 0.05
                    if batch or not any(cursor.trouble for cursor in current):
                        yield batch, caught_up
        except (KafkaError, LogChangedError, TimeoutError) as error:
            log.debug("cannot follow", extra={"topics": list(names), "cause": explain(error)})
            await asyncio.sleep(0.3)
