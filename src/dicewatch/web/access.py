"""Who may see gambler data.

On loopback, any program of this machine may. The Host header is checked there, because a web page from
elsewhere can point a name of its own at 127.0.0.1. On any other address it takes the token.
"""

import hmac
from ipaddress import ip_address

from aiohttp import hdrs, web
from yarl import URL

from dicewatch.settings import Settings

COOKIE = "dicewatch"


class Access:
    def __init__(self, settings: Settings) -> None:
        self._token = settings.http_token.get_secret_value() if settings.http_token else ""
        self._on_loopback = _is_loopback(settings.http_host)
        self._allowed_hosts = {_host_name(host) for host in settings.http_allowed_hosts}
        self.is_off = not (self._on_loopback or self._token)
        # A browser keeps this in place of the token. Every instance derives the same.
        self.cookie = hmac.new(_bytes(self._token), b"console", "sha256").hexdigest()

    def refusal(self, request: web.Request) -> str | None:
        """Why this request is not served, token or no token."""
        if self.is_off:
            return "the console and API are off: away from loopback they need DICEWATCH_HTTP_TOKEN"
        if self._on_loopback or self._allowed_hosts:
            host = _host_name(request.headers.get(hdrs.HOST, ""))
            if not host or not (_is_loopback(host) or host in self._allowed_hosts):
                return "the Host header is not among DICEWATCH_HTTP_ALLOWED_HOSTS"
        return None

    def admits(self, request: web.Request) -> bool:
        scheme, _, credential = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        return (
            not self._token
            or (scheme.lower() == "bearer" and self.is_token(credential))
            or hmac.compare_digest(_bytes(request.cookies.get(COOKIE, "")), _bytes(self.cookie))
        )

    def is_token(self, text: str) -> bool:
        return hmac.compare_digest(_bytes(text.strip()), _bytes(self._token))


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a header can hold what is not UTF-8


def _host_name(authority: str) -> str | None:
    try:
        return URL(f"http://{authority}").raw_host
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
