from zoneinfo import ZoneInfo

import pytest

from dicewatch.detection.rules import Rules
from dicewatch.events.fields import Dialect
from dicewatch.offline.opening import open_rolls
from dicewatch.offline.report.html import render_report
from dicewatch.offline.report.survey import survey
from dicewatch.offline.report.terminal import describe
from dicewatch.offline.scan import scan


class Scanned:
    def __init__(self, path, zone, rules):
        model = rules.model
        dialect = Dialect(model.n_faces, timezone=ZoneInfo(zone), first_face=model.first_face)
        with open_rolls(str(path), dialect) as file:
            self.digest = scan(file, rules)
            self.terminal = "\n".join(describe(file, rules, self.digest))
            self.html = render_report(file, rules, self.digest)
            self.survey = survey(file, rules, self.digest)


@pytest.fixture
def scanned(tmp_path):
    """From rows of (table, gambler, faces, time)."""

    def run(rows, zone="UTC", **rules):
        path = tmp_path / "rolls.csv"
        lines = ["table_id,gambler_id,faces,ts", *(",".join(map(str, row)) for row in rows)]
        path.write_text("\n".join(lines), encoding="utf-8")
        return Scanned(path, zone, Rules(**rules))

    return run
