"""Time inside fmx: integers as they are, and dates as microseconds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fmx.arrays import Ints

HOUR = 3_600_000_000
DAY = 24 * HOUR
# What a Python datetime can hold, in any zone.
_FIRST_YEAR, _LAST_YEAR = -719_160 * DAY, 2_932_895 * DAY


def instants(encoded: NDArray[np.integer]) -> Any:
    """From what `Clock.encode` gives."""
    return np.multiply(encoded, DAY, dtype=np.int64) if encoded.dtype == np.int32 else encoded


@dataclass(frozen=True)
class Clock:
    """Converts between an archive's time type (Int64, Date or Datetime) and plain integers."""

    dtype: pl.DataType

    @property
    def dated(self) -> bool:
        return self.dtype != pl.Int64

    @property
    def zone(self) -> str | None:
        return getattr(self.dtype, "time_zone", None)

    def encode(self, time: pl.Expr) -> pl.Expr:
        """Dates stay days, as Int32, until repeated keys are merged: see `instants`."""
        return time.cast(pl.Int32 if self.dtype == pl.Date else pl.Int64)

    def decode(self, instants: Ints) -> pl.Series:
        values = np.asarray(instants, np.int64).ravel()
        return pl.Series(values // DAY if self.dtype == pl.Date else values).cast(self.dtype)

    def show(self, instant: int) -> str:
        if self.dated and not _FIRST_YEAR <= instant < _LAST_YEAR:
            return str(np.datetime64(int(instant), "us").astype("M8[D]"))
        return str(self.decode(np.array([instant]))[0]).removesuffix(" 00:00:00")

    def wall(self, instants: Ints) -> Ints:
        """What a local clock reads at each instant."""
        if self.zone in (None, "UTC"):
            return instants
        return self.decode(instants).dt.replace_time_zone(None).cast(pl.Int64).to_numpy()

    def from_wall(self, readings: Ints) -> Ints:
        if self.zone in (None, "UTC"):
            return readings

        def localise(values: Ints) -> pl.Series:
            naive = pl.Series(values).cast(pl.Datetime("us"))
            return naive.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")

        # A reading that the clock skips stands for the moment after the skip.
        instants = localise(readings).fill_null(localise(readings + HOUR))
        return instants.cast(pl.Int64).to_numpy()
