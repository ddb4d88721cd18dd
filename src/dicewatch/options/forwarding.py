"""Settings of `dicewatch forward`."""

import re
from typing import Annotated

from annotated_types import Ge

from dicewatch.options.declaring import After, Secret


class PrivateUrl(Secret):
    """May hold a password, so it is never shown. It has a flag all the same."""


def _console_url(url: str) -> str:
    if not re.fullmatch(r"https?://[A-Za-z0-9._:\[\]-]+(/[A-Za-z0-9._~/%-]*)?", url):
        raise ValueError("should be a URL such as https://dicewatch.example, with no login or query")
    return url.rstrip("/")


class ForwardingOptions:
    webhook_url: Annotated[PrivateUrl | None, "where to POST each alert message"] = None
    webhook_secret: Annotated[Secret | None, "signs each webhook request"] = None
    alertmanager_url: Annotated[PrivateUrl | None, "Alertmanager's base URL"] = None
    chat_urls: Annotated[
        Secret | None, "Apprise URLs for Slack, Teams, e-mail and others, separated by spaces"
    ] = None
    console_url: Annotated[
        Annotated[str, After(_console_url)] | None, "where people open the console, for links to alerts"
    ] = None
    page_within_hours: Annotated[
        float, Ge(0), "Alertmanager and chat are not told of rolls older than this; 0 for no limit"
    ] = 24
