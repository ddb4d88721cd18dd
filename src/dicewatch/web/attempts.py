"""Limits on guessing passwords and the token. Each instance counts for itself."""

import math
import time
from collections import OrderedDict
from collections.abc import Hashable, Mapping

WINDOW_SECONDS = 300
_MOST_KEYS = 20_000


class TooManyAttemptsError(Exception):
    def __init__(self, seconds: int) -> None:
        super().__init__(f"too many attempts: try again in {seconds} s")
        self.seconds = seconds


class Attempts:
    """`limits` say, for each thing that an attempt counts against, how many may fail in a window."""

    def __init__(self) -> None:
        self._failures: OrderedDict[Hashable, dict[Hashable, float]] = OrderedDict()

    def begin(self, limits: Mapping[Hashable, int], attempt: Hashable) -> None:
        """It counts as failed until `forgive`, so that many at once gain nothing. Equal attempts count once."""
        now = time.monotonic()
        recent = {
            key: {
                each: then
                for each, then in self._failures.get(key, {}).items()
                if now - then < WINDOW_SECONDS
            }
            for key in limits
        }
        if full := [min(recent[key].values()) for key, most in limits.items() if len(recent[key]) >= most]:
            raise TooManyAttemptsError(math.ceil(max(full) + WINDOW_SECONDS - now))
        for key, failures in recent.items():
            self._failures[key] = {attempt: now} | failures
            self._failures.move_to_end(key)
        while len(self._failures) > _MOST_KEYS:
            self._failures.popitem(last=False)

    def forgive(self, limits: Mapping[Hashable, int], attempt: Hashable) -> None:
        for key in limits:
            self._failures.get(key, {}).pop(attempt, None)
