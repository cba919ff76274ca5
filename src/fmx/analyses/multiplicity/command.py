"""`multiplicity`: how the tied models disagree."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import (
    group_column,
    long_table,
    make_result,
    open_study,
)
from fmx.analyses.multiplicity.bounds import bounds_table
from fmx.analyses.multiplicity.decisions import decide, decisions_table, typical_decisions
from fmx.analyses.multiplicity.disagreement import Disagreement
from fmx.analyses.multiplicity.excerpts import trajectories_table
from fmx.analyses.multiplicity.proxy import proxy_table
from fmx.analyses.multiplicity.statistics import statistics, typical_statistics
from fmx.analyses.rashomon.membership import (
    Membership,
    find_members,
    set_facts,
    smallest,
    within_band,
)
from fmx.archive.study import Study
from fmx.arrays import Ints, Mask
from fmx.errors import InputError
from fmx.measures.distance_names import DISTANCES, TRAJECTORIES
from fmx.options import share
from fmx.result import Result, Tables
from fmx.wording import one_of

Names = str | Sequence[str] | None
_ABSENT = {
    "forecast": "no window is forecast in full by every member",
    "revision": "no target has two forecasts by every member, as when windows do not overlap",
    "error": "no window has all of its truths",
}


@dataclass(frozen=True)
class Criteria:
    """The thresholds, and which distances and trajectories to measure."""

    tau: float
    tau_shape: float
    distance: list[str]
    trajectory: list[str]

    @classmethod
    def of(
        cls,
        tau: float | str,
        tau_shape: float | str,
        distance: Names = None,
        trajectory: Names = None,
    ) -> "Criteria":
        """From the options as given. Bad ones are refused."""
        return cls(
            share("tau", tau),
            share("tau-shape", tau_shape, 1),
            _chosen("--distance", distance, DISTANCES),
            _chosen("--trajectory", trajectory, TRAJECTORIES),
        )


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
    criteria = Criteria.of(tau, tau_shape, distance, trajectory)
    study = open_study(archive, options)
    return multiplicity_result(study, find_members(study) if study.has_truths else None, criteria)


def multiplicity_result(study: Study, membership: Membership | None, criteria: Criteria) -> Result:
    """Without a membership, as where there are no truths, all kept models are compared."""
    kinds = criteria.trajectory
    best_mase = (
        np.full(study.groups, np.nan) if membership is None else smallest(membership.losses.mase)
    )

    def compare(members: Mask) -> Disagreement:
        return Disagreement(
            study, members, criteria.tau * best_mase, criteria.tau_shape, criteria.distance
        )

    found = compare(study.kept if membership is None else membership.members)

    def needing_truths(name: str, table: Callable[[], pl.DataFrame]) -> pl.DataFrame:
        study.require_truths(f"The {name} table")
        return table()

    def named(table: Callable[[], pl.DataFrame]) -> Callable[[], pl.DataFrame]:
        return lambda: _by_series(study, table())

    def typical() -> dict[str, Any]:
        """What the summary says, in the median series under --per-series."""
        rows = _checked(found, kinds, typical_statistics(found, kinds))
        first = _origins(found, farthest=True).drop_nulls(["model_a", found.distances[0]])
        return {
            "statistics": rows,
            "decisions": typical_decisions(found, decided()),
            "look_first": first,
        }

    origins = named(partial(_origins, found))
    decided = cache(partial(decide, found, best_mase))
    sweep = partial(_sweep, found, membership, compare, kinds)
    tables: Tables = {
        "statistics": named(lambda: _checked(found, kinds, statistics(found, kinds))),
        "decisions": named(lambda: decisions_table(decided())),
        "pairs": partial(_pairs, found, kinds),
        "origins": origins,
        "proxy": named(partial(proxy_table, found, kinds)),
        "bounds": named(partial(needing_truths, "bounds", partial(bounds_table, found))),
        "sweep": named(partial(needing_truths, "sweep", sweep)),
        "trajectories": lambda: trajectories_table(found, origins()),
    }
    return make_result(
        "multiplicity",
        study,
        tables,
        settings=asdict(criteria) | {"loss": membership and membership.scoring.name},
        facts=lambda: (
            set_facts(study, membership) | {"scaled": study.has_scale, "typical": cache(typical)}
        ),
    )


def _chosen(option: str, given: Names, known: Sequence[str]) -> list[str]:
    items = [given] if isinstance(given, str) else given or known
    names = {
        one_of(option, name.strip().lower(), known) for item in items for name in item.split(",")
    }
    return [name for name in known if name in names]


def _by_series(study: Study, table: pl.DataFrame) -> pl.DataFrame:
    """Order a table by its `group` column, and put the series' names in its place."""
    rows = table if table["group"].is_sorted() else table.sort("group", maintain_order=True)
    named = {} if "series" in rows.columns else group_column(study, rows["group"].to_numpy())
    return rows.select(*(values.alias(name) for name, values in named.items()), pl.exclude("group"))


