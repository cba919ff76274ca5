"""How forecasts of one target change from one origin to the next.

Forecasts are [..., series, origin, horizon]. A cell that revises nothing is paired with itself,
so its change is 0.
"""

from functools import cached_property
from typing import Any, Literal

import numpy as np

from fmx.arrays import Floats, Ints, Mask, ratio
from fmx.measures.kernels.arguments import flat
from fmx.measures.kernels.layout import WIDTH
from fmx.measures.kernels.running import run

FIGURES = ("loss", "excess", "overshoot", "change", "size", "squared")
MOMENTS = ("lag_a", "lag_b", "lag_aa", "lag_bb", "lag_ab")

Axes = Literal["", "h", "o", "oh", "so", "soh"]
"""Those of series, origin and horizon that are summed."""


class Revisions:
    """Which of some cells [series, origin, horizon] revise which."""

    def __init__(self, cells: Mask, previous: Ints, truth: Floats) -> None:
        """`previous` is the flat index of each cell's target one origin earlier, or -1."""
        previous = previous.reshape(cells.shape)
        self.cells, self.known = cells, cells & ~np.isnan(truth)
        self.revised = cells & (previous >= 0) & cells.take(previous)
        own = np.arange(cells.size).reshape(cells.shape)
        self.previous = np.where(self.revised, previous, own)
        self.truth = truth if self.known.all() else np.where(self.known, truth, 0.0)

    @cached_property
    def follows(self) -> Mask:
        """Where a cell revises a revision."""
        return self.revised.take(self.previous)

    def earlier(self, values: Floats) -> Floats:
        """Each cell's value one origin earlier, or its own where it revises nothing."""
        return values.reshape(*values.shape[:-3], -1).take(self.previous, -1)

    @cached_property
    def for_kernel(self) -> list[Any]:
        def padded(values: Any, dtype: Any, spare: int = 0) -> Any:
            parts = values.ravel(), np.full(WIDTH, spare)
            return np.concatenate(parts, dtype=dtype, casting="unsafe")

        depth = np.add(self.revised, self.follows, dtype=np.uint8)
        previous = padded(self.previous, np.int32, self.cells.size - 1)
        masks = padded(depth, np.uint8), padded(self.known, np.uint8)
        return [previous, *masks, padded(self.truth, np.float64)]


def sum_revisions(
    forecasts: Floats,
    revisions: Revisions,
    axes: Axes = "oh",
    levels: Floats | float = 0.5,
    lagged: bool = False,
) -> dict[str, Floats]:
    """The FIGURES of each cell, summed. Summed series leave an axis of length 1.

    - `loss` is twice the pinball loss at `levels` [..., series]. Summed series take the first's.
    - `excess` volatility is the distance from the new forecast to the interval between the old one
      and the truth. That is QL(new, old) - QL(y, old) + QL(y, new) at any level. `overshoot` is the
      part of it where the truth is strictly between the two.
    - `change` is |new - old| / (|new| + |old|), with 0/0 = 0. sFPC is 200 x its mean.
    - `size` and `squared` are those of new - old.
    - If `lagged`, the MOMENTS are sums over pairs of successive revisions (a, b) of a target.

    Source: Potosnak et al. 2026.
    """
    assert forecasts.shape[-3:] == revisions.cells.shape and (axes == "oh" or not lagged)
    *leading, series, origins, horizons = forecasts.shape
    each, cells = origins * horizons, series * origins * horizons
    length, period, kept = {
        "": (each, each, (series, origins, horizons)),
        "h": (horizons, 0, (series, origins)),
        "o": (each, horizons, (series, horizons)),
        "oh": (each, 0, (series,)),
        "so": (cells, horizons, (1, horizons)),
        "soh": (cells, 0, (1,)),
    }[axes]
    names, rows = FIGURES + MOMENTS * lagged, forecasts.size // cells
    out = np.empty((len(names), rows * int(np.prod(kept)) + WIDTH))
    levels = flat(np.broadcast_to(levels, (*leading, series)))
    given = flat(forecasts), rows, cells, *revisions.for_kernel, levels, series
    run("revisions", *given, length, period, lagged, np.empty(each + WIDTH), out, *out.shape)
    return {name: sums[:-WIDTH].reshape(*leading, *kept) for name, sums in zip(names, out)}


def total(values: Floats | Mask, axes: Axes) -> Floats:
    """As `sum_revisions` sums. einsum is quicker than `sum` over short axes."""
    values = np.asarray(values, float)
    if "s" in axes:
        values = values.sum(-3, keepdims=True)
    return np.einsum("...oh->..." + "".join(axis for axis in "oh" if axis not in axes), values)


def autocorrelation(moments: Floats, pairs: Floats) -> Floats:
    """Pearson's correlation from the MOMENTS (Nordhaus 1987). NaN if either side is constant."""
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
