"""`multiplicity`: how the tied models disagree."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import group_column, make_result, open_study
from fmx.analyses.multiplicity.bounds import bounds_table
from fmx.analyses.multiplicity.decisions import decisions_table
from fmx.analyses.multiplicity.disagreement import Disagreement
from fmx.analyses.multiplicity.excerpts import trajectories_table
from fmx.analyses.multiplicity.proxy import proxy_table
from fmx.analyses.rashomon.command import set_facts
from fmx.analyses.rashomon.membership import Membership, find_members, smallest, within_band
from fmx.archive.study import Study
from fmx.arrays import Mask
from fmx.errors import InputError
from fmx.measures.distance_names import DISTANCES, TRAJECTORIES
from fmx.options import share
from fmx.result import Result
from fmx.wording import one_of

Names = str | Sequence[str] | None
_ABSENT = {
    "forecast": "no window is forecast in full by every member",
    "revision": "no target has two forecasts by every member, as when windows do not overlap",
    "error": "no window has all of its truths",
}


def multiplicity(
    archive: Any,
    *,
    tau: float | str = 0.5,
    tau_shape: float | str = 0.5,
    distance: Names = None,
    trajectory: Names = None,
    **options: Any,
) -> Result:
    """Measure how the models within `eps` of the best loss disagree.

    Tables: `statistics`, `decisions`, `pairs`, `origins`, `proxy`, `bounds`, `sweep`,
    `trajectories`.
    """
    settings = _settings(tau, tau_shape, distance, trajectory)
    study = open_study(archive, options)
    return multiplicity_result(study, find_members(study) if study.has_truths else None, **settings)


def multiplicity_result(
    study: Study,
    membership: Membership | None,
    *,
    tau: float | str = 0.5,
    tau_shape: float | str = 0.5,
    distance: Names = None,
    trajectory: Names = None,
) -> Result:
    """Without a membership, as where there are no truths, all kept models are compared."""
    settings = _settings(tau, tau_shape, distance, trajectory)
    kinds = settings["trajectory"]
    best_mase = (
        np.full(study.groups, np.nan) if membership is None else smallest(membership.losses.mase)
    )

    def compare(members: Mask) -> Disagreement:
        return Disagreement(
            study, members, settings["tau"] * best_mase, settings["tau_shape"], settings["distance"]
        )

    found = compare(study.kept if membership is None else membership.members)
    statistics = cache(partial(_statistics, found, kinds))

    def needing_truths(name: str, table: Callable[[], pl.DataFrame]) -> pl.DataFrame:
        study.require_truths(f"The {name} table")
        return table()

    tables: dict[str, Callable[[], pl.DataFrame]] = {
        "statistics": statistics,
        "decisions": partial(decisions_table, found, best_mase),
        "origins": partial(_origins, found),
        "proxy": partial(proxy_table, found, kinds),
        "bounds": partial(needing_truths, "bounds", partial(bounds_table, found)),
        "sweep": partial(
            needing_truths, "sweep", partial(_sweep, found, membership, compare, kinds)
        ),
    }
    named: dict[str, Any] = {
        name: partial(_by_series, study, table) for name, table in tables.items()
    }
    named["pairs"] = partial(_pairs, found, kinds)
    named["trajectories"] = lambda: trajectories_table(found, named["origins"]())
    order = ("statistics", "decisions", "pairs", "origins", "proxy", "bounds", "sweep")
    return make_result(
        "multiplicity",
        study,
        {name: named[name] for name in (*order, "trajectories")},
        settings=settings | {"loss": membership and membership.scoring.name},
        facts=lambda: set_facts(study, membership) | {"scaled": study.has_scale},
    )


def _settings(
    tau: float | str, tau_shape: float | str, distance: Names, trajectory: Names
) -> dict[str, Any]:
    return {
        "tau": share("tau", tau),
        "tau_shape": share("tau-shape", tau_shape, 1),
        "distance": _chosen("--distance", distance, DISTANCES),
        "trajectory": _chosen("--trajectory", trajectory, TRAJECTORIES),
    }


def _chosen(option: str, given: Names, known: Sequence[str]) -> list[str]:
    items = [given] if isinstance(given, str) else given or known
    names = {
        one_of(option, name.strip().lower(), known) for item in items for name in item.split(",")
    }
    return [name for name in known if name in names]


def _by_series(study: Study, table: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    """Order a table by its `group` column, and put the series' names in its place."""
    rows = table().sort("group", maintain_order=True)
    named = {} if "series" in rows.columns else group_column(study, rows["group"].to_numpy())
    return rows.select(*(values.alias(name) for name, values in named.items()), pl.exclude("group"))


def _statistics(found: Disagreement, kinds: list[str]) -> pl.DataFrame:
    rows = found.statistics(kinds)
    if rows.is_empty():
        raise InputError(
            "The members share no measuring cell in a series with a scale. Raise --min-coverage."
        )
    for kind in kinds:
        if kind not in rows["trajectory"] and (kind != "error" or found.study.has_truths):
            found.study.notes.append(f"No {kind} trajectories: {_ABSENT[kind]}.")
    return rows


def _pairs(found: Disagreement, kinds: list[str]) -> pl.LazyFrame:
    study = found.study
    schema = {"group": pl.Int64} | dict.fromkeys(
        ("trajectory", "distance", "model_a", "model_b"), pl.String
    )
    none = pl.DataFrame(schema=schema | {"mean": pl.Float64, "share": pl.Float64})
    frames = [_by_series(study, lambda: none).lazy()]
    for kind in kinds:
        for tally in found.tallies(kind):
            rows = _by_series(study, partial(found.pairs, kind, tally))
            frames.append(study.archive.store.keep(rows.lazy(), 100 * rows.height))
    table = pl.concat(frames)
    return table.sort("series", maintain_order=True) if study.options.per_series else table


def _origins(found: Disagreement) -> pl.DataFrame:
    """Ranked by the first of the chosen distances, whose farthest pair is named."""
    archive = found.study.archive
    schema = dict.fromkeys(("group", "series", "origin", "pair"), pl.Int64) | dict.fromkeys(
        ("lead", *DISTANCES), pl.Float64
    )
    rows = pl.concat(
        [
            pl.DataFrame(schema=schema),
            *(t.origins for t in found.tallies("forecast") if t.origins is not None),
        ]
    )
    return rows.select(
        "group",
        *found.distances,
        series=archive.series.gather(rows["series"]),
        origin=archive.times(rows["origin"].to_numpy()),
        **found.pair_names(rows["group"].to_numpy(), rows["pair"].to_numpy()),
    ).select("group", "series", "origin", "model_a", "model_b", *found.distances)


def _sweep(
    found: Disagreement,
    membership: Membership | None,
    compare: Callable[[Mask], Disagreement],
    kinds: list[str],
) -> pl.DataFrame:
    assert membership is not None
    options = found.study.options
    frames, previous, rows = [], None, pl.DataFrame()
    for eps in membership.sweep(options.eps, options.absolute):
        members = within_band(membership.losses.selection, eps, options.absolute)
        if previous is None or (members != previous).any():
            same = (members == found.members).all()
            rows = (
                (found if same else compare(members))
                .statistics(kinds)
                .filter(pl.col("level") != "horizon")
            )
        sizes = pl.Series("members", members.sum(0)[rows["group"].to_numpy()])
        frames.append(rows.select(pl.lit(eps).alias("eps"), sizes, pl.exclude("horizon")))
        previous = members
    return pl.concat(frames)
