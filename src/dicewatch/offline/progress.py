"""What the file commands say on standard error."""

import sys
import time

from dicewatch.printable import printable

_MOST_BAD_ROWS_ON_A_TERMINAL = 30
_TERMINAL_PAUSE = 0.5
_LOG_PAUSE = 10.0


class Progress:
    def __init__(self, name: str, unit: str) -> None:
        self._name = name
        self._unit = unit
        self._terminal = sys.stderr.isatty()
        self._last_progress = time.monotonic()
        self._progress_shown = False
        self._bad_rows = 0

    def note(self, text: str) -> None:
        self.clear()
        print(f"dicewatch: {self._name}: {printable(text)}", file=sys.stderr)

    def bad_row(self, line: int, reason: str) -> None:
        self._bad_rows += 1
        if not self._terminal or self._bad_rows <= _MOST_BAD_ROWS_ON_A_TERMINAL:
            self.note(f"{self._unit} {line}: {reason}")
        elif self._bad_rows == _MOST_BAD_ROWS_ON_A_TERMINAL + 1:
            self.note("more bad rows follow: add 2>FILE to list them all")

    def show(self, task: str, share: float | None = None) -> None:
        """One line that rewrites itself on a terminal; in a log, a line now and then."""
        if time.monotonic() - self._last_progress < (_TERMINAL_PAUSE if self._terminal else _LOG_PAUSE):
            return
        self._last_progress = time.monotonic()
        text = task if share is None else f"{task} {share:.0%}"
        if self._terminal:
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
            self._progress_shown = True
        else:
            self.note(text)

    def clear(self) -> None:
        if self._progress_shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._progress_shown = False
