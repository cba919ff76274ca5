"""The series and origin that add most to a figure that failed its check."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from fmx.analyses.frontier.overall import Frontier
from fmx.analyses.multiplicity.decisions import decision_rows
from fmx.analyses.multiplicity.tallies import compare_batch
from fmx.analyses.scoring import Scoring
from fmx.analyses.trajectories import Batch, compare_members, over_trajectories
from fmx.analyses.volatility.sums import Meter, quantiles_of
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Study
from fmx.arrays import Floats, Ints, Mask, masked_sum, ratio
from fmx.measures.distance_names import DECISIONS, DISTANCES
from fmx.measures.fronts import at
from fmx.measures.revisions import sum_revisions

Share = Callable[[Forecasts], Floats]
"""What each window (series, origin) adds to one model's figure; NaN where it does not count."""


def loss_share(scoring: Scoring, on_test: bool, forecasts: Forecasts) -> Floats:
    panel = forecasts.panel
    cells = scoring.cells(panel) & (panel.measuring if on_test else panel.selecting)
    sums = masked_sum(scoring.errors(panel, forecasts)[0] / scoring.divisor(panel), cells, -1)
    shares = sums if scoring.loss.pooled else ratio(sums, cells.sum((1, 2))[:, None])
    return np.where(cells.any(2), shares, np.nan)


def revision_share(figure: str, forecasts: Forecasts) -> Floats:
    """Figures that follow a target over many origins go by the size of the revisions."""
    panel, meter = forecasts.panel, Meter(forecasts.panel)
    if figure == "sev":
        scored = meter.scored.values(forecasts.point, quantiles_of(forecasts))[0]
        excess = sum_revisions(scored, meter.levels, "h")["excess"]
        values = (excess * meter.scored.weights[..., None]).sum(0)
        return np.where((meter.levels.revised & panel.known).any(2), values, np.nan)
    sums = sum_revisions(forecasts.point[0], meter.points, "h")
    scale = 1.0 if figure == "flip_flop" else panel.scale[:, None]
    values = sums["change"] if figure == "sfpc" else sums["size"] / scale
    if figure in ("masc", "rmssc"):  # Means of each series' own figure.
        values = ratio(values, meter.denominators["n"][:, None])
    return np.where(meter.points.revised.any(2), values, np.nan)


def coverage_share(forecasts: Forecasts) -> Floats:
    core = forecasts.panel.core
    return np.where(core.any(2), -1.0 * (core & np.isnan(forecasts.point[0])).sum(2), np.nan)


def blame_window(
    study: Study, share: Share, sign: int, model: Ints, rival: Ints | None, quantiles: bool
) -> pl.DataFrame:
    """For each group, the series with the largest sign x (the model's share less the rival's), and
    that series' origin with the largest. `model` and `rival` are (group,), with -1 for none.
    """
    work = partial(_worst_windows, share, sign, model, rival)
    totals, origins = map(np.concatenate, zip(*study.map(work, "Tracing failures", quantiles)))
    return _by_group(study, totals, {"blame_origin": study.archive.times(origins)})


def _worst_windows(
    share: Share, sign: int, model: Ints, rival: Ints | None, panel: Panel
) -> tuple[Floats, Ints]:
    def shares(chosen: Ints) -> Floats:
        own = np.broadcast_to(chosen[panel.groups], panel.shape[0])
        values = np.full(panel.shape[:2], np.nan)
        for index in np.unique(own[own >= 0]):
            values[own == index] = share(Forecasts(panel, slice(index, index + 1)))[own == index]
        return values

    values = sign * (shares(model) - (0.0 if rival is None else shares(rival)))
    totals, worst = _total_and_worst(values)
    return totals, panel.grid.origin[np.arange(len(worst)), worst]


def blame_front(frontier: Frontier, sign: int, model: Ints, rival: Ints | None) -> pl.DataFrame:
    """As `blame_window`, for the realism distance: a front has a horizon, and no origin."""
    totals, horizons = np.full((2, len(frontier.study.archive.series)), np.nan)
    for points, fronts in () if frontier.pooling.series else frontier.blocks():
        scaled = fronts.realism / points.realism_scale
        own, other = (
            0.0
            if m is None
            else at(scaled, np.broadcast_to(m[points.groups, None], scaled[0].shape))
            for m in (model, rival)
        )
        totals[points.series], worst = _total_and_worst(sign * np.subtract(own, other))
        horizons[points.series] = points.horizons[worst]
    horizon = pl.Series(horizons, nan_to_null=True).cast(pl.Int64)
    return _by_group(frontier.study, totals, {"blame_horizon": horizon})


def _total_and_worst(values: Floats) -> tuple[Floats, Ints]:
    totals = np.where(np.isnan(values).all(1), np.nan, np.nansum(values, 1))
    return totals, np.nan_to_num(values, nan=-np.inf).argmax(1)


def _by_group(study: Study, totals: Floats, columns: dict[str, pl.Series]) -> pl.DataFrame:
    group = np.arange(len(totals)) * study.options.per_series
    rows = pl.DataFrame({"group": group, "blame_series": study.archive.series} | columns)
    counted = np.flatnonzero(~np.isnan(totals))
    if study.options.per_series or not len(counted):
        return rows[counted]
    return rows[[int(np.nanargmax(totals))]]


@dataclass
class _Peaks:
    """Rows of series, total, peak and origin."""

    groups: Ints
    rows: pl.DataFrame

    def absorb(self, other: "_Peaks") -> None:
        self.rows = _peak_by_series(pl.concat([self.rows, other.rows]))


def blame_trajectory(
    study: Study, members: Mask, kind: str, measure: str, sign: int
) -> pl.DataFrame:
    """As `blame_window`, for a distance or a decision. A revision goes by its last origin."""
    work = partial(_trajectory_peaks, kind, measure, sign)
    totals, origins = np.full(len(study.scale), np.nan), np.zeros(len(study.scale), np.int64)
    compared = compare_members(study, members)
    for part in over_trajectories(study, compared, kind, work, "Tracing failures"):
        series = part.rows["series"].to_numpy()
        totals[series], origins[series] = part.rows["total"], part.rows["origin"]
    return _by_group(study, totals, {"blame_origin": study.archive.times(origins)})


def _trajectory_peaks(kind: str, measure: str, sign: int, batch: Batch) -> _Peaks:
    panel = batch.panel
    if measure in DECISIONS:
        values = decision_rows(batch).total[DECISIONS.index(measure)]
    else:
        column, thresholds = DISTANCES.index(measure), np.zeros((len(batch.groups), len(DISTANCES)))
        values = compare_batch(kind, thresholds, column, measure == "timing", batch).largest[column]
    rows = {
        "series": panel.series.start + batch.series,
        "total": sign * values,
        "peak": sign * values,
        "origin": panel.grid.origin.ravel()[batch.cells[:, -1] // panel.shape[2]],
    }
    return _Peaks(batch.groups, _peak_by_series(pl.DataFrame(rows)))


def _peak_by_series(rows: pl.DataFrame) -> pl.DataFrame:
    series, own = np.unique(rows["series"].to_numpy(), return_inverse=True)
    order = np.lexsort((rows["origin"].to_numpy(), -rows["peak"].to_numpy(), own))
    peaks = rows[order[np.searchsorted(own[order], np.arange(len(series)))]]
    return peaks.with_columns(total=np.bincount(own, rows["total"].to_numpy()))
