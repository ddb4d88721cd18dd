"""A floor's throws and its truth, written to files."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, BinaryIO

import msgspec

from dicewatch.errors import DicewatchError
from dicewatch.printable import printable
from dicewatch.simulation.throws import Throws
from dicewatch.simulation.truth import RealTruth, Truth

Witness = Callable[[Throws], None]
"""Is shown each batch once it has been written or delivered."""

_json_lines = msgspec.json.Encoder().encode_lines


@contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    try:
        with nullcontext(sys.stdout.buffer) if path == "-" else open(path, "wb") as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DicewatchError(f"cannot write {printable(path)}: {error.strerror}") from None


def write_rolls(batches: Iterable[Throws], path: str, as_csv: bool, witness: Witness | None = None) -> None:
    """CSV or JSON Lines, a throw a line. The path `-` is standard output."""
    with _opened(path) as file:
        for number, throws in enumerate(batches):
            file.write(_csv(throws, header=number == 0) if as_csv else _json_lines(throws.records()))
            if witness:
                witness(throws)


def _csv(throws: Throws, header: bool) -> bytes:
    """No simulated value needs quoting."""
    single = throws.faces.shape[1] == 1
    lines = [f"table_id,gambler_id,{'face' if single else 'faces'},ts,seq\n"] if header else []
    for throw in throws.records():
        faces = " ".join(map(str, throw.faces)) if throw.faces else throw.face
        lines.append(f"{throw.table_id},{throw.gambler_id or ''},{faces},{throw.ts},{throw.seq}\n")
    return "".join(lines).encode()


@contextmanager
def truth_file(truth: Truth | RealTruth, path: str) -> Iterator[Witness]:
    """JSON Lines, a run of crooked rolls a line. The file is whole after Ctrl-C too."""
    with _opened(path) as file:

        def witness(throws: Any) -> None:  # of the floor that `truth` is for
            file.write(_json_lines(truth.add(throws)))
            file.flush()

        try:
            yield witness
        finally:
            file.write(_json_lines(truth.finish()))
