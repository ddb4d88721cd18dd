"""Phrases that the file commands share."""

from dicewatch.events.messages import Alert
from dicewatch.wording import counted as counted


def clock(time: str) -> str:
    """A message's time, to the second."""
    return time[:19].replace("T", " ")


def suspicion(alert: Alert) -> str:
    return f"{alert.suspected.kind} {','.join(map(str, alert.suspected.faces))}"
