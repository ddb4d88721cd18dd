import csv
import json
import os
import signal
import subprocess
import sys
import time
import uuid
from datetime import datetime

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from dicewatch.simulation.floor import Floor
from tests.support.daemon import wait_for
from tests.support.kafka import HOST, TiedProcess, free_port

COMMAND = [sys.executable, "-m", "dicewatch", "simulate"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("DICEWATCH_")}


@pytest.fixture
def simulate(tmp_path):
    def run(*words):
        command = [*COMMAND, *map(str, words)]
        return subprocess.run(
            command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, timeout=90
        )

    return run


@pytest.fixture
def topic(kafka):
    name = f"rolls-{uuid.uuid4().hex}"
    admin = AdminClient({"bootstrap.servers": kafka.bootstrap})
    admin.create_topics([NewTopic(name, 3)])[name].result()
    return name


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def read_topic(kafka, topic):
    consumer = Consumer(
        {"bootstrap.servers": kafka.bootstrap, "group.id": topic, "enable.partition.eof": True}
    )
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in range(3)])
    messages, ended = [], set()
    while len(ended) < 3:
        message = consumer.poll(30)
        if message.error():
            assert message.error().code() == KafkaError._PARTITION_EOF
            ended.add(message.partition())
        else:
            messages.append(message)
    consumer.close()
    return messages


def test_the_default_floor_is_the_librarys(simulate):
    printed = simulate("--out", "-", "--seconds", 100).stdout
    assert printed.encode().splitlines() == Floor().throw(10_000).payloads()


@pytest.mark.parametrize("dice", [1, 2])
def test_csv_and_json_lines_hold_the_same_throws(simulate, tmp_path, dice):
    for name in ("rolls.csv", "rolls.jsonl"):
        assert simulate("--out", name, "--rolls", 100_010, "--dice", dice).returncode == 0
    events = json_lines((tmp_path / "rolls.jsonl").read_text())
    as_text = [
        {name: " ".join(map(str, value)) if name == "faces" else str(value) for name, value in event.items()}
        for event in events
    ]
    assert list(csv.DictReader((tmp_path / "rolls.csv").read_text().splitlines())) == as_text
    assert len(events) == 100_010 // dice


