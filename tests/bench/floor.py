"""Detection at a real table's pace: faulty tables, crooked pairs, teams, video, false alerts and the fit.

Nothing here is timed: the figures follow from the seed. Exits with 1 if a target is missed.
"""

import math
import random
import sys
from statistics import median

import numpy as np

from dicewatch.detection.detector import Detector
from dicewatch.detection.refit.estimate import Refit
from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Events, Ragged
from dicewatch.events.messages import Alert, format_time
from dicewatch.offline.fit import fit_visits
from dicewatch.offline.scan import findings
from dicewatch.offline.sequences import gather_visits
from tests.bench.timing import markdown_table, rounds_from_arguments
from tests.detection.casino import (
    ALL,
    DAY,
    HOUR,
    MINUTE,
    Cheat,
    Table,
    as_events,
    final,
    loaded,
    machine,
    misread,
    on_video,
    pair,
    up_to,
    watch,
)
from tests.detection.dice import START, events, numbered, run, segments

missed = []


def check(name, holds):
    if not holds:
        missed.append(name)


def trials(name, count):
    return (random.Random(f"{name} {trial}") for trial in range(count))


def split(chance):
    faces = chance.sample(ALL, 6)
    return faces[:3], faces[3:]


def either(share, dice):
    return lambda chance: (dice if chance.random() < share else pair(ALL, ALL))(chance)


def totalling(*totals):
    throws = [[one, other] for one in ALL for other in ALL if one + other in totals]
    return lambda chance: chance.choice(throws)


# name: (the dice of one trial, the highest median)
FAULTS = {
    "a camera reads one face as another": (lambda chance: misread(*chance.sample(ALL, 2)), 80),
    "house dice with a face at 0.4": (lambda chance: loaded(chance.choice(ALL), 0.4), None),
    "house dice with a face at 0.3": (lambda chance: loaded(chance.choice(ALL), 0.3), 160),
    "house dice with a face at 0.25": (lambda chance: loaded(chance.choice(ALL), 0.25), 330),
    "a stuck reading": (lambda chance: pair(*([face] for face in chance.sample(ALL, 2))), None),
    "one throw in four is made a double": (lambda _: either(0.25, lambda c: [c.choice(ALL)] * 2), None),
    "one throw in five is made a seven": (lambda _: either(0.2, totalling(7)), None),
}
CHEATS = {
    "any complementary pair, such as 1-3-5 and 2-4-6": (lambda chance: pair(*split(chance)), {}, 60),
    "1-5-6 and 3-4-5": (lambda _: pair((1, 5, 6), (3, 4, 5)), {}, 80),
    "1-3-5 twice": (lambda _: pair((1, 3, 5), (1, 3, 5)), {}, 32),
    "4-5-6 and a fair die": (lambda _: pair((4, 5, 6), ALL), {}, 125),
    "any two mis-spotted dice": (lambda chance: pair(split(chance)[0], split(chance)[0]), {}, None),
    "a slid die and a fair one": (lambda chance: pair([chance.choice(ALL)], ALL), {}, None),
    "a complementary pair, brought in after 1 to 4 throws": (
        lambda c: pair(*split(c)),
        {"wait": (1, 4)},
        None,
    ),
    "a complementary pair, until a seven-out": (lambda c: pair(*split(c)), {"obeys_seven_out": True}, None),
    "both dice with a face at 0.5": (lambda chance: loaded(chance.choice(ALL), 0.5), {}, None),
}


def faulty_tables(count):
    rows = []
    for name, (fault, target) in FAULTS.items():
        delays, accused, withdrawn = [], 0, 0
        for chance in trials(name, count):
            table = Table(chance)
            before, table.dice = len(table.play(chance.choice((0, 2)))), fault(chance)
            alerts = watch(table.play(8))
            first = min(
                (alert for alert in alerts if alert.subject == "table"),
                key=lambda a: a.raised_at,
                default=None,
            )
            delays.append(len(up_to(table.throws, first)) - before if first else math.inf)
            accused += len(final(alerts, "gambler"))
            withdrawn += sum(bool(alert.withdrawn) for alert in alerts if alert.subject == "gambler")
        caught = sum(delay < math.inf for delay in delays)
        rows.append(
            (name, caught, f"{median(delays):.0f}", f"{median(delays) / 100:.1f}", withdrawn, accused)
        )
        check(
            name,
            not target or (caught >= 0.98 * count and median(delays) <= target and accused <= 0.03 * count),
        )
    header = [
        f"fault, in {count} shifts",
        "table alerts",
        "median throws",
        "hours",
        "patrons' alerts withdrawn",
        "left accused",
    ]
    return markdown_table(header, rows)


