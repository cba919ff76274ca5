"""Arrays as the kernels take them."""

from typing import Any

import numpy as np

from fmx.arrays import Floats, Ints
from fmx.measures.kernels.layout import WIDTH


def trajectories(values: Floats, offsets: Ints, sizes: Ints, ends: Ints, cells: Ints) -> list[Any]:
    """The first arguments of a kernel that walks trajectories."""
    members = flat(values), flat(offsets), offsets.shape[1], flat(sizes)
    return [*members, flat(ends), len(sizes), flat(cells), cells.shape[1]]


def cleared(shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """Zeros to add to. Each page of `np.zeros` would fault twice: when read, and when written."""
    return np.full(shape, 0, dtype)


def aligned(rows: int) -> Floats:
    """Zeroed lanes, each row within one cache line."""
    space = np.zeros((rows + 1) * WIDTH)
    return space[-space.ctypes.data // 8 % WIDTH :][: rows * WIDTH]


def flat(array: Any) -> Any:
    """Contiguous, and of one type whatever its origin, so that each kernel is compiled once."""
    return np.ascontiguousarray(array, np.float64 if array.dtype.kind == "f" else np.int64)
