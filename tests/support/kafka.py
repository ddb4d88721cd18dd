"""A real Apache Kafka on loopback. `python -m tests.support.kafka` runs one in the foreground.

Needs Java 25 and, the first time, Maven. Uses the standard library only.
"""

import argparse
import fcntl
import hashlib
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HOST = "127.0.0.1"
CACHE = Path(__file__).resolve().parents[2] / ".cache"

_HERE = Path(__file__).parent
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
_READY = b"Kafka Server started"
_PATIENCE = 180  # seconds, for a machine that is busy with other things
_LIGHT_JVM = ["-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
_TUNED_JVM = ["-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:-UsePerfData"]
_LOGGING = [
    f"-Dorg.slf4j.simpleLogger.{option}"
    for option in (
        "defaultLogLevel=warn",
        "log.kafka.server.KafkaRaftServer=info",
        "log.kafka.authorizer.logger=info",
        "showDateTime=true",
        "dateTimeFormat=HH:mm:ss.SSS",
    )
]
_ports_given = set()


class KafkaUnavailable(Exception):
    """Java or the jars cannot be had."""


def fetch_jars(pom):
    """The class path of a pom's dependencies, which Maven fetches once."""
    if not shutil.which("java"):
        raise KafkaUnavailable("Apache Kafka needs Java 25, and there is no `java` on the PATH")
    jars = CACHE / f"jars-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "jars.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            _run_maven(pom, jars)
    return f"{jars}/*"


def _run_maven(pom, jars):
    if not shutil.which("mvn"):
        raise KafkaUnavailable("Kafka's jars are fetched with Maven, and there is no `mvn` on the PATH")
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        shutil.copy(pom, Path(scratch, "pom.xml"))
        command = ["mvn", "--batch-mode", "--quiet", _COPY_JARS, "-DoutputDirectory=jars"]
        maven = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if maven.returncode:
            cause = (maven.stdout + maven.stderr).strip().partition("\n")[0]
            raise KafkaUnavailable(f"Maven could not fetch Kafka's jars: {cause}")
        Path(scratch, "jars").rename(jars)


def is_free(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port():
    """Below the ephemeral range, so that no outgoing connection takes it while its server is down."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        if port not in _ports_given and is_free(port):
            _ports_given.add(port)
            return port


class TiedProcess(subprocess.Popen):
    """A child that dies with this process, however that ends, and even if the child is frozen."""

    def __init__(self, command, log, **options):
        with log.open("ab") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            super().__init__(command, start_new_session=True, **streams | options)
        # The pipe closes when this process ends, which wakes the shell.
        self._watchdog = subprocess.Popen(
            ["sh", "-c", f"read _; kill -9 {self.pid}"], stdin=subprocess.PIPE, start_new_session=True
        )

    def end(self, patience=0):
        """SIGTERM, and SIGKILL after `patience` seconds; with none, SIGKILL alone."""
        try:
            if patience:
                self.terminate()
                self.send_signal(signal.SIGCONT)
                self.wait(patience)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()
            self._watchdog.kill()
            self._watchdog.communicate()
            self.wait()


class Cluster:
    """Brokers that are also the controllers, numbered from 0; that number is the node id too.

    Restarts keep data and ports. Three brokers replicate every topic and survive the loss of any one.
    `port` is the first broker's. `properties` override the broker's. `tuned` gives the full JIT and a
    larger heap, for benchmarks. `listeners` maps the names of further listeners to their protocols.
    """

    def __init__(self, folder, brokers=1, port=None, properties=None, tuned=False, listeners=None):
        self.folder = Path(folder).resolve()
        self.brokers = brokers
        self._java = ["java", "-cp", fetch_jars(_HERE / "kafka-pom.xml"), *_LOGGING]
        self._jvm_options = _TUNED_JVM if tuned else _LIGHT_JVM
        self._properties = properties or {}
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | (listeners or {})
        self._ports = [{name: free_port() for name in self._protocols} for _ in range(brokers)]
        if port:
            self._ports[0]["PLAINTEXT"] = port
        self._processes = {}
        self._formatted = False
        self.bootstrap = ",".join(self.address(i) for i in range(brokers))

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def address(self, i=0, listener="PLAINTEXT"):
        return f"{HOST}:{self._ports[i][listener]}"

    def pid(self, i=0):
        return self._processes[i].pid

    def log(self, i=0):
        return self.folder / f"broker-{i}.log"

    def data(self, i=0):
        return self.folder / f"broker-{i}"

    def start(self, i=None):
        """One broker, or all that are down. Waits until they serve, if enough are up for a quorum."""
        if not self._formatted:
            self._format()
        starts_before = {n: self._starts(n) for n in self._chosen(i) if n not in self._processes}
        for n in starts_before:
            command = [*self._java, *self._jvm_options, "kafka.Kafka", self._config(n)]
            self._processes[n] = TiedProcess(command, self.log(n))
        if 2 * len(self._processes) <= self.brokers:
            return
        deadline = time.monotonic() + _PATIENCE
        for n, before in starts_before.items():
            while self._starts(n) == before:
                if self._processes[n].poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"broker {n} did not start:\n{self.log(n).read_text()[-3000:]}")
                time.sleep(0.05)

    def stop(self, i=None):
        """A clean shutdown of one broker, or of all."""
        for n in self._running(i):
            # Without a quorum, a broker waits for minutes to hand its partitions over.
            has_quorum = 2 * len(self._processes) > self.brokers
            self._processes.pop(n).end(patience=30 if has_quorum else 1)

    def kill(self, i=None):
        for n in self._running(i):
            self._processes.pop(n).end()

    def freeze(self, i=None):
        for n in self._running(i):
            self._processes[n].send_signal(signal.SIGSTOP)

    def thaw(self, i=None):
        for n in self._running(i):
            self._processes[n].send_signal(signal.SIGCONT)

    def wait(self, i=0):
        """Until the broker ends of its own accord."""
        self._processes[i].wait()

    def _chosen(self, i):
        return range(self.brokers) if i is None else [i]

    def _running(self, i):
        return [n for n in self._chosen(i) if n in self._processes]

    def _starts(self, i):
        return self.log(i).read_bytes().count(_READY) if self.log(i).exists() else 0

    def _config(self, i):
        return self.folder / f"broker-{i}.properties"

    def _format(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        cluster_id = secrets.token_hex(11)
        for i in range(self.brokers):
            own = "".join(f"{name}={value}\n" for name, value in self._own_properties(i).items())
            self._config(i).write_text((_HERE / "kafka.properties").read_text() + own)
            command = ["kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", self._config(i)]
            tool = subprocess.run([*self._java, *_LIGHT_JVM, *command], capture_output=True, text=True)
            if "UnsupportedClassVersionError" in tool.stderr:
                raise KafkaUnavailable("Apache Kafka needs Java 25, and `java` is older")
            if tool.returncode:
                raise RuntimeError(f"could not format broker {i}:\n{tool.stdout}{tool.stderr}")
        self._formatted = True

    def _own_properties(self, i):
        replicas = min(self.brokers, 3)
        in_sync = max(replicas - 1, 1)
        voters = (f"{n}@{self.address(n, 'CONTROLLER')}" for n in range(self.brokers))
        return {
            "node.id": i,
            "log.dirs": self.data(i),
            "controller.quorum.voters": ",".join(voters),
            "listeners": ",".join(f"{name}://{self.address(i, name)}" for name in self._protocols),
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
            "default.replication.factor": replicas,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "min.insync.replicas": in_sync,
            "transaction.state.log.min.isr": in_sync,
        } | self._properties


def main():
    parser = argparse.ArgumentParser(description="A throwaway Apache Kafka, in the foreground.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    if not is_free(port):
        return f"{HOST}:{port} is taken: stop what listens there, or give another --port"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Apache Kafka. The first time, Maven fetches it.", flush=True)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="kafka-") as folder,
            Cluster(folder, port=port, properties={"num.partitions": 4}, tuned=True) as cluster,
        ):
            print(f"Kafka is ready on {cluster.bootstrap}. Ctrl-C stops it and drops its data.", flush=True)
            cluster.wait()
            return f"Kafka ended:\n{cluster.log().read_text()[-3000:]}"
    except KafkaUnavailable as error:
        return str(error)
    except KeyboardInterrupt:
        return 0


if __name__ == "__main__":
    sys.exit(main())
