"""The absolute gap between two members in one cell, for every pair of members."""

from dataclasses import dataclass

import numpy as np

from fmx.arrays import Floats, Ints, Mask, pair_count
from fmx.measures.distance_names import MARGIN
from fmx.measures.kernels.arguments import aligned, cleared, flat
from fmx.measures.kernels.layout import TILE, WIDTH
from fmx.measures.kernels.running import run


@dataclass
class Gaps:
    pairs: Floats
    """(SUM, OVER or MOST, group, pair, place) over cells."""
    spread: Floats
    """(SUM or OVER, group, place) over cells, of the largest gap of any pair."""
    cells: Ints
    """(group, place)."""


def compare_cells(
    values: Floats,
    offsets: Ints,
    sizes: Ints,
    ends: Ints,
    usable: Mask,
    columns: Ints,
    scale: Floats,
    thresholds: Floats,
) -> Gaps:
    """Sum over the `usable` cells (series, origin, horizon) of each group, at some horizons.

    Group g has the windows from ends[g] to ends[g + 1], and flat cell c of its m-th member is
    values[offsets[g, m] + c] / its series' scale. `columns` has the horizon for each place of the
    result, or -1. Pairs are numbered as in `distances.Comparison`.
    """
    members, places = offsets.shape[1], np.flatnonzero(columns >= 0)
    segments = len(columns), len(sizes)
    pairs = cleared((max(1, pair_count(members)), 3, *segments))
    spread, cells = cleared((2, *segments)), cleared(segments, np.int64)
    run(
        "gaps",
        flat(values),
        flat(offsets),
        members,
        flat(sizes),
        flat(ends),
        len(sizes),
        np.ascontiguousarray(usable).view(np.uint8),
        usable.shape[2],
        usable.shape[1],
        flat(columns[places]),
        flat(places),
        len(places),
        flat(scale),
        flat(thresholds + MARGIN),
        np.empty(TILE * WIDTH, np.int64),
        aligned(TILE),
        aligned(members * TILE),
        pairs,
        spread,
        cells,
        cells.size,
    )
    return Gaps(pairs.transpose(1, 3, 0, 2), spread.transpose(0, 2, 1), cells.T)
