import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_kafka_event
from jsonschema import Draft7Validator, Draft202012Validator

from dicewatch.events.columns import Ragged
from dicewatch.events.fields import Dialect
from dicewatch.events.reader import EventReader
from dicewatch.feeds.schemas import OUTPUTS, documents
from tests.support.daemon import wait_for
from tests.support.kafka import CACHE
from tests.support.programs import program, unavailable

FOLDER = Path(__file__).parents[2] / "docs/schemas"
PUBLISHED = {path.name: json.loads(path.read_text()) for path in FOLDER.iterdir()}
ASYNCAPI = PUBLISHED["asyncapi.json"]
SEAT = {"table_id": "T1", "gambler_id": 7}


def test_the_published_files_are_the_generated_ones():
    assert documents() == PUBLISHED, "run: python -m dicewatch.feeds.schemas docs/schemas"


def test_the_asyncapi_document_follows_the_official_schema():
    official = CACHE / "asyncapi/node_modules/@asyncapi/specs/schemas/3.0.0-without-$id.json"
    if not official.exists():
        command = [
            program("npm"),
            "install",
            "--prefix",
            CACHE / "asyncapi",
            "--ignore-scripts",
            "--no-audit",
        ]
        if subprocess.run([*command, "@asyncapi/specs@6.11.1"], timeout=120).returncode:
            unavailable("npm could not fetch @asyncapi/specs")
    validator = Draft7Validator(json.loads(official.read_text()))
    validator.validate(ASYNCAPI)
    assert not validator.is_valid(ASYNCAPI | {"operations": {"alerts": {"action": "publish"}}})


@pytest.mark.parametrize(
    ("message", "is_good"),
    [
        (SEAT | {"face": 6, "ts": "2027-01-02T16:20:35.120Z", "seq": 1041}, True),
        (SEAT | {"faces": [3, "4", 6.0], "face": None, "ts": 1798906841000, "other": {}}, True),
        ([SEAT | {"void": True}, SEAT | {"gambler_id": None, "face": "6"}], True),
        (SEAT, False),
        (SEAT | {"void": False}, False),
        (SEAT | {"face": 0}, False),
        (SEAT | {"face": 1.5}, False),
        (SEAT | {"faces": []}, False),
        (SEAT | {"faces": [1] * 101}, False),
        (SEAT | {"face": 1, "table_id": ""}, False),
        (SEAT | {"face": 1, "gambler_id": "g" * 257}, False),
        ({"table_id": "T1", "face": 1}, False),
    ],
)
def test_the_rolls_schema_agrees_with_the_reader(message, is_good):
    reading = EventReader(Dialect()).read(Ragged.of_texts([json.dumps(message)]), np.zeros(1, int))
    assert (not reading.faults) == is_good
    assert Draft202012Validator(PUBLISHED["rolls.schema.json"]).is_valid(message) == is_good


def test_what_the_daemon_writes_fits_the_schemas_and_is_cloudevents(deployment):
    deployment.send([SEAT | {"face": 9}, *[SEAT | {"faces": [6, 6]}] * 200])
    deployment.start(visit_gap=2).ready()
    wait_for(lambda: any(alert["status"] == "ended" for alert in deployment.messages("alerts")))

    types = set()
    for topic in OUTPUTS:
        [(name, described)] = ASYNCAPI["channels"][topic]["messages"].items()
        for record in deployment.records(topic):
            value, headers = json.loads(record.value()), dict(record.headers())
            schema = PUBLISHED[f"{name}.schema.json"]
            Draft202012Validator(schema).validate(value)
            assert value.keys() == schema["$defs"][OUTPUTS[topic].__name__]["properties"].keys()
            Draft7Validator(described["payload"] | {"components": ASYNCAPI["components"]}).validate(value)
            Draft7Validator(described["headers"]).validate(
                {key: text.decode() for key, text in headers.items()}
            )
            event = from_kafka_event(KafkaMessage(headers, record.key(), record.value()))
            assert (event.get_source(), event.get_data()) == (f"/dicewatch/{deployment.app_id}", value)
            types.add(event.get_type().removeprefix("dicewatch."))
    assert types >= {
        "alert.raised",
        "alert.ended",
        "segment.open",
        "segment.closed",
        "rejected.final",
        "model.configured",
    }
