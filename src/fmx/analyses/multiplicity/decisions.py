"""`multiplicity`'s `decisions` table."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fmx.analyses.multiplicity.disagreement import Disagreement
from fmx.analyses.trajectories import Batch, over_trajectories
from fmx.arrays import Floats, Ints, ratio
from fmx.measures.decisions import Decisions, counted, decisions
from fmx.measures.distance_names import DECISIONS


@dataclass
class _Sums:
    """Figures are (measure, group)."""

    groups: Ints
    total: Floats
    n: Ints
    largest: Floats

    def absorb(self, other: "_Sums") -> None:
        self.total += other.total
        self.n += other.n
        np.fmax(self.largest, other.largest, out=self.largest)


@dataclass
class Decided:
    """Figures are (measure, group)."""

    groups: Ints
    mean: Floats
    n: Ints
    largest: Floats


def decide(found: Disagreement, best_mase: Floats) -> Decided:
    study, none = found.study, (len(DECISIONS), 0)
    parts = [_Sums(np.zeros(0, np.int64), np.zeros(none), np.zeros(none, np.int64), np.zeros(none))]
    parts += over_trajectories(study, found.compared, "forecast", _sums, "Comparing decisions")
    groups, total, n, largest = (
        np.concatenate(arrays, -1) for arrays in zip(*(vars(part).values() for part in parts))
    )
    mean, values = ratio(total, n), [name.endswith("_value") for name in DECISIONS]
    for figures in (mean, largest):
        figures[values] = ratio(figures[values], best_mase[groups])
    return Decided(groups, mean, n, largest)


def decisions_table(decided: Decided) -> pl.DataFrame:
    measure = np.tile(np.arange(len(DECISIONS)), len(decided.groups))
    return pl.DataFrame(
        {
            "group": decided.groups.repeat(len(DECISIONS)),
            "measure": pl.Series(DECISIONS).gather(measure),
            "mean": decided.mean.T.ravel(),
            "max": decided.largest.T.ravel(),
            "n": decided.n.T.ravel(),
        }
    )


def typical_decisions(found: Disagreement, decided: Decided) -> dict[str, float | None]:
    """Each measure's median over the groups with ties; nothing if none has a whole forecast."""
    if not found.tied[decided.groups].any():
        return {}
    return dict(zip(DECISIONS, found.typical(decided.groups, decided.mean)))


def decision_rows(batch: Batch) -> Decisions:
    panel, series = batch.panel, batch.series
    start = panel.dates.earlier(panel.grid.date.ravel()[batch.cells[:, 0]].astype(np.int64), 1)
    where = batch.sizes, batch.ends, batch.cells
    return decisions(*batch.load(), *where, start, panel.scale[series], batch.compared.zeta[series])


def _sums(batch: Batch) -> _Sums:
    found, firsts = decision_rows(batch), batch.ends[:-1]
    with_start = np.add.reduceat(found.has_start, firsts, dtype=np.int64)
    return _Sums(
        batch.groups,
        np.add.reduceat(found.total, firsts, 1),
        counted(batch.rows, with_start, batch.cells.shape[1]),
        np.stack([np.fmax.reduceat(row, firsts) for row in found.largest]),
    )
