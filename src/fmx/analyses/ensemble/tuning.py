"""Gather the validation cells that `ensemble --tune` fits its alphas to."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fmx.analyses.common import (
    any_left_out,
)
from fmx.analyses.volatility.sums import Scored, quantiles_of
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Study
from fmx.arrays import Floats, Ints, Mask, masked_sum
from fmx.errors import InputError
from fmx.measures.revisions import Revisions
from fmx.measures.smoothing import Chains
from fmx.measures.tuning import fit_alphas, priority_sample
from fmx.wording import listing

SAMPLE_VALUES = 1 << 19
"""A model's forecasts, above which a fit of all series sees a sample of them."""
FEWEST_SERIES = 200
"""A sample grows to this many series if they are not very long."""
SERIES_VALUES = 1 << 21
"""A model's forecasts of one series, above which a fit sees only the latest validation origins."""
_TASK_VALUES = 1 << 16


@dataclass
class _Part:
    """Where some of a panel's cells go in a sample. Indices are flat."""

    panel: Panel
    source: Ints
    target: Ints
    factor: Floats


@dataclass
class _Sample:
    """Validation cells of one or more panels, packed into one (series, origin, horizon) block."""

    parts: list[_Part]
    levels: Floats
    revisions: Revisions
    chains: Chains

    def values(self, models: slice) -> Floats:
        shape = (models.stop - models.start, len(self.levels))
        values = np.zeros((*shape, self.revisions.cells.size))
        for part in self.parts:
            forecasts = Forecasts(replace(part.panel), models)
            scored = Scored.of(forecasts.panel).values(forecasts.point, quantiles_of(forecasts))
            values[..., part.target] = scored.reshape(*shape, -1)[..., part.source] * part.factor
        return values.reshape(*shape, *self.revisions.cells.shape)


