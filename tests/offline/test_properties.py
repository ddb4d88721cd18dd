"""No file crashes a reader, and every format judges an event as the daemon does."""

import csv
import io
import json
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Ragged
from dicewatch.events.dialect import Dialect
from dicewatch.events.reader import EventReader
from dicewatch.offline.formats.parsed import ReadOptions
from dicewatch.offline.formats.reading import read_batches
from dicewatch.offline.formats.source import open_source
from tests.support.roll_files import NOON, rows_of, write_workbook

seeded = settings(derandomize=True, max_examples=120, deadline=None, suppress_health_check=list(HealthCheck))
DIALECT = Dialect(unrated_ids=frozenset({"0"}))
PLAIN = {"table_id": "T", "gambler_id": "g", "faces": [3, 4], "ts": str(NOON), "seq": 1, "void": False}


def batches_of(path, content):
    path.write_bytes(content)
    with open_source(str(path)) as source:
        return list(read_batches(source, ReadOptions(DIALECT)))


def as_csv(events):
    text = io.StringIO()
    csv.writer(text).writerows([PLAIN, *(map(event.get, PLAIN) for event in events)])
    return text.getvalue().encode()


def as_parquet(table):
    file = io.BytesIO()
    pyarrow.parquet.write_table(table, file, compression="none")
    return file.getvalue()


FORMATS = {
    "csv": as_csv,
    "parquet": lambda events: as_parquet(pa.Table.from_pylist(events)),
    "lines": lambda events: "\n".join(map(json.dumps, events)).encode(),
    "array": lambda events: json.dumps(events, indent=1).encode(),
    "wrapped": lambda events: json.dumps({"rolls": events}).encode(),
}
times = [f"{NOON}{more}" for more in ("", "123", "123456", "1234567", ".5")]
times += ["2027-01-02T12:00:00.5+01:00", "2027-01-02 12:00", "2027-02-30T00:00Z", "soon", "-5"]
events = st.fixed_dictionaries(
    {
        "table_id": st.sampled_from(["T", 'é,"', "x" * 257]),
        "gambler_id": st.sampled_from(["g", "007", "0", None, "a\nb", "x" * 257]),
        "faces": st.lists(st.integers(1, 6) | st.sampled_from([0, 7, 300]), max_size=3) | st.just([1] * 101),
        "ts": st.sampled_from(times),
        "seq": st.sampled_from([None, 0, -4, 2**63 - 1]),
        "void": st.sampled_from([None, False, False, True]),
    }
)


def verdicts(parts, codes):
    found = [(rows_of(part.events), part.events.seqs.tolist(), rows_of(part.strays)) for part in parts]
    return [[item for part in found for item in part[column]] for column in range(3)], codes


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
@seeded
@given(st.lists(events, max_size=5))
def test_every_format_judges_as_the_daemon_does(path, write, some):
    some = [PLAIN, *some]
    daemon = EventReader(DIALECT).read(Ragged.of_texts(list(map(json.dumps, some))), np.zeros(len(some), int))
    batches = batches_of(path, write(some))
    codes = [bad.code for batch in batches for bad in batch.bad_rows]
    assert verdicts(batches, codes) == verdicts([daemon], [fault.code for fault in daemon.faults])


SAMPLES = {name: write([PLAIN] * 3) for name, write in FORMATS.items()} | {
    "digits": b"# a run\n3152 66\n12 4\n",
    "sheet": b'Date;Time;Player;Die 1;Die 2\n23/04/2027;4:05 PM;"a";1;2\n23.4.27;160500;1.0;1E+00;\n',
}
noise = st.binary(max_size=3) | st.lists(
    st.sampled_from([bytes([c]) for c in b'\n\r"\\,;[]{}#09 -.E']), max_size=4
).map(b"".join)
damages = st.lists(
    st.tuples(st.floats(0, 1), noise, st.sampled_from([0, 0, 1, 5, 10**6])), min_size=1, max_size=3
)


@pytest.mark.parametrize("name", [*SAMPLES, "workbook"])
@seeded
@given(damages)
def test_a_damaged_file_is_read_or_refused(path, name, changes):
    if not (content := SAMPLES.get(name)):
        write_workbook(path, {"Rolls": [["gambler", "face"], ["a", 1]]})
        content = path.read_bytes()
    for share, new, lost in changes:
        at = int(share * len(content))
        content = content[:at] + new + content[at + (lost or len(new) * (name in ("parquet", "workbook"))) :]
    with suppress(DicewatchError):
        assert all((batch.events.faces.data < 6).all() for batch in batches_of(path, content))


ODD_COLUMNS = [
    pa.array([1, None], kind)
    for kind in (
        pa.uint64(),
        pa.float32(),
        pa.date32(),
        pa.time32("s"),
        pa.duration("s"),
        pa.decimal128(9, 2),
    )
] + [
    pa.array([2**62, -(2**62)], pa.timestamp("ms")),
    pa.array([2**31 - 1, 0], pa.date32()),
    pa.array([2**64 - 1, 1], pa.uint64()),
    pa.array([float("inf"), 1e300]),
    pa.array(np.array([1, 2], np.float16)),
    pa.array([True, None]),
    pa.array([b"\xff", b""]),
    pa.array([[b"\xff"], []]),
    pa.array([[1.5, None], None]),
    pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)),
    pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
    pa.array([b"x" * 16, None], pa.uuid()),
    pa.nulls(2),
]


@pytest.mark.parametrize("field", [*PLAIN, "face"])
def test_a_parquet_column_of_any_type_is_read_or_refused(path, field):
    for column in ODD_COLUMNS:
        table = pa.table({name: [value] * 2 for name, value in PLAIN.items()} | {field: column})
        with suppress(DicewatchError):
            (batch,) = batches_of(path, as_parquet(table))
            assert len(batch.events) + len(batch.bad_rows) == 2
