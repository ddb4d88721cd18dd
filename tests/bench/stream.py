"""The daemon beside Kafka Streams and Quix Streams, on one Apache Kafka. Needs Linux.

Every run has new topics and a new application id, and must emit exactly the expected segments. A backlog is
written behind an open transaction, which ends once the contender has warmed up and fallen idle. The time runs
from then until a read_committed reader has the last segment.

The peers do less than the daemon: the default model only, and no alerts, table evidence, kept throws, refit,
resend check, merge by event time or ending of visits by the clock. Quix Streams drains a shorter backlog.
"""

import argparse
import gc
import statistics
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial
from itertools import pairwise

import numpy as np

from tests.bench.stream_contenders import CPU_SHARES, Daemon, KafkaStreams, QuixStreams
from tests.bench.stream_inputs import MARKS, ONES, SIXES, Input, Shape, Throws
from tests.bench.stream_run import Run
from tests.bench.timing import markdown_table, medians_in_turns
from tests.support.kafka import Cluster, KafkaUnavailable

# With the millions of events that keep the daemon busy for over 20 s on two cores.
DRAINS = {
    "plain-100": (Shape(gamblers=100), 24),
    "plain-10k": (Shape(), 21),
    "plain-1m": (Shape(gamblers=1_000_000), 10),
    "documented-100": (Shape("documented", 100), 15),
    "documented-10k": (Shape("documented"), 14),
    "documented-1m": (Shape("documented", 1_000_000), 7),
    "nested": (Shape("nested"), 13),
    "avro": (Shape("avro"), 5),
    "bad": (Shape(bad_share=0.01), 17),
}
INPUTS = {
    "arrays": ("100 rolls a message", Shape(events_a_message=100, messages_a_batch=20)),
    "long-ids": ("ids of 100 bytes", Shape(id_length=100)),
    "zstd": ("zstd", Shape(codec="zstd")),
    "small-batches": ("producer batches of 10", Shape(messages_a_batch=10)),
    "busy": ("one gambler makes half the rolls", Shape(busy_share=0.5)),
    "partitions": ("64 partitions", Shape(partitions=64)),
}
LIVE = {"live-100": 100, "live-10k": 10_000}
GROUPS = {"drain": DRAINS, "inputs": INPUTS, "live": LIVE}
GROUPS |= {name: [name] for name in ("console", "instances", "idle", "memory")}
PEERS = ("streams", "quix")

_TRIAL_EVENTS, _QUIX_EVENTS, _INPUT_EVENTS = 2_500_000, 400_000, 4_000_000
_LIVE_OUTPUTS = 1100
_OPENING, _ALERTING = [6] * 7, [6] * 17
_STORES = ("memory", "rocksdb")
_BROKER = {"auto.create.topics.enable": "false", "log.segment.delete.delay.ms": 0, "num.partitions": 4}


