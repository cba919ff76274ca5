"""Seven distances between trajectories, for every pair of members (arXiv 2610.09994).

For trajectories u, v of length n, with increments du, dv:

    magnitude   sqrt(mean (u - v)^2)
    increment   sqrt(mean (du - dv)^2)
    volatility  |mean |du| - mean |dv||
    direction   the share of increments whose signs differ
    shape       (1 - Pearson's rho) / 2
    spectral    the distance between the amplitude spectra of the unit trajectories, / sqrt(2)
    timing      |the lag of the highest cross-correlation| / the largest lag tried
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fmx.arrays import Floats, Ints, pair_count
from fmx.measures.distance_names import MARGIN
from fmx.measures.kernels.arguments import aligned, cleared, flat, trajectories
from fmx.measures.kernels.layout import BY_LAG, COUNT, LAGS_AT_ONCE, PER_LAG, WIDTH
from fmx.measures.kernels.running import run


@dataclass
class Comparison:
    """Pair p = j (j - 1) / 2 + i is a group's i-th and j-th members, with i < j."""

    totals: Floats
    """(group, pair, distance) sums over trajectories."""
    over: Any
    """(group, pair, distance) numbers of trajectories above the threshold."""
    of_largest: Floats
    """(SUM, OVER or MOST, group, distance) over trajectories, of the maxima over pairs."""
    largest: Floats
    """(distance, trajectory) maxima over pairs."""
    farthest: Floats
    """(trajectory,) the pair with the largest `lead` distance."""


def compare(
    values: Floats,
    offsets: Ints,
    sizes: Ints,
    ends: Ints,
    cells: Ints,
    truth: Floats | None,
    scale: Floats,
    zeta: Floats,
    thresholds: Floats,
    lead: int = 0,
    timing: bool = True,
) -> Comparison:
    """Compare every pair of members on every trajectory.

    Group g has sizes[g] members, and the trajectories from ends[g] to ends[g + 1]. Step t of
    trajectory r, for its m-th member, is (values[offsets[g, m] + cells[r, t]] - truth[cells[r, t]])
    / scale[r]. `zeta` is by trajectory, and `thresholds` is (group, distance).
    """
    n, members, groups = cells.shape[1], offsets.shape[1], len(sizes)
    lags = max(0, n - max(2, (n + 1) // 2)) if timing else 0
    angle = 2 * np.pi * np.arange(n) / n
    pitch = BY_LAG * (n + LAGS_AT_ONCE) + PER_LAG * (lags + LAGS_AT_ONCE + 1) | 1
    # Groups are innermost in memory, where numpy is quick to work on thousands of them.
    totals = cleared((max(1, pair_count(members)), COUNT, groups))
    over, of_largest = cleared(totals.shape, np.int32), cleared((COUNT, 3, groups))
    largest = np.empty((COUNT + 1, len(cells) + WIDTH))
    run(
        "distances",
        *trajectories(values, offsets, sizes, ends, cells),
        flat(np.zeros(0) if truth is None else truth),
        truth is not None,
        flat(scale),
        flat(zeta),
        flat(thresholds + MARGIN),
        np.stack([np.cos(angle), np.sin(angle)], 1),
        lags,
        lead,
        aligned(members * pitch),
        pitch,
        np.empty(n * WIDTH, np.int64),
        aligned(n + COUNT + 2 * LAGS_AT_ONCE),
        aligned(COUNT + 1),
        totals,
        over,
        of_largest,
        largest,
        largest.shape[1],
    )
    largest = largest[:, : len(cells)]
    by_pair = totals.transpose(2, 0, 1), over.transpose(2, 0, 1)
    return Comparison(*by_pair, of_largest.transpose(1, 2, 0), largest[:COUNT], largest[COUNT])
