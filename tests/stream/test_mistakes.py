"""Operators' mistakes are loud, and clusters that differ from Apache Kafka's defaults work or are named."""

import asyncio
import struct
import sys
import time

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import ConfigResource

from dicewatch.errors import DicewatchError
from dicewatch.settings import Settings
from dicewatch.stream import admin
from dicewatch.stream.control import now_ms
from dicewatch.stream.kafka.follow import follow_records
from dicewatch.stream.router.clock import Clock
from tests.stream.test_gaps_and_changes import run_once, sixes
from tests.support import skewed
from tests.support.daemon import wait_for
from tests.support.link import API_VERSIONS, CREATE_TOPICS, FETCH, METADATA, Link

DAY = 86_400_000


def settings_of(deployment, **settings):
    return Settings(_env_file=None, **deployment.settings | settings)


def test_instances_that_disagree_and_topics_changed_under_them(deployment):
    deployment.settings |= {"shards": 1, "stall_timeout": 2}
    first = run_once(deployment, sixes(5))
    second = deployment.start(false_alarm_rolls=100, unrated_ids="0")
    for daemon in (first, second):
        wait_for(
            lambda daemon=daemon: daemon.metric("dicewatch_notices", kind="settings_differ"), "the notice"
        )
        assert "DICEWATCH_FALSE_ALARM_ROLLS is " in daemon.notices("settings_differ")[0]
    first.stop()
    changes = wait_for(lambda: second.logged("setting changed")[1:] and second.logged("setting changed"))
    assert {(change["setting"], change["old"], change["new"]) for change in changes} == {
        ("DICEWATCH_FALSE_ALARM_ROLLS", "1000000", "100"),
        ("DICEWATCH_UNRATED_IDS", "[]", '["0"]'),
    }

    deployment.configure("routed", {"retention.ms": "60000"})
    deployment.configure("alerts", {"max.message.bytes": "100000"})
    both = ("routed has retention.ms=60000", "alerts needs max.message.bytes")
    wait_for(lambda: any(all(w in notice for w in both) for notice in second.notices("topic_settings")))
    # What retention would do. The shard answers with a snapshot, so that a kill loses nothing.
    snapshots = deployment.bounds("snapshots", 0)[1]
    deployment.delete_records("routed", 0)
    wait_for(lambda: deployment.bounds("snapshots", 0)[0] >= snapshots, "a snapshot")
    refusal = deployment.command("run", http_port=0).stderr
    assert refusal.count("\n") == 1
    assert all(words in refusal for words in both)


def test_a_feed_whose_every_event_is_rejected(deployment):
    deployment.send([{"table_id": "T", "playerId": "g", "face": 1}] * 3)
    daemon = deployment.start(shards=1)
    wait_for(lambda: daemon.metric("dicewatch_notices", kind="all_rejected"), "the notice")
    assert "gambler_id" in daemon.logged("nearly every event is rejected")[0]["reason"]
    wait_for(lambda: any("rejecting" in report for report in deployment.messages("floor")), "the report")
    deployment.send(sixes(5))
    wait_for(lambda: not daemon.metric("dicewatch_notices", kind="all_rejected"), "its end")


def test_a_feed_whose_every_event_is_skipped_is_told_from_a_closed_floor(deployment):
    deployment.settings |= {"shards": 1, "only": '{"type": "roll"}'}
    heartbeats = [{"table_id": "T", "type": "heartbeat"}] * 200
    deployment.send(heartbeats)
    daemon = deployment.start()
    assert "DICEWATCH_ONLY" in wait_for(lambda: daemon.notices("all_skipped"), "the notice")[0]
    deployment.send([event | {"type": "roll"} for event in sixes(2)])
    wait_for(lambda: not daemon.metric("dicewatch_notices", kind="all_skipped"), "its end")
    daemon.stop()
    deployment.send(heartbeats)
    daemon = deployment.start()
    wait_for(lambda: daemon.metric("dicewatch_skipped_total") == len(heartbeats))
    time.sleep(2)  # notices are renewed each second
    assert not daemon.notices("all_skipped")


def test_a_transaction_left_open_on_the_input_or_an_output_fails_health(deployment):
    daemon = run_once(deployment, sixes(1), shards=1, stall_timeout=2)
    producer = Producer(
        deployment.client | {"transactional.id": deployment.app_id, "transaction.timeout.ms": 300_000}
    )
    producer.init_transactions()
    producer.begin_transaction()
    for name in ("rolls", "alerts"):
        producer.produce(deployment.topic(name), b"[]", partition=0)
    producer.flush()
    blocked = [f"an open transaction blocks {deployment.topic(name)}[0]" for name in ("rolls", "alerts")]
    wait_for(lambda: all(words in daemon.complaint() for words in blocked), "both complaints", patience=55)
    producer.abort_transaction()
    wait_for(lambda: daemon.get("/healthz")[0] == 200, "health")


async def test_of_two_pins_at_once_neither_is_reported_done_and_dropped(deployment):
    run_once(deployment, sixes(1), shards=1)
    settings = settings_of(deployment)
    for _ in range(3):
        wishes = (True, False)
        requests = (admin.pin_model(settings, None, pinned=pinned) for pinned in wishes)
        results = await asyncio.gather(*requests, return_exceptions=True)
        done = [
            (p, live) for p, live in zip(wishes, results, strict=True) if not isinstance(live, DicewatchError)
        ]
        assert done
        assert all(live is None or (live.model.status == "pinned") == pinned for pinned, live in done)


