"""What the receivers that reach people share: which alerts are worth a page, and where to look."""

import logging
from datetime import datetime
from urllib.parse import quote

from dicewatch.events.messages import Alert
from dicewatch.feeds.receiver import Receiver
from dicewatch.settings import Settings

log = logging.getLogger(__name__)


class Recency:
    """An alert's age is judged when the daemon wrote it, so that a long outage of a receiver loses none."""

    def __init__(self, settings: Settings, receiver: Receiver) -> None:
        self.limit_ms = settings.page_within_hours * 3_600_000 or float("inf")
        self._receiver = receiver

    def is_recent(self, alert: Alert, written_ms: int) -> bool:
        latest_roll = datetime.fromisoformat(max(alert.end, alert.raised_at))
        return written_ms - 1000 * latest_roll.timestamp() <= self.limit_ms

    def pass_over(self, alert: Alert) -> None:
        if alert.status == "raised":
            self._receiver.too_old.inc()
            details = {"target": self._receiver.target, "alert": alert.id, "latest_roll": alert.end}
            log.warning("not paged: the rolls are older than DICEWATCH_PAGE_WITHIN_HOURS", extra=details)


def console_link(settings: Settings, alert_id: str) -> str | None:
    return settings.console_url and f"{settings.console_url}/#/alert?id={quote(alert_id, safe='')}"
