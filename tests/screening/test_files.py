import os
import random
import resource
import subprocess
import sys

import pytest

from dicewatch.errors import DicewatchError
from dicewatch.events.dialect import Dialect
from dicewatch.events.screening import fingerprints
from dicewatch.offline import ordering
from tests.screening.feeds import as_totals, floor, from_zero, without_seq, write_lines
from tests.support.roll_files import complaints, read_rows

SCAN = (sys.executable, "-m", "dicewatch", "scan")


def numbers(dice, sides, first=1, count=400):
    chance = random.Random(dice * sides)
    return [sum(first + chance.randrange(sides) for _ in range(dice)) for _ in range(count)]


@pytest.mark.parametrize(
    "write",
    [
        lambda found: "\n".join(map(str, found)),
        lambda found: "player,face\nann," + "\nann,".join(map(str, found)),
    ],
    ids=["a number a line", "csv"],
)
@pytest.mark.parametrize(
    ("found", "advice"),
    [
        (numbers(2, 6), "--model 2d6-total"),
        ([1, *numbers(2, 6), 1, 77], "--model 2d6-total"),
        (numbers(3, 6), "--model 3d6-total"),
        (numbers(1, 8), "--model d8"),
        (numbers(1, 12), "--model d12"),
        (numbers(1, 20), "--model d20"),
        ([*numbers(1, 6, first=0), 6], "first_face = 0"),
    ],
    ids=range(7),
)
def test_a_file_numbered_another_way_is_refused_in_one_line(tmp_path, capsys, write, found, advice):
    with pytest.raises(DicewatchError, match=advice):
        read_rows(tmp_path / "rolls", write(found))
    assert not complaints(capsys)


def test_a_file_is_judged_whole_and_not_by_its_first_rows(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("dicewatch.offline.formats.source.CHUNK_BYTES", 2000)
    events = floor(1000, 1)
    sent = from_zero(events[:60], "T0") + events[60:]
    zeros = sum(0 in event["faces"] for event in sent)
    assert len(read_rows(write_lines(tmp_path / "rolls", sent))) == 1000 - zeros
    assert len(complaints(capsys)) == zeros


def test_one_sound_table_keeps_a_file_from_being_refused(tmp_path):
    events = floor(200, 3)
    rows = read_rows(write_lines(tmp_path / "rolls", as_totals(as_totals(events, "T0"), "T1")))
    assert sum(row[0] == "T2" for row in rows) == 200


def test_a_file_with_no_readable_row_gives_the_commonest_reason(tmp_path):
    events = [event | {"ts": "soon"} for event in floor(9, 1)] + [floor(1, 1)[0] | {"seq": "x"}]
    with pytest.raises(DicewatchError, match=r"commonest fault \(9\) is ts: 'soon'"):
        read_rows(write_lines(tmp_path / "rolls", events[::-1]))


@pytest.mark.parametrize("form", [list, without_seq], ids=["seq", "no seq"])
def test_a_file_in_any_order_and_of_any_length_loses_no_roll(tmp_path, monkeypatch, form):
    monkeypatch.setattr(fingerprints, "GENERATION", 256)
    monkeypatch.setattr(ordering, "HELD_ROWS", 10)
    monkeypatch.setattr("dicewatch.offline.formats.source.CHUNK_BYTES", 50_000)
    events = form(floor(1500, 2))
    expected = read_rows(write_lines(tmp_path / "rolls", events))
    assert read_rows(write_lines(tmp_path / "rolls", random.Random(1).sample(events, 3000))) == expected
    assert read_rows(write_lines(tmp_path / "rolls", events * 4)) == expected


def test_a_sorted_export_of_a_day_sent_ten_times_counts_once_from_its_first_throw(tmp_path):
    events = without_seq(floor(100, 3))
    expected = read_rows(write_lines(tmp_path / "rolls", events))
    assert read_rows(write_lines(tmp_path / "rolls", [e for e in events for _ in range(10)])) == expected


def test_the_report_is_written_though_nobody_reads_the_output(tmp_path):
    (tmp_path / "rolls").write_text("6" * 60)
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*SCAN, "rolls", "--html", "out.html"], cwd=tmp_path, stdout=writing, check=False)
    os.close(writing)
    assert result.returncode == 141
    assert "</html>" in (tmp_path / "out.html").read_text()


def test_a_full_temporary_folder_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("dicewatch.offline.spill._MOST_IN_MEMORY", 100)
    monkeypatch.setattr("dicewatch.offline.formats.source.CHUNK_BYTES", 50_000)
    monkeypatch.setattr(ordering, "HELD_ROWS", 10)
    path = write_lines(tmp_path / "rolls", floor(2000, 4)[::-1])
    assert len(read_rows(path)) == 8000
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(DicewatchError, match=r"^cannot write a temporary file in .*TMPDIR"):
            read_rows(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_filter_that_skips_every_event_is_named(tmp_path):
    events = [event | {"type": "DiceThrown"} for event in floor(5, 1)]
    with pytest.raises(DicewatchError, match="skipped: 5; check --only"):
        read_rows(write_lines(tmp_path / "rolls", events), dialect=Dialect(only={"type": ["DiceTrown"]}))
