"""The control topic: a small table that every instance follows."""

import asyncio
import time
from typing import Self

from msgspec import Struct

from dicewatch.errors import DicewatchError
from dicewatch.settings import Settings
from dicewatch.stream.kafka.connection import client_options
from dicewatch.stream.kafka.follow import follow_records
from dicewatch.stream.kafka.producing import Outgoing, Producer
from dicewatch.stream.kafka.wire import Broker
from dicewatch.stream.stored.control import Gap, Live
from dicewatch.stream.stored.encoding import dump, load


def now_ms() -> int:
    return int(time.time() * 1000)


class Control:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._values: dict[str, bytes] = {}
        self._decoded: dict[str, object] = {}
        self._changed = asyncio.Event()
        self.heard = time.monotonic()
        self.written_at: dict[str, float] = {}
        """When each key was last seen to be written, while following."""
        self.offsets: dict[str, int] = {}
        """Of each key's last record, while following."""

    @classmethod
    async def read(cls, broker: Broker, settings: Settings) -> Self:
        """As it stands. Raises DicewatchError if there is no such deployment."""
        control, topic = cls(settings), settings.topic("control")
        if not await broker.topics([topic]):
            raise DicewatchError(
                f"topic {topic} does not exist: no daemon has run with this DICEWATCH_APP_ID"
            )
        async for batch, caught_up in (batches := follow_records(settings, {"control": 2**62})):
            for _, record in batch:
                control._note(record.key, record.value)
            if caught_up:
                break
        await batches.aclose()
        return control

    async def follow(self) -> None:
        is_news = False
        async for batch, caught_up in follow_records(self._settings, {"control": 2**62}):
            self.heard = time.monotonic()
            for _, record in batch:
                self._note(record.key, record.value)
                self.offsets[record.key.decode()] = record.offset
                if is_news:
                    self.written_at[record.key.decode()] = self.heard
            if caught_up:
                is_news = True
                self._changed.set()
                self._changed = asyncio.Event()

    def _note(self, key: bytes | None, value: bytes | None) -> None:
        if key and value:
            self._values[key.decode()] = value
            self._decoded.pop(key.decode(), None)

    def get[Value](self, key: str, kind: type[Value]) -> Value | None:
        if key in self._values and key not in self._decoded:
            self._decoded[key] = load(self._values[key], kind)
        value = self._decoded.get(key)
        return value if isinstance(value, kind) else None

    async def next_news(self) -> None:
        """Returns about once a second at least, while following."""
        await self._changed.wait()

    async def live(self) -> Live:
        """Waits until the first router has started."""
        while (live := self.get("live", Live)) is None:
            await self.next_news()
        return live

    def record(self, key: str, value: Struct) -> Outgoing:
        return Outgoing(self._settings.topic("control"), 0, key.encode(), dump(value))

    async def write(self, key: str, value: Struct) -> int:
        """Returns the record's offset."""
        record = self.record(key, value)
        async with Producer(client_options(self._settings)) as producer:
            (offset,) = await producer.send([record])
        self._note(record.key, record.value)
        return offset

    def gaps(self) -> list[Gap]:
        ids = [key.removeprefix("gap/") for key in self._values if key.startswith("gap/")]
        return [gap for gap_id in ids if (gap := self.accepted(gap_id) or self.get(f"gap/{gap_id}", Gap))]

    def accepted(self, gap_id: str) -> Gap | None:
        return self.get(f"accepted/{gap_id}", Gap)
