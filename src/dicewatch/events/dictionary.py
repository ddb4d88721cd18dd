"""Ids to dense numbers, a column at a time."""

import secrets

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import borrowing
from dicewatch.events.columns import Bytes, Hashes, Integers, Ragged, copy_bytes, scramble, word_at

UNKNOWN = -1
_CODE_BITS = np.uint64(32)
_CODE_MASK = np.uint64(2**32 - 1)
_MOST_TO_LEAP = 1024
_ODD = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


class DictionaryEncoder:
    """Numbers ids from 0 in the order first seen. To forget some, build anew from those to keep.

    A dict would cost a Python object per roll and some 130 bytes per id.
    """

    def __init__(self, names: Ragged | None = None) -> None:
        self._data = np.empty(1024, np.uint8)
        self._offsets = np.zeros(129, np.int64)
        self._buckets = np.zeros(512, np.uint64)
        self._count = 0
        self._seed = np.uint64(secrets.randbits(64))  # so that no feed can pick ids that collide
        if names is not None:
            self.codes(names)

    def __len__(self) -> int:
        return self._count

    def text(self, code: int) -> str:
        return self._data[self._offsets[code] : self._offsets[code + 1]].tobytes().decode()

    def code(self, text: str) -> int:
        """UNKNOWN for an id that it has not seen."""
        return int(self.codes(Ragged.of_texts([text]), limit=0)[0])

    def column(self) -> Ragged:
        """Every id, by code. A view."""
        return Ragged(self._data[: self._offsets[self._count]], self._offsets[: self._count + 1])

    def codes(self, ids: Ragged, limit: int = 2**31) -> Integers:
        """Each row's code. A new id gets the next one, or UNKNOWN once there are `limit` ids."""
        codes = np.empty(len(ids), np.int64)
        done = 0
        while True:
            done, self._count = _look_up(
                ids.data, ids.offsets, codes, done,
                self._data, self._offsets, self._buckets, self._count, limit, self._seed,
            )  # fmt: skip
            if done == len(ids):
                return codes
            self._grow(len(ids[done]))

    def swept(self, *references: NDArray[np.integer]) -> DictionaryEncoder:
        """Only the first id and those whose codes these arrays hold. The arrays are renumbered in place."""
        blocks = [array[first : first + 256] for array in references for first in range(0, len(array), 256)]
        used = np.arange(len(self)) == 0
        for block in blocks:
            used[block] = True
        if used.all():
            return self
        renumbered = np.cumsum(used) - 1
        for block in blocks:
            block[:] = renumbered[block]
        return DictionaryEncoder(self.column().take(np.flatnonzero(used)))

    def _grow(self, next_length: int) -> None:
        if self._count + 1 < len(self._offsets):
            self._data = np.concatenate((self._data, np.empty(len(self._data) + next_length, np.uint8)))
        else:
            factor = 8 if self._count <= _MOST_TO_LEAP else 2
            self._offsets = np.concatenate((self._offsets, np.empty((factor - 1) * self._count, np.int64)))
            buckets, self._buckets = self._buckets, np.zeros(factor * len(self._buckets), np.uint64)
            _spread(buckets, self._buckets)


# A bucket is 0, or the high half of the id's hash above its code plus one. At most a quarter are in use.
@borrowing
def _look_up(
    ids: Bytes,
    id_offsets: Integers,
    codes: Integers,
    first_row: int,
    data: Bytes,
    offsets: Integers,
    buckets: Hashes,
    count: int,
    limit: int,
    seed: np.uint64,
) -> tuple[int, int]:
    """Returns the row at which room ran out, if it did, and the new count."""
    mask = np.uint64(len(buckets) - 1)
    for row in range(first_row, len(codes)):
        start = id_offsets[row]
        length = id_offsets[row + 1] - start
        # All but the last word are whole, so an id of up to eight bytes takes no loop.
        whole = max(length - 1, 0) & ~7
        last = _part_of_word(ids, start + whole, length - whole)
        state = seed + np.uint64(length) * _ODD
        for at in range(0, whole, 8):
            state = scramble(state ^ word_at(ids, start + at))
        tag = scramble(state ^ last) >> _CODE_BITS
        bucket = tag & mask
        code = UNKNOWN
        while buckets[bucket]:
            if buckets[bucket] >> _CODE_BITS == tag:
                candidate = (buckets[bucket] & _CODE_MASK) - np.uint64(1)
                stored = offsets[candidate]
                if offsets[candidate + np.uint64(1)] - stored == length:
                    same = 0
                    while same < whole and word_at(data, stored + same) == word_at(ids, start + same):
                        same += 8
                    if same == whole and _part_of_word(data, stored + whole, length - whole) == last:
                        code = int(np.int64(candidate))
                        break
            bucket = (bucket + np.uint64(1)) & mask
        if code == UNKNOWN and count < limit:
            if count + 1 == len(offsets) or offsets[count] + length > len(data):
                return row, count
            copy_bytes(ids, start, data, offsets[count], length)
            offsets[count + 1] = offsets[count] + length
            code = count
            count += 1
            buckets[bucket] = (tag << _CODE_BITS) | np.uint64(count)
        codes[row] = code
    return len(codes), count


@borrowing
def _part_of_word(data: Bytes, start: int, length: int) -> np.uint64:
    if start + 8 <= len(data):
        return np.uint64(word_at(data, start) & _LOW_BYTES[np.uint64(length)])
    word = np.uint64(0)
    for i in range(length):
        word |= np.uint64(data[start + i]) << np.uint64(8 * i)
    return word


@borrowing
def _spread(buckets: Hashes, larger: Hashes) -> None:
    mask = np.uint64(len(larger) - 1)
    for entry in buckets:
        if entry:
            bucket = (entry >> _CODE_BITS) & mask
            while larger[bucket]:
                bucket = (bucket + np.uint64(1)) & mask
            larger[bucket] = entry
