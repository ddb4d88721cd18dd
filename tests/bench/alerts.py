"""False alerts on fair dice, and the rolls that it takes to catch crooked ones, beside CUSUM and chi-square.

Nothing here is timed: the figures follow from the seed. Exits with 1 if a target is missed.
"""

import math
import sys
from dataclasses import replace

import numpy as np

from dicewatch.compiling import compiled
from dicewatch.detection.detector import Detector
from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Ragged
from tests.bench.timing import markdown_table, rounds_from_arguments
from tests.detection.dice import START, alerts, die, events, floor, rolls

HORIZON = 10_000
WINDOW, FEWEST = 120, 30
BATCH = 1_000_000
DAY = 86_400_000

# name: (the crooked die, its chances of being swapped in and out, the highest ratio to the better baseline)
GAMBLERS = {
    "six at 0.5, in 0.05, out 0.05": (die(six=0.5), 0.05, 0.05, 1.35),
    "six at 0.5, in 0.05, out 0.10": (die(six=0.5), 0.05, 0.10, 1.35),
    "six at 0.5, in 0.02, out 0.20": (die(six=0.5), 0.02, 0.20, 1.35),
    "one at 0.5, in 0.05, out 0.05": (die(one=0.5), 0.05, 0.05, 1.35),
    "six at 0.25, kept": (die(six=0.25), 0, 0, 1 / 3),
    "four at 0.25, kept": (die(four=0.25), 0, 0, 1 / 3),
    "one and six at 0.21, kept": (die(one=0.21, six=0.21), 0, 0, 1 / 3),
    "only three, four, five; in 0.05, out 0.05": (die(one=0, two=0, six=0), 0.05, 0.05, 1.35),
    # No member of the mixture is made for these.
    "two at 0.35, kept": (die(two=0.35), 0, 0, None),
    "five at 0.20, kept": (die(five=0.20), 0, 0, None),
    "three at 0.9, in 0.01, out 0.20": (die(three=0.9), 0.01, 0.20, None),
    "five and six at 0.3, kept": (die(five=0.3, six=0.3), 0, 0, None),
    "two and three at 0.35, in 0.05, out 0.05": (die(two=0.35, three=0.35), 0.05, 0.05, None),
    "a second five in place of the two, kept": (die(two=0, five=1 / 3), 0, 0, None),
    "no one or two, in 0.02, out 0.02": (die(one=0, two=0), 0.02, 0.02, None),
    "one at 0.11, kept": (die(one=0.11), 0, 0, None),
    "every face off by 10 to 40%, kept": (np.array([0.6, 1.3, 0.9, 1.1, 0.75, 1.35]) / 6, 0, 0, None),
    "every face off by 10 to 15%, kept": (np.array([1.1, 0.85, 1.15, 0.9, 1.1, 0.9]) / 6, 0, 0, None),
}


@compiled
def cusum(faces, threshold, most):
    """Page's test for six at 0.5, restarted at each alarm. Returns the alarms and the rolls that it read."""
    gains = np.log(np.array([0.6, 0.6, 0.6, 0.6, 0.6, 3.0]))
    score, alarms = 0.0, 0
    for roll in range(len(faces)):
        score = max(score + gains[faces[roll]], 0.0)
        if score >= threshold:
            score, alarms = 0.0, alarms + 1
            if alarms == most:
                return alarms, roll + 1
    return alarms, len(faces)


@compiled
def chi_square(faces, threshold, most):
    """Pearson's statistic over the last 120 rolls, from the 30th on. Otherwise like `cusum`."""
    counts = np.zeros(6, np.int64)
    size = squares = alarms = 0
    for roll in range(len(faces)):
        squares += 2 * counts[faces[roll]] + 1
        counts[faces[roll]] += 1
        if size == WINDOW:
            counts[faces[roll - WINDOW]] -= 1
            squares -= 2 * counts[faces[roll - WINDOW]] + 1
        else:
            size += 1
        if size >= FEWEST and 6 * squares >= (threshold + size) * size:
            counts[:] = size = squares = 0
            alarms += 1
            if alarms == most:
                return alarms, roll + 1
    return alarms, len(faces)


