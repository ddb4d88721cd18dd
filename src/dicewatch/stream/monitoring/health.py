"""How one worker is doing. No I/O."""

import time
from collections.abc import Iterable

from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.stored.control import Gap


class Health:
    def __init__(self, name: str) -> None:
        self.name = name
        self.restored = False
        self.gap: Gap | None = None
        """The loss that it has stopped for."""
        self.trouble: str | None = None
        self.progressed = time.monotonic()
        self._failing = False

    def note_failure(self, trouble: str) -> None:
        self.restored, self._failing, self.trouble = False, True, trouble

    def note_progress(self, cursors: Iterable[Cursor] = (), *, new_ground: bool = False) -> None:
        """After a fault only new ground counts, or a worker that fails at one offset for ever would look well."""
        self._failing &= not new_ground
        if not self._failing:
            self.trouble = next((cursor.trouble for cursor in cursors if cursor.trouble), None)
            if not self.trouble:
                self.progressed = time.monotonic()
