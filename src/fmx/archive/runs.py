"""A column of names with few of them spelled out: as its runs, or as codes where it has none."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fmx.archive.block import size_of
from fmx.archive.keys import Integers
from fmx.frames import Coder, frame_bytes

CODING_TRIAL_ROWS = 1 << 13
_RUN_TRIAL_ROWS = 1 << 10
_SHORTEST_RUN = 3


def are_worth_coding(names: pl.Series) -> bool:
    """Whether the first names are a few, shuffled."""
    return _are_scattered(names) and _are_few(names)


def _are_few(names: pl.Series) -> bool:
    trial = names.head(CODING_TRIAL_ROWS)
    is_text = names.dtype in (pl.String, pl.Enum) and not names.has_nulls()
    return is_text and 2 * trial.n_unique() <= len(trial)


def _are_scattered(names: pl.Series) -> bool:
    trial = names.head(_RUN_TRIAL_ROWS)
    return len(trial.rle()) * _SHORTEST_RUN > len(trial)


def _spelled(names: pl.Series) -> pl.Series:
    return names.cast(pl.String) if names.dtype == pl.Enum else names


@dataclass(frozen=True)
class Runs:
    """Without `lengths`, there is a value for each row."""

    values: pl.Series
    lengths: Integers | None = None
    """How many rows each value stands for."""
    codes: Integers | None = None
    """Each row's index in `values`, where a few names are shuffled."""

    @staticmethod
    def of(names: pl.Series) -> "Runs":
        if isinstance(names.dtype, pl.Categorical):
            return Runs._coded(names, names.dtype.categories.to_series())
        if _are_scattered(names):
            if not _are_few(names):
                return Runs(_spelled(names))
            if isinstance(names.dtype, pl.Enum):
                return Runs._coded(names, names.dtype.categories)
            return Runs.of(names.cast(Coder().dtype))
        if (
            len(names)
            and names[0] is not None
            and names[0] == names[-1]
            and names.eq_missing(names[0]).all()
        ):
            return Runs(_spelled(names.gather([0])), np.array([len(names)]))
        lengths, values = names.rle().struct.unnest()
        # Copies, since Polars leaves the runs in buffers that are sized for the rows.
        return Runs(_spelled(values.gather(np.arange(len(values)))), lengths.to_numpy().copy())

    @staticmethod
    def _coded(names: pl.Series, values: pl.Series) -> "Runs":
        codes = names.to_physical().to_numpy()
        rows = np.bincount(codes, minlength=len(values))
        used, narrow = rows > 0, np.min_scalar_type(len(values))
        if used.all():
            return Runs(values, rows, codes.astype(narrow))
        # A dictionary also names rows that were not read.
        return Runs(values.filter(used), rows[used], (used.cumsum() - 1).astype(narrow).take(codes))

    @property
    def spells_every_row(self) -> bool:
        return self.lengths is None

    @property
    def size(self) -> int:
        """In bytes."""
        return frame_bytes(self.values.to_frame()) + size_of(self.lengths, self.codes)

    def by_row(self, by_value: Integers) -> Integers:
        if self.codes is not None:
            return by_value.take(self.codes)
        return by_value if self.lengths is None else by_value.repeat(self.lengths)

    def counts(self) -> pl.DataFrame:
        """Each `name` with a number of `rows`. One that has several runs comes several times."""
        names = self.values.to_frame("name")
        if self.lengths is None:
            return names.group_by("name").agg(rows=pl.len().cast(pl.Int64))
        return names.with_columns(rows=self.lengths.astype(np.int64))
