"""Fit one `ewm` alpha per model and horizon (ours).

A few dozen overlapping windows measure the cost of smoothing badly, so a search for the best alphas
on them overfits. Instead a fixed rule reads six signs from the validation cells:

    (1 - alpha) / alpha = (1 + budget / 0.4%) x exp(INTERCEPT + the sum of WEIGHTS x signs).

Where these alphas cost more than the budget, all their odds shrink by one factor until they do not.
The weights were fitted to what the rule then gains and costs on other origins, over the sets that
benchmarks/tuning.py calls seen.
"""

from typing import NamedTuple

import numpy as np

from fmx.arrays import Floats, Ints, ratio
from fmx.measures.revisions import Revisions, sum_revisions
from fmx.measures.smoothing import Chains, smooth


class Signs(NamedTuple):
    """What speaks for or against smoothing a horizon. The probe is alpha = 0.5 everywhere."""

    gain: Floats
    """The loss that its revisions remove, over the sum of 2q(1 - q) x |revision| at levels q."""
    gain_so_far: Floats
    """The same over this horizon and all nearer ones, which can catch up on what it holds back."""
    cost: Floats
    """asinh(the probe's rise in its loss / 2%), a share of the mean of loss before and after."""
    doubt: Floats
    """log(the standard error of that rise + 0.5%)."""
    proof: Floats
    """By how many standard errors the probe lowers its loss, from 0 to 8."""
    left: Floats
    """The share of the excess volatility at all horizons that the probe leaves."""


INTERCEPT = -2.99
WEIGHTS = {
    "gain": -2.44,
    "gain_so_far": 1.02,
    "cost": -0.11,
    "doubt": -0.43,
    "proof": 0.13,
    "left": 1.78,
}
DOUBLING_BUDGET = 0.004  # doubles the odds that a budget of 0 gives
STRETCHES = 5  # origins up to 1/5 of the validation period apart count as dependent
LOWEST_ALPHA = 0.02
BISECTIONS = 8


def long_run_spread(values: Floats, width: Ints) -> Floats:
    """The root of sum v(s) v(t) max(0, 1 - |s - t| / width), as [model, fit, horizon].

    For centred values that is Newey and West's standard error of their sum. `values` is
    [model, fit, period, horizon] and `width` is [fit].
    """
    periods, reach = values.shape[2], width[None, :, None, None]
    running = np.concatenate([np.zeros_like(values[:, :, :1]), values.cumsum(2)], 2)
    ends = np.arange(1, periods + width.max())[None, None, :, None]
    last, first = (
        np.take_along_axis(running, at.clip(0, periods), 2) for at in (ends, ends - reach)
    )
    return np.sqrt(((last - first) ** 2 / reach).sum(2))


