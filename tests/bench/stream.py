"""The daemon beside Kafka Streams, Quix Streams and a bare aiokafka loop, on one Apache Kafka. Needs Linux.

Every run has new topics and a new application id, and must emit exactly the expected segments. A backlog is
written in a transaction, which is committed once the contender has warmed up and fallen idle. The time runs
from that commit until a read_committed reader has the last segment.

The peers do less than the daemon: the default model only, and no alerts, refit, resend check, merge by event
time or ending of visits by the clock. Quix Streams drains a sixth as many rolls, to keep the run short.
"""

import argparse
import gc
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from itertools import pairwise

import numpy as np

from tests.bench.stream_contenders import CPU_SHARES, Daemon, KafkaStreams, QuixStreams, getmany_seconds
from tests.bench.stream_inputs import MARKS, ONES, SIXES, Input, Shape
from tests.bench.stream_run import Run
from tests.bench.timing import markdown_table, medians_in_turns
from tests.support.kafka import Cluster, KafkaUnavailable

DRAINS = {"drain-100": 100, "drain-10k": 10_000, "drain-1m": 1_000_000}
INPUTS = {
    "arrays": ("100 rolls a message", Shape(events_a_message=100)),
    "iso": ("ISO times", Shape(iso_times=True)),
    "two-dice": ("two-dice throws", Shape(dice=2)),
    "long-ids": ("ids of 100 bytes", Shape(id_length=100)),
    "bad": ("1% bad events", Shape(bad_share=0.01)),
    "zstd": ("zstd", Shape(codec="zstd")),
    "small-batches": ("producer batches of 10", Shape(messages_a_batch=10)),
    "busy": ("one gambler makes half the rolls", Shape(busy_share=0.5)),
    "partitions": ("64 partitions", Shape(partitions=64)),
}
LIVE = {"live-100": 100, "live-10k": 10_000}
GROUPS = {"drain": DRAINS, "inputs": INPUTS, "live": LIVE, "idle": ["idle"], "memory": ["memory"]}
PEERS = ("streams", "quix", "getmany")

_STORES = ("memory", "rocksdb")
_BROKER = {"auto.create.topics.enable": "false", "log.segment.delete.delay.ms": 0, "num.partitions": 4}


