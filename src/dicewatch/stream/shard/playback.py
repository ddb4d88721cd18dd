"""What each entry of a shard's log does to its detector, and what must be said as a result. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from dicewatch.detection.alerts.clearing import Clearance
from dicewatch.detection.detector import Detector, Outcome
from dicewatch.events.columns import Events
from dicewatch.events.messages import Finding, Rejected, encode, format_time
from dicewatch.stream.kafka.batches import Record
from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.router.intake import rejection
from dicewatch.stream.stored.control import Report
from dicewatch.stream.stored.encoding import load
from dicewatch.stream.stored.entries import Collect, Configure, Entry, Rolls, Watermark

Output = Finding | Rejected | Report


class Effect(NamedTuple):
    outputs: list[Output]
    """In the same order at every replay."""
    outcome: Outcome
    sent: int | None = None
    """When the rolls behind it reached Kafka."""


@dataclass
class Playback:
    detector: Detector
    watermarks: list[int]
    """Each router's latest. It may go back: a clock that was ahead for a moment must not rule for ever."""
    last_heard: int = 0

    def apply(self, record: Record, cursor: Cursor) -> Effect:
        entry: Entry = load(record.value, cast(Any, Entry))
        detector, outcome = self.detector, Outcome()
        match entry:
            case Rolls():
                events, self.last_heard = entry.events(), entry.now
                outcome = detector.feed(events, entry.now)
                refusals = _refusals(events, outcome, cursor, record.offset, detector.rules.model.first_face)
                return Effect([*outcome.findings, *refusals], outcome, entry.sent)
            case Watermark(router, time):
                self.watermarks[router] = time
                outcome = detector.advance(min(self.watermarks))
            case Configure(rules, model, version) if rules == detector.rules:
                detector.use_model(model, version)
            case Configure(rules, model, version):
                outcome = detector.change_rules(rules, model, version)
            case Clearance():
                outcome = detector.clear(entry)
            case Collect(number):
                return Effect([Report(number, detector.take_counts())], outcome)
        return Effect([*outcome.findings], outcome)


def _refusals(
    events: Events, outcome: Outcome, cursor: Cursor, offset: int, first_face: int
) -> Iterator[Rejected]:
    """The original message is the router's; here the event is spelt anew."""
    reason = "gambler_id: the limit of gamblers in a visit is reached (DICEWATCH_MAX_GAMBLERS)"
    for row in outcome.refused.tolist():
        event = {
            "table_id": events.tables.text(row),
            "gambler_id": events.gamblers.text(row),
            "faces": [face + first_face for face in events.faces[row]],
            "ts": format_time(events.times[row]),
        }
        yield rejection(cursor, offset, row, "too_many_gamblers", reason, encode(event))
