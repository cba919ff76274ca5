"""The four statistics of disagreement, at the pointwise, horizon and temporal levels."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.multiplicity.disagreement import Disagreement, rounded
from fmx.analyses.multiplicity.tallies import Tally
from fmx.arrays import Floats, Ints, ratio
from fmx.measures.distance_names import DISTANCES, TRAJECTORIES

_POINTWISE, _HORIZON, _TEMPORAL = range(3)
_TYPICAL = {"trajectory": pl.String, "distance": pl.String, "range": pl.Float64}


@dataclass
class _Part:
    """A tally at one level. Its figures are (group, column), and NaN where there is no case."""

    section: int
    """_POINTWISE, _HORIZON, or _TEMPORAL plus the trajectory's number."""
    tally: Tally
    tau: Floats
    labels: Ints
    """Each column's horizon, or its distance's number."""

    def range(self) -> Floats:
        return ratio(self.tally.largest_total, self.tally.n)

    def diameter(self) -> Floats:
        return ratio(self.tally.totals.max(1), self.tally.n)

    def ambiguity(self) -> Floats:
        return ratio(self.tally.largest_over, self.tally.n * ~np.isnan(self.tau))

    def discrepancy(self) -> Floats:
        return ratio(self.tally.over.max(1), self.tally.n * ~np.isnan(self.tau))

    def rows(self) -> dict[str, Any]:
        tally = self.tally
        columns = {
            "group": tally.groups[:, None],
            "section": np.uint8(self.section),
            "label": self.labels,
            "pair": rounded(tally.totals).argmax(1),
            "range": self.range(),
            "diameter": self.diameter(),
            "ambiguity": self.ambiguity(),
            "discrepancy": self.discrepancy(),
            "tau": self.tau,
            "n": tally.n,
        }
        cases = tally.n > 0
        return {name: np.broadcast_to(own, cases.shape)[cases] for name, own in columns.items()}


def _gap_part(found: Disagreement, horizons: Ints | None, tally: Tally) -> _Part:
    tau = found.tau[tally.groups, None]
    if horizons is None:
        return _Part(_POINTWISE, tally, tau, np.zeros(1, np.int64))
    return _Part(_HORIZON, tally, tau, horizons)


def _temporal_parts(found: Disagreement, kind: str) -> Iterator[_Part]:
    """The pass is made at once, so that any thread may go through its parts."""
    section, wanted = _TEMPORAL + TRAJECTORIES.index(kind), np.isin(DISTANCES, found.distances)
    chosen = (replace(tally, n=tally.n * wanted) for tally in found.tallies(kind))
    labels = np.arange(len(DISTANCES))
    return (_Part(section, tally, found.thresholds[tally.groups], labels) for tally in chosen)


def statistics(found: Disagreement, kinds: list[str]) -> Iterator[pl.DataFrame]:
    """Rows in their final order, with a `group` column, a panel at a time."""
    firsts = [compared.panel.groups.start for compared in found.compared]

    def panel_of(part: _Part) -> int:
        return int(np.searchsorted(firsts, part.tally.groups[0], "right"))

    gaps = (_gap_part(found, *item) for item in found.gaps())
    streams = [gaps, *(_temporal_parts(found, kind) for kind in kinds)]
    by_panel = groupby(heapq.merge(*streams, key=panel_of), key=panel_of)
    tasks = ([(part.section, part.rows()) for part in parts] for _, parts in by_panel)
    return found.study.archive.runner.map(partial(_frame, found), tasks, "Tabulating", 0, here=True)


def _frame(found: Disagreement, sections: list[tuple[int, dict[str, Any]]]) -> pl.DataFrame:
    parts = [rows for _, rows in sorted(sections, key=lambda item: item[0])]
    order = np.argsort(np.concatenate([part["group"] for part in parts]), kind="stable")
    rows = {name: np.concatenate([p.pop(name) for p in parts])[order] for name in list(parts[0])}
    group, section, label, pair = (rows.pop(k) for k in ("group", "section", "label", "pair"))
    distance = np.where(section < _TEMPORAL, len(DISTANCES), label)
    labels = {
        "group": group,
        "level": pl.Series(["pointwise", "horizon", *["temporal"] * 3]).gather(section),
        "trajectory": pl.Series([None, None, *TRAJECTORIES]).gather(section),
        "distance": pl.Series([*DISTANCES, "gap"]).gather(distance),
        "horizon": pl.Series(label).set(pl.Series(section != _HORIZON), None),
    }
    return pl.DataFrame(labels | rows | found.pair_names(group, pair))


def typical_statistics(found: Disagreement, kinds: list[str]) -> pl.DataFrame:
    """Medians over the groups with ties, without the table that has a row for each.

    The pointwise level comes first, with no trajectory. Levels without a case are left out.
    """

    def levels() -> Iterator[tuple[str | None, Iterator[_Part]]]:
        yield from ((kind, _temporal_parts(found, kind)) for kind in kinds)
        yield None, (_gap_part(found, None, tally) for tally in found.pointwise())

    # Each level's medians are found during the next one's pass, so the quickest go last.
    runner = found.study.archive.runner
    *temporal, pointwise = runner.map(partial(_medians, found), levels(), "", 0, here=True)
    return pl.concat([pl.DataFrame(schema=_TYPICAL), *chain(pointwise, *temporal)], how="diagonal")


def _medians(found: Disagreement, level: tuple[str | None, Iterator[_Part]]) -> list[pl.DataFrame]:
    kind, parts = level
    figures = (_Part.range, _Part.diameter, *[_Part.ambiguity] * (not kind))
    own = [(p.tally.groups, *(f(p).T for f in figures)) for p in parts if p.tally.n.any()]
    if not own:
        return []
    groups, *values = (np.concatenate(arrays, -1) for arrays in zip(*own))
    medians = {f.__name__: found.typical(groups, v) for f, v in zip(figures, values)}
    labels = {"trajectory": kind, "distance": DISTANCES if kind else ["gap"]}
    return [pl.DataFrame(labels | medians, schema_overrides={"trajectory": pl.String})]