def nights_of(cheat, chance):
    """Up to the night of the cheat's alert."""
    throws = []
    for night in range(16):
        throws += Table(chance, f"T{chance.randrange(3)}", START + night * DAY).play(3, [cheat])
        if night % 2 and any(alert.gambler_id == cheat.name for alert in watch(throws)):
            break
    return throws, watch(throws)


def lone_cheats(count):
    rows = []
    for name, (dice, habit, target) in CHEATS.items():
        delays, nights, honest, named, beside, shown, crooked = [], [], [], 0, 0, 0, 0
        for chance in trials(name, count):
            throws, alerts = nights_of(
                Cheat("cheat", dice(chance), honest_hands=chance.choice((0, 12)), **habit), chance
            )
            own = [throw for throw in throws if throw.gambler == "cheat"]
            began = next(throw.time for throw in own if throw.crooked)
            alert = next((alert for alert in alerts if alert.gambler_id == "cheat"), None)
            named += any(alert.gambler_id == "cheat" for alert in final(alerts))
            beside += bool(final(alerts, "table"))
            own = up_to(own, alert) if alert else own
            delays.append(sum(throw.time >= began for throw in own) if alert else math.inf)
            nights.append((own[-1].time - START) // DAY - (began - START) // DAY + 1)
            if alert:
                video = on_video(own, alert)
                check(f"{name}: the deciding throw", own[-1] in video)
                shown, crooked = shown + sum(t.crooked for t in video), crooked + sum(t.crooked for t in own)
                honest += [sum(throw.time < began for throw in video)] if began > own[0].time + DAY else []
        rows.append(
            (
                name,
                f"{median(delays):.0f}",
                f"{median(nights):.0f}",
                named,
                beside,
                f"{shown / crooked:.0%}",
                f"{np.mean(honest):.0f}",
            )
        )
        check(
            name,
            not target
            or (
                median(delays) <= target
                and named >= 0.97 * count
                and beside <= 0.2 * count
                and shown >= 0.9 * crooked
            ),
        )
    header = [
        f"a lone cheat, {count} times",
        "median own throws",
        "nights",
        "named",
        "table alert beside",
        "crooked throws on video",
        "earlier honest throws on video, mean",
    ]
    return markdown_table(header, rows)


def teams(count):
    rows, dice = [], pair((4, 5, 6), (4, 5, 6))
    for name, members, together in (
        ("three, side by side", "ABC", True),
        ("three, apart", "ABC", False),
        ("one unrated", [None], False),
    ):
        by_table, by_gambler, all_named, withdrawn = [], [], 0, 0
        for chance in trials(name, count):
            throws = Table(chance).play(8, [Cheat(member, dice, (8, 8)) for member in members], together)
            alerts = watch(throws)
            for subject, delays in (("table", by_table), ("gambler", by_gambler)):
                own = [
                    sum(t.crooked for t in up_to(throws, alert))
                    for alert in alerts
                    if alert.subject == subject
                ]
                delays.append(min(own, default=math.inf))
            listed = (
                {thrower.gambler_id for thrower in alert.throwers[:3]} for alert in final(alerts, "table")
            )
            all_named += set(members) in listed
            withdrawn += any(alert.withdrawn for alert in alerts)
        rows.append((name, f"{median(by_table):.0f}", f"{median(by_gambler):.0f}", all_named, withdrawn))
        check(
            name,
            len(members) == 1
            or (
                median(by_table) < median(by_gambler)
                and all_named >= 0.9 * count
                and withdrawn <= 0.03 * count
            ),
        )
    header = [
        "a 4-5-6 pair, 8 throws a hand",
        "crooked throws to the table's alert",
        "to a gambler's",
        "all listed first",
        "any withdrawn",
    ]
    return markdown_table(header, rows)


def spells(count):
    right, excess = 0, []
    for chance in trials("spells", count):
        throws, bad, time = [], [], START
        for hours, dice in (
            (24, None),
            (4, loaded(chance.choice(ALL), 0.35, 3)),
            (236, None),
            (4, loaded(chance.choice(ALL), 0.35, 3)),
            (24, None),
        ):
            throws += machine(chance, time, hours, dice)
            bad += [(time, time + hours * HOUR)] * bool(dice)
            time += hours * HOUR
        alerts = [  # eleven days of fair throws raise a false alert now and then
            alert
            for alert in final(watch(throws))
            if any(alert.start < format_time(end) and format_time(start) < alert.end for start, end in bad)
        ]
        if len(alerts) == 2:
            right += all(
                format_time(a - 3 * HOUR) < alert.start < alert.end < format_time(b + 3 * HOUR)
                for alert, (a, b) in zip(alerts, bad, strict=True)
            )
            excess += [
                sum(
                    not a <= t.time < b
                    for t in on_video(throws[(a - START) // MINUTE - 1200 :][:2600], alert)
                )
                for alert, (a, b) in zip(alerts, bad, strict=True)
            ]
    check("spells", right >= 0.9 * count)
    return (
        f"Two 4-hour spells, ten days apart, at a machine: an alert for each, within 3 hours of it,"
        f" in {right} of {count}; a median of {median(excess):.0f} minutes outside it."
    )


def false_alerts(n_rolls):
    """A week of twenty tables, thrown again and again with new faces and new patrons."""
    chance, rng, rows = random.Random(1), np.random.default_rng(1), []
    nights = [Table(chance, f"T{n}", START + day * DAY).play(12) for n in range(20) for day in range(7)]
    week = as_events(sorted((throw for night in nights for throw in night), key=lambda throw: throw.time))
    names = np.array(list(week.gamblers))
    unrated, (_, patrons) = np.char.startswith(names, b"table:"), np.unique(names, return_inverse=True)
    ids = Ragged.concatenate([numbered("g", np.arange(5000)), week.gamblers])
    for n_dice in (2, 3):

        def weeks(n_dice=n_dice):
            for number in range(math.ceil(n_rolls / n_dice / len(week))):
                regulars = rng.integers(0, 5000, patrons.max() + 1)[patrons]
                gamblers = ids.take(np.where(unrated, 5000 + np.arange(len(week)), regulars))
                faces = Ragged(
                    rng.integers(0, 6, n_dice * len(week), np.uint8), n_dice * np.arange(len(week) + 1)
                )
                yield Events(gamblers, week.tables, faces, week.times + number * 7 * DAY)

        raised = [
            m.subject
            for found in findings(weeks(), Rules())
            for m in found
            if isinstance(m, Alert) and m.status == "raised"
        ]
        rows.append((n_dice, raised.count("gambler"), raised.count("table")))
        check(f"false alerts with {n_dice} dice", len(raised) <= n_rolls / Rules().false_alarm_rolls)
    return markdown_table(
        [f"dice a throw, in {n_rolls:,} fair rolls", "gamblers' alerts", "tables' alerts"], rows
    )


def fitting():
    chance, rules, throws = random.Random(2), Rules(), []
    others = [
        pair((4, 5, 6), (4, 5, 6)),
        pair((4, 5, 6), ALL),
        pair((1, 5, 6), (3, 4, 5)),
        pair((2, 4, 6), (2, 4, 6)),
        loaded(6, 0.3),
        loaded(1, 0.5),
    ]
    for day in range(30):
        for number in range(12):
            cheat = Cheat(f"c{number} {day // 10}", others[number % len(others)])
            throws += Table(chance, f"T{number}", START + day * DAY).play(8, [cheat])
    month = as_events(sorted(throws, key=lambda throw: throw.time))
    detector, refit = Detector(rules), Refit.begin(rules.model)
    for first in range(0, len(month), 3000):
        detector.feed(month.slice(first, first + 3000))
        refit = refit.updated([detector.take_counts()])
        detector.use_model(refit.model, 2)
    fitted = fit_visits(gather_visits(iter([month]), rules.visit_gap_ms), rules.model).model
    fair, rows = events(np.random.default_rng(2).integers(0, 6, 3_000_000)), []
    for name, model in (("the default", rules.model), ("`fit`", fitted), ("the refit", refit.model)):
        found = len(segments(run(Detector(Rules(model)), fair), "closed"))
        rows.append((name, f"{model.transition[0][1]:.3f}", f"{model.transition[1][0]:.3f}", found))
        check(name, found <= 1.5 * rows[0][-1])
    return markdown_table(
        ["after a month with cheats of other dice", "in", "out", "segments in 3,000,000 fair rolls"], rows
    )


def main():
    quick = rounds_from_arguments(__doc__) == 1
    count = 30 if quick else 100
    for section in (faulty_tables, lone_cheats, teams, spells):
        print(section(count), end="\n\n", flush=True)
    print(fitting(), end="\n\n", flush=True)
    print(false_alerts(20_000_000 if quick else 200_000_000))
    if missed and not quick:  # a quick run is too small to judge by
        sys.exit(f"Missed: {'; '.join(dict.fromkeys(missed))}")


if __name__ == "__main__":
    main()
