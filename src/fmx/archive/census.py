"""Count each series' forecasts, a slice at a time.

In a shuffled file every slice names most series. Grouping so many names afresh for each slice takes
five times as long as looking them up among those already met.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fmx.archive.block import size_of
from fmx.archive.keys import Integers
from fmx.archive.lookup import Lookup
from fmx.archive.runs import Runs
from fmx.arrays import Ints
from fmx.frames import frame_bytes

_MERGE_ROWS = 1 << 21
_ROWS_PER_NEW_NAME = 16


@dataclass(frozen=True)
class Numbered:
    """The series of a slice's rows."""

    numbers: Integers
    """Places among the series met, for all but the new rows."""
    new_rows: Ints
    new_names: pl.Series

    @property
    def is_small(self) -> bool:
        """Whether holding it is cheaper than reading the names again."""
        return len(self.new_rows) * _ROWS_PER_NEW_NAME < len(self.numbers)

    @property
    def size(self) -> int:
        """In bytes."""
        return size_of(self.numbers, self.new_rows) + frame_bytes(self.new_names.to_frame())

    def places(self, of_met: Integers, lookup: Lookup) -> Integers:
        """Each row's place among all series, given those of the series met and a lookup of all."""
        places = of_met.take(self.numbers)
        if not len(self.new_rows):
            return places
        before = self.new_rows - np.arange(len(self.new_rows))
        return np.insert(places, before, lookup.of_known(self.new_names))


@dataclass(frozen=True)
class Counted:
    """One slice's rows, each of which holds `width` forecasts."""

    width: int
    named: pl.DataFrame
    """Each `name` that was not found among those met, with its number of `rows`."""
    numbered: Numbered | None
    """None where the names come in runs or as codes, and so are not looked up."""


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
            numbers = np.full(len(runs.values), -1)
        else:
            numbers = self._lookup.of_any(runs.values)
        new = np.flatnonzero(numbers < 0)
        known = np.delete(numbers, new).astype(np.min_scalar_type(len(self.names)))
        new_names = runs.values.gather(new) + ""  # A copy, or it would keep every row's text.
        return Counted(width, Runs(new_names).counts(), Numbered(known, new, new_names))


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
        if counted.numbered:
            np.add.at(self._sizes, counted.numbered.numbers, counted.width)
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
