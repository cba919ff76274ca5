"""The loops of `measures.warping`. Each cell waits for its neighbour, so lanes hold other pairs."""

import numpy as np

from fmx.arrays import Floats
from fmx.measures.kernels.lanes import load, smaller, splat, store
from fmx.measures.kernels.layout import WARPED, WIDTH

_ROWS = WARPED // WIDTH


def kernel(
    left: Floats,
    right: Floats,
    pairs: int,
    steps: int,
    u: Floats,
    v: Floats,
    above: Floats,
    below: Floats,
    costs: Floats,
) -> None:
    for start in range(0, pairs, WARPED):
        width = min(WARPED, pairs - start)
        for lane in range(width):
            for i in range(steps):
                at = (start + lane) * steps + i
                u[i * WARPED + lane], v[i * WARPED + lane] = left[at], right[at]
        for k in range((steps + 1) * _ROWS):
            store(above, k, splat(0.0 if k < _ROWS else np.inf))
        for i in range(steps):
            for row in range(_ROWS):
                store(below, row, splat(np.inf))
            for j in range(steps):
                for row in range(_ROWS):
                    k = j * _ROWS + row
                    gap = load(u, i * _ROWS + row) - load(v, k)
                    before = smaller(load(above, k), load(above, k + _ROWS))
                    store(below, k + _ROWS, gap * gap + smaller(before, load(below, k)))
            above, below = below, above
        for lane in range(width):
            costs[start + lane] = above[steps * WARPED + lane]
