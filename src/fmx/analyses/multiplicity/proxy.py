"""`multiplicity`'s `proxy` table: does the pointwise gap stand in for each distance?"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from fmx.analyses.multiplicity.disagreement import Disagreement
from fmx.analyses.scoring import finished, fixed_mase
from fmx.analyses.trajectories import Batch, over_trajectories, pair_members
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Arrays
from fmx.arrays import Floats, Ints, pair_count, ratio, run_starts
from fmx.measures.distance_names import DISTANCES
from fmx.measures.distances import compare
from fmx.measures.losses import point_error

MOST_SAMPLES = 1_000_000
_CHUNK_CELLS = 1 << 18
_SCHEMA = {"group": pl.Int64, "trajectory": pl.String, "distance": pl.String}
_SCHEMA |= {"spearman": pl.Float64, "spearman_scaled": pl.Float64, "n": pl.Int64}


@dataclass
class _Samples:
    groups: Ints
    frames: list[pl.DataFrame]

    def absorb(self, other: "_Samples") -> None:
        self.frames += other.frames


@dataclass
class _Count:
    groups: Ints
    rows: Ints

    def absorb(self, other: "_Count") -> None:
        self.rows += other.rows


def proxy_frames(found: Disagreement, kinds: list[str]) -> Iterator[pl.DataFrame]:
    study = found.study
    best = np.empty((study.groups, len(study.archive.horizons)))
    for groups, terms in study.by_groups(_horizon_terms, "Scoring horizons"):
        mase = np.where(found.members[:, groups, None], finished(terms["mase"]), np.nan)
        best[groups] = np.fmin.reduce(mase, 0)
    sizes = found.members.sum(0)
    yield pl.DataFrame(schema=_SCHEMA)
    for kind in kinds:
        population = np.zeros(study.groups)
        for part in over_trajectories(study, found.compared, kind, _count, "Counting trajectories"):
            population[part.groups] = part.rows * pair_count(sizes)[part.groups]
        if (population > MOST_SAMPLES).any():
            study.notes.append(
                f"The proxy check uses a seeded sample of about {MOST_SAMPLES:,} cases."
            )
        work = partial(_sample, kind, np.minimum(1, ratio(MOST_SAMPLES, population, 1.0)), best)
        for samples in over_trajectories(
            study, found.compared, kind, work, f"Sampling {kind} pairs"
        ):
            if samples.frames:
                yield pl.concat(_correlations(pl.concat(samples.frames), kind, found.distances))


def _horizon_terms(panel: Panel) -> Callable[[Forecasts], Arrays]:
    summer = fixed_mase(panel, by_horizon=True)
    return lambda forecasts: {"mase": summer(point_error(panel.truth, forecasts.point, False))}


def _count(batch: Batch) -> _Count:
    return _Count(batch.groups, batch.rows)


def _sample(kind: str, rates: Floats, best: Floats, batch: Batch) -> _Samples:
    panel, length = batch.panel, batch.cells.shape[1]
    row, pair = _draw(batch, rates[batch.groups])
    values, offsets = batch.load()
    horizon = np.searchsorted(panel.setting.horizons, panel.grid.horizons)
    frames = []
    size = max(1, _CHUNK_CELLS // length)
    for first in range(0, len(row), size):
        rows = row[first : first + size]
        cells, group, series = batch.cells[rows], batch.group[rows], batch.series[rows]
        places = pair_members(pair[first : first + size])
        both = np.stack([values[offsets[group, place][:, None] + cells] for place in places])
        distances = compare(
            both,
            np.array([[0, cells.size]]),
            np.array([2]),
            np.array([0, len(rows)]),
            np.arange(cells.size).reshape(cells.shape),
            panel.truth.ravel()[cells] if kind == "error" else None,
            panel.scale[series],
            batch.compared.zeta[series],
            np.zeros((1, len(DISTANCES))),
        ).largest
        gaps = np.abs(both[0] - both[1]) / panel.scale[series, None]
        unit = best[batch.groups[group, None], horizon[cells % panel.shape[2]]]
        if length == 1:
            distances[1:] = np.nan
        columns = {
            "group": batch.groups[group],
            "gap": gaps.mean(1),
            "scaled": ratio(gaps, unit).mean(1),
        }
        frames.append(pl.DataFrame(columns | dict(zip(DISTANCES, distances)), nan_to_null=True))
    return _Samples(batch.groups, frames)


def _draw(batch: Batch, rates: Floats) -> tuple[Ints, Ints]:
    """Rows and pairs: all of them, or a seeded draw without replacement at each group's rate."""
    rows, pairs = batch.rows, pair_count(batch.sizes)
    cases = rows * pairs
    seed = [batch.panel.setting.options.seed, batch.panel.series.start, int(batch.cells[0, 0])]
    rng = np.random.default_rng(seed)
    taken = np.where(rates < 1, np.ceil(rates * cases), cases).astype(np.int64)
    group = np.arange(len(taken)).repeat(taken)
    begins = taken.cumsum() - taken
    case = np.arange(len(group)) - begins[group]
    for large in np.flatnonzero(rates < 1):
        case[begins[large] :][: taken[large]] = np.sort(
            rng.choice(cases[large], taken[large], replace=False)
        )
    return (rows.cumsum() - rows)[group] + case // pairs[group], case % pairs[group]


def _correlations(samples: pl.DataFrame, kind: str, distances: list[str]) -> list[pl.DataFrame]:
    # Rounded, so that distances which are equal but for the last bits share a rank.
    rounded = samples.with_columns(pl.exclude("group").round(11))
    ranks = rounded.with_columns(pl.exclude("group").rank().over("group"))
    group = ranks["group"].to_numpy()
    first = run_starts(group)

    def correlation(a: str, b: str) -> Floats:
        pair = ranks.select(a, b)
        if any(column.has_nulls() for column in pair):
            both = pl.col(a).is_not_null() & pl.col(b).is_not_null()
            pair = rounded.select(pl.when(both).then(pl.col(a, b)).rank().over("group"))
        x, y = pair.to_numpy().T
        middle = (np.add.reduceat(~np.isnan(x), first, dtype=float) + 1) / 2
        x, y = (np.nan_to_num(r - middle.repeat(np.diff(first, append=len(x)))) for r in (x, y))
        xy, xx, yy = (np.add.reduceat(product, first) for product in (x * y, x * x, y * y))
        return ratio(xy, np.sqrt(xx * yy))

    tables = []
    for name in distances:
        n = np.add.reduceat(samples[name].is_not_null().to_numpy(), first, dtype=np.int64)
        columns = (
            group[first],
            [kind] * len(n),
            [name] * len(n),
            correlation(name, "gap"),
            correlation(name, "scaled"),
            n,
        )
        tables.append(pl.DataFrame(dict(zip(_SCHEMA, columns))).filter(pl.col("n") > 0))
    return tables
