"""One gambler's rolls as plain numbers, or as a run of digits."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Integers, Ragged
from dicewatch.events.dialect import Dialect
from dicewatch.events.fields import shown
from dicewatch.events.raw import Mask, RawColumn
from dicewatch.events.validation import validate
from dicewatch.events.values import INTEGER, TEXT
from dicewatch.offline.formats.header import has_dice, match_columns
from dicewatch.offline.formats.lines import bytes_of, positions_of
from dicewatch.offline.formats.parsed import BATCH_ROWS, NO_TABLE, ONE_GAMBLER, Job, ParsedRows, constant
from dicewatch.offline.formats.source import Source

_GAPS = b" \t\r\n,;[]"
_COMMENT = re.compile(rb"^[ \t]*[>#].*|(?<=[ \t])#.*", re.MULTILINE)
_TITLE = rb"^[ \t]*[A-Za-z`\x80-\xff].*"
_DIGIT = re.compile(_TITLE + b"|[0-9]|[^0-9" + re.escape(_GAPS) + b"]+", re.MULTILINE)
_WORD = re.compile(_TITLE + b"|[^" + re.escape(_GAPS) + b"]+", re.MULTILINE)
_RARE = 0.05


def looks_like_digits(head: bytes, dialect: Dialect) -> bool:
    """A table without a header does not: its ids and times would be read as rolls."""
    head = _COMMENT.sub(b"", head)
    body = re.sub(_TITLE, b"", head, flags=re.MULTILINE)
    if len(body) < len(head) and re.search(rb"[,;\t|]", head):
        return False
    widths = [
        len(re.findall(rb"[,;\t|]", line.strip().rstrip(b",;"))) for line in body.strip().split(b"\n")[:50]
    ]
    in_columns = len(widths) > 1 and len(set(widths)) == 1
    longest = max(len(str(dialect.last_face)), 1 if in_columns else 2)
    if any(widths) and re.search(rb"[0-9]{%d}" % (longest + 1), body):
        return False
    marks = _without_heading(head, dialect).translate(None, _GAPS)
    return 2 * len(re.findall(rb"[0-9]", body)) > len(marks)


def refuse_labelled(source: Source) -> None:
    """For a text with no header. If it begins as a run of digits, name the line that is none."""
    start = _COMMENT.sub(b"", next(source.blocks(), b""))
    rolls = re.match(rb"\s*[0-9][0-9 ]*\r?\n[0-9\s]*", start)
    if rolls and (rest := start[start.rfind(b"\n", 0, rolls.end()) + 1 :].partition(b"\n")[0].strip()):
        line, text = 1 + rolls[0].count(b"\n"), shown(rest.decode(errors="replace"))
        raise DicewatchError(f"line {line}: {text} is not rolls: remove such lines, or begin each with #")


def digit_jobs(source: Source, dialect: Dialect) -> Iterator[Job]:
    run_together = dialect.last_face <= 9 and not _holds_numbers(source)
    plain = replace(dialect, names={}, only={}, unrated_ids=frozenset())
    line = 1
    for text in _pieces(source):
        yield partial(
            _read, _without_heading(text, dialect) if line == 1 else text, line, run_together, plain
        )
        line += text.count(b"\n")


def _pieces(source: Source) -> Iterator[bytes]:
    """Without comments, and cut between two numbers if there is any gap."""
    rest = b""
    for block in source.blocks():
        for start in range(0, len(block), BATCH_ROWS):
            text = rest + block[start : start + BATCH_ROWS]
            cut = text.rfind(b"\n") + 1 or max(map(text.rfind, _GAPS)) + 1 or len(text)
            text, rest = text[:cut], text[cut:]
            yield _COMMENT.sub(b"", text) if b"#" in text or b">" in text else text
    yield _COMMENT.sub(b"", rest)


def _without_heading(text: bytes, dialect: Dialect) -> bytes:
    """A single column may be headed as a table's would be."""
    heading = re.match(rb"(\s*)([A-Za-z].{0,100})", text)
    if heading and has_dice(match_columns([heading[2].decode(errors="replace")], dialect)):
        return heading[1] + text[heading.end() :]
    return text


def _holds_numbers(source: Source) -> bool:
    """Whether `12` is twelve. It is where numbers of one digit stand alone, and few have more than two."""
    counts, last = np.zeros(4, np.int64), 0
    if not any((digits[1:] & digits[:-1]).any() for digits in map(_are_digits, _pieces(source))):
        return False
    for text in _pieces(source):
        starts, stops = _runs(_are_digits(text))
        counts += np.bincount(np.minimum(stops - starts, 3), minlength=4)
        last = min(stops[-1] - starts[-1], 3) if len(starts) else last
    counts[last] -= last == 1  # it may be what was left of a run
    return bool(counts[2] and counts[1] > _RARE * counts.sum() >= counts[3])


def _are_digits(text: bytes) -> Mask:
    return bytes_of(text) - np.uint8(ord("0")) < 10


def _runs(inside: Mask) -> tuple[Integers, Integers]:
    edges = np.flatnonzero(np.diff(inside, prepend=False, append=False))
    return edges[::2], edges[1::2]


def _read(text: bytes, first_line: int, run_together: bool, dialect: Dialect) -> ParsedRows:
    digits = text.translate(None, _GAPS)

    @cache
    def words() -> list[re.Match[bytes]]:
        return list((_DIGIT if run_together else _WORD).finditer(text))

    def word(row: int) -> str:
        return words()[row][0].decode(errors="replace").strip()

    if digits and not digits.isdigit():
        faces = RawColumn.of([word(row) for row in range(len(words()))])
    elif run_together:
        numbers = bytes_of(digits).astype(np.int64) - ord("0")
        faces = RawColumn(np.full(len(digits), INTEGER, np.uint8), word, numbers)
    else:
        starts, stops = _runs(_are_digits(text))
        texts = Ragged.of_lengths(bytes_of(digits).copy(), stops - starts)
        faces = RawColumn(np.full(len(texts), TEXT, np.uint8), word, texts=texts)
    ids = {"table_id": constant(NO_TABLE, len(faces)), "gambler_id": constant(ONE_GAMBLER, len(faces))}
    validated = validate({**ids, "face": faces}, dialect)
    line_ends = positions_of("\n", text if validated.refusals else b"")
    return ParsedRows.of(
        validated, lambda row: first_line + int(line_ends.searchsorted(words()[row].start()))
    )
