"""`multiplicity`'s `decisions` table."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fmx.analyses.multiplicity.disagreement import Disagreement
from fmx.analyses.trajectories import Batch, over_trajectories
from fmx.arrays import Floats, Ints, ratio, run_starts
from fmx.measures.decisions import decisions
from fmx.measures.distance_names import DECISIONS

_CHUNK_CELLS = 1 << 15


@dataclass
class _Sums:
    groups: Ints
    sums: Floats
    """(3, group, measure): the total, the number and the largest."""

    def absorb(self, other: "_Sums") -> None:
        self.sums[:2] += other.sums[:2]
        np.fmax(self.sums[2], other.sums[2], out=self.sums[2])


@dataclass
class Decided:
    """Figures are (group, measure)."""

    groups: Ints
    mean: Floats
    largest: Floats
    n: Floats


def decide(found: Disagreement, best_mase: Floats) -> Decided:
    parts = list(
        over_trajectories(found.study, found.compared, "forecast", _sums, "Comparing decisions")
    )
    groups = np.concatenate([np.zeros(0, np.int64), *(part.groups for part in parts)])
    total, n, largest = np.concatenate(
        [np.zeros((3, 0, len(DECISIONS))), *(part.sums for part in parts)], 1
    )
    unit = np.where([name.endswith("_value") for name in DECISIONS], best_mase[groups, None], 1.0)
    return Decided(groups, ratio(ratio(total, n), unit), ratio(largest, unit), n)


def decisions_table(decided: Decided) -> pl.DataFrame:
    measure = np.tile(np.arange(len(DECISIONS)), len(decided.groups))
    return pl.DataFrame(
        {
            "group": decided.groups.repeat(len(DECISIONS)),
            "measure": pl.Series(DECISIONS).gather(measure),
            "mean": decided.mean.ravel(),
            "max": decided.largest.ravel(),
            "n": decided.n.ravel().astype(np.int64),
        }
    )


def typical_decisions(found: Disagreement, decided: Decided) -> dict[str, float | None]:
    """Each measure's median over the groups with ties; nothing if none has a whole forecast."""
    if not found.tied[decided.groups].any():
        return {}
    return dict(zip(DECISIONS, found.typical(decided.groups, decided.mean.T)))


def decision_rows(batch: Batch) -> Floats:
    """(3, measure, trajectory): the total, the number and the largest."""
    panel = batch.panel
    values, offsets = batch.load()
    start = panel.dates.earlier(panel.grid.date.ravel()[batch.cells[:, 0]].astype(np.int64), 1)
    by_row = np.empty((3, len(DECISIONS), len(start)))
    size = max(1, _CHUNK_CELLS // batch.cells.shape[1])
    for first in range(0, len(start), size):
        rows = slice(first, first + size)
        series = batch.series[rows]
        scale, zeta = panel.scale[series], batch.compared.zeta[series]
        where = (batch.sizes, batch.cells[rows], batch.group[rows])
        by_row[..., rows] = decisions(values, offsets, *where, start[rows], scale, zeta)
    return by_row


def _sums(batch: Batch) -> _Sums:
    by_row = decision_rows(batch)
    firsts = run_starts(batch.group)
    sums = np.concatenate(
        [np.add.reduceat(by_row[:2], firsts, 2), np.fmax.reduceat(by_row[2:], firsts, 2)]
    )
    return _Sums(batch.groups, sums.transpose(0, 2, 1))
