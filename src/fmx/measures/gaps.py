"""The absolute gap between two members in one cell, for every pair of members."""

from dataclasses import dataclass

import numpy as np

from fmx.arrays import Floats, Ints, pair_count
from fmx.measures.distance_names import MARGIN
from fmx.measures.distances import aligned, fill_lanes, flat
from fmx.measures.kernels.layout import TILE, WIDTH
from fmx.measures.kernels.running import run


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
    run(
        "gaps",
        flat(values),
        flat(offsets),
        members,
        flat(sizes),
        flat(cells[rows]),
        flat(ends),
        flat(group),
        len(group),
        live / scale[rows],
        flat(thresholds + MARGIN),
        aligned(members * TILE),
        pairs,
        pairs.shape[1],
        spread,
    )
    return Gaps(pairs, spread[live])
