"""The library's errors, and its checks of numbers and tables. Each names the entry at fault."""

import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from dicewatch.errors import DicewatchError
from dicewatch.markov.arrays import Floats

# A row this near to 1 is left as it is, so that a model made from another's tables is the same to the bit.
_EXACT = 1e-12
_LEAST_SLACK = 1e-3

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
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()  # what is masked becomes NaN below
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
    inexact = abs(array.sum(axis=-1) - 1) > _EXACT
    if np.count_nonzero(inexact):
        for at in map(tuple, np.argwhere(inexact)):
            array[at] /= _rounded_sum(name + _subscripts(at), array[at])
    array.flags.writeable = False
    return array


def pseudo_counts(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = weights(name, values)
    if array.shape not in ((), shape):
        raise MarkovError(f"{name} has shape {array.shape}, but should be one number or have shape {shape}")
    return array


def _rounded_sum(name: str, row: Floats) -> float:
    """The row's sum, if it is within 0.001 of 1, or as far off as rounding its entries can have put it."""
    total = math.fsum(row.clip(max=1e300).tolist())  # it raises where it would overflow
    excess = abs(total - 1) - _EXACT
    if excess > _LEAST_SLACK and excess > _rounding_slack(row):
        raise MarkovError(f"{name} sums to {total:g}, not 1")
    return total


def _rounding_slack(row: Floats) -> float:
    """Half a unit of each entry's last decimal, counting at least three. A zero is taken as exact."""
    entries = row[(row > 0) & (row <= 1)]
    slack = np.zeros(len(entries))
    for decimals in (5, 4, 3):
        # Close, not equal: the table may have been through single precision.
        slack[np.isclose(entries, entries.round(decimals), rtol=1e-7, atol=0)] = 0.5 / 10**decimals
    return float(slack.sum())


def _subscripts(at: tuple[int, ...]) -> str:
    return "".join(f"[{index}]" for index in at)
