"""Compiles every kernel that the daemon uses. `python -m dicewatch.stream.warm_up` fills numba's cache."""

import atexit
import contextlib
import logging
import subprocess
import sys
from collections.abc import Iterator

import msgspec
import numpy as np

from dicewatch.compiling import THREADS, is_yet_to_be_cached
from dicewatch.detection.alerts.clearing import Clearance
from dicewatch.detection.detector import Detector
from dicewatch.detection.rules import Rules
from dicewatch.detection.tables.watch import TableWatch
from dicewatch.detection.visits import take_rolls
from dicewatch.events.columns import Events
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.events.order import decoding_order, shards_of
from dicewatch.events.reader import compile_kernels
from dicewatch.events.screening.screen import FeedScreen
from dicewatch.stream.kafka.batches import Records

log = logging.getLogger(__name__)

_SECOND_HALF = "import sys; from dicewatch.stream.warm_up import second_half_for as run; run(sys.argv[1])"


def warm_up(rules: Rules) -> None:
    """A compile in mid-stream would stop the heartbeats."""
    with _second_half_beside(rules):
        tables = TableWatch(rules, 10)
        steps = list(tables.watch(_rolls(rules)).steps())
        tables.summaries(0, 1)
        Records.unpack(iter(()), 0)
        compile_kernels()
    _second_half(rules, steps)


def second_half_for(rules_as_json: str) -> None:
    rules = msgspec.json.decode(rules_as_json, type=Rules)
    _second_half(rules, [_rolls(rules)])


@contextlib.contextmanager
def _second_half_beside(rules: Rules) -> Iterator[None]:
    """numba compiles on one core, so on a first start another process fills the cache with the rest."""
    with contextlib.ExitStack() as stack:
        if THREADS > 1 and is_yet_to_be_cached(take_rolls):
            log.info("compiling the detector, once")
            command = [sys.executable, "-P", "-c", _SECOND_HALF, msgspec.json.encode(rules).decode()]
            with contextlib.suppress(OSError):  # whatever it leaves undone is done here
                child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                atexit.register(stack.enter_context(child).kill)
        yield


def _second_half(rules: Rules, steps: list[Events | Clearance]) -> None:
    events, screen = _rolls(rules), FeedScreen(1)
    screen.clocks.mend(0, events, events.times.copy())
    screen.screen(events, decoding_order(events))
    shards_of(events.take(np.arange(1)).gamblers, 1)
    DictionaryEncoder(events.gamblers)
    detector = Detector(rules)
    for step in steps:
        if isinstance(step, Clearance):
            detector.clear(step)
        else:
            detector.feed(step, 1)
    detector.summaries(0, 1)
    detector.take_counts()
    detector = Detector.restore(detector.snapshot())
    detector.advance(2 + rules.visit_gap_ms)
    detector.advance(2 + rules.visit_gap_ms + rules.evidence_ms)


def _rolls(rules: Rules) -> Events:
    """A crowd at three tables. Then, at a fourth, first one thrower's bias and then everybody's."""
    top = rules.model.n_faces - 1
    crowd = [(str(n % 2 * n), str(n % 3), [top], n // 2) for n in range(600)]
    return Events.of_rows(crowd + [(str(max(n - 40, 0) // 4), "crooked", [top] * 2, n) for n in range(100)])


if __name__ == "__main__":
    warm_up(Rules())
