"""Whatever happens, a read_committed consumer sees what `scan` says, each message once."""

import json
import signal
import sys
import time

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from dicewatch.stream.kafka.pacing import TRANSACTION_TIMEOUT
from tests.support import dying
from tests.support.daemon import Deployment, wait_for
from tests.support.waves import OPENING, Run, Waves, assert_outputs_become

WORKERS = 5


def share_the_work(run, daemons):
    def shared():
        workers = [daemon.workers() for daemon in daemons]
        return all(workers) and sum(workers) == WORKERS

    run.play_until(shared, "the work to be shared")


@pytest.mark.parametrize("worker", ["router", "shard"])
def test_kill_at_every_step_of_a_commit(deployment, worker):
    run = Run(deployment)
    deployment.settings["session_timeout"] = 2
    for step in dying.STEPS:
        process = deployment.start(command=(sys.executable, dying.__file__, worker, step, "9")).process
        run.play_until(process.poll, f"death at {step}")
        assert process.returncode == -signal.SIGKILL
    deployment.start()
    run.assert_equal_to_scan()


def test_a_kill_amid_one_entrys_many_outputs(deployment):
    deployment.settings |= {"shards": 1, "session_timeout": 2}
    events = [{"table_id": "T", "gambler_id": n, "faces": [6] * 25, "ts": OPENING} for n in range(6000)]
    deployment.send([("T", json.dumps(events))])
    # Two transactions make the first snapshot; the third holds the first of the outputs.
    deployment.start(command=(sys.executable, dying.__file__, "shard", "committed", "3")).process.wait(180)
    assert len(wait_for(lambda: deployment.messages("segments"))) < len(events)
    deployment.start(visit_gap=1)
    assert_outputs_become(deployment, deployment.scan(events))


def test_one_two_three_one_instances_and_a_zombie(deployment):
    run, daemons = Run(deployment), []
    for _ in range(3):
        daemons.append(deployment.start())
        share_the_work(run, daemons)

    zombie = next(daemon for daemon in daemons if daemon.metric("dicewatch_units", stage="router"))
    zombie.process.send_signal(signal.SIGSTOP)
    share_the_work(run, [daemon for daemon in daemons if daemon is not zombie])
    zombie.process.send_signal(signal.SIGCONT)
    share_the_work(run, daemons)

    daemons.pop().stop()
    run.play()
    daemons.pop().kill()
    run.assert_equal_to_scan()
    assert daemons[0].get("/healthz")[0] == 200


def test_losing_a_shard_in_mid_restore_and_getting_it_back(deployment):
    run = Run(deployment)
    daemon = deployment.start()
    run.play_until(lambda: daemon.metric("dicewatch_segments_total") > 5)
    daemon.stop()
    # Another producer's open transaction holds the restore up, short of the end.
    blocker = Producer(deployment.client | {"transactional.id": f"blocker-{deployment.app_id}"})
    blocker.init_transactions()
    blocker.begin_transaction()
    for partition in range(WORKERS):
        blocker.produce(deployment.topic("state"), b"junk", b"junk", partition)
    blocker.flush()

    first = deployment.start()
    wait_for(lambda: first.metric("dicewatch_units") == WORKERS)
    second = deployment.start()
    run.play_until(lambda: second.metric("dicewatch_units") and first.metric("dicewatch_units") < WORKERS)
    assert first.get("/readyz")[0] == 503
    second.stop()
    wait_for(lambda: first.metric("dicewatch_units") == WORKERS)
    blocker.abort_transaction()
    run.assert_equal_to_scan()


def test_a_refused_send_commits_nothing_and_fails_the_health_check(deployment):
    run = Run(deployment)
    daemon = deployment.start(stall_timeout=3)
    run.play_until(lambda: daemon.metric("dicewatch_segments_total"))
    deployment.configure("alerts", {"max.message.bytes": "100"})
    run.play_until(lambda: "MessageSizeTooLarge" in daemon.get("/healthz")[1], "ill health")
    deployment.configure("alerts", {"max.message.bytes": "1048588"})
    run.assert_equal_to_scan()
    wait_for(lambda: daemon.get("/healthz")[0] == 200, "health")


def test_group_offsets_serve_lag_tools_and_nothing_else(deployment):
    run = Run(deployment)
    daemon = deployment.start()
    run.play(20)
    group = deployment.topic("routers")
    daemon.ready()
    wait_for(lambda: deployment.offsets("routers") == len(run.events), "the offsets")
    daemon.stop()
    zeros = [TopicPartition(deployment.rolls_topic, partition, 0) for partition in range(4)]
    deployment.admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(group, zeros)])[group].result(
        30
    )
    deployment.start()
    run.assert_equal_to_scan()


def test_restore_after_real_compaction(deployment):
    compacting = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    deployment.create("state", WORKERS, {"cleanup.policy": "compact"} | compacting)
    run = Run(deployment)
    daemon = deployment.start()
    run.play_until(lambda: daemon.metric("dicewatch_commit_seconds_count", stage="router") > 30)
    daemon.kill()
    wait_for(lambda: len(deployment.records("state")) < 25, "compaction")
    deployment.start()
    run.assert_equal_to_scan()


