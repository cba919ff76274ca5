"""`multiplicity`'s `origins` table: where the members are farthest apart."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.multiplicity.disagreement import Disagreement
from fmx.arrays import Ints
from fmx.measures.distance_names import DISTANCES

_TALLIED: dict[str, Any] = {"series": pl.Int32, "origin": pl.Int64}
_TALLIED |= dict.fromkeys(("pair", "lead", *DISTANCES), pl.Float64)


def origin_frames(found: Disagreement) -> Iterator[pl.DataFrame]:
    """Ranked by the first of the chosen distances, whose farthest pair is named."""
    return (_ranked(found, rows) for rows in _tallied(found))


def farthest_origin(found: Disagreement) -> pl.DataFrame:
    """The first row of all, among the groups with ties."""

    def first(rows: pl.DataFrame) -> pl.DataFrame:
        lead = np.where(found.tied[_groups(found, rows)], rows["lead"].to_numpy(), -1)
        return rows[[int(lead.argmax())] if len(lead) else []]

    row = _ranked(found, first(pl.concat(map(first, _tallied(found)))))
    return row.drop_nulls(["model_a", found.distances[0]])


def _tallied(found: Disagreement) -> Iterator[pl.DataFrame]:
    yield pl.DataFrame(schema=_TALLIED)
    yield from (tally.origins for tally in found.tallies("forecast") if tally.origins is not None)


def _groups(found: Disagreement, rows: pl.DataFrame) -> Ints:
    return rows["series"].to_numpy() * np.int64(found.study.options.per_series)


def _ranked(found: Disagreement, rows: pl.DataFrame) -> pl.DataFrame:
    archive = found.study.archive
    rows = rows.with_columns(group=_groups(found, rows))
    rows = rows.sort("group", "lead", descending=[False, True], maintain_order=True)
    return rows.select(
        "group",
        *found.distances,
        series=archive.series.gather(rows["series"]),
        origin=archive.times(rows["origin"].to_numpy()),
        **found.pair_names(rows["group"].to_numpy(), rows["pair"].cast(pl.Int64).to_numpy()),
    ).select("group", "series", "origin", "model_a", "model_b", *found.distances)
