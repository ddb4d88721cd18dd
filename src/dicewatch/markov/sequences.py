"""Tells one sequence from many, and packs them for the kernels."""

from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dicewatch.markov.alphabet import Alphabet, Labelled, is_missing
from dicewatch.markov.arrays import Indices, Packed
from dicewatch.markov.checks import MarkovError

Sequences = ArrayLike | Iterable[Any]
_Listed = Sequence[Any] | NDArray[Any]


def one_sequence(name: str, values: Labelled, alphabet: Alphabet) -> Packed:
    codes = alphabet.encode(name, values)
    return Packed(codes, np.array([0, len(codes)]))


def many_sequences(name: str, sequences: Sequences, alphabet: Alphabet) -> Packed:
    """From many sequences, or from one flat one."""
    listed = _list_sequences(name, sequences, alphabet)
    codes = _encode_together(listed, alphabet)
    if codes is None:
        # One at a time is slower, and names the entry at fault.
        listed = [alphabet.encode(f"{name}[{at}]", sequence) for at, sequence in enumerate(listed)]
        codes = np.concatenate(listed or [alphabet.encode(name, [])])
    lengths = np.fromiter(map(len, listed), np.int64, len(listed))
    tabular = isinstance(sequences, Sequence) or hasattr(sequences, "__array__")
    if tabular and len(codes) == len(lengths) > 1 and lengths.all():
        raise MarkovError(
            f"{name} is a column of shape ({len(codes)}, 1). If it is one sequence, flatten it: np.ravel({name}). "
            f"If each entry is a sequence of its own, pass iter({name})"
        )
    offsets = np.zeros(len(listed) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return Packed(codes, offsets)


def _list_sequences(name: str, sequences: Any, alphabet: Alphabet) -> _Listed:
    """A list of sequences, or a matrix with one in each row. One flat sequence becomes the only one."""
    if isinstance(sequences, Mapping):
        raise MarkovError(f"{name} is a dict: pass {name}.values()")
    if isinstance(sequences, str):
        return [sequences]
    if hasattr(sequences, "__array__"):
        array = sequences if isinstance(sequences, np.ma.MaskedArray) else np.asarray(sequences)
        if array.ndim == 2 or (array.ndim == 1 and array.dtype.kind in "biuf"):
            return np.atleast_2d(array)
        sequences = array.tolist() if array.ndim == 1 else array
    try:
        listed = list(sequences)
    except TypeError:
        raise MarkovError(f"{name} is of type {type(sequences).__name__}, not a sequence") from None
    if not _is_flat(listed, alphabet):
        return listed
    if isinstance(sequences, Set):
        raise MarkovError(f"{name} is a set, which has no order")
    return [listed]


def _is_flat(listed: list[Any], alphabet: Alphabet) -> bool:
    first = next((entry for entry in listed if not is_missing(entry)), None)
    if isinstance(first, str) and alphabet.spells_strings:  # ["H", "T"] is one sequence, ["H", "TH"] two
        return all(len(entry) == 1 if isinstance(entry, str) else not np.iterable(entry) for entry in listed)
    return bool(listed) and (first is None or np.isscalar(first))


def _encode_together(listed: _Listed, alphabet: Alphabet) -> Indices | None:
    """None where joining the sequences would lose a mask or change a label, or if any entry is wrong."""
    with suppress(TypeError, ValueError):
        if isinstance(listed, np.ndarray):
            return alphabet.encode("", listed.ravel())
        masked = any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, listed)))
        if isinstance(alphabet.labels, range) and not masked:
            return alphabet.encode("", np.concatenate(listed))
    return None