def _checked(found: Disagreement, kinds: list[str], rows: pl.DataFrame) -> pl.DataFrame:
    """Refuse statistics without rows, and note the trajectories that they lack."""
    if rows.is_empty():
        raise InputError(
            "The members share no measuring cell in a series with a scale. Raise --min-coverage."
        )
    for kind in kinds:
        if not (rows["trajectory"] == kind).any() and (kind != "error" or found.study.has_truths):
            found.study.notes.append(f"No {kind} trajectories: {_ABSENT[kind]}.")
    return rows


def _pairs(found: Disagreement, kinds: list[str]) -> pl.LazyFrame:
    study = found.study
    schema = {"group": pl.Int64} | dict.fromkeys(
        ("trajectory", "distance", "model_a", "model_b"), pl.String
    )
    none = pl.DataFrame(schema=schema | {"mean": pl.Float64, "share": pl.Float64})
    frames = (found.pairs(kind, tally) for kind in kinds for tally in found.tallies(kind))
    table = long_table(study, (_by_series(study, rows) for rows in chain([none], frames)))
    return table.sort("series", maintain_order=True) if study.options.per_series else table


def _origins(found: Disagreement, farthest: bool = False) -> pl.DataFrame:
    """Ranked by the first of the chosen distances, whose farthest pair is named.

    With `farthest`, only the first of all among the groups with ties.
    """
    archive, per_series = found.study.archive, found.study.options.per_series
    schema: dict[str, Any] = {"series": pl.Int32, "origin": pl.Int64}
    schema |= dict.fromkeys(("pair", "lead", *DISTANCES), pl.Float64)

    def groups(rows: pl.DataFrame) -> Ints:
        return rows["series"].to_numpy() * np.int64(per_series)

    def first(rows: pl.DataFrame) -> pl.DataFrame:
        lead = np.where(found.tied[groups(rows)], rows["lead"].to_numpy(), -1)
        return rows.slice(int(lead.argmax()) if len(lead) else 0, 1)

    frames = (tally.origins for tally in found.tallies("forecast") if tally.origins is not None)
    rows = pl.concat([pl.DataFrame(schema=schema), *(map(first, frames) if farthest else frames)])
    rows = first(rows) if farthest else rows
    rows = rows.with_columns(group=groups(rows))
    rows = rows.sort("group", "lead", descending=[False, True], maintain_order=True)
    return rows.select(
        "group",
        *found.distances,
        series=archive.series.gather(rows["series"]),
        origin=archive.times(rows["origin"].to_numpy()),
        **found.pair_names(groups(rows), rows["pair"].cast(pl.Int64).to_numpy()),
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
            rows = statistics(found if same else compare(members), kinds)
            rows = rows.filter(pl.col("level") != "horizon")
        sizes = pl.Series("members", members.sum(0)[rows["group"].to_numpy()])
        frames.append(rows.select(pl.lit(eps).alias("eps"), sizes, pl.exclude("horizon")))
        previous = members
    return pl.concat(frames)
