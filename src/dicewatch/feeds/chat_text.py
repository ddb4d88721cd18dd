"""The short message that people get when an alert is raised or withdrawn."""

import re
from datetime import tzinfo
from typing import NamedTuple

from dicewatch.events.messages import Alert
from dicewatch.printable import printable
from dicewatch.wording import alert_words, local_time

_MOST_LISTED = 5
_TO_FULL_WIDTH = 0xFEE0
# What some service takes for a mention, a link, an emoji or formatting. g_17, 13.8 and 21:04 are none of them.
_MARKUP = re.compile(
    r"[@<>&#*~`|\\\[\]{}$^]|(?<![^\W_])_|_(?![^\W_])|\.(?=[^\W\d])|(?<!\d):(?=\S)|:(?=[^\s\d])"
)


class ChatText(NamedTuple):
    title: str
    lines: list[str]


def chat_text(alert: Alert, zone: tzinfo) -> ChatText:
    """Safe to send as plain text, Markdown or HTML. No line begins with an id."""
    words = alert_words(alert)
    if alert.withdrawn:
        title, lines = f"Withdrawn: {words.title}", [f"Alert {alert.id} is {words.state_note}."]
    else:
        title, lines = f"Dice alert: {words.title}", [alert.summary]
    lines.append(f"Tables: {_some(alert.table_ids)}")
    if words.throwers:
        lines.append(f"Throwers: {_some(words.throwers)}")
    lines.append(f"Rolls from {local_time(alert.start, zone)} to {local_time(alert.end, zone)}")
    return ChatText(_inert(title), [_inert(line) for line in lines])


def _some(items: list[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def _inert(text: str) -> str:
    """Each service escapes in its own way, or not at all. None gives a meaning to full-width punctuation."""
    return _MARKUP.sub(lambda mark: chr(ord(mark[0]) + _TO_FULL_WIDTH), printable(text))
