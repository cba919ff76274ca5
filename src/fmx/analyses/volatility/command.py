"""`volatility`: how much forecasts are revised, and how much of that does harm."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import (
    STUDY_OPTIONS,
    long_table,
    make_result,
    model_names,
    model_table,
    open_study,
)
from fmx.analyses.trajectories import revised_targets
from fmx.analyses.volatility.caveats import note_caveats
from fmx.analyses.volatility.revisions import largest_revisions
from fmx.analyses.volatility.sums import (
    Meter,
    headline,
    quantiles_of,
    require_revisions,
    scored_levels,
    spread_table,
    steadiest_first,
)
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Arrays, Study, Totals, Work, joined
from fmx.arrays import Floats, Ints, ratio
from fmx.measures.revisions import MOMENTS, autocorrelation, flip_flop
from fmx.result import Result, Tables

_POWERS = (1, 1, 2, 2, 2)
"""Of the scale, in each of the MOMENTS."""


def volatility(archive: Any, **options: Any) -> Result:
    """Measure how forecasts of one target change between origins.

    Tables: `models`, `horizons`, `quantiles`, `series`, `revisions`.
    """
    return volatility_result(open_study(archive, options, STUDY_OPTIONS))


def volatility_result(study: Study) -> Result:
    """Refuses a study that has no revision to measure."""
    require_revisions(study)
    note_caveats(study)
    levels = scored_levels(study)
    models = cache(partial(_models, study))
    tables: Tables = {
        "models": models,
        "horizons": partial(_horizons, study),
        "quantiles": partial(_quantiles, study),
        "series": partial(_series, study),
        "revisions": partial(largest_revisions, study),
    }

    def facts() -> dict[str, Any]:
        shown = models() if models.cache_info().currsize else _models(study, brief=True)
        return {"levels": len(levels), "has_split": study.has_split, "models": shown.fill_nan(None)}

    return make_result("volatility", study, tables, uses=STUDY_OPTIONS, facts=facts)


def measure_volatility(study: Study) -> Arrays:
    """The columns of the `models` table, each (model, group). NaN where there is no revision."""
    return joined([figures for _, figures in _measured(study, _sums, "revisions")], axis=1)


def _measured(study: Study, work: Work, what: str) -> Iterator[Totals]:
    found = study.by_groups(work, f"Measuring {what}", bool(len(scored_levels(study))))
    return ((groups, _figures(sums)) for groups, sums in found)


def _sums(
    panel: Panel, by_horizon: bool = False, brief: bool = False
) -> Callable[[Forecasts], Arrays]:
    meter = Meter(panel, by_horizon)
    n = meter.denominators["n"]
    scale, squared_scale = (
        s[:, None] if by_horizon else s for s in (panel.scale, panel.squared_scale)
    )
    per_scale = np.nan_to_num(ratio(1, n * scale, 0.0))
    per_squared_scale = np.nan_to_num(ratio(1, n * squared_scale, 0.0))
    unit = np.nan_to_num(1 / panel.scale)
    pairs = None if by_horizon else meter.total(meter.points.follows) * (unit > 0)
    flips = None if by_horizon or brief else _flip_sums(panel)

    def measure(forecasts: Forecasts) -> Arrays:
        sums = meter.sums(forecasts.point, quantiles_of(forecasts), lagged=not by_horizon)
        size, squared = sums.pop("size"), sums.pop("squared")
        sums |= {"masc": size * per_scale, "scaled_series": per_scale > 0}
        if not brief:
            sums["rmssc"] = np.sqrt(squared * per_squared_scale)
        if pairs is not None:
            sums |= {name: sums[name] * unit**power for name, power in zip(MOMENTS, _POWERS)}
            sums["pairs"] = pairs
        if flips:
            sums |= flips(forecasts.point)
        return meter.finish(sums)

    return measure


def _flip_sums(panel: Panel) -> Callable[[Floats], Arrays]:
    paths, lengths, series = _complete_paths(panel)
    per_series = np.bincount(series, minlength=panel.shape[0])
    having = np.flatnonzero(per_series)
    starts = np.searchsorted(series, having)

    def measure(point: Floats) -> Arrays:
        flips = np.zeros(point.shape[:2])
        if len(series):
            values = point.reshape(len(flips), -1).take(paths, -1)
            flips[:, having] = np.add.reduceat(flip_flop(values, lengths), starts, -1)
        return {"paths": per_series, "flips": flips}

    return measure


def _complete_paths(panel: Panel) -> tuple[Ints, Ints, Ints]:
    """Revision trajectories of K >= 3 that all models have: cells (step, path), K and series."""
    cells, ends, lengths = revised_targets(panel)
    last, lengths = ends[lengths >= 3] - 1, lengths[lengths >= 3]
    steps_back = np.minimum(np.arange(lengths.max(initial=1))[:, None], lengths - 1)
    paths = cells.take(last - steps_back)
    whole = panel.common.take(paths).all(0)
    series = paths[0, whole] // (panel.shape[1] * panel.shape[2])
    return np.compress(whole, paths, 1), lengths[whole], series


def _figures(sums: Arrays) -> Arrays:
    main = headline(sums)
    figures = {
        "sfpc": main["sfpc"],
        "sev": main["sev"],
        "sev_worsening": ratio(sums["excess"] - sums["overshoot"], sums["revised_truth"]),
        "sev_overshoot": ratio(sums["overshoot"], sums["revised_truth"]),
        "scrps": main["scrps"],
    }
    for name in ("masc", "rmssc"):
        if name in sums:
            figures[name] = ratio(sums[name], sums["scaled_series"])
    if "flips" in sums:
        figures["flip_flop"] = ratio(sums["flips"], sums["paths"])
    if "pairs" in sums:
        moments = np.stack([sums[name] for name in MOMENTS])
        figures["revision_autocorr"] = autocorrelation(moments, sums["pairs"])
    return figures | {"n": sums["n"].astype(np.int64)}


def _models(study: Study, brief: bool = False) -> pl.DataFrame:
    """`brief` leaves out RMSSC and flip-flop, which the summary does not show."""
    return pl.concat(
        model_table(study, figures, best_first=steadiest_first(figures), groups=groups)
        for groups, figures in _measured(study, partial(_sums, brief=brief), "revisions")
    )


def _horizons(study: Study) -> pl.LazyFrame:
    figures = _measured(study, partial(_sums, by_horizon=True), "horizons")
    return spread_table(study, "horizon", study.archive.horizons, figures)


def _quantiles(study: Study) -> pl.LazyFrame:
    if len(study.levels):
        figures = _measured(study, _level_sums, "quantiles")
        return spread_table(study, "quantile", study.levels, figures)
    study.notes.append("The quantiles table is empty: the models share no quantile level.")
    names = ("n", "change", "excess", "overshoot", "loss", "truth", "revised_truth")
    nothing = _figures(dict.fromkeys(names, np.zeros((*study.kept.shape, 0))))
    return spread_table(study, "quantile", study.levels, [(slice(0, study.groups), nothing)])


def _level_sums(panel: Panel) -> Callable[[Forecasts], Arrays]:
    meter = Meter(panel)
    used = (meter.scored.weights > 0) & ~meter.scored.on_point
    denominators = meter.denominators | {"n": meter.total(meter.levels.revised)}

    def measure(forecasts: Forecasts) -> Arrays:
        sums = meter.by_level(forecasts.point, forecasts.quantiles)
        return {k: (v * used).swapaxes(1, 2) for k, v in meter.finish(sums | denominators).items()}

    return measure


def _series(study: Study) -> pl.LazyFrame:
    blocks = study.by_model(_sums, "Measuring series", bool(len(study.levels)))
    return long_table(study, (_series_rows(study, panel, _figures(sums)) for panel, sums in blocks))


def _series_rows(study: Study, panel: Panel, figures: Arrays) -> pl.DataFrame:
    model, series = np.nonzero(study.kept[:, panel.groups] & study.in_use[panel.series])
    order = np.lexsort((model, steadiest_first(figures)[model, series], series))
    model, series = model[order], series[order]
    keys = {"series": study.archive.series[panel.series].gather(series)}
    keys["model"] = model_names(study, model)
    return pl.DataFrame(keys | {name: values[model, series] for name, values in figures.items()})
