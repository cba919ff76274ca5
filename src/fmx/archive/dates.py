"""A block's dates and their truths."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fmx.archive.keys import Integers
from fmx.arrays import Floats, Ints, repeated

TICK_SPAN = 1 << 40
"""More ticks than any series has, so that series x TICK_SPAN + tick sorts by series, then time."""


@dataclass
class Dates:
    """Every time that is a target or has a truth, sorted by series and time."""

    bounds: Ints
    """Where each series' dates begin, and then their number."""
    own_key: Ints
    """series x TICK_SPAN + the steps since its first date. Holidays are not steps."""
    own_time: Ints
    """Both are of all series, or of the first alone where the others are alike."""
    truth: Floats

    @property
    def copies(self) -> int:
        """How many series the first stands for, or 1."""
        return len(self.truth) // len(self.own_key)

    @property
    def key(self) -> Ints:
        return repeated(self.own_key, self.copies, TICK_SPAN)

    @property
    def series(self) -> Ints:
        return np.arange(len(self.bounds) - 1).repeat(np.diff(self.bounds))

    def times(self, index: Integers) -> Ints:
        return self.own_time.take(index - self._first_of_copy(index))

    def earlier(self, index: Ints, steps: int) -> Floats:
        """The truths exactly so many steps before these dates; NaN where there is none."""
        first = self._first_of_copy(index)
        found = self._before(index - first, steps)
        return np.where(found < 0, np.nan, self.truth.take(first + found))

    def changes(self, steps: int) -> Floats:
        """Each truth's distance from the one so many steps before."""
        key, truth = self.own_key, self.truth.reshape(self.copies, -1)
        change = np.empty(len(self.truth))
        np.subtract(self.truth[:-steps], self.truth[steps:], out=change[steps:])
        uneven = np.ones(len(key), bool)  # Where so many steps back is not so many dates back.
        uneven[steps:] = key[steps:] - key[:-steps] != steps
        rows = np.flatnonzero(uneven)
        found = self._before(rows, steps)
        before = np.where(found < 0, np.nan, truth.take(found, 1))
        change.reshape(truth.shape)[:, rows] = before - truth.take(rows, 1)
        return np.abs(change, out=change)

    def _first_of_copy(self, index: Integers) -> Any:
        return 0 if self.copies == 1 else index // len(self.own_key) * len(self.own_key)

    def _before(self, rows: Ints, steps: int) -> Ints:
        """The places in `own_key` exactly so many steps before these; -1 where there is none."""
        key = self.own_key
        wanted, found = key[rows] - steps, np.maximum(rows - steps, 0)
        elsewhere = np.flatnonzero(key[found] != wanted)
        found[elsewhere] = -1
        after_gap = elsewhere[wanted[elsewhere] % TICK_SPAN < TICK_SPAN // 2]
        places = np.searchsorted(key, wanted[after_gap])
        found[after_gap] = np.where(key[places] == wanted[after_gap], places, -1)
        return found
