"""`frontier`: how much realism a small loss of accuracy buys, and from which model."""

from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import (
    STUDY_OPTIONS,
    group_column,
    long_table,
    make_result,
    model_table,
    open_study,
)
from fmx.analyses.frontier.gap import gap_table
from fmx.analyses.frontier.overall import MAX_ORIGINS, Choice, Frontier, checked_measure
from fmx.analyses.frontier.points import Points
from fmx.archive.study import Study
from fmx.arrays import Ints, Mask, relative
from fmx.errors import InputError
from fmx.measures.fronts import Fronts, at, trade
from fmx.result import Result, Tables
from fmx.wording import one_of

OPTIONS = ("eps", "seed", *STUDY_OPTIONS)


def frontier(
    archive: Any,
    *,
    realism: str = "w1",
    pool: str | None = None,
    tag: str | None = None,
    max_origins: int = MAX_ORIGINS,
    **options: Any,
) -> Result:
    """Place the models by MSE and realism, and pick the most realistic within `eps`.

    Tables: `models`, `points`, `picks`, `opportunity`, `extremes`, `calibration`, `gap`.
    """
    checked_measure(realism, pool, max_origins)
    study = open_study(archive, options, OPTIONS)
    study.require_truths("frontier")
    return frontier_result(study, realism=realism, pool=pool, tag=tag, max_origins=max_origins)


def frontier_result(
    study: Study,
    *,
    realism: str = "w1",
    pool: str | None = None,
    tag: str | None = None,
    max_origins: int = MAX_ORIGINS,
) -> Result:
    if tag is not None:
        tags = study.archive.tags.columns
        if len(tags) == 1 and tag != "model":
            raise InputError(
                f"--tag {tag}: the archive has no tags, which are columns that are constant within"
                " each model. Add one, or leave out --tag."
            )
        one_of("--tag", tag, tags)
    found = Frontier(study, realism, pool, max_origins, blends=True)
    if found.candidates.has_samples:
        study.notes.append(
            "Samples add candidates: MODEL@path is one sample path, and MODEL@blend25 is 25% of"
            " the way to it from the samples' mean."
        )
    choice = cache(found.choose)
    tables: Tables = {
        "models": lambda: _models(found, choice()),
        "points": lambda: long_table(study, (_points(found, *block) for block in found.blocks())),
        "picks": lambda: long_table(study, (_picks(found, *block) for block in found.blocks())),
        "opportunity": partial(_opportunity, found),
        "extremes": partial(_extremes, found, tag or "model"),
        "calibration": lambda: _calibration(found, choice()),
        "gap": partial(gap_table, study),
    }
    settings = {"realism": realism.lower(), "pool": pool, "tag": tag, "max_origins": max_origins}
    facts = {
        "has_split": study.has_split,
        "measure": found.measure.label,
        "scaled": study.has_scale,
        "by_horizon": not found.pooling.horizons.all(),
    }
    return make_result(
        "frontier", study, tables, uses=OPTIONS, settings=settings, facts=lambda: facts
    )


def _overall_table(
    found: Frontier, choice: Choice, rows: Mask, columns: dict[str, Any]
) -> pl.DataFrame:
    """Arrays (candidate, group) as rows, the most accurate first."""
    return model_table(found.study, columns, rows, choice.fronts.rank, found.candidates.names)


def _is(found: Frontier, chosen: Ints) -> Mask:
    return np.arange(len(found.candidates.names))[:, None] == chosen


def _models(found: Frontier, choice: Choice) -> pl.DataFrame:
    fronts, (test_mse, test_realism) = choice.fronts, found.overall[1]

    def change(values: Any) -> Any:
        return relative(values, at(values, fronts.accurate))

    columns = {
        "mse": fronts.mse,
        "realism": fronts.realism,
        "pareto": fronts.pareto,
        "in_band": fronts.in_band,
        "pick": _is(found, choice.pick),
        "accurate": _is(found, fronts.accurate),
        "passed_over": choice.passed_over,
        "mse_cost": change(fronts.mse) - 1,
        "realism_gain": 1 - change(fronts.realism),
        "test_mse": test_mse,
        "test_realism": test_realism,
        "test_mse_cost": change(test_mse) - 1,
        "test_realism_gain": 1 - change(test_realism),
    }
    return _overall_table(found, choice, fronts.present, columns)


def _calibration(found: Frontier, choice: Choice) -> pl.DataFrame:
    calibration, accurate = choice.calibration, choice.fronts.accurate
    test = found.intervals[1] if found.study.has_split else [np.nan] * 2
    columns = {
        "coverage": calibration.coverage,
        "width": calibration.width,
        "coverage_error_change": calibration.coverage_error_change,
        "width_change": calibration.width_change,
        "rejected": calibration.rejected,
        "pick": _is(found, choice.pick),
        "accurate": _is(found, accurate),
        "test_coverage": test[0],
        "test_width": test[1],
    }
    rows = choice.fronts.present & ~np.isnan(calibration.coverage)
    return _overall_table(found, choice, rows, columns)


def _front_columns(found: Frontier, points: Points, series: Ints, front: Ints) -> dict[str, Any]:
    names = found.study.archive.series
    own = (
        pl.Series([None], dtype=pl.String) if found.pooling.series else names.gather(points.series)
    )
    horizons = pl.Series(points.horizons, nan_to_null=True).cast(pl.Int64)
    return {"series": own.gather(series), "horizon": horizons.gather(front)}


