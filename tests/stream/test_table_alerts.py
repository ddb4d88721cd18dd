"""Table evidence in the daemon: what `scan` says, exactly once, whenever the daemon dies."""

import json
import random

from dicewatch.detection.rules import Rules
from dicewatch.stream.stored.table_evidence import JournaledTables
from tests.detection.casino import Cheat, Table, as_events, misread, pair
from tests.detection.dice import START
from tests.support.daemon import wait_for

TOPS = pair((4, 5, 6), (4, 5, 6))


def troubled_floor():
    """A camera, a stuck reading whose first victims are accused, a team and a lone cheat."""
    chance, start = random.Random(1), START - 400 * 86_400_000
    tables = [
        Table(chance, "camera", start, misread(2, 3)).play(4),
        Table(chance, "stuck", start, pair([2], [3])).play(4),
        Table(chance, "team", start).play(4, [Cheat(name, TOPS) for name in "ABC"]),
        Table(chance, "pair", start).play(4, [Cheat("cheat", pair((1, 3, 5), (2, 4, 6)), (20, 30))]),
    ]
    return sorted((throw for throws in tables for throw in throws), key=lambda throw: throw.time)


def test_the_daemon_says_what_scan_says_across_kills(deployment):
    events = [
        {
            "table_id": t.table,
            "gambler_id": None if ":" in t.gambler else t.gambler,
            "faces": t.faces,
            "ts": t.time,
        }
        for t in troubled_floor()
    ]
    expected, sent = deployment.scan(events), 0
    alerts = [message for message in expected if message["type"] == "alert"]
    assert {alert["gambler_id"] for alert in alerts} >= {"table:camera", "table:stuck", "table:team", "cheat"}
    assert any(alert["withdrawn"] for alert in alerts)
    for stop in (170, 700, len(events)):
        deployment.send(events[sent:stop])
        daemon = deployment.start()
        wait_for(lambda: deployment.offsets("routers") == stop, "the rolls to be routed")  # noqa: B023
        sent = stop
        daemon.kill()
    deployment.start(visit_gap=1).ready()

    def said():
        return sorted(json.dumps(message) for message in deployment.messages("alerts"))

    wait_for(lambda: len(said()) >= len(alerts), "every alert to end", patience=60)
    assert said() == sorted(map(json.dumps, alerts))


def test_a_journal_gives_the_same_state_from_throws_or_from_snapshots_and_past_a_broken_rewrite(monkeypatch):
    monkeypatch.setattr("dicewatch.stream.stored.table_evidence._EVENTS_AS_DEAR_AS_A_TABLE", 20)
    monkeypatch.setattr("dicewatch.stream.stored.table_evidence._BYTES_A_PIECE", 3000)
    batch, live, journal = as_events(troubled_floor()), JournaledTables(Rules(), 10), []
    for start, stop in ((0, 10), (10, 100), (100, 900), (900, 1000)):
        live.watch(batch.slice(start, stop), now=start)
        journal += live.changes()
        journal += list(live.contents())[:1]
    assert live.advance(900 + Rules().visit_gap_ms) != []
    journal += live.changes()
    restored = JournaledTables(Rules(), 10)
    for value in journal:
        restored.learn(value, 0)
    assert list(restored.contents()) == list(live.contents())