class Bench:
    def __init__(self, cluster, streams, peers, rounds, scale):
        self.cluster, self.streams, self.peers = cluster, streams, peers
        self.rounds, self.scale = rounds, scale
        self._stores = {}

    def drain(self, rows):
        """Events a second, and the daemon's rate over each peer's."""
        table = []
        for row in rows:
            (shape, millions), cpu = DRAINS[row], []
            parts = self._parts(shape, millions * 10**6)
            turns = {"dicewatch": partial(self._rate, Daemon(), shape, parts, cpu)}
            if "streams" in self.peers:
                self._choose_store(shape)
                turns["streams"] = partial(self._rate, self.streams, shape, parts)
            if "quix" in self.peers and row.startswith(("plain", "documented")):
                turns["quix"] = partial(
                    self._rate, QuixStreams(), shape, self._parts(shape, _QUIX_EVENTS, 5000)
                )
            rates = medians_in_turns(turns, self.rounds)
            ours = rates.pop("dicewatch")
            cells = {name: f"{rate:,.0f} ({ours / rate:.2f}x)" for name, rate in rates.items()}
            streams = f"{cells['streams']}, {self.streams.store}" if "streams" in cells else ""
            seconds = f"{parts[1].events / ours:.0f}"
            table.append([row, f"{ours:,.0f}", seconds, streams, cells.get("quix", ""), *_cpu_cells(cpu)])
            _note(" | ".join(table[-1]))
        header = ["input", "dicewatch", "seconds", "Kafka Streams", "Quix Streams", *CPU_SHARES]
        _show(
            "Draining: events a second (dicewatch's rate over it), and its CPU in ns an event", header, table
        )

    def inputs(self, rows):
        shapes = dict([("one roll a message", Shape()), *(INPUTS[row] for row in rows)])
        turns = {
            title: partial(self._rate, Daemon(), shape, self._parts(shape, _INPUT_EVENTS))
            for title, shape in shapes.items()
        }
        _show_against_first("The daemon on other inputs", medians_in_turns(turns, self.rounds))

    def console(self, _):
        shape, millions = DRAINS["documented-10k"]
        rate = partial(self._rate, Daemon(), shape, self._parts(shape, millions * 10**6))
        turns = {"no console": rate, "a console, and a download a second": partial(rate, meanwhile=_operator)}
        _show_against_first("Draining the documented event", medians_in_turns(turns, self.rounds))

    def instances(self, _):
        shape, millions = DRAINS["documented-10k"]
        parts = self._parts(shape, millions * 10**6)
        turns = {
            title: partial(self._rate, Daemon(count), shape, parts)
            for title, count in (("one instance", 1), ("two, with two routers", 2))
        }
        _show_against_first("Draining the documented event", medians_in_turns(turns, self.rounds))

    def live(self, rows):
        contenders = {"dicewatch": Daemon()}
        if "streams" in self.peers:
            self._choose_store(Shape())
            contenders["Kafka Streams"] = self.streams
        self.streams.tuned = False
        table = []
        for rate in (LIVE[row] for row in rows):
            source = Input(Shape())
            warm_up, throws = source.backlog(20_000), _live_throws(source, rate, self.scale * _LIVE_OUTPUTS)
            parts = warm_up, source.part(throws, one_by_one=True)
            firsts = dict(zip(*np.unique(throws.gamblers, return_index=True), strict=True))
            starts = {source.name_of(gambler): row for gambler, row in firsts.items()}
            turns = {name: [] for name in contenders}
            for _ in range(self.rounds):
                for name, contender in contenders.items():
                    turns[name].append(self._latencies(contender, source.shape, parts, starts, rate))
            figures = {name: np.median(values, axis=0) for name, values in turns.items()}
            for name, (p50, p99, *counts) in figures.items():
                ratio = f"{figures['dicewatch'][1] / p99:.2f}x"
                table.append([f"{rate:,}", name, f"{p50:.0f}", f"{p99:.0f}", ratio, *map(round, counts)])
        self.streams.tuned = True
        header = ["rolls a second", "", "p50, ms", "p99, ms", "dicewatch's p99 over it", "segments", "alerts"]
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
        source = Input(Shape("documented", round(self.scale * 10**6)))
        marks = [source.new_marks(MARKS) for _ in range(self.rounds + 1)]
        load = source.part(
            Throws.joined(source.crowd(3 * source.shape.gamblers // 2), source.throws_of(marks[0], SIXES))
        )
        probes = [
            source.part(Throws.joined(source.throws_of(old, ONES), source.throws_of(new, SIXES)))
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

    def _parts(self, shape, events, warm_up=50_000):
        source = Input(shape)
        return source.backlog(warm_up), source.backlog(round(self.scale * events))

    def _choose_store(self, shape):
        """By a trial of each, once for a number of gamblers. Every shape gets a trial, which warms the JIT."""
        parts, rates = self._parts(shape, _TRIAL_EVENTS / self.scale), {}
        known = self._stores.get(shape.gamblers)
        for store in [known] if known else _STORES if self._stores else (_STORES[-1], *_STORES):
            self.streams.store = store
            rates[store] = self._rate(self.streams, shape, parts)
        self._stores[shape.gamblers] = self.streams.store = max(rates, key=rates.get)

    def _rate(self, contender, shape, parts, cpu=None, meanwhile=nullcontext):
        """Adds the daemon's CPU seconds an event to `cpu`."""
        warm_up, backlog = parts
        with Run(self.cluster, shape, contender) as run:
            _warm_up(run, warm_up, held=backlog)
            before = None if cpu is None else contender.cpu_seconds()
            with meanwhile(run):
                began = run.release()
                rate = backlog.events / (max(run.arrivals(backlog).values()) - began)
            if cpu is not None:
                cpu.append((contender.cpu_seconds() - before) / backlog.events)
        _note(f"{contender.title}: {rate:,.0f} events a second")
        return rate

    def _latencies(self, contender, shape, parts, starts, rate):
        """p50 and p99 in milliseconds, and the counts. `starts` has the number of each gambler's first event."""
        warm_up, part = parts
        with Run(self.cluster, shape, contender) as run:
            _warm_up(run, warm_up)
            run.alerts.clear()
            due = run.send_at_rate(part, rate)
            arrivals = run.arrivals(part)
        decided = [(number, arrivals[key]) for key, number in part.segments.items()]
        step = _marks_step(rate)
        raised = [
            (starts[gambler] + step * alert["raised_at_roll"], came)
            for gambler, (alert, came) in run.alerts.items()
            if gambler.startswith("mark")
        ]
        waits = [
            [came - due[number] for number, came in each if number >= rate] for each in (decided, raised)
        ]
        p50, p99 = 1000 * np.percentile(waits[0] + waits[1], [50, 99])
        _note(f"{contender.title}: p50 {p50:.0f} ms, p99 {p99:.0f} ms")
        return p50, p99, *map(len, waits)


def _warm_up(run, part, held=None):
    run.write(part)
    if held:
        run.hold(held)
    run.contender.begin(run)
    run.arrivals(part)
    run.wait_until(partial(run.contender.settled, run), "share out its work")


def _marks_step(rate):
    """One roll in this many is a mark's."""
    return 1 if rate <= 1000 else rate // 500


def _live_throws(source, rate, outputs):
    """Marks open a segment each, and one in ten goes on to an alert. The first second is not timed."""
    faces = [_OPENING if mark % 10 else _ALERTING for mark in range(round(outputs) + min(rate, 500) // 7)]
    marks = Throws.joined(*(source.throws_of(source.new_marks(1), each, apart=True) for each in faces))
    if (step := _marks_step(rate)) == 1:
        return marks
    count = len(marks.tables)
    places = np.arange(count * step)
    order = np.concatenate((places[::step], places[places % step > 0])).argsort()
    return Throws.joined(marks, source.crowd(count * (step - 1))).take(order)


@contextmanager
def _operator(run):
    """Asks what the floor's page asks, as often, and downloads the throws of an alert each time."""

    def work():
        while not done.wait(1):
            for path in ("status", "floor"):
                statuses.append(run.contender.get(f"/api/{path}")[0])
            for alert, _ in list(run.alerts.values())[:1]:
                downloads.append(run.contender.get(f"/api/evidence?format=csv&alert={alert['id']}"))

    done, statuses, downloads = threading.Event(), [], []
    (thread := threading.Thread(target=work)).start()
    yield
    done.set()
    thread.join()
    assert {*statuses, *(status for status, _ in downloads)} == {200}
    _note(f"{len(downloads)} downloads, the last of {downloads[-1][1].count(chr(10)):,} throws")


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


def _show_against_first(title, rates):
    first = next(iter(rates.values()))
    rows = [[name, f"{rate:,.0f}", f"{rate / first:.2f}x"] for name, rate in rates.items()]
    _show(title, ["", "events a second", "ratio"], rows)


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
    parser.add_argument("--rounds", type=int, default=3, help="to take the median of (3)")
    parser.add_argument("--scale", type=float, default=1, help="the share of each input to use (1)")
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
            bench = Bench(cluster, streams, arguments.peers, arguments.rounds, arguments.scale)
            for group, rows in GROUPS.items():
                if picked := [row for row in rows if chosen & {group, row}]:
                    getattr(bench, group)(picked)
    except KafkaUnavailable as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
