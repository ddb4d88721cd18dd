"""How much of a quota, or of a slow link, the drain of a backlog uses, and the longest pause in decoding."""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from tests.support.daemon import Deployment, wait_for
from tests.support.kafka import Cluster
from tests.support.link import FETCH, PRODUCE, Link
from tests.support.waves import Waves

# The quota, its value, what it counts (bytes by API key), and the rolls in the backlog.
TRIALS = {
    "fetch": ("consumer_byte_rate", 500_000, FETCH, 200_000),
    "produce": ("producer_byte_rate", 500_000, PRODUCE, 600_000),
    "request": ("request_percentage", 2, "percent", 3_000_000),
    "link": (None, 200_000, FETCH, 60_000),
}


def request_seconds(cluster):
    """The CPU time of the threads that a request quota counts. The broker goes by their busy time, which is more."""
    threads = Path(f"/proc/{cluster.pid()}/task").iterdir()
    serving = (thread for thread in threads if (thread / "comm").read_text().startswith("data-plane"))
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in serving) / 1e9


def drain(cluster, folder, values, quota=None, limit=None):
    """Returns the seconds, what was used of each thing that a quota counts, and a line on how it went."""
    carried = Counter()

    def count(wanted, key, frame):
        carried[key] += len(frame) * (key == wanted)
        return frame

    with (
        Deployment(cluster.bootstrap, folder, session_timeout=8) as deployment,
        Link(cluster.bootstrap, None, 0, partial(count, PRODUCE), partial(count, FETCH)) as link,
    ):
        deployment.create(partitions=6)
        deployment.send(values)
        if quota:
            deployment.set_quotas(**{quota: limit})
        else:
            link.rate = limit
        daemon = deployment.start(bootstrap_servers=link.address)
        wait_for(lambda: daemon.logged("assigned"), "the start")
        began = moved = time.monotonic()
        rolls = pause = unwell = 0
        served = request_seconds(cluster)
        while rolls < len(values):
            time.sleep(0.5)
            pause = max(pause, (now := time.monotonic()) - moved)
            if (latest := daemon.metric("dicewatch_rolls_total")) > rolls:
                rolls, moved = latest, now
            unwell += daemon.get("/healthz")[0] != 200
            assert pause < 120, "stalled"
        carried["percent"] = 100 * (request_seconds(cluster) - served)
        deployment.forget_logs()
        line = (
            f"longest pause {pause:.0f} s, {daemon.metric('dicewatch_late_rolls_total'):.0f} late rolls, unwell at"
            f" {unwell} looks, restarts: {[entry['cause'] for entry in daemon.logged('beginning again')]}"
        )
        return moved - began, carried, line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", default=list(TRIALS), metavar="|".join(TRIALS))
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder, "kafka")) as cluster:
        for name in parser.parse_args().trials:
            quota, limit, key, rolls = TRIALS[name]
            events = Waves(gamblers=2000, tables=60, swappers=0.005).waves(rolls // 20_000)
            values = [(event["table_id"], json.dumps(event)) for event in events]
            _, needed, _ = drain(cluster, Path(folder), values)
            seconds, _, line = drain(cluster, Path(folder), values, quota, limit)
            share = f", {needed[key] / seconds / limit:.0%} of what it allows"
            print(f"{name} at {limit:,}: {rolls:,} rolls in {seconds:.0f} s{share}; {line}", flush=True)


if __name__ == "__main__":
    sys.exit(main())
