"""The loops of `measures.gaps`."""

import numpy as np

from fmx.arrays import Floats, Ints
from fmx.measures.kernels.lanes import (
    gather,
    highest,
    if_above,
    larger,
    load,
    size,
    splat,
    store,
    total,
)
from fmx.measures.kernels.layout import MOST, OVER, SUM, TILE, WIDTH


def kernel(
    values: Floats,
    offsets: Ints,
    most: int,
    sizes: Ints,
    cells: Ints,
    ends: Ints,
    groups: Ints,
    segments: int,
    inverse: Floats,
    thresholds: Floats,
    tile: Floats,
    out: Floats,
    pairs: int,
    spread: Floats,
) -> None:
    zero, one = splat(0.0), splat(1.0)
    for segment in range(segments):
        group = groups[segment]
        threshold = splat(thresholds[group])
        for first in range(ends[segment], ends[segment + 1], TILE):
            rows = min(TILE, ends[segment + 1] - first)
            for row in range(rows):
                high = low = splat(-np.inf)
                for member in range(sizes[group]):
                    value = gather(
                        values, offsets[group * most + member], cells, (first + row) * WIDTH, 1
                    )
                    value = value * load(inverse, first + row)
                    store(tile, member * TILE + row, value)
                    high, low = larger(value, high), larger(zero - value, low)
                store(spread, first + row, high + low)
            at = segment * pairs * 3
            for j in range(1, sizes[group]):
                for i in range(j):
                    gaps, over, widest = zero, zero, zero
                    for row in range(rows):
                        gap = size(load(tile, i * TILE + row) - load(tile, j * TILE + row))
                        gaps, widest = gaps + gap, larger(gap, widest)
                        over = if_above(gap, threshold, over + one, over)
                    out[at + SUM] += total(gaps)
                    out[at + OVER] += total(over)
                    out[at + MOST] = max(out[at + MOST], highest(widest))
                    at += 3
