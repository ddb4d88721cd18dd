"""Settings of `dicewatch forward`."""

from typing import Annotated

from dicewatch.options.declaring import Secret


class PrivateUrl(Secret):
    """May hold a password, so it is never shown. It has a flag all the same."""


class ForwardingOptions:
    webhook_url: Annotated[PrivateUrl | None, "where to POST each alert message"] = None
    webhook_secret: Annotated[Secret | None, "signs each webhook request"] = None
    alertmanager_url: Annotated[PrivateUrl | None, "Alertmanager's base URL"] = None
