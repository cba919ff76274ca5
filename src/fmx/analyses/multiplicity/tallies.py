"""Sums of distances over one batch of trajectories or cells, which add up over batches."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.trajectories import (
    PAIR_TABLE,
    Batch,
    Compared,
    member_order,
)
from fmx.archive.catalog import BLOCK_VALUES
from fmx.arrays import Floats, Ints, run_starts
from fmx.measures.distance_names import DISTANCES, MARGIN
from fmx.measures.distances import compare
from fmx.measures.gaps import compare_cells
from fmx.measures.kernels.layout import MOST, OVER, SUM

TOP_ORIGINS, TOP_ORIGINS_A_SERIES = 1000, 10
_SUMS = ("totals", "over", "n", "largest_total", "largest_over")


@dataclass
class Tally:
    """Sums that add up over batches. The last axis is the distances, or the horizons."""

    groups: Ints
    totals: Floats
    """(group, pair, ...)."""
    over: Any
    n: Ints
    """(group, ...), as are the rest."""
    largest_total: Floats
    largest_over: Any
    peaks: Floats
    """The largest distance of all; for gaps, each pair's."""
    origins: pl.DataFrame | None = None
    """Each group's `most` trajectories with the largest lead distance."""
    most: int = 0

    def absorb(self, other: "Tally") -> None:
        for name in _SUMS:
            getattr(self, name).__iadd__(getattr(other, name))
        np.maximum(self.peaks, other.peaks, out=self.peaks)
        if self.origins is not None and other.origins is not None:
            both = pl.concat([self.origins, other.origins])
            self.origins = both.sort("lead", descending=True, maintain_order=True).head(self.most)

    def pooled(self) -> "Tally":
        """The last axis summed away."""
        sums = {name: getattr(self, name).sum(-1, keepdims=True) for name in _SUMS}
        return Tally(self.groups, peaks=np.zeros(1), **sums)


def compare_batch(kind: str, thresholds: Floats, lead: int, timing: bool, batch: Batch) -> Any:
    """`distances.compare` on a batch, with thresholds for its own groups."""
    panel = batch.panel
    return compare(
        *batch.load(),
        batch.sizes,
        batch.cells,
        batch.group,
        panel.truth if kind == "error" else None,
        panel.scale[batch.series],
        batch.compared.zeta[batch.series],
        thresholds,
        lead,
        timing,
    )


def tally_trajectories(
    kind: str, thresholds: Floats, lead: int, timing: bool, batch: Batch
) -> Tally:
    panel, thresholds = batch.panel, thresholds[batch.groups]
    found = compare_batch(kind, thresholds, lead, timing, batch)
    first = run_starts(batch.group)
    exists = np.arange(len(DISTANCES)) < (len(DISTANCES) if batch.cells.shape[1] > 1 else 1)
    above = found.largest > (thresholds + MARGIN)[batch.group if len(first) > 1 else 0]
    tally = Tally(
        batch.groups,
        found.totals,
        found.over,
        np.diff(first, append=len(above))[:, None] * exists,
        np.add.reduceat(found.largest, first),
        np.add.reduceat(above, first, dtype=np.int64),
        np.maximum.reduceat(found.largest, first),
    )
    if kind == "forecast":
        tally.most = TOP_ORIGINS_A_SERIES if panel.setting.options.per_series else TOP_ORIGINS
        top = _top_rows(found.largest[:, lead], batch.group, tally.most)
        tally.origins = pl.DataFrame(
            {
                "group": batch.groups[batch.group[top]],
                "series": batch.series[top] + panel.series.start,
                "origin": panel.grid.origin.ravel()[batch.cells[top, 0] // panel.shape[2]],
                "pair": found.farthest[top],
                "lead": found.largest[top, lead],
            }
            | dict(zip(DISTANCES, np.where(exists, found.largest[top], np.nan).T))
        )
    return tally


def _top_rows(values: Floats, group: Ints, most: int) -> Ints:
    """The rows of each group's largest values, largest first. `group` is sorted."""
    rows = np.arange(len(values))
    if group[-1] == 0 and len(values) > most:
        rows = np.flatnonzero(values >= np.partition(values, -most)[-most])
    rows = rows[np.lexsort((-values[rows], group[rows]))]
    return rows[np.arange(len(rows)) - np.searchsorted(group[rows], group[rows]) < most]


def cell_ranges(compared: Compared, horizons: int) -> list[slice]:
    """Runs of flat cells: some whole series, or part of a long one."""
    series, origins, steps = compared.panel.shape
    if series > 1:
        per_series = compared.panel.setting.options.per_series
        size = (
            origins
            * steps
            * (max(1, PAIR_TABLE // (compared.pairs * horizons)) if per_series else series)
        )
    else:
        size = steps * max(64, 4 * BLOCK_VALUES // (steps * max(1, int(compared.members.sum()))))
    total = series * origins * steps
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def tally_gaps(tau: Floats, known: bool, task: tuple[Ints, Compared, slice]) -> Tally:
    horizons, compared, cells = task
    panel = replace(compared.panel)
    per_series, (_, origins, steps) = panel.setting.options.per_series, panel.shape
    usable = (compared.usable.get() & panel.known if known else compared.usable.get()).ravel()
    first, last = cells.start // (origins * steps), (cells.stop - 1) // (origins * steps)
    own = np.arange(first, last + 1) if per_series else np.zeros(1, np.int64)
    columns = np.flatnonzero(np.isin(panel.grid.horizons, horizons))
    # (group, horizon, window), so that each segment's cells come together.
    index = np.arange(cells.start, cells.stop, steps).reshape(len(own), 1, -1) + columns[:, None]
    segment = np.arange(len(own))[:, None] * len(horizons) + np.searchsorted(
        horizons, panel.grid.horizons[columns]
    )
    scale = np.broadcast_to(panel.scale[index[:, :1] // (origins * steps)], index.shape)
    chosen = usable[index]
    segment = np.broadcast_to(segment[..., None], index.shape)[chosen]

    members = compared.members[:, own]
    models = np.flatnonzero(members.any(1) | (np.arange(len(members)) == members.any(1).argmax()))
    values, offsets = panel.span(models, cells)
    groups, group = own + panel.groups.start, np.arange(len(own)).repeat(len(horizons))
    found = compare_cells(
        values,
        offsets[member_order(members[models])],
        members.sum(0),
        index[chosen],
        segment,
        group,
        scale[chosen],
        tau[groups],
    )
    shape = (len(own), len(horizons))
    pairs = found.pairs.reshape(*shape, -1, 3).transpose(3, 0, 2, 1)
    ends = np.searchsorted(segment, np.arange(len(group) + 1))
    n = np.diff(ends)
    above = found.spread > np.repeat(tau[groups][group] + MARGIN, n)
    sums = np.zeros((2, len(n)))
    for out, each in zip(sums, (found.spread, above)):
        out[n > 0] = np.add.reduceat(each, ends[:-1][n > 0], dtype=float)
    spread, spread_over = sums.reshape(2, *shape)
    return Tally(
        groups, pairs[SUM], pairs[OVER], n.reshape(shape), spread, spread_over, pairs[MOST]
    )
