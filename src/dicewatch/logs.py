"""Structured logs: `log.info("what happened", extra={"name": value})`."""

import json
import logging
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, event = record.levelname.lower(), record.getMessage()
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        # Values go through JSON either way, so that an id cannot forge a line or steer a terminal.
        if self._as_json:
            head = {"time": time, "level": level, "logger": record.name, "event": event}
            return json.dumps(head | fields, default=str)
        pairs = "".join(f" {name}={json.dumps(value, default=str)}" for name, value in fields.items())
        return f"{time} {level} {event}{pairs}"


def start_logging(level: str, log_format: str) -> None:
    """To standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(log_format == "json"))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    # aiokafka logs each retry as an error, and at debug level whole requests, passwords among them.
    logging.getLogger("aiokafka").setLevel(logging.INFO if level == "debug" else logging.CRITICAL)
    logging.getLogger("numba").setLevel(logging.WARNING)
