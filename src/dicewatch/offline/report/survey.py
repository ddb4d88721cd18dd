"""A second pass over the file, for what the page shows and the messages do not hold."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Events
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.events.messages import Finding
from dicewatch.offline.report.outcome import standing
from dicewatch.offline.report.replay import Dealer, OneGambler, OneTable, Replay
from dicewatch.offline.report.tables import JudgedTable, TableTallies
from dicewatch.offline.report.trace import Trace
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.scan import Digest, watched

MOST_TRACES = 50


class Survey(NamedTuple):
    traces: list[Trace]
    """Of the strongest alerts. A file of one gambler with no alert has its strongest segment's."""
    tables: list[JudgedTable]
    tables_left_out: bool


def survey(file: RollFile, rules: Rules, digest: Digest) -> Survey:
    alerts, first_face = standing(digest)[:MOST_TRACES], rules.model.first_face
    # A table's alert rests on all of its throws, or on its unrated players' alone. Unless it lists a rated
    # thrower, only replaying both tells which.
    on_tables = [alert for alert in alerts if alert.subject == "table"]
    on_gamblers: list[Finding] = [a for a in alerts if not any(thrower.gambler_id for thrower in a.throwers)]
    if not digest.alerts:
        on_gamblers += digest.segments[:1]

    def consume(batches: Iterator[Events]) -> Survey:
        of_tables: dict[str, Replay] = defaultdict(lambda: Replay(OneTable(rules), first_face))
        of_gamblers: dict[str, Replay] = defaultdict(lambda: Replay(OneGambler(rules), first_face))
        for alert in on_tables:
            of_tables[alert.table_ids[0]].traces.append(Trace(alert))
        for finding in on_gamblers:
            of_gamblers[finding.gambler_id].traces.append(Trace(finding))
        by_table, by_gambler = Dealer(of_tables), Dealer(of_gamblers)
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
                for gambler_id in of_gamblers.keys() & step.gambler_ids:
                    of_gamblers[gambler_id].clear(step)
        # On a floor, the owner of the strongest segment is most likely honest, and would read as a suspect.
        replays = [*of_gamblers.values(), *of_tables.values()] if digest.alerts or len(gamblers) == 1 else []
        for replay in replays:
            replay.finish()
        traces = [trace for replay in replays for trace in replay.traces if trace.found_again]
        return Survey(traces, tallies.finish(), tallies.overflowed)

    return file.process("drawing the report", consume)
