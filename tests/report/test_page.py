"""The report in Chromium, and the same facts on the terminal."""

import random
import re
from collections import Counter

import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import async_playwright

from dicewatch.detection.model import BUILT_IN_MODELS
from tests.support.programs import program
from tests.support.roll_files import HEADER, NOON, dicewatch

A4_PRINTABLE_WIDTH = 688


@pytest.fixture
async def page():
    chromium = program("chromium", "chromium-browser", "google-chrome")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        yield await browser.new_page()
        await browser.close()


def sixes(gambler="ann", table="T1", start=NOON):
    return [(table, gambler, "6 5" if n % 3 else "6 6", start + 30_000 * n) for n in range(20)]


def honest(tables=3, throws=900, faces=range(1, 7)):
    chance = random.Random(5)
    return [
        (
            f"T{table}",
            f"patron-{table}-{n // 9 % 10}",
            f"{chance.choice(faces)} {chance.choice(faces)}",
            NOON + 30_000 * n,
        )
        for n in range(throws)
        for table in range(tables)
    ]


def text_of(html):
    return re.sub(r"\s+", " ", re.sub(r"<style>.*?</style>|<[^>]*>", " ", html, flags=re.S))


def test_times_are_in_the_zone_that_was_asked_for(scanned):
    result = scanned(sixes(), zone="America/Los_Angeles")
    assert "Times are in America/Los_Angeles" in result.html
    for text in (text_of(result.html), result.terminal):
        assert set(re.findall(r"(\d\d):\d\d:\d\d (\w+)", text)) == {("04", "PST")}


@pytest.mark.parametrize(
    ("time", "date"), [("2027-01-02", True), ("2027-01-02T00:00:00Z", True), ("", False)]
)
def test_a_file_without_times_gets_no_video(scanned, time, date):
    result = scanned([(*row[:3], time) for row in sixes()], zone="America/Los_Angeles")
    assert "Video to pull" not in result.html
    for text in (text_of(result.html), result.terminal):
        assert "1 alert" in text
        assert not re.search(r"\d\d:\d\d|1970", text)
        assert ("2027-01-02" in text) == date


def test_each_of_many_alerts_has_its_reason_and_video(scanned):
    result = scanned([row for n in range(118) for row in sixes(f"g{n}", f"T{n}")])
    assert len(result.digest.alerts) == 118
    sections = dict(re.findall(r'<section id="alert-(\w+)">(.*?)</section>', result.html, re.S))
    for alert in result.digest.alerts:
        assert alert.summary in sections[alert.id]
        assert f"{alert.spans[0].table_id} 2027-01-02 12:00:00 UTC" in text_of(sections[alert.id])
    assert sum("<svg" in section for section in sections.values()) == 50


def test_a_faulty_table_is_the_subject_and_the_alert_that_it_explains_is_withdrawn(scanned):
    chance = random.Random(1)
    throwers = ["first"] * 40 + [name for name in ("ann", "", "bo", "cy") for _ in range(9)] * 6
    faces = (f"{chance.choice('135')} {chance.choice('135')}" for _ in throwers)
    result = scanned(
        [("T1", *row, NOON + 30_000 * n) for n, row in enumerate(zip(throwers, faces, strict=True))]
    )
    [table] = [alert for alert in result.digest.alerts if not alert.withdrawn]
    assert "first" in {alert.gambler_id for alert in result.digest.alerts if alert.withdrawn == table.id}
    assert "1 alert," in result.terminal
    assert "Alerts on gamblers" not in result.terminal
    assert "Gambler first" in result.terminal.split("Withdrawn")[1]
    assert re.findall(r'id="alert-(\w+)"', result.html) == [table.id]
    accusing, withdrawn = result.html.split("Withdrawn alerts")
    assert "Table T1" in text_of(accusing)
    assert re.search(r"unrated \(\d+ rolls\)", accusing)
    assert "<svg" in accusing
    assert "first" in withdrawn
    assert f'href="#alert-{table.id}"' in withdrawn


def test_an_honest_floor_names_nobody(scanned):
    result = scanned(honest())
    assert result.digest.segments
    assert "patron" not in result.html
    assert "No alerts" in result.html
    assert "Uneven" not in result.html


