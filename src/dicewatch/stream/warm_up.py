"""Compiles every kernel that the daemon uses. `python -m dicewatch.stream.warm_up` fills numba's cache."""

from dicewatch.detection.detector import Detector
from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Ragged
from dicewatch.events.dialect import Dialect
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.events.messages import encode
from dicewatch.events.order import decoding_order
from dicewatch.events.reader import EventReader, compile_kernels
from dicewatch.events.screening.screen import FeedScreen
from dicewatch.stream.kafka.batches import Records
from dicewatch.stream.router.packing import shards_of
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
    shards_of(events.gamblers, 1)
    DictionaryEncoder(events.gamblers)
    detector = Detector(rules)
    for entry in Rolls.split(events.take(order), 0, 0):
        detector.feed(entry.events(), 1)
    detector.summaries(0, 1)
    detector.take_counts()
    detector = Detector.restore(detector.snapshot())
    detector.advance(2 + rules.visit_gap_ms)
    detector.advance(2 + rules.visit_gap_ms + rules.evidence_ms)


if __name__ == "__main__":
    warm_up(Rules())