class Validation:
    """Some models' validation forecasts, for one fit of all series or one fit of each."""

    def __init__(
        self, forecasts: Floats, levels: Floats, revisions: Revisions, chains: Chains, pooled: bool
    ) -> None:
        self.revisions, self.chains, self.pooled = revisions, chains, pooled
        self.levels = np.nan_to_num(levels)[..., None, None]
        self.raw = np.where(revisions.cells, np.nan_to_num(forecasts), 0.0)
        self.used = ~np.isnan(levels)
        self.known = (revisions.known & self.used[..., None, None]).astype(float)
        self.judged = self.known * revisions.revised
        self.losses = self.pinball(self.raw)
        self.loss = self.total(self.losses, self.known).sum(-1, keepdims=True)
        self.excess = self.excess_of(self.raw)
        # Series are aligned by their origins' rank from the end.
        scored = np.asarray(revisions.known.any(-1), np.int64)
        self.period = np.maximum(scored[:, ::-1].cumsum(-1)[:, ::-1] - 1, 0)
        periods = scored.sum(-1)
        self.fit = np.zeros_like(periods) if pooled else np.arange(len(periods))
        self.width = np.maximum((periods.max(keepdims=True) if pooled else periods) // STRETCHES, 1)

    def smoothed(self, alphas: Floats) -> Floats:
        """The forecasts under alphas [model, fit, horizon]. A blend restarts at a dropped cell."""
        alpha = np.where(self.revisions.revised, alphas[:, None, :, None], 1.0)
        return smooth(self.raw, self.chains, "ewm", alpha)

    def pinball(self, forecasts: Floats) -> Floats:
        error = forecasts - self.revisions.truth
        return np.maximum(error, 0) - self.levels * error

    def total(self, values: Floats, weights: Floats) -> Floats:
        """Sum values x weights to [model, fit, horizon]."""
        return self._by_fit(np.einsum("mlsoh,lsoh->msh", values, weights))

    def _by_fit(self, by_series: Floats) -> Floats:
        return by_series.sum(1, keepdims=True) if self.pooled else by_series

    def by_period(self, values: Floats) -> Floats:
        """Sum values over the revisions to [model, fit, period, horizon]."""
        cells = np.einsum("mlsoh,lsoh->msoh", values, self.judged)
        shape = (len(cells), len(self.width), self.period.max() + 1, cells.shape[-1])
        models, horizons = np.arange(shape[0])[:, None, None, None], np.arange(shape[-1])
        places = (models, self.fit[:, None, None], self.period[..., None], horizons)
        bins = np.ravel_multi_index(places, shape)
        return np.bincount(bins.ravel(), cells.ravel(), np.prod(shape)).reshape(shape)

    def excess_of(self, forecasts: Floats) -> Floats:
        """[model, fit, 1]."""
        by_series = (sum_revisions(forecasts, self.revisions)["excess"] * self.used).sum(1)
        return self._by_fit(by_series)[..., None]

    def rise(self, forecasts: Floats) -> Floats:
        """How much more loss these forecasts have than the raw ones, [model, fit, 1]."""
        return self.total(self.pinball(forecasts) - self.losses, self.judged).sum(-1, keepdims=True)

    def signs(self) -> Signs:
        """Each is [model, fit, horizon], or broadcasts to it."""
        probe = self.smoothed(np.full((1, 1, 1), 0.5))
        losses, rises = map(self.by_period, (self.losses, self.pinball(probe) - self.losses))
        loss, rise = losses.sum(2), rises.sum(2)
        noise = long_run_spread(rises - ratio(rise, loss, 0.0)[:, :, None] * losses, self.width)
        old = self.revisions.earlier(self.raw)
        removed = self.total(self.pinball(old) - self.losses, self.judged)
        size = self.total(np.abs(self.raw - old), self.judged * 2 * self.levels * (1 - self.levels))
        rounding = 1e-9 * loss  # a revision that is only rounding is none
        size += rounding
        return Signs(
            gain=ratio(removed, size, 0.0),
            gain_so_far=ratio(removed.cumsum(-1), size.cumsum(-1), 0.0),
            cost=np.arcsinh(ratio(rise, loss + rise / 2, 0.0) / 0.02),
            doubt=np.log(ratio(noise, loss + rise / 2, 0.0) + 0.005),
            proof=ratio(-rise, noise + rounding, 0.0).clip(0, 8),
            left=ratio(self.excess_of(probe), self.excess, 0.0),
        )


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
    validation = Validation(forecasts, levels, revisions, chains, pooled)
    evidence = validation.judged.any((0, 2))
    if pooled:
        evidence = evidence.any(0, keepdims=True)
    signs = validation.signs()._asdict()
    score = INTERCEPT + sum(weight * signs[name] for name, weight in WEIGHTS.items())
    odds = (1 + budget / DOUBLING_BUDGET) * np.exp(np.minimum(score, -np.log(LOWEST_ALPHA)))
    odds = np.minimum(odds, 1 / LOWEST_ALPHA - 1) * evidence

    def alphas(strength: Floats) -> Floats:
        # The square makes the bisection finer where little smoothing is affordable.
        return 1 / (1 + strength**2 * odds)

    def affordable(strength: Floats) -> Floats:
        """The strength where its validation cost is within the budget, else 0."""
        rise = validation.rise(validation.smoothed(alphas(strength)))
        return strength * (rise <= budget * validation.loss)

    strength = affordable(np.ones_like(validation.loss))
    if not strength.all():
        for step in 0.5 ** np.arange(1, BISECTIONS + 1):
            strength = np.maximum(strength, affordable(np.minimum(strength + step, 1)))
    excess = validation.excess_of(validation.smoothed(alphas(strength)))
    return alphas(strength * (excess < validation.excess))


def priority_sample(sizes: Floats, keep: int, seed: int) -> Floats:
    """Weights, `keep` of them not 0, under which a sum over the sample is unbiased for the whole.

    Large items are likelier to be kept (Duffield, Lund and Thorup 2007). Each has some chance,
    since a series of zeros can still have errors.
    """
    sizes = sizes + (0.1 * sizes.mean() or 1)
    priority = sizes / (1 - np.random.default_rng(seed).random(len(sizes)))
    threshold = np.sort(priority)[-keep - 1]
    return np.where(priority > threshold, np.maximum(1, threshold / sizes), 0.0)
