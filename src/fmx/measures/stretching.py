"""Move a model's forecasts toward the distribution of the truths, within a tolerance on its mse.

    f' = f + clip((factor - 1) (f - c), limit) + clip(pull x drift, pull_limit)

The first term mends too little spread. The second mends a level that lags: a model that keeps
revising upward has been forecasting too low. The method is ours, after the interpolation along the
front in Green, Abdallah and Silva Filho, "Expectations vs. Realities". Forecasts are
[model, ..., origin]; truths and masks lack the first axis. The constants were chosen on the sets
that benchmarks/stretching.py lists as SEEN.
"""

from dataclasses import dataclass, replace

import numpy as np

from fmx.arrays import Floats, Ints, Mask, ratio
from fmx.measures.realism import mse_and_w1

MIN_ORIGINS = 8
HALF_TRUST = 20  # so many origins earn half of each move
MEMORY_SHARE, MIN_MEMORY = 1 / 4, 10
PULL = 0.5
MAX_WIDENING, MAX_PULL = 2.0, 4.0  # in units of sqrt(eps x mse)
MAX_FACTOR = 100.0  # or the rounding errors of a flat forecast would be stretched
W1_SLACK = 1.05  # W1 on validation is too noisy to insist that it falls


@dataclass(frozen=True)
class Stretch:
    """What is applied to each model on each front. Every field is [model, ...].

    c is a running mean of the model's forecasts up to the present origin, whose weights fall by
    1 / memory a forecast. It starts at `centre`, as if from `weight` earlier forecasts. The drift
    starts at `drift`, and goes 1 / memory of the way to each of the `revisions`. `last` is the
    forecast from the origin before the first. Nothing is moved below `floor`. Both can be NaN.
    """

    factor: Floats
    limit: Floats
    centre: Floats
    weight: Floats
    memory: Floats
    floor: Floats
    pull: Floats
    pull_limit: Floats
    drift: Floats
    last: Floats


def revisions(forecasts: Floats, last: Floats, earlier: Ints, steps: Ints) -> Floats:
    """How far each origin revised the path: the sum of (new - old) / steps up to each horizon.

    Forecasts are [model, series, origin, horizon] here, and `last` lacks the origin. At the origin
    before, a cell's target was in column `earlier`, `steps` horizons further off (0 if in none).
    """
    series, origins, horizons = earlier.shape
    cells = earlier + horizons * np.arange(series * origins).reshape(series, origins, 1)
    before = np.concatenate([last[:, :, None], forecasts[:, :, :-1]], axis=2)
    old = before.reshape(len(before), -1).take(cells, axis=1)
    change = (forecasts - old) * ratio(1, steps, 0.0)
    return np.where(np.isnan(change), 0.0, change).cumsum(-1)


def signals(forecasts: Floats, revised: Floats, stretch: Stretch) -> tuple[Floats, Floats, Stretch]:
    """f - c, the drift, and the stretch with its running means at the last origin."""
    offsets = forecasts - stretch.centre[..., None]
    by_origin = np.moveaxis(offsets, -1, 0)
    seen = ~np.isnan(by_origin)
    kept = np.ascontiguousarray(np.where(seen, 1 - 1 / stretch.memory, 1.0))
    totals = np.empty((len(seen), 3, *seen.shape[1:]))  # the weighted sum, its weights, the drift
    totals[:, 0], totals[:, 1] = np.where(seen, by_origin, 0.0), seen
    totals[:, 2] = np.moveaxis(revised, -1, 0) * (1 - kept)
    previous = np.stack([np.zeros_like(stretch.weight), stretch.weight, stretch.drift])
    for total, keep in zip(totals, kept):
        total += keep * previous
        previous = total
    shift = ratio(totals[:, 0], totals[:, 1], 0.0)
    weight, drift = totals[-1, 1:].copy()
    moved_on = replace(stretch, centre=stretch.centre + shift[-1], weight=weight, drift=drift)
    return offsets - np.moveaxis(shift, 0, -1), np.moveaxis(totals[:, 2], 0, -1), moved_on


def stretched(forecasts: Floats, away: Floats, drift: Floats, stretch: Stretch) -> Floats:
    """f', given the `signals`."""
    change = capped(away, stretch.factor - 1, stretch.limit)
    change += capped(drift, stretch.pull, stretch.pull_limit)
    change[np.isnan(change)] = 0  # Values whose squares overflow are kept as they are.
    return move(forecasts, change, stretch.floor[..., None])


def move(forecasts: Floats, change: Floats, floor: Floats) -> Floats:
    """forecasts + change, stopped at the floor. A forecast already below it goes no lower."""
    return np.maximum(forecasts + change, np.minimum(forecasts, np.fmax(floor, -np.inf)))


