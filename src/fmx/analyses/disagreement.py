"""The four statistics of disagreement, at the pointwise, horizon and temporal levels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import model_names
from fmx.analyses.trajectories import (
    PAIR_TABLE,
    Batch,
    Compared,
    compare_members,
    member_order,
    merged,
    over_trajectories,
    pair_members,
)
from fmx.archive.catalog import BLOCK_VALUES
from fmx.archive.store import Held
from fmx.archive.study import Study
from fmx.arrays import Floats, Ints, Mask, ratio
from fmx.measures.distance_names import DISTANCES, MARGIN, SCALED

TOP_ORIGINS, TOP_ORIGINS_A_SERIES = 1000, 10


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
    largest_over: Ints
    peaks: Floats
    """The largest distance of all; for gaps, each pair's."""
    origins: pl.DataFrame | None = None

    def absorb(self, other: "Tally") -> None:
        for name in ("totals", "over", "n", "largest_total", "largest_over"):
            getattr(self, name).__iadd__(getattr(other, name))
        np.maximum(self.peaks, other.peaks, out=self.peaks)
        if self.origins is not None and other.origins is not None:
            both = pl.concat([self.origins, other.origins])
            self.origins = both.sort("lead", descending=True, maintain_order=True).head(TOP_ORIGINS)

    def pooled(self) -> "Tally":
        """The last axis summed away."""
        sums = (self.totals, self.over, self.n, self.largest_total, self.largest_over)
        return Tally(self.groups, *(a.sum(-1, keepdims=True) for a in sums), np.zeros(1))  # type: ignore[call-arg]


