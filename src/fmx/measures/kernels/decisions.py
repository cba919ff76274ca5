"""The loops of `measures.decisions`."""

import numpy as np

from fmx.arrays import Floats, Ints
from fmx.measures.kernels.lanes import (
    if_above,
    larger,
    load,
    put,
    smaller,
    splat,
    store,
    take,
)
from fmx.measures.kernels.layout import (
    CONTESTED,
    ENDS_APART,
    MARKS,
    MINORITY,
    MOST_MINORITY,
    PER_STEP,
    SPREADS,
    WIDTH,
)
from fmx.measures.kernels.trajectories import index_lanes, step_lanes

RISING, FALLING, STEEPEST, FLATTEST = range(PER_STEP)


def kernel(
    values: Floats,
    offsets: Ints,
    most: int,
    sizes: Ints,
    ends: Ints,
    groups: int,
    cells: Ints,
    n: int,
    start: Floats,
    scale: Floats,
    zeta: Floats,
    index: Ints,
    marks: Floats,
    steps: Floats,
    out: Floats,
    pitch: int,
    slopes: Floats,
    slope_pitch: int,
) -> None:
    """`marks` holds the highest and minus the lowest of the peak, the trough, their times and the
    net change. An unknown start is NaN, which is above nothing, so it counts for nothing.

    Spare lanes are written too: the next group overwrites them, or they fall on padding.
    """
    zero, one, lowest = splat(0.0), splat(1.0), splat(-np.inf)
    for group in range(groups):
        end, members = ends[group + 1], sizes[group]
        for first in range(ends[group], end, WIDTH):
            index_lanes(cells, n, first, end, index)
            begin, unit = take(start, first, end), take(scale, first, end)
            margin = take(zeta, first, end) * unit
            for row in range(MARKS):
                store(marks, row, lowest)
            for row in range(n * PER_STEP):
                store(steps, row, zero if row % PER_STEP < STEEPEST else lowest)
            for member in range(members):
                offset, before = offsets[group * most + member], begin
                peak, trough, peak_time, trough_time = lowest, splat(np.inf), zero, zero
                for t in range(n):
                    value = step_lanes(values, offset, index, n, t)
                    peak_time = if_above(value, peak, splat(t), peak_time)
                    trough_time = if_above(trough, value, splat(t), trough_time)
                    peak, trough = larger(value, peak), smaller(value, trough)
                    move, before = value - before, value
                    for camp in range(t * PER_STEP, t * PER_STEP + STEEPEST):
                        store(steps, camp, load(steps, camp) + if_above(move, margin, one, zero))
                        store(steps, camp + STEEPEST, larger(move, load(steps, camp + STEEPEST)))
                        move = zero - move
                mark, change = peak, before - begin
                for row in range(0, MARKS, 2):
                    store(marks, row, larger(mark, load(marks, row)))
                    store(marks, row + 1, larger(zero - mark, load(marks, row + 1)))
                    mark, trough, peak_time, trough_time = trough, peak_time, trough_time, change

            for row in range(SPREADS):
                spread = load(marks, 2 * row) + load(marks, 2 * row + 1)
                put(out, row * pitch + first, spread / (unit if row < 2 else splat(n)))
            lesser_end = smaller(load(marks, MARKS - 2), load(marks, MARKS - 1))
            put(out, ENDS_APART * pitch + first, if_above(lesser_end, margin, one, zero))
            contested, minority, largest, inverse = zero, zero, zero, one / unit
            for t in range(n):
                at = t * PER_STEP
                fewer = smaller(load(steps, at + RISING), load(steps, at + FALLING))
                contested, minority = contested + smaller(fewer, one), minority + fewer
                largest = larger(fewer, largest)
                for side in range(2):
                    slope = load(steps, at + STEEPEST + side)
                    slope = if_above(slope, lowest, slope * inverse, zero)
                    put(slopes, (side * n + t) * slope_pitch + first, slope)
            put(out, CONTESTED * pitch + first, contested)
            put(out, MINORITY * pitch + first, minority / splat(members))
            put(out, MOST_MINORITY * pitch + first, largest / splat(members))