def tune(study: Study, budget: float) -> Floats:
    """Alphas (model, group, horizon), from the validation cells alone."""
    study.require_truths("ensemble --tune")
    archive, pooled, quantiles = study.archive, not study.options.per_series, len(study.levels) > 0
    per_origin = len(archive.horizons) * max(1, len(study.levels))
    most_origins = max(SERIES_VALUES // per_origin, 2 * len(archive.horizons))
    if archive.counts["origins"] > most_origins:
        study.notes.append(f"Tuned on at most the last {most_origins:,} validation origins.")
    if any_left_out(study):
        study.notes.append("Models left out for coverage are not tuned, and are written as given.")
    factors = _choose_series(study, per_origin * min(most_origins, archive.counts["origins"]))

    chosen = (p for p in study.panels(quantiles) if factors[p.series].any())
    alphas = np.ones((len(archive.models), study.groups, len(archive.horizons)))
    for panels in [chosen] if pooled else ([panel] for panel in chosen):
        sample = _pack(panels, factors, most_origins)
        step = max(1, _TASK_VALUES // (len(sample.levels) * sample.revisions.cells.size))
        parts = [slice(m, min(m + step, len(alphas))) for m in range(0, len(alphas), step)]
        fits = archive.runner.map(partial(_fit, sample, budget, pooled), parts, "Tuning")
        series = sample.parts[0].panel.series
        groups = [0] if pooled else series.start + np.flatnonzero(factors[series])
        alphas[:, groups] = np.concatenate(list(fits))
    return np.where(study.kept[..., None], alphas, 1.0)


def _fit(sample: _Sample, budget: float, pooled: bool, models: slice) -> Floats:
    values = sample.values(models)
    return fit_alphas(values, sample.levels, sample.revisions, sample.chains, budget, pooled)


def _cells(panel: Panel) -> Mask:
    return Scored.of(panel).cells & panel.selecting


def _choose_series(study: Study, values: int) -> Floats:
    """Each series' weight in the fit, given the most `values` that a model has of one."""
    found = study.map(_evidence, "Surveying validation", len(study.levels) > 0)
    sizes, usable, seen, revised = map(np.concatenate, zip(*found))
    if not usable.any():
        raise InputError(
            "--tune has nothing to fit: no validation forecast with a truth revises another."
            " Give validation more origins (a smaller --holdout), or set --alpha instead."
        )
    unsmoothed = "Not smoothed, with no revision to learn from in validation:"
    if len(unseen := np.setdiff1d(revised, seen)):
        study.notes.append(f"{unsmoothed} horizon {listing(unseen)}.")
    factors = usable * 1.0
    room = max(SAMPLE_VALUES // values, min(FEWEST_SERIES, 2 * SERIES_VALUES // values), 1)
    if study.options.per_series:
        if (study.in_use & ~usable).any():
            study.notes.append(f"{unsmoothed} series {study.series_names(study.in_use & ~usable)}.")
    elif usable.sum() > room:
        factors[usable] = priority_sample(sizes[usable], room, study.options.seed)
        study.notes.append(
            f"Tuned on a sample of {room:,} of {usable.sum():,} series, weighted by size (--seed)."
        )
    return factors


def _evidence(panel: Panel) -> tuple[Floats, Mask, Ints, Ints]:
    """Each series' size and whether it can be fitted to; the horizons that can, and that revise."""
    cells, horizons = _cells(panel) & panel.known, panel.grid.horizons
    judged = Revisions(cells, panel.previous, panel.truth).revised
    seen, revised = (np.flatnonzero(mask.sum((0, 1))) for mask in (judged, panel.previous >= 0))
    sizes = masked_sum(np.abs(panel.truth), cells)
    return sizes, judged.sum((1, 2)) > 0, horizons[seen], horizons[revised]


def _pack(panels: Iterable[Panel], factors: Floats, most_origins: int) -> _Sample:
    """Take the series with a factor, multiplied by it: every sum then weights them so."""
    pieces, levels, series, cells = [], [], 0, 0
    for panel in panels:
        bare, own = replace(panel), factors[panel.series]
        mask = _cells(panel) & (own > 0)[:, None, None]
        rank = mask.any(2).cumsum(1) - 1
        rank -= np.maximum(rank[:, -1:] + 1 - most_origins, 0)
        mask &= (rank >= 0)[..., None]
        source = np.flatnonzero(mask)
        row, origin, column = np.unravel_index(source, panel.shape)
        horizon = np.searchsorted(panel.setting.horizons, panel.grid.horizons)[column]
        # Each cell's number in the sample. The spare last entry keeps -1 as -1.
        number = np.full(mask.size + 1, -1)
        number[source] = cells + np.arange(len(source))
        pieces.append(
            (
                _Part(bare, source, source, own[row]),
                np.stack([series + (own > 0).cumsum()[row] - 1, rank[row, origin], horizon]),
                panel.truth[mask] * own[row],
                number[panel.previous[mask]],
                number[panel.chains(mask)],
            )
        )
        scored = Scored.of(panel)
        levels.append(np.where(scored.weights > 0, scored.levels, np.nan)[:, own > 0])
        series, cells = series + int((own > 0).sum()), cells + len(source)

    parts, places, truths, earlier, chains = zip(*pieces)
    place = np.concatenate(places, 1)
    shape = (series, int(place[1].max()) + 1, len(parts[0].panel.setting.horizons))
    flat = np.append(np.ravel_multi_index(tuple(place), shape), -1)
    for part, own_place in zip(parts, places):
        part.target = np.ravel_multi_index(tuple(own_place), shape)
    present, truth, previous = np.zeros(shape, bool), np.zeros(shape), np.full(shape, -1)
    present[*place], truth[*place] = True, np.concatenate(truths)
    previous[*place] = flat[np.concatenate(earlier)]
    longest = max(map(len, chains))
    padded = [np.pad(c, ((0, longest - len(c)), (0, 0)), constant_values=-1) for c in chains]
    return _Sample(
        list(parts),
        np.concatenate(levels, 1),
        Revisions(present, previous, truth),
        Chains(flat[np.concatenate(padded, 1)], shape),
    )
