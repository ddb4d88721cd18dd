"""A second pass over the file, for what the page shows and the messages do not hold."""

from collections.abc import Iterator
from typing import NamedTuple

from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Events
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.events.messages import Finding
from dicewatch.offline.report.outcome import standing
from dicewatch.offline.report.suspects import Replay, Replays
from dicewatch.offline.report.tables import JudgedTable, TableTallies
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.scan import Digest

MOST_REPLAYS = 50


class Survey(NamedTuple):
    replays: list[Replay]
    """Of the strongest alerts on gamblers. A file of one gambler with no alert has its strongest segment's."""
    tables: list[JudgedTable]
    tables_left_out: bool


def survey(file: RollFile, rules: Rules, digest: Digest) -> Survey:
    findings: list[Finding] = [*standing(digest, "gambler")[:MOST_REPLAYS]]
    if not digest.alerts:
        findings += digest.segments[:1]

    def consume(batches: Iterator[Events]) -> Survey:
        replays, tallies, gamblers = Replays(findings, rules), TableTallies(rules.model), DictionaryEncoder()
        for events in batches:
            replays.follow(events)
            gamblers.codes(events.gamblers, limit=2)
            first = int(events.times.searchsorted(file.since))
            if first < len(events):
                tallies.follow(events.slice(first, len(events)))
        # On a floor, the owner of the strongest segment is most likely honest, and would read as a suspect.
        shown = replays.finish() if digest.alerts or len(gamblers) == 1 else []
        return Survey(shown, tallies.finish(), tallies.overflowed)

    return file.process("drawing the report", consume)
