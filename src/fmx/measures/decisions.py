"""How far members disagree on what someone would act on: peaks, troughs and direction."""

import numpy as np

from fmx.arrays import Floats, Ints
from fmx.measures.compiled import kernel
from fmx.measures.distance_names import DECISIONS
from fmx.measures.distances import fill_lanes, flat
from fmx.measures.lanes import WIDTH, gather, if_above, larger, load, splat, store

# The kernel's rows: for each of these marks its highest value over members and minus its lowest...
PEAK, TROUGH, PEAK_TIME, TROUGH_TIME, NET_CHANGE = range(5)
MARKS = 10
# ...and then, for each step, the members rising and falling, and the same two for the increment.
RISING, FALLING, STEEPEST, FLATTEST = range(4)
PER_STEP = 4


def decisions(
    values: Floats,
    offsets: Ints,
    sizes: Ints,
    cells: Ints,
    group: Ints,
    start: Floats,
    scale: Floats,
    zeta: Floats,
) -> dict[str, Floats]:
    """Each measure by trajectory, or by (step, trajectory); NaN where it needs an unknown start.

    The forecasts are given as to `distances.compare`. `start` is the truth one step before the
    first target. Peak and trough values are in units of the scale, their times are shares of the
    horizon, and angles are degrees.
    """
    n = cells.shape[1]
    rows, live = fill_lanes(group, len(sizes))
    still = zeta * scale
    found = np.zeros((MARKS + PER_STEP * n, len(rows)))
    marks, steps = found[:MARKS], found[MARKS:].reshape(n, PER_STEP, -1)
    marks[:] = steps[:, STEEPEST:] = -np.inf
    keys = (flat(offsets), offsets.shape[1], flat(sizes), flat(group[rows[::WIDTH]]))
    _extremes(flat(values), *keys, flat(cells[rows]), n, start[rows], still[rows], found.ravel())
    if not live.all():
        marks, steps = marks.compress(live, -1), steps.compress(live, -1)

    spread = marks[::2] + marks[1::2]
    fewer = np.minimum(steps[:, RISING], steps[:, FALLING])
    contested, minority = (fewer > 0).astype(float), fewer / sizes[group].astype(float)
    ends_apart = (marks[2 * NET_CHANGE :].min(0) > still).astype(float)
    slopes = np.arctan(steps[:, STEEPEST:] * (1 / scale))
    angle = (slopes[:, 0] + slopes[:, 1]) * (180 / np.pi)
    unknown = np.isnan(start)
    contested[0, unknown] = minority[0, unknown] = angle[0, unknown] = ends_apart[unknown] = np.nan
    found_values = (*spread[:2] / scale, *spread[2:4] / n, contested, minority, angle, ends_apart)
    return dict(zip(DECISIONS, found_values))


@kernel
def _extremes(
    values: Floats,
    offsets: Ints,
    most: int,
    sizes: Ints,
    groups: Ints,
    cells: Ints,
    n: int,
    start: Floats,
    still: Floats,
    out: Floats,
) -> None:
    zero, one, batches = splat(0.0), splat(1.0), len(groups)
    for batch in range(batches):
        margin = load(still, batch)
        for member in range(sizes[groups[batch]]):
            offset, before = offsets[groups[batch] * most + member], load(start, batch)
            peak, trough, peak_time, trough_time = splat(-np.inf), splat(np.inf), zero, zero
            for t in range(n):
                value = gather(values, offset, cells, batch * WIDTH * n + t, n)
                peak_time = if_above(value, peak, splat(t), peak_time)
                trough_time = if_above(trough, value, splat(t), trough_time)
                peak, trough = larger(value, peak), if_above(trough, value, value, trough)
                move, before = value - before, value
                up = (MARKS + t * PER_STEP) * batches + batch
                for side in range(2):  # Rising, then falling.
                    camp, widest = up + side * batches, up + (STEEPEST + side) * batches
                    store(out, camp, load(out, camp) + if_above(move, margin, one, zero))
                    store(out, widest, larger(move, load(out, widest)))
                    move = zero - move
            mark, change, row = peak, before - load(start, batch), batch
            for _ in range(MARKS // 2):
                store(out, row, larger(mark, load(out, row)))
                store(out, row + batches, larger(zero - mark, load(out, row + batches)))
                mark, trough, peak_time, trough_time = trough, peak_time, trough_time, change
                row += 2 * batches
