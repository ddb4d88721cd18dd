"""An alert's evidence as plain text, to print or to attach to an incident report."""

import textwrap

from dicewatch.events.messages import Alert, Segment
from dicewatch.printable import printable
from dicewatch.web.views import Json
from dicewatch.web.visits import UNKNOWN_FACE

_DICE_PER_LINE = 25


def evidence_sheet(alert: Alert, visit: Json) -> str:
    status = "the visit is over, which does not clear the gambler" if alert.status == "ended" else "live"
    lines = [
        f"Alert      {alert.id}, revision {alert.revision}: {status}",
        f"Gambler    {alert.gambler_id}",
        f"Visit      began {alert.visit_start} (times are UTC; its rolls count from 0)",
        f"Raised     {alert.raised_at}, on roll {alert.raised_at_roll}",
        f"Evidence   {alert.evidence:.1f} at its peak, against a threshold of {alert.threshold:.1f}; "
        f"the visit began with {alert.carried_evidence:.1f}",
        f"Before     {alert.previous_alert_id or 'no earlier alert'}",
        "",
        *textwrap.wrap(alert.summary, 100),
        "",
        "Video to pull",
        *(f"  {span.start} to {span.end}  table {span.table_id}" for span in alert.spans),
        f"  These are the latest stays. The alert covers rolls at {', '.join(alert.table_ids)}.",
        "",
        f"Faces from {alert.start} to {alert.end}",
        "  face      seen  expected",
        *(
            f"  {face:4}{seen:10}{expected:10.1f}"
            for face, (seen, expected) in enumerate(
                zip(alert.face_counts, alert.expected_counts, strict=True), 1
            )
        ),
        "",
        "Segments (fair dice yield some too)",
        *([_segment(segment) for segment in visit["segments"]] or ["  none known"]),
        "",
        "The last rolls (? is one that the console did not see)",
        *(_dice(visit["dice"]) or ["  " + " ".join(map(str, alert.recent_faces))]),
    ]
    return "".join(printable(line) + "\n" for line in lines)


def _segment(segment: Segment) -> str:
    extent = f"{segment.start} to {segment.end}  rolls {segment.first_roll} to {segment.last_roll}"
    if segment.status == "open":
        extent = f"{segment.start} onwards  from roll {segment.first_roll}"
    return f"  {extent}, {segment.status}, {segment.state}, at {', '.join(segment.table_ids)}"


def _dice(dice: Json) -> list[str]:
    faces = ["?" if face == UNKNOWN_FACE else str(face) for face in dice["faces"]]
    return [
        f"  {dice['first_roll'] + i:8}:  {' '.join(faces[i : i + _DICE_PER_LINE])}"
        for i in range(0, len(faces), _DICE_PER_LINE)
    ]
