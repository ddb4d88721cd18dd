"""A scan as one HTML page that loads nothing and runs no script."""

import math
from pathlib import PurePath

from jinja2 import Environment, PackageLoader, StrictUndefined

from dicewatch import __version__
from dicewatch.detection.rules import Rules
from dicewatch.fairness import LEVEL, format_p
from dicewatch.offline.formats.parsed import NO_TABLE
from dicewatch.offline.report.charts import chart, strip
from dicewatch.offline.report.clock import Clock
from dicewatch.offline.report.outcome import standing, totals, withdrawn
from dicewatch.offline.report.survey import survey
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.scan import Digest
from dicewatch.printable import printable
from dicewatch.wording import alert_words, caveat, counted

MOST_TABLES_DRAWN = 100


def render_report(file: RollFile, rules: Rules, digest: Digest) -> str:
    surveyed = survey(file, rules, digest)
    clock = Clock.of(file, digest, (time for table in surveyed.tables for time in (table.start, table.end)))
    drawn_tables = surveyed.tables[:MOST_TABLES_DRAWN]

    templates = Environment(
        loader=PackageLoader("dicewatch.offline.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        printable=printable, words=alert_words, counted=counted, p_value=format_p, number=_number, clock=clock
    )
    templates.globals.update(
        chart=chart,
        strip=strip,
        clock=clock,
        rules=rules,
        threshold=math.log(rules.false_alarm_rolls),
        no_table=NO_TABLE,
        table_anchors={table.table_id: f"table-{place}" for place, table in enumerate(drawn_tables)},
    )
    return templates.get_template("report.html").render(
        name=PurePath(file.name).name,
        totals=totals(file, digest),
        caveat=caveat(rules.false_alarm_rolls),
        alerts=standing(digest),
        withdrawn=withdrawn(digest),
        traces={trace.finding.id: trace for trace in surveyed.traces},
        faults=file.faults(),
        survey=surveyed,
        drawn_tables=drawn_tables,
        level=LEVEL,
        version=__version__,
    )


def _number(value: float, decimals: int = 0) -> str:
    return f"{value:,.{decimals}f}"
