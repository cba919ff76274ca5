"""The loops of `measures.distances`.

Features are prepared once per member, a row of trajectories at a time; each pair then costs inner
products. Nothing of size pairs x trajectories is ever held.
"""

from typing import Any

from fmx.arrays import Floats, Ints
from fmx.measures.distance_names import MARGIN
from fmx.measures.kernels.compiling import helper
from fmx.measures.kernels.lanes import (
    count_above,
    differing_digits,
    highest,
    if_above,
    larger,
    load,
    multiply_add,
    ones,
    put,
    root,
    size,
    splat,
    store,
    take,
    total,
)
from fmx.measures.kernels.layout import (
    BY_LAG,
    COUNT,
    FALL,
    LAGS_AT_ONCE,
    MOST,
    OVER,
    PER_LAG,
    SIGN,
    SPECTRUM,
    SUM,
    UNIT,
    WIDTH,
)
from fmx.measures.kernels.trajectories import index_lanes, step_lanes

MAGNITUDE, INCREMENT, VOLATILITY, DIRECTION, SHAPE, SPECTRAL, TIMING = range(COUNT)
SIGNS_PER_ROW = 26  # As base-4 digits, in the 52 bits of a float.
_CACHE_ROWS = 1 << 13  # Half of a usual second-level cache.
# At lag k the head is u[: n - k] and the tail is u[k:], both of the unit trajectory.
HEAD_MEAN, HEAD_SQUARES, HEAD_FLAT, TAIL_SUM, TAIL_SQUARES, TAIL_FLAT = range(PER_LAG)


def kernel(
    values: Floats,
    offsets: Ints,
    most: int,
    sizes: Ints,
    ends: Ints,
    groups: int,
    cells: Ints,
    n: int,
    truth: Floats,
    errors: int,
    scale: Floats,
    zeta: Floats,
    thresholds: Floats,
    waves: Floats,
    lags: int,
    lead: int,
    features: Floats,
    pitch: int,
    index: Ints,
    scratch: Floats,
    top: Floats,
    totals: Floats,
    over: Ints,
    by_group: Floats,
    largest: Floats,
    stride: int,
) -> None:
    tile = _CACHE_ROWS // pitch + 1
    for group in range(groups):
        end = ends[group + 1]
        for first in range(ends[group], end, WIDTH):
            index_lanes(cells, n, first, end, index)
            inverse, live = splat(1.0) / take(scale, first, end), ones(end - first)
            for t in range(n):
                store(scratch, t, step_lanes(truth, 0, index, n, t) if errors else splat(0.0))
            for member in range(sizes[group]):
                at = member * pitch
                for t in range(n):
                    value = step_lanes(values, offsets[group * most + member], index, n, t)
                    store(features, at + t, (value - load(scratch, t)) * inverse)
                _prepare(features, at, n, lags, take(zeta, first, end), waves)

            for kind in range(COUNT + 1):
                store(top, kind, splat(0.0))
            # A tile of members stays in the cache while all later members are compared with it.
            for low in range(0, sizes[group], tile):
                for j in range(low + 1, sizes[group]):
                    for i in range(low, low + tile if low + tile < j else j):
                        _distances(features, i * pitch, j * pitch, n, lags, scratch)
                        pair = j * (j - 1) // 2 + i
                        leading, record = load(scratch, lead), load(top, lead)
                        store(top, COUNT, if_above(leading, record, splat(pair), load(top, COUNT)))
                        for kind in range(COUNT):
                            distance = load(scratch, kind) * live
                            threshold = splat(thresholds[group * COUNT + kind])
                            out = (pair * COUNT + kind) * groups + group
                            totals[out] += total(distance)
                            over[out] += count_above(distance, threshold)
                            store(top, kind, larger(distance, load(top, kind)))

            for kind in range(COUNT):
                widest, out = load(top, kind), kind * 3 * groups + group
                threshold = splat(thresholds[group * COUNT + kind])
                by_group[out + SUM * groups] += total(widest)
                by_group[out + OVER * groups] += count_above(widest, threshold)
                peak = larger(widest, splat(by_group[out + MOST * groups]))
                by_group[out + MOST * groups] = highest(peak)
            for kind in range(COUNT + 1):  # The next group overwrites the spare lanes.
                put(largest, kind * stride + first, load(top, kind))


