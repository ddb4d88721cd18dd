"""Gamblers come and go for forty minutes; the daemon's memory and its log must level off."""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support.daemon import DICEWATCH, Deployment, environment
from tests.support.kafka import Cluster, TiedProcess

# Evidence expires in two minutes, so that the run sees what a month would.
SETTINGS = {"visit_gap": 10, "evidence_days": 120 / 86_400, "refit_interval": 5, "session_timeout": 8}
FLOOR = ["--rate", "5000", "--gamblers", "1000", "--tables", "200", "--swappers", "20", "--visit-rolls", "60"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    # The memory of resends, 32 MiB, takes 28 minutes to fill.
    parser.add_argument("--minutes", type=int, default=40)
    minutes = parser.parse_args().minutes
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder, "kafka")) as cluster,
        Deployment(cluster.bootstrap, Path(folder), **SETTINGS) as deployment,
    ):
        deployment.create()
        daemon = deployment.start().ready()
        command = [*DICEWATCH, "simulate", "--live", *FLOOR]
        floor = TiedProcess(command, Path(folder, "floor.log"), env=environment(deployment.settings))
        print(
            "| minute | rolls | tracked gamblers | offsets kept in a shard's log | resident MiB |\n"
            + "| --- " * 5
            + "|"
        )
        resident = []
        for minute in range(1, minutes + 1):
            time.sleep(60)
            assert floor.poll() is None, Path(folder, "floor.log").read_text()
            resident.append(daemon.metric("process_resident_memory_bytes") / 2**20)
            first, end = deployment.bounds("routed", 0)
            figures = (
                daemon.metric("dicewatch_rolls_total"),
                daemon.metric("dicewatch_tracked_gamblers"),
                end - first,
            )
            print(
                "|",
                " | ".join(f"{figure:,.0f}" for figure in (minute, *figures, resident[-1])),
                "|",
                flush=True,
            )
        floor.end()
        quarter = max(minutes // 4, 1)
        growth = statistics.mean(resident[-quarter:]) / statistics.mean(resident[-2 * quarter : -quarter]) - 1
        print(f"The last quarter's memory is {growth:+.1%} on the quarter before.")
        print(f"Restarts of routers and shards: {daemon.metric('dicewatch_restarts_total'):.0f}")
        daemon.stop()
        deployment.forget_logs()
    return 0 if growth < 0.03 else 1


if __name__ == "__main__":
    sys.exit(main())
