"""How long gamblers go unwatched when the instance that routes them ends, with default settings."""

import json
import signal
import statistics
import tempfile
import time
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.support.daemon import Deployment, wait_for
from tests.support.kafka import Cluster
from tests.support.waves import Waves

SHARDS = 4
ROUNDS = 5


def seconds_unwatched(deployment, alerts, victim, ending, name):
    """From the signal until every shard has raised an alert on rolls sent after the victim was gone."""
    began = time.monotonic()
    victim.process.send_signal(ending)
    victim.process.wait()
    waiting = set(range(SHARDS))
    # A table each, or the table would be blamed and its players excused.
    ids = [f"{name}-{n}" for n in range(16 * SHARDS)]
    deployment.send([{"table_id": each, "gambler_id": each, "faces": [6] * 30} for each in ids])
    while waiting:
        assert time.monotonic() - began < 120, f"shards {waiting} raised no alert"
        for record in alerts.consume(1000, 0.05):
            if not record.error() and json.loads(record.value())["gambler_id"].startswith(f"{name}-"):
                waiting.discard(record.partition())
    return time.monotonic() - began


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder, "kafka")) as cluster,
        Deployment(cluster.bootstrap, Path(folder)) as deployment,
    ):
        del deployment.settings["session_timeout"], deployment.settings["refit_interval"]
        deployment.send(Waves(gamblers=10_000, tables=200, swappers=0.02).wave(20))
        daemons = [deployment.start().ready()]
        alerts = Consumer(deployment.client | {"group.id": "takeover", "fetch.wait.max.ms": 10})
        alerts.assign(
            [TopicPartition(deployment.topic("alerts"), n, OFFSET_BEGINNING) for n in range(SHARDS)]
        )
        for ending in (signal.SIGKILL, signal.SIGTERM):
            times = []
            for round_ in range(ROUNDS):
                daemons.append(deployment.start())
                wait_for(
                    lambda: (
                        all(workers := [daemon.workers() for daemon in daemons])
                        and sum(workers) == SHARDS + 1
                    )
                )
                victim = next(
                    daemon for daemon in daemons if daemon.metric("dicewatch_units", stage="router")
                )
                daemons.remove(victim)
                times.append(seconds_unwatched(deployment, alerts, victim, ending, f"{ending.name}{round_}"))
            print(
                f"{ending.name}: median {statistics.median(times):.1f} s, worst of {ROUNDS} {max(times):.1f} s"
            )
        deployment.forget_logs()


if __name__ == "__main__":
    main()
