"""Sums of distances over one batch of trajectories or cells, which add up over batches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.trajectories import PAIR_TABLE, Batch, Compared
from fmx.archive.block import size_of
from fmx.archive.catalog import BLOCK_VALUES
from fmx.arrays import Floats, Ints
from fmx.frames import frame_bytes
from fmx.measures.distance_names import DISTANCES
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
    """Each group's `most` trajectories with the largest lead distance. Equals keep their order."""
    most: int = 0

    def absorb(self, other: "Tally") -> None:
        for name in _SUMS:
            getattr(self, name).__iadd__(getattr(other, name))
        np.maximum(self.peaks, other.peaks, out=self.peaks)
        if self.origins is not None and other.origins is not None:
            both = pl.concat([self.origins, other.origins])
            self.origins = both.sort("lead", descending=True, maintain_order=True).head(self.most)

    @property
    def size(self) -> int:
        """In bytes."""
        return size_of(*vars(self).values()) + (
            0 if self.origins is None else frame_bytes(self.origins)
        )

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
        batch.ends,
        batch.cells,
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
    exists = np.arange(len(DISTANCES)) < (len(DISTANCES) if batch.cells.shape[1] > 1 else 1)
    tally = Tally(
        batch.groups, found.totals, found.over, np.outer(exists, batch.rows).T, *found.of_largest
    )
    if kind == "forecast":
        tally.most = TOP_ORIGINS_A_SERIES if panel.setting.options.per_series else TOP_ORIGINS
        top = _top_rows(found.largest[lead], batch, tally.most)
        largest = found.largest[:, top]
        largest[~exists] = np.nan
        columns = {
            "series": np.add(batch.series[top], panel.series.start, dtype=np.int32),
            "origin": panel.grid.origin.ravel()[batch.window[top]],
            "pair": found.farthest[top],
            "lead": largest[lead] if exists[lead] else np.zeros(largest.shape[1]),
        }
        tally.origins = pl.DataFrame(columns | dict(zip(DISTANCES, largest)))
    return tally


def _top_rows(values: Floats, batch: Batch, most: int) -> Ints | slice:
    """The rows of each group's largest values, in their own order."""
    if batch.rows.max() <= most:
        return slice(None)
    rows, group = np.arange(len(values)), batch.group
    if len(batch.groups) == 1:
        rows = np.flatnonzero(values >= np.partition(values, -most)[-most])
    rows = rows[np.lexsort((-values[rows], group[rows]))]
    return np.sort(rows[np.arange(len(rows)) - np.searchsorted(group[rows], group[rows]) < most])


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
    horizons, compared, cells = task[0], task[1].opened(), task[2]
    panel = compared.panel
    per_series, (_, origins, steps) = panel.setting.options.per_series, panel.shape
    usable = compared.usable.get() & panel.known if known else compared.usable.get()
    first, last = cells.start // (origins * steps), (cells.stop - 1) // (origins * steps)
    own = np.arange(first, last + 1) if per_series else np.zeros(1, np.int64)
    ends = np.concatenate([[cells.start // steps], own[1:] * origins, [cells.stop // steps]])
    columns = np.searchsorted(panel.grid.horizons, horizons)
    columns[panel.grid.horizons.take(columns, mode="clip") != horizons] = -1

    groups, sizes = own + panel.groups.start, compared.sizes[own]
    found = compare_cells(
        *compared.load(own, cells), sizes, ends, usable, columns, panel.scale, tau[groups]
    )
    pairs, spread = found.pairs, found.spread
    return Tally(
        groups, pairs[SUM], pairs[OVER], found.cells, spread[SUM], spread[OVER], pairs[MOST]
    )
