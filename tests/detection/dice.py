"""Seeded rolls, and batches of them, for the detector's tests and benchmark."""

import numpy as np

from dicewatch.compiling import compiled
from dicewatch.detection.model import Model
from dicewatch.events.columns import NO_SEQ, Events, Ragged
from dicewatch.events.messages import Alert, Segment

START = 1_798_906_841_000
FAIR = np.full(6, 1 / 6)
THREE_STATES = Model(
    ["fair", "sixes", "no ones"],
    [0.9, 0.1, 0.0],
    [[0.93, 0.04, 0.03], [0.06, 0.94, 0.0], [0.05, 0.02, 0.93]],
    [[1 / 6] * 6, [0.1, 0.1, 0.1, 0.1, 0.1, 0.5], [0.0, 0.41, 0.13, 0.14, 0.15, 0.17]],
)


def die(**chances):
    """`die(six=0.5)`: the faces not named share what is left."""
    names = ["one", "two", "three", "four", "five", "six"]
    rest = (1 - sum(chances.values())) / (6 - len(chances))
    return np.array([chances.get(name, max(rest, 0.0)) for name in names])


@compiled
def _in_hand(draws, swap_in, swap_out, crooked_first):
    crooked = np.empty(draws.shape, np.bool_)
    for gambler in range(len(draws)):
        held = crooked_first
        for roll in range(draws.shape[1]):
            crooked[gambler, roll] = held
            held = draws[gambler, roll] >= swap_out if held else draws[gambler, roll] < swap_in
    return crooked


def rolls(rng, shape, crooked, swap_in=0.0, swap_out=0.0, crooked_first=True, fair=FAIR):
    """[gambler, roll], faces from 0."""
    held = _in_hand(rng.random(shape), swap_in, swap_out, crooked_first)
    faces = np.where(held, rng.choice(len(fair), shape, p=crooked), rng.choice(len(fair), shape, p=fair))
    return faces.astype(np.uint8)


def swapper(rng, length):
    return rolls(rng, (1, length), die(six=0.5), 0.05, 0.05)[0]


def numbered(prefix, codes):
    return Ragged.of_texts([f"{prefix}{code}" for code in range(codes.max(initial=0) + 1)]).take(codes)


def events(faces, gamblers=0, tables=0, times=None):
    """One die a row. Gamblers and tables are numbers; rolls are a second apart unless `times` is given."""
    count = len(faces)
    gamblers, tables = (np.broadcast_to(codes, count).astype(np.int64) for codes in (gamblers, tables))
    times = START + 1000 * np.arange(count) if times is None else np.broadcast_to(times, count)
    dice = Ragged(np.array(faces, np.uint8), np.arange(count + 1))
    return Events(
        numbered("g", gamblers), numbered("T", tables), dice, np.array(times), np.full(count, NO_SEQ)
    )


def floor(faces, interleaved=False, tables=0):
    """A visit for each row of `faces`."""
    gamblers, turns = np.indices(faces.shape)
    columns = faces, gamblers, np.broadcast_to(tables, faces.shape), START + 1000 * turns
    return events(*(column.ravel("F" if interleaved else "C") for column in columns))


def run(detector, batch):
    return detector.feed(batch).findings + detector.end_visits().findings


def alerts(findings, status=None):
    return [found for found in findings if isinstance(found, Alert) and status in (None, found.status)]


def segments(findings, status=None):
    return [found for found in findings if isinstance(found, Segment) and status in (None, found.status)]


def busy_floor(seed, length, n_gamblers=4):
    """Throws of one to three dice, half of them sixes for some; with moves, pauses, ties and late rolls."""
    rng = np.random.default_rng(seed)
    rows, time = [], START
    for _ in range(length):
        gambler = rng.integers(n_gamblers)
        time += rng.choice([0, 900, 700_000, 40 * 86_400_000], p=[0.2, 0.789, 0.01, 0.001])
        faces = rng.choice(6, rng.integers(1, 4), p=die(six=0.6) if gambler % 2 else FAIR)
        table = f"T{rng.integers(9) if rng.random() < 0.2 else gambler}"
        rows.append((f"gäst {gambler}", table, faces.tolist(), int(time - 50_000 * (rng.random() < 0.03))))
    return Events.of_rows(rows)
