"""Who is asking, and whether they may see gambler data or act on it.

On loopback, while nobody can sign in, any program of this machine may. The Host header is checked there, because
a web page from elsewhere can point a name of its own at 127.0.0.1.
"""

import asyncio
import contextlib
import hmac
import secrets
import time
from base64 import b64decode
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address, ip_network
from typing import Literal, NamedTuple

from aiohttp import hdrs, web
from yarl import URL

from dicewatch.cases.people import MOST_NAME, PasswordHash, People, Role, Session, name_key
from dicewatch.errors import DicewatchError
from dicewatch.settings import Settings
from dicewatch.web.attempts import Attempts

COOKIE = "dicewatch"

_CATCH_UP_SECONDS = 3
_NOBODYS_PASSWORD = PasswordHash(bytes(16))
_MOST_SIGNED_OUT = 10_000


class Visitor(NamedTuple):
    name: str | None
    role: Role
    by: Literal["loopback", "token", "session", "password", "proxy"]


class Access:
    def __init__(self, settings: Settings, people: People) -> None:
        self._settings, self._people = settings, people
        self._token = settings.http_token.get_secret_value() if settings.http_token else ""
        self._on_loopback = _is_loopback(settings.http_host)
        self._allowed_hosts = {_host_name(host) for host in settings.http_allowed_hosts}
        self._proxies = [ip_network(network) for network in settings.http_trusted_proxies]
        self._attempts = Attempts()
        self._hashing = ThreadPoolExecutor(1, "passwords")  # one, so that guesses cannot starve the stream
        self._signed_out: dict[str, None] = {}

    @property
    def ways_in(self) -> list[str]:
        ways = {
            "password": self._people.accounts,
            "token": self._token,
            "proxy": self._settings.http_user_header,
        }
        return [way for way, is_set in ways.items() if is_set]

    @property
    def is_off(self) -> bool:
        return not (self._on_loopback or self.ways_in)

    def refusal(self, request: web.Request) -> str | None:
        """Why this request is not served, whoever sends it."""
        if self.is_off:
            return (
                "the console and API are off: away from loopback they need an operator (`dicewatch operators add`),"
                " DICEWATCH_HTTP_TOKEN or DICEWATCH_HTTP_USER_HEADER"
            )
        if self._on_loopback or self._allowed_hosts:
            host = _host_name(request.headers.get(hdrs.HOST, ""))
            if not host or not (_is_loopback(host) or host in self._allowed_hosts):
                return "the Host header is not among DICEWATCH_HTTP_ALLOWED_HOSTS"
        if request.method not in (hdrs.METH_GET, hdrs.METH_HEAD) and self._is_from_elsewhere(request):
            return "another site's page may not write here"
        return None

    async def identify(self, request: web.Request) -> Visitor | None:
        """Raises TooManyAttemptsError, or DicewatchError while it cannot tell."""
        if not self.ways_in:
            return Visitor(None, "operator", "loopback")
        if name := self._proxys_user(request):
            account = self._people.account(name)
            role = account.role if account else "operator"
            return role and Visitor(name, role, "proxy")
        scheme, _, credential = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        if scheme.lower() == "bearer" and self._is_token(request, credential):
            return Visitor(None, "viewer", "token")
        if (cookie := request.cookies.get(COOKIE)) and (visitor := await self._holder(cookie)):
            return visitor
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                name, _, password = b64decode(credential).decode().partition(":")
                return await self._check_password(request, name, password)
        return None

    async def sign_in(self, request: web.Request, name: str, secret: str) -> str | None:
        """A cookie for the right password or, with no name, for the token."""
        expires = round(time.time() + self._settings.sign_in_hours * 3600)
        cookie = f"{expires}.{secrets.token_urlsafe(32)}"
        if not name:
            return (
                f"{cookie}.{self._signature(cookie)}" if self._is_token(request, secret, typed=True) else None
            )
        account = self._people.account(name)
        if not (await self._check_password(request, name, secret) and account and account.password):
            return None
        await self._people.note_session(cookie, Session(expires, account.name, account.password.salt))
        return cookie

    async def sign_out(self, cookie: str) -> None:
        if self._is_of_token(cookie):
            # Here at once, because a deployment that predates operators has no topic to tell the others by.
            self._signed_out[cookie] = None
            if len(self._signed_out) > _MOST_SIGNED_OUT:
                del self._signed_out[next(iter(self._signed_out))]
            if not self._people.replica.missing:
                await self._people.note_session(cookie, Session(int(cookie.partition(".")[0])))
        elif self._people.session(cookie):
            await self._people.note_session(cookie, None)

    async def _holder(self, cookie: str) -> Visitor | None:
        people = self._people
        if self._is_of_token(cookie):
            ended = people.session(cookie) or cookie in self._signed_out
            return (
                None
                if ended or int(cookie.partition(".")[0]) < time.time()
                else Visitor(None, "viewer", "session")
            )
        if cookie.count(".") != 1:
            return None
        # It may have begun on another instance a moment ago.
        asked = time.monotonic()
        try:
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                await people.replica.until(
                    lambda: people.session(cookie) or people.replica.complete_at > asked
                )
        except TimeoutError:
            raise DicewatchError("cannot check the sign-in until Kafka answers") from None
        session = people.session(cookie)
        account = people.account(session.name) if session and session.name else None
        if not (session and account and account.role and account.password):
            return None
        lasts = session.expires >= time.time() and session.salt == account.password.salt
        return Visitor(account.name, account.role, "session") if lasts else None

    async def _check_password(self, request: web.Request, name: str, password: str) -> Visitor | None:
        if not self._people.replica.loaded:
            raise DicewatchError("cannot check a password until Kafka answers")
        who, address, attempt = name_key(name[:MOST_NAME]), self._address(request), object()
        # The higher limits keep a guesser from shutting out somebody at another desk with only a few tries.
        limits: dict[Hashable, int] = {(who, address): 5, (who, None): 25, (None, address): 50}
        self._attempts.begin(limits, attempt)
        account = self._people.account(name)
        stored = (account and account.password) or _NOBODYS_PASSWORD  # an unknown name takes as long
        matches = await asyncio.get_running_loop().run_in_executor(self._hashing, stored.matches, password)
        if not (matches and account and account.role):
            return None
        self._attempts.forgive(limits, attempt)
        return Visitor(account.name, account.role, "password")

    def _is_token(self, request: web.Request, text: str, typed: bool = False) -> bool:
        """A program that keeps sending one outdated token counts once, and so shuts out none of its neighbours."""
        limits: dict[Hashable, int] = {("token", typed, self._address(request)): 10}
        attempt = object() if typed else self._signature(text)
        self._attempts.begin(limits, attempt)
        right = bool(self._token) and hmac.compare_digest(_bytes(text.strip()), _bytes(self._token))
        if right:
            self._attempts.forgive(limits, attempt)
        return right

    def _is_of_token(self, cookie: str) -> bool:
        signed, _, signature = cookie.rpartition(".")
        return bool(self._token) and hmac.compare_digest(_bytes(signature), _bytes(self._signature(signed)))

    def _signature(self, text: str) -> str:
        """The same on every instance."""
        return hmac.new(_bytes(self._token), b"session " + _bytes(text), "sha256").hexdigest()

    def _proxys_user(self, request: web.Request) -> str | None:
        header = self._settings.http_user_header
        names = request.headers.getall(header, []) if header and self._is_from_proxy(request) else []
        # With two, the proxy has added its own to one that the browser sent.
        return names[0].strip() if len(names) == 1 and names[0].isprintable() else None

    def _is_from_proxy(self, request: web.Request) -> bool:
        return request.remote is not None and any(
            ip_address(request.remote) in each for each in self._proxies
        )

    def _address(self, request: web.Request) -> str:
        """A proxy's word is taken only where it was named as one, since otherwise a guesser could vary it."""
        named = "http_trusted_proxies" in self._settings.model_fields_set and self._is_from_proxy(request)
        chain = ",".join(request.headers.getall(hdrs.X_FORWARDED_FOR, [])) if named else ""
        return chain.rpartition(",")[2].strip()[:64] or request.remote or ""

    def _is_from_elsewhere(self, request: web.Request) -> bool:
        """Browsers send Sec-Fetch-Site over TLS and to loopback, and Origin with any POST. Programs send neither."""
        if site := request.headers.get("Sec-Fetch-Site"):
            return site not in ("same-origin", "none")
        if (origin := request.headers.get(hdrs.ORIGIN)) is None:
            return False
        ours = {request.headers.get(name, "").lower() for name in (hdrs.HOST, hdrs.X_FORWARDED_HOST)} - {""}
        return origin.partition("://")[2].lower() not in ours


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
