import base64
import json
from collections import defaultdict
from itertools import groupby

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

from tests.support.daemon import wait_for
from tests.support.kafka import free_port
from tests.support.waves import OPENING, Waves, assert_outputs_become, unfinished


def hmmlearn_segments(events):
    hmm = CategoricalHMM(2, n_features=6)
    hmm.startprob_, hmm.transmat_ = np.array([0.95, 0.05]), np.array([[0.95, 0.05], [0.05, 0.95]])
    hmm.emissionprob_ = np.array([[1 / 6] * 6, [0.1] * 5 + [0.5]])
    faces, segments = defaultdict(list), []
    for event in events:
        faces[event["gambler_id"]].append([event["face"] - 1])
    for gambler, rolls in faces.items():
        for state, run in groupby(enumerate(hmm.predict(rolls)), key=lambda pair: pair[1]):
            indexes = [index for index, _ in run]
            segments += [(gambler, indexes[0], indexes[-1])] * int(state)
    return sorted(segments)


def test_segments_equal_hmmlearn_over_every_codec_and_a_kill(deployment):
    floor, events = Waves(), []
    for codec in ("none", "gzip", "snappy"):
        events += (backlog := floor.waves(15))
        deployment.send(backlog, codec)
    daemon = deployment.start(lag=512)
    wait_for(lambda: daemon.metric("dicewatch_segments_total"), "a segment")
    daemon.kill()
    for codec in ("lz4", "zstd"):
        events += (backlog := floor.waves(15))
        deployment.send(backlog, codec)
    deployment.send(floor.closing())
    daemon = deployment.start(lag=512)

    assert_outputs_become(deployment, deployment.scan(events, lag=512))
    closed = [m for m in deployment.messages("segments") if m["status"] == "closed"]
    assert sorted((m["gambler_id"], m["first_roll"], m["last_roll"]) for m in closed) == hmmlearn_segments(
        events
    )
    assert daemon.metric("dicewatch_late_rolls_total") == 0
    daemon.stop()
    assert all({"time", "level", "event"} <= json.loads(line).keys() for line in daemon.log().splitlines())


def test_a_gambler_who_walks_away_gets_everything_closed_by_the_clock(deployment):
    daemon = deployment.start(visit_gap=1)
    deployment.send([("T1", json.dumps({"table_id": "T1", "gambler_id": "名", "faces": [6] * 40}))])
    wait_for(
        lambda: [m["status"] for m in deployment.messages("alerts")][-1:] == ["ended"], "the alert's end"
    )

    opened, closed = deployment.records("segments")
    assert (
        json.loads(closed.value()).items() >= {"status": "closed", "first_roll": 0, "last_roll": 39}.items()
    )
    assert opened.key() == "名".encode()
    assert dict(closed.headers())["ce_type"] == b"dicewatch.segment.closed"
    assert dict(closed.headers())["ce_source"] == f"/dicewatch/{deployment.app_id}".encode()
    assert dict(closed.headers())["ce_id"] != dict(opened.headers())["ce_id"]
    counted = {name: daemon.metric(f"dicewatch_{name}_total") for name in ("rolls", "segments", "alerts")}
    assert counted == {"rolls": 40, "segments": 1, "alerts": 1}
    assert daemon.metric("dicewatch_active_gamblers") == 0
    assert daemon.metric("dicewatch_transition_probability", **{"from": "fair", "to": "loaded"}) == 0.05
    assert daemon.get("/healthz")[0] == 200


def test_bad_events_resends_and_voids_stop_nothing_and_count_once(deployment):
    good = {"table_id": "T1", "gambler_id": "g", "face": 2, "ts": OPENING, "seq": 1}
    bad_element = json.dumps(good | {"face": 9})
    deployment.create(partitions=1)
    first = [
        (None, json.dumps(good)),
        ("T1", None),
        ("T1", b"\xff{"),
        ("T1", f"[{json.dumps(good | {'seq': 2})}, {bad_element}, {json.dumps(good | {'seq': 3})}]"),
        ("T1", b"\0" * 950_000),
        good,
        good | {"seq": 4, "void": True},
    ]
    deployment.send(first)
    daemon = deployment.start()
    wait_for(lambda: daemon.metric("dicewatch_rolls_total") == 3, "the good rolls")
    assert daemon.metric("dicewatch_rejected_total", reason="not_json") == 2
    assert daemon.metric("dicewatch_resent_events_total") == daemon.metric("dicewatch_void_events_total") == 1
    daemon.stop()

    counter_restarted, late = good | {"ts": OPENING + 5}, good | {"ts": OPENING - 5, "seq": 9}
    daemon = deployment.start()
    deployment.send([good, counter_restarted])
    wait_for(lambda: daemon.metric("dicewatch_rolls_total") == 1, "the new roll")
    deployment.send([late])
    wait_for(lambda: daemon.metric("dicewatch_late_rolls_total") == 1, "the late roll")
    assert daemon.metric("dicewatch_rolls_total") == 2

    rejected = deployment.messages("rejected")
    places = [(m["topic"], m["partition"], m["offset"], m["index"], m["code"]) for m in rejected]
    faults = [(1, None, "empty"), (2, None, "not_json"), (3, 1, "bad_face"), (4, None, "not_json")]
    assert places == [(deployment.rolls_topic, 0, *fault) for fault in faults]
    assert base64.b64decode(rejected[1]["value_base64"]) == b"\xff{"
    assert (rejected[2]["value"], rejected[2]["reason"][:7]) == (bad_element, "face: 9")
    assert (rejected[3]["truncated"], rejected[3]["size"]) == (True, 950_000)


