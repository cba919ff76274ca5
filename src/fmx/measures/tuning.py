"""Fit one `ewm` alpha per model and horizon (ours).

With `cost` the relative rise in pinball loss on the validation cells, the fit minimises

    (excess volatility / the unsmoothed)^3 + PRICE x max(0, risk - budget),  with cost <= budget,
    risk = cost - DOUBT x tilt + NOISE_WEIGHT x (the cost's standard error) + LAG_WEIGHT x lag.

The cube makes the first cuts worth more risk than the last. Cost alone overfits: a few dozen
overlapping windows measure it badly. `tilt` is its first-order part, which depends on the side that
the truths happened to fall, and so is shrunk toward 0; the rest is never negative, and repeats.
`lag` is how far smoothing moves forecasts in one direction for a stretch of origins, times the
spread of the loss's slope, over the loss. It looks free, or even helpful, while errors lean the
other way, and is paid for when a trend turns. The constants were chosen on the sets `development`
and `kept_aside` of benchmarks/real_pools.py.
"""

from dataclasses import dataclass

import numpy as np

from fmx.arrays import Floats, Ints, ratio
from fmx.measures.revisions import Moves, Revisions
from fmx.measures.smoothing import Chains, smooth

PRICE = 7.0
DOUBT = 0.4
NOISE_WEIGHT = 3.0
LAG_WEIGHT = 1.25
STRETCHES = 5  # origins up to 1/5 of the validation period apart count as dependent
LOWEST_ALPHA = 0.02
STEPS = 24


def long_run_spread(values: Floats, width: Ints) -> tuple[Floats, Floats]:
    """The root of sum v(s) v(t) max(0, 1 - |s - t| / width), and its gradient.

    For centred values that is Newey and West's standard error of their sum. `values` is
    [model, fit, period] and `width` is [fit].
    """
    periods, reach = values.shape[-1], width[None, :, None]

    def moving_sum(terms: Floats, ends: Ints) -> Floats:
        running = np.concatenate([np.zeros_like(terms[..., :1]), terms.cumsum(-1)], -1)
        last, first = (np.clip(at, 0, terms.shape[-1]) for at in (ends, ends - reach))
        return np.take_along_axis(running, last, -1) - np.take_along_axis(running, first, -1)

    sums = moving_sum(values, np.arange(1, periods + width.max())[None, None])
    spread = np.sqrt((sums * sums / reach).sum(-1, keepdims=True))
    return spread, ratio(moving_sum(sums, np.arange(periods) + reach) / reach, spread, 0.0)


def slope_spread(levels: Floats) -> Floats:
    """The standard deviation of the pinball loss's slope, averaged over levels [level, series].

    Calibrated quantiles p and q have slopes with covariance min(p, q) - pq. NaN is no level.

    >>> slope_spread(np.array([[0.5, 0.1], [np.nan, 0.9]])).round(3)
    array([0.5  , 0.224])
    """
    covariance = np.minimum(levels, levels[:, None]) - levels * levels[:, None]
    return np.sqrt(ratio(np.nansum(covariance, (0, 1)), (~np.isnan(covariance)).sum((0, 1)), 0.0))


@dataclass(frozen=True)
class Trial:
    """How some alphas do. Figures are [model, fit, 1], and gradients are by smoothed forecast."""

    moves: Moves
    alpha: Floats  # of each cell
    volatility: Floats  # the cube of the share that is left
    cost: Floats
    risk: Floats
    volatility_gradient: Floats
    risk_gradient: Floats


