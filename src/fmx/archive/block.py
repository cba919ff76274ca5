"""A run of whole series as dense arrays (series, origin, horizon), padded to the longest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fmx.archive.dates import Dates
from fmx.archive.keys import Integers
from fmx.archive.store import Cube, Held
from fmx.arrays import Ints, Mask


@dataclass
class Grid:
    """Where a block's cells lie in time. A series' origins come first, in order, then padding."""

    origin: Ints
    """(series, origin) instants."""
    origin_tick: Ints
    horizons: Ints
    date: Integers
    """Each cell's index in `dates`, so cells of one target share it. -1 where there is no cell."""
    dates: Dates
    forecasters: Integers
    """How many models have a point forecast in each cell."""
    split: Integers | None


@dataclass
class Contents:
    """A block's forecasts."""

    point: Cube
    """A row for every model of the archive."""
    extras: Cube
    """Quantiles and samples, sorted by model and then variant."""
    extra_model: Ints
    extra_variant: Ints
    point_cells: Integers
    """(model, series) numbers of point forecasts."""
    extra_cells: Integers
    derived: Mask
    """(model, series): the point forecasts only repeat the 0.5 quantile or the samples' mean."""


@dataclass
class Block(Contents):
    series: slice
    """Its range of the archive's series."""
    grid: Held[Grid]
    steps: list[str]
    """Each series' step, as --step spells it."""
    complete: bool
    """Every model has every cell."""
    counts: dict[str, Any]
    """What the archive reports: repeats, holidays, truths and so on."""

    @property
    def shape(self) -> tuple[int, int, int]:
        _, series, origins, horizons = self.point.shape
        return series, origins, horizons


def size_of(*arrays: Any) -> int:
    return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))
