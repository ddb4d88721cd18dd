"""Rolls for tests that compare the daemon with `scan`, and the comparison."""

import json
from collections import Counter, defaultdict

import numpy as np

from tests.support.daemon import wait_for

OPENING = 1_798_906_800_000
_LOADED = [0.1, 0.1, 0.1, 0.1, 0.1, 0.5]
_CLOSING_TIME = "2027-01-03"
_CLOSING = OPENING + 86_400_000


class Waves:
    """Gamblers change tables between waves only, so no roll is late even when they are sent live."""

    def __init__(self, gamblers=40, tables=12, swappers=0.3, seed=0):
        self._random = np.random.default_rng(seed)
        self._gamblers, self._tables = gamblers, tables
        self._swaps = self._random.random(gamblers) < swappers
        self._loaded = np.zeros(gamblers, bool)
        self._seqs = Counter()
        self._time = OPENING

    def wave(self, rolls_each=10):
        random, events = self._random, []
        seats = [f"T{table}" for table in random.integers(self._tables, size=self._gamblers)]
        for _ in range(rolls_each):
            self._loaded ^= self._swaps & (random.random(self._gamblers) < 0.05)
            crooked = random.choice(6, self._gamblers, p=_LOADED)
            faces = np.where(self._loaded, crooked, random.integers(6, size=self._gamblers)) + 1
            self._time += 20
            for gambler, (table, face) in enumerate(zip(seats, faces.tolist(), strict=True)):
                self._seqs[table] += 1
                event = {"table_id": table, "gambler_id": f"g{gambler}", "face": face}
                events.append(event | {"ts": self._time, "seq": self._seqs[table]})
        return events

    def waves(self, count, rolls_each=10):
        return [event for _ in range(count) for event in self.wave(rolls_each)]

    def closing(self):
        """A roll each, a day later, which ends every visit without waiting for the clock."""
        return [
            {
                "table_id": f"T{n % self._tables}",
                "gambler_id": f"g{n}",
                "face": 1 + n // self._tables % 6,
                "ts": _CLOSING,
            }
            for n in range(self._gamblers)
        ]


def by_gambler(messages):
    """Each gambler's messages of each type, in order."""
    grouped = defaultdict(list)
    for message in messages:
        if not message["visit_start"].startswith(_CLOSING_TIME):
            grouped[message["gambler_id"], message["type"]].append(message)
    return dict(grouped)


def lost_and_repeated(found, expected):
    found, expected = (Counter(json.dumps(m, sort_keys=True) for m in side) for side in (found, expected))
    return (expected - found).total(), (found - expected).total()


def assert_outputs_become(deployment, expected):
    assert {message["type"] for message in expected} == {"segment", "alert"}

    def enough():
        found = deployment.messages("segments", "alerts")
        return len(found) >= len(expected) and found

    try:
        found = wait_for(enough, patience=90, pause=0.3)
    except TimeoutError:
        found = deployment.messages("segments", "alerts")
    if (wrong := lost_and_repeated(found, expected)) != (0, 0):
        late = [daemon.metric("dicewatch_late_rolls_total") for daemon in deployment.daemons]
        raise AssertionError(f"lost and repeated, of {len(expected)}: {wrong}; late rolls: {late}")
    assert by_gambler(found) == by_gambler(expected)


def unfinished(messages):
    """The ids whose messages are not exactly open, closed or raised, updates, ended, and perhaps withdrawn."""
    lives = defaultdict(list)
    for message in messages:
        is_late_withdrawal = message.get("withdrawn") and "ended" in lives[message["id"]]
        if message["status"] != "updated" and not is_late_withdrawal:
            lives[message["id"]].append(message["status"])
    return {id_: life for id_, life in lives.items() if life not in (["open", "closed"], ["raised", "ended"])}


class Run:
    """A deployment, the waves sent to it so far, and the verdict."""

    def __init__(self, deployment, **floor):
        self.deployment, self.floor, self.events = deployment, Waves(**floor), []

    def play(self, waves=5):
        for _ in range(waves):
            self.events += (wave := self.floor.wave())
            self.deployment.send(wave)

    def play_until(self, condition, what="the condition"):
        wait_for(lambda: self.play(1) or condition(), what)

    def assert_equal_to_scan(self):
        self.play(15)
        self.deployment.send(self.floor.closing())
        assert_outputs_become(self.deployment, self.deployment.scan(self.events))
