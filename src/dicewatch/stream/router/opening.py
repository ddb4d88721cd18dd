"""Asking the brokers where a router's input partitions stand, at its start."""

import asyncio
from datetime import datetime

from dicewatch.settings import Settings
from dicewatch.stream.kafka.wire import Broker, KafkaError
from dicewatch.stream.router.inputs import Inputs
from dicewatch.stream.router.recovery import Log, Plan, Start, within_log
from dicewatch.stream.stored.checkpoints import Position
from dicewatch.stream.worker.losses import Losses


async def open_partitions(
    inputs: Inputs, partitions: range, plan: Plan, broker: Broker, settings: Settings, losses: Losses
) -> list[str]:
    """Adds them to `inputs`, and returns what was lost of them. Raises GapError."""
    topic, bookmark = settings.rolls_topic, plan.bookmark

    async def look(partition: int) -> tuple[Position, Log | None]:
        position = bookmark.positions.get(partition, Position(0))
        try:
            first, end = await broker.bounds(topic, partition)
            epoch_end = await broker.epoch_end(topic, partition, bookmark.epochs.get(partition, -1))
        except KafkaError as error:
            # One partition without a leader must not stop the others. Its first fetch will find any loss.
            if plan.start is Start.RESUMED and getattr(error, "retriable", False):
                return position, None
            raise
        if plan.start is Start.CHECKPOINT_LOST:
            position = Position(
                max(0, await broker.published_offset(settings.topic("routers"), topic, partition))
            )
        elif plan.start is Start.NEW and settings.start != "earliest":
            position = Position(await broker.offset_at(topic, partition, _start_time(settings)))
            first, end = min(first, position.read_to), max(end, position.read_to)
        elif plan.start is not Start.RESUMED:
            position = Position(first)
        return position, Log(f"{topic}[{partition}]", first, end, epoch_end)

    lost: list[str] = []
    for partition, (stored, log) in zip(
        partitions, await asyncio.gather(*map(look, partitions)), strict=True
    ):
        position, missing = within_log(stored, log, losses) if log else (stored, [])
        inputs.add(
            partition,
            position,
            bookmark.epochs.get(partition, -1) if position.read_to == stored.read_to else -1,
        )
        lost += missing
    return lost


def _start_time(settings: Settings) -> int | None:
    if settings.start == "latest":
        return None
    moment = datetime.fromisoformat(settings.start)
    return max(0, int(moment.replace(tzinfo=moment.tzinfo or settings.timezone).timestamp() * 1000))
