"""The console in headless Chromium."""

import asyncio
import re

import pytest
import pytest_asyncio
from axe_playwright_python.async_playwright import Axe
from msgspec.structs import replace
from playwright.async_api import async_playwright, expect

from dicewatch.events.activity import FeedFault, Rejecting
from dicewatch.events.messages import Suspected, Thrower, format_time
from dicewatch.stream.control import now_ms
from dicewatch.stream.monitoring.notices import Notice
from dicewatch.web import listener
from tests.support.kafka import free_port
from tests.support.programs import program
from tests.support.samples import HOSTILE_ID, model
from tests.web.consoles import PASSWORD, TONIGHT, Site, alert, report, segment, summary

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=60_000)

FACES = [2, 1] + [6] * 8
PHONE = {"width": 360, "height": 700}
OVERFLOWING = """() => [...document.querySelectorAll("main *:not(svg *, .strip *, .unseen)")]
    .filter((node) => node.getBoundingClientRect().right > innerWidth).map((node) => node.outerHTML.slice(0, 80))"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright:
        chromium = program("chromium", "chromium-browser", "google-chrome")
        yield (browser := await playwright.chromium.launch(executable_path=chromium))
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def site(kafka):
    async with Site(kafka.bootstrap) as site:
        yield await site.create()


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, site, monkeypatch):
    """Fails the test if a script throws, or the page asks for anything beyond its own server."""
    monkeypatch.setattr(listener, "_LOST_AFTER_MS", 3_600_000)
    faults = []
    page = await browser.new_page(timezone_id="America/Los_Angeles")
    page.set_default_timeout(60_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
    yield page
    await page.context.close()
    assert not faults


async def test_from_an_alert_to_a_closed_case_and_the_handover(site, page):
    console = await site.start()
    await site.keep([("g-1", "T1", [face], TONIGHT + 1000 * roll) for roll, face in enumerate(FACES)])
    weak = alert("weak", table="T2", evidence=80.0, suspected=Suspected("weighted", [1]))
    await site.hear(
        weak, alert(evidence=74.6), segment(), report([summary(FACES, evidence=88.1)], T1=2, T2=2)
    )
    await page.goto(console.url)
    await expect(page.locator("#not-taken h3")).to_have_text(["g-1", "weak"])
    await expect(page).to_have_title("▲ 2 alerts · dicewatch")
    await expect(page.locator(".evidence").first).to_have_text("88.1")
    in_utc = format_time(TONIGHT + 1000)[11:19]
    await expect(page.locator(".card .video").first).not_to_contain_text(in_utc)
    await page.locator("#clock").click()
    await expect(page.locator(".card .video").first).to_contain_text(in_utc)

    await page.get_by_label("Acknowledge Gambler g-1").click()
    await page.locator("#in-hand h3 a").click()
    await expect(page.locator(".evidence")).to_have_text("88.1")
    await expect(page.locator(".hands .die")).to_have_text(list(map(str, FACES)))
    await expect(page.locator(".hands .marked")).to_have_count(5)
    await expect(page.locator(".hands .deciding")).to_have_attribute(
        "title", re.compile("seq 10, partition 2, offset 9")
    )
    async with page.expect_download() as started:
        await page.get_by_role("link", name="Text").click()
    assert "88.1 now" in await asyncio.to_thread((await (await started.value).path()).read_text)

    await page.get_by_label("Your name").fill("ana")
    await page.get_by_label("Note").fill("Dice pulled: 1/2 inch shaved.")
    await page.get_by_role("button", name="Close the case").click()
    await expect(page.locator(".acting")).to_contain_text("a close needs an outcome")
    await page.get_by_label("Outcome").select_option("confirmed")
    await page.get_by_role("button", name="Close the case").click()
    await expect(page.locator(".record")).to_contain_text("ana closed it: cheating confirmed")
    await page.get_by_role("link", name="Sheet to print").click()
    await expect(page.locator(".dense tbody tr")).to_have_count(9)
    await expect(page.locator(".evidence")).to_have_text("88.1")
    await page.get_by_role("link", name="Handover").click()
    await expect(page.locator(".worked .note")).to_have_text("Dice pulled: 1/2 inch shaved.")

    await page.keyboard.type("/WEA\n")
    await page.get_by_role("link", name="Open the alert").click()
    await expect(page.locator("main")).to_contain_text("so this alert needs no segment")
    await expect(page.locator(".shortfall .die")).to_have_count(10)


async def test_what_is_aimed_at_stays_put_while_a_new_alert_is_announced(site, page):
    console = await site.start()
    gamblers = [f"g{n:02}" for n in range(30)]
    await site.hear(*(alert(who, evidence=50.0 - n) for n, who in enumerate(gamblers)))
    await page.goto(console.url)
    target = page.locator(".card h3").get_by_text("g20")
    await target.hover()
    before = await target.bounding_box()
    slow_clock = alert("newcomer", visit=TONIGHT - 5 * 3_600_000, evidence=500.0)
    await site.hear(
        *(alert(who, "updated", 2, evidence=50.0 + n) for n, who in enumerate(gamblers)), slow_clock
    )
    await expect(page.locator("#untaken a").first).to_contain_text("newcomer")
    await expect(page.locator("#untaken")).to_be_in_viewport()
    await expect(page.locator(".card")).to_have_count(31)
    assert await target.bounding_box() == before
    await page.mouse.click(before["x"] + 5, before["y"] + 10)
    await expect(page.locator("h1")).to_have_text("g20")

    await page.mouse.move(0, 0)
    await page.go_back()
    await expect(page.locator(".card h3 a:focus")).to_have_text("g20")
    assert (await target.bounding_box())["y"] == pytest.approx(before["y"], abs=1)
    for _ in range(30):
        await page.keyboard.press("Shift+Tab")
        focused, top = [await page.locator(part).bounding_box() for part in (":focus", ".top")]
        assert focused["y"] >= top["height"]

    await site.hear(report([summary([1] * (1 + n), who) for n, who in enumerate(gamblers)], T1=2))
    await page.goto(f"{console.url}#/table?id=T1")
    await page.locator('[data-key="gambler g10"] a').first.focus()
    await site.hear(report([summary([1] * (90 - n), who) for n, who in enumerate([*gamblers, "late"])]))
    await expect(page.locator('[data-key="gambler late"]')).to_be_attached()
    await page.keyboard.press("Enter")
    await expect(page.locator("h1")).to_have_text("g10")


async def test_a_long_run_of_throws_is_paged_and_a_note_half_written_stays(site, page):
    console = await site.start()
    await site.keep([("g-1", "T1", [6], TONIGHT + 100 * n) for n in range(900)])
    await site.hear(raised := alert())
    await page.goto(f"{console.url}#/alert?id={raised.id}&view=list")
    await page.get_by_label("Note").fill("So far")
    for extent, rows in (("401 to 800 of 900", 400), ("801 to 900 of 900", 100)):
        await page.get_by_role("link", name="Later").click()
        await expect(page.locator("main")).to_contain_text(extent)
        await expect(page.locator(".dense tbody tr")).to_have_count(rows)
    await expect(page.get_by_label("Note")).to_have_value("So far")


async def test_every_page_is_accessible_fits_a_phone_and_keeps_an_id_as_text(site, page):
    console = await site.start()
    who = HOSTILE_ID + "W" * 100
    of_table = alert(f"table:{who}", table=who, subject="table", throwers=[Thrower(who, 9), Thrower(None, 4)])
    raised, withdrawn = alert(who, table=who, summary=who), alert("patron", "ended", withdrawn=of_table.id)
    heard = report([summary(FACES, who, who), summary(FACES, "near", evidence=11.0)], **{who: 2})
    faulty = replace(heard.tables[0], faults=[FeedFault("numbering", 9, "It sends totals.", True)])
    await site.hear(
        raised, of_table, withdrawn, segment(who, table=who), replace(heard, tables=[faulty]), model(1)
    )
    await site.keep([(who, who, [1 + n % 6, 1 + n // 6 % 6], TONIGHT + 100 * n) for n in range(40)])
    await console.act(raised.id, "acknowledge", note=who, user=HOSTILE_ID)
    console.status.told = [Notice("throttled", "Kafka holds the daemon to a quota.")]
    await page.goto(console.url)
    pages = [
        ("/", {}, "Feed faulty"),
        ("/alert", {"id": raised.id}, "in the video to pull"),
        ("/alert", {"id": of_table.id, "view": "list"}, "Partition"),
        ("/sheet", {"id": withdrawn.id}, "Its throws were not kept"),
        ("/gambler", {"id": who}, "oldest first"),
        ("/table", {"id": who}, "Totals of 2 dice"),
        ("/history", {}, "3 alerts"),
        ("/handover", {}, "It sends totals."),
        ("/search", {"q": "img"}, "Gamblers"),
        ("/model", {}, "Versions"),
    ]
    for path, query, landmark in pages:
        await page.set_viewport_size({"width": 1280, "height": 800})
        await page.evaluate(
            "([path, query]) => { location.hash = `${path}?${new URLSearchParams(query)}` }", [path, query]
        )
        await expect(page.locator("main")).to_contain_text(landmark)
        results = await Axe().run(page)
        assert not results.violations_count, f"{path}: {results.generate_report()}"
        await expect(page.locator("main img")).to_have_count(0)
        assert "\u202e" not in await page.locator("body").text_content()
        await page.set_viewport_size(PHONE)
        assert not await page.evaluate(OVERFLOWING), path
        await page.evaluate("scrollTo(0, 1e6)")
        await expect(page.locator(".banner")).to_be_in_viewport(ratio=1)


async def test_it_says_when_it_cannot_be_trusted(site, page):
    banners, port = page.locator("#banners"), free_port()
    console = await site.start(http_port=port)
    await page.goto(console.url)
    await expect(page.locator(".calm")).to_contain_text("No alert is live")
    await expect(page.locator("#link")).to_have_text("● Live")
    console.status.faults, console.status.behind = ["shard 2 has made no progress"], 300
    await expect(page.locator("#link")).to_have_text("✕ 5 min behind")
    await expect(banners).to_contain_text("shard 2 has made no progress")
    await expect(page.locator(".calm")).to_contain_text("No alerts known")
    rejecting = Rejecting(now_ms(), 900, "missing_field", "gambler_id is missing", "Every event is rejected.")
    await site.hear(first := alert(), second := alert("g-2"), replace(report(), rejecting=rejecting))
    await expect(banners).to_contain_text("gambler_id is missing")

    await page.goto(f"{console.url}#/alert?id={first.id}")
    await expect(page.locator("h1")).to_have_text("g-1")
    await site.stop(console)
    await page.evaluate("id => { location.hash = `/alert?id=${id}` }", second.id)
    await expect(page).to_have_title("Connection lost · dicewatch")
    await expect(page.locator("h1")).to_have_text("Not known")

    await page.get_by_role("link", name="Floor").click()
    await site.start(wait=False, http_port=port, bootstrap_servers=f"127.0.0.1:{free_port()}")
    await expect(banners).to_contain_text("No connection to Kafka")
    await expect(page.locator(".calm")).to_contain_text("Not known yet")


async def test_signing_in_lands_on_the_page_that_was_asked_for(site, page):
    console = await site.start(http_token="open sesame")
    await console.add_operator("ana")
    await site.hear(raised := alert())
    await page.goto(f"{console.url}#/alert?id={raised.id}")
    await page.get_by_label("Name").fill("ana")
    assert not (await Axe().run(page)).violations_count
    for password, outcome in (("wrong", "do not match"), (PASSWORD, "Nobody has acted on it")):
        await page.get_by_label("Password").fill(password)
        await page.keyboard.press("Enter")
        await expect(page.locator("main")).to_contain_text(outcome)
    await page.get_by_role("button", name="Acknowledge").click()
    await expect(page.locator(".record")).to_contain_text("ana took the case")
    [cookie] = await page.context.cookies()
    assert cookie["httpOnly"]

    await page.get_by_role("button", name="Sign out").click()
    await page.get_by_label("Access token").fill("open sesame")
    await page.keyboard.press("Enter")
    await expect(page.locator("main")).to_contain_text("Viewers may only read")
