"""Array types, and small helpers that every layer shares."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def ratio(top: ArrayLike, bottom: ArrayLike, otherwise: float = np.nan) -> Floats:
    """Divide, with `otherwise` where the denominator is 0."""
    top, bottom = np.broadcast_arrays(top, bottom)
    return np.divide(top, bottom, out=np.full(top.shape, otherwise), where=bottom != 0)


def masked_sum(values: Floats, mask: Mask, axis: int | tuple[int, ...] = (-2, -1)) -> Floats:
    """Sum the values where the mask holds. The others may be NaN."""
    return (values if mask.all() else np.where(mask, values, 0.0)).sum(axis)
