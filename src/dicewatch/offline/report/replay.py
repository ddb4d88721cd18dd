"""A subject's evidence rests on its own throws, so a detector that is fed only those repeats it."""

from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np

from dicewatch.detection.alerts.clearing import Clearance
from dicewatch.detection.detector import Detector
from dicewatch.detection.rules import Rules
from dicewatch.detection.tables.watch import TableWatch
from dicewatch.events.activity import VisitSummary
from dicewatch.events.columns import Events, Ragged
from dicewatch.events.dictionary import UNKNOWN, DictionaryEncoder
from dicewatch.events.messages import Finding, format_time
from dicewatch.offline.report.trace import WINDOW_ROLLS, Trace, TracedThrow

_HELD_THROWS = 2 * WINDOW_ROLLS  # a window may reach as far to either side of its focus


class OneGambler:
    """Or one table's unrated players, who are pooled."""

    def __init__(self, rules: Rules) -> None:
        self._detector = Detector(rules)
        self._fed = 0
        self._clearances: deque[tuple[int, Clearance]] = deque()

    def clear_after(self, throws: int, clearance: Clearance) -> None:
        self._clearances.append((throws, clearance))

    def feed(self, events: Events) -> Sequence[Finding]:
        found = []
        while self._clearances and self._clearances[0][0] < self._fed + len(events):
            throws, clearance = self._clearances.popleft()
            before = throws - self._fed
            found += self._detector.feed(events.slice(0, before)).findings
            found += self._detector.clear(clearance).findings
            events, self._fed = events.slice(before, len(events)), throws
        self._fed += len(events)
        return found + self._detector.feed(events).findings

    def visits(self) -> list[VisitSummary]:
        return self._detector.summaries(0, 1)

    def end(self) -> Sequence[Finding]:
        return self._detector.end_visits().findings


class OneTable:
    def __init__(self, rules: Rules) -> None:
        self._watch = TableWatch(rules, max_tables=2)

    def feed(self, events: Events) -> Sequence[Finding]:
        return self._watch.watch(events).alerts

    def visits(self) -> list[VisitSummary]:
        return self._watch.summaries(0, 1)

    def end(self) -> Sequence[Finding]:
        return self._watch.end_sessions()


class Replay:
    """Runs behind the file, so that it can go through the throws around each finding one by one."""

    def __init__(self, subject: OneGambler | OneTable, first_face: int) -> None:
        self.traces: list[Trace] = []
        self._subject = subject
        self._first_face = first_face
        self._held = Events.of_rows([])
        self._fed = 0

    def follow(self, events: Events) -> None:
        """The subject's next throws."""
        self._held = Events.concatenate([self._held, events])
        for trace in self.traces:
            if trace.window is None and trace.count(events):
                trace.choose_window(self._held, self._fed)
        if len(self._held) > _HELD_THROWS:
            self._feed(len(self._held) - _HELD_THROWS)

    def clear(self, clearance: Clearance) -> None:
        if isinstance(self._subject, OneGambler):
            self._subject.clear_after(self._fed + len(self._held), clearance)

    def finish(self) -> None:
        for trace in self.traces:
            if trace.window is None:
                trace.choose_window(self._held, self._fed)
        self._feed(len(self._held))
        self._tell(self._subject.end())

    def _feed(self, count: int) -> None:
        held, done, evidence = self._held, 0, None
        traced: dict[int, list[Trace]] = {}
        for trace in self.traces:
            window = trace.window or range(0)
            for row in range(max(window.start - self._fed, 0), min(window.stop - self._fed, count)):
                traced.setdefault(row, []).append(trace)
        for row, traces in sorted(traced.items()):
            if evidence is None or done < row:
                self._tell(self._subject.feed(held.slice(done, row)))
                evidence = sum(visit.evidence for visit in self._subject.visits())
            found = self._subject.feed(held.slice(row, row + 1))
            for visit in self._subject.visits():
                for trace in traces:
                    trace.add(self._traced(row, visit), evidence)
                evidence = visit.evidence
            self._tell(found)
            done = row + 1
        self._tell(self._subject.feed(held.slice(done, count)))
        self._held = held.take(np.arange(count, len(held)))  # a slice would keep the whole alive
        self._fed += count

    def _traced(self, row: int, visit: VisitSummary) -> TracedThrow:
        faces = [face + self._first_face for face in self._held.faces[row]]
        return TracedThrow(
            time=format_time(self._held.times[row]),
            table_id=self._held.tables.text(row),
            faces=faces,
            visit_start=format_time(visit.visit_start),
            first_roll=visit.rolls - len(faces),
            evidence=visit.evidence,
        )

    def _tell(self, findings: Sequence[Finding]) -> None:
        for trace in self.traces if findings else ():
            trace.hear(findings)


class Dealer:
    """Hands each replay the throws that have its id in a column."""

    def __init__(self, replays: Mapping[str, Replay]) -> None:
        self._names = DictionaryEncoder(Ragged.of_texts(list(replays)))
        self._replays = list(replays.values())

    def deal(self, events: Events, column: Ragged) -> None:
        codes = self._names.codes(column, limit=0)
        rows = np.flatnonzero(codes != UNKNOWN)
        for code in np.unique(codes[rows]).tolist():
            self._replays[code].follow(events.take(rows[codes[rows] == code]))
