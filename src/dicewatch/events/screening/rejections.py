"""Notices a feed of which next to nothing can be read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

from dicewatch.events.activity import Rejecting

_ENOUGH = 3
_PATIENCE_MS = 20_000  # after this long two will do: a table throws only twice a minute
_FULL = 20
_WORTH_OF_A_GOOD_EVENT = 5
_MOST_CAUSES = 100


class Rejection(Protocol):
    @property
    def code(self) -> str: ...

    @property
    def reason(self) -> str: ...


class Causes:
    """Counts rejections by code and field. A reason begins with its field."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._reasons: dict[tuple[str, str], str] = {}

    def add(self, rejections: Iterable[Rejection]) -> None:
        for rejection in rejections:
            cause = rejection.code, rejection.reason.partition(":")[0]
            if cause not in self._counts and len(self._counts) >= _MOST_CAUSES:
                cause = rejection.code, ""
            self._counts[cause] += 1
            self._reasons[cause] = rejection.reason

    def total(self) -> int:
        return self._counts.total()

    def commonest(self, most: int = 1) -> list[tuple[str, str, int]]:
        """Each one's code, latest reason and count."""
        return [(cause[0], self._reasons[cause], count) for cause, count in self._counts.most_common(most)]


class RejectionWatch:
    """A level that each rejection raises and each good event lowers five times as far."""

    def __init__(self) -> None:
        self._level = self._since = 0
        self._causes = Causes()
        self._is_on = False

    def note(self, good: int, rejected: Sequence[Rejection], now: int) -> None:
        if not self._level:
            self._since, self._causes, self._is_on = now, Causes(), False
        self._level = min(max(self._level + len(rejected) - _WORTH_OF_A_GOOD_EVENT * good, 0), _FULL)
        if self._level:
            self._causes.add(rejected)

    def current(self, now: int) -> Rejecting | None:
        self._is_on |= self._level >= _ENOUGH - (now - self._since >= _PATIENCE_MS)
        if not (self._is_on and self._level):
            return None
        ((code, reason, _),), total = self._causes.commonest(), self._causes.total()
        text = (
            f"Nearly every event is being rejected, so the floor is not watched: {total:,} so far, "
            f"most often as {code}."
        )
        return Rejecting(self._since, total, code, reason, text)
