"""What the file commands say on standard error."""

import sys
import time

lazy import rich.console
lazy import rich.progress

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
        self._bar: rich.progress.Progress | None = None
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
        """A bar on a terminal; in a log, a line now and then."""
        if time.monotonic() - self._last_progress < (_TERMINAL_PAUSE if self._terminal else _LOG_PAUSE):
            return
        self._last_progress = time.monotonic()
        if not self._terminal:
            self.note(task if share is None else f"{task} {share:.0%}")
            return
        if self._bar is None or self._bar.tasks[0].description != task:
            self.clear()
            self._bar = _started_bar(task)
        self._bar.update(
            self._bar.task_ids[0], total=None if share is None else 1, completed=share, refresh=True
        )

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


def _started_bar(task: str) -> rich.progress.Progress:
    console = rich.console.Console(stderr=True)
    bar = rich.progress.Progress(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    bar.add_task(task, total=None)
    bar.start()
    console.show_cursor(True)  # or a killed scan would leave it hidden
    return bar
