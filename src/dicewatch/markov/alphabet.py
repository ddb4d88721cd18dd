"""The one place where a caller's states or symbols are checked and become codes that the kernels can trust."""

import numbers
import reprlib
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import borrowing
from dicewatch.markov.arrays import Floats, Indices, Integers, index_type
from dicewatch.markov.checks import MarkovError, whole_number

Labels = str | Sequence[str | int]
# One sequence as a caller passes or gets it: an array of numbers, a string, or a list of labels.
Labelled = Any

_UNKNOWN = -1
_CODE_POINTS = ("utf-32-le", "surrogatepass")


class Alphabet:
    """A model's states, or its symbols. Each has a code from 0; the code after the last means missing."""

    def __init__(self, name: str, labels: int | Labels) -> None:
        """A number `n` stands for the labels 0 to `n - 1`."""
        counted = not isinstance(labels, Iterable)
        self.labels: Labels = range(whole_number(name, labels, 1)) if counted else _checked(name, labels)
        self.size = self.missing = len(self.labels)
        self._code_type = index_type(self.size + 1)

    @classmethod
    def of_table(cls, name: str, labels: Labels | None, size: int) -> Alphabet:
        alphabet = cls(name, size if labels is None else labels)
        if alphabet.size != size:
            raise MarkovError(f"{name} has {alphabet.size} labels for {size} {name}")
        return alphabet

    @cached_property
    def spells_strings(self) -> bool:
        """Whether every label is one character, so that a string is a sequence."""
        return all(isinstance(label, str) and len(label) == 1 for label in self.labels)

    def encode(self, name: str, values: Labelled) -> Indices:
        """One flat sequence. None, NaN, pandas' NA and masked entries are missing."""
        if isinstance(values, str) and self.spells_strings:
            return self._checked_codes(name, values, self._look_up_characters(values))
        if isinstance(values, list | tuple) and not isinstance(self.labels, range):
            return self._checked_codes(name, values, self._look_up(values))
        array = _flat_array(name, values)
        if isinstance(self.labels, range) and array.dtype.kind in "biuf":
            codes = self._encode_numbers(array, self.labels.start)
            if codes is not None:
                return codes
        # The caller's own entries, as in an array one string among numbers turns them all into strings.
        entries = values if isinstance(values, list | tuple) else array.tolist()
        return self._checked_codes(name, entries, self._look_up(entries))

    def encode_complete(self, name: str, values: Labelled) -> Indices:
        """Like `encode`, where nothing may be missing."""
        codes = self.encode(name, values)
        if codes.max(initial=0) == self.missing:
            raise MarkovError(f"{name}[{codes.argmax()}] is missing, but must be known here")
        return codes

    def decode(self, codes: Integers) -> Labelled:
        """A string if the labels were given as one, an array if they are numbers, and else a list."""
        if isinstance(self.labels, range):
            return codes + self.labels.start if self.labels.start else codes
        if isinstance(self.labels, str):
            return _code_points(self.labels)[codes].tobytes().decode(*_CODE_POINTS)
        if isinstance(self.labels[0], str):
            return np.array(self.labels, object)[codes].tolist()
        return np.array(self.labels)[codes]

    def as_argument(self, name: str) -> str:
        """For a model's repr."""
        return "" if self.labels == range(self.size) else f", {name}={self.labels!r}"

    def _encode_numbers(self, array: NDArray[Any], first: int) -> Indices | None:
        """None if any entry is wrong."""
        if isinstance(array, np.ma.MaskedArray):
            array = np.where(np.ma.getmaskarray(array), np.nan, array.data)
        if array.dtype.kind == "f":
            values, codes = np.ascontiguousarray(array, float), np.empty(len(array), self._code_type)
            return codes if _encode_floats(values, first, self.size, codes) else None
        if len(array) and not (array.min() >= first and array.max() < first + self.size):
            return None
        return np.ascontiguousarray(array.astype(np.int64) - first if first else array, self._code_type)

    @cached_property
    def _code_of(self) -> dict[object, int]:
        return {None: self.missing} | {label: code for code, label in enumerate(self.labels)}

    def _look_up(self, entries: Sequence[Any]) -> NDArray[np.int32]:
        try:
            return np.fromiter(map(self._code_of.get, entries, repeat(_UNKNOWN)), np.int32, len(entries))
        except TypeError:  # an entry that cannot be hashed
            return np.array([self._look_up_one(entry) for entry in entries], np.int32)

    def _look_up_one(self, entry: object) -> int:
        try:
            return self._code_of.get(entry, _UNKNOWN)
        except TypeError:
            return _UNKNOWN

    @cached_property
    def _code_by_character(self) -> NDArray[np.int32]:
        points = _code_points("".join(map(str, self.labels)))
        codes = np.full(points.max() + 2, _UNKNOWN, np.int32)  # the last stands for every higher character
        codes[points] = np.arange(self.size)
        return codes

    def _look_up_characters(self, text: str) -> NDArray[np.int32]:
        return self._code_by_character.take(_code_points(text), mode="clip")

    def _checked_codes(self, name: str, entries: Sequence[Any], codes: NDArray[np.int32]) -> Indices:
        for at in np.flatnonzero(codes == _UNKNOWN).tolist():
            if not is_missing(entries[at]):
                raise MarkovError(f"{name}[{at}] is {reprlib.repr(entries[at])}, not {self._expected()}")
            codes[at] = self.missing
        return codes.astype(self._code_type)

    def _expected(self) -> str:
        if isinstance(self.labels, range):
            return f"a whole number from {self.labels[0]} to {self.labels[-1]}"
        return f"one of {reprlib.repr(self.labels)}"


