"""Runs a release through two evenings of a small floor, and stores its topics for test_upgrade.py.

    git worktree add /tmp/release 18b4d6e
    PYTHONPATH=/tmp/release/src python -m tests.upgrade.make_fixtures

What a release stored must open for ever: add a new release's fixtures, and never make the old ones again.
"""

import json
import tempfile
from pathlib import Path

from dicewatch import __version__
from tests.support.daemon import Deployment, wait_for
from tests.support.kafka import Cluster
from tests.upgrade.floor import FAIR, HOUR, MISSPOTTED, PINNED_MODEL, SIXES, Floor
from tests.upgrade.topics import HERE, at_time, save, send

YESTERDAY = 1_780_340_400_000  # 1 June 2026, 19:00 UTC
TODAY = YESTERDAY + 24 * HOUR


def short_of_an_alert(deployment, events, gambler):
    """Without the gambler's deciding throw and those after it."""
    alerts = (found for found in deployment.scan(events) if found["type"] == "alert")
    deciding = next(alert for alert in alerts if alert["gambler_id"] == gambler)["raised_at_roll"] // 2
    dropped = [event for event in events if event["gambler_id"] == gambler][deciding:]
    return [event for event in events if event not in dropped]


def take_in(deployment, daemon, events):
    before = daemon.ready().metric("dicewatch_rolls_total")
    send(deployment, events)
    wait_for(lambda: daemon.metric("dicewatch_rolls_total") == before + 2 * len(events), "the rolls")


def make(deployment, killed):
    rolls_config = {"retention.ms": "-1"}
    deployment.create(partitions=2, config=rolls_config)
    configs = {"rolls": rolls_config}
    for topic in json.loads(deployment.command("topics", "--json").stdout)["topics"]:
        configs[topic["name"].removeprefix(deployment.topic(""))] = topic["config"]

    floor = Floor(YESTERDAY, seed=1)
    yesterday = floor.play(30, {"returning": MISSPOTTED, "yesterdays": SIXES})
    yesterday = short_of_an_alert(deployment, yesterday, "returning")
    model = deployment.folder / "model.toml"
    model.write_text(PINNED_MODEL)
    daemon = deployment.start(command=at_time(floor.now), model=model)
    take_in(deployment, daemon, yesterday)
    daemon.stop()

    send(deployment, floor.play(1, {"never-read": FAIR}))
    for partition in range(2):
        deployment.delete_records("rolls", partition)

    floor.now = TODAY
    today = floor.play(40, {"caught": MISSPOTTED, "nearly": MISSPOTTED, "lucky": FAIR})
    today = short_of_an_alert(deployment, today, "nearly") + floor.play(8, {"lucky": SIXES})
    daemon = deployment.start(command=at_time(floor.now), refit_interval=2)
    wait_for(lambda: deployment.command("gaps", "accept") and daemon.get("/readyz")[0] == 200, "the gaps")
    wait_for(lambda: len(deployment.messages("models")) == 2, "the default model")
    assert "pinned" in deployment.command("model", "pin", "1").stdout
    wait_for(lambda: daemon.metric("dicewatch_active_gamblers") == 0, "yesterday's visits to end")
    send(deployment, [today[0] | {"faces": [7, 1], "seq": 0}])
    take_in(deployment, daemon, today)
    refits = daemon.metric("dicewatch_refits_total")
    wait_for(lambda: daemon.metric("dicewatch_refits_total") > refits + 1, "the refit")
    daemon.kill() if killed else daemon.stop()

    path = HERE / f"{__version__}-{'killed' if killed else 'stopped'}.json.xz"
    save(deployment, configs, path, today=today, seqs=floor.seqs, now=floor.now)
    deployment.forget_logs()


def main():
    keep_old_records = {"log.initial.task.delay.ms": 3_600_000}
    with tempfile.TemporaryDirectory() as folder, Cluster(folder, properties=keep_old_records) as cluster:
        for killed in (False, True):
            with Deployment(cluster.bootstrap, Path(folder)) as deployment:
                make(deployment, killed)


if __name__ == "__main__":
    main()
