"""Real daemons, from a backlog of rolls to evidence that can be checked without them."""

import csv
import io
import json
import random
import urllib.request

from playwright.sync_api import expect, sync_playwright

from dicewatch.events.messages import format_time
from dicewatch.stream.control import now_ms
from tests.support.daemon import wait_for
from tests.support.programs import program

CHEAT = "=cheat, the"


def ask(daemon, question):
    status, body = daemon.get(f"/api/{question}")
    return status == 200 and json.loads(body)


def post(daemon, **wish):
    request = urllib.request.Request(
        f"{daemon.url}/api/cases", json.dumps(wish).encode(), {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)


def evening():
    """Hands of eight at six tables. Late in the evening the cheat brings in 4-5-6 dice."""
    draw, start = random.Random(3), now_ms() - 3_000_000
    for n in range(12_000):
        table, seq = n % 6, n // 6
        who = CHEAT if (table, seq // 8 % 10) == (0, 0) else f"g-{table}-{seq // 8 % 10}"
        faces = [draw.randint(4 if who == CHEAT and seq > 1500 else 1, 6) for _ in range(2)]
        yield {
            "table_id": f"T{table}",
            "gambler_id": who,
            "faces": faces,
            "ts": format_time(start + 200 * n),
            "seq": seq,
        }


def test_every_instance_has_an_alerts_throws_and_case_after_a_backlog_and_a_restart(deployment):
    events = list(evening())
    deployment.send(events[:-600])
    pair = [deployment.start(), deployment.start()]
    alert = wait_for(lambda: (found := ask(pair[0], "alerts?limit=9")) and found["alerts"], "the alert")[-1]
    assert alert["gambler_id"] == CHEAT
    deployment.send(events[-600:])
    own = [event for event in events if event["gambler_id"] == CHEAT]
    for daemon in pair:
        wait_for(
            lambda it=daemon: (ask(it, f"throws?alert={alert['id']}") or {}).get("total") == len(own),
            "its throws",
        )
    post(pair[0], alert=alert["id"], action="acknowledge", user="ana")
    case = post(pair[1], alert=alert["id"], action="note", note="Video pulled.", user="bo")
    wait_for(lambda: deployment.records("evidence"), "the alert's own copy of its throws")
    assert "cheat" not in pair[0].get("/metrics")[1]
    for daemon in pair:
        daemon.kill()

    fresh = deployment.start()
    wait_for(lambda: ask(fresh, f"cases?alert={alert['id']}") == case, "the case")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium", "chromium-browser", "google-chrome")
        )
        page = browser.new_page()
        page.goto(fresh.url)
        page.locator("#in-hand h3 a").click(timeout=120_000)
        expect(page.locator(".hands .throw")).to_have_count(len(own), timeout=120_000)
        with page.expect_download(timeout=120_000) as started:
            page.get_by_role("link", name="Download CSV").click()
        started.value.save_as(path := deployment.folder / "evidence.csv")

    rolls = {(it.partition(), it.offset()): json.loads(it.value()) for it in deployment.records("rolls")}
    rows = list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))
    assert [rolls[int(row["partition"]), int(row["offset"])] for row in rows] == own
    assert [(row["ts"], int(row["seq"]), list(map(int, row["faces"].split()))) for row in rows] == [
        (event["ts"], event["seq"], event["faces"]) for event in own
    ]
    again = next(each for each in deployment.scan_file(path) if each["type"] == "alert")
    assert [again[field] for field in ("id", "gambler_id", "raised_at")] == [
        alert["id"],
        CHEAT,
        alert["raised_at"],
    ]
