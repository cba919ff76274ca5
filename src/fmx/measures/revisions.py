"""How forecasts of one target change from one origin to the next.

Forecasts are [..., series, origin, horizon]. A cell that revises nothing is paired with itself,
so its change is 0 and most sums need no mask.
"""

from functools import cached_property

import numpy as np

from fmx.arrays import Floats, Ints, Mask, ratio

_TINY = np.finfo(np.float64).smallest_subnormal


class Revisions:
    """Which of some cells [series, origin, horizon] revise which, with weights for summing."""

    def __init__(self, cells: Mask, previous: Ints, truth: Floats) -> None:
        """`previous` is the flat index of each cell's target one origin earlier, or -1."""
        previous = previous.reshape(cells.shape)
        known = cells & ~np.isnan(truth)
        self.cells = cells
        self.complete = bool(cells.all())
        self.revised = cells & (previous >= 0) & cells.take(previous)
        own = np.arange(cells.size).reshape(cells.shape)
        self.previous = np.where(self.revised, previous, own)
        self.truth = truth if known.all() else np.where(known, truth, 0.0)
        # A weight of None leaves nothing out, and saves a multiplication.
        self.known = None if known.all() else known.astype(float)
        self.judged = None if (known | ~self.revised).all() else self.known

    @cached_property
    def follows(self) -> Floats:
        """1 where a cell revises a revision, else 0."""
        return self.revised.take(self.previous).astype(float)

    def earlier(self, values: Floats) -> Floats:
        """Each cell's value one origin earlier, or its own where it revises nothing."""
        return values.reshape(*values.shape[:-3], -1).take(self.previous, -1)

    def later(self, values: Floats) -> Floats:
        """The value of the cell that revises each cell, or 0 where none does."""
        source, revised = self._revisers
        return values.reshape(*values.shape[:-3], -1).take(source, -1) * revised

    @cached_property
    def _revisers(self) -> tuple[Ints, Mask]:
        source = np.full(self.cells.shape, -1)
        source.ravel()[self.previous[self.revised]] = np.flatnonzero(self.revised)
        return source, source >= 0


class Moves:
    """The revisions that some forecasts make. Every array has the forecasts' shape.

    Its speed is that of memory, so it works in place and holds few arrays at once.
    """

    def __init__(self, forecasts: Floats, revisions: Revisions) -> None:
        self.new = forecasts if revisions.complete else np.where(revisions.cells, forecasts, 0.0)
        self.old = revisions.earlier(self.new)
        self.truth = revisions.truth
        change, error = self.change(), self.error()
        self.outward = np.signbit(change) == np.signbit(error)
        self.size, self.miss = np.abs(change, out=change), np.abs(error, out=error)

    def change(self) -> Floats:
        return self.new - self.old

    def error(self) -> Floats:
        return self.new - self.truth

    def relative_change(self) -> Floats:
        """|new - old| / (|new| + |old|), with 0/0 = 0. sFPC is 200 x its mean.

        Source: Potosnak et al. 2026.
        """
        both = self.new + self.old  # |a| + |b| is the larger of |a + b| and |a - b|
        np.maximum(np.abs(both, out=both), self.size, out=both)
        both += _TINY
        return np.divide(self.size, both, out=both)

    def excess(self) -> Floats:
        """Excess volatility: the distance from `new` to the interval between `old` and the truth.

        That is QL(new, old) - QL(y, old) + QL(y, new) at any level (Potosnak et al. 2026): the
        smaller of the change and the new error where they point the same way, else 0.
        """
        excess = np.minimum(self.size, self.miss)
        excess *= self.outward
        return excess

    def overshoots(self) -> Mask:
        """Of the revisions with any excess, those where the truth is strictly between."""
        return self.miss < self.size


def total(values: Floats, weights: Floats | None = None, by_horizon: bool = False) -> Floats:
    """Sum values x weights to [..., series], or to [..., series, horizon].

    einsum needs no temporary and, unlike BLAS, adds in one order on any number of threads.
    """
    operands = [values] if weights is None else [values, weights]
    subscripts = ",".join(["...oh"] * len(operands)) + ("->...h" if by_horizon else "->...")
    return np.einsum(subscripts, *operands)


def pool_series(values: Floats, weights: Floats | None = None) -> Floats:
    """Sum values x weights to [..., 1, origin, horizon]."""
    operands = [values] if weights is None else [values, weights]
    return np.einsum(",".join(["...soh"] * len(operands)) + "->...oh", *operands)[..., None, :, :]


def lag_moments(change: Floats, revisions: Revisions) -> Floats:
    """Sums over pairs of successive revisions (a, b) of a target: a, b, aa, bb, ab.

    The result is [5, ..., series]. `change` is overwritten.
    """
    a = revisions.earlier(change)
    b = np.multiply(change, revisions.follows, out=change)
    return np.stack([total(a), total(b), total(a, a), total(b, b), total(a, b)])


def autocorrelation(moments: Floats, pairs: Floats) -> Floats:
    """Pearson's correlation from `lag_moments` (Nordhaus 1987). NaN if either side is constant."""
    a, b, aa, bb, ab = ratio(moments, pairs)
    spread_a, spread_b = aa - a * a, bb - b * b
    varies = (spread_a > 1e-12 * aa) & (spread_b > 1e-12 * bb)
    spread = np.sqrt(np.where(varies, spread_a * spread_b, 0.0))
    return np.clip(ratio(ab - a * b, spread), -1, 1)


def flip_flop(paths: Floats, lengths: Ints) -> Floats:
    """(sum |increments| - (max - min)) / (K - 2) of paths [..., step, path] (Griffiths et al.).

    `lengths` is each path's K, at least 3. A shorter path is padded by repeating an end.
    """
    steps = np.diff(paths, axis=-2)
    travelled = np.abs(steps, out=steps).sum(-2)
    return np.maximum(travelled - np.ptp(paths, axis=-2), 0) / (lengths - 2)
