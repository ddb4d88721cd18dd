"""An alert's evidence as plain text, to print or to attach to an incident report."""

import textwrap
from collections.abc import Iterator

from dicewatch.cases.actions import Action, Case
from dicewatch.events.messages import Alert, Segment
from dicewatch.printable import printable
from dicewatch.web.evidence import Throw
from dicewatch.web.views import Figure
from dicewatch.wording import alert_words, counted, video

_WIDTH = 100


def evidence_sheet(
    alert: Alert, figure: Figure, case: Case, segments: list[Segment], throws: list[Throw], first_face: int
) -> str:
    words = alert_words(alert)
    current = f"{figure.evidence:.1f} now, against a threshold of {alert.threshold:.1f}"
    counts = enumerate(zip(alert.face_counts, alert.expected_counts, strict=True), first_face)
    lines = [
        f"Alert      {alert.id}, revision {alert.revision}: {words.state_note}",
        f"{words.subject.capitalize():11}{words.name}",
        *(f"Thrower    {thrower}" for thrower in words.throwers),
        f"Visit      began {alert.visit_start} (times are UTC; its rolls count from 0)",
        f"Raised     {alert.raised_at}, on roll {alert.raised_at_roll}",
        f"Evidence   {current if figure.is_current else words.evidence}",
        f"Before     {alert.previous_alert_id or 'no earlier alert'}",
        "",
        *textwrap.wrap(alert.summary, _WIDTH),
        "",
        "Video to pull",
        *(f"  {span}" for span in video(alert)),
        "",
        f"Faces from {alert.start} to {alert.end}",
        "  face      seen  expected",
        *(f"  {face:4}{seen:10}{expected:10.1f}" for face, (seen, expected) in counts),
        "",
        f"Case {case.id}: {case.state}" + (f", {case.outcome}" if case.outcome else ""),
        *(line for action in case.actions for line in _action(action)),
        "",
        "Segments (fair dice yield some too; an alert needs none)",
        *([_segment(segment) for segment in segments] or ["  none"]),
        "",
        *_throws(alert, throws),
    ]
    return "".join(printable(line) + "\n" for line in lines)


def _action(action: Action) -> Iterator[str]:
    yield f"  {action.time}  {action.user}: {action.action} {action.outcome or ''}".rstrip()
    yield from textwrap.wrap(action.note or "", _WIDTH, initial_indent="      ", subsequent_indent="      ")


def _segment(segment: Segment) -> str:
    extent = f"{segment.start} to {segment.end}  rolls {segment.first_roll} to {segment.last_roll}"
    if segment.status == "open":
        extent = f"{segment.start} onwards  from roll {segment.first_roll}"
    return f"  {extent}, {segment.status}, {segment.state}, at {', '.join(segment.table_ids)}"


def _throws(alert: Alert, throws: list[Throw]) -> Iterator[str]:
    own = [throw for throw in throws if throw.ts >= alert.start]
    if not own or throws[0].ts > alert.start:
        yield "Not all of its throws were kept. The alert itself holds these last rolls:"
        yield from textwrap.wrap(" ".join(map(str, alert.recent_faces)), _WIDTH, initial_indent="  ")
        yield ""
    if own:
        yield f"{counted(len(own), 'throw')} from {alert.start} on (the CSV has {len(throws) - len(own):,} earlier)"
        yield f"  {'time':24}  {'faces':8}  {'seq':>10}  {'partition':>9}  {'offset':>12}  table, thrower"
    for throw in own:
        seq, partition, offset = (
            "" if it is None else it for it in (throw.seq, throw.partition, throw.offset)
        )
        yield (
            f"  {throw.ts}  {' '.join(map(str, throw.faces)):8}  {seq:>10}  {partition:>9}  {offset:>12}"
            f"  {throw.table_id}, {throw.gambler_id or '(unrated)'}{'  (excused)' * throw.excused}"
        )