def _points(found: Frontier, points: Points, fronts: Fronts) -> pl.DataFrame:
    in_order = np.take_along_axis(fronts.present, fronts.order, 0)
    series, front, rank = np.nonzero(np.moveaxis(in_order, 0, -1))
    where = fronts.order[rank, series, front], series, front
    columns = {
        "mse": fronts.mse,
        "realism": fronts.realism,
        "pareto": fronts.pareto,
        "in_band": fronts.in_band,
    }
    test = points.values[1] if found.study.has_split else np.full_like(points.values[0], np.nan)
    columns |= {"test_mse": test[0], "test_realism": test[1]}
    return pl.DataFrame(
        _front_columns(found, points, series, front)
        | {"model": found.candidates.named(where[0])}
        | {name: values[where] for name, values in columns.items()}
    )


def _trades(points: Points, fronts: Fronts) -> dict[str, Any]:
    """Arrays (series, front) of what each front's pick and first step cost and gain."""
    accurate, pick = fronts.accurate, fronts.pick
    cost, gain = trade(fronts.mse, fronts.realism, accurate, pick)
    first = trade(fronts.mse, fronts.realism, accurate, fronts.first_step)
    test = (np.full(cost.shape, np.nan),) * 2
    if len(points.values) > 1:
        test = trade(points.values[1, 0], points.values[1, 1], accurate, pick)
    return {
        "mse_cost": cost,
        "realism_gain": gain,
        "success": gain > cost,
        "first_step_cost": first[0],
        "first_step_gain": first[1],
        "test_mse_cost": test[0],
        "test_realism_gain": test[1],
    }


def _picks(found: Frontier, points: Points, fronts: Fronts) -> pl.DataFrame:
    where, named = np.nonzero(fronts.accurate >= 0), found.candidates.named
    trades = [(name, values[where]) for name, values in _trades(points, fronts).items()]
    return pl.DataFrame(
        _front_columns(found, points, *where)
        | {"accurate": named(fronts.accurate[where]), "pick": named(fronts.pick[where])}
        | dict(trades[:3])
        | {"length": fronts.length(points.scale, points.realism_scale)[where]}
        | {"first_step": named(fronts.first_step[where])}
        | dict(trades[3:])
    )


def _opportunity(found: Frontier) -> pl.DataFrame:
    per_series, frames = found.study.options.per_series, []
    for points, fronts in found.blocks():
        where = np.nonzero(fronts.accurate >= 0)
        columns = _trades(points, fronts) | {"differs": fronts.pick != fronts.accurate}
        rows = {name: values[where] for name, values in columns.items()}
        group = {"group": points.series[where[0]]} if per_series else {}
        frames.append(pl.DataFrame(rows | group, nan_to_null=True))

    def differing(name: str) -> pl.Expr:
        return pl.col(name).filter("differs")

    figures = {
        "fronts": pl.len().cast(pl.Int64),
        "success_rate": pl.col("success").mean(),
        "differing": pl.col("differs").sum().cast(pl.Int64),
        "median_gain": differing("realism_gain").median(),
        "gain_q25": differing("realism_gain").quantile(0.25, "linear"),
        "gain_q75": differing("realism_gain").quantile(0.75, "linear"),
        "median_cost": differing("mse_cost").median(),
        "first_step_cost": pl.col("first_step_cost").median(),
        "first_step_gain": pl.col("first_step_gain").median(),
        "test_success_rate": (pl.col("test_realism_gain") > pl.col("test_mse_cost")).mean(),
        "test_median_gain": differing("test_realism_gain").median(),
        "test_median_cost": differing("test_mse_cost").median(),
    }
    picks = pl.concat(frames)
    if not per_series:
        return picks.select(**figures)
    table = picks.group_by("group").agg(**figures).sort("group")
    return table.select(found.study.archive.series.gather(table["group"]).alias("series"), *figures)


def _extremes(found: Frontier, tag: str) -> pl.DataFrame:
    study, candidates = found.study, found.candidates
    labels = pl.Series(candidates.names)
    if tag != "model":
        labels = study.archive.tags[tag].gather(candidates.model)
    values = labels.unique().sort(nulls_last=True)
    label = labels.rank("dense").fill_null(len(values)).to_numpy().astype(np.int64) - 1
    credits, entered = (
        np.zeros((2, len(values), study.groups)),
        np.zeros((len(values), study.groups)),
    )
    total = np.zeros(study.groups, np.int64)
    axes = -1 if study.options.per_series else (-2, -1)
    for points, fronts in found.blocks():
        shares = np.sum(fronts.extreme_shares(label), axes)
        credits[..., points.groups] += shares.reshape(2, len(values), -1)
        total[points.groups] += (fronts.accurate >= 0).sum(axes)
        np.add.at(
            entered[:, points.groups], label, fronts.present.sum(axes).reshape(len(label), -1)
        )
    row, group = np.nonzero(entered)
    accurate, realistic = credits[:, row, group] / total[group]
    order = np.lexsort((row, -realistic, -accurate, group))
    columns = {"lowest_mse": accurate, "lowest_realism": realistic, "fronts": total[group]}
    return pl.DataFrame(group_column(study, group) | {tag: values.gather(row)} | columns)[order]
