"""Indices of a full [series, origin, horizon] block by plain loops, and an archive to revise."""

import numpy as np
import polars as pl
from helpers import long_frame, random_arrays

from fmx.measures.smoothing import Chains


def targets(shape, stride=1):
    """Each target's cells, oldest first."""
    found = {}
    for series, origin, horizon in np.ndindex(shape):
        found.setdefault((series, origin * stride + horizon), []).append((series, origin, horizon))
    return list(found.values())


def layout(shape, stride=1):
    """The previous cell of each cell, and the chains."""
    paths = [[np.ravel_multi_index(c, shape) for c in path] for path in targets(shape, stride)]
    previous = np.full(shape, -1)
    cells = np.full((max(map(len, paths)), len(paths)), -1)
    for target, path in enumerate(paths):
        cells[: len(path), target] = path
        previous.ravel()[path[1:]] = path[:-1]
    return previous, Chains(cells, shape)


def truths(rng, shape, stride=1):
    truth = np.empty(shape)
    for path in targets(shape, stride):
        truth[tuple(zip(*path))] = rng.normal()
    return truth


def quantile_archive(seed=0, **shape):
    """A long archive with point forecasts and three quantiles, each with noise of its own."""
    forecasts, observed, _ = random_arrays(seed, **shape)
    rng = np.random.default_rng(seed + 1)
    quantiles = [
        long_frame(forecasts + shift + rng.uniform(-0.4, 0.4, forecasts.shape)).with_columns(
            quantile=pl.lit(level)
        )
        for level, shift in ((0.1, -1), (0.5, 0), (0.9, 1))
    ]
    return pl.concat([long_frame(forecasts, observed), *quantiles], how="diagonal")
