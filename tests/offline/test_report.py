from html.parser import HTMLParser

import pytest

from dicewatch.detection.rules import Rules
from dicewatch.events.fields import Dialect
from dicewatch.offline.opening import open_rolls
from dicewatch.offline.report.html import render_report
from dicewatch.offline.report.suspects import trace_suspects
from dicewatch.offline.scan import scan
from tests.support.roll_files import HEADER, NOON, dicewatch, floor_csv, swappers_faces


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.mark.usefixtures("any_chunks")
def test_the_curve_crosses_the_threshold_at_the_deciding_roll(path, monkeypatch):
    monkeypatch.setattr("dicewatch.offline.ordering.HELD_ROWS", 1)
    monkeypatch.setattr("dicewatch.offline.report.suspects.WINDOW_ROLLS", 100)
    monkeypatch.setattr("dicewatch.offline.report.suspects._ROLLS_AFTER_FOCUS", 30)
    fair, crooked = ["1 4", "2 5", "3 6"], ["6 6"]
    visits = [fair * 5 + crooked * 3, fair * 25 + crooked * 12 + fair * 15, fair * 3]
    rows = [
        f"T,a,{throw},{NOON + 10**7 * i + j}"
        for i, visit in enumerate(visits)
        for j, throw in enumerate(visit)
    ]
    path.write_text("\n".join([HEADER, *rows]))
    with open_rolls(str(path), Dialect()) as file:
        digest = scan(file, Rules())
        [suspect] = trace_suspects(file, Rules(), digest)
    [alert] = digest.alerts
    assert next(roll for roll, level in suspect.curve if level >= alert.threshold) == alert.raised_at_roll
    assert suspect.visit_rolls == 2 * len(visits[1])
    assert (
        suspect.segments == [item for item in digest.segments if item.visit_start == alert.visit_start] != []
    )
    faces = [int(face) - 1 for throw in visits[1] for face in throw.split()]
    shown = [face for piece in suspect.dice for face in piece.faces.data]
    assert suspect.first_roll > 0
    assert shown == faces[suspect.first_roll : suspect.first_roll + 100]


def test_the_strip_marks_the_segments_rolls(path):
    path.write_text(floor_csv(swappers_faces(1, 1, 500, 1)))
    with open_rolls(str(path), Dialect()) as file:
        digest = scan(file, Rules())
        html = render_report(file, Rules(), digest)
    cells = [
        found.get("class", "").split() for tag, found in Page(html.split('"strip"')[1]).elements if tag == "i"
    ]
    assert len(cells) == 500
    marked = sorted(roll for item in digest.segments for roll in range(item.first_roll, item.last_roll + 1))
    assert [roll for roll, classes in enumerate(cells) if "s" in classes] == marked
    assert [roll for roll, classes in enumerate(cells) if "r" in classes] == [digest.alerts[0].raised_at_roll]


def test_the_page_stands_alone_and_ids_stay_text(tmp_path):
    gambler, table = "<script>alert(1)</script>{name}", "<img src=x onerror=alert(1)>"
    path, report = tmp_path / "<b>.csv", tmp_path / "report.html"
    rows = [f"{table},{gambler},6,{NOON}"] * 30 + [f"{table},<u>\u202e,6,{NOON}"] * 9
    path.write_text("\n".join([HEADER, *rows]), encoding="utf-8")
    assert dicewatch("scan", path, "--html", report).returncode == 0
    page = Page(report.read_text(encoding="utf-8"))
    assert {gambler, table, r"<u>\u202e", "No alert"} <= set(page.texts)
    assert not {"script", "img", "b", "u", "link"} & {tag for tag, _ in page.elements}
    assert all(found.get("href", "#").startswith("#") and "src" not in found for _, found in page.elements)


def test_the_report_never_overwrites_the_rolls(path):
    path.write_text("123456")
    assert "the file of rolls itself" in dicewatch("scan", path, "--html", path).stderr
    assert path.read_text() == "123456"
