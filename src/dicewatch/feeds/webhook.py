"""Each alert message to a webhook, signed as Standard Webhooks specifies."""

import base64
import hmac
import time

from dicewatch.errors import DicewatchError
from dicewatch.events.messages import Alert, cloud_event_headers
from dicewatch.feeds.outbox import Message
from dicewatch.feeds.posting import HttpReceiver
from dicewatch.feeds.receiver import Failure
from dicewatch.feeds.relay import Relay
from dicewatch.settings import Settings

_ENCODED = "whsec_"


class Webhook(Relay):
    _receiver: HttpReceiver

    def __init__(self, settings: Settings, receiver: HttpReceiver) -> None:
        super().__init__(settings, receiver)
        self._key = _signing_key(settings)

    async def send(self, message: Message) -> Failure | None:
        headers = self._headers(message.alert, message.payload)
        return await self._receiver.post(self._receiver.url, message.payload, headers)

    def _headers(self, alert: Alert, payload: bytes) -> dict[str, str]:
        in_kafka = cloud_event_headers(alert, payload, self._settings.app_id)
        headers = {name.replace("_", "-"): value.decode() for name, value in in_kafka}
        message_id, sent = headers["ce-id"], str(int(time.time()))
        signature = hmac.digest(self._key, f"{message_id}.{sent}.".encode() + payload, "sha256")
        return headers | {
            "webhook-id": message_id,
            "webhook-timestamp": sent,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }


def _signing_key(settings: Settings) -> bytes:
    secret = settings.webhook_secret.get_secret_value() if settings.webhook_secret else ""
    key = secret.encode()
    if secret.startswith(_ENCODED):
        try:
            key = base64.b64decode(secret.removeprefix(_ENCODED), validate=True)
        except ValueError:
            raise DicewatchError(f"DICEWATCH_WEBHOOK_SECRET: should be base64 after {_ENCODED}") from None
    if not key:
        raise DicewatchError("a webhook needs DICEWATCH_WEBHOOK_SECRET, which signs each request")
    return key
