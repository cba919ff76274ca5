"""The loop of `measures.revisions.sum_revisions`."""

from typing import Any

from fmx.arrays import Floats
from fmx.measures.kernels.lanes import (
    gather,
    if_above,
    larger,
    ones,
    put,
    read,
    size,
    smaller,
    splat,
    take,
    total,
)
from fmx.measures.kernels.layout import WIDTH


def kernel(
    values: Floats,
    rows: int,
    cells: int,
    previous: Any,
    depth: Any,
    known: Any,
    truth: Floats,
    levels: Floats,
    series: int,
    length: int,
    period: int,
    lagged: int,
    changes: Floats,
    out: Floats,
    figures: int,
    stride: int,
) -> None:
    """Sum runs of `length` cells: whole, or with a `period`, one sum for each place in it.

    Lanes past a period's end are written too, and then overwritten. So every figure in `out`, like
    every array of cells, has a spare row of lanes.
    """
    zero, one, two = splat(0.0), splat(1.0), splat(2.0)
    at = 0
    for row in range(rows):
        start = row * cells
        for first in range(0, cells, length):
            end, level = first + length, two * splat(levels[row * series + first * series // cells])
            for place in range(0, period if period else 1, WIDTH):
                loss = excess = overshoot = relative = sizes = squares = zero
                a = b = aa = bb = ab = zero
                for cell in range(first + place, end, period if period else WIDTH):
                    if start + cell + WIDTH <= rows * cells:
                        new = read(values, start + cell)
                    else:
                        new = take(values, start + cell, rows * cells)
                    old = gather(values, start, previous, cell)
                    inside = ones(end - cell)
                    deep = read(depth, cell) * inside
                    change = if_above(deep, zero, new - old, zero)
                    error = new - read(truth, cell)
                    error = if_above(read(known, cell) * inside, zero, error, zero)

                    step, both = size(change), size(new) + size(old)
                    outward = larger(smaller(change, error), zero - larger(change, error))
                    loss = loss + larger((two - level) * error, zero - level * error)
                    excess = excess + larger(zero, outward)
                    overshoot = overshoot + if_above(step, size(error), larger(zero, outward), zero)
                    relative = relative + if_above(step, zero, step / both, step)
                    sizes, squares = sizes + step, squares + step * step
                    if lagged:
                        put(changes, cell - first, change)
                        before = if_above(deep, one, gather(changes, -first, previous, cell), zero)
                        after = if_above(deep, one, change, zero)
                        a, b, ab = a + before, b + after, ab + before * after
                        aa, bb = aa + before * before, bb + after * after

                sums = loss, excess, overshoot, relative, sizes, squares, a, b, aa, bb, ab
                for figure in range(figures):
                    if period:
                        put(out, figure * stride + at + place, sums[figure])
                    else:
                        out[figure * stride + at] = total(sums[figure])
            at += period if period else 1