class Objective:
    """The terms of the objective, for one fit of all series or one fit of each."""

    def __init__(
        self, forecasts: Floats, levels: Floats, revisions: Revisions, chains: Chains, pooled: bool
    ) -> None:
        self.revisions, self.chains, self.pooled = revisions, chains, pooled
        self.levels = np.nan_to_num(levels)[..., None, None]
        raw = Moves(np.nan_to_num(forecasts), revisions)
        self.raw = raw.new
        known = revisions.cells * (1.0 if revisions.known is None else revisions.known)
        self.known = known * ~np.isnan(levels)[..., None, None]
        # Series are aligned by their origins' rank from the end.
        scored = known.max(-1).astype(np.int64)
        self.period = np.maximum(scored[:, ::-1].cumsum(-1)[:, ::-1] - 1, 0)
        periods = scored.sum(-1)
        self.fit = np.zeros_like(periods) if pooled else np.arange(len(periods))
        self.width = np.maximum((periods.max(keepdims=True) if pooled else periods) // STRETCHES, 1)
        self.raw_slope = self.slope(raw)
        self.exposure = self.known * slope_spread(levels)[:, None, None]
        self.losses = self.by_period(self.raw_slope, raw.error())
        self.loss = self.losses.sum(-1, keepdims=True)
        self.excess = self.by_period(raw.excess(), self.known).sum(-1, keepdims=True)

    def slope(self, moves: Moves) -> Floats:
        """The pinball loss's derivative, which times the error is the loss."""
        return ((moves.new > moves.truth) - self.levels) * self.known

    def by_period(self, a: Floats, b: Floats) -> Floats:
        """Sum a x b to [model, fit, period]."""
        rows = np.einsum("...h,...h->...", a, b).sum(1)
        shape = (len(rows), len(self.width), self.period.max() + 1)
        bins = np.ravel_multi_index(
            (np.arange(len(rows))[:, None, None], self.fit[:, None], self.period), shape
        )
        return np.bincount(bins.ravel(), rows.ravel(), np.prod(shape)).reshape(shape)

    def to_cells(self, values: Floats) -> Floats:
        """Spread [model, fit, period] over [model, 1, series, origin, 1]."""
        return values[:, self.fit[:, None], self.period][:, None, :, :, None]

    def trial(self, alphas: Floats) -> Trial:
        alpha = np.where(self.revisions.revised, alphas[:, None, :, None], 1.0)
        moves = Moves(smooth(self.raw, self.chains, "ewm", alpha), self.revisions)
        per_loss, per_excess = ratio(1, self.loss, 0.0), ratio(1, self.excess, 0.0)

        slope = self.slope(moves)
        losses = self.by_period(slope, moves.error())
        cost = (losses - self.losses).sum(-1, keepdims=True) * per_loss
        noise, by_loss = long_run_spread(losses - (1 + cost) * self.losses, self.width)
        by_loss -= (by_loss * self.losses).sum(-1, keepdims=True) * per_loss
        shift = moves.new - self.raw
        tilt = self.by_period(shift, self.raw_slope).sum(-1, keepdims=True)
        lag, by_shift = long_run_spread(self.by_period(shift, self.exposure), self.width)
        risk = cost + (NOISE_WEIGHT * noise + LAG_WEIGHT * lag - DOUBT * tilt) * per_loss
        slope *= self.to_cells((1 + NOISE_WEIGHT * by_loss) * per_loss)
        slope += self.to_cells(LAG_WEIGHT * by_shift * per_loss) * self.exposure
        slope -= DOUBT * per_loss[:, None, :, None] * self.raw_slope

        excess = moves.excess()
        left = self.by_period(excess, self.known).sum(-1, keepdims=True) * per_excess
        # Excess grows as `new` moves on, and shrinks as `old` follows, unless it overshoots.
        by_new = np.copysign(excess > 0, moves.change()) * self.known
        by_new *= (3 * left**2 * per_excess)[:, None, :, None]
        by_new -= self.revisions.later(by_new * ~moves.overshoots())
        return Trial(moves, alpha, left**3, cost, risk, by_new, slope)

    def gradient(self, trial: Trial, price: Floats) -> Floats:
        """The derivative of volatility + price x risk by the alphas, [model, fit, horizon]."""
        chains = self.chains
        direct = trial.volatility_gradient + price[:, None, :, None] * trial.risk_gradient
        # A smoothed forecast also reaches every later one of its chain.
        whole = chains.gather(direct)
        memory = chains.gather(1 - trial.alpha) * (chains.cells >= 0)
        for rank in range(len(chains.cells) - 1, 0, -1):
            whole[..., rank - 1, :] += memory[..., rank, :] * whole[..., rank, :]
        pull = (self.raw - trial.moves.old) * self.revisions.revised
        by_series = np.einsum("mlsoh,mlsoh->msh", chains.scatter(whole), pull)
        return by_series.sum(1, keepdims=True) if self.pooled else by_series


def fit_alphas(
    forecasts: Floats,
    levels: Floats,
    revisions: Revisions,
    chains: Chains,
    budget: float,
    pooled: bool = True,
) -> Floats:
    """Fit alphas [model, fit, horizon] to forecasts [model, level, series, origin, horizon].

    `levels` is [level, series], with NaN for a level to ignore. There is one fit if `pooled`, else
    one for each series. Only the cells of `revisions` are read.
    Alpha is 1 at a horizon where they show no revision, and wherever smoothing does not pay.
    """
    objective = Objective(forecasts, levels, revisions, chains, pooled)
    evidence = (revisions.revised * objective.known).any((0, 2))
    if pooled:
        evidence = evidence.any(0, keepdims=True)
    best = np.ones((len(forecasts), *evidence.shape))
    lowest = np.where(objective.excess > 0, 1.0, 0.0)
    alphas = np.where(evidence, 0.7, best)
    price = np.full(lowest.shape, PRICE)
    momentum, power = np.zeros_like(best), np.zeros_like(best)
    for step in range(STEPS):
        trial = objective.trial(alphas)
        value = trial.volatility + PRICE * np.maximum(trial.risk - budget, 0)
        better = (trial.cost <= budget) & (value < lowest)
        best, lowest = np.where(better, alphas, best), np.where(better, value, lowest)

        # The price of risk is a Lagrange multiplier: it falls while there is budget to spare,
        # returns to PRICE while risk is over it, and passes PRICE only while cost is.
        pace = 1 - step / STEPS
        factor = 1.6**pace
        settled = np.clip(PRICE, price / factor, price * factor)
        price = np.select(
            [trial.cost > budget, trial.risk > budget], [price * factor, settled], price / factor
        )
        # Adam (Kingma and Ba 2015), since the gradient's size differs widely between horizons.
        gradient = objective.gradient(trial, price) * evidence
        momentum = 0.5 * momentum + 0.5 * gradient
        power = 0.8 * power + 0.2 * gradient**2
        direction = ratio(momentum, np.sqrt(power / (1 - 0.8 ** (step + 1))), 0.0)
        alphas = np.clip(alphas - 0.2 * pace * direction, LOWEST_ALPHA, 1)
    return best


def priority_sample(sizes: Floats, keep: int, seed: int) -> Floats:
    """Weights, `keep` of them not 0, under which a sum over the sample is unbiased for the whole.

    Large items are likelier to be kept (Duffield, Lund and Thorup 2007). Each has some chance,
    since a series of zeros can still have errors.
    """
    sizes = sizes + (0.1 * sizes.mean() or 1)
    priority = sizes / (1 - np.random.default_rng(seed).random(len(sizes)))
    threshold = np.sort(priority)[-keep - 1]
    return np.where(priority > threshold, np.maximum(1, threshold / sizes), 0.0)
