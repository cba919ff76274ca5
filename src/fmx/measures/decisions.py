"""How far members disagree on what someone would act on: peaks, troughs and direction."""

import numpy as np

from fmx.arrays import Floats, Ints
from fmx.measures.distance_names import DECISIONS
from fmx.measures.kernels.arguments import aligned, flat, trajectories
from fmx.measures.kernels.layout import DECIDED, MARKS, PER_STEP, SPREADS, WIDTH
from fmx.measures.kernels.running import run


def decisions(
    values: Floats,
    offsets: Ints,
    sizes: Ints,
    cells: Ints,
    group: Ints,
    start: Floats,
    scale: Floats,
    zeta: Floats,
) -> Floats:
    """(3, decision, trajectory): the total, the number and the largest over a trajectory's steps.

    The forecasts are given as to `distances.compare`. `start` is the truth one step before the
    first target; where it is NaN, what needs it is not counted. Peak and trough values are in
    units of the scale, their times are shares of the horizon, and angles are degrees.
    """
    count, n = cells.shape
    pitch = count + WIDTH
    found, slopes = np.empty((DECIDED, pitch)), np.empty((2, n, pitch))
    paths = trajectories(values, offsets, sizes, cells, group)
    scratch = np.empty(n * WIDTH, np.int64), aligned(MARKS), aligned(n * PER_STEP)
    run("decisions", *paths, *map(flat, (start, scale, zeta)), *scratch, found, slopes, pitch)

    slopes, known = slopes[..., :count], ~np.isnan(start)
    angles = np.add(*np.arctan(slopes, out=slopes))
    contested, minority, most_minority, ends_apart = found[SPREADS:, :count]
    out = np.ones((3, len(DECISIONS), count))
    out[::2, :SPREADS] = found[:SPREADS, :count]
    out[0, SPREADS:] = contested, minority, np.degrees(angles.sum(0)), ends_apart
    out[1, SPREADS:-1], out[1, -1] = n - 1 + known, known
    out[2, SPREADS:] = contested > 0, most_minority, np.degrees(angles.max(0)), ends_apart
    out[2, SPREADS:][out[1, SPREADS:] == 0] = np.nan
    return out
