"""`rashomon`: which models are nearly tied."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import (
    group_column,
    long_table,
    make_result,
    model_names,
    model_table,
    open_study,
)
from fmx.analyses.rashomon.membership import Membership, find_members, set_facts, within_band
from fmx.analyses.rashomon.pairs import pairs_table, skill_table
from fmx.analyses.scoring import Scoring, finished
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Arrays, Study
from fmx.result import Result, Tables


def rashomon(archive: Any, **options: Any) -> Result:
    """Rank the models and find those within `eps` of the best loss, or in the confidence set.

    Tables: `models`, `horizons`, `sweep`, `pairs`, `skill`.
    """
    study = open_study(archive, options)
    study.require_truths("rashomon")
    return rashomon_result(study, find_members(study))


def rashomon_result(study: Study, membership: Membership) -> Result:
    tables: Tables = {
        "models": partial(_models, study, membership),
        "horizons": partial(_horizons, study, membership),
        "sweep": partial(_sweep, study, membership),
        "pairs": partial(pairs_table, study, membership.scoring),
        "skill": partial(skill_table, study, membership.scoring),
    }
    return make_result(
        "rashomon",
        study,
        tables,
        settings={"loss": membership.scoring.name},
        facts=partial(set_facts, study, membership),
    )


def _models(study: Study, membership: Membership) -> pl.DataFrame:
    loss = membership.losses.selection
    columns = {
        "loss": loss,
        "excess": membership.excess,
        "member": membership.members,
        "rank": 0,
        "coverage": study.coverage,
        "test_loss": membership.losses.test,
    }
    if membership.p_values is not None:
        columns["p_value"] = membership.p_values
    table = model_table(study, columns, membership.scored, best_first=loss)
    rank = pl.col("loss").rank("min").cast(pl.Int64)
    return table.with_columns(rank=rank.over("series") if study.options.per_series else rank)


def _horizons(study: Study, membership: Membership) -> pl.LazyFrame:
    scoring = membership.scoring
    _note_band(study, "horizons")
    terms = study.by_groups(partial(_horizon_terms, scoring), "Scoring horizons", scoring.quantiles)
    return long_table(study, (_horizon_rows(study, *part) for part in terms))


def _horizon_rows(study: Study, groups: slice, terms: Arrays) -> pl.DataFrame:
    loss = np.where(study.kept[:, groups, None], finished(terms["loss"]), np.nan)
    member = within_band(loss, study.options.eps, study.options.absolute)
    best_first = np.argsort(loss, 0, kind="stable").transpose(1, 2, 0)
    group, horizon, rank = np.nonzero(np.arange(len(loss)) < (~np.isnan(loss)).sum(0)[..., None])
    at = best_first[group, horizon, rank], group, horizon
    keys = group_column(study, group + groups.start)
    labels = {"horizon": study.archive.horizons[horizon], "model": model_names(study, at[0])}
    return pl.DataFrame(keys | labels | {"loss": loss[at], "member": member[at]})


def _note_band(study: Study, table: str) -> None:
    if study.options.rule == "mcs":
        study.notes.append(f"The {table} table's members are those within eps, whatever --rule is.")


def _horizon_terms(scoring: Scoring, panel: Panel) -> Callable[[Forecasts], Arrays]:
    summer = scoring.summer(panel, scoring.cells(panel) & panel.selecting, by_horizon=True)
    return lambda forecasts: {"loss": summer(scoring.errors(panel, forecasts))}


def _sweep(study: Study, membership: Membership) -> pl.DataFrame:
    options = study.options
    _note_band(study, "sweep")
    tolerances = membership.sweep(options.eps, options.absolute)
    groups = np.flatnonzero(membership.scored.any(0))
    loss = membership.losses.selection[:, groups]
    members = np.stack([within_band(loss, eps, options.absolute).sum(0) for eps in tolerances], 1)
    columns = {
        "eps": np.tile(tolerances, len(groups)),
        "members": members.ravel(),
        "ratio": (members / membership.scored.sum(0)[groups, None]).ravel(),
    }
    return pl.DataFrame(group_column(study, groups.repeat(len(tolerances))) | columns)
