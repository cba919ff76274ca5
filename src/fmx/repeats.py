"""Hold once the columns that start over, as a long file's keys and truths do for each model."""

from dataclasses import dataclass

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Cycle:
    """All through a table, these columns start over after so many rows."""

    rows: int
    columns: frozenset[str]


class RepeatingRows:
    """A cycle is taken to end where the slowest column of codes first changes.

    Each later batch borrows the columns that are the same at its place in the first cycle.
    """

    def __init__(self) -> None:
        self._held: list[pl.DataFrame] = []
        self.height = self._period = 0
        self._steady: dict[str, int | None] = {}
        """The first cell of each column of codes that has not changed yet."""
        self._cycles: list[pl.Series] | None = None
        """The first cycle twice over, of each column that has kept to it."""

    def add(self, batch: pl.DataFrame) -> None:
        if batch.is_empty():
            return
        self._find_period(batch)
        if batch.height > self._period:  # Cycles shorter than a batch would make tiny chunks.
            self._cycles = []
            return self._hold(batch, [])
        in_first = max(0, self._period - self.height)
        if in_first:
            self._hold(batch.head(in_first), [])
        self._hold(rest := batch.slice(in_first), self._repeated(rest))

    @property
    def cycle(self) -> Cycle:
        return Cycle(self._period, frozenset(own.name for own in self._cycles or ()))

    def joined(self) -> pl.DataFrame:
        """Each column in the widest type that it came in."""
        return pl.concat(self._held, how="vertical_relaxed")

    def _hold(self, batch: pl.DataFrame, repeated: list[pl.Series]) -> None:
        columns = batch.to_dict() | {cells.name: cells for cells in repeated}
        start = 0
        # Polars copies a frame whose columns are not all cut at the same rows.
        for length in repeated[0].chunk_lengths() if repeated else [batch.height]:
            self._held.append(pl.DataFrame([own.slice(start, length) for own in columns.values()]))
            start += length
        self.height += batch.height

    def _find_period(self, batch: pl.DataFrame) -> None:
        if not self.height:
            self._steady = {own.name: own[0] for own in batch if own.dtype.is_integer()}
        for name, first in list(self._steady.items()):
            if (changed := batch[name].to_numpy() != first).any():
                self._period = max(self._period, self.height + int(changed.argmax()))
                self._cycles = None
                del self._steady[name]

    def _repeated(self, batch: pl.DataFrame) -> list[pl.Series]:
        if self._cycles is None:
            self._cycles = list(pl.concat([self.joined().head(self._period)] * 2))
        place = self.height % self._period, batch.height
        self._cycles = [own for own in self._cycles if _same(own.slice(*place), batch[own.name])]
        return [own.slice(*place) for own in self._cycles]


def _same(earlier: pl.Series, cells: pl.Series) -> bool:
    if cells.dtype != pl.Float64:
        return earlier.equals(cells)
    # By their bits, since 0.0 equals -0.0. There a null is a NaN.
    same = np.array_equal(earlier.to_numpy().view(np.int64), cells.to_numpy().view(np.int64))
    return same and (not (earlier.has_nulls() or cells.has_nulls()) or earlier.equals(cells))