class Bench:
    def __init__(self, cluster, streams, peers, quick):
        self.cluster = cluster
        self.streams = streams
        self.peers = peers
        self.rounds = 1 if quick else 5
        self.rolls = 375_000 if quick else 1_500_000
        self.most_gamblers = 250_000 if quick else 1_000_000
        self.seconds = 4 if quick else 6
        self._jit_is_warm = False

    def drain(self, rows):
        """Rolls a second, and the daemon's rate over each peer's."""
        table, cpu_table = [], []
        for row in rows:
            shape, cpu = Shape(gamblers=DRAINS[row]), []
            parts = self._parts(shape, self.rolls)
            turns = {"dicewatch": partial(self._rate, Daemon(), shape, parts, cpu)}
            with ExitStack() as stack:
                if "streams" in self.peers:
                    self._choose_store(shape, parts)
                    turns["Kafka Streams"] = partial(self._rate, self.streams, shape, parts)
                if "quix" in self.peers:
                    few = self._parts(shape, self.rolls // 6, warm_up=5000)
                    turns["Quix Streams"] = partial(self._rate, QuixStreams(), shape, few)
                if "getmany" in self.peers:
                    run = stack.enter_context(Run(self.cluster, shape))
                    run.write(parts[1])
                    turns["bare getmany"] = partial(self._getmany_rate, run, parts[1], "on")
                    turns["bare getmany, collector off"] = partial(self._getmany_rate, run, parts[1], "off")
                rates = medians_in_turns(turns, self.rounds)
            ours = rates.pop("dicewatch")
            cells = {name: f"{rate:,.0f} ({ours / rate:.2f}x)" for name, rate in rates.items()}
            if "streams" in self.peers:
                cells["Kafka Streams"] += f", {self.streams.store}"
            table.append([f"{shape.gamblers:,}", f"{ours:,.0f}", *cells.values()])
            cpu_table.append([f"{shape.gamblers:,}", *_cpu_cells(cpu)])
        _show("Draining, rolls a second (dicewatch's rate over it)", ["gamblers", "dicewatch", *rates], table)
        _show("Draining, the daemon's CPU in ns a roll", ["gamblers", *CPU_SHARES], cpu_table)

    def inputs(self, rows):
        shapes = dict([("one roll a message", Shape()), *(INPUTS[row] for row in rows)])
        cpu = {title: [] for title in shapes}
        turns = {
            title: partial(self._rate, Daemon(), shape, self._parts(shape, self.rolls // 2), cpu[title])
            for title, shape in shapes.items()
        }
        rates = medians_in_turns(turns, self.rounds)
        plain = rates["one roll a message"]
        _show(
            "The daemon on other inputs, 10,000 gamblers",
            ["input", "rolls a second", "ratio", *(f"{stage}, ns a roll" for stage in CPU_SHARES)],
            [
                [title, f"{rate:,.0f}", f"{rate / plain:.2f}x", *_cpu_cells(cpu[title])]
                for title, rate in rates.items()
            ],
        )

    def live(self, rows):
        contenders = {"dicewatch": Daemon()}
        if "streams" in self.peers:
            self._warm_jit()
            self.streams.store = "memory"
            contenders["Kafka Streams"] = self.streams
        self.streams.tuned = False
        table = []
        for rate in (LIVE[row] for row in rows):
            source = Input(Shape())
            parts = source.backlog(20_000), _live_part(source, rate, self.seconds + 1)
            turns = {name: [] for name in contenders}
            for _ in range(self.rounds):
                for name, contender in contenders.items():
                    turns[name].append(self._latencies(contender, source.shape, parts, rate))
            figures = {name: np.median(values, axis=0) for name, values in turns.items()}
            for name, (p50, p99, count) in figures.items():
                ratio = figures["dicewatch"][1] / p99
                table.append([f"{rate:,}", name, f"{p50:.0f}", f"{p99:.0f}", f"{ratio:.2f}x", f"{count:.0f}"])
        self.streams.tuned = True
        header = ["rolls a second", "", "p50, ms", "p99, ms", "dicewatch's p99 over it", "messages a run"]
        _show("Live, from the deciding roll's send to a read_committed reader", header, table)

    def idle(self, _):
        daemon, source, shares = Daemon(), Input(Shape()), []
        with Run(self.cluster, source.shape, daemon) as run:
            _warm_up(run, source.backlog(50_000))
            for _ in range(self.rounds):
                before, began = daemon.process_seconds(), time.perf_counter()
                time.sleep(5)
                shares.append((daemon.process_seconds() - before) / (time.perf_counter() - began))
        figures = [f"{figure(shares):.1%}" for figure in (statistics.median, statistics.mean)]
        _show("Idle, 10,000 gamblers in a visit, share of a core over 5 s", ["median", "mean"], [figures])

    def memory(self, _):
        """Each restart must close segments that were open before it, which shows that the state came back."""
        source = Input(Shape(gamblers=self.most_gamblers))
        marks = [source.new_marks(MARKS) for _ in range(self.rounds + 1)]
        load = source.part(source.crowd(self.rolls) + source.throws_of(marks[0], SIXES))
        probes = [
            source.part(source.throws_of(old, ONES) + source.throws_of(new, SIXES))
            for old, new in pairwise(marks)
        ]
        with ExitStack() as stack:
            contenders = [Daemon()]
            for store in _STORES if "streams" in self.peers else ():
                contenders.append(stack.enter_context(closing(KafkaStreams())))
                contenders[-1].store = store
            turns = {}
            for contender in contenders:
                run = stack.enter_context(Run(self.cluster, source.shape, contender))
                _warm_up(run, load)
                if contender is contenders[0]:
                    active, sizes = contender.active_gamblers(), contender.memory()
                contender.stop()
                turns[contender.title] = partial(_restart_seconds, run, iter(probes))
            seconds = medians_in_turns(turns, self.rounds)
        row = [f"{active:,.0f}", *(f"{size / active:,.0f}" for size in sizes)]
        _show("The whole daemon's memory", ["gamblers in a visit", "bytes each", "at the peak"], [row])
        _show(
            "Restart after a clean stop, with no local disk, from launch until every shard emits",
            ["", "seconds", "dicewatch's time over it"],
            [
                [name, f"{taken:.1f}", f"{seconds['dicewatch'] / taken:.2f}x"]
                for name, taken in seconds.items()
            ],
        )

    def _parts(self, shape, rolls, warm_up=50_000):
        source = Input(shape)
        return source.backlog(warm_up), source.backlog(rolls)

    def _warm_jit(self):
        if not self._jit_is_warm:
            parts = self._parts(Shape(), self.rolls)
            for store in _STORES:
                self.streams.store = store
                self._rate(self.streams, Shape(), parts)
        self._jit_is_warm = True

    def _choose_store(self, shape, parts):
        self._warm_jit()
        rates = {}
        for store in _STORES:
            self.streams.store = store
            rates[store] = self._rate(self.streams, shape, parts)
        self.streams.store = max(rates, key=rates.get)

    def _rate(self, contender, shape, parts, cpu=None):
        """Adds the daemon's CPU seconds a roll to `cpu`."""
        warm_up, backlog = parts
        with Run(self.cluster, shape, contender) as run:
            _warm_up(run, warm_up, meanwhile=partial(run.hold, backlog))
            before = None if cpu is None else contender.cpu_seconds()
            began = run.release()
            rate = backlog.rolls / (max(run.arrivals(backlog).values()) - began)
            if cpu is not None:
                cpu.append((contender.cpu_seconds() - before) / backlog.rolls)
        _note(f"{contender.title}: {rate:,.0f} rolls a second")
        return rate

    def _getmany_rate(self, run, part, collector):
        rate = part.rolls / getmany_seconds(run, len(part.messages), collector)
        _note(f"bare getmany, collector {collector}: {rate:,.0f} rolls a second")
        return rate

    def _latencies(self, contender, shape, parts, rate):
        """p50 and p99 in milliseconds, and the count, leaving out the first second."""
        warm_up, part = parts
        with Run(self.cluster, shape, contender) as run:
            _warm_up(run, warm_up)
            due = run.send_at_rate(part, rate)
            arrivals = run.arrivals(part)
        waits = [arrivals[key] - due[number] for key, number in part.segments.items() if number >= rate]
        p50, p99 = 1000 * np.percentile(waits, [50, 99])
        _note(f"{contender.title}: p50 {p50:.0f} ms, p99 {p99:.0f} ms")
        return p50, p99, len(waits)


def _warm_up(run, part, meanwhile=None):
    run.contender.begin(run)
    run.write(part)
    if meanwhile:
        meanwhile()
    run.arrivals(part)
    run.wait_until(partial(run.contender.settled, run), "share out its work")


def _live_part(source, rate, seconds):
    """Marks make 100 of each second's rolls, so that a slow floor too gives enough segments to time."""
    throws = source.throws_of(source.new_marks(-(-100 * seconds // len(SIXES + ONES))), SIXES + ONES)
    if others := rate // 100 - 1:
        crowd = source.crowd(others * len(throws))
        throws = [t for i, mark in enumerate(throws) for t in (mark, *crowd[i * others : (i + 1) * others])]
    return source.part(throws)


def _restart_seconds(run, probes):
    probe = next(probes)
    run.write(probe)
    began = time.perf_counter()
    run.contender.start(run)
    seconds = max(run.arrivals(probe).values()) - began
    run.contender.stop()
    _note(f"{run.contender.title}: restored in {seconds:.1f} s")
    return seconds


def _cpu_cells(runs):
    return [f"{1e9 * seconds:,.0f}" for seconds in np.median(runs, axis=0)]


def _show(title, header, rows):
    print(f"\n### {title}\n\n{markdown_table(header, rows)}", flush=True)


def _note(text):
    print(time.strftime("%X"), text, file=sys.stderr, flush=True)


def main():
    names = list(dict.fromkeys([*GROUPS, *(row for rows in GROUPS.values() for row in rows)]))
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(names)} (default: all)")
    parser.add_argument(
        "--peers", nargs="*", choices=PEERS, default=PEERS, help="with no name, the daemon alone"
    )
    parser.add_argument("--quick", action="store_true", help="one round on a quarter of the input")
    arguments = parser.parse_args()
    chosen = set(arguments.rows or GROUPS)
    if unknown := chosen - set(names):
        parser.error(f"no such row: {', '.join(unknown)}")
    gc.disable()  # a collection over millions of messages would stall the sender and the reader
    try:
        with (
            tempfile.TemporaryDirectory(prefix="bench-") as folder,
            Cluster(folder, properties=_BROKER, tuned=True) as cluster,
            closing(KafkaStreams()) as streams,
        ):
            bench = Bench(cluster, streams, arguments.peers, arguments.quick)
            for group, rows in GROUPS.items():
                if picked := [row for row in rows if chosen & {group, row}]:
                    getattr(bench, group)(picked)
    except KafkaUnavailable as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
