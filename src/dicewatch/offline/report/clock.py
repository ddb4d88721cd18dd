"""Times as exact as the file gave them, and no more."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, time, tzinfo
from typing import Literal, Self

from dicewatch.events.messages import Finding
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.scan import Digest
from dicewatch.wording import local_time


@dataclass(frozen=True)
class Clock:
    zone: tzinfo
    knows: Literal["times", "dates", "nothing"]

    @classmethod
    def of(cls, file: RollFile, digest: Digest, other_times: Iterable[str] = ()) -> Self:
        """A date with no time was read as midnight, so nothing but midnights means dates."""
        if not file.timed:
            return cls(UTC, "nothing")
        findings: list[Finding] = [*digest.alerts, *digest.segments]
        times = {*other_times, *(each for found in findings for each in (found.start, found.end))}
        for zone in (file.timezone, UTC):
            if all(_is_midnight(datetime.fromisoformat(each), zone) for each in times):
                return cls(zone, "dates")
        return cls(file.timezone, "times")

    def __call__(self, message_time: str) -> str:
        text = local_time(message_time, self.zone)
        return {"times": text, "dates": text.split()[0], "nothing": ""}[self.knows]

    @property
    def note(self) -> str:
        return {
            "times": f"Times are in {self.zone}.",
            "dates": "The file gives dates and no times, so it cannot point to video.",
            "nothing": "The file gives no times, so it cannot point to video.",
        }[self.knows]


def _is_midnight(moment: datetime, zone: tzinfo) -> bool:
    return moment.timestamp() == datetime.combine(moment.astimezone(zone), time(), zone).timestamp()
