"""The revisions of point forecasts that did most harm."""

from functools import partial, reduce

import numpy as np
import polars as pl

from fmx.analyses.common import long_table, model_names
from fmx.archive.panel import Panel
from fmx.archive.study import Study
from fmx.arrays import Mask
from fmx.measures.revisions import Revisions, sum_revisions

MOST, MOST_PER_SERIES = 100, 10
_KINDS = pl.Series(["worsening", "overshoot"])


def largest_revisions(study: Study) -> pl.LazyFrame:
    """Ranked by excess volatility over the series' scale."""
    archive, per_series = study.archive, study.options.per_series
    if not study.counts["scored"]:
        study.notes.append("The revisions table is empty: only truths show which ones did harm.")
    tasks = ((panel, study.kept[:, panel.groups]) for panel in study.panels())
    found = archive.runner.map(_in_panel, tasks, "Ranking revisions", len(archive.blocks))

    def named(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(
            series=archive.series.gather(rows["series"]),
            model=model_names(study, rows["model"].to_numpy()),
            **{
                key: archive.times(rows[key].to_numpy()) for key in ("time", "old_origin", "origin")
            },
        )

    if per_series:
        return long_table(study, map(named, found))
    return named(reduce(partial(_largest, False), found)).lazy()


def _largest(per_series: bool, *frames: pl.DataFrame) -> pl.DataFrame:
    rows = pl.concat(frames).sort(-pl.col("scaled_excess"), "series", "model", "time", "origin")
    if not per_series:
        return rows.head(MOST)
    first = pl.int_range(pl.len()).over("series") < MOST_PER_SERIES
    return rows.filter(first).sort("series", maintain_order=True)


def _in_panel(task: tuple[Panel, Mask]) -> pl.DataFrame:
    panel, kept = task
    per_series = panel.setting.options.per_series
    revisions = Revisions(panel.common & panel.measuring, panel.previous, panel.truth)
    weight = np.nan_to_num(1 / panel.scale)[:, None, None]
    frames: list[pl.DataFrame] = []
    for forecasts in panel.chunks():
        point = forecasts.point
        by_cell = sum_revisions(point, revisions, "")
        excess = by_cell["excess"]
        scaled = np.where(kept[forecasts.models, :, None, None], excess * weight, 0.0)
        pools = scaled.swapaxes(0, 1).reshape(panel.shape[0] if per_series else 1, -1)
        place = max(0, pools.shape[1] - (MOST_PER_SERIES if per_series else MOST))
        least = np.partition(pools, place)[:, place, None, None]
        at = np.nonzero((scaled >= least) & (scaled > 0))
        cell = at[1:]
        before = np.unravel_index(revisions.previous[cell], panel.shape)
        rows = {
            "series": panel.series.start + at[1],
            "model": forecasts.models.start + at[0],
            "time": panel.time[cell],
            "old_origin": panel.grid.origin[before[:2]],
            "origin": panel.grid.origin[cell[:2]],
            "horizon": panel.grid.horizons[cell[2]],
            "old": point[at[0], *before],
            "new": point[at],
            "truth": panel.truth[cell],
            "excess": excess[at],
            "scaled_excess": scaled[at],
            "kind": _KINDS.gather((by_cell["overshoot"][at] > 0) * 1),
        }
        frames = [_largest(per_series, *frames, pl.DataFrame(rows))]
    return frames[0]
