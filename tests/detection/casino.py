"""Craps and sic bo at their real pace, written apart from the product's simulator, and what watches them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Events
from dicewatch.events.messages import Alert, format_time
from dicewatch.offline.scan import findings
from tests.detection.dice import START

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
ALL = (1, 2, 3, 4, 5, 6)


class Throw(NamedTuple):
    gambler: str
    table: str
    faces: list
    time: int
    crooked: bool = False


def pair(one, other):
    return lambda chance: chance.sample([chance.choice(one), chance.choice(other)], 2)


def loaded(face, share, n_dice=2):
    weights = [share if side == face else (1 - share) / 5 for side in ALL]
    return lambda chance: chance.choices(ALL, weights, k=n_dice)


def misread(thrown, read):
    return lambda chance: [read if face == thrown else face for face in FAIR(chance)]


FAIR = pair(ALL, ALL)


@dataclass
class Cheat:
    """Brings the dice in for 6 to 14 throws of each hand, after `wait` honest ones."""

    name: str | None
    dice: object
    throws: tuple = (6, 14)
    wait: tuple = (0, 0)
    honest_hands: int = 0
    obeys_seven_out: bool = False


@dataclass
class Table:
    """Eight to twelve players for some two hours each, four in ten with no card, and 100 throws an hour."""

    chance: object
    name: str = "T"
    time: int = START
    dice: object = FAIR
    throws: list = field(default_factory=list)

    def play(self, hours, cheats=(), together=False):
        chance, end = self.chance, self.time + hours * HOUR
        seats = [self._patron() for _ in range(chance.randint(8, 12) - len(cheats))]
        first = chance.randrange(len(seats))
        for cheat in cheats:
            seats.insert(first if together else chance.randrange(len(seats)), cheat)
        while True:
            for seat, player in enumerate(seats):
                if self.time >= end:
                    return self.throws
                if isinstance(player, Cheat):
                    player.honest_hands -= 1
                    self._hand(player.name, player if player.honest_hands < 0 else None)
                    continue
                if player[1] < self.time:
                    seats[seat] = player = self._patron()
                self._hand(player[0], None)

    def _patron(self):
        name = None if self.chance.random() < 0.4 else f"p{self.chance.getrandbits(40):x}"
        return name, self.time + self.chance.uniform(1, 3) * HOUR

    def _hand(self, name, cheat):
        chance, point, thrown = self.chance, None, 0
        first = chance.randint(*cheat.wait) if cheat else 0
        stop = first + chance.randint(*cheat.throws) if cheat else 0
        while True:
            crooked = first <= thrown < stop
            faces = (cheat.dice if crooked else self.dice)(chance)
            self.time += round(chance.uniform(20_000, 52_000))
            self.throws.append(Throw(name or f"table:{self.name}", self.name, faces, self.time, crooked))
            thrown, total = thrown + 1, sum(faces)
            if point is None:
                point = total if total in (4, 5, 6, 8, 9, 10) else None
            elif total == point:
                point = None
            elif total == 7 and (thrown >= stop or cheat.obeys_seven_out):
                return
            if thrown == 60:  # a stuck reading never shows a seven
                return


def machine(chance, time, hours, dice=None):
    dice = dice or loaded(1, 1 / 6, 3)
    return [Throw("table:M", "M", dice(chance), time + minute * MINUTE) for minute in range(int(hours * 60))]


def as_events(throws):
    return Events.of_rows([(t.gambler, t.table, [face - 1 for face in t.faces], t.time) for t in throws])


def watch(throws, rules=None):
    """Every alert message that `scan` would give."""
    found = findings(iter([as_events(throws)]), rules or Rules())
    return [message for some in found for message in some if isinstance(message, Alert)]


def final(alerts, subject=None):
    """Each alert's last revision, unless it was withdrawn."""
    last = {alert.id: alert for alert in alerts}.values()
    return [alert for alert in last if not alert.withdrawn and subject in (None, alert.subject)]


def up_to(throws, alert):
    return [throw for throw in throws if format_time(throw.time) <= alert.raised_at]


def on_video(throws, alert):
    spans = [(span.table_id, span.start, span.end) for span in alert.spans]
    times = ((throw, format_time(throw.time)) for throw in throws)
    return [
        throw
        for throw, time in times
        if any(throw.table == table and a <= time <= b for table, a, b in spans)
    ]
