"""`ensemble`: blend each forecast with earlier ones of its target, and report the effect."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import STUDY_OPTIONS, long_table, make_result, model_table, open_study
from fmx.analyses.ensemble import tuning
from fmx.analyses.ensemble.alphas import alphas_table, read_alphas
from fmx.analyses.ensemble.effect import (
    Recipe,
    central_interval,
    compare,
    effect_watcher,
    measure_effect,
    rewrite,
)
from fmx.analyses.volatility.caveats import note_caveats
from fmx.analyses.volatility.sums import (
    require_overlap,
    scored_levels,
    spread_table,
    steadiest_first,
)
from fmx.archive.block import size_of
from fmx.archive.export import export
from fmx.archive.store import Held
from fmx.archive.study import Arrays, Study, Totals
from fmx.errors import InputError
from fmx.frames import Batches
from fmx.measures.smoothing import METHODS
from fmx.options import share, whole_number
from fmx.result import Result, Tables
from fmx.wording import one_of

ALPHA, WINDOW, BUDGET = 0.9, 3, 0.001
_USES = (*STUDY_OPTIONS, "seed")
_WITH_ALPHA, _WITH_WINDOW = ("ewm", "partial"), ("mean", "median")


@dataclass(frozen=True)
class Smoothing:
    """The options of `ensemble`, as given. Making one refuses those that are bad or that clash."""

    method: str
    alpha: float | None
    window: int | None
    tune: bool = False
    budget: float | str | None = None
    alphas: Any = None

    def __post_init__(self) -> None:
        method, alpha = self.method, self.alpha
        one_of("--method", method, METHODS)
        if alpha is not None and not (isinstance(alpha, Real) and 0 < float(alpha) <= 1):
            raise InputError(
                f"--alpha is {alpha}. Give the newest forecast's weight: above 0 and at most 1."
            )
        if self.window is not None:
            whole_number("window", self.window, 1)
        given = {
            "--alpha": alpha is not None,
            "--tune": self.tune,
            "--alphas": self.alphas is not None,
        }
        chosen = [name for name, is_given in given.items() if is_given]
        if len(chosen) > 1:
            raise InputError(f"{chosen[0]} and {chosen[1]} both set the weights. Leave one out.")
        if chosen and method not in (_WITH_ALPHA if alpha is not None else ["ewm"]):
            raise InputError(f"{chosen[0]} does not apply to --method {method}. Leave one out.")
        if self.budget is not None:
            share("budget", self.budget)
            if not self.tune:
                raise InputError(
                    "--budget limits what --tune may cost. Add --tune, or leave it out."
                )


def ensemble(
    archive: Any,
    *,
    method: str = "ewm",
    alpha: float | None = None,
    window: int | None = None,
    tune: bool = False,
    budget: float | str | None = None,
    alphas: Any = None,
    **options: Any,
) -> Result:
    """Smooth forecasts across origins. `.forecasts()` gives the smoothed archive.

    `tune` fits an alpha for each model and horizon, at a cost in sCRPS within `budget`. `alphas`
    applies the `alphas` table of an earlier result, as a frame or a file.

    Tables: `effect`, `horizons`, `methods`, `alphas`.
    """
    smoothing = Smoothing(method, alpha, window, tune, budget, alphas)
    study = open_study(archive, options, _USES, needs_split=tune, uses_scale=False)
    return ensemble_result(study, smoothing)


def ensemble_result(study: Study, asked: Smoothing) -> Result:
    """To tune, the study must have a split."""
    require_overlap(study)
    note_caveats(study)
    scored_levels(study)
    if asked.window is not None and asked.method not in _WITH_WINDOW:
        study.notes.append("--window bears only on the mean and median methods.")
    window, budget = asked.window or WINDOW, None
    if asked.tune:
        assert study.has_split
        budget = share("budget", BUDGET if asked.budget is None else asked.budget)
        recipe = Recipe("ewm", alphas=tuning.tune(study, budget), source="tuned")
    elif asked.alphas is not None:
        recipe = Recipe("ewm", alphas=read_alphas(study, asked.alphas), source="saved")
    else:
        recipe = _fixed(asked.method, asked.alpha or ALPHA, window)
    effect = _Effect(study, recipe)
    tables: Tables = {
        "effect": effect.by_model,
        "horizons": effect.by_horizon,
        "methods": partial(_methods, study, recipe, window),
        "alphas": partial(_alphas, study, recipe),
    }
    return make_result(
        "ensemble",
        study,
        tables,
        uses=_USES,
        settings={"method": recipe.label, "alpha": recipe.alpha, "window": window}
        | {"tune": asked.tune, "budget": budget},
        facts=effect.facts,
        forecasts=effect.export,
        saved=asked.alphas,
        fitted_here=asked.alphas is None,
    )


def _fixed(method: str, alpha: float, window: int) -> Recipe:
    return Recipe(
        method,
        float(alpha) if method in _WITH_ALPHA else None,
        int(window) if method in _WITH_WINDOW else None,
    )


class _Effect:
    """One pass by horizon serves the main table, the horizons and the summary."""

    def __init__(self, study: Study, recipe: Recipe) -> None:
        self.study, self.recipe = study, recipe
        self._held: list[tuple[slice, Held[Arrays]]] = []

    def _keep(self, totals: Iterator[Totals]) -> None:
        hold = self.study.archive.store.hold
        self._held = [(groups, hold(sums, size_of(*sums.values()))) for groups, sums in totals]

    def _totals(self) -> Iterator[Totals]:
        if not self._held:
            self._keep(measure_effect(self.study, [self.recipe], by_horizon=True))
        return ((groups, held.get()) for groups, held in self._held)

    def export(self, layout: str) -> Batches:
        """Writing measures the effect too, unless it is known."""
        watcher = None if self._held else effect_watcher(self.study, self._keep)
        return export(self.study, layout, partial(rewrite, self.recipe), watcher)

    def by_model(self) -> pl.DataFrame:
        frames, revised = [], False
        for groups, sums in self._totals():
            columns = compare({name: own.sum(-1) for name, own in sums.items()})
            revised |= bool(columns["n"].any())
            first, columns = _steadiest_after(columns), {"method": self.recipe.label} | columns
            frames.append(model_table(self.study, columns, best_first=first, groups=groups))
        if not revised:
            self.study.notes.append(
                "The measured cells hold no revision, so sEV and sFPC are null."
            )
        return pl.concat(frames)

    def by_horizon(self) -> pl.LazyFrame:
        figures = ((groups, compare(sums)) for groups, sums in self._totals())
        return spread_table(self.study, "horizon", self.study.archive.horizons, figures)

    def facts(self) -> dict[str, Any]:
        study = self.study
        facts: dict[str, Any] = {"has_split": study.has_split, "levels": len(study.levels)}
        if interval := central_interval(study.levels):
            facts["interval"] = float(study.levels[interval[1]] - study.levels[interval[0]])
        costs = [compare(sums)["scrps_cost"][study.kept[:, own]] for own, sums in self._totals()]
        medians = [
            pl.Series(np.concatenate([own[:, at] for own in costs]), nan_to_null=True).median()
            for at in range(len(study.archive.horizons))
        ]
        if (dearest := pl.Series(medians, dtype=pl.Float64).arg_max()) is not None:
            facts["dearest_horizon"] = int(study.archive.horizons[dearest])
            facts["dearest_cost"] = medians[dearest]
        return facts


def _steadiest_after(columns: Arrays) -> Any:
    return steadiest_first({name: columns[f"{name}_after"] for name in ("sev", "sfpc")})


def _methods(study: Study, chosen: Recipe, window: int) -> pl.LazyFrame:
    recipes = [_fixed(method, alpha, window) for method in METHODS for alpha in (0.1, 0.5, 0.9)]
    recipes = list(dict.fromkeys(recipes))
    if chosen.source or chosen not in recipes:
        recipes.append(chosen)
    keys = ["series", "model"] if study.options.per_series else ["model"]

    def rows(groups: slice, sums: Arrays) -> pl.DataFrame:
        tables = [
            model_table(study, compare(sums, number), groups=groups).select(
                *keys,
                pl.lit(recipe.label).alias("method"),
                pl.lit(recipe.alpha, pl.Float64).alias("alpha"),
                pl.lit(recipe.window, pl.Int64).alias("window"),
                pl.exclude(keys),
            )
            for number, recipe in enumerate(recipes)
        ]
        together = np.arange(len(tables) * tables[0].height).reshape(len(tables), -1).T
        return pl.concat(tables)[together.ravel()]

    return long_table(study, starmap(rows, measure_effect(study, recipes, by_horizon=False)))


def _alphas(study: Study, recipe: Recipe) -> pl.LazyFrame:
    if recipe.alphas is not None:
        return alphas_table(study, recipe.alphas)
    if recipe.method != "ewm":
        raise InputError(
            f"Only ewm has a table of alphas, and the method is {recipe.method}. Use ewm."
        )
    return alphas_table(study, np.full((len(study.kept), 1, 1), recipe.alpha))
