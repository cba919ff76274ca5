"""The loops of `measures.decisions`."""

import numpy as np

from fmx.arrays import Floats, Ints
from fmx.measures.kernels.lanes import gather, if_above, larger, load, smaller, splat, store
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

RISING, FALLING, STEEPEST, FLATTEST = range(PER_STEP)


def kernel(
    values: Floats,
    offsets: Ints,
    most: int,
    sizes: Ints,
    groups: Ints,
    batches: int,
    cells: Ints,
    n: int,
    start: Floats,
    still: Floats,
    inverse: Floats,
    marks: Floats,
    steps: Floats,
    out: Floats,
    slopes: Floats,
) -> None:
    """`marks` holds the highest and minus the lowest of the peak, the trough, their times and the
    net change. An unknown start is NaN, which is above nothing, so it counts for nothing.
    """
    zero, one, lowest = splat(0.0), splat(1.0), splat(-np.inf)
    for batch in range(batches):
        margin, members = load(still, batch), sizes[groups[batch]]
        for row in range(MARKS):
            store(marks, row, lowest)
        for row in range(n * PER_STEP):
            store(steps, row, zero if row % PER_STEP < STEEPEST else lowest)
        for member in range(members):
            offset, before = offsets[groups[batch] * most + member], load(start, batch)
            peak, trough, peak_time, trough_time = lowest, splat(np.inf), zero, zero
            for t in range(n):
                value = gather(values, offset, cells, batch * WIDTH * n + t, n)
                peak_time = if_above(value, peak, splat(t), peak_time)
                trough_time = if_above(trough, value, splat(t), trough_time)
                peak, trough = larger(value, peak), smaller(value, trough)
                move, before = value - before, value
                for camp in range(t * PER_STEP, t * PER_STEP + STEEPEST):
                    store(steps, camp, load(steps, camp) + if_above(move, margin, one, zero))
                    store(steps, camp + STEEPEST, larger(move, load(steps, camp + STEEPEST)))
                    move = zero - move
            mark, change = peak, before - load(start, batch)
            for row in range(0, MARKS, 2):
                store(marks, row, larger(mark, load(marks, row)))
                store(marks, row + 1, larger(zero - mark, load(marks, row + 1)))
                mark, trough, peak_time, trough_time = trough, peak_time, trough_time, change

        for row in range(SPREADS):
            store(out, row * batches + batch, load(marks, 2 * row) + load(marks, 2 * row + 1))
        lesser_end = smaller(load(marks, MARKS - 2), load(marks, MARKS - 1))
        store(out, ENDS_APART * batches + batch, if_above(lesser_end, margin, one, zero))
        contested, minority, largest = zero, zero, zero
        for t in range(n):
            at = t * PER_STEP
            fewer = smaller(load(steps, at + RISING), load(steps, at + FALLING))
            contested, minority = contested + smaller(fewer, one), minority + fewer
            largest = larger(fewer, largest)
            for side in range(2):
                slope = load(steps, at + STEEPEST + side) * load(inverse, batch)
                store(slopes, (side * n + t) * batches + batch, slope)
        store(out, CONTESTED * batches + batch, contested)
        store(out, MINORITY * batches + batch, minority / splat(members))
        store(out, MOST_MINORITY * batches + batch, largest / splat(members))
