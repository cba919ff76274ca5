"""A series' scale: the mean size of the change over one season, from past truths."""

from dataclasses import replace

import numpy as np
import polars as pl

from fmx.archive.block import Grid
from fmx.archive.dates import TICK_SPAN, Dates
from fmx.arrays import Floats, Ints, Mask, ratio

_NO_DATE = np.iinfo(np.int32).max


def fixed_scales(
    dates: Dates, grid: Grid, core: Mask, selection: Mask, season: int
) -> tuple[Floats, Floats, Mask]:
    """Each series' mean absolute and mean squared change, and whether it lacked history.

    The history is what lies before the first target. Without a pair there, the truths of the
    selection cells stand in.
    """
    firsts = dates.bounds[:-1]
    first_target = np.where(core, grid.date, _NO_DATE).reshape(len(core), -1).min(1)
    change = dates.changes(season)
    before = np.arange(len(change), dtype=np.int32) < np.repeat(first_target, np.diff(dates.bounds))
    usable = ~np.isnan(change) & before
    no_history = ~np.logical_or.reduceat(usable, firsts)
    if no_history.any():
        selected = np.full(len(change), np.nan)
        targets = grid.date[selection & no_history[:, None, None]]
        selected[targets] = dates.truth[targets]
        usable |= ~np.isnan(replace(dates, truth=selected).changes(season))
    change[~usable] = 0
    pairs = np.add.reduceat(usable, firsts, dtype=np.int64)
    absolute, squared = (ratio(np.add.reduceat(c, firsts), pairs) for c in (change, change**2))
    return _positive(absolute), _positive(squared), no_history


def rolling_scale(dates: Dates, grid: Grid, core: Mask, season: int, squared: bool) -> Floats:
    """(series, origin): from the truths before the origin's first target and no later than it."""
    change = dates.changes(season) ** (1 + squared)
    usable = ~np.isnan(change)
    first_target = np.where(core, grid.date, _NO_DATE).min(2)
    origin_key = np.arange(len(core))[:, None] * TICK_SPAN + grid.origin_tick
    last: Ints = np.minimum(first_target, np.searchsorted(dates.key, origin_key, "right")) - 1
    totals, pairs = (
        _running(values, dates.series)[last] for values in (np.where(usable, change, 0.0), usable)
    )
    return _positive(np.where(last >= dates.bounds[:-1, None], ratio(totals, pairs), np.nan))


def _running(values: Floats | Mask, series: Ints) -> Floats:
    """Cumulative sums that restart with each series, so a large one costs a small one no digits."""
    frame = pl.DataFrame({"series": series, "value": values.astype(float)})
    return frame.select(pl.col("value").cum_sum().over("series")).to_series().to_numpy()


def _positive(scale: Floats) -> Floats:
    return np.where(scale > 0, scale, np.nan)
