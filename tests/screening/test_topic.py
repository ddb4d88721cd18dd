import json

import pytest

from tests.screening.feeds import DAY, START, floor, write_lines
from tests.support.roll_files import dicewatch


def cluster(deployment):
    """Its topics and consumer groups."""
    groups = deployment.admin.list_consumer_groups().result(60).valid
    names = {*deployment.admin.list_topics(timeout=60).topics, *(group.group_id for group in groups)}
    return {name for name in names if deployment.app_id in name}


def test_a_dry_run_says_why_events_are_not_read_and_makes_nothing(deployment):
    missing = deployment.command("scan", "--kafka")
    assert (missing.returncode, "does not exist" in missing.stderr, cluster(deployment)) == (1, True, set())

    events = [{"table_id": "T1", "patron": "ann", "faces": [2, 5], "ts": START + n} for n in range(40)]
    deployment.send([*events, ("T1", "\x1b[2J")])
    wrong = deployment.command("scan", "--kafka")
    assert wrong.returncode == 1
    assert "rejected as missing_field (40): gambler_id: is missing" in wrong.stderr
    assert 'offset 0: {"table_id": "T1", "patron": "ann"' in wrong.stderr
    assert "\x1b" not in wrong.stderr

    right = deployment.command("scan", "--kafka", "--fields", '{"gambler_id": "patron"}')
    assert '"gambler_id": "ann", "faces": [2, 5], "ts": "2026-03-01T18:00:00.000Z"' in right.stderr
    assert "80 rolls" in right.stdout
    assert cluster(deployment) == {deployment.rolls_topic}


def test_a_topic_gives_what_a_file_does_and_fit_reads_only_the_period(deployment, tmp_path):
    events = floor(300, 8) + floor(300, 8, seed=1, start=START + DAY)
    events = [e | {"faces": [6, e["faces"][1]]} if e["gambler_id"] == "T3-1" else e for e in events]
    deployment.send(events, "zstd")
    path = write_lines(tmp_path / "rolls.jsonl", events)
    from_topic, from_file = (
        sorted(deployment.command("scan", source, "--json").stdout.splitlines())
        for source in ("--kafka", path)
    )
    assert from_topic == from_file
    assert "T3-1" in {message["gambler_id"] for message in map(json.loads, from_topic) if "spans" in message}

    fitted = deployment.command("fit", "--kafka", "--from", "2026-03-02 09:00", "--timezone", "Asia/Macau")
    assert (fitted.returncode, fitted.stdout[:8]) == (0, "states =")
    assert "4,800 rolls" in fitted.stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("rolls.csv --from 2027-01-02", "--from needs --kafka"),
        ("--kafka --sheet A", "--sheet is for a file"),
        ("--kafka --to yesterday", "--to: 'yesterday' is neither"),
        ("--kafka --from 2027-01-02 --to 2027-01-02", "later than --from"),
    ],
)
def test_flags_that_do_not_fit_are_refused(words, complaint):
    result = dicewatch("scan", *words.split())
    assert (result.returncode, complaint in result.stderr) == (1, True)
