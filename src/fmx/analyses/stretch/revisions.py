"""Pair each cell with the forecast of the same target from the origin before."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fmx.archive.panel import Panel
from fmx.arrays import Floats, Ints
from fmx.measures import stretching


def reviser(panel: Panel, resumed: Ints | None = None) -> Callable[[Floats, Floats], Floats]:
    """`stretching.revisions` on this panel.

    `resumed` (series, horizon) is the first origin's `steps`, where saved factors precede it.
    """
    has_cell, horizons = panel.grid.date >= 0, panel.shape[2]
    cells = np.flatnonzero(has_cell)
    # By window and then target, so the cells are in order, and one window back is a subtraction.
    keys = cells // horizons << 32 | panel.grid.date.ravel()[cells]
    wanted = keys - (1 << 32)
    found = keys.searchsorted(wanted)
    paired = keys[found] == wanted
    earlier = np.tile(np.arange(horizons), (*panel.shape[:2], 1))
    earlier.put(cells[paired], cells[found[paired]] % horizons)
    steps = panel.grid.horizons[earlier] - panel.grid.horizons
    if resumed is not None:
        steps[:, 0] = resumed
    return partial(stretching.revisions, earlier=earlier, steps=steps)


def last_origins(panel: Panel) -> Ints:
    """(series,) the row of each one's last origin."""
    return (panel.grid.date >= 0).any(2).sum(1) - 1
