"""Seeded faults under load on Apache Kafka; then the outputs must equal `scan` of the same rolls."""

import argparse
import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event

from confluent_kafka import KafkaException, Producer

from dicewatch.stream.kafka.pacing import TRANSACTION_TIMEOUT
from tests.support import dying
from tests.support.daemon import Deployment, wait_for
from tests.support.kafka import Cluster
from tests.support.waves import Waves, by_gambler, lost_and_repeated

SESSION_TIMEOUT = 3
ROLLS_PER_SECOND = 25_000
WORKERS = ["router-0", "shard-0", "shard-1", "shard-2", "shard-3"]


class Load:
    """Waves, each with a resend and an unreadable event, and a copy of the good ones for `scan`."""

    def __init__(self, deployment, seed):
        self.deployment, self.floor = deployment, Waves(gamblers=2000, tables=60, swappers=0.02, seed=seed)
        self.path, self.stop = deployment.folder / "rolls.jsonl", Event()
        self.rolls = self.bad = 0

    def run(self):
        with self.path.open("w") as copy:
            while not self.stop.is_set():
                began = time.monotonic()
                wave = [(event["table_id"], json.dumps(event)) for event in self.floor.wave(4)]
                copy.writelines(value + "\n" for _, value in wave)
                self.deployment.send([*wave, wave[-1], ("T0", f"bad {self.bad}")], "lz4")
                self.rolls, self.bad = self.rolls + len(wave), self.bad + 1
                self.stop.wait(len(wave) / ROLLS_PER_SECOND - (time.monotonic() - began))


class Faults:
    def __init__(self, cluster, deployment, chance):
        self.cluster, self.deployment, self.chance = cluster, deployment, chance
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
        }

    def inject(self):
        (fault,) = self.chance.choices(list(self.weights), self.weights.values())
        fault()
        return fault.__name__.replace("_", " ")

    def staff(self, instances):
        while len(self.daemons) < instances:
            self.daemons.append(self.deployment.start())

    def wait_for_work(self):
        def rolls():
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
        assert doomed.process.wait(120) == -signal.SIGKILL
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

    def restart_the_broker(self):
        self._let_starts_finish()
        self.chance.choice([self.cluster.kill, self.cluster.stop])()
        self.cluster.start()


def campaign(cluster, deployment, arguments):
    chance = random.Random(arguments.seed)
    deployment.create(partitions=6)
    load, faults, injected = Load(deployment, arguments.seed), Faults(cluster, deployment, chance), Counter()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(load.run)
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
    faults.staff(1)
    deployment.send(load.floor.closing())
    expected = deployment.scan_file(load.path)
    with suppress(TimeoutError):
        wait_for(lambda: len(deployment.messages("segments", "alerts")) >= len(expected), pause=3)
    time.sleep(5)  # for any repeat to show
    found, rejected = deployment.messages("segments", "alerts"), deployment.messages("rejected")
    found = [message for messages in by_gambler(found).values() for message in messages]
    lost, repeated = lost_and_repeated(found, expected)
    in_order = by_gambler(found) == by_gambler(expected)
    once = Counter(message["value"] for message in rejected) == Counter(f"bad {n}" for n in range(load.bad))
    print(f"{injected.total()} faults over {load.rolls:,} rolls: {dict(injected.most_common())}")
    print(
        f"{len(expected):,} messages due: {lost} lost, {repeated} repeated, each gambler's in order: {in_order}"
    )
    print(f"{load.bad:,} unreadable events, each rejected once: {once}")
    return not lost and not repeated and in_order and once


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--rolls", type=int, default=20_000_000)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder, "kafka")) as cluster,
        Deployment(
            cluster.bootstrap, Path(folder), session_timeout=SESSION_TIMEOUT, visit_gap=43_200
        ) as deployment,
    ):
        passed = campaign(cluster, deployment, arguments)
        if passed:
            deployment.forget_logs()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
