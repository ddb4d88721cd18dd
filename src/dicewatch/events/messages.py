"""The messages that users read. Their JSON Schemas are generated from these types."""

from datetime import datetime, timedelta
from hashlib import blake2b
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

Time = Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$")]
Matrix = list[list[float]]

_EPOCH = datetime(1970, 1, 1)


def format_time(unix_ms: int) -> str:
    return (_EPOCH + timedelta(milliseconds=int(unix_ms))).isoformat(timespec="milliseconds") + "Z"


class Segment(Struct, tag="segment", frozen=True):
    """A longest run of rolls that the Viterbi path gives to one loaded state. Fair dice yield some."""

    id: str
    status: Literal["open", "closed"]
    gambler_id: str
    table_ids: list[str]
    state: str
    visit_start: Time
    first_roll: int
    last_roll: int
    start: Time
    end: Time
    rolls: int
    face_counts: list[int]
    log_likelihood_ratio: float
    model_version: int


class Span(Struct, frozen=True):
    """Throws at one table, with no long pause among them: the video to pull."""

    table_id: str
    start: Time
    end: Time


class Suspected(Struct, frozen=True):
    """The bias that fits best. Kinds may be added."""

    kind: str
    faces: list[int]
    dice: list[list[int]] | None = None
    """For a `pair`, the faces that each of the two shows."""


class Thrower(Struct, frozen=True):
    """Somebody who threw at a table that is in doubt. An unrated player has no id."""

    gambler_id: str | None
    rolls: int


class Alert(Struct, tag="alert", frozen=True):
    """A gambler's or a table's evidence passed the threshold. An id's highest revision is its current state."""

    id: str
    revision: int
    status: Literal["raised", "updated", "ended"]
    gambler_id: str
    visit_start: Time
    previous_alert_id: str | None
    raised_at: Time
    raised_at_roll: int
    start: Time
    end: Time
    table_ids: list[str]
    face_counts: list[int]
    expected_counts: list[float]
    spans: list[Span]
    evidence: float
    threshold: float
    carried_evidence: float
    suspected: Suspected
    recent_faces: list[int]
    summary: str
    subject: Literal["gambler", "table"] = "gambler"
    throwers: list[Thrower] = []
    withdrawn: str | None = None
    """The id of the table's alert that explains this one."""
    spans_left_out: int = 0


class Rejected(Struct, tag="rejected", frozen=True, kw_only=True):
    """An event that was not decoded, and why."""

    status: Literal["final"] = "final"
    topic: str
    partition: int
    offset: int
    index: int | None
    """Its place in the message's array, from 0."""
    code: str
    reason: str
    value: str
    """The event's bytes as text, to read; `value_base64` is exact."""
    value_base64: bytes
    size: int
    truncated: bool


class ModelVersion(Struct, tag="model", frozen=True, kw_only=True):
    """One numbered model."""

    status: Literal["configured", "refitted", "pinned", "unpinned"]
    version: int
    created: Time
    states: list[str]
    start: list[float]
    transition: Matrix
    emission: Matrix
    first_face: int = 1


Finding = Segment | Alert
Message = Segment | Alert | Rejected | ModelVersion

encode = msgspec.json.Encoder().encode


def cloud_event_headers(message: Message, payload: bytes, app_id: str) -> list[tuple[str, bytes]]:
    """Kafka binary mode. The id is the payload's digest, so it cannot name two payloads."""
    return [
        ("ce_specversion", b"1.0"),
        ("ce_id", blake2b(payload, digest_size=16).hexdigest().encode()),
        ("ce_type", f"dicewatch.{message.__struct_config__.tag}.{message.status}".encode()),
        ("ce_source", f"/dicewatch/{app_id}".encode()),
        ("content-type", b"application/json"),
    ]
