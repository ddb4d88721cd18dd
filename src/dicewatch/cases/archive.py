"""An instance's copy of alerts, cases, segments and throws, and the way to add to a case."""

import asyncio
import uuid
from typing import Annotated

from msgspec import Meta, Struct

from dicewatch.cases.actions import Action, Case, Outcome, Verb
from dicewatch.cases.history import History
from dicewatch.cases.replica import Copy, Replica
from dicewatch.cases.sealing import Sealer
from dicewatch.cases.segments import Segments
from dicewatch.cases.throws import Throws
from dicewatch.errors import DicewatchError
from dicewatch.events.messages import Alert, encode, format_time
from dicewatch.settings import Settings
from dicewatch.stream.control import now_ms
from dicewatch.stream.monitoring.status import Status
from dicewatch.stream.router.keeping import LOT_THROWS

_MOST_NOTE = 4000
_MOST_COVERED = 20_000  # alerts, so that an action fits in a record
_OFFSETS_PER_RECENT_BLOCK = 3  # itself, its transaction's marker, and room for aborted ones
_BULK_PAUSE_SECONDS = 0.2
_BEHIND_SECONDS = 3


class Wish(Struct, forbid_unknown_fields=True):
    """An action, as it is asked for."""

    alert: str
    action: Verb
    outcome: Outcome | None = None
    note: Annotated[str, Meta(max_length=_MOST_NOTE)] | None = None
    user: str | None = None
    latest_seen: str | None = None

    def __post_init__(self) -> None:
        self.note = (self.note or "").strip() or None
        if self.action == "close" and not self.outcome:
            raise ValueError("a close needs an outcome: confirmed, equipment or unfounded")
        if self.action != "close" and self.outcome:
            raise ValueError("only a close has an outcome")
        if self.action == "note" and not self.note:
            raise ValueError("the note is empty")


class Archive:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        room = settings.console_megabytes * 10**6
        self.history = history = History()
        self.segments = segments = Segments(room // 4)
        self.throws = throws = Throws(room * 3 // 4)
        # Apart, so that a new alert never waits behind a month of throws.
        self.alerts = Replica(
            settings,
            {
                "alerts": Copy(history.take_alerts, history.expire_alerts),
                "cases": Copy(history.take_actions, history.expire_actions),
            },
        )
        self.blocks = Replica(
            settings,
            {
                "throws": Copy(throws.take_lots, throws.expire_lots),
                "recent-throws": Copy(
                    throws.take_recent, throws.expire_recent, _OFFSETS_PER_RECENT_BLOCK * LOT_THROWS
                ),
                "evidence": Copy(throws.take_seals),
            },
            _BULK_PAUSE_SECONDS,
        )
        self.paths = Replica(
            settings, {"segments": Copy(segments.take, segments.expire)}, _BULK_PAUSE_SECONDS
        )
        self.sealer = Sealer(history, throws, self.alerts, self.blocks)

    async def run(self, status: Status) -> None:
        def watching_needs_the_quota() -> bool:
            is_behind = status.waiting_seconds() > _BEHIND_SECONDS
            return is_behind and any(notice.kind == "throttled" for notice in status.notices())

        status.blocked_outputs = lambda: self.alerts.blockages() + self.paths.blockages()
        bulk = (replica.run(watching_needs_the_quota) for replica in (self.blocks, self.paths))
        await asyncio.gather(self.alerts.run(), *bulk, self.sealer.run(status.runs_first_router))

    def close(self) -> None:
        for database in (self.history, self.segments, self.throws):
            database.close()

    async def act(self, alert: Alert, wish: Wish, user: str) -> Case:
        """Returns once Kafka has the action, and this instance has read it back."""
        if "cases" in self.alerts.missing:
            raise DicewatchError(f"topic {self._settings.topic('cases')} is missing: see `dicewatch topics`")
        case = await self.history.case_of(alert)
        action = Action(
            id=uuid.uuid4().hex,
            time=format_time(now_ms()),
            user=user,
            action=wish.action,
            outcome=wish.outcome,
            note=wish.note,
            gambler_id=alert.gambler_id,
            case=case.id,
            alert=alert.id,
            also=[each for each in case.covered_by(wish.action, wish.latest_seen) if each != alert.id][
                :_MOST_COVERED
            ],
        )
        await self.alerts.append("cases", {alert.gambler_id.encode(): encode(action)})
        return await self.history.case_of(alert)
