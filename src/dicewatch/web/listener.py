"""Keeps all that the console shows up to date, from the topics that every instance writes."""

import asyncio
import time

from dicewatch.cases.archive import Archive
from dicewatch.cases.history import readable
from dicewatch.cases.people import People
from dicewatch.cases.replica import Copy, Replica
from dicewatch.events.activity import FloorReport
from dicewatch.events.messages import ModelVersion
from dicewatch.settings import Settings
from dicewatch.stream.control import now_ms
from dicewatch.stream.kafka.batches import Records
from dicewatch.stream.monitoring.status import Status
from dicewatch.web.floor import MAX_MODELS, FloorState

_FLOOR_REPORTS = 3600  # read at a start: an hour or more of one instance's, which spans a shooter's wait
_LOST_AFTER_MS = 6000
_TURN_SECONDS = 0.002


class Listener:
    def __init__(self, settings: Settings) -> None:
        self.floor = FloorState()
        self.people = People(settings)
        self.archive = Archive(settings)
        self.reports = Replica(
            settings,
            {
                "floor": Copy(self._take_reports, reach=_FLOOR_REPORTS),
                "models": Copy(self._take_models, reach=2 * MAX_MODELS),  # markers take half of the offsets
            },
        )

    @property
    def heard(self) -> int | None:
        """When Kafka last answered about alerts, in Unix milliseconds."""
        return self.archive.alerts.heard

    @property
    def connected(self) -> bool:
        return self.heard is not None and now_ms() - self.heard < _LOST_AFTER_MS

    def loading(self) -> list[str]:
        """What has not been read to its end since the start."""
        archive = self.archive
        parts = {
            "alerts": archive.alerts,
            "tables": self.reports,
            "throws": archive.blocks,
            "segments": archive.paths,
        }
        return [name for name, replica in parts.items() if not replica.loaded]

    def missing_topics(self) -> list[str]:
        return self.archive.blocks.missing + self.archive.alerts.missing + self.people.replica.missing

    async def run(self, status: Status) -> None:
        """Until cancelled."""

        async def once_guarded() -> None:
            # Until then nobody knows whether a sign-in is needed, so there must be nothing to see.
            await self.people.replica.complete()
            await asyncio.gather(self.reports.run(), self.archive.run(status))

        await asyncio.gather(self.people.replica.run(), once_guarded())

    async def _take_reports(self, _: int, records: Records) -> None:
        """Gives the stream a turn every few milliseconds."""
        turn_began = time.monotonic()
        for _record, report in readable(records, FloorReport):
            self.floor.add_report(report, now_ms())
            if time.monotonic() - turn_began > _TURN_SECONDS:
                await asyncio.sleep(0)
                turn_began = time.monotonic()

    async def _take_models(self, _: int, records: Records) -> None:
        for _record, model in readable(records, ModelVersion):
            self.floor.add_model(model)
