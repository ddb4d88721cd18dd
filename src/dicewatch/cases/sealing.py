"""Copies each alert's throws to the `evidence` topic, and deletes the copy once the alert has aged out."""

import asyncio
import logging
import time
from collections.abc import Callable

from dicewatch.cases.history import History
from dicewatch.cases.replica import Replica
from dicewatch.cases.throws import Seal, Throws
from dicewatch.detection.rules import DAY_MS
from dicewatch.stream.control import now_ms
from dicewatch.stream.kafka.connection import explain
from dicewatch.stream.stored.blocks import Block
from dicewatch.stream.stored.encoding import dump

log = logging.getLogger(__name__)

_ROUND_SECONDS = 3
_SWEEP_SECONDS = 3600
_CLOCK_SLACK_MS = 600_000
_REST_PER_WORK = 30  # the stream comes first: throws are kept for days, so nothing here is urgent
_WORK_SECONDS = 0.1
_TURNS_PER_ROUND = 10
_MOST_BYTES_AT_ONCE = 2**21


class Sealer:
    """Two at once do no harm: a reader takes the union of what they wrote."""

    def __init__(self, history: History, throws: Throws, alerts: Replica, blocks: Replica) -> None:
        self._history, self._throws = history, throws
        self._alerts, self._blocks = alerts, blocks
        self._made: dict[str, int] = {}
        self._looked_to = 0
        self._swept = -float(_SWEEP_SECONDS)

    async def run(self, is_on_duty: Callable[[], bool]) -> None:
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            try:
                if is_on_duty() and not self._blocks.missing:
                    await self.round()
            except Exception as error:
                log.warning("cannot keep alerts' throws just now", extra={"cause": explain(error)})

    async def round(self) -> None:
        await self._alerts.complete(time.monotonic())
        await self._blocks.complete()
        if not self._alerts.loaded or "alerts" in self._alerts.missing:
            return
        if time.monotonic() - self._swept >= _SWEEP_SECONDS:
            await self._sweep()
        revisions = await self._history.revisions(self._looked_to - _CLOCK_SLACK_MS)
        if due := [
            (alert, revised) for alert, revised, live in revisions if self._is_due(alert, revised, live)
        ]:
            # An alert's throws were committed before it was, so after this they are all here.
            await self._blocks.complete(time.monotonic())
            since = await self._throws.kept_since()
            # Alerts from before the first kept throw have none.
            due = [each for each in due if since is not None and each[1] >= since - _CLOCK_SLACK_MS]
        # Not all at one go: after a long backlog, newer alerts would wait for hours.
        for _ in range(_TURNS_PER_ROUND):
            began = time.monotonic()
            await self._seal_some(due)
            if not due:
                self._looked_to = min(now_ms(), max((each[1] for each in revisions), default=self._looked_to))
                return
            await asyncio.sleep(min(time.monotonic() - began, 2 * _WORK_SECONDS) * _REST_PER_WORK)

    def _is_due(self, alert_id: str, revised: int, live: int) -> bool:
        """When it is raised, when it ends, and daily in between."""
        made = self._made.get(alert_id)
        return made is None or made < revised - (DAY_MS if live else 0)

    async def _seal_some(self, due: list[tuple[str, int]]) -> None:
        """Takes them off the list."""
        entries: dict[bytes, bytes | None] = {}
        made: dict[str, int] = {}
        size, until = 0, time.monotonic() + _WORK_SECONDS
        while due and size < _MOST_BYTES_AT_ONCE and (not made or time.monotonic() < until):
            alert_id, revised = due.pop()
            if filed := await self._history.one(alert_id):
                events = await self._throws.of_alert(filed.alert)
                blocks: list[Block | None] = await asyncio.to_thread(list, Block.split(events, 0))
                entries |= dict.fromkeys(await self._throws.seal_keys(alert_id))
                # Under new keys, so that a write that fails halfway spoils no earlier seal.
                seals = [dump(Seal(alert_id, revised, block)) for block in blocks or [None]]
                fresh = {
                    f"{alert_id}/{revised}/{piece:04}".encode(): seal for piece, seal in enumerate(seals)
                }
                entries |= fresh
                made[alert_id], size = revised, size + sum(map(len, seals))
        for some in (
            {key: value for key, value in entries.items() if bool(value) == new} for new in (True, False)
        ):
            if some:
                await self._blocks.append("evidence", some)
        self._made |= made

    async def _sweep(self) -> None:
        self._made = await self._throws.seal_times()
        await self._alerts.complete(time.monotonic())
        held = {each[0] for each in await self._history.revisions(-1)}
        for alert_id in self._made.keys() - held if self._alerts.loaded else ():
            if keys := await self._throws.seal_keys(alert_id):
                await self._blocks.append("evidence", dict.fromkeys(keys))
            del self._made[alert_id]
        self._swept, self._looked_to = time.monotonic(), 0
