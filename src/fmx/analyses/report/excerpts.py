"""The fronts and the smoothed forecasts that a page draws: few, however large the archive."""

from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.ensemble.effect import Recipe
from fmx.analyses.multiplicity.excerpts import Window, evenly, find_window
from fmx.archive.study import Study
from fmx.measures.smoothing import Chains
from fmx.result import Result

MOST_SERIES, MOST_HORIZONS, MOST_MODELS, MOST_POINTS = 8, 24, 300, 20_000
SMOOTHED_SERIES, SUCCESSIVE, SMOOTHED_STEPS = 3, 6, 200


def _disputed(results: dict[str, Result]) -> pl.DataFrame:
    """Each drawn series at its most disputed origin, so that all pictures show the same places."""
    if "multiplicity" not in results:
        return pl.DataFrame(schema={"series": pl.String, "origin": pl.Int64})
    drawn = results["multiplicity"].table("trajectories").select("series", "origin")
    return drawn.unique("series", keep="first", maintain_order=True)


def fronts_table(study: Study, results: dict[str, Result]) -> pl.DataFrame:
    """The overall front and some of its parts. A null series or horizon stands for all of them.

    `overall` rows are averages in units of the scale, and `models` is the front's full size.
    """
    frontier, archive = results["frontier"], study.archive
    horizons = archive.horizons[evenly(len(archive.horizons), MOST_HORIZONS)]
    room = MOST_POINTS // (len(horizons) * min(len(archive.models), MOST_MODELS))
    names = [*_disputed(results)["series"], *archive.series.filter(study.in_use).head(MOST_SERIES)]
    names = list(dict.fromkeys(names))[: min(room, MOST_SERIES)]
    keys = ["series", "horizon"]
    shown = pl.col("series").is_in(names) & pl.col("horizon").is_in(horizons).fill_null(True)

    overall = frontier.scan("models").with_columns(horizon=pl.lit(None, pl.Int64), overall=True)
    if study.options.per_series:
        overall = overall.filter(shown)
        shown &= pl.col("horizon").is_not_null()  # A series' only front is its overall one.
    else:
        overall = overall.with_columns(series=pl.lit(None, pl.String))
    picks = frontier.scan("picks").filter(shown).select(*keys, "pick", "accurate")
    parts = (
        frontier.scan("points")
        .filter(shown)
        .join(picks, on=keys, nulls_equal=True, maintain_order="left")
        .with_columns(pl.col("pick", "accurate") == pl.col("model"), overall=False)
    )
    columns = [*keys, "overall", "model", "mse", "realism", "pareto", "in_band", "pick", "accurate"]
    return (
        pl.concat([overall.select(columns), parts.select(columns)])
        .with_columns(models=pl.len().over(keys).cast(pl.Int64))
        .sort(*keys, ~pl.col("pick"), ~pl.col("pareto"), "mse", maintain_order=True)
        .filter(pl.int_range(pl.len()).over(keys) < MOST_MODELS)
        .collect()
    )


def smoothing_table(study: Study, results: dict[str, Result]) -> pl.DataFrame:
    """Successive forecasts `before` and `after` smoothing. Rows without an origin are truths.

    They are those of the pick and of the least steady member, up to the most disputed origins.
    """
    settings = results["ensemble"].settings
    recipe = Recipe(settings["method"], settings["alpha"], settings["window"])
    time = study.archive.times(np.zeros(0, np.int64)).dtype
    schema: dict[str, Any] = dict.fromkeys(("series", "model", "role"), pl.String)
    schema |= {"origin": time, "time": time}
    frames = [pl.DataFrame(schema=schema | dict.fromkeys(("before", "after", "truth"), pl.Float64))]
    places = _disputed(results).head(SMOOTHED_SERIES)
    for series, origin in zip(places["series"], places["origin"].to_physical()):
        window = find_window(study, series, origin)
        chains = Chains(window.panel.chains(), window.panel.shape)
        for model, role in _worth_smoothing(results, series).items():
            rows = _successive(study, window, study.archive.models.index(model), recipe, chains)
            frames.append(
                rows.with_columns(series=pl.lit(series), model=pl.lit(model), role=pl.lit(role))
            )
    return pl.concat(frames, how="diagonal_relaxed")


def _worth_smoothing(results: dict[str, Result], series: str) -> dict[str, str]:
    def models(name: str, *conditions: Any) -> pl.Series:
        rows = results[name].scan("models")
        here = pl.col("series") == series if "series" in rows.collect_schema() else True
        return rows.filter(here, *conditions).collect()["model"]

    tied = (
        [pl.col("model").is_in(list(models("rashomon", "member")))] if "rashomon" in results else []
    )
    roles = dict.fromkeys(
        models("select", "pick") if "select" in results else [], "the one to ship"
    )
    for model in models("volatility", *tied).tail(1):
        roles.setdefault(model, "the least steady")
    return roles


def _successive(
    study: Study, window: Window, model: int, recipe: Recipe, chains: Chains
) -> pl.DataFrame:
    panel, series, times = window.panel, window.series, study.archive.times
    smoothed = recipe.smoother(panel, chains)(panel.read([model]), np.array([model]))[0, series]
    raw = panel.point.read([model], series)[0]
    issued = np.flatnonzero(~np.isnan(raw).all(1))
    first = max(0, int(np.searchsorted(issued, window.origin, "right")) - SUCCESSIVE)
    columns = window.columns()
    shown = np.zeros(raw.shape, bool)
    shown[
        issued[first : first + SUCCESSIVE, None], columns[evenly(len(columns), SMOOTHED_STEPS)]
    ] = True
    cells = np.nonzero(shown & ~np.isnan(raw))
    dates = panel.grid.date[series][cells]
    forecasts = {
        "origin": times(panel.grid.origin[series, cells[0]]),
        "time": times(panel.grid.dates.times(dates)),
        "before": raw[cells],
        "after": panel.setting.restored(smoothed[cells]),
    }
    time, truth = window.truths(int(dates.min()), int(dates.max()))
    truths = pl.DataFrame({"time": times(time), "truth": truth})
    return pl.concat([truths, pl.DataFrame(forecasts)], how="diagonal")
