"""Two parts of a broker's answer to a login that aiokafka ignores. This leans on its internals."""

import math
import time
from collections.abc import Awaitable
from typing import Any

import aiokafka.conn
from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.protocol.admin import SaslAuthenticateRequest

_REPLACE_AFTER = 0.8  # of a session's life


class _Connection(AIOKafkaConnection):  # type: ignore[misc]
    _replace_at = math.inf

    def send(self, request: Any, expect_response: bool = True) -> Any:
        answer = super().send(request, expect_response)
        return self._read_login(answer) if isinstance(request, SaslAuthenticateRequest) else answer

    async def _read_login(self, answer: Awaitable[Any]) -> Any:
        asked = time.monotonic()
        response = await answer
        # A refused token gets a challenge, and no error code (RFC 7628).
        if self._sasl_mechanism == "OAUTHBEARER" and response.sasl_auth_bytes and not response.error_code:
            raise errors.SaslAuthenticationFailed
        if lifetime_ms := getattr(response, "session_lifetime_ms", 0):
            self._replace_at = asked + _REPLACE_AFTER * lifetime_ms / 1000
        return response

    def connected(self) -> bool:
        """Asked before each request. The broker would fail the first one after the session's end."""
        if time.monotonic() > self._replace_at and not self._requests:
            self.close(reason=CloseReason.IDLE_DROP)
        return bool(super().connected())


def watch_sessions() -> None:
    """From now on, in every client."""
    aiokafka.conn.AIOKafkaConnection = _Connection
