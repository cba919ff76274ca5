"""`multiplicity`'s `bounds` table: the largest distances seen, beside how large they could be."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np
import polars as pl

from fmx.analyses.multiplicity.disagreement import Disagreement
from fmx.analyses.trajectories import Compared
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.store import Held
from fmx.archive.study import Arrays
from fmx.arrays import Floats, Mask, masked_sum, ratio
from fmx.measures import bounds
from fmx.measures.distance_names import DISTANCES, SCALED
from fmx.measures.losses import point_error

_KINDS = ("membership_absolute", "membership_squared", "pair", "pointwise")
_NAMES = ("cell", *DISTANCES)
_BOUNDED = 1 + len(SCALED)
"""The first so many have bounds. The rest are bounded only by their range."""


def bounds_table(found: Disagreement) -> pl.DataFrame:
    study = found.study
    largest = np.full((study.groups, len(_NAMES)), np.nan)
    for tally in found.tallies("known"):
        largest[tally.groups, 1:] = np.where(tally.n > 0, tally.peaks, np.nan)
    usable = {compared.panel.series.start: compared.usable for compared in found.compared}
    totals = study.totals(partial(_total_errors, usable), "Adding up errors")["errors"]
    budgets = np.where(found.members[..., None], totals, 0).max(0)
    has_horizon = np.concatenate(
        list(study.archive.runner.map(_horizons, found.compared, "Finding horizons"))
    )

    limits = np.full((study.groups, len(_KINDS), _BOUNDED), np.nan)
    for _, run in groupby(found.gap_tallies(known=True), key=lambda item: item[1].groups.tobytes()):
        tallies = [tally for _, tally in run]
        groups, gaps = tallies[0].groups, np.concatenate([tally.peaks for tally in tallies], -1)
        measured = sum(tally.n.sum(1) for tally in tallies) > 0
        largest[groups, 0] = np.where(measured, gaps.max((1, 2)), np.nan)
        own = has_horizon[groups] if study.options.per_series else has_horizon
        # Where series differ in their horizons, the bound is the largest of theirs.
        for pattern in np.unique(own[own.any(1)], axis=0):
            rows = (own == pattern).all(1) if study.options.per_series else slice(None)
            at, steps = groups[rows], int(pattern.sum())
            candidates = [
                bounds.from_absolute_loss(budgets[at, 0], steps),
                bounds.from_squared_loss(budgets[at, 1], steps),
                bounds.from_gaps(gaps[rows][..., pattern].transpose(2, 0, 1)).max(1),
                bounds.from_gaps(np.broadcast_to(largest[at, 0], (steps, len(at)))),
            ]
            limits[at] = np.fmax(limits[at], np.stack(candidates, 1))

    layout = [(name, kind) for name in _NAMES[:_BOUNDED] for kind in _KINDS]
    layout += [(name, "range") for name in _NAMES[_BOUNDED:]]
    ranges = np.ones((study.groups, len(_NAMES) - _BOUNDED))
    limit = np.hstack([limits.transpose(0, 2, 1).reshape(study.groups, -1), ranges])
    seen = largest[:, [_NAMES.index(name) for name, _ in layout]]
    group, row = np.nonzero(~np.isnan(seen))
    labels = pl.DataFrame(layout, ["distance", "bound"], orient="row")[row]
    table = labels.with_columns(
        group=group,
        largest=seen[group, row],
        limit=limit[group, row],
        ratio=ratio(seen, limit)[group, row],
    )
    return table.filter(pl.col("distance").is_in(["cell", *found.distances]))


def _total_errors(usable: dict[int, Held[Mask]], panel: Panel) -> Callable[[Forecasts], Arrays]:
    cells = usable[panel.series.start].get() & panel.known

    def measure(forecasts: Forecasts) -> Arrays:
        error: Floats = (
            point_error(panel.truth, forecasts.point, False) / panel.scale[:, None, None]
        )
        return {"errors": np.stack([masked_sum(error, cells), masked_sum(error**2, cells)], -1)}

    return measure


def _horizons(compared: Compared) -> Mask:
    """(series, horizon of the archive), for series that are compared."""
    panel = replace(compared.panel)
    return panel.widen(panel.core.any(1) & np.reshape(compared.usable.get().any((1, 2)), (-1, 1)))
