"""Each alert message to a webhook, in order and at least once, signed as Standard Webhooks specifies."""

import asyncio
import base64
import hmac
import logging
import time
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import CommitFailedError

from dicewatch.errors import DicewatchError
from dicewatch.events.messages import Alert, cloud_event_headers
from dicewatch.feeds.receiver import Receiver
from dicewatch.feeds.source import PATIENCE, POLL_MS, keep_consuming, read_alert, report_aged_out
from dicewatch.settings import Settings

log = logging.getLogger(__name__)

_ENCODED = "whsec_"


class Webhook:
    def __init__(self, settings: Settings, receiver: Receiver) -> None:
        self._settings = settings
        self._receiver = receiver
        self._key = _signing_key(settings)

    async def run(self) -> None:
        await keep_consuming(self._settings, self._receiver, self._consume)

    async def _consume(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        consumer.subscribe([topic])
        checked: set[TopicPartition] = set()
        while True:
            async with asyncio.timeout(PATIENCE + self._settings.session_timeout):
                # One at a time, so that the consumer's position is what has been delivered.
                batches = await consumer.getmany(timeout_ms=POLL_MS, max_records=1)
                for partition in consumer.assignment() - checked:
                    checked.add(partition)
                    if (position := await consumer.committed(partition)) is not None:
                        await report_aged_out(consumer, {partition: position})
            for (record,) in batches.values():
                if alert := read_alert(record):
                    await self._deliver(alert, record.value)
            # With nothing new too: it shows that Kafka still answers.
            with suppress(CommitFailedError):  # a rebalance: the next owner repeats this message
                await asyncio.wait_for(consumer.commit(), PATIENCE)
                self._receiver.progress.set_to_current_time()

    async def _deliver(self, alert: Alert, payload: bytes) -> None:
        while not await self._receiver.post(self._receiver.url, payload, self._headers(alert, payload)):
            await self._receiver.backoff.wait()
        log.info("delivered", extra={"target": "webhook", "alert": alert.id, "revision": alert.revision})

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
