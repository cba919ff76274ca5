"""The points (mse, realism) of every candidate on every front."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fmx.analyses.frontier.candidates import Candidates
from fmx.archive.catalog import BLOCK_VALUES
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Arrays, Study
from fmx.arrays import Floats, Ints, Mask, masked_sum, ratio
from fmx.measures.realism import Realism, mse_and_w1, trajectory_realism
from fmx.wording import count

MIN_ORIGINS = 20
MIN_CELLS = 5


@dataclass
class Points:
    """A block's fronts. A candidate that is absent from a front is NaN there."""

    values: Floats
    """(side, mse or realism, candidate, series, front). The test is the second side, if any."""
    series: Ints
    """-1 where all series are pooled."""
    horizons: Floats
    """(front,): NaN for all horizons together."""
    scale: Floats
    realism_scale: Floats
    """Each is (series, 1). Measures on trajectories come already scaled."""
    groups: slice


@dataclass(frozen=True)
class Pooling:
    horizons: Mask
    """(series,): its horizons make one front."""
    series: bool = False


def scored_sides(panel: Panel) -> list[Mask]:
    """The cells to select on and, with a split, to test on."""
    sides = [panel.selecting] if panel.side is None else [panel.selecting, panel.measuring]
    return [panel.common & panel.known & side for side in sides]


def overall_terms(scaled: Floats, used: Mask, per_series: bool) -> tuple[Floats, Ints]:
    """Means over each series' used fronts, (..., series, front), summed by group; and how many."""
    means = ratio(masked_sum(scaled, used, -1), used.sum(-1), 0.0)
    counted = np.minimum(used.sum(-1), 1)
    if per_series:
        return means, counted
    return means.sum(-1, keepdims=True), counted.sum(-1, keepdims=True)


def choose_pooling(study: Study, measure: Realism, pool: str | None) -> Pooling:
    everything = np.ones(len(study.archive.series), bool)
    if measure.on_trajectories:
        return Pooling(everything)
    sizes = np.concatenate(list(study.map(_front_sizes, "Counting origins")))
    used = sizes.any(1)
    if pool:
        pooled = everything & (pool == "horizons")
    elif study.options.per_series:
        pooled = np.ma.median(np.ma.masked_equal(sizes, 0), 1).filled(0) < MIN_ORIGINS
    else:
        pooled = everything & (np.median(sizes[sizes > 0]) < MIN_ORIGINS)
    cells = np.concatenate([sizes[pooled & used].sum(1), sizes[~pooled[:, None] & (sizes > 0)]])
    can_pool_series = pooled.all() and used.sum() > 1 and not study.options.per_series
    if can_pool_series and np.median(cells) < MIN_CELLS:
        study.notes.append(
            f"The median series has under {MIN_CELLS} cells, so there is one front: all series"
            " together, each centred on its mean truth and divided by its scale."
        )
        return Pooling(pooled, series=True)
    if not pool and (pooled & used).any():
        which = "each series" if pooled[used].all() else study.series_names(pooled & used)
        study.notes.append(
            f"The median horizon has under {MIN_ORIGINS} origins, so a front is all horizons of"
            f" {which} together. --pool none keeps them apart."
        )
    if small := int((cells < MIN_CELLS).sum()):
        study.notes.append(
            f"Under {MIN_CELLS} cells, too few to show much: {count(small, 'front')}."
        )
    return Pooling(pooled)


def _front_sizes(panel: Panel) -> Ints:
    return panel.widen(scored_sides(panel)[0].sum(1))


def measure_points(
    study: Study, candidates: Candidates, measure: Realism, pooling: Pooling, max_origins: int
) -> Iterator[Points]:
    if pooling.series:
        yield _all_series(study, candidates)
        return
    work = partial(_w1_terms, candidates, pooling.horizons)
    if measure.on_trajectories:
        most = max_origins if measure.heavy else None
        _note_trajectories(study, measure, most)
        work = partial(_trajectory_terms, candidates, measure, most)
    # A slow measure goes a model at a time, so that its progress shows.
    task_values = 1 if measure.heavy else BLOCK_VALUES
    label = f"Measuring {measure.label}"
    for panel, arrays in study.by_model(work, label, candidates.has_samples, task_values):
        values = np.ascontiguousarray(np.moveaxis(arrays["points"], 0, 2))
        kept = study.kept[candidates.model, panel.groups, None]
        if not kept.all():
            values = np.where(kept, values, np.nan)
        pooled, scale = pooling.horizons[panel.series], panel.scale[:, None]
        horizons = [] if pooled.all() else panel.block.counts["horizons"].tolist()
        yield Points(
            values,
            np.arange(panel.series.start, panel.series.stop),
            np.array(horizons + [np.nan] * bool(pooled.any())),
            scale,
            scale / scale if measure.on_trajectories else scale,
            panel.groups,
        )


def _by_horizon(values: np.ndarray) -> np.ndarray:
    """(..., origin, horizon) as (..., front, cell)."""
    return values.mT


