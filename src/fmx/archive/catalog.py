"""An archive's names, and which series share a block."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fmx.archive.keys import Integers
from fmx.archive.lookup import Lookup
from fmx.arrays import Floats, Ints
from fmx.readers.layout import MEAN, MEDIAN
from fmx.readers.names import SERIES_JOINER, tidy_name, tidy_names

# Blocks depend on the data alone, so neither threads nor the memory budget change a sum.
BLOCK_VALUES = 1 << 21

# A forecast's variant: one of these, then the quantile levels in order, then the samples.
POINT, MEDIAN_OUTPUT, MEAN_OUTPUT, FIRST_LEVEL = range(4)


@dataclass(frozen=True)
class Catalog:
    series_keys: pl.Series
    of_met: Integers
    """The series' numbers, in the order that indexing met them."""
    models: list[str]
    levels: Floats
    samples: list[str]
    values: int
    """How many forecasts were read, at most."""
    block_starts: Ints
    """The first series of each block, and then the number of series."""
    last_slices: Ints
    """The last slice that may hold rows of each block."""

    @cached_property
    def series(self) -> pl.Series:
        return self.series_keys.str.replace_all(SERIES_JOINER, "/", literal=True)

    @cached_property
    def lookups(self) -> dict[str, Lookup]:
        names: dict[str, Any] = {
            "series": self.series_keys,
            "model": self.models,
            "sample": self.samples,
        }
        return {
            role: Lookup(pl.Series(own, dtype=pl.String)) for role, own in names.items() if len(own)
        }

    @cached_property
    def block_of(self) -> Integers:
        """Each series' block."""
        sizes = np.diff(self.block_starts)
        return np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes))).repeat(sizes)

    @property
    def is_tidy(self) -> bool:
        """Whether no name is blank, has stray spaces, or spells an accent in two characters."""
        keys = self.series_keys.to_frame("name")
        same = keys.select(tidy_name(pl.col("name")).eq_missing(pl.col("name")).all()).item()
        return same and tidy_names(self.models) == self.models

    @property
    def first_sample(self) -> int:
        return FIRST_LEVEL + len(self.levels)

    @property
    def variants(self) -> int:
        return self.first_sample + len(self.samples)

    def variant_of(self, levels: Floats) -> Integers:
        """NaN is a point forecast."""
        return self._variants.take(_millionths(levels))

    @cached_property
    def _variants(self) -> Integers:
        places = _millionths(np.array([MEDIAN, MEAN, *self.levels, np.nan]))
        variants = np.zeros(places.max() + 1, np.min_scalar_type(self.first_sample))
        variants[places] = [
            MEDIAN_OUTPUT,
            MEAN_OUTPUT,
            *range(FIRST_LEVEL, self.first_sample),
            POINT,
        ]
        return variants

    def describe(self, variant: int) -> str:
        if variant < FIRST_LEVEL:
            return ("forecasts", "medians", "means")[variant]
        if variant < self.first_sample:
            return f"{self.levels[variant - FIRST_LEVEL]:g} quantiles"
        return "values of one sample"


def _millionths(levels: Floats) -> Ints:
    """Levels have six decimals. They are counted from MEAN, the lowest, and NaN comes after 1."""
    places = np.fmin(levels, 1.000001)
    places *= 1e6
    places += 0.5 - 1e6 * MEAN
    return places.astype(np.int64)


def plan_blocks(sizes: Ints) -> Ints:
    """Runs of series that hold about BLOCK_VALUES when each is padded to the longest."""
    starts = [0]
    while starts[-1] < len(sizes):
        ahead = sizes[starts[-1] :][: BLOCK_VALUES // sizes[starts[-1]] + 1]
        padded = np.maximum.accumulate(ahead) * np.arange(1, len(ahead) + 1)
        starts.append(starts[-1] + max(1, int(np.searchsorted(padded, BLOCK_VALUES, "right"))))
    return np.array(starts)
