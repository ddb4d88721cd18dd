import random
from collections import namedtuple

import pytest

from dicewatch.events.activity import FeedFault
from dicewatch.events.screening.rejections import RejectionWatch
from dicewatch.events.screening.screen import FeedScreen
from tests.screening.feeds import DAY, START, as_totals, floor, from_zero, verdicts

Cause = namedtuple("Cause", "code reason")


def with_die(sides, first=1):
    chance = random.Random(sides)
    return lambda events, table: [
        e | {"faces": [first + chance.randrange(sides)]} if e["table_id"] == table else e for e in events
    ]


def faults(screen):
    return {table.table_id: table.faults for table in screen.tables.activity() if table.faults}


@pytest.mark.parametrize(
    ("fault", "dice", "advice"),
    [
        (as_totals, 2, "DICEWATCH_MODEL=2d6-total"),
        (as_totals, 3, "DICEWATCH_MODEL=3d6-total"),
        (from_zero, 2, "first_face = 0"),
        (with_die(20), 1, "DICEWATCH_MODEL=d20"),
        (with_die(10, first=0), 1, "from 0 to 9"),
        (with_die(100), 1, "a model file"),
        (
            lambda events, _: [
                e | {"faces": [0]} if e["table_id"] == "T1" and e["seq"] % 3 else e for e in events
            ],
            2,
            "as void",
        ),
    ],
)
def test_only_the_misnumbered_table_is_marked_and_with_its_cure(fault, dice, advice):
    screen = FeedScreen(10)
    found = verdicts(fault(floor(400, 2, dice=dice), "T1"), screen=screen)
    assert set(found[::2]) == {"c"}
    assert found[1::2].count("c") < 20
    ((table, (shown,)),) = faults(screen).items()
    assert (table, shown.kind, shown.excusing, screen.tables.faulty()) == ("T1", "numbering", True, 1)
    assert advice in shown.text
    assert screen.tables.take_notices() == [("T1", shown)]


@pytest.mark.parametrize("number", [0, 7])
@pytest.mark.parametrize("faces", [(1, 2, 3, 4, 5, 6), (2, 3, 4, 5)], ids=["fair", "no one and no six"])
def test_mis_keyed_numbers_mark_nothing(number, faces):
    chance, screen = random.Random(1), FeedScreen(10)
    events = [event | {"faces": chance.choices(faces, k=2)} for event in floor(3000, 1)]
    for row in (0, *range(5, 3000, 100)):
        events[row]["faces"] = [3, number]
    assert "e" not in verdicts(events + events[:6] * 3, screen=screen)
    assert not faults(screen)


def test_a_mended_feed_counts_again_within_an_hour_and_its_mark_goes():
    events, screen = floor(600, 1), FeedScreen(10)
    verdicts(from_zero(events[:300], "T0"), screen=screen)
    assert faults(screen)
    assert set(verdicts(events[300:], screen=screen)[50:]) == {"c"}
    assert [table.faults for table in screen.tables.activity()] == [[]]
    assert screen.tables.faulty() == 0


def test_a_passing_fault_is_shown_for_a_day():
    events, screen = [event | {"seq": -(2**63)} for event in floor(50, 1)], FeedScreen(10)
    verdicts(events * 2, screen=screen)
    (fault,) = faults(screen)["T0"]
    assert fault == FeedFault("replay", 50, fault.text, excusing=False)
    verdicts(floor(1, 1, start=START + 2 * DAY), screen=screen)
    assert not faults(screen)


def test_one_table_whose_every_event_is_rejected_is_noticed_within_a_minute():
    watch, missing = RejectionWatch(), Cause("missing_field", "gambler_id: is missing")
    watch.note(100, [], 0)
    watch.note(0, [missing], 10_000)
    assert not watch.current(45_000)
    watch.note(0, [missing], 46_000)
    assert watch.current(47_000).since == 10_000
    watch.note(0, [missing] * 500 + [Cause("bad_id", "gambler_id: 'Ann Lee' is odd")] * 9, 50_000)
    found = watch.current(50_000)
    assert (found.events, found.code, found.reason) == (511, *missing)
    watch.note(4, [], 60_000)
    assert not watch.current(60_000)


def test_a_feed_that_is_half_readable_is_not_all_rejected():
    watch = RejectionWatch()
    for second in range(0, 3600, 36):
        watch.note(second // 36 % 2, [Cause("bad_face", "face: 7")] * (1 - second // 36 % 2), second * 1000)
        assert not watch.current(second * 1000 + 35_000)
