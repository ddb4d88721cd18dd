"""The daemon and its peers behind one interface. Each may use every core, and shares them with the broker."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
from confluent_kafka import ConsumerGroupState

from tests.bench.stream_messages import AVRO_SCHEMA, NESTED_PATHS
from tests.support import daemon
from tests.support.kafka import CACHE, TiedProcess, fetch_jars
from tests.support.registry import Registry

QUIX = "quixstreams==3.28.2"
CPU_SHARES = ("router", "shards", "whole process")

_PEERS = Path(__file__).parent / "peers"
_ROOT = Path(__file__).resolve().parents[2]
_CORES = len(os.sched_getaffinity(0))


class Contender:
    """`begin` and `end` bound a run. In between, `stop` and `start` restart it with nothing kept on disk."""

    title = ""
    outputs = ("segments",)

    def __init__(self):
        self._processes = []
        self._log = None

    def begin(self, run):
        self.start(run)

    def settled(self, run):
        """Whether the work is shared out, so that no rebalance falls in the timed part."""
        return True

    def stop(self):
        self.end(patience=60)

    def end(self, patience=0):
        while self._processes:
            self._processes.pop().end(patience)

    def alive(self):
        return all(process.poll() is None for process in self._processes)

    def log_tail(self):
        return self._log.read_text()[-3000:]

    def memory(self):
        """Resident bytes of the whole process: now, and at the peak."""
        status = Path(f"/proc/{self._processes[0].pid}/status").read_text()
        return [1024 * int(re.search(rf"{name}:\s*(\d+)", status)[1]) for name in ("VmRSS", "VmHWM")]

    def _launch(self, run, command, **options):
        self._log = run.folder / "log"
        self._processes.append(TiedProcess(command, self._log, **options))


class Daemon(Contender):
    """With default settings, so with alerts, table evidence and kept throws on."""

    title = "dicewatch"
    outputs = ("segments", "alerts")

    def __init__(self, instances=1):
        super().__init__()
        self._instances = instances

    def start(self, run):
        settings = {"bootstrap_servers": run.bootstrap, "app_id": run.name, "rolls_topic": run.topic}
        settings["refit_interval"] = 3600  # it counts as ever, but a new model would change the segments
        if run.shape.form == "nested":
            settings["fields"] = json.dumps(NESTED_PATHS)
        if run.shape.form == "avro":
            registry = run.enter_context(Registry())
            registry.framed("AVRO", json.dumps(AVRO_SCHEMA))
            settings["schema_registry_url"] = registry.url
        self._daemons = [
            daemon.Daemon(run.folder, routers=self._instances, **settings) for _ in range(self._instances)
        ]
        self._daemon = self._daemons[0]
        self._processes += [each.process for each in self._daemons]

    def settled(self, run):
        return len(shares := {each.workers() for each in self._daemons}) == 1 and all(shares)

    def log_tail(self):
        return self._daemon.log()[-3000:]

    def cpu_seconds(self):
        """So far, for each of CPU_SHARES."""
        stages = (
            self._daemon.metric("dicewatch_stage_cpu_seconds_total", stage=s) for s in ("router", "shard")
        )
        return np.array([*stages, self.process_seconds()])

    def process_seconds(self):
        return self._daemon.metric("process_cpu_seconds_total")

    def active_gamblers(self):
        return self._daemon.metric("dicewatch_active_gamblers")

    def get(self, path):
        return self._daemon.get(path)


class _Peer(Contender):
    def begin(self, run):
        run.create_topic(f"{run.name}.segments")
        self.start(run)

    def settled(self, run):
        group = run.admin.describe_consumer_groups([run.name])[run.name].result()
        shares = [len(member.assignment.topic_partitions) for member in group.members]
        is_whole = len(shares) == _workers(run) and sum(shares) >= 2 * run.shape.partitions
        return group.state == ConsumerGroupState.STABLE and is_whole and all(shares)


class KafkaStreams(_Peer):
    """One JVM outlives the runs, so that its JIT stays warm, until `stop` or `close`."""

    def __init__(self):
        super().__init__()
        self.store = "memory"
        self.tuned = True
        self._running = False
        self._class_path = None

    @property
    def title(self):
        return f"Kafka Streams ({self.store})"

    def start(self, run):
        if not self._processes:
            jvm = [
                "-Xms3g",
                "-Xmx3g",
                "-XX:+UseParallelGC",
                "-XX:+AlwaysPreTouch",
                "-XX:+UseTransparentHugePages",
            ]
            jvm.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
            command = ["java", *jvm, "-cp", self._class_path, "StreamsPeer"]
            self._launch(run, command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        tuning = "tuned" if self.tuned else "defaults"
        words = run.bootstrap, run.name, run.folder, self.store, tuning, _workers(run)
        self._command("start", *words, json.dumps(AVRO_SCHEMA))
        self._running = True

    def begin(self, run):
        if not self._class_path:
            jars, classes = fetch_jars(_PEERS / "pom.xml"), run.folder / "classes"
            subprocess.run(
                ["javac", "--release", "25", "-cp", jars, "-d", classes, *_PEERS.glob("*.java")], check=True
            )
            self._class_path = f"{classes}:{jars}"
        super().begin(run)

    def end(self):
        if self._running and self.alive():
            self._command("stop")
        self._running = False

    def stop(self):
        self.end()
        self.close()

    def close(self):
        super().end()

    def _command(self, *words):
        jvm = self._processes[0]
        print(*words, sep="\t", file=jvm.stdin, flush=True)
        if not jvm.stdout.readline():
            raise SystemExit(f"{self.title} ended:\n{self.log_tail()}")


class QuixStreams(_Peer):
    """In an environment of its own, on Python 3.14: the confluent-kafka that it needs has no build for 3.15."""

    title = "Quix Streams"

    def start(self, run):
        python = self._install()
        for worker in range(_workers(run)):
            words = [run.bootstrap, run.name, run.folder / f"state-{worker}"]
            self._launch(run, [python, "-m", "tests.bench.peers.quix", *words], cwd=_ROOT)

    def _install(self):
        folder = CACHE / QUIX.replace("==", "-")
        if not (folder / "installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            subprocess.run(
                ["python3.14", "-m", "venv", folder], check=True, env=os.environ | {"PYENV_VERSION": "3.14"}
            )
            subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", QUIX], check=True)
            (folder / "installed").touch()
        return folder / "bin/python"


def _workers(run):
    return min(_CORES, run.shape.partitions)
