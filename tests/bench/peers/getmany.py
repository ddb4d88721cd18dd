"""A bare aiokafka loop that reads a topic and does nothing: prints the seconds that its second pass took."""

import argparse
import asyncio
import gc
import time

from aiokafka import AIOKafkaConsumer

_WARM_UP = 50_000


async def seconds_to_read(bootstrap, topic, messages):
    async with AIOKafkaConsumer(
        topic,
        bootstrap_servers=bootstrap,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
        fetch_max_wait_ms=20,
    ) as consumer:
        for left in (min(_WARM_UP, messages), messages):
            await consumer.seek_to_beginning()
            began = time.perf_counter()
            while left > 0:
                left -= sum(map(len, (await consumer.getmany(timeout_ms=1000)).values()))
        return time.perf_counter() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bootstrap")
    parser.add_argument("topic")
    parser.add_argument("messages", type=int)
    parser.add_argument("collector", choices=["on", "off"], help="Python's cyclic garbage collector")
    arguments = parser.parse_args()
    if arguments.collector == "off":
        gc.disable()
    print(asyncio.run(seconds_to_read(arguments.bootstrap, arguments.topic, arguments.messages)))
