"""How far members disagree on what someone would act on: peaks, troughs and direction."""

import numpy as np

from fmx.arrays import Floats, Ints
from fmx.measures.distances import aligned, fill_lanes, flat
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
    n = cells.shape[1]
    rows, live = fill_lanes(group, len(sizes))
    found, slopes = np.empty((DECIDED, len(rows))), np.empty((2, n, len(rows)))
    members = flat(values), flat(offsets), offsets.shape[1], flat(sizes)
    padded = cells if len(rows) == len(cells) else cells[rows]
    paths = flat(group[rows[::WIDTH]]), len(rows) // WIDTH, flat(padded), n
    scratch = aligned(MARKS), aligned(n * PER_STEP)
    by_path = (flat(each[rows]) for each in (start, zeta * scale, 1 / scale))
    run("decisions", *members, *paths, *by_path, *scratch, found, slopes)

    known = ~np.isnan(start)
    slopes[:, 0, ~known[rows]] = 0
    angles = np.add(*np.arctan(slopes, out=slopes))
    angle, widest = (each[live] * (180 / np.pi) for each in (angles.sum(0), angles.max(0)))
    found = found if live.all() else found.compress(live, 1)
    spreads = [*found[:2] / scale, *found[2:SPREADS] / n]
    contested, minority, most_minority, ends_apart = found[SPREADS:]
    steps = n - 1 + known
    out = np.ones((3, SPREADS + 4, len(start)))
    out[0] = [*spreads, contested, minority, angle, ends_apart]
    out[1, SPREADS:] = [steps, steps, steps, known]
    out[2] = [*spreads, contested > 0, most_minority, widest, ends_apart]
    out[2][out[1] == 0] = np.nan
    return out
