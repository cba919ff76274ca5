"""One set of members, and the passes that compare them pair by pair."""

from collections import deque
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import polars as pl

from fmx.analyses.common import model_names
from fmx.analyses.multiplicity.tallies import Tally, cell_ranges, tally_gaps, tally_trajectories
from fmx.analyses.trajectories import (
    PAIR_TABLE,
    Compared,
    compare_members,
    member_order,
    merged,
    over_trajectories,
    pair_members,
)
from fmx.archive.store import Held
from fmx.archive.study import Study
from fmx.arrays import Floats, Ints, Mask, pair_count, ratio
from fmx.measures.distance_names import DISTANCES, SCALED


class Disagreement:
    """One set of members, compared. Each pass over the forecasts is made when first needed."""

    def __init__(
        self, study: Study, members: Mask, tau: Floats, tau_shape: float, distances: list[str]
    ) -> None:
        self.study, self.members, self.distances = study, members, distances
        self.tied: Mask = members.sum(0) > 1
        """(group,)."""
        self.tau = tau
        """(group,): NaN without truths."""
        self.thresholds = np.where(np.isin(DISTANCES, SCALED), tau[:, None], tau_shape)
        self._pointwise: list[Held[Tally]] = []
        self._tallies: dict[str, list[Held[Tally]]] = {}

    @cached_property
    def compared(self) -> list[Compared]:
        return compare_members(self.study, self.members)

    def tallies(self, kind: str) -> Iterator[Tally]:
        """`kind` is a trajectory, or `known`: the forecast ones with all their truths."""
        if kind not in self._tallies:
            lead, timing = DISTANCES.index(self.distances[0]), "timing" in self.distances
            work = partial(tally_trajectories, kind, self.thresholds, lead, timing)
            found = over_trajectories(
                self.study, self.compared, kind, work, f"Comparing {kind} trajectories"
            )
            self._tallies[kind] = [self.study.archive.store.hold(t, t.size) for t in found]
        return (held.get() for held in self._tallies[kind])

    def gap_tallies(self, known: bool = False) -> Iterator[tuple[Ints, Tally]]:
        """Horizons with their tally, a few at a time. Those of the same groups come together."""
        study, horizons = self.study, self.study.archive.horizons
        at_once = max(1, PAIR_TABLE // max(compared.pairs for compared in self.compared))
        chunks = np.split(horizons, np.arange(at_once, len(horizons), at_once))
        pieces = [
            (c, cells)
            for c in self.compared
            for cells in cell_ranges(c, min(at_once, len(horizons)))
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
        work = partial(tally_gaps, self.tau, known)
        outputs = study.archive.runner.map(work, tasks, "Comparing cells", len(order))
        for n, run in groupby(zip(order, outputs), key=lambda output: output[0][0]):
            for tally in merged(tally for _, tally in run):
                yield chunks[n], tally

    def gaps(self) -> Iterator[tuple[Ints | None, Tally]]:
        """As `gap_tallies`, with each run of groups followed by its sum over all horizons."""
        pointwise = []
        for _, run in groupby(self.gap_tallies(), key=lambda item: item[1].groups[0]):
            pooled: list[Tally] = []
            for horizons, tally in run:
                yield horizons, tally
                pooled = list(merged([*pooled, tally.pooled()]))
            pointwise.append(self.study.archive.store.hold(pooled[0], pooled[0].size))
            yield None, pooled[0]
        self._pointwise = pointwise

    def pointwise(self) -> Iterator[Tally]:
        """The gaps over all horizons, which are kept from the last pass."""
        if not self._pointwise:
            deque(self.gaps(), maxlen=0)
        return (held.get() for held in self._pointwise)

    def pair_names(self, groups: Ints, pair: Ints) -> dict[str, pl.Series]:
        """`model_a` and `model_b` for pair numbers; null in a group of one."""
        order, tied = self._order, self.tied[groups]
        places = (np.minimum(place, order.shape[1] - 1) for place in pair_members(pair))
        names = (model_names(self.study, np.where(tied, order[groups, p], -1)) for p in places)
        return dict(zip(("model_a", "model_b"), names))

    @cached_property
    def _order(self) -> Ints:
        return member_order(self.members)

    def typical(self, groups: Ints, figures: Floats) -> pl.Series:
        """Each row's median over those of these groups that have ties. NaN does not count."""
        columns = pl.DataFrame([pl.Series(str(n), row) for n, row in enumerate(figures)]).lazy()
        medians = columns.filter(self.tied[groups]).fill_nan(None).median().collect()
        return pl.Series(medians.row(0), dtype=pl.Float64)

    def pairs(self, kind: str, tally: Tally) -> pl.DataFrame:
        """Each pair's mean distance, and its share of trajectories above the threshold."""
        sizes = self.members[:, tally.groups].sum(0)
        exists = np.arange(tally.totals.shape[1]) < pair_count(sizes)[:, None]
        wanted = (tally.n > 0) & np.isin(DISTANCES, self.distances)
        group, column, pair = np.nonzero(wanted[:, :, None] & exists[:, None, :])
        mean = ratio(tally.totals[group, pair, column], tally.n[group, column])
        order = np.lexsort((*pair_members(pair)[::-1], -rounded(mean), column, group))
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


def rounded(values: Floats) -> Ints:
    """Keys that order non-negative sums without their last bits, so that true ties stay ties."""
    return (np.ascontiguousarray(values).view(np.int64) + (1 << 11)) >> 12


def _by_groups(pieces: list[tuple[Compared, slice]]) -> Iterator[list[tuple[Compared, slice]]]:
    def first_series(piece: tuple[Compared, slice]) -> int:
        panel = piece[0].panel
        return panel.series.start + piece[1].start // (panel.shape[1] * panel.shape[2])

    return (list(run) for _, run in groupby(pieces, key=first_series))
