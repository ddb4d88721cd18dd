"""Lost data raises an alarm until it is accepted; changed settings keep the evidence, or are refused."""

import os
import re

import pytest
from confluent_kafka.admin import NewTopic

from tests.support.daemon import Deployment, wait_for
from tests.support.waves import OPENING, unfinished


def sixes(count, first=0, table="T1", gambler="g"):
    return [
        {"table_id": table, "gambler_id": gambler, "face": 6, "ts": OPENING + first + n} for n in range(count)
    ]


def run_once(deployment, events, **settings):
    deployment.send(events)
    daemon = deployment.start(**settings)
    wait_for(lambda: daemon.metric("dicewatch_rolls_total") == len(events), "the rolls")
    return daemon


def accept_and_go_on(deployment, daemon, rolls):
    def going_on():
        deployment.command("gaps", "accept")
        return daemon.metric("dicewatch_rolls_total") >= rolls and daemon.get("/healthz")[0] == 200

    assert daemon.metric("dicewatch_gaps") >= 1
    wait_for(lambda: "WAITING" in deployment.command("gaps").stdout, "the gap's listing")
    wait_for(going_on, "the daemon to go on")
    assert "WAITING" not in deployment.command("gaps").stdout
    assert daemon.metric("dicewatch_rolls_total") == rolls


def test_input_that_aged_out_is_named_on_every_partition_and_watching_goes_on(deployment):
    deployment.create(partitions=3)

    def events(count, first):
        return [event for table in range(9) for event in sixes(count, first, f"T{table}", f"g{table}")]

    run_once(deployment, events(5, 0)).stop()
    read = [deployment.bounds("rolls", partition)[1] for partition in range(3)]
    assert all(read)
    deployment.send(events(10, 5))
    for partition in range(3):
        deployment.delete_records("rolls", partition, read[partition] + 4)

    daemon = deployment.start()
    wait_for(lambda: daemon.metric("dicewatch_rolls_total") == 90 - 3 * 4, "what is left")
    daemon.stop()
    daemon = deployment.start().ready()
    complaint = daemon.complaint()
    for partition, offset in enumerate(read):
        assert (
            f"offsets {offset} to {offset + 3} of {deployment.rolls_topic}[{partition}] were deleted"
            in complaint
        )
    assert len(re.findall(r"dicewatch gaps accept \w{12}", complaint)) == 1
    assert wait_for(lambda: daemon.notices("data_lost"))
    assert "no gap" in deployment.command("gaps", "accept", "nonsense").stderr
    accept_and_go_on(deployment, daemon, rolls=0)


def test_input_made_again_and_already_longer(deployment):
    deployment.create(partitions=1)
    daemon = run_once(deployment, sixes(5))
    deployment.delete("rolls")
    deployment.create(partitions=1)
    deployment.send(sixes(20, 5))
    assert "made again" in daemon.complaint()
    assert daemon.metric("dicewatch_rolls_total") == 5
    accept_and_go_on(deployment, daemon, rolls=25)


def test_a_mistyped_topic_is_a_gap_that_clears_when_mended(deployment):
    run_once(deployment, sixes(5)).stop()
    deployment.admin.create_topics([NewTopic(other := f"other-{deployment.app_id}", 1)])[other].result(60)
    daemon = deployment.start(rolls_topic=other)
    assert "the setting changed" in daemon.complaint()
    wait_for(lambda: "WAITING" in deployment.command("gaps").stdout)
    daemon.stop()
    run_once(deployment, sixes(3, 5))
    assert "cleared" in deployment.command("gaps").stdout
    assert deployment.command("gaps", "accept").stdout == "No gap is waiting.\n"


