from zoneinfo import ZoneInfo

import pytest

from dicewatch.events.messages import Suspected, Thrower
from dicewatch.printable import printable
from dicewatch.wording import alert_words, local_time, video
from tests.support.samples import alert


def test_a_tables_alert_names_the_table_and_its_throwers():
    words = alert_words(alert("table:T7", subject="table", throwers=[Thrower("ann", 1200), Thrower(None, 1)]))
    assert (words.title, words.throwers) == ("Table T7", ["ann (1,200 rolls)", "unrated (1 roll)"])


def test_a_stored_alert_on_unrated_players_is_the_tables():
    assert alert_words(alert("table:T5")).title == "Table T5"


def test_only_a_withdrawal_clears_the_gambler():
    ended, withdrawn = (alert_words(alert(status="ended", withdrawn=by)) for by in (None, "abc"))
    assert (ended.state, withdrawn.state) == ("ended", "withdrawn")
    assert "does not clear" in ended.state_note
    assert "abc" in withdrawn.state_note


@pytest.mark.parametrize(
    ("suspected", "text"),
    [
        (Suspected("missing", [1, 2, 3]), "missing 1,2,3"),
        (Suspected("pair", [], [[1, 3, 5], [2, 4, 6]]), "pair 1-3-5 and 2-4-6"),
        (Suspected("pair", [], [[6], [1, 2, 3, 4, 5, 6]]), "pair 6 and a fair die"),
        (Suspected("missing", [1, 2, 3], [[4, 5, 6], [4, 5, 6]]), "missing 1,2,3"),
        (Suspected("doubles", []), "doubles"),
    ],
)
def test_each_kind_has_a_short_form(suspected, text):
    assert alert_words(alert(suspected=suspected)).suspicion == text


def test_the_video_says_when_it_is_not_whole():
    assert len(video(alert())) == 1
    assert video(alert(spans_left_out=3))[1].startswith("3 more spans")


def test_the_hour_that_comes_twice_is_told_apart():
    times = [local_time(f"2026-11-01T0{hour}:30:00.900Z", ZoneInfo("America/Los_Angeles")) for hour in (8, 9)]
    assert times == ["2026-11-01 01:30:00 PDT", "2026-11-01 01:30:00 PST"]


def test_spaces_stay_as_typed_and_what_hides_is_spelt_out():
    assert printable("a\u3000b\xa0c\u202f") == "a\u3000b\xa0c\u202f"
    assert printable("\u200b\u202e\u2028\x1b") == r"\u200b\u202e\u2028\x1b"
