"""Slack, Teams, e-mail and whatever else Apprise reaches. Needs the extra `chat`."""

import copy
import logging
import re
from collections import Counter
from collections.abc import Iterator

from aiokafka import AIOKafkaConsumer, TopicPartition
from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType

from dicewatch.errors import DicewatchError
from dicewatch.events.messages import Alert
from dicewatch.feeds.chat_text import chat_text
from dicewatch.feeds.outbox import Message
from dicewatch.feeds.paging import Recency, console_link
from dicewatch.feeds.receiver import Failure, ForwardMetrics, Receiver, group_for
from dicewatch.feeds.relay import Relay
from dicewatch.feeds.source import read_alert
from dicewatch.settings import Settings
from dicewatch.stream.control import now_ms

_TIMEOUT_SECONDS = 30
# Apprise gives a server's own words only among its debug lines, the rest of which hold secrets.
_REPLY_LINES = ("Response Details", "Socket Exception")
_NEXT_URL = re.compile(r"[\s,]+(?=[\w+]+://)")


class Chat(Relay):
    def __init__(self, settings: Settings, receiver: Receiver, service: NotifyBase) -> None:
        super().__init__(settings, receiver)
        self._apprise = Apprise(service)
        self._format = service.resolve_format(NotifyFormat.TEXT)
        self._recency = Recency(settings, receiver)
        self._passed_over: set[str] = set()

    async def first_wanted(self, consumer: AIOKafkaConsumer, partition: TopicPartition) -> int:
        end: int = (await consumer.end_offsets([partition]))[partition]
        since = int(max(0, now_ms() - self._recency.limit_ms))
        first = (await consumer.offsets_for_times({partition: since}))[partition]
        return first.offset if first else end

    async def recall(self, consumer: AIOKafkaConsumer, partition: TopicPartition, offset: int) -> None:
        stop = min(offset, (await consumer.end_offsets([partition]))[partition])
        await consumer.seek_to_beginning(partition)
        while await consumer.position(partition) < stop:
            for record in (await consumer.getmany(partition, timeout_ms=100)).get(partition, ()):
                if record.offset < stop and (alert := read_alert(record)):
                    self._is_news(alert, record.timestamp)

    def wants(self, alert: Alert, written_ms: int) -> bool:
        if not (is_news := self._is_news(alert, written_ms)):
            self._recency.pass_over(alert)
        return is_news

    def _is_news(self, alert: Alert, written_ms: int) -> bool:
        """An alert that was raised on old rolls is news once it reaches recent ones."""
        if alert.withdrawn:
            return alert.id not in self._passed_over
        if alert.status != "raised" and alert.id not in self._passed_over:
            return False
        if self._recency.is_recent(alert, written_ms):
            self._passed_over.discard(alert.id)
            return True
        self._passed_over.add(alert.id)
        return False

    async def send(self, message: Message) -> Failure | None:
        alert = message.alert
        title, lines = chat_text(alert, self._settings.timezone)
        link = console_link(self._settings, alert.id)
        # Left to turn text into Markdown, Apprise would escape the link too.
        if self._format == NotifyFormat.MARKDOWN:
            body = "\n\n".join([*lines, f"[Open in the console]({link})"] if link else lines)
        else:
            body = "\n".join([*lines, link] if link else lines)
        result = await self._apprise.async_notify(
            body,
            title,
            notify_type=NotifyType.INFO if alert.withdrawn else NotifyType.WARNING,
            body_format=NotifyFormat.MARKDOWN if self._format == NotifyFormat.MARKDOWN else NotifyFormat.TEXT,
            timeout=_TIMEOUT_SECONDS,
            log_level=logging.DEBUG,
        )
        if result:
            return None
        said = [entry.message for entry in result.logs() if _tells_why(entry.level, entry.message)]
        return Failure(result.status.name.lower(), " ".join(said))


def _tells_why(level: str, line: str) -> bool:
    return level in ("WARNING", "ERROR") or line.startswith(_REPLY_LINES)


def chats(settings: Settings, metrics: ForwardMetrics) -> Iterator[Chat]:
    """One for each recipient. Raises DicewatchError, which never shows a URL."""
    urls = _NEXT_URL.split(settings.chat_urls.get_secret_value().strip()) if settings.chat_urls else []
    logging.getLogger("apprise").setLevel(logging.DEBUG)  # for its results, and not for our log
    logging.getLogger("apprise").propagate = False
    asset = AppriseAsset(app_id="dicewatch", app_desc="dicewatch", image_url_mask="", image_url_logo="")
    seen: Counter[str] = Counter()
    for number, url in enumerate(dict.fromkeys(urls), 1):
        service = Apprise.instantiate(url, asset=asset)
        if not isinstance(service, NotifyBase):
            raise DicewatchError(f"DICEWATCH_CHAT_URLS: Apprise cannot use URL number {number}")
        kind = re.sub(r"\W+", "-", str(service.service_name).lower())
        for index, single in enumerate(_each_recipient(service)):
            seen[kind] += 1
            receiver = Receiver(f"{kind}-{seen[kind]}", group_for("chat", f"{index} {url}"), url, metrics)
            yield Chat(settings, receiver, single)


def _each_recipient(service: NotifyBase) -> Iterator[NotifyBase]:
    """Or all would get the message again each time that it is retried for one."""
    name = "channels" if hasattr(service, "channels") else "targets"
    recipients = getattr(service, name, None)
    if not (isinstance(recipients, list) and len(recipients) == len(service) > 1):
        yield service
        return
    for recipient in recipients:
        single = copy.copy(service)
        setattr(single, name, [recipient])
        yield single
