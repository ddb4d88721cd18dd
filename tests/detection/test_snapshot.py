"""After raising the format or the detector's version: `python -m tests.detection.test_snapshot`."""

import struct
import zlib
from pathlib import Path

import cramjam
import msgspec
import numpy as np
import pytest

from dicewatch.detection.detector import DETECTOR_VERSION, Detector
from dicewatch.detection.rules import Rules
from dicewatch.detection.snapshot.chunks import FORMAT_VERSION
from dicewatch.errors import DicewatchError
from dicewatch.events.messages import Finding
from tests.detection.dice import START, alerts, busy_floor, events, run, segments
from tests.detection.plain_python import in_plain_python

FIXTURE = Path(__file__).with_name(f"snapshot-format{FORMAT_VERSION}-detector{DETECTOR_VERSION}.msgpack")
FIXTURES = sorted(Path(__file__).parent.glob("snapshot-format*.msgpack"))
FLOOR = busy_floor(5, 900)
BEFORE, AFTER = FLOOR.slice(0, 600), FLOOR.slice(600, 900)


class Fixture(msgspec.Struct):
    chunks: list[bytes]
    findings: list[Finding]


def midway():
    """With an absent gambler, a vacant slot, and open segments and alerts."""
    detector = Detector(Rules(lag=20, visit_gap_ms=600_000))
    detector.feed(events([5] * 30), now=0)
    detector.feed(BEFORE, now=10**6)
    detector.feed(events([5] * 30, gamblers=1), now=10**6)
    detector.advance(10**6)
    return detector


def resealed(contents):
    """Chunks with right checksums, whatever they hold."""
    checksum = 0
    for content in contents:
        frame = bytes(cramjam.zstd.compress(content, level=1)) if content else b""
        checksum = zlib.crc32(frame, checksum)
        yield b"DWSN" + struct.pack("<HI", FORMAT_VERSION, checksum) + frame


def test_the_stored_fixture_is_read_and_goes_on_as_it_did_when_written():
    fixture = msgspec.msgpack.decode(FIXTURE.read_bytes(), type=Fixture)
    assert alerts(fixture.findings)
    assert segments(fixture.findings)
    assert run(Detector.restore(fixture.chunks), AFTER) == fixture.findings == run(midway(), AFTER)


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_every_stored_fixture_opens_with_its_segments_alerts_and_evidence(path):
    fixture = msgspec.msgpack.decode(path.read_bytes(), type=Fixture)
    detector = Detector.restore(Detector.restore(fixture.chunks).snapshot())
    found = run(detector, AFTER)
    assert segments(found) == segments(fixture.findings) != []
    live = {alert.id for alert in alerts(fixture.findings)} - {
        alert.id for alert in alerts(fixture.findings, "raised")
    }
    assert live
    assert live <= {alert.id for alert in alerts(found, "ended")}
    then, now = ({alert.gambler_id for alert in alerts(each, "raised")} for each in (fixture.findings, found))
    assert then == now


def test_a_large_state_comes_in_bounded_chunks_and_back_whole():
    rng, detector = np.random.default_rng(1), Detector(Rules())
    gamblers = np.arange(600_000) % 20_000
    detector.feed(events(rng.integers(0, 6, 600_000), gamblers, gamblers % 300, START + np.arange(600_000)))
    chunks = list(detector.snapshot())
    assert max(map(len, chunks)) <= 900_000 < sum(map(len, chunks))
    restored = Detector.restore(iter(chunks))
    assert list(restored.snapshot()) == chunks
    assert restored.end_visits().findings == detector.end_visits().findings != []


def test_an_empty_detector_is_restored_with_its_rules():
    restored = Detector.restore(Detector(Rules(lag=9)).snapshot())
    assert (restored.rules, restored.tracked) == (Rules(lag=9), 0)
    assert run(restored, AFTER) == run(Detector(Rules(lag=9)), AFTER)


def test_an_unknown_format_is_named():
    first, *rest = midway().snapshot()
    with pytest.raises(DicewatchError, match="has format 99"):
        Detector.restore([first[:4] + struct.pack("<H", 99) + first[6:], *rest])


def test_any_damage_to_any_chunk_is_found():
    rng, chunks = np.random.default_rng(2), list(midway().snapshot())
    for index, chunk in enumerate(chunks):
        before, after = chunks[:index], chunks[index + 1 :]
        cases = [before, before + after, [*before, chunk, chunk, *after], [*before, chunk[:-1], *after]]
        for position in rng.integers(0, len(chunk), 20):
            flipped = bytearray(chunk)
            flipped[position] ^= 1 << rng.integers(8)
            cases.append([*before, bytes(flipped), *after])
        for damaged in cases:
            with pytest.raises(DicewatchError):
                Detector.restore(damaged)


def fuzz(seed, n_cases):
    """Returns how many were refused. Whatever is accepted must then work."""
    rng, refused = np.random.default_rng(seed), 0
    contents = [chunk[10:] and bytes(cramjam.zstd.decompress(chunk[10:])) for chunk in midway().snapshot()]
    short = AFTER.slice(0, 40)
    for _ in range(n_cases):
        changed = list(map(bytearray, contents))
        content = changed[rng.choice(np.flatnonzero(list(map(len, changed))))]
        for position in rng.integers(0, len(content), rng.integers(1, 3)):
            content[position] = rng.choice([0, 1, 0x7F, 0xFF, rng.integers(256), content[position] ^ 1])
        try:
            detector = Detector.restore(resealed(changed))
        except DicewatchError:
            refused += 1
            continue
        detector.summaries(0, 10)
        run(detector, short)
    return refused


def test_wrong_contents_under_right_checksums_are_refused_or_harmless():
    # Plain Python checks every index, where compiled code would read or write astray in silence.
    assert in_plain_python("test_snapshot", "str(module.fuzz(3, 800) > 200).encode()") == b"True"


if __name__ == "__main__":
    FIXTURE.write_bytes(msgspec.msgpack.encode(Fixture(list(midway().snapshot()), run(midway(), AFTER))))
