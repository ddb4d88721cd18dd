"""Honest floors at a real table's pace, the faults that a gateway puts into them, and a screen to try them on."""

import json
from dataclasses import replace
from datetime import datetime

import numpy as np

from dicewatch.events.columns import NO_SEQ, Events
from dicewatch.events.screening.screen import FeedScreen
from dicewatch.stream.stored.feed_memory import StoredScreen

START = 1_772_388_000_000  # 2026-03-01T18:00:00Z
MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000


def floor(throws, tables=4, seed=0, start=START, prefix="T", pause=36_000, dice=2):
    """Each table throws so many times, and its five players take hands of eight throws in turn."""
    random = np.random.default_rng(seed)
    faces = random.integers(1, 7, (throws, tables, dice)).tolist()
    return [
        {
            "table_id": f"{prefix}{table}",
            "gambler_id": f"{prefix}{table}-{n // 8 % 5}",
            "faces": faces[n][table],
            "ts": start + n * pause + table * pause // tables,
            "seq": n,
        }
        for n in range(throws)
        for table in range(tables)
    ]


def without_seq(events):
    return [{name: value for name, value in event.items() if name != "seq"} for event in events]


def as_totals(events, table):
    return [e | {"faces": [sum(e["faces"])]} if e["table_id"] == table else e for e in events]


def from_zero(events, table):
    return [e | {"faces": [face - 1 for face in e["faces"]]} if e["table_id"] == table else e for e in events]


def columns(events):
    """As the intake holds them."""
    strays = [next((face for face in event["faces"] if not 1 <= face <= 6), -1) for event in events]
    rows = [
        (e["gambler_id"], e["table_id"], [face - 1 for face in e["faces"]] if stray < 0 else [], e["ts"])
        for e, stray in zip(events, strays, strict=True)
    ]
    seqs = np.array([event.get("seq", NO_SEQ) for event in events])
    return replace(Events.of_rows(rows), seqs=seqs, strays=np.array(strays, np.int16))


def verdicts(events, batch=None, screen=None, restarts=False):
    """A letter an event: counted, excused, or left out. With `restarts`, each batch goes to a restored screen."""
    screen, journal, letters = screen or FeedScreen(1000), [], []
    for number, start in enumerate(range(0, len(events), batch or len(events))):
        some = columns(events[start : start + (batch or len(events))])
        screened = screen.screen(some, np.arange(len(some)))
        found = np.full(len(some), "-")
        found[screened.order] = np.where(screened.events.excused[screened.order], "e", "c")
        letters += found.tolist()
        if restarts:
            stored = StoredScreen(screen)
            journal = [*stored.contents()] if number % 3 == 2 else [*journal, *stored.changes()]
            screen = FeedScreen(1000)
            for value in journal:
                StoredScreen(screen).learn(value, 0)
    return "".join(letters)


def write_lines(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def milliseconds(time):
    return round(datetime.fromisoformat(time).timestamp() * 1000)
