"""A second pass over the file, for what the page shows and the messages do not hold."""

from collections.abc import Iterator
from typing import NamedTuple

from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Events
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.events.messages import Finding
from dicewatch.offline.report.outcome import standing
from dicewatch.offline.report.replay import Dealer, OneGambler, OneTable, Replay
from dicewatch.offline.report.tables import JudgedTable, TableTallies
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.scan import Digest, watched

MOST_REPLAYS = 50


class Survey(NamedTuple):
    replays: list[Replay]
    """Of the strongest alerts. A file of one gambler with no alert has its strongest segment's."""
    tables: list[JudgedTable]
    tables_left_out: bool


def survey(file: RollFile, rules: Rules, digest: Digest) -> Survey:
    alerts, first_face = standing(digest)[:MOST_REPLAYS], rules.model.first_face
    # A table's alert rests on all of its throws, or on its unrated players' alone. Unless it lists a rated
    # thrower, only replaying both tells which.
    on_tables = [alert for alert in alerts if alert.subject == "table"]
    on_gamblers: list[Finding] = [a for a in alerts if not any(thrower.gambler_id for thrower in a.throwers)]
    if not digest.alerts:
        on_gamblers += digest.segments[:1]

    def consume(batches: Iterator[Events]) -> Survey:
        of_tables = [Replay(alert, OneTable(rules), first_face) for alert in on_tables]
        of_gamblers = [Replay(finding, OneGambler(rules), first_face) for finding in on_gamblers]
        by_table = Dealer(of_tables, [alert.table_ids[0] for alert in on_tables])
        by_gambler = Dealer(of_gamblers, [finding.gambler_id for finding in on_gamblers])
        tallies, gamblers = TableTallies(rules.model), DictionaryEncoder()

        def before_excuses(events: Events) -> Events:
            by_table.deal(events, events.tables)
            gamblers.codes(events.gamblers, limit=2)
            if (first := int(events.times.searchsorted(file.since))) < len(events):
                tallies.follow(events.slice(first, len(events)))
            return events

        for step in watched(map(before_excuses, batches), rules):
            if isinstance(step, Events):
                by_gambler.deal(step, step.gamblers)
            else:
                for replay in of_gamblers:
                    replay.clear(step)
        # On a floor, the owner of the strongest segment is most likely honest, and would read as a suspect.
        replays = of_gamblers + of_tables if digest.alerts or len(gamblers) == 1 else []
        for replay in replays:
            replay.finish()
        return Survey(
            [replay for replay in replays if replay.found_again], tallies.finish(), tallies.overflowed
        )

    return file.process("drawing the report", consume)
