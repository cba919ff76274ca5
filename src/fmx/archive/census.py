"""Count each series' forecasts, a slice at a time.

In a shuffled file every slice names most series. Grouping so many names afresh for each slice takes
five times as long as looking them up among those already met.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fmx.archive.keys import Integers
from fmx.archive.lookup import Lookup
from fmx.archive.runs import Runs
from fmx.arrays import Ints

_MERGE_ROWS = 1 << 21


@dataclass(frozen=True)
class Counted:
    """One slice's rows, each of which holds `width` forecasts."""

    width: int
    named: pl.DataFrame
    """Each `name` that was not looked up, with its number of `rows`."""
    numbers: Integers | None
    """The other rows' places among the series met. None where none was looked up."""

    @property
    def all_numbers(self) -> Integers | None:
        """Every row's, if all had been met."""
        return self.numbers if self.named.is_empty() else None


@dataclass(frozen=True)
class Met:
    """The series met so far. Later ones come after them, so their numbers stay true."""

    names: pl.Series

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.names)

    def count(self, runs: Runs, width: int) -> Counted:
        if not runs.spells_every_row:
            return Counted(width, runs.counts(), None)
        if self.names.is_empty():
            return Counted(width, runs.counts(), np.zeros(0, np.int32))
        numbers = self._lookup.of_any(runs.values)
        new = numbers < 0
        known = numbers[~new].astype(np.min_scalar_type(len(self.names)))
        return Counted(width, Runs(runs.values.filter(new)).counts(), known)


class Census:
    def __init__(self) -> None:
        self.met = Met(pl.Series("name", [], pl.String))
        self._names, self._sizes = self.met.names, np.zeros(0, np.int64)
        self._unmerged: list[pl.DataFrame] = []
        self._unmerged_rows = 0

    def add(self, counted: Counted) -> None:
        self._unmerged.append(counted.named.with_columns(pl.col("rows") * counted.width))
        self._unmerged_rows += counted.named.height
        # Merging costs as much as there are series, so it waits for as many new rows.
        due = self._unmerged_rows > len(self._names)
        if counted.numbers is not None:
            np.add.at(self._sizes, counted.numbers, counted.width)
            if due:
                self._merge()
                self.met = Met(self._names)
        elif due and self._unmerged_rows > _MERGE_ROWS:
            self._merge()

    def sorted(self) -> tuple[pl.Series, Ints, Integers]:
        """The names, their numbers of forecasts, and each one's place here in the order met."""
        self._merge()
        order = self._names.arg_sort().to_numpy()
        places = np.empty(len(order), np.int32)
        places[order] = np.arange(len(order))
        return self._names.gather(order).alias("series"), self._sizes[order], places

    def _merge(self) -> None:
        merged = pl.DataFrame({"name": self._names, "rows": self._sizes})
        merged = pl.concat([merged, *self._unmerged]).group_by("name", maintain_order=True).sum()
        self._names, self._sizes = merged["name"], merged["rows"].to_numpy(writable=True)
        self._unmerged, self._unmerged_rows = [], 0
