"""How far apart members could be, given their losses or their largest gaps (arXiv 2610.09994).

Each function returns the bounds on (cell, magnitude, increment, volatility) in its last axis. The
membership bounds on volatility are ours: the paper's assumes a constant target.
"""

import numpy as np

from fmx.arrays import Floats, ratio


def from_absolute_loss(budget: Floats, horizons: int) -> Floats:
    """`budget` is the largest member's total scaled absolute error."""
    moves = horizons - 1 or np.nan
    return budget[..., None] * [2, 2 / np.sqrt(horizons), 2 * np.sqrt(2 / moves), 4 / moves]


def from_squared_loss(budget: Floats, horizons: int) -> Floats:
    """`budget` is the largest member's total scaled squared error."""
    moves = horizons - 1 or np.nan
    increment = 4 * np.cos(np.pi / (2 * horizons)) / np.sqrt(moves)
    volatility = 2 * np.sqrt(max(4 * horizons - 6, 0)) / moves
    return np.sqrt(budget)[..., None] * [2, 2 / np.sqrt(horizons), increment, volatility]


def from_gaps(gaps: Floats) -> Floats:
    """`gaps` is (horizon, ...): a pair's largest gap at each horizon."""
    both = gaps[1:] + gaps[:-1]
    increment, volatility = ratio((both**2).sum(0), len(both)), ratio(both.sum(0), len(both))
    return np.stack([gaps.max(0), np.sqrt((gaps**2).mean(0)), np.sqrt(increment), volatility], -1)
