"""Settings of the HTTP port and the console."""

from ipaddress import ip_network
from typing import Annotated

from annotated_types import Gt, Interval

from dicewatch.options.declaring import After, Secret, TextList


def _networks(texts: list[str]) -> list[str]:
    try:
        return [str(ip_network(text, strict=False)) for text in texts]
    except ValueError:
        raise ValueError("should be IP addresses or networks, such as 10.0.4.0/24") from None


class HttpOptions:
    http_host: Annotated[str, "where the console, API and metrics listen"] = "127.0.0.1"
    http_port: Annotated[int, Interval(ge=0, le=65535), "their port"] = 8600
    http_token: Annotated[Secret | None, "a shared token that reads the console and API"] = None
    http_allowed_hosts: Annotated[
        TextList, "further names that the Host header may carry, separated by commas"
    ] = []


class ConsoleOptions:
    quiet_table: Annotated[
        float, Gt(0), "seconds of silence until the console calls a table's feed quiet"
    ] = 120
    http_user_header: Annotated[
        str | None, "the header in which a sign-in proxy names its user, such as X-Forwarded-User"
    ] = None
    http_trusted_proxies: Annotated[
        TextList, After(_networks), "the addresses or networks from which that header is believed"
    ] = ["127.0.0.1", "::1"]
    sign_in_hours: Annotated[float, Interval(gt=0, le=8784), "how long a sign-in to the console lasts"] = 12
    console_megabytes: Annotated[
        int, Interval(ge=16, le=2**30), "the most temporary disk that the console's throws and segments take"
    ] = 4096
