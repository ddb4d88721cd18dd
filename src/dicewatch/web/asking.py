"""A request's parameters, and the form of an answer."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from aiohttp import web

from dicewatch.detection.rules import DAY_MS
from dicewatch.events.messages import encode
from dicewatch.web.access import Visitor

Json = dict[str, Any]

VISITOR = web.RequestKey("visitor", Visitor)

_DATE_ALONE = re.compile(r"\d{4}-\d\d-\d\d")
_OFFSET_WITHOUT_ITS_PLUS = re.compile(r"(:[\d.]+) (\d\d:?\d\d)$")  # in a query, a bare + is a space
_LAST_MS = 32_503_679_999_999  # the end of 2999, as for an event


class RefusedError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def answer(value: object, status: int = 200) -> web.Response:
    return web.Response(body=encode(value), status=status, content_type="application/json")


def failure(status: int, reason: str) -> web.Response:
    return answer({"error": reason.encode(errors="backslashreplace").decode()}, status)


def allow_only(request: web.Request, *names: str) -> None:
    """A misspelt filter must not pass for an answer."""
    if unknown := request.query.keys() - set(names):
        raise RefusedError(400, f"there is no parameter {min(unknown)!r}: there are {', '.join(names)}")
    if twice := [name for name in names if len(request.query.getall(name, [])) > 1]:
        raise RefusedError(400, f"{twice[0]} is given twice")


def text(request: web.Request, name: str) -> str:
    if name not in request.query:
        raise RefusedError(400, f"the query lacks {name}")
    return request.query[name]


def choice(request: web.Request, name: str, choices: Collection[str]) -> Any:
    value = request.query.get(name) or None
    if value is not None and value not in choices:
        raise RefusedError(400, f"{name} should be one of {', '.join(choices)}")
    return value


def number(request: web.Request, name: str, least: int, most: int) -> int | None:
    if not (value := request.query.get(name)):
        return None
    if not (re.fullmatch(r"[0-9]{1,12}", value) and least <= int(value) <= most):
        raise RefusedError(400, f"{name} should be a whole number from {least} to {most}")
    return int(value)


def period(request: web.Request) -> tuple[int, int]:
    """`from` and `to` in Unix milliseconds, both included. A date alone is that whole day."""
    start, end = _moment(request, "from", 0), _moment(request, "to", _LAST_MS)
    if _DATE_ALONE.fullmatch(request.query.get("to", "")):
        end += DAY_MS - 1
    if start > end:
        raise RefusedError(400, "from is after to")
    return start, end


def _moment(request: web.Request, name: str, default: int) -> int:
    if not (value := request.query.get(name)):
        return default
    try:
        moment = datetime.fromisoformat(_OFFSET_WITHOUT_ITS_PLUS.sub(r"\1+\2", value))
    except ValueError:
        raise RefusedError(400, f"{name} should be an ISO 8601 time, such as 2027-03-14T21:00:00Z") from None
    return min(max(round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000), 0), _LAST_MS)
