"""The indices of a full [series, origin, horizon] block, worked out by plain loops."""

import numpy as np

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
