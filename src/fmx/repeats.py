"""Hold once the columns that start over, as a long file's keys and truths do for each model."""

import numpy as np
import polars as pl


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
        # Cycles shorter than a batch would make tiny chunks.
        repeated = self._repeated(batch) if batch.height <= self._period <= self.height else []
        columns = batch.to_dict() | {cells.name: cells for cells in repeated}
        start = 0
        # Polars copies a frame whose columns are not all cut at the same rows.
        for length in repeated[0].chunk_lengths() if repeated else [batch.height]:
            self._held.append(pl.DataFrame([own.slice(start, length) for own in columns.values()]))
            start += length
        self.height += batch.height

    def joined(self) -> pl.DataFrame:
        """Each column in the widest type that it came in."""
        return pl.concat(self._held, how="vertical_relaxed")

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
    if not earlier.equals(cells):
        return False
    if not cells.dtype.is_float():
        return True
    # 0.0 equals -0.0.
    return np.array_equal(np.signbit(earlier.to_numpy()), np.signbit(cells.to_numpy()))
