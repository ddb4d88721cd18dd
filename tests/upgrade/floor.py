"""The floor on both sides of an upgrade."""

import random
from collections import Counter

HOUR = 3_600_000
FAIR, MISSPOTTED, SIXES = (1, 2, 3, 4, 5, 6), (4, 5, 6), (1, 2, 3, 4, 5, *[6] * 15)

PINNED_MODEL = """\
states = ["fair", "loaded"]
start = [0.9, 0.1]
transition = [[0.9, 0.1], [0.1, 0.9]]
emission = [["1/6", "1/6", "1/6", "1/6", "1/6", "1/6"], [0.08, 0.08, 0.08, 0.08, 0.08, 0.6]]
"""


class Floor:
    def __init__(self, now, seed, seqs=()):
        self.now, self.seqs = now, Counter(dict(seqs))
        self._random = random.Random(seed)

    def play(self, rounds, dice):
        """Each of these gamblers throws a pair, at a table with three others whose dice are fair."""
        events = []
        for _ in range(rounds):
            for seat in ("", "-left", "-opposite", "-right"):
                self.now += 10_000
                for gambler, die in dice.items():
                    table, faces = f"{gambler}-table", self._random.choices(FAIR if seat else die, k=2)
                    self.seqs[table] += 1
                    event = {"table_id": table, "gambler_id": gambler + seat, "faces": faces}
                    events.append(event | {"ts": self.now, "seq": self.seqs[table]})
        return events
