"""Who may sign in, and who has: the `operators` topic. It holds no password, and nothing that works as a cookie."""

import contextlib
import hashlib
import hmac
import secrets
import time
import unicodedata
from typing import Literal, Self

from msgspec import Struct

from dicewatch.cases.replica import Copy, Replica
from dicewatch.errors import DicewatchError
from dicewatch.events.messages import format_time
from dicewatch.settings import Settings
from dicewatch.stream.control import now_ms
from dicewatch.stream.kafka.batches import Records
from dicewatch.stream.stored.encoding import dump, load

Role = Literal["operator", "viewer"]

LEAST_PASSWORD = 10
MOST_PASSWORD = 256
MOST_NAME = 128


class PasswordHash(Struct, frozen=True):
    """By scrypt, in 16 MiB."""

    salt: bytes
    digest: bytes = b""
    n: int = 2**14
    r: int = 8
    p: int = 5

    @classmethod
    def of(cls, password: str) -> Self:
        blank = cls(secrets.token_bytes(16))
        return cls(blank.salt, blank._derive(password))

    def matches(self, password: str) -> bool:
        """Slow, on purpose."""
        return hmac.compare_digest(self._derive(password), self.digest)

    def _derive(self, password: str) -> bytes:
        typed = unicodedata.normalize("NFKC", password).encode(errors="backslashreplace")
        return hashlib.scrypt(typed, salt=self.salt, n=self.n, r=self.r, p=self.p, dklen=32)


class Account(Struct, frozen=True):
    name: str
    role: Role | None
    """None once removed. The account stays, so that removing the last one does not open the console to all."""
    password: PasswordHash | None
    changed: str


class Session(Struct, frozen=True):
    expires: int
    name: str | None = None
    """None marks a session of the shared token that was signed out."""
    salt: bytes = b""
    """Of the password that began it, so that a new password ends it."""


_ACCOUNT = b"account/"
_REMOVED = Account("", None, None, "")


def name_key(name: str) -> str:
    """Names that differ only in case, or in how an accent is encoded, are one person's."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


class People:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.replica = Replica(settings, {"operators": Copy(self.take)})
        self.accounts: dict[bytes, Account] = {}
        self._sessions: dict[bytes, Session] = {}

    async def take(self, _: int, records: Records) -> None:
        for _, _, key, value in records:
            self._sessions.pop(key, None)
            if key.startswith(_ACCOUNT):
                self.accounts[key] = _REMOVED  # so that a damaged record lets nobody in
            with contextlib.suppress(DicewatchError):
                if key.startswith(_ACCOUNT):
                    self.accounts[key] = load(value, Account)
                else:
                    self._sessions[key] = load(value, Session)

    def account(self, name: str) -> Account | None:
        return self.accounts.get(_account_key(name))

    def session(self, cookie: str) -> Session | None:
        return self._sessions.get(_session_key(cookie))

    async def add(self, name: str, role: Role, password: PasswordHash | None) -> None:
        if not (
            0 < len(name) <= MOST_NAME and name.isprintable() and name == name.strip() and ":" not in name
        ):
            raise DicewatchError(
                f"a name has 1 to {MOST_NAME} printable characters, no colon, and no space at an end"
            )
        await self._write({_account_key(name): dump(Account(name, role, password, format_time(now_ms())))})

    async def remove(self, name: str) -> None:
        await self._write({_account_key(name): dump(Account(name, None, None, format_time(now_ms())))})

    async def note_session(self, cookie: str, session: Session | None) -> None:
        """Also clears out those that have expired."""
        expired = (key for key, each in self._sessions.items() if each.expires < time.time())
        await self._write(dict.fromkeys(expired) | {_session_key(cookie): dump(session) if session else None})

    async def _write(self, entries: dict[bytes, bytes | None]) -> None:
        if self.replica.missing:
            raise DicewatchError(
                f"topic {self._settings.topic('operators')} is missing: see `dicewatch topics`"
            )
        await self.replica.append("operators", entries)


def _account_key(name: str) -> bytes:
    return _ACCOUNT + name_key(name).encode(errors="backslashreplace")


def _session_key(cookie: str) -> bytes:
    return b"session/" + hashlib.sha256(cookie.encode(errors="backslashreplace")).hexdigest().encode()
