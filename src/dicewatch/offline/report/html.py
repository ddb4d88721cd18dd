"""A scan as one HTML page that loads nothing and runs no script."""

import math
from collections.abc import Iterable
from html import escape
from importlib.resources import files
from pathlib import PurePath

from dicewatch import __version__
from dicewatch.detection.rules import Rules
from dicewatch.events.messages import Alert, Segment
from dicewatch.offline.report.charts import chart, strip, text
from dicewatch.offline.report.suspects import MOST_ALERTS, Suspect, trace_suspects
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.scan import Digest, totals
from dicewatch.offline.wording import clock, suspicion
from dicewatch.wording import caveat

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Dice report: {name}</title>
<style>{style}</style>
<main>
<h1>Dice report: {name}</h1>
<p class="totals">{totals}</p>
<p class="note">{caveat}</p>
{body}
<footer>dicewatch {version}. Lag {lag}, visit gap {gap:g} s.
Times are UTC; a visit's rolls count from 0.</footer>
</main>
</html>
"""


def render_report(file: RollFile, rules: Rules, digest: Digest) -> str:
    suspects = trace_suspects(file, rules, digest)
    threshold = math.log(rules.false_alarm_rolls)
    sections = [_section(number, suspect, threshold, file.timed) for number, suspect in enumerate(suspects)]
    alerted = min(len(digest.alerts), MOST_ALERTS)
    body = [_overview(digest.alerts, file.timed), *sections[:alerted]]
    if sections[alerted:]:
        body += ["<h2>Strongest segments of gamblers with no alert</h2>", *sections[alerted:]]
    return _PAGE.format(
        name=escape(PurePath(file.name).name),
        style=files(__package__).joinpath("report.css").read_text(encoding="utf-8"),
        totals=totals(file, digest),
        caveat=caveat(rules.false_alarm_rolls),
        body="\n".join(body),
        version=__version__,
        lag=rules.lag,
        gap=rules.visit_gap_ms / 1000,
    )


def _overview(alerts: list[Alert], timed: bool) -> str:
    if not alerts:
        return "<h2>No alerts</h2><p>No gambler's evidence reached the threshold.</p>"
    rows = [
        [
            f'<a href="#suspect-{number}">{text(alert.gambler_id)}</a>'
            if number < MOST_ALERTS
            else text(alert.gambler_id),
            suspicion(alert),
            f"{alert.evidence:.1f}",
            f"{clock(alert.raised_at)}, " * timed + f"roll {alert.raised_at_roll:,}",
            ", ".join(map(text, alert.table_ids)),
        ]
        for number, alert in enumerate(alerts)
    ]
    more = f"<p>The {MOST_ALERTS} strongest are drawn below.</p>" * (len(alerts) > MOST_ALERTS)
    header = ["Gambler", "Suspected", "Peak evidence", "Raised", "Tables"]
    return f"<h2>Alerts, strongest first</h2>{more}{_table(header, rows)}"


def _section(number: int, suspect: Suspect, threshold: float, timed: bool) -> str:
    finding = suspect.finding
    if isinstance(finding, Alert):
        badge, summary = '<span class="badge alert">Alert</span>', escape(finding.summary)
        details = _faces(finding) + (_video(finding) if timed else "")
        faces = "".join(f'<i class="f">{face}</i>' for face in finding.suspected.faces)
        legend = f'<span>{faces} suspected</span><span><i class="r">&nbsp;</i> deciding roll</span>'
    else:
        badge, summary = '<span class="badge">No alert</span>', _segment_summary(finding)
        details = legend = ""
    visit = f"Visit from {clock(finding.visit_start)}" if timed else "One visit"
    shown = f"rolls {suspect.first_roll:,} to {suspect.curve[-1][0]:,} of {suspect.visit_rolls:,}"
    return f"""<section id="suspect-{number}">
<h3>{text(finding.gambler_id)} {badge}</h3>
<p>{summary}</p>
{chart(suspect, threshold)}
<p class="legend"><span>{visit}: {shown}</span><span><i class="s">&nbsp;</i> segment</span>{legend}</p>
{strip(suspect, timed)}
<div class="details">{details}</div>
</section>"""


def _segment_summary(segment: Segment) -> str:
    return (
        f"Rolls {segment.first_roll:,} to {segment.last_roll:,} fit the state {text(segment.state)} "
        f"better than fair dice (log ratio {segment.log_likelihood_ratio:.1f}). "
        "The evidence stayed below the threshold."
    )


def _faces(alert: Alert) -> str:
    header = ["Face", *(str(face + 1) for face in range(len(alert.face_counts)))]
    seen = ["Seen", *(f"{count:,}" for count in alert.face_counts)]
    expected = ["Expected", *(f"{count:,.1f}" for count in alert.expected_counts)]
    return (
        f'<div class="faces"><h4>Faces in the suspected stretch</h4>{_table(header, [seen, expected])}</div>'
    )


def _video(alert: Alert) -> str:
    rows = [[text(span.table_id), clock(span.start), clock(span.end)] for span in alert.spans]
    return f"<div><h4>Video to pull</h4>{_table(['Table', 'From', 'To'], rows)}</div>"


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    """The cells are HTML already."""
    head = "".join(f"<th>{name}</th>" for name in header)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
