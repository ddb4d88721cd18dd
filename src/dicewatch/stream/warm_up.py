"""Compiles every kernel that the daemon uses. `python -m dicewatch.stream.warm_up` fills numba's cache."""

from dicewatch.detection.alerts.clearing import Clearance
from dicewatch.detection.detector import Detector
from dicewatch.detection.rules import Rules
from dicewatch.detection.tables.watch import TableWatch
from dicewatch.events.columns import Events, Ragged
from dicewatch.events.dialect import Dialect
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.events.messages import encode
from dicewatch.events.order import decoding_order, shards_of
from dicewatch.events.reader import EventReader, compile_kernels
from dicewatch.events.screening.screen import FeedScreen
from dicewatch.stream.kafka.batches import Records
from dicewatch.stream.stored.entries import Rolls


def warm_up(rules: Rules) -> None:
    """A compile in mid-stream would stop the heartbeats."""
    compile_kernels()
    rolls = [
        {"table_id": n % 3, "gambler_id": n % 2 * n, "face": rules.model.n_faces, "ts": n // 2, "seq": n}
        for n in range(600)
    ]
    records = Records.unpack(iter(()), 0)
    events = (
        EventReader(Dialect(rules.model.n_faces))
        .read(Ragged.of_bytes([encode(rolls)]), records.timestamps)
        .events
    )
    order, screen = decoding_order(events), FeedScreen(1)
    screen.clocks.mend(0, events, events.times.copy())
    screen.screen(events, order)
    events = events.take(order)
    shards_of(events.gamblers, 1)
    DictionaryEncoder(events.gamblers)
    events = Events.concatenate([events, _crooked_table(rules)])
    tables, detector = TableWatch(rules, 10), Detector(rules)
    for step in tables.watch(events).steps():
        if isinstance(step, Clearance):
            detector.clear(step)
        else:
            for entry in Rolls.split(step, 0, 0):
                detector.feed(entry.events(), 1)
    tables.summaries(0, 1)
    detector.summaries(0, 1)
    detector.take_counts()
    detector = Detector.restore(detector.snapshot())
    detector.advance(2 + rules.visit_gap_ms)
    detector.advance(2 + rules.visit_gap_ms + rules.evidence_ms)


def _crooked_table(rules: Rules) -> Events:
    """First one thrower's bias, then everybody's."""
    faces = [rules.model.n_faces - 1] * 2
    return Events.of_rows([(str(max(n - 40, 0) // 4), "crooked", faces, n) for n in range(100)])


if __name__ == "__main__":
    warm_up(Rules())
