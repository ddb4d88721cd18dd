"""A trace, laid out as a chart of the evidence and a strip of the dice."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from dicewatch.events.messages import Alert
from dicewatch.offline.report.trace import Trace, TracedThrow

_LEAST_CLIMB = 3.0  # in natural logs of evidence, as are the next two
_CLIMB_BEYOND_LUCK = 7.0
_FALL_THAT_ENDS_A_CLIMB = 2.0
_LEAST_SHARE_OF_GREATEST_CLIMB = 0.2  # a lucky run of fair dice climbs a little too
_ROW_ROLLS = 40
_ROW_PAUSE = timedelta(minutes=5)
_KINDS_THAT_FAVOUR_FACES = ("weighted", "flats", "uneven")


class Chart(NamedTuple):
    """Places are percentages of the plot, from its top left."""

    curve: list[tuple[float, float]]
    climbs: list[tuple[float, float]]
    """The left edge and the width."""
    levels: list[tuple[int, float]]
    rolls: list[tuple[int, float]]
    threshold: float
    deciding: tuple[float, float] | None
    cut_off: bool


class Die(NamedTuple):
    face: int
    favoured: bool
    in_segment: bool
    deciding: bool


class StripThrow(NamedTuple):
    dice: list[Die]
    in_climb: bool


class StripRow(NamedTuple):
    first: TracedThrow
    throws: list[StripThrow]


def climbs(trace: Trace) -> list[range]:
    """The runs of throws that built an alert's evidence. They show a crooked stretch of any kind."""
    alert, throws = trace.finding, trace.throws
    if not isinstance(alert, Alert):
        return []
    levels = [trace.evidence_before, *(throw.evidence for throw in throws)]
    gains = {
        rise: levels[rise.stop] - levels[rise.start]
        for rise in _rises(levels)
        if throws[rise[0]].time <= alert.end and throws[rise[-1]].time >= alert.start
    }
    least = min(max(gains.values(), default=0) * _LEAST_SHARE_OF_GREATEST_CLIMB, _CLIMB_BEYOND_LUCK)
    return [rise for rise, gain in gains.items() if gain >= least]


def chart(trace: Trace, threshold: float) -> Chart:
    throws = trace.throws
    rolls = [0, *accumulate(len(throw.faces) for throw in throws)]
    levels = [trace.evidence_before, *(throw.evidence for throw in throws)]
    # Far above the threshold, the scale would flatten the part that matters.
    top = min(max(threshold * 1.25, max(levels) * 1.05), threshold * 8)

    def x(roll: int) -> float:
        return round(100 * roll / rolls[-1], 2)

    def y(evidence: float) -> float:
        return round(100 * (1 - evidence / top), 1)

    curve = [(x(roll), y(level)) for roll, level in zip(rolls, levels, strict=True)]
    deciding = (
        (left, max(down, 0))
        for throw, (left, down) in zip(throws, curve[1:], strict=True)
        if any(_is_deciding(trace, throw, die) for die in range(len(throw.faces)))
    )
    return Chart(
        curve=curve,
        climbs=[
            (x(rolls[climb.start]), x(rolls[climb.stop] - rolls[climb.start])) for climb in climbs(trace)
        ],
        levels=[(level, y(level)) for level in range(0, int(top) + 1, _round_step(top / 4))],
        rolls=[(roll, x(place)) for roll, place in _roll_ticks(throws)],
        threshold=y(threshold),
        deciding=next(deciding, None),
        cut_off=max(levels) > top,
    )


def strip(trace: Trace) -> list[StripRow]:
    finding = trace.finding
    favours = isinstance(finding, Alert) and finding.suspected.kind in _KINDS_THAT_FAVOUR_FACES
    favoured = finding.suspected.faces if isinstance(finding, Alert) and favours else []
    climbing = {index for climb in climbs(trace) for index in climb}

    def die(throw: TracedThrow, place: int) -> Die:
        in_segment = any(
            segment.visit_start == throw.visit_start
            and segment.first_roll <= throw.first_roll + place <= segment.last_roll
            for segment in trace.segments
        )
        face = throw.faces[place]
        return Die(face, face in favoured, in_segment, _is_deciding(trace, throw, place))

    rows = [StripRow(trace.throws[0], [])]
    for index, (previous, throw) in enumerate(pairwise([trace.throws[0], *trace.throws])):
        if _begins_a_row(rows[-1].first, previous, throw):
            rows.append(StripRow(throw, []))
        dice = [die(throw, place) for place in range(len(throw.faces))]
        rows[-1].throws.append(StripThrow(dice, index in climbing))
    return rows


def _rises(levels: list[float]) -> Iterator[range]:
    """From each trough to the peak that follows. `levels` has one more entry than there are throws."""
    low = high = 0
    for index, level in enumerate([*levels, -math.inf]):
        if level <= levels[low] or level < levels[high] - _FALL_THAT_ENDS_A_CLIMB:
            if levels[high] - levels[low] >= _LEAST_CLIMB:
                yield _steep_part(levels[low : high + 1], low)
            low = high = index
        elif level > levels[high]:
            high = index


def _steep_part(levels: list[float], offset: int) -> range:
    """Evidence drifts up on fair dice too: leave out the ends that rise at under half of the climb's pace."""
    ahead = np.array(levels) - np.linspace(0, (levels[-1] - levels[0]) / 2, len(levels))
    stop = int(ahead.argmax())
    return range(offset + int(ahead[:stop].argmin()), offset + stop)


def _is_deciding(trace: Trace, throw: TracedThrow, place: int) -> bool:
    focus = trace.finding.visit_start, trace.focus
    return isinstance(trace.finding, Alert) and (throw.visit_start, throw.first_roll + place) == focus


def _begins_a_row(row_start: TracedThrow, previous: TracedThrow, throw: TracedThrow) -> bool:
    return (
        (throw.visit_start, throw.table_id) != (row_start.visit_start, row_start.table_id)
        or throw.first_roll - row_start.first_roll >= _ROW_ROLLS
        or datetime.fromisoformat(throw.time) - datetime.fromisoformat(previous.time) > _ROW_PAUSE
    )


def _roll_ticks(throws: list[TracedThrow]) -> Iterator[tuple[int, int]]:
    """Round numbers, which begin again with each visit, and their places among the rolls shown."""
    rolls = [throw.first_roll + die for throw in throws for die in range(len(throw.faces))]
    step, room_from = _round_step(min(len(rolls) / 6, max(rolls) / 4)), 0
    for place, roll in enumerate(rolls):
        if roll % step == 0 and place >= room_from:
            yield roll, place
            room_from = place + len(rolls) // 8


def _round_step(least: float) -> int:
    power: int = 10 ** int(math.log10(max(least, 1)))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