def test_two_routers_and_partitions_added_live(deployment):
    floor = Waves(gamblers=12, swappers=0.5)
    # Order across routers is best effort, so here nobody changes tables.
    events = floor.wave(600)
    deployment.settings["routers"] = 2
    deployment.create(partitions=1)
    daemons = [deployment.start(), deployment.start()]
    deployment.send(events[:3000])
    wait_for(lambda: sum(daemon.metric("dicewatch_rolls_total") for daemon in daemons) >= 3000)
    wait_for(lambda: [daemon.metric("dicewatch_units", stage="router") for daemon in daemons] == [1, 1])
    deployment.admin.create_partitions([NewPartitions(deployment.rolls_topic, 5)])[
        deployment.rolls_topic
    ].result(30)
    wait_for(lambda: deployment.partitions("rolls") == 5)
    deployment.send(events[3000:5000], "lz4")  # a new producer, which sees the new partitions
    daemons[0].kill()
    deployment.send(events[5000:], "lz4")
    wait_for(lambda: daemons[1].workers() == 6 and not daemons[1].metric("dicewatch_backlog_messages"))
    deployment.send(floor.closing(), "lz4")
    assert_outputs_become(deployment, deployment.scan(events))
    assert sum(deployment.bounds("rolls", partition)[1] > 0 for partition in range(5)) > 2


def test_instances_drain_an_uneven_backlog_with_wrong_clocks_across_kills(deployment):
    year = 365 * 86_400_000
    floor, events = Waves(gamblers=300, tables=20, swappers=0.02), []
    for _ in range(200):
        wave = floor.wave()
        # Nearly everybody is on one partition. Two more tables there have clocks a year off.
        events += [event | {"table_id": "big"} if int(event["table_id"][1:]) > 2 else event for event in wave]
        for name, shift in (("ahead", year), ("behind", -year)):
            events += [
                wave[-1]
                | {"table_id": name, "gambler_id": name, "ts": wave[-1]["ts"] + shift, "face": 1 + _ % 6}
            ]
    events = [{key: value for key, value in event.items() if key != "seq"} for event in events]
    deployment.create(partitions=3)
    deployment.send(
        (
            ("big" if event["table_id"].isalpha() else event["table_id"], json.dumps(event))
            for event in events
        ),
        "zstd",
    )
    deployment.send([*floor.closing(), floor.closing()[0] | {"table_id": "big"}])
    deployment.settings["session_timeout"] = 2
    for _ in range(2):
        deployment.start(command=(sys.executable, dying.__file__, "router", "committed", "4")).process.wait(
            180
        )
    deployment.start()
    deployment.start()
    assert_outputs_become(deployment, deployment.scan(events))


def test_broker_restart_and_an_outage_longer_than_a_transaction(start_cluster, tmp_path):
    cluster = start_cluster()
    with Deployment(cluster.bootstrap, tmp_path, stall_timeout=5) as deployment:
        run = Run(deployment)
        daemon, leaving = deployment.start(), deployment.start()
        share_the_work(run, [daemon, leaving])
        cluster.kill()
        leaving.stop()
        assert "no progress" in daemon.complaint()
        cluster.start()
        run.play_until(lambda: daemon.workers() == WORKERS and daemon.get("/healthz")[0] == 200, "recovery")
        cluster.freeze()
        time.sleep(TRANSACTION_TIMEOUT + 2)
        cluster.thaw()
        run.assert_equal_to_scan()
    cluster.kill()


def test_losing_the_coordinator_of_three_brokers(start_cluster, tmp_path):
    cluster = start_cluster(brokers=3)
    with Deployment(cluster.bootstrap, tmp_path) as deployment:
        floor = Waves(swappers=0.5)
        events = floor.wave(600)  # nobody moves: across brokers, a live move could come late
        deployment.send(events[:8000])
        daemon = deployment.start()
        wait_for(lambda: daemon.metric("dicewatch_rolls_total") == 8000)
        replicas = (
            deployment.admin.list_topics(timeout=30).topics[deployment.topic("state")].partitions[0].replicas
        )
        assert len(replicas) == 3
        group = deployment.topic("instances")
        coordinator = deployment.admin.describe_consumer_groups([group])[group].result(30).coordinator.id
        deployment.send(events[8000:16_000])
        cluster.kill(coordinator)
        deployment.send(events[16_000:])
        wait_for(lambda: daemon.metric("dicewatch_rolls_total") == len(events), "the rest of the rolls")
        deployment.send(floor.closing())
        assert_outputs_become(deployment, deployment.scan(events))

    # A rolls topic of one replica, with a partition on a broker that is then lost.
    cluster.start()
    with Deployment(cluster.bootstrap, tmp_path, shards=1, stall_timeout=5) as deployment:
        lone = NewTopic(deployment.rolls_topic, 2, replica_assignment=[[0], [1]])
        deployment.admin.create_topics([lone])[lone.topic].result(60)
        daemon = deployment.start().ready()
        assert f"{lone.topic} has 1." in wait_for(lambda: daemon.notices("few_replicas"))[0]
        daemon.stop()
        cluster.stop(1)
        producer = Producer(deployment.client)
        producer.produce(lone.topic, json.dumps(events[0]), partition=0)
        assert producer.flush(60) == 0
        daemon = deployment.start()
        wait_for(lambda: daemon.metric("dicewatch_rolls_total") == 1, "the other partition's roll")
        assert f"cannot read {lone.topic}[1]" in daemon.complaint()
    cluster.kill()