def test_a_clock_a_month_ahead_expires_no_evidence(deployment):
    deployment.settings["shards"] = 1
    (days := deployment.folder / "days").write_text("0")
    daemon = run_once(deployment, sixes(5), command=(sys.executable, skewed.__file__, days), visit_gap=3)
    days.write_text("31")
    assert "744.0 hours ahead" in wait_for(lambda: daemon.notices("clock"), "the notice")[0]
    wait_for(lambda: daemon.metric("dicewatch_active_gamblers") == 0, "the visit's end")
    assert daemon.metric("dicewatch_tracked_gamblers") == 1


@pytest.mark.parametrize(
    ("broker", "last", "expected"),
    [(0, 0, 0), (-30, -30, -30), (-30, None, -30), (30, 30, 30), (30, 0, 0), (-30, 0, 0), (None, -30, 0)],
)
def test_of_two_clocks_the_one_that_carries_on_from_the_last_time_is_believed(broker, last, expected):
    clock = Clock(
        0 if broker is None else now_ms() + broker * DAY, last if last is None else now_ms() + last * DAY
    )
    assert round((clock.now() - now_ms()) / DAY) == expected
    assert bool(clock.notice) == bool(broker)


def test_where_a_new_deployment_starts(deployment):
    deployment.create(partitions=2)
    producer, now = Producer(deployment.client), int(time.time()) * 1000
    for days, partition in ((3, 0), (3, 1), (2, 0), (1, 0), (1, 0)):
        event = b'{"table_id": "T", "gambler_id": "g", "face": 1}'
        producer.produce(deployment.rolls_topic, event, partition=partition, timestamp=now - days * DAY)
    producer.flush()
    tokyo = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime((now - 2 * DAY) / 1000 + 9 * 3600))
    daemon = deployment.start(start=tokyo, timezone="Asia/Tokyo", shards=1)
    wait_for(lambda: deployment.offsets("routers") == 5)
    assert daemon.metric("dicewatch_events_total") == 3

    latest = {"start": "latest", "app_id": f"late-{deployment.app_id}", "shards": 1}
    deployment.start(**latest).ready().stop()
    deployment.send(sixes(2))
    daemon = deployment.start(**latest)
    wait_for(lambda: daemon.metric("dicewatch_rolls_total") == 2, "what came while it was down")
    assert daemon.metric("dicewatch_events_total") == 2
    assert "DICEWATCH_START: should be" in deployment.command("run", start="yesterday").stderr


def test_an_older_broker_gets_one_line_that_names_what_it_lacks(deployment):
    def capped(key, frame):
        if key != API_VERSIONS:
            return frame
        apis = [struct.unpack_from(">hhh", frame, 10 + 6 * n) for n in range(int.from_bytes(frame[6:10]))]
        rows = (
            struct.pack(">hhh", api, least, {FETCH: 6, METADATA: 7}.get(api, most))
            for api, least, most in apis
        )
        return frame[:10] + b"".join(rows) + frame[10 + 6 * len(apis) :]

    with Link(deployment.settings["bootstrap_servers"], edit_response=capped) as link:
        run, gaps = (
            deployment.command(word, bootstrap_servers=link.address, http_port=0) for word in ("run", "gaps")
        )
    for result in (run, gaps):
        assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
        assert "Metadata version 10 (for topic ids; it has 0 to 7)" in result.stderr
    assert "Fetch version 11" in run.stderr


async def test_a_service_that_keeps_a_setting_to_itself_and_has_no_topic_ids(deployment):
    versions, unclean = set(), b"unclean.leader.election.enable"

    def refused(key, frame):
        if key == CREATE_TOPICS:
            versions.add(int.from_bytes(frame[2:4]))
        return frame.replace(unclean, unclean.upper()) if key == CREATE_TOPICS else frame

    def without_ids(key, frame):
        # In version 10 alone, a name's length is one byte, and the id follows the name.
        for name in names if key == METADATA else ():
            head, found, rest = frame.partition(bytes([len(name) + 1]) + name.encode())
            frame = head + found + bytes(16) + rest[16:] if found else frame
        return frame

    names = [
        deployment.topic(name) for name in ("rolls", "alerts", "segments", "routed", "snapshots", "state")
    ]
    with Link(
        deployment.settings["bootstrap_servers"], edit_request=refused, edit_response=without_ids
    ) as link:
        daemon = run_once(deployment, sixes(60), bootstrap_servers=link.address)
        assert wait_for(lambda: daemon.notices("no_topic_ids") and deployment.messages("alerts"))
        heard = set()
        settings = settings_of(deployment, bootstrap_servers=link.address)
        async for batch, caught_up in (batches := follow_records(settings, {"alerts": 99, "segments": 99})):
            heard |= {name for name, _ in batch}
            if caught_up:
                break
        await batches.aclose()
    assert (heard, versions) == ({"alerts", "segments"}, {4})
    state = ConfigResource("topic", deployment.topic("state"))
    config = deployment.admin.describe_configs([state])[state].result(60)
    assert int(config["segment.bytes"].value) >= 52_428_800
    assert not config["max.message.bytes"].is_default
