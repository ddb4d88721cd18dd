"""Seeded faults on Apache Kafka under a real floor, played fast; then the outputs must equal those of `scan`."""

import argparse
import random
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event, Timer

from confluent_kafka import KafkaException, Producer

from dicewatch.simulation.plots import PLOTS
from dicewatch.simulation.real_floor import RealFloor
from dicewatch.simulation.throws import table_id
from dicewatch.stream.kafka.pacing import TRANSACTION_TIMEOUT
from tests.support import dying
from tests.support.daemon import Deployment, wait_for
from tests.support.kafka import Cluster
from tests.support.link import Link
from tests.support.waves import lost_and_repeated

SESSION_TIMEOUT = 3
ROLLS_PER_SECOND = 25_000
WORKERS = ["router-0", "shard-0", "shard-1", "shard-2", "shard-3"]
QUOTAS = {"consumer_byte_rate": 500_000, "producer_byte_rate": 500_000, "request_percentage": 2}
LONGEST_SILENT_STALL = 60


class Load:
    """The floor in rounds, each with an unreadable event, and a copy of the good ones for `scan`."""

    def __init__(self, deployment, seed):
        start = (int(time.time()) // 86_400 - 28) * 86_400_000
        self.floor = RealFloor(seed, tables=500, machines=20, plots=[*PLOTS.values()] * 4, start=start)
        self.deployment, self.path, self.stop = deployment, deployment.folder / "rolls.jsonl", Event()
        self.rolls = self.bad = 0
        self.replays, self._recent = deque(), deque(maxlen=100_000)

    def run(self):
        with self.path.open("wb") as copy:
            while not self.stop.is_set():
                began = time.monotonic()
                (throws,) = self.floor.batches(rolls=ROLLS_PER_SECOND // 4)
                events = [
                    (table_id(n), bytes(value))
                    for n, value in zip(throws.tables.tolist(), throws.payloads(), strict=True)
                ]
                copy.writelines(value + b"\n" for _, value in events)
                for part in _without_moves(throws):
                    self.deployment.send(events[part], "lz4")
                self._recent += events
                replayed = list(self._recent)[-self.replays.pop() :] if self.replays else events[-1:]
                self.deployment.send([*replayed, ("T0", f"bad {self.bad}")], "lz4")
                self.rolls, self.bad = self.rolls + len(throws.events().faces.data), self.bad + 1
                self.stop.wait(0.25 - (time.monotonic() - began))


def _without_moves(throws):
    """Slices in which nobody changes tables. At this speed a move would outrun the feed, and make a late roll."""
    start, tables = 0, {}
    for row, (gambler, table) in enumerate(
        zip(throws.gamblers.tolist(), throws.tables.tolist(), strict=True)
    ):
        if gambler >= 0 and tables.setdefault(gambler, table) != table:
            yield slice(start, row)
            start, tables = row, {gambler: table}
    yield slice(start, None)


def longest_silent_stall(deployment, stop):
    """The most seconds, between two decoded rolls, for which every running instance said that it was well."""
    rolls, stalled, longest, looked = {}, 0, 0, time.monotonic()
    while not stop.wait(2):
        running = [daemon for daemon in deployment.daemons if daemon.process.poll() is None]
        before, rolls = rolls, {daemon: daemon.metric("dicewatch_rolls_total") for daemon in running}
        if any(count > before.get(daemon, 0) for daemon, count in rolls.items()):
            stalled = 0
        elif running and all(daemon.get("/healthz")[0] == 200 for daemon in running):
            stalled += time.monotonic() - looked
        longest, looked = max(longest, stalled), time.monotonic()
    return longest


class Faults:
    def __init__(self, cluster, link, load, chance):
        self.cluster, self.link, self.load, self.deployment, self.chance = (
            cluster,
            link,
            load,
            load.deployment,
            chance,
        )
        self._quota_ends = None
        self.daemons = []
        self.weights = {
            self.kill: 30,
            self.kill_in_a_commit: 10,
            self.terminate: 12,
            self.pause_past_the_session: 12,
            self.fence: 22,
            self.stall_the_broker: 8,
            self.restart_the_broker: 3,
            self.long_outage: 3,
            self.set_a_quota: 4,
            self.slow_the_link: 3,
            self.replay_the_feed: 6,
        }

    def inject(self):
        self._lift_quotas_if_due()
        (fault,) = self.chance.choices(list(self.weights), self.weights.values())
        fault()
        return fault.__name__.replace("_", " ")

    def staff(self, instances):
        while len(self.daemons) < instances:
            self.daemons.append(self.deployment.start())

    def wait_for_work(self):
        def rolls():
            self._lift_quotas_if_due()  # under one, a restore takes minutes
            assert all(daemon.process.poll() is None for daemon in self.daemons), (
                "an instance ended by itself"
            )
            return sum(daemon.metric("dicewatch_rolls_total") for daemon in self.daemons)

        before = rolls()
        wait_for(
            lambda: rolls() > before and all(daemon.get("/healthz")[0] for daemon in self.daemons), "work"
        )

    def _let_starts_finish(self):
        """An instance that finds no broker at its start exits, as it should."""
        wait_for(lambda: all('"starting"' in daemon.log() for daemon in self.daemons), "the starts")

    def _victim(self):
        return self.daemons.pop(self.chance.randrange(len(self.daemons)))

    def kill(self):
        self._victim().kill()

    def kill_in_a_commit(self):
        self.kill()
        step, count = self.chance.choice(dying.STEPS), self.chance.randint(1, 12)
        doomed = self.deployment.start(command=(sys.executable, dying.__file__, "-", step, str(count)))
        wait_for(lambda: self._lift_quotas_if_due() or doomed.process.poll(), "its death")
        assert doomed.process.returncode == -signal.SIGKILL
        doomed.kill()

    def terminate(self):
        victim = self._victim()
        wait_for(lambda: victim.get("/healthz")[0], "the instance's start")
        victim.stop()

    def pause_past_the_session(self):
        victim = self.chance.choice(self.daemons)
        victim.process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_TIMEOUT + self.chance.uniform(0.5, 2.5))
        victim.process.send_signal(signal.SIGCONT)

    def fence(self):
        """As a zombie would."""
        name = self.deployment.topic(self.chance.choice(WORKERS))
        with suppress(KafkaException):  # its owner may fence us first
            Producer(self.deployment.client | {"transactional.id": name}).init_transactions(30)

    def stall_the_broker(self, seconds=None):
        self._let_starts_finish()
        self.cluster.freeze()
        time.sleep(seconds or self.chance.uniform(0.2, 2))
        self.cluster.thaw()

    def long_outage(self):
        self.stall_the_broker(TRANSACTION_TIMEOUT + 2)

    def set_a_quota(self):
        """It lasts through the next faults."""
        name = self.chance.choice(sorted(QUOTAS))
        self.deployment.set_quotas(**{name: QUOTAS[name]})
        self._quota_ends = time.monotonic() + self.chance.uniform(10, 25)

    def _lift_quotas_if_due(self):
        if self._quota_ends and self._quota_ends < time.monotonic():
            self.lift_quotas()

    def lift_quotas(self):
        self.deployment.set_quotas(**dict.fromkeys(QUOTAS))
        self._quota_ends = None

    def slow_the_link(self):
        """It lasts through the next faults."""
        self.link.rate, self.link.delay = self.chance.choice([(500_000, 0), (2_000_000, 0.05)])
        Timer(self.chance.uniform(5, 20), vars(self.link).update, kwargs={"rate": None, "delay": 0}).start()

    def replay_the_feed(self):
        self.load.replays.append(self.chance.choice([1050, 20_000, 100_000]))

    def restart_the_broker(self):
        self._let_starts_finish()
        self.chance.choice([self.cluster.kill, self.cluster.stop])()
        self.cluster.start()


def by_gambler(messages):
    """A table's messages come from its router and from a shard, so only each alert's are in order."""
    grouped = defaultdict(list)
    for m in messages:
        grouped[m["id"] if m.get("subject") == "table" else m["gambler_id"], m["type"]].append(m)
    return grouped


def campaign(cluster, link, deployment, arguments):
    chance = random.Random(arguments.seed)
    deployment.create(partitions=6)
    load, injected = Load(deployment, arguments.seed), Counter()
    faults = Faults(cluster, link, load, chance)
    with ThreadPoolExecutor() as pool:
        sending, stalls = pool.submit(load.run), pool.submit(longest_silent_stall, deployment, load.stop)
        try:
            while (
                injected.total() < arguments.faults or load.rolls < arguments.rolls
            ) and not sending.done():
                faults.staff((1, 2, 3, 1)[injected.total() // 5 % 4])
                if chance.random() < 0.8:  # the rest strike a recovery
                    faults.wait_for_work()
                time.sleep(chance.uniform(0, 0.7))
                injected[name := faults.inject()] += 1
                print(f"{injected.total():4} {load.rolls:>11,} rolls  {name}", flush=True)
        finally:
            load.stop.set()
        sending.result()
    faults.lift_quotas()
    faults.staff(1)

    def is_drained():
        with suppress(KafkaException):  # the broker may just have restarted
            partitions = range(deployment.partitions("rolls"))
            return deployment.offsets("routers") == sum(deployment.bounds("rolls", n)[1] for n in partitions)

    wait_for(is_drained, "the backlog", patience=1200, pause=1)
    while faults.daemons:
        faults.terminate()
    deployment.start(visit_gap=1)  # ends every visit, as the end of its file does for `scan`
    expected = deployment.scan_file(load.path)
    with suppress(TimeoutError):
        wait_for(lambda: len(deployment.messages("segments", "alerts")) >= len(expected), pause=3)
    time.sleep(5)  # for any repeat to show
    found, rejected = deployment.messages("segments", "alerts"), deployment.messages("rejected")
    lost, repeated = lost_and_repeated(found, expected)
    for side, some, others in (
        (("lost", expected, found), ("not due", found, expected)) if lost or repeated else ()
    ):
        known = set(map(str, others))
        print(side, *[message for message in some if str(message) not in known][:3], sep="\n  ")
    in_order = by_gambler(found) == by_gambler(expected)
    once = Counter(message["value"] for message in rejected) == Counter(f"bad {n}" for n in range(load.bad))
    print(f"{injected.total()} faults over {load.rolls:,} rolls: {dict(injected.most_common())}")
    print(
        f"{len(expected):,} messages due: {lost} lost, {repeated} repeated, each gambler's in order: {in_order}"
    )
    print(f"{load.bad:,} unreadable events, each rejected once: {once}")
    of_tables = sum(
        message.get("subject") == "table" and message["status"] == "raised" for message in expected
    )
    print(f"{of_tables} table alerts; at most {stalls.result():.0f} s without progress while health was ok")
    return (
        not lost
        and not repeated
        and in_order
        and once
        and of_tables
        and stalls.result() < LONGEST_SILENT_STALL
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--rolls", type=int, default=20_000_000)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder, "kafka")) as cluster,
        Link(cluster.bootstrap) as link,
        Deployment(
            cluster.bootstrap, Path(folder), session_timeout=SESSION_TIMEOUT, bootstrap_servers=link.address
        ) as deployment,
    ):
        passed = campaign(cluster, link, deployment, arguments)
        if passed:
            deployment.forget_logs()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
