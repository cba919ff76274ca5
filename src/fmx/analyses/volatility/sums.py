"""The sums behind `volatility` and `ensemble`, and the figures that they give."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import group_column, long_table, model_names
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Arrays, Study, Totals
from fmx.arrays import Floats, Mask, ratio
from fmx.errors import InputError
from fmx.measures.revisions import Axes, Revisions, sum_revisions, total

_SCORED = ("loss", "excess", "overshoot")


def scored_levels(study: Study) -> Floats:
    """The levels that sEV and sCRPS use. With none, they use the point forecasts."""
    if study.archive.counts["quantiles"] and (study.kept & ~study.level_mask.any(0)).any():
        who = "In some series the models" if len(study.levels) else "The models"
        study.notes.append(f"{who} share no quantile level, so all are scored on point forecasts.")
    return study.levels


def _has_revisions(panel: Panel) -> bool:
    return bool(
        Revisions(panel.common & panel.measuring, panel.previous, panel.truth).revised.any()
    )


def _has_overlap(panel: Panel) -> bool:
    """Some target has two cells."""
    dates = panel.grid.date
    return bool((np.bincount(dates[dates >= 0]) > 1).any())


def require_overlap(study: Study) -> None:
    if not any(study.map(_has_overlap, "Finding revisions")):
        raise InputError(
            "The forecast windows do not overlap: no target is forecast from two origins, so"
            " nothing is revised. Use two or more origins, fewer steps apart than the horizon"
            " (in Nixtla, step_size under h)."
        )


def require_revisions(study: Study) -> None:
    if not any(study.map(_has_revisions, "Finding revisions")):
        require_overlap(study)
        side = "test " * study.has_split
        raise InputError(
            f"No revisions to measure: in the {side}cells that all models share, the windows of"
            f" consecutive origins do not overlap. Add {side}origins, or choose fewer --models."
        )


@dataclass
class Scored:
    """What sEV and sCRPS score on a panel: quantiles, or the point where a series has none."""

    cells: Mask
    levels: Floats
    """(level, series)."""
    weights: Floats
    """(level, series), summing to 1 in each series."""
    on_point: Mask
    """(series,)."""

    @classmethod
    def of(cls, panel: Panel) -> "Scored":
        series = panel.shape[0]
        if panel.shared is None:
            ones = np.ones((1, series))
            return cls(panel.common, ones / 2, ones, np.ones(series, bool))
        weights, on_point = panel.shared.weights.copy(), panel.shared.weights.sum(0) == 0
        levels = panel.setting.levels[panel.shared.index, None].repeat(series, 1)
        weights[0, on_point], levels[0, on_point] = 1, 0.5
        return cls(panel.with_quantiles, levels, weights, on_point)

    def values(self, point: Floats, quantiles: Floats | None) -> Floats:
        """(model, level, series, origin, horizon), with 0 at the levels that have no weight."""
        if quantiles is None:
            return point[:, None]
        if self.on_point.any() or not self.weights.all():
            quantiles = np.where(self.weights[..., None, None] > 0, quantiles, 0.0)
            quantiles[:, 0, self.on_point] = point[:, self.on_point]
        return quantiles


def quantiles_of(forecasts: Forecasts) -> Floats | None:
    return None if forecasts.panel.shared is None else forecasts.quantiles


class Meter:
    """Sums over a panel's measuring cells, each (model, series) or (model, series, horizon).

    With `pooled`, the series are summed at once, which is faster, and leave an axis of length 1.
    """

    def __init__(self, panel: Panel, by_horizon: bool = False, pooled: bool = False) -> None:
        self.panel, self.by_horizon, self.scored = panel, by_horizon, Scored.of(panel)
        self.pooled = pooled
        each: tuple[Axes, Axes] = ("soh", "so") if pooled else ("oh", "o")
        self.axes = each[by_horizon]
        self.points = self.levels = self._revisions(panel.common)
        if panel.shared is not None:
            self.levels = self._revisions(self.scored.cells)
        size = np.abs(self.levels.truth)
        self.denominators = {
            "n": self.total(self.points.revised),
            "revised_truth": self.total(size * self.levels.revised),
            "truth": self.total(size),
        }

    def _revisions(self, cells: Mask) -> Revisions:
        return Revisions(cells & self.panel.measuring, self.panel.previous, self.panel.truth)

    def total(self, values: Floats | Mask) -> Floats:
        return total(values, self.axes)

    def by_level(self, point: Floats, quantiles: Floats | None) -> Arrays:
        """The sums of what is scored, each (model, level, series, ...)."""
        values = self.scored.values(point, quantiles)
        return sum_revisions(values, self.levels, self.axes, self.scored.levels)

    def sums(self, point: Floats, quantiles: Floats | None, lagged: bool = False) -> Arrays:
        """Those of the point forecasts, but with the numerators of sEV and sCRPS as scored."""
        sums = sum_revisions(point, self.points, self.axes, lagged=lagged)
        if quantiles is not None:
            by_level = self.by_level(point, quantiles)
            weights = self.scored.weights[:, :1] if self.pooled else self.scored.weights
            weights = weights[..., None] if self.by_horizon else weights
            sums |= {name: (by_level[name] * weights).sum(1) for name in _SCORED}
        return sums | self.denominators

    def headline_sums(self, point: Floats, quantiles: Floats | None) -> Arrays:
        """Only those that `headline` needs."""
        sums = self.sums(point, quantiles)
        return {name: sums[name] for name in ("loss", "excess", "change", *self.denominators)}

    def finish(self, sums: Arrays) -> Arrays:
        """Give every sum a model axis, and all of the archive's horizons."""
        if self.by_horizon and not (self.pooled or self.panel.setting.options.per_series):
            # Pooling the series now spares copies that are as large as a few origins.
            sums = {name: values.sum(-2, keepdims=True) for name, values in sums.items()}
        whole = np.empty((len(sums), *np.broadcast_shapes(*(v.shape for v in sums.values()))))
        for row, values in zip(whole, sums.values()):
            row[...] = values
        return dict(zip(sums, self.panel.widen(whole) if self.by_horizon else whole))


def headline(sums: Arrays) -> Arrays:
    """sFPC, sEV and sCRPS from summed `Meter.sums`."""
    return {
        "sfpc": 200 * ratio(sums["change"], sums["n"]),
        "sev": ratio(sums["excess"], sums["revised_truth"]),
        "scrps": ratio(sums["loss"], sums["truth"]),
    }


def steadiest_first(figures: Arrays) -> Floats:
    """What orders the models: sEV, or sFPC where truths are lacking."""
    sev: Floats = figures["sev"]
    return np.where(np.isnan(sev), figures["sfpc"], sev)


def spread_table(study: Study, axis: str, labels: Any, figures: Iterable[Totals]) -> pl.LazyFrame:
    """A row for each kept model, group and label with a figure, from (model, group, label)."""

    def rows(groups: slice, columns: Arrays) -> pl.DataFrame:
        known = [~np.isnan(values) for values in columns.values() if values.dtype.kind == "f"]
        shown = np.any(known, 0) & study.kept[:, groups, None]
        group, model, at = np.nonzero(shown.swapaxes(0, 1))
        keys = group_column(study, group + groups.start)
        keys |= {"model": model_names(study, model), axis: labels[at]}
        return pl.DataFrame(keys | {name: own[model, group, at] for name, own in columns.items()})

    return long_table(study, starmap(rows, figures))
