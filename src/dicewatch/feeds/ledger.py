"""What Alertmanager has yet to be told, and when each alert is to end there. No I/O."""

from collections.abc import Iterable
from typing import NamedTuple

from dicewatch.events.messages import Alert

_LEASE_MS = 3_600_000  # how long an alert outlives a dead forwarder
_BRIEF_MS = 60_000  # twice Alertmanager's default group_wait, within which a resolved alert pages nobody
# Alertmanager drops an end that is still ahead on its clock, and a proxy's answers may show another clock.
_REPEAT_END_MS = 900_000


class _Ended(NamedTuple):
    alert: Alert
    end_ms: int


class Ledger:
    """Each of its dicts has the latest revision of an alert, by id."""

    def __init__(self) -> None:
        self.untold: dict[str, Alert] = {}
        self._live: dict[str, Alert] = {}
        self._ended: dict[str, _Ended] = {}
        self._refused: dict[str, Alert] = {}
        self._never_told: set[str] = set()

    def knows(self, alert: Alert) -> bool:
        return any(alert.id in known for known in (self._live, self._ended, self.untold, self._refused))

    def held(self) -> int:
        return len(self.untold) + len(self._refused)

    def add(self, alert: Alert, is_news: bool) -> None:
        """What is not news was told before this process began."""
        if alert.withdrawn:
            self._never_told.discard(alert.id)
        elif is_news and not self.knows(alert):
            self._never_told.add(alert.id)
        self._refused.pop(alert.id, None)
        self._ended.pop(alert.id, None)
        if alert.status == "ended":
            self._live.pop(alert.id, None)
        else:
            self._live[alert.id] = alert
        if is_news or alert.status != "ended":
            self.untold[alert.id] = alert
        else:
            self.untold.pop(alert.id, None)

    def end_ms(self, alert: Alert, now: int) -> int:
        if alert.status != "ended":
            return now + _LEASE_MS
        if alert.id in self._ended:
            return self._ended[alert.id].end_ms
        return now + _BRIEF_MS if alert.id in self._never_told else now

    def told(self, alerts: Iterable[Alert], now: int) -> None:
        for alert in alerts:
            if alert.status == "ended":
                self._ended[alert.id] = _Ended(alert, self.end_ms(alert, now))
            del self.untold[alert.id]
            self._never_told.discard(alert.id)

    def refuse(self, alert: Alert) -> None:
        self._refused[alert.id] = self.untold.pop(alert.id)

    def repeat(self, now: int) -> None:
        """Make untold again all that is live, was refused, or has just ended."""
        self._ended = {
            id_: ended
            for id_, ended in self._ended.items()
            if now < ended.end_ms + _REPEAT_END_MS or id_ in self.untold or id_ in self._refused
        }
        self.untold |= {id_: ended.alert for id_, ended in self._ended.items()} | self._live | self._refused
        self._refused = {}
