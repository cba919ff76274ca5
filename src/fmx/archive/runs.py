"""A column of names as its runs, since names mostly come in runs and neighbours compare cheaply."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fmx.archive.keys import Integers

_TRIAL_ROWS = 1 << 10
_SHORTEST_RUN = 3


@dataclass(frozen=True)
class Runs:
    values: pl.Series
    lengths: Integers | None
    """None where each row is a run of its own, as in a shuffled file."""

    @staticmethod
    def of(names: pl.Series) -> "Runs":
        trial = names.head(_TRIAL_ROWS)
        if len(trial.rle()) * _SHORTEST_RUN > len(trial):
            return Runs(names, None)
        if (
            len(names)
            and names[0] is not None
            and names[0] == names[-1]
            and names.eq_missing(names[0]).all()
        ):
            return Runs(names.gather([0]), np.array([len(names)]))
        lengths, values = names.rle().struct.unnest()
        # Copies, since Polars leaves the runs in buffers that are sized for the rows.
        return Runs(values.gather(np.arange(len(values))), lengths.to_numpy().copy())

    def counts(self) -> pl.DataFrame:
        """Each `name` with a number of `rows`. One that has several runs comes several times."""
        names = self.values.to_frame("name")
        if self.lengths is None:
            return names.group_by("name").agg(rows=pl.len().cast(pl.Int64))
        return names.with_columns(rows=self.lengths.astype(np.int64))


def by_row(by_run: Integers, lengths: Integers | None) -> Integers:
    return by_run if lengths is None else by_run.repeat(lengths)
