"""Structured logs: `log.info("what happened", extra={"name": value})`."""

import json
import logging
import threading
from collections import Counter
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}

WINDOW_SECONDS = 60.0
_MOST_IDENTICAL = 10
_MOST_ALIKE = 100
# aiokafka logs each retry as an error. Like the others, it also logs whole requests, secrets among them.
_SILENCED = ("aiokafka", "botocore", "urllib3", "requests_oauthlib", "oauthlib")


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, event = record.levelname.lower(), record.getMessage()
        fields = _fields(record)
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        # Values go through JSON either way, so that an id cannot forge a line or steer a terminal.
        if self._as_json:
            head = {"time": time, "level": level, "logger": record.name, "event": event}
            return json.dumps(head | fields, default=str)
        pairs = "".join(f" {name}={json.dumps(value, default=str)}" for name, value in fields.items())
        return f"{time} {level} {event}{pairs}"


class _BoundedHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """In each window it writes a few of any one line, and a hundred warnings or errors from one statement.

    The window's end brings the last of the rest, with the number of them all. Debug lines are never left out.
    """

    def __init__(self) -> None:
        super().__init__()
        self._seen: Counter[object] = Counter()
        self._left_out: dict[object, tuple[logging.LogRecord, int]] = {}
        self._closing = threading.Event()
        # Now, not with a line: a thread that is started while the interpreter ends hangs it.
        threading.Thread(target=self._end_windows, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        statement = record.pathname, record.lineno
        if record.levelno <= logging.DEBUG or self._admits(record, statement):
            super().emit(record)
        else:
            self._left_out[statement] = record, self._left_out.get(statement, (record, 0))[1] + 1

    def _admits(self, record: logging.LogRecord, statement: object) -> bool:
        line = hash((statement, record.getMessage(), repr(_fields(record))))
        if self._seen[line] >= _MOST_IDENTICAL or self._seen[statement] >= _MOST_ALIKE:
            return False
        self._seen[line] += 1
        self._seen[statement] += record.levelno >= logging.WARNING
        return True

    def _end_windows(self) -> None:
        while not self._closing.wait(WINDOW_SECONDS):
            self._end_window()

    def _end_window(self) -> None:
        self.acquire()
        try:
            for last, count in self._left_out.values():
                last.lines_left_out = count
                super().emit(last)
            self._seen, self._left_out = Counter(), {}
        finally:
            self.release()

    def close(self) -> None:
        self._closing.set()
        self._end_window()
        super().close()


def start_logging(level: str, log_format: str) -> None:
    """To standard error."""
    handler = _BoundedHandler()
    handler.setFormatter(_Formatter(log_format == "json"))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    for name in _SILENCED:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if level == "debug":
        logging.getLogger("aiokafka").setLevel(logging.INFO)
    logging.getLogger("numba").setLevel(logging.WARNING)
