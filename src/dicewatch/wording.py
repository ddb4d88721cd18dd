"""The words for an alert, wherever a person reads one: terminal, report, sheet, console or pager.

Ids come back as their owners typed them. Whoever shows them escapes them.
"""

from collections.abc import Iterable
from datetime import datetime, tzinfo

from msgspec import Struct

from dicewatch.events.fields import UNRATED_PREFIX
from dicewatch.events.messages import Alert, Span, Suspected, Thrower

_STATE_NOTES = {
    "live": "live",
    "ended": "ended, which does not clear the {subject}",
    "withdrawn": "withdrawn: the table's alert {withdrawn} explains it, and it accuses nobody",
}


class AlertWords(Struct, frozen=True):
    subject: str
    """`gambler` or `table`."""
    name: str
    """The gambler's id, or the table's."""
    title: str
    """Such as "Gambler G-17"."""
    state: str
    """`live`, `ended` or `withdrawn`."""
    state_note: str
    """The state, and what it means for the subject."""
    suspicion: str
    """Such as "missing 1,2,3" or "pair 1-3-5 and 2-4-6". The alert's `summary` has the whole sentence."""
    evidence: str
    throwers: list[str]
    """Of a table's alert, such as "G-17 (48 rolls)"."""
    spans_left_out: str
    """Empty if every span is listed."""


def alert_words(alert: Alert) -> AlertWords:
    name = alert.gambler_id.removeprefix(UNRATED_PREFIX)
    # By the id, because a stored alert may be older than the field `subject`.
    subject = "gambler" if name == alert.gambler_id else "table"
    state = "withdrawn" if alert.withdrawn else "ended" if alert.status == "ended" else "live"
    return AlertWords(
        subject=subject,
        name=name,
        title=f"{subject.capitalize()} {name}",
        state=state,
        state_note=_STATE_NOTES[state].format(subject=subject, withdrawn=alert.withdrawn),
        suspicion=_suspicion(alert.suspected, len(alert.face_counts)),
        evidence=f"{alert.evidence:.1f} at its peak, against a threshold of {alert.threshold:.1f}",
        throwers=[_thrower(thrower) for thrower in alert.throwers],
        spans_left_out=_spans_left_out(alert),
    )


def video(alert: Alert, zone: tzinfo | None = None) -> list[str]:
    """A line for each span. Without a zone, the times stay as the message has them."""
    left_out = _spans_left_out(alert)
    return [_span(span, zone) for span in alert.spans] + ([left_out] if left_out else [])


def caveat(false_alarm_rolls: float) -> str:
    return (
        f"Fair dice raise at most one alert in {false_alarm_rolls:,.0f} rolls, on average. "
        "A segment alone is only a suspicion: fair dice yield some."
    )


def local_time(time: str, zone: tzinfo) -> str:
    """A message's time, to the second, such as "2026-03-01 21:04:05 PST"."""
    moment = datetime.fromisoformat(time).astimezone(zone)
    return f"{moment:%Y-%m-%d %H:%M:%S %Z}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(items: Iterable[object]) -> str:
    *others, last = [*map(str, items)] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _suspicion(suspected: Suspected, n_faces: int) -> str:
    if suspected.kind == "pair" and suspected.dice:
        dice = ("a fair die" if len(die) == n_faces else "-".join(map(str, die)) for die in suspected.dice)
        return f"pair {listed(dice)}"
    return f"{suspected.kind} {','.join(map(str, suspected.faces))}".rstrip()


def _thrower(thrower: Thrower) -> str:
    return f"{thrower.gambler_id or 'unrated'} ({counted(thrower.rolls, 'roll')})"


def _spans_left_out(alert: Alert) -> str:
    return (
        f"{counted(alert.spans_left_out, 'more span')} did not fit in the alert"
        if alert.spans_left_out
        else ""
    )


def _span(span: Span, zone: tzinfo | None) -> str:
    start, end = (local_time(time, zone) if zone else time for time in (span.start, span.end))
    return f"{span.table_id}: {start} to {end}"
