"""Arrays to compressed, checksummed chunks, and back.

A chunk is the magic bytes, the format version, a CRC-32 and one zstd frame, or none for zeros. The CRC runs on
from the chunk before, so it also shows a chunk that is missing, repeated or out of place.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import cramjam
import numpy as np
from numpy.typing import NDArray

from dicewatch.detection.state.rows import blocks
from dicewatch.errors import DicewatchError
from dicewatch.markov.arrays import Bytes

FORMAT_VERSION = 2
_MAGIC = b"DWSN"
_HEAD = struct.Struct("<4sHI")
_PIECE_BYTES = 880_000  # zstd adds under 1% to what it cannot shrink


def damaged(fault: str) -> DicewatchError:
    return DicewatchError(f"the snapshot is damaged: {fault}")


def write_chunks(arrays: Iterable[NDArray[Any]]) -> Iterator[bytes]:
    checksum = 0
    for array in arrays:
        for piece in _pieces(array):
            frame = bytes(cramjam.zstd.compress(piece.data, level=1)) if piece.any() else b""
            checksum = zlib.crc32(frame, checksum)
            yield _HEAD.pack(_MAGIC, FORMAT_VERSION, checksum) + frame


class ChunkReader:
    def __init__(self, chunks: Iterable[bytes]) -> None:
        rest = iter(chunks)
        first = next(rest, b"")
        self._chunks, self.format = chain([first], rest), _head(first)[0]
        self._checksum = 0

    def read(self, n_rows: int, like: NDArray[Any]) -> NDArray[Any]:
        """The next array, whose rows are like those of `like`."""
        try:
            array = np.zeros((n_rows, *like.shape[1:]), like.dtype)
        except MemoryError, ValueError:
            raise DicewatchError(f"the snapshot has an array of {n_rows} rows, which does not fit") from None
        for piece in _pieces(array):
            frame = self._next_frame()
            try:
                size = cramjam.zstd.decompress_into(frame, piece.data) if frame else len(piece)
            except cramjam.DecompressionError:
                size = -1
            if size != len(piece):
                raise damaged("a chunk does not hold what it should")
        return array

    def finish(self) -> None:
        if next(self._chunks, None) is not None:
            raise damaged("it goes on past its end")

    def _next_frame(self) -> bytes:
        chunk = next(self._chunks, b"")
        version, checksum = _head(chunk)
        if version != self.format:
            raise damaged("its chunks differ in format")
        frame = chunk[_HEAD.size :]
        self._checksum = zlib.crc32(frame, self._checksum)
        if checksum != self._checksum:
            raise damaged("a checksum does not match")
        return frame


def _head(chunk: bytes) -> tuple[int, int]:
    """The format and the checksum."""
    if len(chunk) < _HEAD.size:
        raise damaged("it is cut short")
    magic, version, checksum = _HEAD.unpack_from(chunk)
    if magic != _MAGIC:
        raise damaged("a chunk is not part of a snapshot")
    if not 1 <= version <= FORMAT_VERSION:
        raise DicewatchError(
            f"the snapshot has format {version}; this release reads up to format {FORMAT_VERSION}"
        )
    return version, checksum


def _pieces(array: NDArray[Any]) -> Iterator[Bytes]:
    return blocks(array.reshape(-1).view(np.uint8), _PIECE_BYTES)
