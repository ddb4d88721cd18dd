"""How much to ask of Kafka at a time, under a quota or on a slow link. No I/O."""

import math
import time
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Literal

Quota = Literal["fetch", "produce", "request"]

# A dead owner's open transaction holds readers up for this long, unless its successor comes first.
TRANSACTION_TIMEOUT = 10
_LONGEST_TRANSACTION_TIMEOUT = 360  # brokers allow 15 minutes by default

_QUOTA_WINDOW_SECONDS = 11  # over which a broker measures a client, by default
_LONGEST_REQUEST_THROTTLE = 1
_LONGEST_BACKOFF = 6
_LEAST_RATE = 2**14
_REMEMBER_SECONDS = 30


@dataclass
class Allowance:
    """A number of bytes, kept near what passes in `seconds`."""

    bytes: int
    least: int
    most: int
    seconds: float
    growth: float

    def note(self, size: int, seconds: float) -> None:
        factor = self.seconds / max(seconds, 1e-6)
        if factor < 1:
            self.bytes = max(self.least, int(min(size, self.bytes) * factor))
        elif 4 * size >= self.bytes:
            self.bytes = min(self.most, int(self.bytes * min(factor, self.growth)))


def fetch_allowance() -> Allowance:
    return Allowance(2**18, least=2**15, most=2**26, seconds=2, growth=4)


class TransactionPace:
    """One worker's. It outlives a producer, so that a transaction that took too long is not tried again as it was."""

    def __init__(self) -> None:
        # A quota lets ten seconds' worth through at once. Grown faster, the next would outlast its timeout.
        self.allowance = Allowance(2**19, least=2**17, most=2**24, seconds=4, growth=1.5)
        self._next_timeout = TRANSACTION_TIMEOUT

    def take_timeout(self) -> int:
        """For a new producer. A longer one is given once, because the broker may not allow it."""
        timeout, self._next_timeout = self._next_timeout, TRANSACTION_TIMEOUT
        return timeout

    @property
    def is_ample(self) -> bool:
        """Whether a transaction may be built before it is known how the last one fared."""
        return 2 * self.allowance.bytes >= self.allowance.most

    def note_overrun(self, size: int, timeout: int) -> None:
        """The next is both smaller and given longer, because some cannot be split."""
        self.allowance.bytes = self.allowance.least
        if size > self.allowance.least:
            self._next_timeout = min(6 * timeout, _LONGEST_TRANSACTION_TIMEOUT)


class FetchPace:
    """Shared by all that fetch from one broker.

    Over a quota, a broker refuses a fetch whole. Unpaced, the greediest reader would take each window's
    bytes as it opens, and starve the others.
    """

    def __init__(self) -> None:
        self.free_at = 0.0
        self._rate, self._rate_at = math.inf, 0.0
        self._refusals, self._refused_at, self._eased_at = 0, 0.0, 0.0
        self._served: deque[tuple[float, int]] = deque()

    def rate(self, now: float) -> float:
        """Bytes a second. It rises until the next refusal."""
        return float(self._rate * 1.1 ** min(now - self._rate_at, 600))

    def note_served(self, size: int, asked_at: float, now: float) -> None:
        self._served.append((now, size))
        self._forget(now)
        if asked_at > self._eased_at:
            self._refusals, self._eased_at = max(0, self._refusals - 1), now
        self.free_at = max(self.free_at, now) + size / self.rate(now)

    def note_refused(self, throttle: float, quota: Quota, asked_at: float, now: float) -> None:
        self._forget(now)
        served = sum(size for _, size in self._served) / _QUOTA_WINDOW_SECONDS
        # Under a quota on requests, smaller fetches would only make more of them.
        self._rate, self._rate_at = max(_LEAST_RATE, 0.9 * served) if quota == "fetch" else math.inf, now
        if asked_at > self._refused_at:  # fetches that were under way together count once
            self._refusals, self._refused_at = min(self._refusals + 1, 6), now
        backoff = min(0.1 * 2**self._refusals, _LONGEST_BACKOFF)
        self.free_at = max(self.free_at, now + max(throttle, backoff))

    def _forget(self, now: float) -> None:
        while self._served and self._served[0][0] < now - _QUOTA_WINDOW_SECONDS:
            self._served.popleft()


class Throttles:
    def __init__(self) -> None:
        self.seconds = 0.0
        """All that the brokers have asked for, over all connections."""
        self.fetch_paces: dict[int | None, FetchPace] = defaultdict(FetchPace)
        self._latest: dict[Quota, float] = {}

    def note(self, request: Quota, seconds: float) -> None:
        self.seconds += seconds
        self._latest[self.quota_behind(request, seconds)] = time.monotonic()

    def quota_behind(self, request: Quota, seconds: float) -> Quota:
        """A broker does not say. But only the quota on requests touches those that carry no records."""
        return "request" if seconds <= _LONGEST_REQUEST_THROTTLE and self.sparing_requests else request

    @property
    def sparing_requests(self) -> bool:
        """Routine requests must then be rare: if they alone use the quota up, no fetch is ever served."""
        return "request" in self.recent()

    def recent(self) -> list[Quota]:
        return [quota for quota, at in self._latest.items() if at > time.monotonic() - _REMEMBER_SECONDS]


THROTTLES = Throttles()
"""A quota is on the client id or the login, so all of a process's connections share it."""
