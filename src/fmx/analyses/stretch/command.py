"""`stretch`: make each model's own forecasts more realistic, within a tolerance on its MSE."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import (
    STUDY_OPTIONS,
    any_left_out,
    as_named,
    front_keys,
    long_table,
    make_result,
    model_table,
    open_study,
)
from fmx.analyses.frontier.points import overall_terms, scored_sides
from fmx.analyses.stretch.factors import (
    NO_CHANGE,
    NUMBERS,
    Factors,
    SavedFactors,
    factor_rows,
    read_factors,
    with_unused,
)
from fmx.analyses.stretch.revisions import last_origins, reviser
from fmx.archive.export import export
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.store import Held
from fmx.archive.study import Arrays, Study
from fmx.arrays import Floats, Mask, ratio, relative
from fmx.errors import InputError
from fmx.measures import stretching
from fmx.measures.realism import mse_and_w1
from fmx.measures.stretching import MIN_ORIGINS, Stretch
from fmx.result import Result, Tables
from fmx.wording import count

OPTIONS = ("eps", *STUDY_OPTIONS)
SCORES = ("mse_before", "realism_before", "mse_after", "realism_after")
RUNNING = ("centre", "weight", "drift", "last")
FEW_ORIGINS = 40
HeldFactors = dict[int, Held[Factors]]
"""By each block's first series."""


def stretch(archive: Any, *, factors: Any = None, **options: Any) -> Result:
    """Fit on validation, report on test. `.forecasts()` gives the stretched archive.

    `factors`, an earlier result's table or a file of it, is applied in place of a fit.
    Tables: `effect`, `factors`, `fronts`.
    """
    saved = None if factors is None else read_factors(factors)
    study = open_study(archive, options, OPTIONS, needs_split=saved is None)
    if saved is None:
        study.require_truths("stretch")
    else:
        saved = as_named(study, saved)
    found = _fitted(study) if saved is None else _saved(study, saved)
    store = study.archive.store
    held = {
        panel.series.start: store.hold(own, len(NUMBERS) * own.stretch.factor.nbytes)
        for panel, own in found
    }
    outcomes = cache(partial(_outcomes, study, held))

    def long(rows: Callable[[Panel, _Outcome], pl.DataFrame]) -> pl.LazyFrame:
        frames = (rows(panel, own.get()) for panel, own in zip(study.panels(), outcomes()))
        return long_table(study, frames)

    tables: Tables = {
        "effect": lambda: _effect(study, outcomes()),
        "factors": lambda: with_unused(
            long(lambda panel, own: factor_rows(study, panel, own.factors)), saved
        ),
        "fronts": lambda: long(partial(_front_rows, study)),
    }
    return make_result(
        "stretch",
        study,
        tables,
        uses=OPTIONS,
        settings={"fitted": saved is None},
        facts=lambda: {"has_split": study.has_split},
        forecasts=lambda layout: export(study, layout, partial(_rewrite, held)),
        saved=factors,
        fitted_here=saved is None,
    )


def _fitted(study: Study) -> Iterator[tuple[Panel, Factors]]:
    sizes = np.concatenate(list(study.map(_origin_counts, "Counting origins")))
    if sizes.max() < MIN_ORIGINS:
        raise InputError(
            f"stretch needs {MIN_ORIGINS} validation origins with truths at some horizon,"
            f" and the most is {sizes.max()}. Fewer cannot show that a model is too narrow. Add"
            " origins, or give validation more of them (--holdout, or the split column)."
        )
    if short := int((sizes < MIN_ORIGINS).sum()):
        study.notes.append(
            f"Unchanged, with under {MIN_ORIGINS} validation origins:"
            f" {short:,} of {count(len(sizes), 'front')} (series and horizon)."
        )
    if few := int(((sizes >= MIN_ORIGINS) & (sizes < FEW_ORIGINS)).sum()):
        study.notes.append(
            f"Under {FEW_ORIGINS} validation origins, so moved less, for a smaller gain:"
            f" {count(few, 'front')}."
        )
    if any_left_out(study):
        study.notes.append("Models that were left out are written unchanged.")
    for panel, arrays in study.by_model(_fit, "Fitting"):
        known = arrays.pop("known") & study.kept[:, panel.groups, None]
        for name, value in NO_CHANGE.items():
            arrays[name][~known] = value
        yield panel, Factors(Stretch(**arrays), known)


def _origin_counts(panel: Panel) -> Any:
    return scored_sides(panel)[0].sum(1)[panel.core.any(1)]


def _fit(panel: Panel) -> Callable[[Forecasts], Arrays]:
    cells = scored_sides(panel)[0]
    known = cells.sum(1) >= MIN_ORIGINS
    span = slice(np.flatnonzero(cells.any((0, 2))).max(initial=0) + 1)
    mask = np.ascontiguousarray((cells & known[:, None])[:, span].mT)
    truth, eps = np.ascontiguousarray(panel.truth[:, span].mT), panel.setting.options.eps
    revise = reviser(panel)

    def fit(forecasts: Forecasts) -> Arrays:
        points = np.ascontiguousarray(forecasts.point[:, :, span].mT)
        revised = revise(forecasts.point, np.full(points.shape[:-1], np.nan))[:, :, span].mT
        fitted = stretching.fit(points, revised, truth, mask, eps)
        return vars(fitted) | {"known": np.broadcast_to(known, fitted.factor.shape)}

    return fit