def test_a_log_that_was_cut_and_has_regrown_is_read_from_the_cut(start_cluster, tmp_path):
    """The broker also lets transactional ids expire within seconds."""
    expiry = "transactional.id.expiration.ms", "transaction.remove.expired.transaction.cleanup.interval.ms"
    cluster = start_cluster(properties=dict.fromkeys(expiry, 1500))
    with Deployment(cluster.bootstrap, tmp_path, shards=1) as deployment:
        deployment.create(partitions=1)
        deployment.send(sixes(5))
        (segment,) = cluster.data().glob(f"{deployment.rolls_topic}-0/*.log")
        kept = segment.stat().st_size
        deployment.send(sixes(5, 5))
        daemon = deployment.start()
        wait_for(lambda: daemon.logged("renewing a transactional id that expired while idle"), "an expiry")
        wait_for(lambda: daemon.metric("dicewatch_rolls_total") == 10)
        assert not daemon.metric("dicewatch_restarts_total")
        daemon.stop()
        cluster.kill()
        os.truncate(segment, kept)
        cluster.start()
        # A new producer: the broker has forgotten the old one's sequence.
        deployment.send(sixes(20, 10), "lz4")
        daemon = deployment.start()
        assert "read to offset 10 and then ended at 5" in daemon.complaint()
        wait_for(lambda: deployment.offsets("routers") == 25)
        assert daemon.metric("dicewatch_events_total") == 20
    cluster.kill()


@pytest.mark.parametrize(
    ("topic", "named"),
    [("state", "lost the checkpoint"), ("snapshots", "lost the snapshot"), ("routed", "lost the rolls")],
)
def test_an_internal_topic_deleted(deployment, topic, named):
    deployment.settings["shards"] = 1
    daemon = run_once(deployment, sixes(5))
    wait_for(lambda: "gamblers" in str(deployment.messages("floor")) and deployment.offsets("routers") == 5)
    wait_for(lambda: deployment.offsets("shards") > 1)
    daemon.stop()
    deployment.delete(topic)
    deployment.send(sixes(7, 5))
    daemon = deployment.start()
    assert named in daemon.complaint()
    accept_and_go_on(deployment, daemon, rolls=7)


def test_an_emptied_state_topic_whose_start_equals_its_end(deployment):
    deployment.settings["shards"] = 1
    run_once(deployment, sixes(5)).stop()
    deployment.configure("state", {"cleanup.policy": "delete"})
    deployment.delete_records("state", 0)
    deployment.configure("state", {"cleanup.policy": "compact"})
    assert "state[0] has lost the checkpoint of shard-0" in deployment.start().complaint()


def test_a_missing_rolls_topic_is_waited_for_and_never_created(deployment):
    daemon = deployment.start(stall_timeout=2)
    wait_for(lambda: "does not exist" in daemon.get("/healthz")[1], "ill health")
    assert not deployment.partitions("rolls")
    deployment.send(sixes(3))
    wait_for(lambda: daemon.metric("dicewatch_rolls_total") == 3 and daemon.get("/healthz")[0] == 200)


def model_file(folder, loaded):
    path = folder / "model.json"
    fair = [1 / len(loaded)] * len(loaded)
    states = {"states": ["fair", "loaded"], "start": [0.9, 0.1], "transition": [[0.9, 0.1], [0.1, 0.9]]}
    path.write_text(str(states | {"emission": [fair, loaded]}).replace("'", '"'))
    return path


def test_another_lag_and_model_after_a_kill_keep_the_evidence(deployment):
    (alert, *_) = [m for m in deployment.scan(sixes(40)) if m["type"] == "alert"]
    before = alert["raised_at_roll"] - 3
    daemon = run_once(deployment, sixes(before))
    wait_for(lambda: deployment.messages("segments"))
    daemon.kill()

    model = model_file(deployment.folder, [0.1, 0.1, 0.1, 0.1, 0.1, 0.5])
    deployment.start(lag=16, model=model).ready()
    deployment.send(sixes(8, before))
    wait_for(lambda: deployment.messages("alerts"), "an alert from too few rolls to raise one alone")
    assert not [m for m in deployment.scan(sixes(8), lag=16, model=model) if m["type"] == "alert"]
    deployment.send([sixes(1, 10**7)[0] | {"face": 1}])
    wait_for(lambda: not unfinished(deployment.messages("segments", "alerts")), "every end")
    assert {m["model_version"] for m in deployment.messages("segments")} == {1, 2}


def test_changes_that_cannot_work_are_refused_by_name(deployment):
    run_once(deployment, sixes(1)).stop()
    for setting, value in (
        ("shards", 2),
        ("routers", 2),
        ("model", model_file(deployment.folder, [0.2, 0.8])),
    ):
        result = deployment.command("run", http_port=0, **{setting: value})
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert f"DICEWATCH_{setting.upper()}" in result.stderr