def fit(forecasts: Floats, revised: Floats, truths: Floats, mask: Mask, eps: float) -> Stretch:
    """Estimate each stretch from the n origins in the mask.

    It aims for factor - 1 = sd(truths) / sd(forecasts) - 1 and pull = 1/2, each times n / (n + 20),
    and takes the `affordable` share of each.
    """
    origins, zero = mask.sum(-1), np.zeros(forecasts.shape[:-1])
    trust = origins / (origins + HALF_TRUST)
    unit = np.sqrt(eps * _mean((forecasts - truths) ** 2, mask))
    narrowness = ratio(_spread(truths, mask), _spread(forecasts, mask), 1.0)
    extra = np.clip(trust * (narrowness - 1), 0, MAX_FACTOR - 1)
    aim = Stretch(
        factor=1 + extra,
        limit=MAX_WIDENING * unit,
        centre=_mean(forecasts, mask),
        weight=zero,
        memory=zero + np.maximum(MEMORY_SHARE * origins, MIN_MEMORY),
        floor=zero + np.where((mask & (truths < 0)).any(-1), np.nan, 0.0),
        pull=zero + PULL * trust,
        pull_limit=MAX_PULL * unit,
        drift=zero,
        last=zero + np.nan,
    )
    away, drift, _ = signals(forecasts, revised, aim)
    moves = capped(away, extra, aim.limit), capped(drift, aim.pull, aim.pull_limit)
    wide, pulled = affordable(forecasts, *moves, aim.floor, truths, mask, eps)
    pulled = pulled * ((drift != 0) & mask).any(-1)  # or it would go untested to later forecasts
    return replace(
        aim,
        factor=1 + wide * extra,
        limit=wide * aim.limit,
        pull=pulled * aim.pull,
        pull_limit=pulled * aim.pull_limit,
    )


def affordable(
    forecasts: Floats,
    widening: Floats,
    pulling: Floats,
    floor: Floats,
    truths: Floats,
    mask: Mask,
    eps: float,
) -> tuple[Floats, Floats]:
    """The share to take of each of two moves, from 0 to 1.

    1. Cut the widening until its cost, with 3 standard errors, is within 1.5 eps.
    2. Cut both until their cost, with a quarter of a standard error, is within eps.
    3. Take neither if W1 then rises by over 5%.
    """
    costs, score = _Costs(forecasts - truths, mask), mse_and_w1(truths, mask)
    wide = costs.share(widening, 1.5 * eps, doubt=3)
    both = wide[..., None] * widening + pulling
    share = costs.share(both, eps, doubt=0.25)
    moved = move(forecasts, share[..., None] * both, floor[..., None])
    share = np.where(score(moved)[1] <= W1_SLACK * score(forecasts)[1], share, 0.0)
    return share * wide, share


class _Costs:
    """What a change d adds to the mse of errors e: mean d^2 + 2 mean (d e)."""

    def __init__(self, errors: Floats, mask: Mask) -> None:
        self.origins = mask.sum(-1)
        cells = np.arange(mask.size).reshape(mask.shape)
        self._order = np.take_along_axis(cells, np.argsort(~mask, axis=-1, kind="stable"), -1)
        self._used = mask.take(self._order)
        self.errors = self._gapless(errors)
        self.mse, self.persistence = self._moments(self.errors)

    def share(self, change: Floats, eps: float, doubt: float) -> Floats:
        """The largest x <= 1 at which x d is expected to add at most eps x mse.

        The cross term is mostly luck, so it counts half, plus `doubt` standard errors. For those,
        n origins are worth n (1 - r) / (1 + r), where r >= 0 is the product of the lag-1
        autocorrelations of d and e (Bartlett's formula). The cost as measured is within eps too.
        """
        change = self._gapless(change)
        curve, persistence = self._moments(change)
        cross = ratio((change * self.errors).sum(-1), self.origins, 0.0)
        r = np.maximum(persistence * self.persistence, 0)
        curve, cross = ratio(curve, self.mse, 0.0), ratio(cross, self.mse, 0.0)
        error = np.sqrt(ratio(curve * (1 + r), self.origins * (1 - r), 0.0))
        slope = 2 * np.maximum(cross / 2 + doubt * error, cross)
        x = ratio(np.sqrt(slope**2 + 4 * curve * eps) - slope, 2 * curve, 0.0)
        return np.where(curve > 1e-18, np.minimum(x, 1), 0.0)

    def _gapless(self, values: Floats) -> Floats:
        """The masked values first, in order, and then zeros."""
        return np.where(self._used, values.reshape(len(values), -1).take(self._order, axis=1), 0.0)

    def _moments(self, values: Floats) -> tuple[Floats, Floats]:
        """The mean square and the autocorrelation: about 0, so that a bias counts as dependence."""
        squares, lagged = (values**2).sum(-1), (values[..., 1:] * values[..., :-1]).sum(-1)
        return ratio(squares, self.origins, 0.0), ratio(lagged, squares, 0.0)


def capped(values: Floats, times: Floats, limit: Floats) -> Floats:
    return np.clip(times[..., None] * values, -limit[..., None], limit[..., None])


def _spread(values: Floats, mask: Mask) -> Floats:
    return np.sqrt(_mean((values - _mean(values, mask)[..., None]) ** 2, mask))


def _mean(values: Floats, mask: Mask) -> Floats:
    return ratio(np.ascontiguousarray(np.where(mask, values, 0.0)).sum(-1), mask.sum(-1), 0.0)
