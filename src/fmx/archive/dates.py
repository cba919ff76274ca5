"""A block's dates and their truths."""

from dataclasses import dataclass

import numpy as np

from fmx.arrays import Floats, Ints

TICK_SPAN = 1 << 40
"""More ticks than any series has, so that series x TICK_SPAN + tick sorts by series, then time."""


@dataclass
class Dates:
    """Every time that is a target or has a truth, sorted by series and time."""

    bounds: Ints
    """Where each series' dates begin, and then their number."""
    key: Ints
    """series x TICK_SPAN + the steps since its first date. Holidays are not steps."""
    time: Ints
    truth: Floats

    @property
    def series(self) -> Ints:
        return self.key // TICK_SPAN

    def earlier(self, index: Ints, steps: int) -> Floats:
        """The truths exactly so many steps before these dates; NaN where there is none."""
        wanted, found = self.key[index] - steps, np.maximum(index - steps, 0)
        truths, elsewhere = self.truth[found], np.flatnonzero(self.key[found] != wanted)
        truths[elsewhere] = np.nan
        after_gap = elsewhere[wanted[elsewhere] % TICK_SPAN < TICK_SPAN // 2]
        found = np.searchsorted(self.key, wanted[after_gap])
        truths[after_gap] = np.where(
            self.key[found] == wanted[after_gap], self.truth[found], np.nan
        )
        return truths

    def changes(self, steps: int) -> Floats:
        """Each truth's distance from the one so many steps before."""
        change = np.full(len(self.key), np.nan)
        np.subtract(self.truth[:-steps], self.truth[steps:], out=change[steps:])
        uneven = np.ones(len(change), bool)  # Where so many steps back is not so many dates back.
        uneven[steps:] = self.key[steps:] - self.key[:-steps] != steps
        rows = np.flatnonzero(uneven)
        change[rows] = self.earlier(rows, steps) - self.truth[rows]
        return np.abs(change, out=change)