def test_a_lone_gamblers_segment_is_drawn(scanned):
    assert 'class="segment"' in scanned(sixes()[:1] * 4).html


def test_each_table_has_its_own_faces_and_totals(scanned, monkeypatch):
    monkeypatch.setattr("dicewatch.offline.formats.source.CHUNK_BYTES", 9000)
    monkeypatch.setattr("dicewatch.offline.ordering.HELD_ROWS", 1)
    odd = [("odd", "", f"{1 + n % 3 * 2} {2 + n // 3 % 3 * 2}", NOON + 1000 * n) for n in range(90)]
    rows = honest() + odd + [("T1", "bo", "1 2 3", NOON)]
    result = scanned(sorted(rows, key=lambda row: row[3]))
    verdicts = [(table.table_id, table.fairness.verdict) for table in result.survey.tables]
    assert verdicts == [("odd", "uneven"), ("T0", "even"), ("T1", "even"), ("T2", "even")]
    for place, table in enumerate(result.survey.tables):
        own = [list(map(int, row[2].split())) for row in rows if row[0] == table.table_id]
        text = text_of(result.html.split(f'id="table-{place}"')[1].split("</section>")[0])
        faces, totals = text.split("Totals of 2 dice")
        for face, count in Counter(face for throw in own for face in throw).items():
            assert f" {face} {count} {sum(map(len, own)) / 6:.1f} " in faces
        for total, count in Counter(sum(throw) for throw in own if len(throw) == 2).items():
            assert f" {total} {count} " in totals


def test_faces_are_numbered_as_the_model_says(scanned):
    result = scanned([("T", "ann", 12, NOON + n) for n in range(9)], model=BUILT_IN_MODELS["2d6-total"])
    assert set(re.findall(r"<i[ >].*?(\d+)</i>", result.html)) == {"12"}
    assert text_of(result.html).count(" 12 9 ") == 2


async def test_long_ids_fit_a_desk_a_phone_and_paper(scanned, page):
    spaced = "山田\u3000太郎\xa0jr"
    result = scanned(
        [*sixes("g" * 250, "t" * 250), *sixes("0123456789abcdef" * 4, "T2"), *sixes(spaced), *honest()]
    )
    assert spaced in result.terminal
    await page.set_content(result.html)
    assert spaced in await page.inner_text("main")
    for width, media in ((1280, "screen"), (700, "screen"), (320, "screen"), (A4_PRINTABLE_WIDTH, "print")):
        await page.set_viewport_size({"width": width, "height": 800})
        await page.emulate_media(media=media)
        right, least_text = await page.evaluate("""() => {
            const boxes = (selector) => [...document.querySelectorAll(selector)].map((e) => e.getBoundingClientRect());
            return [Math.max(...boxes("main *").map((box) => box.right)),
                    Math.min(...boxes("svg text, i, time").map((box) => box.height))];
        }""")
        assert right <= width
        assert least_text >= 12
    for scheme in ("light", "dark"):
        await page.emulate_media(media="screen", color_scheme=scheme)
        checked = await Axe().run(page)
        assert checked.violations_count == 0, checked.generate_report()


async def test_the_page_stands_alone_and_ids_stay_text(tmp_path, page):
    gambler, table = "<script>alert(1)</script>{{7*7}}[b]", "<img src=x onerror=alert(1)>\u202e"
    path, report = tmp_path / "<b>.csv", tmp_path / "report.html"
    path.write_text("\n".join([HEADER, *[f"{table},{gambler},6,{NOON}"] * 30]), encoding="utf-8")
    printed = dicewatch("scan", path, "--html", report).stdout
    await page.goto(report.as_uri())
    for text in (printed, await page.inner_text("main")):
        assert gambler in text
        assert table[:-1] + r"\u202e" in text
    assert await page.locator("script, img, b, link, [src], a:not([href^='#'])").count() == 0


def test_the_report_never_overwrites_the_rolls(tmp_path):
    path = tmp_path / "rolls"
    path.write_text("123456")
    assert "the file of rolls itself" in dicewatch("scan", path, "--html", path).stderr
    assert path.read_text() == "123456"