def false_alerts(faces, visit_length):
    """A hundred gamblers take turns at the dice, and each comes back for another visit the next day."""
    detector, raised, rows = Detector(Rules()), 0, np.arange(BATCH)
    batch = events(faces[:BATCH], gamblers=rows % 100)
    for first in range(0, len(faces), BATCH):
        dice = Ragged(faces[first : first + BATCH], batch.faces.offsets)
        days = (first + rows) // (100 * visit_length)
        outcome = detector.feed(replace(batch, faces=dice, times=START + DAY * days))
        raised += len(alerts(outcome.findings, "raised"))
    return raised


def calibrate(baseline, faces, alarms):
    """The highest threshold that raises at least that many alarms, so any doubt favours the baseline."""
    low, high = 5.0, 69.0
    while high - low > 0.04:
        middle = (low + high) / 2
        low, high = (middle, high) if baseline(faces, middle, alarms)[0] == alarms else (low, middle)
    return low


def our_delays(faces, tables=0):
    delays = np.full(len(faces), math.inf)
    for alert in alerts(Detector(Rules()).feed(floor(faces, tables=tables)).findings, "raised"):
        gambler = int(alert.gambler_id[1:])
        delays[gambler] = min(delays[gambler], alert.raised_at_roll + 1)
    return delays


def baseline_delays(baseline, threshold, faces):
    results = (baseline(row, threshold, 1) for row in faces)
    return [read if alarms else math.inf for alarms, read in results]


def shown(median):
    return f"{median:,.0f}" if median < math.inf else f"over {HORIZON:,}"


def main():
    quick = rounds_from_arguments(__doc__) == 1
    n_fair, n_trials = (20 * BATCH, 101) if quick else (200 * BATCH, 1001)
    rng = np.random.default_rng(1)
    fair = rng.integers(0, 6, n_fair, np.uint8)
    raised = {
        "visits of 100,000 rolls": false_alerts(fair, 100_000),
        "visits of 20 rolls": false_alerts(fair, 20),
    }
    bound = n_fair / Rules().false_alarm_rolls
    missed = [name for name, count in raised.items() if count > bound]
    thresholds = {test: calibrate(test, fair, max(raised.values())) for test in (cusum, chi_square)}
    rows = [(f"dicewatch, {name}", f"{math.log(1e6):.2f}", count) for name, count in raised.items()]
    rows += [(test.__name__, f"{bar:.2f}", test(fair, bar, -1)[0]) for test, bar in thresholds.items()]
    print(markdown_table(["test", "threshold", f"alerts in {n_fair:,} fair rolls"], rows), end="\n\n")

    rows = []
    for name, (crooked, swap_in, swap_out, target) in GAMBLERS.items():
        faces = rolls(rng, (n_trials, HORIZON), crooked, swap_in, swap_out)
        ours = np.median(our_delays(faces))
        theirs = [np.median(baseline_delays(test, bar, faces)) for test, bar in thresholds.items()]
        ratio = ours / min(*theirs, HORIZON)
        rows.append(
            (name, *map(shown, (ours, *theirs)), f"{'' if min(theirs) < math.inf else 'under '}{ratio:.2f}")
        )
        missed += [name] if target and ratio > target else []
    header = [
        "gambler (median rolls to the alert)",
        "dicewatch",
        "CUSUM",
        "chi-square",
        "ratio to the better",
    ]
    print(markdown_table(header, rows), end="\n\n")

    faces = rolls(rng, (n_trials, 1000), die(six=0.5), 0.05, 0.05)
    same = (our_delays(faces) == our_delays(faces, np.arange(1000) // 10)).sum()
    print(f"Swappers caught on the same roll when they change table every 10 rolls: {same} of {n_trials}")
    missed += ["table changes"] if same < n_trials else []
    if missed and not quick:  # a quick run is too small to judge by
        sys.exit(f"Missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
