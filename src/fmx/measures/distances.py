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
from fmx.measures.kernels.layout import BY_LAG, COUNT, LAGS_AT_ONCE, PER_LAG, WIDTH
from fmx.measures.kernels.running import run


@dataclass
class Comparison:
    """Pair p = j (j - 1) / 2 + i is a group's i-th and j-th members, with i < j."""

    totals: Floats
    """(group, pair, distance) sums over trajectories."""
    over: Any
    """(group, pair, distance) numbers of trajectories above the threshold."""
    largest: Floats
    """(trajectory, distance) maxima over pairs."""
    farthest: Ints
    """(trajectory,) the pair with the largest `lead` distance."""


def compare(
    values: Floats,
    offsets: Ints,
    sizes: Ints,
    cells: Ints,
    group: Ints,
    truth: Floats | None,
    scale: Floats,
    zeta: Floats,
    thresholds: Floats,
    lead: int = 0,
    timing: bool = True,
) -> Comparison:
    """Compare every pair of members on every trajectory.

    Step t of trajectory r, for the m-th of the sizes[g] members of its group g = group[r], is
    (values[offsets[g, m] + cells[r, t]] - truth[cells[r, t]]) / scale[r]. `group` is sorted, `zeta`
    is by trajectory, and `thresholds` is (group, distance).
    """
    n, members = cells.shape[1], offsets.shape[1]
    rows, live = fill_lanes(group, len(sizes))
    lags = max(0, n - max(2, (n + 1) // 2)) if timing else 0
    angle = 2 * np.pi * np.arange(n) / n
    pitch = BY_LAG * (n + LAGS_AT_ONCE) + PER_LAG * (lags + LAGS_AT_ONCE + 1) | 1
    totals = np.zeros((len(sizes), max(1, pair_count(members)), COUNT))
    over = np.zeros(totals.shape, np.int32)
    largest = np.zeros((len(rows) // WIDTH, COUNT + 1, WIDTH))
    padded = cells if len(rows) == len(cells) else cells[rows]
    run(
        "distances",
        flat(values),
        flat(offsets),
        members,
        flat(sizes),
        flat(padded),
        n,
        flat(group[rows[::WIDTH]]),
        len(largest),
        flat(np.zeros(0) if truth is None else truth),
        truth is not None,
        flat(1 / scale[rows]),
        flat(zeta[rows]),
        live.astype(float),
        flat(thresholds + MARGIN),
        np.stack([np.cos(angle), np.sin(angle)], 1),
        lags,
        lead,
        aligned(members * pitch),
        pitch,
        aligned(n + COUNT + 2 * LAGS_AT_ONCE),
        totals,
        over,
        totals.shape[1],
        largest,
    )
    by_trajectory = largest.transpose(1, 0, 2).reshape(COUNT + 1, -1)
    by_trajectory = by_trajectory if live.all() else by_trajectory.compress(live, 1)
    return Comparison(totals, over, by_trajectory[:COUNT].T, by_trajectory[COUNT].astype(np.int64))


def fill_lanes(group: Ints, groups: int) -> tuple[Ints, Any]:
    """Rows, with each group's last repeated until it fills its lanes, and which are not repeats."""
    ends = np.searchsorted(group, np.arange(groups + 1))
    padded = -(-np.diff(ends) // WIDTH) * WIDTH
    rows = np.arange(padded.sum()) + np.repeat(ends[:-1] - (padded.cumsum() - padded), padded)
    last = np.repeat(ends[1:] - 1, padded)
    return np.minimum(rows, last), rows <= last


def aligned(rows: int) -> Floats:
    """Zeroed lanes, each row within one cache line."""
    space = np.zeros((rows + 1) * WIDTH)
    return space[-space.ctypes.data // 8 % WIDTH :][: rows * WIDTH]


def flat(array: Any) -> Any:
    """Contiguous, and of one type whatever its origin, so that each kernel is compiled once."""
    return np.ascontiguousarray(array, np.float64 if array.dtype.kind == "f" else np.int64)
