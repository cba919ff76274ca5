"""`multiplicity`: how the tied models disagree."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import grouped_table, make_result, open_study
from fmx.analyses.multiplicity.bounds import bounds_table
from fmx.analyses.multiplicity.decisions import decide, decisions_table, typical_decisions
from fmx.analyses.multiplicity.disagreement import Disagreement
from fmx.analyses.multiplicity.excerpts import trajectories_table
from fmx.analyses.multiplicity.origins import farthest_origin, origin_frames
from fmx.analyses.multiplicity.proxy import proxy_frames
from fmx.analyses.multiplicity.statistics import statistics, typical_statistics
from fmx.analyses.rashomon.membership import (
    Membership,
    find_members,
    set_facts,
    smallest,
    within_band,
)
from fmx.archive.study import Study
from fmx.arrays import Mask
from fmx.errors import InputError
from fmx.measures.distance_names import DISTANCES, TRAJECTORIES
from fmx.options import share
from fmx.result import Result, Tables
from fmx.wording import one_of

Frames = Iterable[pl.DataFrame]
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

    def needing_truths(name: str, frames: Callable[[], Frames]) -> Frames:
        study.require_truths(f"The {name} table")
        return frames()

    def table(frames: Callable[..., Frames], *arguments: Any) -> Callable[[], pl.LazyFrame]:
        return lambda: grouped_table(study, frames(*arguments))

    def typical() -> dict[str, Any]:
        """What the summary says, in the median series under --per-series."""
        [rows] = _checked(found, kinds, [typical_statistics(found, kinds)])
        return {
            "statistics": rows,
            "decisions": typical_decisions(found, decided()),
            "look_first": farthest_origin(found),
        }

    decided = cache(partial(decide, found, best_mase))
    tables: Tables = {
        "statistics": table(lambda: _checked(found, kinds, statistics(found, kinds))),
        "decisions": table(lambda: [decisions_table(decided())]),
        "pairs": table(_pairs, found, kinds),
        "origins": table(origin_frames, found),
        "proxy": table(proxy_frames, found, kinds),
        "bounds": table(needing_truths, "bounds", lambda: [bounds_table(found)]),
        "sweep": table(needing_truths, "sweep", partial(_sweep, found, membership, compare, kinds)),
        "trajectories": partial(trajectories_table, found),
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


def _checked(found: Disagreement, kinds: list[str], frames: Frames) -> Frames:
    """Refuse statistics without rows, and note the trajectories that they lack."""
    present: set[str | None] = set()
    for rows in frames:
        present.update(rows["trajectory"].unique())
        yield rows
    if not present:
        raise InputError(
            "The members share no measuring cell in a series with a scale. Raise --min-coverage."
        )
    for kind in kinds:
        if kind not in present and (kind != "error" or found.study.has_truths):
            found.study.notes.append(f"No {kind} trajectories: {_ABSENT[kind]}.")


def _pairs(found: Disagreement, kinds: list[str]) -> Frames:
    texts = dict.fromkeys(("trajectory", "distance", "model_a", "model_b"), pl.String)
    yield pl.DataFrame(schema={"group": pl.Int64, **texts, "mean": pl.Float64, "share": pl.Float64})
    yield from (found.pairs(kind, tally) for kind in kinds for tally in found.tallies(kind))


def _sweep(
    found: Disagreement,
    membership: Membership | None,
    compare: Callable[[Mask], Disagreement],
    kinds: list[str],
) -> Frames:
    assert membership is not None
    options = found.study.options

    def members_at(eps: float) -> Mask:
        return within_band(membership.losses.selection, eps, options.absolute)

    tolerances = membership.sweep(options.eps, options.absolute)
    for _, run in groupby(tolerances, key=lambda eps: members_at(eps).tobytes()):
        alike = list(run)
        members = members_at(alike[0])
        sizes = pl.Series("members", members.sum(0))
        same = (members == found.members).all()
        for rows in statistics(found if same else compare(members), kinds):
            rows = rows.filter(pl.col("level") != "horizon")
            rows = rows.select(sizes.gather(rows["group"]), pl.exclude("horizon"))
            yield from (rows.select(pl.lit(eps).alias("eps"), pl.all()) for eps in alike)
