"""Turns what a caller passes into arrays that the kernels can trust, or says which entry is wrong."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dicewatch.errors import DicewatchError
from dicewatch.markov.arrays import Floats, Indices, Packed, index_type

_SUM_TOLERANCE = 1e-5  # lets single precision through

Sequences = ArrayLike | Iterable[ArrayLike]
Seed = int | np.random.Generator | None


class MarkovError(DicewatchError, ValueError):
    """An argument that the library cannot use."""


class ImpossibleSequenceError(MarkovError):
    """No path emits these symbols, so there is nothing to decode or to learn from."""


def whole_number(name: str, value: object, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise MarkovError(f"{name} is {value!r}, not a whole number of at least {least}")
    return int(value)


def weights(name: str, values: ArrayLike) -> Floats:
    """A new array of finite numbers, none negative."""
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise MarkovError(f"{name} should be numbers, in rows of equal length: {error}") from None
    right = np.isfinite(array) & (array >= 0)
    if np.count_nonzero(right) < array.size:
        at = tuple(np.argwhere(~right)[0])
        raise MarkovError(f"{name}{_subscripts(at)} is {array[at]:g}, but should be finite and not negative")
    return array


def distributions(name: str, values: ArrayLike, shape: tuple[int | None, ...]) -> Floats:
    """A read-only copy whose rows each sum to 1. None in `shape` stands for any length."""
    array = weights(name, values)
    if array.ndim != len(shape) or any(
        want not in (None, got) for want, got in zip(shape, array.shape, strict=True)
    ):
        raise MarkovError(f"{name} has shape {array.shape}, not {str(shape).replace('None', 'n')}")
    totals = array.sum(axis=-1)
    errors = abs(totals - 1)
    # Rounding alone is left as it is, so that a model made from another's tables is the same to the bit.
    if np.count_nonzero(errors > 1e-12):
        if len(wrong := np.argwhere(errors > _SUM_TOLERANCE)):
            at = tuple(wrong[0])
            raise MarkovError(f"{name}{_subscripts(at)} sums to {totals[at]:g}, not 1")
        array /= totals[..., None]
    array.flags.writeable = False
    return array


def pseudo_counts(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = weights(name, values)
    if array.shape not in ((), shape):
        raise MarkovError(f"{name} has shape {array.shape}, but should be one number or have shape {shape}")
    return array


def indices(name: str, values: ArrayLike, count: int) -> Indices:
    """One sequence of whole numbers from 0 to `count - 1`."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise MarkovError(f"{name} should be one flat sequence, but holds others") from None
    if array.ndim != 1:
        found = f"has shape {array.shape}" if array.ndim else f"is of type {type(values).__name__}"
        raise MarkovError(f"{name} should be one flat sequence, but {found}")
    if not _all_indices(array, count):
        # As objects, so that one string among numbers does not turn them all into strings.
        for at, value in enumerate(np.asarray(values, object)):
            if not (isinstance(value, int | float | np.number) and value in range(count)):
                raise MarkovError(f"{name}[{at}] is {value!r}, not a whole number from 0 to {count - 1}")
    return np.ascontiguousarray(array, index_type(count))


def one_sequence(name: str, values: ArrayLike, count: int) -> Packed:
    array = indices(name, values, count)
    return Packed(array, np.array([0, len(array)]))


def many_sequences(sequences: Sequences, count: int) -> Packed:
    """From many sequences, or from one flat one."""
    listed = list_sequences(sequences)
    try:
        lengths = np.fromiter(map(len, listed), np.int64, len(listed))
        joined = listed.ravel() if isinstance(listed, np.ndarray) else np.concatenate(listed or [[]])
        values = indices("sequences", joined, count)
    except (TypeError, ValueError):
        # One at a time is slower, and names the entry at fault.
        parts = [indices(f"sequences[{at}]", sequence, count) for at, sequence in enumerate(listed)]
        lengths, values = np.array([len(part) for part in parts]), np.concatenate(parts)
    offsets = np.zeros(len(listed) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return Packed(values, offsets)


def list_sequences(sequences: Sequences | Iterable[Any]) -> Sequence[Any] | NDArray[Any]:
    """A list of sequences, or a matrix with one in each row. One flat sequence becomes the only one."""
    if hasattr(sequences, "__array__"):
        array = np.asarray(sequences)
        if array.ndim == 2 and array.shape[1] == 1 and len(array) > 1:
            raise MarkovError(f"sequences has shape {array.shape}: flatten it if it is one sequence")
        if array.ndim == 2 or (array.ndim == 1 and array.dtype != object):
            return np.atleast_2d(array)
    try:
        listed = list(sequences)  # type: ignore[arg-type]
    except TypeError:
        raise MarkovError(f"sequences is of type {type(sequences).__name__}, not a sequence") from None
    return [listed] if listed and (listed[0] is None or np.isscalar(listed[0])) else listed


def _all_indices(array: NDArray[Any], count: int) -> bool:
    if array.size == 0:
        return True
    if array.dtype.kind not in "biuf" or not (array.min() >= 0 and array.max() < count):
        return False
    return array.dtype.kind != "f" or bool((array == np.floor(array)).all())


def _subscripts(at: tuple[int, ...]) -> str:
    return "".join(f"[{index}]" for index in at)
