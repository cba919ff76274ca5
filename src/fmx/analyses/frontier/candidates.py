"""What competes on a front: the models, and other ways to make a point forecast from samples."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fmx.analyses.common import (
    gather_names,
)
from fmx.archive.archive import Archive
from fmx.archive.catalog import FIRST_LEVEL
from fmx.archive.panel import Forecasts
from fmx.arrays import Floats, Ints, ratio

PATH_SHARES = {"mean": 0.0, "blend25": 0.25, "blend50": 0.5, "blend75": 0.75, "path": 1.0}


@dataclass(frozen=True)
class Candidates:
    """Each model, followed by its blends `MODEL@RULE` of the samples' mean and one sample path."""

    names: list[str]
    model: Ints
    path_share: Floats
    """NaN for a model's own point forecast."""

    @property
    def has_samples(self) -> bool:
        return not np.isnan(self.path_share).all()

    def named(self, candidate: Ints) -> pl.Series:
        return gather_names(self.names, candidate)

    def forecasts(self, chunk: Forecasts) -> Floats:
        """(candidate, series, origin, horizon) for some models."""
        if not self.has_samples:
            return chunk.point
        rows = []
        for index, point in enumerate(chunk.point):
            shares = self.path_share[self.model == chunk.models.start + index][1:]
            rows.append(point)
            if len(shares):
                mean, path = _mean_and_path(chunk.samples(index))
                rows += [mean + share * (path - mean) for share in shares]
        return np.stack(rows)


def find_candidates(archive: Archive, blends: bool) -> Candidates:
    levels = archive.catalog.levels
    sampled, own_point = np.zeros((2, len(archive.models)), bool)
    for block in archive.blocks if blends and archive.catalog.samples else ():
        level, present = block.extra_variant - FIRST_LEVEL, block.extra_cells.any(1)
        sampled[block.extra_model[present & (level >= len(levels))]] = True
        own_point |= (~block.derived & (block.point_cells > 0)).any(1)
        own_point[block.extra_model[present & np.isin(level, np.flatnonzero(levels == 0.5))]] = True
    rows = []
    for model, name in enumerate(archive.models):
        rows.append((name, model, np.nan))
        rows += [
            (f"{name}@{rule}", model, share)
            for rule, share in PATH_SHARES.items()
            if sampled[model] and (share or own_point[model])
        ]
    names, models, shares = zip(*rows)
    return Candidates(list(names), np.array(models), np.array(shares))


def sample_mean(samples: Floats) -> tuple[Floats, Ints]:
    """The mean over the first axis of the samples that exist, and their number."""
    draws = (~np.isnan(samples)).sum(0)
    return ratio(np.nansum(samples, 0), draws), draws


def _mean_and_path(samples: Floats) -> tuple[Floats, Floats]:
    mean, _ = sample_mean(samples)
    if not len(samples):
        return mean, mean
    return mean, np.take_along_axis(samples, np.isnan(samples).argmin(0)[None], 0)[0]
