"""Settings of the routers and shards, and of the log."""

from datetime import datetime
from typing import Annotated, Literal

from annotated_types import Ge, Interval

from dicewatch.options.declaring import After, Before


def _start(text: str) -> str:
    if text.lower() in ("earliest", "latest"):
        return text.lower()
    try:
        datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError("should be earliest, latest or a time such as 2027-01-04T18:00:00Z") from None
    return text.upper()


class LayoutOptions:
    shards: Annotated[
        int, Interval(ge=1, le=256), "how many parts the gamblers are split into; fixed at first start"
    ] = 4
    routers: Annotated[
        int, Interval(ge=1, le=64), "how many parts the input partitions are split into; fixed at first start"
    ] = 1


class DaemonOptions:
    start: Annotated[str, After(_start), "where a new deployment begins: earliest, latest or a time"] = (
        "earliest"
    )
    refit_interval: Annotated[float, Ge(0), "seconds between refits; 0 keeps the model fixed"] = 60
    max_gamblers: Annotated[int, Interval(ge=1, le=2**31), "the most gamblers tracked at once"] = 2_000_000
    max_tables: Annotated[int, Interval(ge=1, le=250_000), "the most tables that a router tracks at once"] = (
        100_000
    )
    session_timeout: Annotated[
        float, Interval(ge=1, le=300), "seconds until a dead instance's work is taken over"
    ] = 8
    stall_timeout: Annotated[float, Ge(2), "seconds without progress until /healthz fails"] = 30


class LoggingOptions:
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Before(str.lower), "debug, info, warning or error"
    ] = "info"
    log_format: Annotated[Literal["json", "text"], Before(str.lower), "json or text"] = "json"
