"""Apply a smoothing recipe to a panel, and measure what it changes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fmx.analyses.volatility.sums import Meter, headline, quantiles_of
from fmx.archive.export import Watcher
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Arrays, Study, Totals
from fmx.arrays import Floats, Ints, ratio
from fmx.measures.smoothing import Chains, smooth

Interval = tuple[int, int] | None
Stage = tuple[Floats, Floats | None]
"""Point forecasts and quantiles, smoothed or not."""
Smoother = Callable[[Floats, Ints], Floats]
"""Smooths rows (row, ..., series, origin, horizon), given each row's model."""


@dataclass(frozen=True)
class Recipe:
    method: str
    alpha: float | None = None
    window: int | None = None
    alphas: Floats | None = None
    """(model, series or 1, horizon), in place of `alpha`."""
    source: str | None = None
    """Where `alphas` came from: `tuned` or `saved`."""

    @property
    def label(self) -> str:
        return self.source or self.method

    def smoother(self, panel: Panel, chains: Chains) -> Smoother:
        apply = partial(smooth, chains=chains, method=self.method, window=self.window or 1)
        if self.alphas is None:
            return lambda rows, _: apply(rows, alpha=self.alpha or 1.0)
        alphas = self.alphas[:, panel.series] if self.alphas.shape[1] > 1 else self.alphas
        alphas = alphas[:, :, None, np.searchsorted(panel.setting.horizons, panel.grid.horizons)]
        return lambda rows, models: apply(
            rows, alpha=alphas[models] if rows.ndim == 4 else alphas[models, None]
        )


def _models(forecasts: Forecasts) -> Ints:
    return np.arange(forecasts.models.start, forecasts.models.stop)


def rewrite(recipe: Recipe, panel: Panel) -> Callable[[Forecasts], tuple[Floats, Floats]]:
    """Samples of different origins are unrelated, so they move with their point forecast."""
    smoother = recipe.smoother(panel, Chains(panel.chains(), panel.shape))

    def smoothed(forecasts: Forecasts) -> tuple[Floats, Floats]:
        models, samples = _models(forecasts), forecasts.is_sample
        point, extras = smoother(forecasts.point, models), forecasts.extras.copy()
        if not samples.all():
            quantiles = ~samples if samples.any() else slice(None)  # a slice copies nothing
            extras[quantiles] = smoother(
                extras[quantiles], models[forecasts.extra_model[quantiles]]
            )
        if samples.any():
            shift = np.nan_to_num(point - forecasts.point)
            extras[samples] += shift[forecasts.extra_model[samples]]
        return point, extras

    return smoothed


def central_interval(levels: Floats) -> Interval:
    """The symmetric pair of levels that is nearest to an 80% interval."""
    low, high = np.nonzero(np.triu(np.abs(np.add.outer(levels, levels) - 1) < 1e-9, 1))
    if not len(low):
        return None
    nearest = np.abs(levels[low] - 0.1).argmin()
    return int(low[nearest]), int(high[nearest])


def measure_effect(study: Study, recipes: list[Recipe], by_horizon: bool) -> Iterator[Totals]:
    """Sums (model, group, stage[, horizon]): before smoothing, and then after each recipe."""
    work = partial(_sums, recipes, central_interval(study.levels), by_horizon)
    return study.by_groups(work, "Measuring the effect", len(study.levels) > 0)


def effect_watcher(study: Study, done: Callable[[Iterator[Totals]], None]) -> Watcher:
    """Hands `done` what `measure_effect` would give by horizon, for the recipe that is written."""
    watch = partial(_watch, central_interval(study.levels))
    return Watcher(watch, len(study.levels) > 0, lambda sums: done(study.add_up(sums)))


def _watch(interval: Interval, panel: Panel) -> Callable[[Forecasts, Forecasts], Arrays]:
    measure = _measurer(interval, True, panel)
    return lambda *stages: measure((own.point, quantiles_of(own)) for own in stages)


def _sums(
    recipes: list[Recipe], interval: Interval, by_horizon: bool, panel: Panel
) -> Callable[[Forecasts], Arrays]:
    measure, chains = _measurer(interval, by_horizon, panel), Chains(panel.chains(), panel.shape)
    smoothers = [recipe.smoother(panel, chains) for recipe in recipes]

    def stages(forecasts: Forecasts) -> Iterator[Stage]:
        models, point, quantiles = _models(forecasts), forecasts.point, quantiles_of(forecasts)
        yield point, quantiles
        for smoother in smoothers:
            yield (
                smoother(point, models),
                None if quantiles is None else smoother(quantiles, models),
            )

    return lambda forecasts: measure(stages(forecasts))


def _measurer(
    interval: Interval, by_horizon: bool, panel: Panel
) -> Callable[[Iterable[Stage]], Arrays]:
    """Its sums are (model, the panel's groups, stage[, horizon])."""
    meter = Meter(panel, by_horizon, pooled=not panel.setting.options.per_series)
    if interval:
        has_ends = (meter.scored.weights[list(interval)] > 0).all(0) & ~meter.scored.on_point
        judged = meter.levels.known & has_ends[:, None, None]
        intervals = meter.total(judged)

    def stage(point: Floats, quantiles: Floats | None) -> Arrays:
        sums = meter.headline_sums(point, quantiles)
        if interval and quantiles is not None:
            low, high = (quantiles[:, level] for level in interval)
            inside = (low <= panel.truth) & (high >= panel.truth)
            sums |= {"covered": meter.total(inside & judged), "intervals": intervals}
        return meter.finish(sums)

    def measure(stages: Iterable[Stage]) -> Arrays:
        each = [stage(*values) for values in stages]
        return {name: np.stack([sums[name] for sums in each], 2) for name in each[0]}

    return measure


def compare(totals: Arrays, recipe: int = 0) -> Arrays:
    """The columns that set one recipe of `measure_effect` beside the raw forecasts."""
    before, after = (
        {name: own[:, :, at] for name, own in totals.items()} for at in (0, recipe + 1)
    )
    stages = {"before": headline(before), "after": headline(after)}
    for figures, sums in zip(stages.values(), (before, after)):
        nothing = np.zeros_like(sums["n"])
        figures["coverage"] = ratio(sums.get("covered", nothing), sums.get("intervals", nothing))
    columns = {
        f"{name}_{stage}": figures[name]
        for name in ("sev", "sfpc", "scrps", "coverage")
        for stage, figures in stages.items()
    }
    for name in ("sev", "sfpc"):
        columns[f"{name}_cut"] = 1 - ratio(columns[f"{name}_after"], columns[f"{name}_before"])
    columns["scrps_cost"] = ratio(columns["scrps_after"], columns["scrps_before"]) - 1
    return columns | {"n": before["n"].astype(np.int64)}