class Disagreement:
    """One set of members, compared. Each pass over the forecasts is made when first needed."""

    def __init__(
        self, study: Study, members: Mask, tau: Floats, tau_shape: float, distances: list[str]
    ) -> None:
        self.study, self.members, self.distances = study, members, distances
        self.tau = tau
        """(group,): NaN without truths."""
        self.thresholds = np.where(np.isin(DISTANCES, SCALED), tau[:, None], tau_shape)
        self._tallies: dict[str, list[Held[Tally]]] = {}

    @cached_property
    def compared(self) -> list[Compared]:
        return compare_members(self.study, self.members)

    def tallies(self, kind: str) -> Iterator[Tally]:
        """`kind` is a trajectory, or `known` for the forecast trajectories with all their truths."""
        if kind not in self._tallies:
            lead, timing = DISTANCES.index(self.distances[0]), "timing" in self.distances
            work = partial(_tally_trajectories, kind, self.thresholds, lead, timing)
            found = over_trajectories(
                self.study, self.compared, kind, work, f"Comparing {kind} trajectories"
            )
            self._tallies[kind] = [
                self.study.archive.store.hold(t, 2 * t.totals.nbytes) for t in found
            ]
        return (held.get() for held in self._tallies[kind])

    def gap_tallies(self, known: bool = False) -> Iterator[tuple[Ints, Tally]]:
        """Horizons with their tally, a few at a time. Those of the same groups come together."""
        study, horizons = self.study, self.study.archive.horizons
        at_once = max(1, PAIR_TABLE // max(compared.pairs for compared in self.compared))
        chunks = np.split(horizons, np.arange(at_once, len(horizons), at_once))
        pieces = [
            (c, cells)
            for c in self.compared
            for cells in _cell_ranges(c, min(at_once, len(horizons)))
        ]
        if study.options.per_series and len(chunks) > 1:
            order = [
                (n, piece)
                for run in _by_groups(pieces)
                for n in range(len(chunks))
                for piece in run
            ]
        else:
            order = [(n, piece) for n in range(len(chunks)) for piece in pieces]
        tasks = ((chunks[n], *piece) for n, piece in order)
        work = partial(_tally_gaps, self.tau, known)
        outputs = study.archive.runner.map(work, tasks, "Comparing cells", len(order))
        for n, run in groupby(zip(order, outputs), key=lambda output: output[0][0]):
            for tally in merged(tally for _, tally in run):
                yield chunks[n], tally

    def pair_names(self, groups: Ints, pair: Ints) -> dict[str, pl.Series]:
        """`model_a` and `model_b` for pair numbers; null in a group of one."""
        order, paired = self._order
        places = (np.minimum(place, order.shape[1] - 1) for place in pair_members(pair))
        names = (
            model_names(self.study, np.where(paired[groups], order[groups, p], -1)) for p in places
        )
        return dict(zip(("model_a", "model_b"), names))

    @cached_property
    def _order(self) -> tuple[Ints, Mask]:
        return member_order(self.members), self.members.sum(0) > 1

    def statistics(self, kinds: list[str]) -> pl.DataFrame:
        """Rows in their final order, with a `group` column."""
        frames = []
        pointwise: list[Tally] = []
        for horizons, tally in self.gap_tallies():
            frames.append(self._rows(tally, self.tau[tally.groups, None], 1, horizon=horizons))
            pointwise = list(merged([*pointwise, tally.pooled()]))
            if len(pointwise) > 1:
                frames.append(self._rows(pointwise[0], self.tau[pointwise.pop(0).groups, None], 0))
        frames += [self._rows(tally, self.tau[tally.groups, None], 0) for tally in pointwise]
        for kind in kinds:
            for tally in self.tallies(kind):
                rows = self._rows(tally, self.thresholds[tally.groups], 2, kind)
                frames.append(rows.filter(pl.col("distance").is_in(self.distances)))
        rows = pl.concat(frames).sort("group", "level", maintain_order=True)
        return rows.with_columns(
            pl.col("level").replace_strict([0, 1, 2], ["pointwise", "horizon", "temporal"])
        )

    def _rows(
        self,
        tally: Tally,
        tau: Floats,
        level: int,
        kind: str | None = None,
        horizon: Ints | None = None,
    ) -> pl.DataFrame:
        group, column = np.nonzero(tally.n)
        n, tau = tally.n[group, column], np.broadcast_to(tau, tally.n.shape)[group, column]
        judged = np.where(np.isnan(tau), np.nan, 1.0)
        rows = pl.DataFrame(
            {
                "group": tally.groups[group],
                "distance": pl.Series(DISTANCES).gather(column)
                if kind
                else pl.repeat("gap", len(n), eager=True),
                "range": tally.largest_total[group, column] / n,
                "diameter": tally.totals.max(1)[group, column] / n,
                "ambiguity": judged * tally.largest_over[group, column] / n,
                "discrepancy": judged * tally.over.max(1)[group, column] / n,
                "tau": tau,
                "n": n,
            }
            | self.pair_names(tally.groups[group], _rounded(tally.totals).argmax(1)[group, column])
        )
        return rows.select(
            "group",
            pl.lit(level).alias("level"),
            pl.lit(kind, pl.String).alias("trajectory"),
            "distance",
            (pl.lit(None, pl.Int64) if horizon is None else pl.Series(horizon[column])).alias(
                "horizon"
            ),
            pl.exclude("group", "distance"),
        )

    def pairs(self, kind: str, tally: Tally) -> pl.DataFrame:
        """Each pair's mean distance, and its share of trajectories above the threshold."""
        sizes = self.members[:, tally.groups].sum(0)
        exists = np.arange(tally.totals.shape[1]) < (sizes * (sizes - 1) // 2)[:, None]
        wanted = (tally.n > 0) & np.isin(DISTANCES, self.distances)
        group, column, pair = np.nonzero(wanted[:, :, None] & exists[:, None, :])
        mean = ratio(tally.totals[group, pair, column], tally.n[group, column])
        order = np.lexsort((*pair_members(pair)[::-1], -_rounded(mean), column, group))
        group, column, pair = group[order], column[order], pair[order]
        share = tally.over[group, pair, column] / tally.n[group, column]
        return pl.DataFrame(
            {"group": tally.groups[group], "trajectory": pl.repeat(kind, len(pair), eager=True)}
            | {"distance": pl.Series(DISTANCES).gather(column)}
            | self.pair_names(tally.groups[group], pair)
            | {
                "mean": mean[order],
                "share": np.where(
                    np.isnan(self.thresholds[tally.groups[group], column]), np.nan, share
                ),
            }
        )


def compare_batch(kind: str, thresholds: Floats, lead: int, timing: bool, batch: Batch) -> Any:
    """`distances.compare` on a batch, with thresholds for its own groups."""
    from fmx.measures.distances import compare

    panel = batch.panel
    return compare(
        *batch.load(), batch.sizes, batch.cells, batch.group, panel.truth if kind == "error" else None,
        panel.scale[batch.series], batch.compared.zeta[batch.series], thresholds, lead, timing,
    )  # fmt: skip


def _rounded(values: Floats) -> Ints:
    """Keys that order non-negative sums without their last bits, so that true ties stay ties."""
    return (np.ascontiguousarray(values).view(np.int64) + (1 << 11)) >> 12


def _tally_trajectories(
    kind: str, thresholds: Floats, lead: int, timing: bool, batch: Batch
) -> Tally:
    panel, thresholds = batch.panel, thresholds[batch.groups]
    found = compare_batch(kind, thresholds, lead, timing, batch)
    first = np.flatnonzero(np.diff(batch.group, prepend=-1))
    exists = np.arange(len(DISTANCES)) < (len(DISTANCES) if batch.cells.shape[1] > 1 else 1)
    above = found.largest > (thresholds + MARGIN)[batch.group if len(first) > 1 else 0]
    tally = Tally(
        batch.groups, found.totals, found.over, np.outer(np.diff(first, append=len(above)), exists),
        np.add.reduceat(found.largest, first), np.add.reduceat(above, first, dtype=np.int64),
        np.maximum.reduceat(found.largest, first),
    )  # fmt: skip
    if kind == "forecast":
        most = TOP_ORIGINS_A_SERIES if panel.setting.options.per_series else TOP_ORIGINS
        top = _top_rows(found.largest[:, lead], batch.group, most)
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


def _cell_ranges(compared: Compared, horizons: int) -> list[slice]:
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


def _by_groups(pieces: list[tuple[Compared, slice]]) -> Iterator[list[tuple[Compared, slice]]]:
    def first_series(piece: tuple[Compared, slice]) -> int:
        panel = piece[0].panel
        return panel.series.start + piece[1].start // (panel.shape[1] * panel.shape[2])

    return (list(run) for _, run in groupby(pieces, key=first_series))


def _tally_gaps(tau: Floats, known: bool, task: tuple[Ints, Compared, slice]) -> Tally:
    from fmx.measures.gaps import MOST, OVER, SUM, compare_cells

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
        values, offsets[member_order(members[models])], members.sum(0), index[chosen], segment, group,
        scale[chosen], tau[groups],
    )  # fmt: skip
    shape = (len(own), len(horizons))
    pairs = found.pairs.reshape(*shape, -1, 3).transpose(3, 0, 2, 1)
    ends = np.searchsorted(segment, np.arange(len(group) + 1))
    n = np.diff(ends)
    above = found.spread > np.repeat(tau[groups][group] + MARGIN, n)
    sums = np.zeros((2, len(n)))
    for out, each in zip(sums, (found.spread, above)):
        out[n > 0] = np.add.reduceat(each, ends[:-1][n > 0], dtype=float)
    return Tally(
        groups, pairs[SUM], pairs[OVER], n.reshape(shape), *sums.reshape(2, *shape), pairs[MOST]
    )  # type: ignore[call-arg]
