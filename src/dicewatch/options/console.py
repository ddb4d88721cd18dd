"""Settings of the HTTP port and the console."""

from typing import Annotated

from annotated_types import Gt, Interval

from dicewatch.options.declaring import Secret, TextList


class HttpOptions:
    http_host: Annotated[str, "where the console, API and metrics listen"] = "127.0.0.1"
    http_port: Annotated[int, Interval(ge=0, le=65535), "their port"] = 8600
    http_token: Annotated[
        Secret | None, "opens the console and API; needed unless they listen on loopback"
    ] = None
    http_allowed_hosts: Annotated[
        TextList, "further names that the Host header may carry, separated by commas"
    ] = []


class ConsoleOptions:
    quiet_table: Annotated[
        float, Gt(0), "seconds of silence until the console calls a table's feed quiet"
    ] = 120
