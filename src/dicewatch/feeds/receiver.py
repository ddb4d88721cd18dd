"""What every destination of alerts has: a consumer group, metrics, and a way to report a failure."""

import logging
import random
import re
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import unquote

from prometheus_client import CollectorRegistry, Counter, Gauge

log = logging.getLogger(__name__)

REPLY_LENGTH = 500
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 30
_URL_PART = re.compile(r"[^/:@?&=#]{4,}")


class ForwardMetrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.requests = Counter(
            "dicewatch_forward_requests",
            "Requests to a receiver",
            ["target", "result"],
            registry=self.registry,
        )
        self.progress = Gauge(
            "dicewatch_forward_progress_timestamp_seconds",
            "When all that had been read was last known to be delivered, or else when the forwarder began",
            ["target"],
            registry=self.registry,
        )
        self.held = Gauge(
            "dicewatch_forward_held_messages",
            "Messages that a receiver has not taken, or that wait behind one",
            ["target"],
            registry=self.registry,
        )
        self.too_old = Counter(
            "dicewatch_forward_too_old",
            "Alerts that paged nobody because their rolls were old",
            ["target"],
            registry=self.registry,
        )


class Backoff:
    def __init__(self) -> None:
        self._wait = _FIRST_WAIT

    def next_wait(self) -> float:
        wait, self._wait = self._wait, min(2 * self._wait, _LONGEST_WAIT)
        return wait * random.uniform(0.5, 1)


class Failure(NamedTuple):
    cause: str
    reply: str = ""
    refused: bool = False
    """The receiver is up, and objects to what it was sent."""


def group_for(kind: str, address: str) -> str:
    """A group for each receiver: two forwarders in one group would each get half of the alerts."""
    return f"forward-{kind}-{blake2b(address.encode(), digest_size=4).hexdigest()}"


class Receiver:
    def __init__(self, target: str, group: str, url: str, metrics: ForwardMetrics) -> None:
        self.target, self.group = target, group
        self.progress = metrics.progress.labels(target)
        self.progress.set_to_current_time()
        self.held = metrics.held.labels(target)
        self.too_old = metrics.too_old.labels(target)
        self._accepted = metrics.requests.labels(target, "accepted")
        self._failed = metrics.requests.labels(target, "failed")
        parts = _URL_PART.findall(url.partition("://")[2])
        longest_first = sorted({url, *parts, *map(unquote, parts)}, key=len, reverse=True)
        # A short part may be a piece of some other word.
        self._secrets = re.compile(
            r"(?<=Basic )[\w+/=]{8,}|"  # the URL's login, as it was sent
            + "|".join(
                re.escape(part) if len(part) >= 8 else rf"(?<!\w){re.escape(part)}(?!\w)"
                for part in longest_first
            )
        )

    def note(self, failure: Failure | None, **sent: object) -> None:
        """Count one attempt, and log it with what was `sent` if it failed."""
        if failure is None:
            self._accepted.inc()
            return
        self._failed.inc()
        reply = self._secrets.sub("***", failure.reply)  # an error page often repeats the URL
        details = {"target": self.target, **sent, "cause": failure.cause, "reply": reply[:REPLY_LENGTH]}
        log.error("delivery failed and will be tried again", extra=details)
