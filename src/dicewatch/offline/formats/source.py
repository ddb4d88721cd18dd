"""An input that can be read more than once, and what kind of file it is. Loads no kernel."""

import codecs
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, Literal, cast

lazy import pyarrow.parquet

from dicewatch.errors import DicewatchError
from dicewatch.printable import printable

Kind = Literal["text", "json", "parquet", "workbook"]

HEAD_BYTES = 1 << 16
CHUNK_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 24

_GZIP = b"\x1f\x8b"
_MAGIC: dict[bytes, Kind] = {b"PAR1": "parquet", b"PK\x03\x04": "workbook", b"\xd0\xcf\x11\xe0": "workbook"}
_BLANK_LINES = re.compile(rb"\n[\s,;|]*\n")
_JSON_START = re.compile(rb'\s*(\[\s*)*(\{|\[\s*\])|^[ \t]*\{\s*"', re.MULTILINE)


class TemporaryFileError(DicewatchError):
    """No fault of the input's."""


class _TemporaryBytes(io.FileIO):
    def write(self, data: Any, /) -> int:
        with _blaming_the_folder():
            return super().write(data)


@contextmanager
def _blaming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = printable(tempfile.tempdir or "any folder")
        raise TemporaryFileError(
            f"cannot write a temporary file in {folder}: {error.strerror}: set TMPDIR to a folder with room"
        ) from None


def temporary_file() -> IO[bytes]:
    """Gone once it is closed. A failure to write raises TemporaryFileError."""
    with _blaming_the_folder(), tempfile.TemporaryFile(buffering=0) as file:
        return io.BufferedRandom(_TemporaryBytes(os.dup(file.fileno()), "r+"))


class Source:
    def __init__(self, name: str, file: IO[bytes]) -> None:
        self.name = name
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        file.seek(0)
        self.compressed = file.read(2) == _GZIP
        start = self.rewind().read(HEAD_BYTES)
        self._mark = len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8)
        self._line_end = b"\r" if b"\r" in start and b"\n" not in start else b"\n"
        self.head = start if start[:4] in _MAGIC else self._first_lines()
        """The start of the text, without blank lines."""
        self.kind: Kind = _MAGIC.get(start[:4]) or ("json" if _is_json(self.head) else "text")

    def _first_lines(self) -> bytes:
        head = b""
        for block in self.blocks(HEAD_BYTES):
            head = _BLANK_LINES.sub(b"\n", b"\n" + head + block)[1:]
            if len(head) >= HEAD_BYTES:
                break
        return head[:HEAD_BYTES]

    def rewind(self) -> IO[bytes]:
        """The content from its first byte. Ends any earlier reading."""
        self._file.seek(0)
        return (
            cast(IO[bytes], gzip.GzipFile(fileobj=self._file, mode="rb")) if self.compressed else self._file
        )

    def share_read(self) -> float:
        return self._file.tell() / max(self._size, 1)

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """The text in pieces that may end anywhere."""
        stream = self.rewind()
        stream.read(self._mark)
        while block := stream.read(size or CHUNK_BYTES):
            yield block if self._line_end == b"\n" else block.replace(b"\r", b"\n")

    def chunks(self, last_end: Callable[[bytes], int]) -> Iterator[bytes]:
        """The text in pieces that end with a line feed, the one that `last_end` finds."""
        rest = b""
        for block in self.blocks():
            text = rest + block
            cut = last_end(text) + 1
            rest = text[cut:]
            if len(rest) > MAX_LINE_BYTES:
                raise DicewatchError(f"a line is longer than {MAX_LINE_BYTES >> 20} MiB")
            if cut:
                yield text[:cut]
        if rest:
            yield rest if rest.endswith(b"\n") else rest + b"\n"

    def holds_at_most(self, rolls: int) -> bool:
        """A quick guess, on which only speed may depend."""
        if self.kind == "parquet":
            try:
                return bool(pyarrow.parquet.read_metadata(self.rewind()).num_rows <= rolls)
            except pyarrow.ArrowException:
                return True  # the reader names the damage
        if self.kind == "workbook":
            return self._size <= 20 * rolls
        text = self.rewind().read(200 * rolls)
        if len(text) == 200 * rolls:
            return False
        has_fields = self.kind == "json" or b"gambler" in text.lower() or len(set(text)) > 24
        return (max(text.count(self._line_end), text.count(b"{")) if has_fields else len(text)) <= rolls


def last_line_end(text: bytes) -> int:
    return text.rfind(b"\n")


def _is_json(head: bytes) -> bool:
    """Objects, perhaps below a few lines of something else."""
    return any(
        _JSON_START.match(head, line.start()) for line in list(re.finditer(rb"(?m)^", head[:2000]))[:3]
    )


@contextmanager
def open_source(path: str, encoding: str | None = None) -> Iterator[Source]:
    """`-` is standard input. Whatever goes wrong with the file inside the block is raised with its name."""
    name = "standard input" if path == "-" else printable(path)
    with ExitStack() as stack:

        def copy_of(stream: IO[bytes]) -> IO[bytes]:
            copy = stack.enter_context(temporary_file())
            shutil.copyfileobj(stream, copy)
            return copy

        try:
            file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            source = Source(name, file if file.seekable() and not file.tell() else copy_of(file))
            if source.kind in ("parquet", "workbook"):
                if source.compressed:  # their readers jump about
                    source = Source(name, copy_of(source.rewind()))
            elif encoding:
                text = io.TextIOWrapper(source.rewind(), encoding, newline="")
                recoded = stack.enter_context(temporary_file())
                shutil.copyfileobj(text, codecs.getwriter("utf-8")(recoded))
                source = Source(name, recoded)
            yield source
        except BrokenPipeError, TemporaryFileError:
            raise
        except MemoryError:
            raise DicewatchError(f"{name}: there is not enough memory to go on") from None
        except (OSError, EOFError, zlib.error, UnicodeError, DicewatchError) as error:
            raise DicewatchError(f"{name}: {getattr(error, 'strerror', None) or error}") from None
