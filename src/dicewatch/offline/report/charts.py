"""A suspect's evidence as a chart, and the rolls as a strip."""

import math
from html import escape

from dicewatch.events.columns import Events
from dicewatch.events.messages import Alert, format_time
from dicewatch.offline.report.suspects import Suspect
from dicewatch.offline.wording import clock
from dicewatch.printable import printable

_WIDTH, _HEIGHT = 1000, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 885, 22, 190
_ROW_ROLLS = 50


def text(value: str) -> str:
    """Somebody else's text, which may neither become markup nor reorder what stands around it."""
    return f"<bdi>{escape(printable(value))}</bdi>"


def chart(suspect: Suspect, threshold: float) -> str:
    first, last = suspect.first_roll, suspect.curve[-1][0]
    # Far above the threshold, the scale would flatten the part that matters.
    top = min(max(threshold * 1.25, *(evidence * 1.05 for _, evidence in suspect.curve)), threshold * 8)

    def x(roll: float) -> float:
        return round(
            _LEFT + (_RIGHT - _LEFT) * (min(max(roll, first), last) - first) / max(last - first, 1), 1
        )

    def y(evidence: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * evidence / top, 1)

    parts = [
        f'<rect class="segment" x="{x(item.first_roll)}" y="{_TOP}" height="{_BOTTOM - _TOP}" '
        f'width="{max(x(item.last_roll) - x(item.first_roll), 1):.1f}"/>'
        for item in suspect.segments
    ]
    for level in _ticks(0, top, 4):
        parts.append(f'<path class="grid" d="M{_LEFT} {y(level)}H{_RIGHT}"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{y(level) + 4}" text-anchor="end">{level}</text>')
    for roll in _ticks(first, last, 10):
        parts.append(f'<text x="{x(roll)}" y="{_BOTTOM + 17}" text-anchor="middle">{roll:,}</text>')
    points = " ".join(f"{x(roll)},{y(evidence)}" for roll, evidence in suspect.curve)
    capped = any(evidence > top for _, evidence in suspect.curve)
    parts += [
        f'<text x="0" y="12">evidence (natural log{"; it rises off the chart" * capped})</text>',
        f'<text x="{_RIGHT}" y="{_HEIGHT - 4}" text-anchor="end">roll of the visit</text>',
        f'<path class="threshold" d="M{_LEFT} {y(threshold)}H{_RIGHT}"/>',
        f'<svg y="{_TOP}"><g transform="translate(0 -{_TOP})">',  # the inner frame clips the curve
        f'<polyline class="evidence" points="{points}"/></g></svg>',
        f'<text class="label" x="{_RIGHT + 6}" y="{y(threshold) + 4}">threshold {threshold:.1f}</text>',
    ]
    if isinstance(suspect.finding, Alert):
        at, height = x(suspect.focus), y(dict(suspect.curve)[suspect.focus])
        side, anchor = (10, "start") if at < _RIGHT - 140 else (-10, "end")
        parts.append(f'<circle class="raised" cx="{at}" cy="{height}" r="5"/>')
        parts.append(
            f'<text class="label" x="{at + side}" y="{y(threshold) + 15}" text-anchor="{anchor}">'
            f"alert at roll {suspect.focus:,}</text>"
        )
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Evidence against its threshold">'
        f"{''.join(parts)}</svg>"
    )


def strip(suspect: Suspect, timed: bool) -> str:
    dice, finding = Events.concatenate(suspect.dice), suspect.finding
    suspected = finding.suspected.faces if isinstance(finding, Alert) else []
    marked = {
        roll for item in suspect.segments for roll in _rolls_shown(item.first_roll, item.last_roll, suspect)
    }
    rows = []
    for start in range(0, len(dice), _ROW_ROLLS):
        row = dice.slice(start, start + _ROW_ROLLS)
        cells = []
        for roll, face in enumerate((row.faces.data + 1).tolist(), suspect.first_roll + start):
            raised = isinstance(finding, Alert) and roll == suspect.focus
            classes = "s " * (roll in marked) + "f " * (face in suspected) + "r" * raised
            cells.append(f'<i class="{classes.strip()}">{face}</i>' if classes else f"<i>{face}</i>")
        when = clock(format_time(row.times[0]))[11:] if timed else ""
        tables = ", ".join(map(text, dict.fromkeys(map(row.tables.text, range(len(row))))))
        rows.append(
            f'<div><span class="at">{suspect.first_roll + start:,}</span><span class="dice">{"".join(cells)}'
            f'</span><span class="where">{when} {tables}</span></div>'
        )
    return f'<div class="strip">{"".join(rows)}</div>'


def _rolls_shown(first: int, last: int, suspect: Suspect) -> range:
    return range(max(first, suspect.first_roll), min(last, suspect.curve[-1][0]) + 1)


def _ticks(low: int, high: float, about: int) -> range:
    rough = max((high - low) / about, 1)
    power = 10 ** int(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return range(-(-low // step) * step, int(high) + 1, step)
