"""Number the distinct rows of integer columns, without hashing and mostly without sorting."""

import numpy as np
from numpy.typing import NDArray

from fmx.arrays import Ints

Integers = NDArray[np.integer]
SPARSE_RANGE = 1 << 16
"""Numbers that lie so far apart are searched for a common unit."""


def distinct(*columns: Integers) -> tuple[Ints, Ints]:
    """Each row's rank among the distinct rows in sorted order, and one row for each rank."""
    rows = len(columns[0])
    if not rows:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    table_limit = 4 * rows + (1 << 16)
    key, span = np.zeros(rows, np.int64), 1
    for values in columns:
        low, high = int(values.min()), int(values.max())
        width = high - low + 1
        if width > SPARSE_RANGE:
            (values, width, _, _), low = compact(values), 0
        if width == 1:
            continue
        if span > 1 and span * width > table_limit:
            key, span = _counted(*_rank(key, span, table_limit))
        if span * width > 1 << 62:
            (values, width), low = _counted(*_rank(np.subtract(values, low), width, table_limit)), 0
        if span > 1:
            key *= width
        key += values
        key -= low
        span *= width
    return _rank(key, span, table_limit)


def _counted(ranks: Ints, examples: Ints) -> tuple[Ints, int]:
    return ranks, len(examples)


def is_ascending(*columns: Integers) -> bool:
    """Whether the rows are already distinct and sorted."""
    for rows in (slice(1000), slice(None)):  # Disorder usually shows at once.
        *major, minor = (values[rows] for values in columns)
        rises = minor[1:] > minor[:-1]
        for values in reversed(major):
            rises &= values[1:] == values[:-1]
            rises |= values[1:] > values[:-1]
        if not rises.all():
            return False
    return True


def starts(sorted_labels: Integers, count: int) -> Ints:
    """Where each label from 0 to count begins in a sorted array."""
    return np.searchsorted(sorted_labels, np.arange(count + 1, dtype=sorted_labels.dtype))


def compact(values: Integers) -> tuple[Ints, int, int, int]:
    """Small codes, their range, and the low and unit by which values = low + unit x codes.

    Timestamps are far apart, but on a grid.
    """
    low, high = int(values.min()), int(values.max())
    codes = np.subtract(values, low, dtype=np.int64)
    if high - low < SPARSE_RANGE:
        return codes, high - low + 1, low, 1
    some = np.concatenate([codes[:64], codes[:: len(codes) // 61 + 1], [high - low]])
    unit = int(np.gcd.reduce(some))
    while unit > 1:
        steps = codes // unit
        off_grid = np.multiply(steps, unit, out=steps) != codes
        if not off_grid.any():
            return np.floor_divide(codes, unit, out=codes), (high - low) // unit + 1, low, unit
        unit = int(np.gcd(unit, codes[off_grid.argmax()]))
    return codes, high - low + 1, low, 1


def _rank(key: Ints, span: int, table_limit: int) -> tuple[Ints, Ints]:
    """As `distinct`, for numbers from 0 up to `span`."""
    if span > table_limit:
        found, key = np.unique(key, return_inverse=True)
        span = len(found)
    examples: Integers = np.full(span, -1, np.int32 if len(key) < 1 << 31 else np.int64)
    examples[key] = np.arange(len(key), dtype=examples.dtype)
    present = np.flatnonzero(examples >= 0)
    if len(present) < span:
        ranks = np.empty(span, np.int64)
        ranks[present] = np.arange(len(present))
        key, examples = ranks.take(key), examples.take(present)
    return key, examples.astype(np.int64)
