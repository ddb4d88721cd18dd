"""Today's daemon takes over the topics that a release left behind. make_fixtures.py tells what they hold."""

from collections import defaultdict

import pytest

from tests.support.daemon import wait_for
from tests.upgrade.floor import HOUR, MISSPOTTED, PINNED_MODEL, SIXES, Floor
from tests.upgrade.topics import HERE, at_time, restore, send

FIXTURES = sorted(HERE.glob("*.json.xz"))


def lives(messages):
    by_id = defaultdict(list)
    for message in messages:
        by_id[message["id"]].append(message)
    return by_id


def still_open(messages):
    return {id_ for id_, life in lives(messages).items() if life[-1]["status"] not in ("closed", "ended")}


def alerted(messages):
    return {message["gambler_id"] for message in messages if message["type"] == "alert"}


def closed_segments(messages, gamblers):
    """Their roll numbers and face counts would show one roll lost or counted twice."""
    fields = ("gambler_id", "visit_start", "first_roll", "last_roll", "start", "end", "face_counts")
    closed = (each for each in messages if each["status"] == "closed" and each["gambler_id"] in gamblers)
    return sorted([segment[field] for field in fields] for segment in closed)


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name.removesuffix(".json.xz"))
def test_what_a_release_stored_is_taken_over(deployment, fixture):
    stored = restore(deployment, fixture)
    before, models = deployment.messages("segments", "alerts"), deployment.messages("models")
    open_before = [lives(before)[id_][-1] for id_ in still_open(before)]
    assert {("alert", "caught"), ("segment", "lucky")} <= {(m["type"], m["gambler_id"]) for m in open_before}
    assert not alerted(before) & {"nearly", "returning"}

    # Play goes on during the upgrade, and the gateways send their buffers again.
    floor = Floor(stored["now"], seed=2, seqs=stored["seqs"])
    cheats = dict.fromkeys(("caught", "nearly", "returning", "newcomer"), MISSPOTTED)
    events = floor.play(6, cheats | {"lucky": SIXES})
    send(deployment, stored["today"][-100:] + events)
    daemon = deployment.start(command=at_time(floor.now))

    def has_counted():
        assert daemon.process.poll() is None
        if daemon.metric("dicewatch_gaps"):
            assert "killed" in fixture.name, daemon.get("/healthz")
            deployment.command("gaps", "accept")
        return daemon.metric("dicewatch_rolls_total") >= 2 * len(events) and daemon.get("/healthz")[0] == 200

    wait_for(has_counted, "the rolls")
    # Six throws are too few for an alert from nothing, and enough on top of what was stored.
    wait_for(
        lambda: alerted(deployment.messages("alerts")) >= {"nearly", "returning"},
        "alerts on the stored evidence",
    )
    assert daemon.metric("dicewatch_rolls_total") == 2 * len(events)
    assert daemon.metric("dicewatch_resent_events_total") == 100
    assert daemon.metric("dicewatch_model_pinned") == daemon.metric("dicewatch_model_version") == 1
    history = deployment.command("model", "history").stdout.splitlines()
    assert [line.split()[1:4] for line in history] == [
        [str(model["version"]), model["created"], model["status"]] for model in models
    ]
    assert "accepted" in deployment.command("gaps").stdout
    daemon.stop()

    # What it took over survives its own snapshot too. Hours later, the clock ends every visit.
    deployment.start(command=at_time(floor.now + 6 * HOUR), visit_gap=20)  # a short gap is checked often
    (model := deployment.folder / "model.toml").write_text(PINNED_MODEL)
    gamblers = {event["gambler_id"] for event in stored["today"]}
    expected = closed_segments(deployment.scan(stored["today"] + events, model=model), gamblers)
    after = wait_for(
        lambda: not still_open(found := deployment.messages("segments", "alerts")) and found, "every end"
    )
    assert closed_segments(after, gamblers) == expected
    assert alerted(after) - {"lucky"} == {"yesterdays", "caught", "nearly", "returning"}
    for life in lives(after).values():
        statuses = [message["status"] for message in life if message["status"] != "updated"]
        assert statuses in (["open", "closed"], ["raised", "ended"])
        if life[0]["type"] == "alert":
            assert [alert["revision"] for alert in life] == list(range(1, len(life) + 1))
    assert len({alert["id"] for alert in after if alerted([alert]) == {"caught"}}) == 1
