"""Phrases that the file commands share."""

from dicewatch.detection.rules import Rules
from dicewatch.events.messages import Alert


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def clock(time: str) -> str:
    """A message's time, to the second."""
    return time[:19].replace("T", " ")


def caveat(rules: Rules) -> str:
    return (
        f"Fair dice raise at most one alert in {rules.false_alarm_rolls:,.0f} rolls, on average. "
        "A segment alone is only a suspicion: fair dice yield some."
    )


def suspicion(alert: Alert) -> str:
    return f"{alert.suspected.kind} {','.join(map(str, alert.suspected.faces))}"