def test_the_truth_file_points_at_the_crooked_rolls(simulate, tmp_path):
    events = json_lines(
        simulate("--out", "-", "--rolls", 20_000, "--kind", "mis-spot", "--truth", "t").stdout
    )
    stretches = json_lines((tmp_path / "t").read_text())
    assert len(stretches) > 10
    for stretch in stretches:
        own = (event for event in events if event["gambler_id"] == stretch["gambler_id"])
        rolls = [(face, event["ts"]) for event in own for face in event["faces"]]
        faces, times = zip(*rolls[stretch["first_roll"] : stretch["last_roll"] + 1], strict=True)
        assert set(faces) <= {4, 5, 6}
        assert (times[0], times[-1], "mis-spot") == (stretch["start"], stretch["end"], stretch["kind"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--out", "rolls.xlsx"], "--format"),
        (["--out", "nowhere/rolls.csv"], "cannot write nowhere/rolls.csv"),
        (["--out", "a.jsonl", "--truth", "./a.jsonl"], "same file"),
        (["--out", "-", "--rolls", 0], "above 0"),
        (["--out", "-", "--seconds", "inf"], "finite"),
        (["--out", "-", "--gamblers", 2], "swappers should be from 0 to 2"),
        (["--out", "-", "--plot", "pair"], "--plot needs --real"),
        (["--out", "-", "--real", "--visit-rolls", 9], "--visit-rolls does not go with --real"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(simulate, tmp_path, words, cause):
    result = simulate(*words)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert cause in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_real_floors_csv_leaves_unrated_players_blank_and_its_truth_names_the_cheat(simulate, tmp_path):
    simulate("--real", "--days", 0.5, "--tables", 1, "--plot", "slide", "--out", "a.csv", "--truth", "t")
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [row["gambler_id"] for row in rows if row["table_id"] == "M1"] == [""] * 720
    spell = json_lines((tmp_path / "t").read_text())[0]
    slid = [row for row in rows if row["table_id"] == "T1"][spell["first_seq"] - 1 : spell["last_seq"]]
    assert {(row["gambler_id"], "6" in row["faces"]) for row in slid} == {(spell["gambler_id"], True)}


def test_an_unreachable_broker_gets_one_line(simulate):
    address = f"{HOST}:{free_port()}"
    result = simulate("--kafka", "--bootstrap-servers", address)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert address in result.stderr


def test_kafka_gets_the_files_throws_where_any_client_would_put_them(simulate, kafka, topic):
    result = simulate(
        "--kafka", "--rolls", 120_000, "--bootstrap-servers", kafka.bootstrap, "--rolls-topic", topic
    )
    assert result.returncode == 0, result.stderr
    messages = read_topic(kafka, topic)
    sent = Floor().throw(60_000).payloads()
    assert sorted(message.value() for message in messages) == sorted(sent)

    partitions, seqs = {}, {}
    producer = Producer({"bootstrap.servers": kafka.bootstrap, "partitioner": "murmur2"})
    for key in {message.key() for message in messages}:
        producer.produce(
            topic, b"", key, on_delivery=lambda _, m: partitions.update({m.key(): m.partition()})
        )
    producer.flush()
    for message in messages:
        event, key = json.loads(message.value()), message.key()
        seqs[key] = seqs.get(key, 0) + 1
        assert (event["table_id"], event["seq"], message.partition()) == (
            key.decode(),
            seqs[key],
            partitions[key],
        )


def test_live_throws_carry_the_wall_clock_and_none_is_sent_early(simulate, kafka, topic):
    began = time.time()
    result = simulate(
        "--live", "--seconds", 1, "--bootstrap-servers", kafka.bootstrap, "--rolls-topic", topic
    )
    assert result.returncode == 0, result.stderr
    messages = read_topic(kafka, topic)
    times = [datetime.fromisoformat(json.loads(message.value())["ts"]).timestamp() for message in messages]
    assert len(times) == 100
    assert max(times) - min(times) == pytest.approx(0.99, abs=0.002)
    for moment, message in zip(times, messages, strict=True):
        assert began < moment <= message.timestamp()[1] / 1000 + 0.002


def test_a_live_real_floor_plays_at_its_speed(simulate, kafka, topic):
    words = ["--real", "--live", "--speed", 3600, "--seconds", 3600]
    result = simulate(*words, "--bootstrap-servers", kafka.bootstrap, "--rolls-topic", topic)
    assert result.returncode == 0, result.stderr
    events = [json.loads(message.value()) for message in read_topic(kafka, topic) if message.key() == b"M1"]
    times = [datetime.fromisoformat(event["ts"]).timestamp() for event in events]
    assert len(times) == 60
    assert times[-1] - times[0] == pytest.approx(59 / 60, abs=0.002)


def test_ctrl_c_ends_a_live_floor_and_completes_its_truth(kafka, topic, tmp_path):
    truth = tmp_path / "truth.jsonl"
    words = ["--live", "--kind", "flats", "--swappers", "32", "--visit-rolls", "inf", "--truth", truth]
    words += ["--bootstrap-servers", kafka.bootstrap, "--rolls-topic", topic]
    # A test run in the background ignores Ctrl-C, and its children would too.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = TiedProcess([*COMMAND, *words], tmp_path / "log", cwd=tmp_path, env=ENVIRONMENT)
    signal.signal(signal.SIGINT, previous)
    try:
        wait_for(lambda: len(read_topic(kafka, topic)) >= 20 or process.poll() is not None, "20 throws")
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), (tmp_path / "log").read_text()) == (130, "")
    finally:
        process.end()
    assert {stretch["kind"] for stretch in json_lines(truth.read_text())} == {"flats"}
