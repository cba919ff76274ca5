"""A block's dates and windows, counted in each series' own steps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fmx.archive.dates import TICK_SPAN, Dates
from fmx.archive.keys import Integers, distinct
from fmx.archive.steps import Step, Steps, infer_steps
from fmx.arrays import Floats, Ints, run_starts
from fmx.readers.clock import Clock, instants


@dataclass
class DraftDates:
    """`Dates` while their ticks are being settled. Every series has one."""

    series: Ints
    time: Ints
    tick: Ints
    """Steps since the series' first date. Holidays are not steps."""
    truth: Floats

    @cached_property
    def bounds(self) -> Ints:
        return np.append(run_starts(self.series), len(self.series))

    @property
    def key(self) -> Ints:
        return self.series * TICK_SPAN + self.tick

    def crowded(self) -> Ints:
        """The dates that are on the same step as the next."""
        same = self.tick[1:] == self.tick[:-1]
        same[self.bounds[1:-1] - 1] = False
        return np.flatnonzero(same)

    def finished(self) -> Dates:
        return Dates(self.bounds, self.key, self.time, self.truth)


@dataclass
class Windows:
    """The runs of sorted cells that share a series and an origin."""

    first: Ints
    """Each one's first cell."""
    sizes: Ints
    series: Ints
    origin: Ints

    @staticmethod
    def of(series: Integers, origin: Integers, first_series: int) -> "Windows":
        """From the cells' series among all, and their origins as `Clock.encode` gives them."""
        begins = np.ones(len(series), bool)
        begins[1:] = (series[1:] != series[:-1]) | (origin[1:] != origin[:-1])
        first = np.flatnonzero(begins)
        owner = np.subtract(series[first], first_series, dtype=np.int64)
        return Windows(first, np.diff(first, append=len(series)), owner, instants(origin[first]))

    @property
    def last(self) -> Ints:
        return self.first + self.sizes - 1


@dataclass
class BlockSeries:
    """A block's series, numbered from 0, and the clock that their times are on."""

    names: pl.Series
    clock: Clock

    def __len__(self) -> int:
        return len(self.names)

    def name(self, series: int | np.integer) -> str:
        return f"series '{self.names[int(series)]}'"

    def steps(self, series: Ints, times: Ints, pinned: Step | None = None) -> Steps:
        """From times that are sorted and distinct."""
        each = len(times) // len(self)
        if not (each and self._share_times(series, times, each)):
            return infer_steps(series, times, len(self), self.clock, pinned)
        first = infer_steps(series[:each], times[:each], 1, self.clock, pinned)
        parts = first.unit, first.length, first.noon
        return Steps(self.clock, *(own.repeat(len(self)) for own in parts))

    def _share_times(self, series: Ints, times: Ints, each: int) -> bool:
        """Whether every series has the first one's, as is usual. That one then stands for all."""
        numbers = np.arange(len(self))
        return (
            np.array_equal(series[::each], numbers)
            and np.array_equal(series[each - 1 :: each], numbers)
            and bool((times.reshape(-1, each) == times[:each]).all())
        )

    def steps_of_any(self, series: Ints, times: Ints) -> Steps:
        """From times in any order."""
        rows = distinct(series, times)[1]
        return self.steps(series[rows], times[rows])