def test_a_flood_of_new_ids_is_refused_and_known_gamblers_go_on(deployment):
    def roll(table, gambler, face=1):
        return {"table_id": table, "gambler_id": gambler, "face": face}

    daemon = deployment.start(max_tables=10, max_gamblers=20, shards=1)
    deployment.send([roll("T", "regular")])
    wait_for(lambda: daemon.metric("dicewatch_rolls_total") == 1)
    deployment.send(
        [roll(f"T{n}", "regular") for n in range(8000)] + [roll("T", f"g{n}") for n in range(8000)]
    )
    deployment.send([roll("T", "regular", 6)] * 60)
    wait_for(
        lambda: daemon.metric("dicewatch_rolls_total") == 1 + 9 + 19 + 60 and deployment.messages("alerts")
    )
    wait_for(lambda: daemon.metric("dicewatch_rejected_total") == 7991 + 7981)
    assert daemon.metric("dicewatch_rejected_total", reason="too_many_tables") == 7991
    assert len(deployment.messages("rejected")) == 7991 + 7981


def test_refit_moves_the_model_and_a_pin_holds_it(deployment):
    floor = Waves(gamblers=100, swappers=1)
    model = deployment.folder / "model.toml"
    model.write_text(
        'states = ["fair", "loaded"]\nstart = [0.95, 0.05]\ntransition = [[0.98, 0.02], [0.1, 0.9]]\n'
        'emission = [["1/6", "1/6", "1/6", "1/6", "1/6", "1/6"], [0.1, 0.1, 0.1, 0.1, 0.1, 0.5]]\n'
    )
    deployment.settings |= {"refit_interval": 0.1, "model": model}
    deployment.create()
    daemons = [deployment.start().ready(), deployment.start().ready()]

    def swap_in(daemon):
        return daemon.metric("dicewatch_transition_probability", **{"from": "fair", "to": "loaded"})

    def play(until):
        wait_for(lambda: deployment.send(floor.wave(50)) or until(), "the model")

    play(until=lambda: all(0.04 < swap_in(daemon) < 0.06 for daemon in daemons))
    assert "pinned" in deployment.command("model", "pin", "1").stdout
    refits = sum(daemon.metric("dicewatch_refits_total") for daemon in daemons)
    play(until=lambda: sum(daemon.metric("dicewatch_refits_total") for daemon in daemons) > refits + 3)
    assert [swap_in(daemon) for daemon in daemons] == [0.02, 0.02]
    assert deployment.command("model", "show").stdout.startswith("# version 1, pinned")
    assert "no model 9999" in deployment.command("model", "pin", "9999").stderr

    assert "unpinned" in deployment.command("model", "unpin").stdout
    daemons[0].kill()
    play(until=lambda: swap_in(daemons[1]) > 0.04)
    deployment.send(floor.closing())
    wait_for(lambda: not unfinished(deployment.messages("segments", "alerts")), "every segment's end")
    history = [
        json.loads(line) for line in deployment.command("model", "history", "--json").stdout.splitlines()
    ]
    versions = [entry["version"] for entry in history if entry["status"] != "pinned"]
    assert versions == list(range(1, len(versions) + 1))
    assert {1} < {segment["model_version"] for segment in deployment.messages("segments")} <= set(versions)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"lag": "many"}, "DICEWATCH_LAG"),
        ({"timezone": "Mars/Olympus"}, "DICEWATCH_TIMEZONE"),
        ({"model": "nowhere.toml"}, "nowhere.toml"),
        ({"bootstrap_servers": f"127.0.0.1:{free_port()}"}, "connection refused"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_start_is_one_line(deployment, settings, named):
    result = deployment.command("run", http_port=0, **settings)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert named in line


def test_a_topic_that_could_drop_state_is_refused(deployment):
    deployment.create("routed", config={"retention.ms": "60000"})
    result = deployment.command("run", http_port=0)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "routed has retention.ms=60000" in result.stderr