def _saved(study: Study, table: pl.DataFrame) -> Iterator[tuple[Panel, Factors]]:
    saved, matched, unmatched = SavedFactors(table, study), 0, 0
    for panel in study.panels():
        factors = saved.of(panel)
        forecast = (panel.block.point_cells > 0)[..., None] & (panel.grid.date >= 0).any(1)
        matched += int((forecast & factors.known).sum())
        unmatched += int((forecast & ~factors.known).sum())
        yield panel, factors
    if not matched:
        raise InputError(
            "--factors has no series, horizon and model that the archive has. Give factors that"
            " were fitted on the same models, or leave it out to fit new ones."
        )
    if unmatched:
        study.notes.append(
            f"Unchanged, with no saved factor: {unmatched:,} of {matched + unmatched:,}"
            " combinations of series, horizon and model."
        )


def _stretcher(held: HeldFactors, panel: Panel) -> Callable[[Forecasts], tuple[Floats, Stretch]]:
    """Gives the new point forecasts, and the stretch as it stands after the last origin."""
    factors = held[panel.series.start].get()
    revise, last_rows = reviser(panel, factors.resumed), last_origins(panel)

    def stretched(forecasts: Forecasts) -> tuple[Floats, Stretch]:
        own = Stretch(**{k: v[forecasts.models] for k, v in vars(factors.stretch).items()})
        point = forecasts.point
        away, drift, moved_on = stretching.signals(point.mT, revise(point, own.last).mT, own)
        last = point[:, np.arange(len(last_rows)), last_rows]
        return stretching.stretched(point.mT, away, drift, own).mT, replace(moved_on, last=last)

    return stretched


def _rewrite(held: HeldFactors, panel: Panel) -> Callable[[Forecasts], tuple[Floats, Floats]]:
    stretched = _stretcher(held, panel)

    def rewrite(forecasts: Forecasts) -> tuple[Floats, Floats]:
        point, moved_on = stretched(forecasts)
        change = np.nan_to_num(point - forecasts.point)[forecasts.extra_model]
        floor = moved_on.floor[forecasts.extra_model, :, None]
        return point, stretching.move(forecasts.extras, change, floor)

    return rewrite


@dataclass
class _Outcome:
    factors: Factors
    """With the running means at the last origin."""
    scores: Floats
    """(SCORES, model, series, horizon) on the measuring cells, in the data's units."""
    selection_mse: Floats

    @property
    def changed(self) -> Mask:
        return (self.factors.stretch.factor != 1) | (self.factors.stretch.pull != 0)


def _outcomes(study: Study, held: HeldFactors) -> list[Held[_Outcome]]:
    outcomes = []
    for panel, arrays in study.by_model(partial(_score, held), "Measuring the effect"):
        factors = held[panel.series.start].get()
        moved_on = replace(factors.stretch, **{name: arrays[name] for name in RUNNING})
        scores = np.stack([arrays[name] for name in (*SCORES, "selection_mse")])
        scores = np.where(study.kept[:, panel.groups, None], scores, np.nan)
        outcome = _Outcome(Factors(moved_on, factors.known), scores[:-1], scores[-1])
        outcomes.append(study.archive.store.hold(outcome, 3 * scores.nbytes))
    return outcomes


def _score(held: HeldFactors, panel: Panel) -> Callable[[Forecasts], Arrays]:
    stretched = _stretcher(held, panel)
    scorers = [mse_and_w1(panel.truth.mT, cells.mT) for cells in scored_sides(panel)]

    def score(forecasts: Forecasts) -> Arrays:
        point, moved_on = stretched(forecasts)
        scores = dict(zip(SCORES, scorers[-1](forecasts.point.mT) + scorers[-1](point.mT)))
        scores["selection_mse"] = scorers[0](forecasts.point.mT)[0]
        return scores | {name: getattr(moved_on, name) for name in RUNNING}

    return score


def _with_changes(scores: dict[str, Floats]) -> dict[str, Floats]:
    """The scores in the tables' order, with the gain and the cost."""
    realism, mse = (
        relative(scores[f"{n}_after"], scores[f"{n}_before"]) for n in ("realism", "mse")
    )
    names = ("realism_before", "realism_after", "mse_before", "mse_after")
    changes = {"realism_gain": 1 - realism, "mse_cost": mse - 1}
    return {name: scores[name] for name in names} | changes


def _effect(study: Study, outcomes: list[Held[_Outcome]]) -> pl.DataFrame:
    sums, series = np.zeros((5, *study.kept.shape)), np.zeros((5, 1, study.groups))
    fronts = np.zeros((2, *study.kept.shape), np.int64)
    powers = np.array([2, 1, 2, 1, 2])[:, None, None, None]
    for panel, held in zip(study.panels(), outcomes):
        own = held.get()
        scaled = np.stack([*own.scores, own.selection_mse]) / panel.scale[:, None] ** powers
        used = ~np.isnan(scaled).all(1, keepdims=True)
        means, counted = overall_terms(scaled, used, study.options.per_series)
        sums[..., panel.groups] += means
        series[..., panel.groups] += counted
        counts = np.sum([own.factors.known, own.changed], -1)
        fronts[..., panel.groups] += (
            counts if study.options.per_series else counts.sum(-1)[..., None]
        )
    *scores, selection_mse = ratio(sums, series)
    columns = _with_changes(dict(zip(SCORES, scores))) | {"fronts": fronts[0], "changed": fronts[1]}
    return model_table(study, columns, best_first=np.nan_to_num(selection_mse))


def _front_rows(study: Study, panel: Panel, own: _Outcome) -> pl.DataFrame:
    keys, where = front_keys(study, panel, ~np.isnan(own.scores[0]))
    columns = _with_changes(dict(zip(SCORES, own.scores)))
    columns |= {"factor": own.factors.stretch.factor, "pull": own.factors.stretch.pull}
    return pl.DataFrame(keys | {name: values[where] for name, values in columns.items()})
