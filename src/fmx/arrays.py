"""Array types, and small helpers that every layer shares."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
T = TypeVar("T")
Integer = TypeVar("Integer", bound=np.integer)
Count = TypeVar("Count", int, Ints)


def ratio(top: ArrayLike, bottom: ArrayLike, otherwise: float = np.nan) -> Floats:
    """Divide, with `otherwise` where the denominator is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        out = np.asarray(np.divide(top, bottom, dtype=np.float64, order="C"))
    if (zero := np.equal(bottom, 0)).any():
        np.copyto(out, otherwise, where=zero)
    return out


def masked_sum(values: Floats, mask: Mask, axis: int | tuple[int, ...] = (-2, -1)) -> Floats:
    """Sum the values where the mask holds. The others may be NaN."""
    return (values if mask.all() else np.where(mask, values, 0.0)).sum(axis)


def relative(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """top / bottom, with 1 where they are equal, even at 0, and NaN where only `bottom` is 0."""
    return np.where(np.equal(top, bottom), 1.0, ratio(top, bottom))


def run_starts(keys: NDArray[np.integer]) -> Ints:
    """Where each run of equal keys begins."""
    begins = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=begins[1:])
    return np.flatnonzero(begins)


def repeated(values: NDArray[Integer], copies: int, stride: int = 0) -> NDArray[Integer]:
    """So many copies along the first axis, each `stride` above the one before."""
    if copies == 1:
        return values
    shifts = np.arange(copies, dtype=values.dtype) * stride
    return np.add.outer(shifts, values).reshape(-1, *values.shape[1:])


def batches(items: Sequence[T], sizes: Sequence[int], most: int) -> list[list[T]]:
    """Runs of items whose sizes add up to about `most`."""
    numbers = (np.cumsum(sizes) - sizes) // most
    return [list(items[a:b]) for a, b in pairwise([*run_starts(numbers), len(items)])]


def pair_count(members: Count) -> Count:
    return members * (members - 1) // 2