def _whole_series(values: np.ndarray) -> np.ndarray:
    return values.reshape(*values.shape[:-2], 1, -1)


def _w1_terms(candidates: Candidates, pooled: Mask, panel: Panel) -> Callable[[Forecasts], Arrays]:
    pooled = pooled[panel.series, None, None]
    layouts = [(_by_horizon, ~pooled), (_whole_series, pooled)]
    scorers = [
        (arrange, [mse_and_w1(arrange(panel.truth), arrange(s & own)) for s in scored_sides(panel)])
        for arrange, own in layouts
        if own.any()
    ]

    def measure(forecasts: Forecasts) -> Arrays:
        points = candidates.forecasts(forecasts)
        fronts = [[score(arrange(points)) for score in sides] for arrange, sides in scorers]
        return {"points": np.moveaxis(np.concatenate(fronts, -1), 2, 0)}

    return measure


def _whole_rows(panel: Panel) -> list[Mask]:
    """For each side, the (series, origin) with a scale and with all of the series' horizons."""
    beyond = ~panel.core.any(1, keepdims=True)
    scaled = ~np.isnan(panel.scale)[:, None]
    return [(cells | beyond).all(2) & cells.any(2) & scaled for cells in scored_sides(panel)]


def _row_counts(panel: Panel) -> Ints:
    begun = sum(cells.any(2).sum(1) for cells in scored_sides(panel))
    whole = np.array([rows.sum(1) for rows in _whole_rows(panel)])
    return np.stack([begun, whole.sum(0), whole.max(0)])


def _note_trajectories(study: Study, measure: Realism, most: int | None) -> None:
    begun, whole, longest = np.concatenate(list(study.map(_row_counts, "Counting origins")), 1)
    if whole.sum() < begun.sum():
        study.notes.append(
            f"{measure.label} uses the {whole.sum():,} of {begun.sum():,} trajectories that are"
            " whole and have a scale. MSE uses every cell."
        )
    if most and longest.max() > most:
        study.notes.append(
            f"{measure.label} is measured on a sample of {count(most, 'origin')} a series, the same"
            f" for every model (--max-origins, --seed {study.options.seed})."
        )


def _trajectory_terms(
    candidates: Candidates, realism: Realism, most: int | None, panel: Panel
) -> Callable[[Forecasts], Arrays]:
    sides, scale = _whole_rows(panel), panel.scale[:, None, None]
    if most:
        rng = np.random.default_rng([panel.setting.options.seed, panel.series.start])
        lots = np.where(sides, rng.random(np.shape(sides)), 2)
        sides = list(np.logical_and(sides, lots.argsort(-1).argsort(-1) < most))
    truth, steps, cells = panel.truth / scale, panel.core.max(1), scored_sides(panel)

    def measure(forecasts: Forecasts) -> Arrays:
        points = candidates.forecasts(forecasts)
        squared, scaled = (points - panel.truth) ** 2, points / scale
        values = [
            [
                ratio(masked_sum(squared, side), side.sum((1, 2))),
                trajectory_realism(realism, scaled, truth, rows, steps),
            ]
            for side, rows in zip(cells, sides)
        ]
        return {"points": np.moveaxis(np.array(values), 2, 0)[..., None]}

    return measure


def _all_series(study: Study, candidates: Candidates) -> Points:
    """One sort must see every cell. That is affordable, since a series has only a few."""
    work = partial(_standard_cells, candidates)
    blocks = [
        arrays | _standardiser(panel)(panel.truth[None], "truth")
        for panel, arrays in study.by_model(work, "Pooling series", candidates.has_samples)
    ]
    values = np.full((1 + study.has_split, 2, len(candidates.names), 1, 1), np.nan)
    for side, out in enumerate(values):
        truth = np.concatenate([block[f"truth{side}"][0] for block in blocks])
        if len(truth):
            score = mse_and_w1(truth, np.ones(len(truth), bool))
            for candidate in np.flatnonzero(study.kept[candidates.model, 0]):
                own = np.concatenate([block[f"forecast{side}"][candidate] for block in blocks])
                out[:, candidate, 0] = score(own[None])
    one = np.ones((1, 1))
    return Points(values, np.array([-1]), np.array([np.nan]), one, one, slice(0, 1))


def _standardiser(panel: Panel) -> Callable[[Floats, str], Arrays]:
    scale = panel.scale[:, None, None]
    sides = [cells & ~np.isnan(scale) for cells in scored_sides(panel)]
    means = [ratio(masked_sum(panel.truth, cells), cells.sum((1, 2))) for cells in sides]
    return lambda values, name: {
        f"{name}{side}": ((values - mean[:, None, None]) / scale)[:, cells]
        for side, (cells, mean) in enumerate(zip(sides, means))
    }


def _standard_cells(candidates: Candidates, panel: Panel) -> Callable[[Forecasts], Arrays]:
    standardise = _standardiser(panel)
    return lambda forecasts: standardise(candidates.forecasts(forecasts), "forecast")
