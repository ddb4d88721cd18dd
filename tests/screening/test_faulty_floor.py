"""One floor with every fault at a table of its own, through `scan`, the daemon and `scan --kafka`."""

import json
import random
from collections import defaultdict
from functools import partial
from types import SimpleNamespace

import pytest

from tests.screening.feeds import (
    DAY,
    HOUR,
    START,
    as_totals,
    floor,
    from_zero,
    milliseconds,
    without_seq,
    write_lines,
)
from tests.support.daemon import Deployment, wait_for
from tests.support.roll_files import dicewatch

THROWS = 1200  # twelve hours
CHEATS = {"late", "late-no-seq", "quick", "ahead", "traveller", "no-sixes"}


def table(name, seed):
    return [event | {"table_id": name} for event in floor(THROWS, 1, seed, prefix=f"{name}-")]


def with_cheat(events, name, rows, faces=(4, 5, 6)):
    chance = random.Random(name)
    for row in rows:
        events[row] |= {"gambler_id": name, "faces": chance.choices(faces, k=2)}
    return events


def faulty_floor():
    """What is sent on time, in the order of arrival; and what is sent afterwards."""
    replayed, no_seq = table("replayed", 1), without_seq(table("no-seq", 2))
    late = with_cheat(table("late", 3), "late", range(300, 340))
    late_no_seq = without_seq(with_cheat(table("late-no-seq", 4), "late-no-seq", range(300, 340)))
    quick = without_seq(with_cheat(table("quick", 5), "quick", range(300, 320), faces=(6,)))
    quick[300:320] = [
        event | {"ts": quick[300 + n // 10 * 10]["ts"]} for n, event in enumerate(quick[300:320])
    ]
    mis_keyed = with_cheat(table("mis-keyed", 6), "no-sixes", range(300, 340), faces=(1, 2, 3))
    mis_keyed[301]["faces"] = [7, 2]
    # These two need the throws on both sides of their wild ones for an alert.
    ahead = with_cheat(table("ahead", 7), "ahead", range(600, 619), faces=(4, 5, 6))
    ahead[609]["shift"] = 31 * DAY
    home = with_cheat(table("home", 8), "traveller", [*range(600, 605), *range(616, 621)])
    unset = [e | {"shift": -START} for e in with_cheat(table("unset", 9), "traveller", range(606, 615))]
    tables = [replayed, no_seq, quick, mis_keyed, ahead, home, unset]
    tables += [late[:250] + late[400:], late_no_seq[:250] + late_no_seq[400:]]
    tables += [as_totals(table("totals", 10), "totals"), from_zero(table("zero", 11), "zero")]
    on_time = sorted((event for events in tables for event in events), key=lambda event: event["ts"])
    for event in on_time:
        event["ts"] += event.pop("shift", 0)
    return on_time, (replayed + no_seq) * 3 + late[250:400] + late_no_seq[250:400]


def outcome(messages, said):
    alerts = {
        m["id"]: m for m in sorted(messages, key=lambda m: m.get("revision", 0)) if m["type"] == "alert"
    }
    by_gambler = defaultdict(list)
    for alert in alerts.values():
        by_gambler[alert["gambler_id"]].append(alert)
    return SimpleNamespace(alerts=dict(by_gambler), messages=messages, said=said)


def scanned(result):
    return outcome([json.loads(line) for line in result.stdout.splitlines()], result.stderr)


def faults_shown(daemon, name):
    status, body = daemon.get(f"/api/table?id={name}")
    return status == 200 and (json.loads(body)["table"] or {}).get("faults")


@pytest.fixture(scope="module")
def deployed(kafka, tmp_path_factory):
    with Deployment(kafka.bootstrap, tmp_path_factory.mktemp("faulty")) as deployment:
        deployment.create(partitions=1)
        yield deployment


@pytest.fixture(scope="module")
def daemon_outcome(deployed):
    """The replays come after a kill."""
    (on_time, afterwards), said = faulty_floor(), ""
    for done, events in ((len(on_time), on_time), (len(on_time) + len(afterwards), afterwards)):
        deployed.send(events)
        daemon = deployed.start().ready()
        wait_for(lambda done=done: deployed.offsets("routers") == done, "the router")
        wait_for(lambda daemon=daemon: not daemon.metric("dicewatch_backlog_messages"), "the shards")
        if events is on_time:
            wait_for(lambda daemon=daemon: daemon.metric("dicewatch_faulty_tables") == 2, "the marks")
            wait_for(lambda daemon=daemon: daemon.log().count("wild_times") == 2, "the log")
            assert daemon.metric("dicewatch_wild_times_total") == THROWS + 1
            for name in ("totals", "unset"):
                wait_for(partial(faults_shown, daemon, name), "the console")
            said = daemon.log()
            daemon.kill()
    wait_for(lambda: {m["gambler_id"] for m in deployed.messages("alerts")} >= CHEATS, "the cheats", 60)
    found = outcome(deployed.messages("alerts", "segments"), said)
    found.resent = daemon.metric("dicewatch_resent_events_total")
    return found


@pytest.fixture(scope="module", params=["scan", "daemon", "scan --kafka"])
def found(request, tmp_path_factory):
    if request.param == "scan":
        on_time, afterwards = faulty_floor()
        path = write_lines(tmp_path_factory.mktemp("scan") / "rolls.jsonl", on_time + afterwards)
        return scanned(dicewatch("scan", path, "--json"))
    daemons = request.getfixturevalue("daemon_outcome")
    if request.param == "daemon":
        return daemons
    return scanned(request.getfixturevalue("deployed").command("scan", "--kafka", "--json"))


def test_replays_and_misnumbered_tables_accuse_nobody(found):
    assert set(found.alerts) == CHEATS


def test_replays_are_dropped_whole_after_a_kill(daemon_outcome):
    assert daemon_outcome.resent == 6 * THROWS


@pytest.mark.parametrize("cheat", ["late", "late-no-seq", "quick", "no-sixes"])
def test_late_uploads_equal_throws_and_a_mis_keyed_table_still_count(found, cheat):
    assert cheat in found.alerts


@pytest.mark.parametrize("cheat", ["ahead", "traveller"])
def test_wild_times_lose_no_evidence_end_no_visit_and_enter_no_span(found, cheat):
    (alert,) = found.alerts[cheat]
    assert milliseconds(alert["visit_start"]) == START + 600 * 36_000
    times = [milliseconds(span[end]) for span in alert["spans"] for end in ("start", "end")]
    assert START + 6 * HOUR <= min(times) < max(times) < START + 6.25 * HOUR
    assert all(START <= milliseconds(message["end"]) < START + DAY for message in found.messages)


def test_the_faulty_tables_are_named_with_the_cure(found):
    lines = found.said.splitlines()
    for name, cure in (
        ("totals", "2d6-total"),
        ("zero", "first_face = 0"),
        ("unset", "clock"),
        ("ahead", "clock"),
    ):
        assert any(cure in line and (f"table {name}," in line or f'"{name}"' in line) for line in lines)
    assert "table mis-keyed" not in found.said


def test_a_period_of_the_topic_is_replayed_with_its_evidence_warmed_up(deployed, daemon_outcome):
    (expected,) = daemon_outcome.alerts["ahead"]
    period = ("scan", "--kafka", "--json", "--from", expected["raised_at"], "--to", "2026-03-02T01:00")
    warmed = scanned(deployed.command(*period))
    assert warmed.alerts["ahead"][0]["raised_at"] == expected["raised_at"]
    assert "late" not in warmed.alerts
    assert max(message["end"] for message in warmed.messages) < "2026-03-02T01:00"


def test_the_daemon_says_that_every_event_is_rejected(deployed, daemon_outcome):
    daemon = deployed.daemons[-1]
    deployed.send([{"table_id": "T", "player": "ann", "faces": [1, 2]}] * 3)

    def says_so():
        status = json.loads(daemon.get("/api/status")[1])
        return (
            status["rejecting"]
            and [notice["kind"] for notice in status["notices"]].count("all_rejected")
            and status
        )

    assert wait_for(says_so, "the status", patience=60)["rejecting"]["reason"] == "gambler_id: is missing"
    assert "gambler_id: is missing" in daemon.log()
