"""How far members disagree on what someone would act on: peaks, troughs and direction."""

from dataclasses import dataclass

import numpy as np

from fmx.arrays import Floats, Ints, Mask
from fmx.measures.distance_names import DECISIONS
from fmx.measures.kernels.arguments import aligned, flat, trajectories
from fmx.measures.kernels.layout import (
    ANGLE,
    CONTESTED,
    DECIDED,
    ENDS_APART,
    MARKS,
    MOST_ANGLE,
    MOST_MINORITY,
    PER_STEP,
    SPREADS,
    WIDTH,
)
from fmx.measures.kernels.running import run

_CHUNK_CELLS = 1 << 15


@dataclass
class Decisions:
    """Rows are the decisions, and columns the trajectories."""

    total: Floats
    """Over a trajectory's steps."""
    largest: list[Floats]
    """NaN where nothing is counted."""
    has_start: Mask


def counted(trajectories: Ints, with_start: Ints, steps: int) -> Ints:
    """(decision, ...): how many cases the totals of so many trajectories hold."""
    moves = (steps - 1) * trajectories + with_start
    return np.stack([*[trajectories] * SPREADS, moves, moves, moves, with_start])


def decisions(
    values: Floats,
    offsets: Ints,
    sizes: Ints,
    ends: Ints,
    cells: Ints,
    start: Floats,
    scale: Floats,
    zeta: Floats,
) -> Decisions:
    """The forecasts are given as to `distances.compare`.

    `start` is the truth one step before the first target; where it is NaN, what needs it is not
    counted. Peak and trough values are in units of the scale, their times are shares of the
    horizon, and angles are degrees.
    """
    count, n = cells.shape
    size = min(count, max(1, _CHUNK_CELLS // n))
    found, slopes = np.empty((DECIDED, count + WIDTH)), np.empty((2, n, size + WIDTH))
    scratch = np.empty(n * WIDTH, np.int64), aligned(MARKS), aligned(n * PER_STEP)
    for first in range(0, count, size):
        last = min(first + size, count)
        low, high = ends.searchsorted(first, "right") - 1, ends.searchsorted(last)
        own_ends, rows = ends[low : high + 1].clip(first, last) - first, slice(first, last)
        run(
            "decisions",
            *trajectories(values, offsets[low:high], sizes[low:high], own_ends, cells[rows]),
            *(flat(by_row[rows]) for by_row in (start, scale, zeta)),
            *scratch,
            *(found.ravel()[first:], found.shape[1], slopes, slopes.shape[2]),
        )
        angles = slopes[..., : last - first]
        angles = np.add(*np.arctan(angles, out=angles))
        found[ANGLE, rows] = np.degrees(angles.sum(0))
        found[MOST_ANGLE, rows] = np.degrees(angles.max(0))

    found, has_start = found[:, :count], ~np.isnan(start)
    largest = [found[CONTESTED] > 0, found[MOST_MINORITY], found[MOST_ANGLE]]
    largest = [np.where(has_start | (n > 1), row, np.nan) for row in largest]
    ends_apart = np.where(has_start, found[ENDS_APART], np.nan)
    return Decisions(found[: len(DECISIONS)], [*found[:SPREADS], *largest, ends_apart], has_start)
