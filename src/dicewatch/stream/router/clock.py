"""The time that a router gives the shards, by which visits end and evidence expires. No I/O."""

import time

from dicewatch.stream.control import now_ms

_TOLERANCE_MS = 300_000


class Clock:
    """This instance's clock, unless the broker's is far from it and nearer to the last time that was given.

    Once set, it runs on the monotonic clock, so a jump of the system's never reaches a shard.
    """

    def __init__(self, broker_time: int, last_given: int | None) -> None:
        """0 is for a time that is not known. If that is `last_given`, the earlier clock wins, and ends nothing."""
        self._own = self._start = now_ms()
        self._set_at = time.monotonic()
        self.notice: str | None = None
        if broker_time and abs(ahead := self._own - broker_time) > _TOLERANCE_MS:
            if last_given is None or abs(broker_time - last_given) < abs(self._own - last_given):
                self._start = broker_time
            self.notice = (
                f"The clock of a router's instance is {abs(ahead) / 3_600_000:,.1f} hours"
                f" {'ahead of' if ahead > 0 else 'behind'} the broker's. Visits and evidence go by"
                f""" {"the broker's" if self._start == broker_time else "the instance's"}."""
            )

    def at(self, monotonic: float) -> int:
        return self._start + int((monotonic - self._set_at) * 1000)

    def now(self) -> int:
        return self.at(time.monotonic())

    @property
    def jumped(self) -> bool:
        """Whether the system's clock was set, or the machine slept. Either calls for a new comparison."""
        return abs((now_ms() - self._own) - (self.now() - self._start)) > _TOLERANCE_MS
