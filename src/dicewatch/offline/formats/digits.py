"""One gambler's rolls as a plain run of digits."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from dicewatch.events.columns import Bytes, Events, Ragged
from dicewatch.events.fields import FieldError, read_face
from dicewatch.offline.formats.lines import bytes_of
from dicewatch.offline.formats.parsed import BATCH_ROWS, NO_TABLE, BadRow, Job, ParsedRows
from dicewatch.offline.formats.source import Source
from dicewatch.offline.formats.times import NO_TIME

GAMBLER = "gambler"

_GAPS = b" \t\r\n,;[]"
_TITLE = rb"^[ \t]*[A-Za-z#>`\x80-\xff].*"
# Digits may run together only where no face has two.
_DIGIT = re.compile(_TITLE + b"|[0-9]|[^0-9" + re.escape(_GAPS) + b"]+", re.MULTILINE)
_WORD = re.compile(_TITLE + b"|[^" + re.escape(_GAPS) + b"]+", re.MULTILINE)


def looks_like_digits(head: bytes, n_faces: int) -> bool:
    """A table without a header does not: its ids and times would be read as rolls."""
    body = re.sub(_TITLE, b"", head, flags=re.MULTILINE)
    if len(body) < len(head) and re.search(rb"[,;\t|]", head):
        return False
    longest = len(str(n_faces))
    if re.search(rb"[,;\t|]", body) and re.search(rb"[0-9]{%d}" % (longest + 1), body):
        return False
    marks = head.translate(None, _GAPS)
    return 2 * len(re.findall(rb"[0-9]", body)) > len(marks)


def digit_jobs(source: Source, n_faces: int) -> Iterator[Job]:
    line, rest = 1, b""
    for block in source.blocks():
        for start in range(0, len(block), BATCH_ROWS):
            text = rest + block[start : start + BATCH_ROWS]
            cut = text.rfind(b"\n") + 1 or text.rfind(b" ") + 1 or text.rfind(b",") + 1 or len(text)
            text, rest = text[:cut], text[cut:]
            yield partial(_read_digits, text, line, n_faces)
            line += text.count(b"\n")
    yield partial(_read_digits, rest, line, n_faces)


def _read_digits(text: bytes, line: int, n_faces: int) -> ParsedRows:
    faces = bytes_of(text.translate(None, _GAPS)) - np.uint8(ord("1"))
    if n_faces <= 9 and (faces < n_faces).all():
        return ParsedRows(_events(faces), [])
    rolls, bad_rows, position = bytearray(), [], 0
    for word in (_DIGIT if n_faces <= 9 else _WORD).finditer(text):
        try:
            rolls.append(read_face(word[0].decode(errors="replace").strip(), n_faces))
        except FieldError as error:
            line += text.count(b"\n", position, word.start())
            position = word.start()
            bad_rows.append(BadRow(line, str(error)))
    return ParsedRows(_events(np.frombuffer(rolls, np.uint8)), bad_rows)


def _events(faces: Bytes) -> Events:
    size = len(faces)
    gamblers, tables = (
        Ragged(np.tile(bytes_of(name.encode()), size).copy(), np.arange(size + 1) * len(name))
        for name in (GAMBLER, NO_TABLE)
    )
    throws = Ragged(faces, np.arange(size + 1))
    return Events(gamblers, tables, throws, np.full(size, NO_TIME))
