"""Hold once the columns that start over, as a long file's keys and truths do for each model."""

import polars as pl


class RepeatingRows:
    """A cycle is taken to end where the slowest column first changes.

    Each later batch borrows the columns that are the same at its place in the first cycle.
    """

    def __init__(self) -> None:
        self._held: list[pl.DataFrame] = []
        self.height = self._period = 0
        self._steady: list[pl.Series] = []
        """The first cell of each column that has not changed yet."""
        self._cycles: list[pl.Series] | None = None
        """The first cycle twice over, of each column that has kept to it."""

    def add(self, batch: pl.DataFrame) -> None:
        self._find_period(batch)
        is_long = 0 < batch.height <= self._period  # Short cycles would make tiny chunks.
        repeated = self._repeated(batch) if is_long and self._period <= self.height else []
        start = 0
        # Polars copies a frame whose columns are not all cut at the same rows.
        for length in repeated[0].chunk_lengths() if repeated else [batch.height]:
            borrowed = [cells.slice(start, length) for cells in repeated]
            self._held.append(batch.slice(start, length).with_columns(borrowed))
            start += length
        self.height += batch.height

    def joined(self) -> pl.DataFrame:
        """Each column in the widest type that it came in."""
        return pl.concat(self._held, how="vertical_relaxed")

    def _find_period(self, batch: pl.DataFrame) -> None:
        firsts, self._steady = self._steady if self.height else list(batch.head(1)), []
        for first in firsts:
            if (changed := batch[first.name].ne_missing(first)).any():
                self._period = max(self._period, self.height + changed.arg_true()[0])
                self._cycles = None
            else:
                self._steady.append(first)

    def _repeated(self, batch: pl.DataFrame) -> list[pl.Series]:
        if self._cycles is None:
            self._cycles = list(pl.concat([self.joined().head(self._period)] * 2))
        place = self.height % self._period, batch.height
        self._cycles = [own for own in self._cycles if _same(own.slice(*place), batch[own.name])]
        return [own.slice(*place) for own in self._cycles]


def _same(earlier: pl.Series, cells: pl.Series) -> bool:
    if cells.dtype == pl.Float64:  # By their bits, since 0.0 equals -0.0.
        earlier, cells = (own.reinterpret(dtype=pl.Int64) for own in (earlier, cells))
    return earlier.equals(cells)
