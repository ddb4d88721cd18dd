"""What an operator asks of a deployment: its models, a pin, and going on past lost data."""

import asyncio
import contextlib
import secrets

import msgspec
from msgspec.structs import replace

from dicewatch.errors import DicewatchError
from dicewatch.events.messages import ModelVersion, format_time
from dicewatch.settings import Settings
from dicewatch.stream.control import Control, now_ms
from dicewatch.stream.kafka.clients import timeout_unless_throttled
from dicewatch.stream.kafka.connection import connect
from dicewatch.stream.kafka.wire import Broker
from dicewatch.stream.router.coordinator import can_pin
from dicewatch.stream.stored.control import Gap, Live, Pin

_DEADLINE = 60
_PIN_PATIENCE = 10


async def live_model(settings: Settings) -> Live:
    async with connect(settings) as broker, timeout_unless_throttled(_DEADLINE):
        return _live(await Control.read(broker, settings))


async def model_history(settings: Settings) -> list[ModelVersion]:
    """Oldest first."""
    async with connect(settings) as broker, timeout_unless_throttled(_DEADLINE):
        await Control.read(broker, settings)
        return await _history(broker, settings)


async def pin_model(settings: Settings, version: int | None, *, pinned: bool) -> Live | None:
    """Pin a version (None: the live one), or unpin. Returns the result, or None if no daemon has acted yet."""
    async with connect(settings) as broker, timeout_unless_throttled(_DEADLINE):
        control = await Control.read(broker, settings)
        live = _live(control)
        model = live.model if pinned else None
        if version is not None:
            model = next((m for m in await _history(broker, settings) if m.version == version), None)
            if model is None:
                raise DicewatchError(f"there is no model {version}: see `dicewatch model history`")
            if not can_pin(model, live.rules.model):
                raise DicewatchError(
                    f"model {version} has other states than the configured model (DICEWATCH_MODEL)"
                )
        pin = Pin(live.pin_number + 1, model, request=secrets.token_hex(8))
        offset = await control.write("pin", pin)
    following = asyncio.create_task(control.follow())
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PIN_PATIENCE):
                while _live(control).pin_request != pin.request:
                    if control.offsets.get("pin", 0) > offset:
                        raise DicewatchError(
                            "another pin or unpin came just after this one: see `dicewatch model`"
                        )
                    await control.next_news()
                return _live(control)
        return None
    finally:
        following.cancel()
        await asyncio.gather(following, return_exceptions=True)


async def list_gaps(settings: Settings) -> list[Gap]:
    async with connect(settings) as broker, timeout_unless_throttled(_DEADLINE):
        return (await Control.read(broker, settings)).gaps()


async def accept_gaps(settings: Settings, ids: list[str]) -> list[Gap]:
    """With no ids, all that are waiting. Returns those accepted now."""
    async with connect(settings) as broker, timeout_unless_throttled(_DEADLINE):
        control = await Control.read(broker, settings)
        if unknown := set(ids) - {gap.id for gap in control.gaps()}:
            raise DicewatchError(f"there is no gap {min(unknown)!r}: see `dicewatch gaps`")
        waiting = [gap for gap in control.gaps() if gap.waiting and (gap.id in ids or not ids)]
        accepted = [replace(gap, accepted=format_time(now_ms())) for gap in waiting]
        for gap in accepted:
            await control.write(f"accepted/{gap.id}", gap)
        return accepted


def _live(control: Control) -> Live:
    live = control.get("live", Live)
    if live is None:
        raise DicewatchError("there is no model yet: the daemon has not begun to read the rolls topic")
    return live


async def _history(broker: Broker, settings: Settings) -> list[ModelVersion]:
    topic = settings.topic("models")
    records = await broker.read(topic, 0, *await broker.bounds(topic, 0))
    return [msgspec.json.decode(record.value, type=ModelVersion) for record in records if record.value]
