"""The cell-by-cell errors behind the losses, and the band of losses that count as tied."""

import numpy as np

from fmx.arrays import Floats

_SLACK = 1e-12


def pinball(truth: Floats, forecast: Floats, level: float | Floats) -> Floats:
    """q (y - f)+ + (1 - q)(f - y)+, cell by cell (Koenker and Bassett 1978).

    >>> pinball(np.array([10.0]), np.array([12.0]), 0.25)
    array([1.5])
    """
    miss = truth - forecast
    return np.maximum(level * miss, (level - 1) * miss)


def point_error(truth: Floats, forecast: Floats, squared: bool) -> Floats:
    """|y - f| or its square, cell by cell."""
    miss = forecast - truth
    return np.square(miss, out=miss) if squared else np.abs(miss, out=miss)


def interval_score(truth: Floats, quantiles: Floats, levels: Floats, weights: Floats) -> Floats:
    """Twice the mean pinball loss over levels: the weighted interval score (Bracher et al. 2021).

    truth (series, origin, horizon), quantiles (model, level, series, origin, horizon) and weights
    (level, series), which are 0 for levels that a series does not use, give (model, series, ...).
    """
    total = np.zeros((len(quantiles), *truth.shape))
    for index, (level, weight) in enumerate(zip(levels, weights[:, :, None, None])):
        loss = pinball(truth, quantiles[:, index], level) * (2 * weight)
        total += loss if weight.all() else np.where(weight > 0, loss, 0.0)
    return total


def band_edge(best: Floats, eps: float, absolute: bool = False) -> Floats:
    """The largest loss within eps of the best: (1 + eps) best, or best + eps, and some rounding."""
    return (best + eps if absolute else best * (1 + eps)) * (1 + _SLACK)
