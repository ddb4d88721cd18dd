"""The console in headless Chromium."""

import asyncio
import re

import pytest
from playwright.async_api import async_playwright, expect

from dicewatch.stream.control import now_ms
from dicewatch.web import listener
from tests.support.programs import program
from tests.support.samples import HOSTILE_ID, alert, model, report, segment, summary

expect.set_options(timeout=30_000)


@pytest.fixture
async def page(monkeypatch):
    """Fails the test if a script throws, or the page asks for anything beyond its own server."""
    monkeypatch.setattr(listener, "_LOST_AFTER_MS", 3_600_000)
    faults = []
    chromium = program("chromium", "chromium-browser", "google-chrome")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page = await browser.new_page(timezone_id="America/Los_Angeles")
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield page
        await browser.close()
    assert not faults


async def test_from_the_floor_to_the_video_and_the_evidence(console, page):
    faces = [2, 1] + [6] * 8
    await console.hear(
        model(1),
        model(2, swap_in=0.02),
        alert("weak", table="T2"),
        report(now_ms() - 300_000, T3=2),
        report(now_ms(), [summary(faces[:4]), summary(faces, evidence=15.0)], T1=2, T2=2),
        segment(first=2, last=6),
    )
    await page.goto(console.url)
    await expect(page.locator(".card h3")).to_have_text(["weak"])
    await console.hear(alert(evidence=30.0))
    await expect(page.locator(".card h3")).to_have_text(["g-1", "weak"])
    await expect(page).to_have_title("▲ 2 alerts · dicewatch")
    await expect(page.locator(".tile")).to_contain_text(["Alert", "Alert", "Quiet for 5 min"])
    await expect(page.locator(".card .video").first).to_contain_text("08:20:01 – 08:20:09")  # noqa: RUF001
    await page.locator("#clock").click()
    await expect(page.locator(".card .video").first).to_contain_text("16:20:01")

    await page.locator(".card h3 a").first.click()
    await expect(page.locator(".rolls .pips")).to_have_text(list(map(str, faces)))
    await expect(page.locator(".rolls .marked")).to_have_count(5)
    await expect(page.locator(".rolls .deciding")).to_have_attribute("title", re.compile("^roll 9,"))
    await expect(page.locator(".chart")).to_contain_text("threshold 13.8")
    await expect(page.locator(".faces tbody tr").last.locator(".figure")).to_have_text(["8", "1.5"])
    async with page.expect_download() as started:
        await page.get_by_text("Download the evidence").click()
    download = await started.value
    assert "Video to pull" in await asyncio.to_thread((await download.path()).read_text)

    await page.get_by_role("link", name="Model").click()
    await expect(page.locator(".list tbody tr")).to_contain_text(["0.0200", "0.0500"])
    await page.keyboard.type("/t2")
    await expect(page.locator(".tile")).to_have_count(1)
    await page.locator(".tile").click()
    await page.get_by_role("link", name="weak").first.click()
    await expect(page.locator(".strip .die")).to_have_count(10)


async def test_an_id_stays_text_on_every_page(console, page):
    who = HOSTILE_ID
    heard = report(now_ms(), [summary([6] * 10, who, who)], **{who: 2})
    await console.hear(alert(who, table=who, summary=who), segment(who, table=who), heard)
    await page.goto(console.url)
    for link, landmark in ((".card h3 a", ".rolls"), (".video a", "text=Last thrower"), (".brand", ".card")):
        await page.locator(link).click()
        await expect(page.locator(landmark)).to_be_visible()
        await expect(page.locator("main img")).to_have_count(0)
        text = await page.locator("main").text_content()
        assert '<img src=x onerror="document.title=1">/../\\u{202e}' in text
        assert "\u202e" not in text


async def test_it_says_when_it_cannot_be_trusted(console, page):
    banners = page.locator("#banners")
    await page.goto(console.url)
    await expect(banners).to_contain_text("No connection to Kafka")
    await expect(page.locator(".calm")).to_contain_text("No alerts known")
    await console.hear()
    await expect(page.locator(".calm")).to_contain_text("No live alerts")
    await expect(banners).to_be_empty()

    console.status.faults = ["shard 2 has made no progress"]
    await expect(banners).to_contain_text("shard 2 has made no progress")
    console.status.faults = []
    await page.context.set_offline(True)
    await expect(banners).to_contain_text("Connection lost")
    await page.context.set_offline(False)
    await expect(page.locator("#link")).to_have_text("● Live")
    await console.client.close()
    await expect(page).to_have_title("Connection lost · dicewatch")


async def test_signing_in(start_console, page):
    console = await start_console(http_host="0.0.0.0", http_token="open sesame")
    await console.hear(alert())
    await page.goto(console.url)
    for token, outcome in (("wrong", "#refused"), ("open sesame", ".card")):
        await page.get_by_label("Access token").fill(token)
        await page.keyboard.press("Enter")
        await expect(page.locator(outcome)).to_be_visible()
    [cookie] = await page.context.cookies()
    assert cookie["httpOnly"]
    assert "sesame" not in cookie["value"]
    await page.context.clear_cookies()
    await expect(page.get_by_label("Access token")).to_be_visible()
