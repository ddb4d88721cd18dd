"""Our reading of record batches against aiokafka's."""

import random
import struct

import google_crc32c
import pytest
from aiokafka.errors import CorruptRecordException
from aiokafka.record.memory_records import MemoryRecords

from dicewatch.stream.kafka.cursor import Cursor
from tests.support.batches import batch_of, batch_of_values


def ours(data, start=0, about_bytes=2**20):
    cursor, records = Cursor("rolls", 0, start), []
    cursor.receive(data)
    while cursor.fetched:
        records += cursor.take(about_bytes)
    return records


def theirs(data):
    batches = iter(MemoryRecords(data).next_batch, None)
    return [(r.offset, r.timestamp, r.key or b"", r.value or b"") for batch in batches for r in batch]


def random_batch(chance, first_offset, codec):
    def text():
        return chance.choice([None, b"", chance.randbytes(2) * chance.choice([1, 31, 32, 5000])])

    offsets = sorted(chance.sample(range(300), chance.randint(1, 20)))  # as compaction leaves them
    headers = [[], [("trace", b"x" * 200), ("empty", None)]]
    records = [(n, chance.randrange(2**42), text(), text(), chance.choice(headers)) for n in offsets]
    return batch_of(first_offset, records, codec)


def resealed(batch):
    return bytes(batch[:17]) + struct.pack(">I", google_crc32c.value(bytes(batch[21:]))) + bytes(batch[21:])


@pytest.mark.parametrize("seed", range(20))
def test_equal_to_aiokafka_in_each_codec_from_any_offset_and_cut_anywhere(seed):
    chance = random.Random(seed)
    data = b"".join(random_batch(chance, 2**33 + 300 * codec, codec) for codec in range(5))
    assert ours(data) == theirs(data) != []
    cut = data[: chance.randrange(len(data))]
    assert ours(cut, about_bytes=1) == theirs(cut)
    start = chance.choice(theirs(data))[0]
    assert ours(data, start, chance.choice([1, 2**20])) == [r for r in theirs(data) if r[0] >= start]


def test_the_brokers_time_replaces_the_producers():
    batch = bytearray(batch_of(0, [(0, 50, None, b"a", []), (1, 90, None, b"b", [])]))
    batch[22] |= 8
    data = resealed(batch)
    assert [record.timestamp for record in ours(data)] == [record[1] for record in theirs(data)] == [90, 90]


def test_a_flipped_bit_and_an_old_format_are_refused():
    batch = batch_of_values(7, [b"roll"])
    with pytest.raises(CorruptRecordException, match=r"rolls\[0\] has a damaged batch at offset 7"):
        ours(batch[:-2] + b"L" + batch[-1:])
    with pytest.raises(CorruptRecordException, match="message format 1"):
        ours(batch[:16] + b"\1" + batch[17:])


def test_wrong_lengths_under_a_right_checksum_never_read_past_the_batch():
    chance, refused = random.Random(1), 0
    for _ in range(3000):
        batch = bytearray(batch_of_values(0, [b"roll", None, b"x" * 70]))
        for _ in range(chance.randint(1, 4)):
            batch[chance.randrange(57, len(batch))] = chance.choice([0, 1, 127, 128, 254, 255])
        try:
            assert all(record.key in batch and record.value in batch for record in ours(resealed(batch)))
        except CorruptRecordException:
            refused += 1
    assert 300 < refused < 2700


def test_a_damaged_batch_does_not_move_the_cursor_past_the_sound_ones_before_it():
    sound, next_one = batch_of_values(0, [b"first"]), batch_of_values(1, [b"second"])
    cursor = Cursor("rolls", 0, 0)
    cursor.receive(sound + next_one.replace(b"second", b"SECOND"))
    with pytest.raises(CorruptRecordException):
        cursor.take(2**20)
    assert (cursor.offset, cursor.fetched) == (0, False)
    cursor.receive(sound + next_one)
    assert list(cursor.take(2**20).values) == [b"first", b"second"]