@helper
def _prepare(features: Floats, at: int, n: int, lags: int, zeta: Any, waves: Floats) -> None:
    """From a member's values, fill in its other sections. SIGN's first row holds mean |du|."""
    zero, one, section = splat(0.0), splat(1.0), n + LAGS_AT_ONCE
    signs, unit, by_lag = at + SIGN * section, at + UNIT * section, at + BY_LAG * section
    variation, level = zero, load(features, at)
    for first in range(1, n, SIGNS_PER_ROW):
        digits = zero
        for t in range(first, min(first + SIGNS_PER_ROW, n)):
            move = load(features, at + t) - load(features, at + t - 1)
            digit = if_above(move, zeta, one, if_above(zero - move, zeta, one + one, zero))
            digits = multiply_add(digits, splat(4.0), digit)
            variation, level = variation + size(move), level + load(features, at + t)
        store(features, signs + 1 + first // SIGNS_PER_ROW, digits + splat(2.0**52))
    store(features, signs, variation * splat(1 / max(1, n - 1)))
    level = level * splat(1 / n)

    # Welford's update, from both ends: exact for a constant segment, as flatness needs.
    head, tail, head_squares, tail_squares = zero, zero, zero, zero
    for t in range(n):
        share, k = splat(1 / (t + 1)), n - 1 - t
        early, late = load(features, at + t) - level, load(features, at + k) - level
        head_step, tail_step = early - head, late - tail
        head, tail = multiply_add(head_step, share, head), multiply_add(tail_step, share, tail)
        head_squares = multiply_add(head_step, early - head, head_squares)
        tail_squares = multiply_add(tail_step, late - tail, tail_squares)
        if k <= lags:
            row, still = by_lag + k * PER_LAG, zeta * zeta * splat(t + 1)
            store(features, row + HEAD_MEAN, head)
            store(features, row + TAIL_SUM, tail * splat(t + 1))
            store(features, row + HEAD_SQUARES, head_squares)
            store(features, row + TAIL_SQUARES, tail_squares)
            store(features, row + HEAD_FLAT, if_above(head_squares, still, zero, one))
            store(features, row + TAIL_FLAT, if_above(tail_squares, still, zero, one))
    norm = if_above(load(features, by_lag + HEAD_FLAT), zero, zero, one / root(head_squares))
    for t in range(n):
        store(features, unit + t, (load(features, at + t) - level - head) * norm)
    for t in range(n):
        store(
            features,
            at + FALL * section + t,
            load(features, unit + t) - load(features, unit + t + 1),
        )
    for row in range(by_lag, by_lag + (lags + 1) * PER_LAG, PER_LAG // 2):
        store(features, row, load(features, row) * norm)
        store(features, row + 1, load(features, row + 1) * norm * norm)

    # A real signal's spectrum is symmetric, so half of it, weighted, gives the same distance.
    for frequency in range(1, n // 2 + 1):
        real, imaginary, phase = load(features, unit), zero, 0
        for t in range(1, n // 2 + 1):
            phase += frequency - (n if phase + frequency >= n else 0)
            early = load(features, unit + t)
            late = load(features, unit + (n if 2 * t == n else n - t))  # Row n is zero.
            real = multiply_add(early + late, splat(waves[2 * phase]), real)
            imaginary = multiply_add(early - late, splat(waves[2 * phase + 1]), imaginary)
        power = multiply_add(real, real, imaginary * imaginary)
        weight = splat((0.5 if 2 * frequency == n else 1.0) / n)
        store(features, at + SPECTRUM * section + frequency, root(power * weight))


@helper
def _distances(features: Floats, u: int, v: int, n: int, lags: int, out: Floats) -> None:
    """Write one pair's distances to the first rows of `out`. The rest holds each lag's score."""
    zero, one, section = splat(0.0), splat(1.0), n + LAGS_AT_ONCE
    signs, unit, spectrum = SIGN * section, UNIT * section, SPECTRUM * section
    u_lag, v_lag = u + BY_LAG * section, v + BY_LAG * section
    before = load(features, u) - load(features, v)
    apart = load(features, u + unit) - load(features, v + unit)
    magnitude, shape, increment, direction, spectral = (
        before * before,
        apart * apart,
        zero,
        zero,
        zero,
    )
    for t in range(1, n):
        gap = load(features, u + t) - load(features, v + t)
        magnitude = multiply_add(gap, gap, magnitude)
        increment = multiply_add(gap - before, gap - before, increment)
        apart = load(features, u + unit + t) - load(features, v + unit + t)
        shape, before = multiply_add(apart, apart, shape), gap
    for row in range(signs + 1, signs + 1 + (n + SIGNS_PER_ROW - 2) // SIGNS_PER_ROW):
        direction = direction + differing_digits(load(features, u + row), load(features, v + row))
    for frequency in range(1, n // 2 + 1):
        apart = load(features, u + spectrum + frequency) - load(features, v + spectrum + frequency)
        spectral = multiply_add(apart, apart, spectral)
    u_flat, v_flat = load(features, u_lag + HEAD_FLAT), load(features, v_lag + HEAD_FLAT)
    shape = (shape + size(u_flat - v_flat)) * splat(0.25)  # |u - v|^2 = 2 - 2 rho for unit vectors.
    per_move = splat(1 / max(1, n - 1))
    store(out, MAGNITUDE, root(magnitude * splat(1 / n)))
    store(out, INCREMENT, root(increment * per_move))
    store(out, VOLATILITY, size(load(features, u + signs) - load(features, v + signs)))
    store(out, DIRECTION, direction * per_move)
    store(out, SHAPE, if_above(shape, one, one, shape))
    store(out, SPECTRAL, if_above(spectral, one, one, root(spectral)))

    either_flat, best, k = larger(u_flat, v_flat), one - shape - shape, 1
    store(out, COUNT, best)
    any_flat = count_above(either_flat, zero)
    while k <= lags:
        last, tried = min(k + LAGS_AT_ONCE, lags + 1), False
        for step in range(LAGS_AT_ONCE):
            store(out, COUNT + k + step, zero - one)
        for turn_number in range(2):
            late, early = (v, u) if turn_number else (u, v)
            tails, heads = (
                late + BY_LAG * section + k * PER_LAG,
                early + BY_LAG * section + k * PER_LAG,
            )
            # By Cauchy-Schwarz no lag from here on can score above the segments' norms.
            reach = load(features, tails + TAIL_SQUARES) * load(features, heads + HEAD_SQUARES)
            if not count_above(larger(reach, either_flat), best * size(best)):
                continue
            # Two lags over two steps need only three products, by Karatsuba's trick:
            #   x0 y0 + x1 y1 = (x0 + x1) y1 + x0 (y0 - y1)
            #   x0 y1 + x1 y2 = (x0 + x1) y1 - x1 (y1 - y2)
            tried, ahead, falls = True, late + unit + k, late + FALL * section + k
            y1, fall0, fall1 = (
                load(features, ahead + 1),
                load(features, falls),
                load(features, falls + 1),
            )
            near, far, s0, s1, s2, s3 = zero, zero, zero, zero, zero, zero
            for half in range((n - k + 1) >> 1):
                t = 2 * half
                x0, x1 = load(features, early + unit + t), load(features, early + unit + t + 1)
                y3 = load(features, ahead + t + 3)
                fall2, fall3 = load(features, falls + t + 2), load(features, falls + t + 3)
                near, far = multiply_add(x0 + x1, y1, near), multiply_add(x0 + x1, y3, far)
                s0, s1 = multiply_add(x0, fall0, s0), multiply_add(x1, fall1, s1)
                s2, s3 = multiply_add(x0, fall2, s2), multiply_add(x1, fall3, s3)
                y1, fall0, fall1 = y3, fall2, fall3
            sums = near + s0, near - s1, far + s2, far - s3
            for step in range(LAGS_AT_ONCE):
                if k + step < last:
                    tail, head = tails + step * PER_LAG, heads + step * PER_LAG
                    score = sums[step] - load(features, tail + TAIL_SUM) * load(
                        features, head + HEAD_MEAN
                    )
                    if any_flat:
                        still = load(features, tail + TAIL_FLAT) * load(features, head + HEAD_FLAT)
                        score = if_above(either_flat, zero, still, score)
                    store(out, COUNT + k + step, larger(score, load(out, COUNT + k + step)))
                    best = larger(score, best)
        if not tried:
            break
        k = last
    best, chosen = best - splat(MARGIN), zero
    for lag in range(k - 1, -1, -1):
        chosen = if_above(best, load(out, COUNT + lag), chosen, splat(lag))
    store(out, TIMING, chosen / splat(max(1, lags)))
