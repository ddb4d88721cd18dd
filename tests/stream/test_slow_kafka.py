"""Quotas and slow links slow the daemon down, and never stop it or leave it silent."""

import json
import re
import time

import pytest
from confluent_kafka import Producer

from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.kafka.pacing import TransactionPace
from dicewatch.stream.monitoring.health import Health
from tests.support.daemon import Deployment, wait_for
from tests.support.link import Link
from tests.support.waves import OPENING, Waves, assert_outputs_become


def test_a_broker_that_gives_one_batch_a_fetch_and_is_never_caught_up_with(tmp_path):
    """The demo's broker does so. The merge once held all events until it had 32,768 of each partition."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0, "linger.ms": 0})
    (broker,) = host.list_topics(timeout=10).brokers.values()
    address = f"{broker.host}:{broker.port}"
    with Link(address, delay=0.05) as link, Deployment(address, tmp_path, shards=3) as deployment:
        topics = json.loads(deployment.command("topics", "--json").stdout)["topics"]
        for name in (deployment.rolls_topic, *(topic["name"] for topic in topics)):
            host.list_topics(name, timeout=10)
        for n in range(4000):
            event = {"table_id": n % 2, "gambler_id": "g", "face": 1 + n % 6, "ts": OPENING + n}
            host.produce(deployment.rolls_topic, json.dumps(event), partition=n % 2)
            if n % 4 == 3:
                host.flush()
        daemon = deployment.start(bootstrap_servers=link.address)
        wait_for(lambda: daemon.metric("dicewatch_rolls_total"), "the first rolls")
        assert daemon.metric("dicewatch_events_total") < 2000
        wait_for(lambda: daemon.metric("dicewatch_oldest_waiting_seconds", stage="router") > 3, "the age")
        assert daemon.metric("dicewatch_late_rolls_total") == 0


@pytest.mark.parametrize(
    ("quota", "limit", "named"),
    [("consumer_byte_rate", 300_000, "fetch"), ("producer_byte_rate", 100_000, "produce")],
)
def test_a_backlog_drains_under_a_quota_and_it_says_so(deployment, quota, limit, named):
    floor = Waves(gamblers=400, swappers=0.03)
    deployment.send(events := floor.waves(10))
    deployment.send(floor.closing())
    deployment.set_quotas(**{quota: limit})
    daemon = deployment.start()
    assert named in wait_for(lambda: daemon.notices("throttled"), "the notice")[0]
    assert_outputs_become(deployment, deployment.scan(events))
    assert daemon.metric("dicewatch_throttled_seconds_total") > 0
    assert daemon.metric("dicewatch_restarts_total") == 0


def test_a_long_replay_is_no_progress(deployment):
    deployment.settings["shards"] = 1
    deployment.create()
    daemon, floor = deployment.start().ready(), Waves(gamblers=400, swappers=0.03)
    for _ in range(40):  # each is an entry of its own in the shard's log
        deployment.send(floor.wave(5))
        time.sleep(0.05)
    wait_for(lambda: daemon.metric("dicewatch_rolls_total") == 40 * 400 * 5, "the rolls")
    time.sleep(3)  # the shard commits its position within two seconds
    daemon.kill()
    with Link(deployment.settings["bootstrap_servers"], rate=150_000) as link:
        daemon = deployment.start(bootstrap_servers=link.address, stall_timeout=8)
        wait_for(
            lambda: re.search(r"shard-0: no progress .*: restoring", daemon.get("/healthz")[1]), patience=60
        )
        link.rate = None
        wait_for(lambda: daemon.get("/healthz")[0] == 200, "health")


def test_a_longer_timeout_is_asked_for_once():
    pace = TransactionPace()
    pace.note_overrun(2**20, pace.take_timeout())
    pace.note_overrun(2**20, pace.take_timeout())
    assert [pace.take_timeout(), pace.take_timeout()] == [360, 10]


def test_health_follows_the_oldest_waiting_event_and_not_the_loop(monkeypatch):
    now = 100
    monkeypatch.setattr(time, "monotonic", lambda: now)
    health, stuck, busy = Health("router-0"), Cursor("rolls", 0, 0), Cursor("rolls", 1, 0)
    for now in range(100, 160):
        stuck.note_ends(10, 10, now)
        busy.note_ends(now, now, now)
        health.observe([stuck, busy], {0: 5, 1: now})
        health.note_progress({1}, new_ground=True)
    assert (health.progressed, health.waiting_seconds()) == (100, 59)
    health.note_progress({0})
    assert (health.progressed, health.waiting_seconds()) == (159, 59)
    health.observe([stuck, busy], {0: 10, 1: now})
    assert health.waiting_seconds() == 0

    now = 200  # nothing is known to wait, but no fetch has been answered
    health.observe([stuck, busy], {0: 10, 1: 159})
    assert (health.progressed, health.waiting_seconds()) == (159, 41)
