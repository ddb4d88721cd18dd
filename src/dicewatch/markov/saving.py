"""The library's models as files on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from dicewatch.markov.alphabet import Labels
from dicewatch.markov.arrays import Floats
from dicewatch.markov.checks import MarkovError
from dicewatch.markov.model_file import ModelFile, format_model_file, parse_model_file

FilePath = str | PathLike[str]


def save_model(path: FilePath, states: Labels, symbols: Labels = range(0), **tables: Floats) -> None:
    fields: dict[str, object] = {"states": states if isinstance(states, str) else list(states)}
    fields |= {name: table.tolist() for name, table in tables.items()}
    if not isinstance(symbols, range):
        fields["symbols"] = symbols
    elif symbols.start:
        fields["first_face"] = symbols.start
    path = Path(path)
    path.write_text(format_model_file(fields, as_json=path.suffix.lower() == ".json"), encoding="utf-8")


@contextmanager
def loading(path: FilePath, *, hidden: bool) -> Iterator[ModelFile]:
    """Any MarkovError raised while the model is being made names the file."""
    try:
        yield parse_model_file(Path(path).read_text(encoding="utf-8-sig"), hidden=hidden)
    except (MarkovError, UnicodeError) as error:
        raise MarkovError(f"{path}: {error}") from None
