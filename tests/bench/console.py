"""The console with a month of a very large floor behind it, and what an open one costs a draining daemon.

The month is written straight to the daemon's own topics, in the lots that a live router makes: 350 tables, hands
of eight throws of two dice, and players who stay for two hours and come back on other nights.
"""

import argparse
import json
import os
import statistics
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from confluent_kafka import Producer

from dicewatch.events.columns import OFFSET_BITS, Events, Ragged
from dicewatch.events.messages import encode, format_time
from dicewatch.settings import Settings
from dicewatch.stream.control import now_ms
from dicewatch.stream.router.keeping import LOT_THROWS, Keeper
from tests.bench.timing import markdown_table
from tests.support import samples
from tests.support.daemon import Deployment, wait_for
from tests.support.kafka import Cluster

TABLES, PLAYERS, SEATS, HAND, STAY = 350, 100_000, 10, 8, 200
MONTH_MS = 30 * 86_400_000
TABLE_IDS = Ragged.of_texts([f"T{table}" for table in range(TABLES)])
PLAYER_IDS = Ragged.of_texts([f"G-{player:06}" for player in range(PLAYERS)])


def throws(first, count, start, ms_apart, random):
    numbers = np.arange(first, first + count)
    tables, seqs = numbers % TABLES, numbers // TABLES
    seats = (seqs // STAY * TABLES + tables) * SEATS + seqs // HAND % SEATS
    faces = Ragged.of_lengths(random.integers(0, 6, 2 * count, np.uint8), np.full(count, 2))
    times = start + (numbers * ms_apart).astype(np.int64)
    origins = (tables % 4 << OFFSET_BITS) + numbers // 4
    return Events(
        PLAYER_IDS.take(seats * 7919 % PLAYERS), TABLE_IDS.take(tables), faces, times, seqs, origins
    )


def write_month(deployment, rolls, alerts):
    """Returns the bytes of the throws, and the CPU seconds that keeping them took."""
    producer, random = Producer(deployment.client | {"linger.ms": 20}), np.random.default_rng(1)
    keeper, start = Keeper(Settings(_env_file=None, app_id=deployment.app_id), 0), now_ms() - MONTH_MS
    size = seconds = 0
    for first in range(0, rolls // 2, LOT_THROWS):
        events = throws(first, LOT_THROWS, start, 2 * MONTH_MS / rolls, random)
        began = time.thread_time()
        records = keeper.keep(events, 0)
        seconds += time.thread_time() - began
        for record in records:
            producer.produce(record.topic, record.value, timestamp=int(events.times[0]))
            size += len(record.value)
        producer.flush()
    for n in range(alerts):
        table, time_raised = f"T{n % TABLES}", start + n * (MONTH_MS - 3_600_000) // alerts
        who = f"table:{table}" if n % 10 == 9 else f"G-{n * 31 % PLAYERS:06}"
        for revision, status in enumerate(("raised", "updated", "ended")[: 3 if n < alerts - 30 else 2], 1):
            alert = samples.alert(who, status, revision, table, time_raised, id=f"{n:016x}")
            producer.produce(deployment.topic("alerts"), encode(alert), who, timestamp=time_raised)
        for status in ("open", "closed") * 2:
            producer.produce(deployment.topic("segments"), encode(samples.segment(who, status=status)), who)
        if n % 5000 == 0:
            producer.flush()
    producer.flush()
    return size, seconds


def resident_mib(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def cpu_seconds(daemon):
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def has_read_all(daemon):
    status, body = daemon.get("/api/status")
    return status == 200 and not json.loads(body)["loading"]


def slowest_ms(daemon, paths):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        for path in paths:
            assert daemon.get(f"/api/{path}")[0] == 200, path
        times.append(1000 * (time.perf_counter() - began))
    return f"{statistics.median(times):,.0f} ms; {max(times):,.0f} at worst"


def a_month(deployment, rolls, alerts):
    deployment.create()
    empty = deployment.start().ready()
    idle = resident_mib(empty)
    empty.stop()
    size, seconds = write_month(deployment, rolls, alerts)
    began, daemon = time.perf_counter(), deployment.start()
    wait_for(lambda: has_read_all(daemon), "the month to be read", patience=900, pause=0.5)
    loaded = time.perf_counter() - began
    rows = [
        (
            "kept throws, for a million rolls",
            f"{size / rolls:.1f} MB; {1e9 * seconds / (rolls / 2):.0f} ns of CPU a throw",
        ),
        ("from a start until all is read", f"{loaded:.0f} s; {cpu_seconds(daemon):.0f} s of CPU"),
    ]
    for kind, number in (("a gambler's", alerts - 2), ("a table's", alerts - 1)):
        alert = f"{number:016x}"
        total = json.loads(daemon.get(f"/api/throws?alert={alert}")[1])["total"]
        rows += [
            (
                f"{kind} alert of {total:,} throws: its page",
                slowest_ms(daemon, [f"alert?id={alert}", f"throws?alert={alert}"]),
            ),
            ("and its CSV", slowest_ms(daemon, [f"evidence?alert={alert}&format=csv"])),
        ]
    week = format_time(now_ms() - MONTH_MS // 4)
    for query in (
        "",
        "table=T7",
        "gambler=G-000031",
        "state=ended",
        "state=closed",
        f"to={week}",
        f"from={week}&state=new",
    ):
        rows.append(
            (
                f"history, 100 a page: `{query.replace(week, 'T') or 'all'}`",
                slowest_ms(daemon, [f"alerts?limit=100&{query}"]),
            )
        )
    rows.append(("a table's fairness over the month", slowest_ms(daemon, ["fairness?table=T7"])))
    rows.append(("most memory resident", f"{resident_mib(daemon)} MiB; {idle} with nothing kept"))
    print(markdown_table([f"{alerts:,} alerts and {rolls:,} rolls", "measured"], rows), "\n", flush=True)
    daemon.stop()


def draining(deployment, count, rounds):
    """One player in 200 has 4-5-6 dice, so that the floor is full of live alerts."""
    deployment.create()
    daemon, random, start = deployment.start().ready(), np.random.default_rng(2), now_ms()
    options = {
        "transactional.id": "bench",
        "transaction.timeout.ms": 600_000,
        "queue.buffering.max.messages": 10**7,
    }
    producer = Producer(deployment.client | options | {"linger.ms": 100})
    producer.init_transactions()
    costs = {False: [], True: []}
    for turn in range(2 * rounds + 1):
        producer.begin_transaction()  # so that the backlog appears all at once
        players = random.integers(10_000, size=count)
        faces = random.integers(np.where(players % 200, 1, 4), 7, (2, count))
        for n, player, one, other in zip(
            range(turn * count, 2**62), players.tolist(), *faces.tolist(), strict=False
        ):
            event = {
                "table_id": f"T{player % 256}",
                "gambler_id": f"g-{player}",
                "faces": [one, other],
                "ts": start + n // 100,
                "seq": n,
            }
            producer.produce(deployment.rolls_topic, encode(event), event["table_id"])
        producer.flush()
        is_open, done = turn % 2 == 1, threading.Event()

        def look(done=done):
            while not done.is_set():
                daemon.get("/api/status"), daemon.get("/api/floor"), done.wait(1)

        before, browser = cpu_seconds(daemon), threading.Thread(target=look if is_open else None)
        browser.start()
        producer.commit_transaction()
        wait_for(lambda due=2 * count * (turn + 1): daemon.metric("dicewatch_rolls_total") >= due, pause=0.25)
        done.set()
        browser.join()
        costs[is_open] += [1e9 * (cpu_seconds(daemon) - before) / count] if turn else []
    closed, opened = map(statistics.median, costs.values())
    rows = [
        ("no browser", f"{closed:,.0f} ns"),
        ("the floor open", f"{opened:,.0f} ns ({opened / closed - 1:+.0%})"),
    ]
    print(markdown_table([f"draining {count:,} throws", "the daemon's CPU a throw"], rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a fiftieth of the size, to see that it works")
    parser.add_argument("--only", choices=["month", "draining"])
    arguments = parser.parse_args()
    share = 50 if arguments.quick else 1
    trials = {
        "month": lambda deployment: a_month(deployment, 50_000_000 // share, 100_000 // share),
        "draining": lambda deployment: draining(deployment, 1_000_000 // share, 1 if arguments.quick else 4),
    }
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder) / "kafka", tuned=True) as cluster:
        for name in [arguments.only] if arguments.only else trials:
            with Deployment(cluster.bootstrap, Path(folder)) as deployment:
                trials[name](deployment)
                deployment.forget_logs()


if __name__ == "__main__":
    main()
