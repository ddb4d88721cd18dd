"""From the events that the merge releases to the records of a router's transaction. No I/O."""

from collections.abc import Iterator
from typing import NamedTuple

from dicewatch.detection.alerts.clearing import Clearance
from dicewatch.detection.rules import Rules
from dicewatch.events.activity import VisitSummary
from dicewatch.events.columns import Events, Ragged
from dicewatch.events.messages import Alert
from dicewatch.events.order import decoding_order, rows_by_shard, shards_of
from dicewatch.events.screening.screen import FeedScreen, Tally
from dicewatch.settings import Settings
from dicewatch.stream.kafka.producing import Outgoing
from dicewatch.stream.monitoring.metrics import Metrics
from dicewatch.stream.router.journal import Journal, JournalRecord
from dicewatch.stream.router.keeping import Keeper
from dicewatch.stream.stored.encoding import dump
from dicewatch.stream.stored.entries import Rolls
from dicewatch.stream.stored.feed_memory import StoredScreen
from dicewatch.stream.stored.table_evidence import JournaledTables

_SUMMARIES_EVERY_MS, _MOST_SUMMARIES = 1000, 50


class Routed(NamedTuple):
    """All of it commits in one transaction."""

    records: list[Outgoing]
    journal: list[JournalRecord]
    tally: Tally
    alerts_raised: int

    def measure(self, metrics: Metrics) -> None:
        """Call once it is committed."""
        metrics.resent_events.inc(self.tally.resent)
        metrics.alerts.inc(self.alerts_raised)
        metrics.wild_times.inc(self.tally.wild_times)
        metrics.excused_events.inc(self.tally.excused)
        metrics.void_events.inc(self.tally.void)


class Packer:
    """Holds all that a router knows of its tables. For one thread at a time."""

    def __init__(self, settings: Settings, rules: Rules, router: int = 0, keeps_throws: bool = False) -> None:
        self._settings, self._keeps_throws = settings, keeps_throws
        self.screen = FeedScreen(settings.max_tables, rules.model.n_faces, rules.model.first_face)
        self._keeper = Keeper(settings, router)
        self._tables = JournaledTables(rules, settings.max_tables)
        self.journal = Journal(
            {b"": StoredScreen(self.screen), b"tables": self._tables, b"kept": self._keeper}
        )
        self._summaries: list[VisitSummary] = []
        self._summarised_at = self._last_heard = 0

    def pack(self, released: list[Events], now: int, sent: int, watermark: int | None) -> Routed:
        """`watermark`, if given, follows these events into the shards' logs."""
        records, alerts, tally, events = list[Outgoing](), list[Alert](), Tally(), Events.of_rows([])
        if released:
            arrived = Events.concatenate(released)
            screened = self.screen.screen(arrived, decoding_order(arrived))
            watched = self._tables.watch(screened.events.take(screened.order), now)
            records += [record for step in watched.steps() for record in self._to_shards(step, now, sent)]
            alerts, tally, events, self._last_heard = watched.alerts, screened.tally, watched.events, now
        if watermark is not None:
            alerts += self._tables.advance(watermark)
        if self._keeps_throws:
            records += self._keeper.keep(events, now)
        if self._last_heard > self._summarised_at and abs(now - self._summarised_at) >= _SUMMARIES_EVERY_MS:
            self._summaries = self._tables.tables.summaries(self._summarised_at + 1, _MOST_SUMMARIES)
            self._summarised_at = now
        raised = sum(alert.status == "raised" for alert in alerts)
        return Routed([*map(self._alert_record, alerts), *records], self.journal.changes(), tally, raised)

    def new_summaries(self) -> list[VisitSummary]:
        """Of the tables heard since the last call. Any thread may ask."""
        summaries, self._summaries = self._summaries, []
        return summaries

    def _alert_record(self, alert: Alert) -> Outgoing:
        partition = shards_of(Ragged.of_texts([alert.gambler_id]), self._settings.shards).item()
        return Outgoing.of_message(self._settings, "alerts", partition, alert.gambler_id.encode(), alert)

    def _to_shards(self, step: Events | Clearance, now: int, sent: int) -> Iterator[Outgoing]:
        topic, n_shards = self._settings.topic("routed"), self._settings.shards
        if isinstance(step, Clearance):
            yield from (Outgoing(topic, shard, None, dump(step)) for shard in range(n_shards))
            return
        for shard, rows in enumerate(rows_by_shard(step.gamblers, n_shards)):
            for entry in Rolls.split(step.take(rows), now, sent) if len(rows) else ():
                yield Outgoing(topic, shard, None, dump(entry))
