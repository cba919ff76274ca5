"""The absolute gap between two members in one cell, for every pair of members."""

from dataclasses import dataclass

import numpy as np

from fmx.arrays import Floats, Ints, pair_count
from fmx.measures.compiled import kernel
from fmx.measures.distance_names import MARGIN
from fmx.measures.distances import aligned, fill_lanes, flat
from fmx.measures.lanes import (
    WIDTH,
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

TILE = 33  # Rows of lanes for each member at a time: odd, to spread them over the cache's sets.
SUM, OVER, MOST = range(3)


@dataclass
class Gaps:
    pairs: Floats
    """(segment, pair, 3): the gaps' sum, the number above the threshold, and the largest."""
    spread: Floats
    """(cell,) the largest gap of any pair."""


def compare_cells(
    values: Floats,
    offsets: Ints,
    sizes: Ints,
    cells: Ints,
    segment: Ints,
    group: Ints,
    scale: Floats,
    thresholds: Floats,
) -> Gaps:
    """Sum over the cells of each segment, such as one horizon of one group.

    Cell r of the m-th member of group g = group[segment[r]] is values[offsets[g, m] + cells[r]] /
    scale[r]. `segment` is sorted. Pairs are numbered as in `distances.Comparison`.
    """
    members = offsets.shape[1]
    rows, live = fill_lanes(segment, len(group))
    ends = np.searchsorted(segment[rows[::WIDTH]], np.arange(len(group) + 1))
    pairs = np.zeros((len(group), max(1, pair_count(members)), 3))
    spread = np.zeros(len(rows))
    _compare_cells(
        flat(values),
        flat(offsets),
        members,
        flat(sizes),
        flat(cells[rows]),
        flat(ends),
        flat(group),
        live / scale[rows],
        thresholds + MARGIN,
        aligned(members * TILE),
        pairs.ravel(),
        pairs.shape[1],
        spread,
    )
    return Gaps(pairs, spread[live])


@kernel
def _compare_cells(
    values: Floats,
    offsets: Ints,
    most: int,
    sizes: Ints,
    cells: Ints,
    ends: Ints,
    groups: Ints,
    inverse: Floats,
    thresholds: Floats,
    tile: Floats,
    out: Floats,
    pairs: int,
    spread: Floats,
) -> None:
    zero, one = splat(0.0), splat(1.0)
    for segment in range(len(groups)):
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