def is_missing(entry: object) -> bool:
    if entry is None or entry is np.ma.masked:
        return True
    if not isinstance(entry, Hashable):
        return False
    # NaN is unequal to itself, and pandas' NA answers with NA.
    same = entry == entry
    return not (isinstance(same, bool | np.bool_) and same)


@borrowing
def _encode_floats(values: Floats, first: int, size: int, codes: Indices) -> bool:
    """NaN gets the code `size`. Returns whether every other value is a label."""
    all_right = True
    for at in range(len(values)):
        code = values[at] - first
        is_label = (code >= 0) & (code < size) & (values[at] == np.floor(values[at]))
        all_right &= is_label | np.isnan(code)
        codes[at] = np.int32(code if is_label else size)
    return all_right


def _checked(name: str, labels: Any) -> Labels:
    if isinstance(labels, Set) and not isinstance(labels, type({}.keys())):
        raise MarkovError(f"{name} is a set, which has no order: pass sorted({name})")
    if isinstance(labels, Mapping):
        raise MarkovError(f"{name} is a dict: pass a list of the labels, in the tables' order")
    listed = list(labels)
    if not listed:
        raise MarkovError(f"{name} has no labels")
    if all(isinstance(label, numbers.Integral) for label in listed):
        listed = [int(label) for label in listed]
        if listed == list(consecutive := range(listed[0], listed[0] + len(listed))):
            return consecutive
    elif all(isinstance(label, str) for label in listed):
        listed = [str.__str__(label) for label in listed]  # NumPy's strings and enums become plain ones
    else:
        raise MarkovError(f"{name} should be all strings or all whole numbers, not {reprlib.repr(listed)}")
    if len(set(listed)) < len(listed):
        raise MarkovError(f"{name} has a label twice")
    return "".join(listed) if isinstance(labels, str) else tuple(listed)


def _flat_array(name: str, values: Labelled) -> NDArray[Any]:
    try:
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    except ValueError:
        raise MarkovError(f"{name} should be one flat sequence, but holds others") from None
    if array.ndim == 1:
        return array
    if array.ndim:
        found = f"has shape {array.shape}" + (": flatten it with np.ravel" if 1 in array.shape else "")
    else:
        hint = (
            ": a string needs a model whose labels are single characters" if isinstance(values, str) else ""
        )
        found = f"is of type {type(values).__name__}{hint}"
    raise MarkovError(f"{name} should be one flat sequence, but {found}")


def _code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode(*_CODE_POINTS), "<u4")
