"""The loops of `measures.gaps`."""

import numpy as np

from fmx.arrays import Floats, Ints, Mask
from fmx.measures.kernels.lanes import (
    count_above,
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
    ends: Ints,
    groups: int,
    usable: Mask,
    steps: int,
    origins: int,
    columns: Ints,
    places: Ints,
    count: int,
    scale: Floats,
    thresholds: Floats,
    index: Ints,
    units: Floats,
    tile: Floats,
    by_pair: Floats,
    by_cell: Floats,
    cells: Ints,
    segments: int,
) -> None:
    zero, one = splat(0.0), splat(1.0)
    for group in range(groups):
        threshold, end = splat(thresholds[group]), ends[group + 1]
        for first in range(ends[group], end, TILE * WIDTH):
            last = first + TILE * WIDTH if first + TILE * WIDTH < end else end
            for column in range(count):
                segment, found = places[column] * groups + group, 0
                series, next_series = first // origins, (first // origins + 1) * origins
                for window in range(first, last):
                    if window == next_series:
                        series, next_series = series + 1, next_series + origins
                    index[found], units[found] = window * steps + columns[column], scale[series]
                    found += usable[index[found]]
                cells[segment] += found
                rows = (found + WIDTH - 1) // WIDTH
                for spare in range(found, rows * WIDTH):
                    index[spare], units[spare] = index[0], np.inf

                spreads, spreads_over = zero, 0
                for row in range(rows):
                    high, low, weight = splat(-np.inf), splat(-np.inf), one / load(units, row)
                    for member in range(sizes[group]):
                        offset = offsets[group * most + member]
                        value = gather(values, offset, index, row * WIDTH) * weight
                        store(tile, member * TILE + row, value)
                        high, low = larger(value, high), larger(zero - value, low)
                    spreads = spreads + (high + low)
                    spreads_over += count_above(high + low, threshold)
                by_cell[SUM * segments + segment] += total(spreads)
                by_cell[OVER * segments + segment] += spreads_over

                at = segment
                for j in range(1, sizes[group]):
                    for i in range(j):
                        gaps, over, widest = zero, zero, splat(by_pair[at + MOST * segments])
                        for row in range(rows):
                            gap = size(load(tile, i * TILE + row) - load(tile, j * TILE + row))
                            gaps, widest = gaps + gap, larger(gap, widest)
                            over = if_above(gap, threshold, over + one, over)
                        by_pair[at + SUM * segments] += total(gaps)
                        by_pair[at + OVER * segments] += total(over)
                        by_pair[at + MOST * segments] = highest(widest)
                        at += 3 * segments
