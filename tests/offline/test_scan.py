import io
import json
import random

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

from dicewatch.detection.model import DEFAULT_MODEL
from dicewatch.detection.rules import Rules
from dicewatch.events.columns import Events
from dicewatch.events.fields import Dialect
from dicewatch.events.messages import encode
from dicewatch.offline.opening import open_rolls
from dicewatch.offline.scan import findings, scan
from tests.support.roll_files import HEADER, NOON, dicewatch, floor_csv, swappers_faces

SIXES = "123451234" + "6" * 30 + "12345" * 4


def scanned(path, rules):
    messages = io.BytesIO()
    with open_rolls(str(path), Dialect()) as file:
        scan(file, rules, messages)
    return messages.getvalue().splitlines()


def by_gambler(messages):
    return sorted(
        messages, key=lambda message: (json.loads(message)["gambler_id"], json.loads(message)["type"])
    )


def test_closed_segments_are_hmmlearns(path):
    faces = swappers_faces(1, 20, 600, 10)
    path.write_text(floor_csv(faces))
    hmm = CategoricalHMM(2)
    hmm.startprob_, hmm.transmat_ = np.array(DEFAULT_MODEL.start), np.array(DEFAULT_MODEL.transition)
    hmm.emissionprob_ = np.array(DEFAULT_MODEL.emission)
    expected = set()
    for gambler, rolls in enumerate(faces):
        edges = np.flatnonzero(np.diff(hmm.predict(rolls[:, None] - 1), prepend=0, append=0))
        expected |= {(f"g{gambler}", first, stop - 1) for first, stop in edges.reshape(-1, 2).tolist()}
    closed = [item for item in map(json.loads, scanned(path, Rules(lag=600))) if item["status"] == "closed"]
    assert len(expected) > 30
    assert sorted((item["gambler_id"], item["first_roll"], item["last_roll"]) for item in closed) == sorted(
        expected
    )


@pytest.mark.parametrize("shuffled", [False, True])
def test_batches_ticks_and_sorting_change_no_message(path, monkeypatch, shuffled):
    for name, value in {
        "formats.source.CHUNK_BYTES": 3000,
        "ordering.HELD_ROWS": 20,
        "ordering.BLOCK_ROWS": 30,
    }.items():
        monkeypatch.setattr(f"dicewatch.offline.{name}", value)
    monkeypatch.setattr("dicewatch.events.order._FEWEST_TO_GROUP", 8)
    rules, chance = Rules(visit_gap_ms=50, evidence_ms=300), random.Random(2)
    rows = []
    for gambler, faces in enumerate(swappers_faces(2, 12, 1500, 8).tolist()):
        pauses = chance.choices([1, 49, 50, 51, 300, 301], [600, 2, 2, 2, 1, 1], k=len(faces))
        times = (NOON + np.cumsum(pauses)).tolist()
        rows += [
            (f"g{gambler}", f"T{time % 3}", [face - 1], time) for face, time in zip(faces, times, strict=True)
        ]
    rows.sort(key=lambda row: (row[3], row[1]))
    if shuffled:
        late = rows[9000:]
        chance.shuffle(late)
        rows[9000:] = late
    path.write_text("\n".join([HEADER, *(f"{table},{who},{face + 1},{t}" for who, table, [face], t in rows)]))
    ordered = Events.of_rows(sorted(rows, key=lambda row: (row[3], row[1])))
    expected = [encode(message) for found in findings(iter([ordered]), rules) for message in found]
    assert sum(b'"ended"' in message for message in expected) > 5
    assert by_gambler(scanned(path, rules)) == by_gambler(expected)


def test_a_small_file_gives_the_same_messages_without_loading_numba(path):
    path.write_text(floor_csv(swappers_faces(3, 2, 400, 2)))
    done = dicewatch("scan", path, "--json", flags=["-X", "importtime", "-W", "error"])
    assert done.returncode == 0
    assert done.stdout.encode().splitlines() == scanned(path, Rules()) != []
    assert "pyarrow" in done.stderr
    assert "numba" not in done.stderr


def test_digits_on_standard_input_give_a_table():
    done = dicewatch("scan", "-", stdin=SIXES)
    assert done.returncode == 0
    assert "weighted 6" in done.stdout
    assert " 9-38 " in done.stdout
    assert "59 rolls: 1 alert, 1 segment." in done.stdout
    assert "no times given" in done.stderr


def test_a_bad_row_fails_the_command_and_ids_stay_text(path):
    rows = [f"T\x1b[2J,evil\u202e\x07,{face},{NOON}" for face in SIXES]
    path.write_text("\n".join([HEADER, "T,a,\x1b[1m,1", *rows]), encoding="utf-8")
    done = dicewatch("scan", path)
    assert done.returncode == 1
    assert "line 2: face: " in done.stderr
    assert r"evil\u202e\x07" in done.stdout
    assert "Left out: 1 bad row." in done.stdout
    assert (done.stdout + done.stderr).replace("\n", "").isprintable()


def test_settings_come_from_flags_and_the_environment(path):
    path.write_text("who,face,ts\n" + "".join(f"a,6,2027-01-02 13:{minute:02}\n" for minute in range(30)))
    variables = {"DICEWATCH_FIELDS": '{"gambler_id": "who"}', "DICEWATCH_TIMEZONE": "Europe/Berlin"}
    first = json.loads(dicewatch("scan", path, "--json", **variables).stdout.splitlines()[0])
    assert first["visit_start"] == "2027-01-02T12:00:00.000Z"
    assert "0 segments" in dicewatch("scan", path, "--visit-gap", "59", **variables).stdout


def test_a_missing_file_gets_one_line(path):
    done = dicewatch("scan", path)
    assert (done.returncode, done.stderr) == (1, f"dicewatch: {path}: No such file or directory\n")
