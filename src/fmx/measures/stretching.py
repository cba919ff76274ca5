"""Widen a model's forecasts toward the spread of the truths, within a tolerance on its mse.

    f' = c + factor (f - c), with factor >= 1 and |f' - f| <= limit

The method is ours, after the interpolation along the front in Green, Abdallah and Silva Filho,
"Expectations vs. Realities". Forecasts are [model, ..., origin]; truths and masks lack the first
axis. The constants were chosen on the development series of benchmarks/real_pools.py.
"""

from dataclasses import dataclass, replace

import numpy as np

from fmx.arrays import Floats, Mask, ratio
from fmx.measures.losses import band_edge
from fmx.measures.realism import mse_and_w1

BLOCKS = 4
MIN_ORIGINS = 2 * BLOCKS  # a block of one origin has no spread
MIN_INDEPENDENT = 6
FEW_ORIGINS = 10 * BLOCKS
MEMORY_SHARE, MIN_MEMORY = 1 / 8, 10
MAX_MOVE = 1.25
MAX_FACTOR = 100.0  # or the rounding errors of a flat forecast would be stretched


@dataclass(frozen=True)
class Stretch:
    """What is applied to each model on each front. Every field is [model, ...].

    c is a running mean of the model's forecasts up to the present origin, whose weights fall by
    1 / memory a forecast. It starts at `centre`, as if from `weight` earlier forecasts. No
    forecast is moved by more than `limit`, nor below `floor`; NaN is no floor.
    """

    factor: Floats
    limit: Floats
    centre: Floats
    weight: Floats
    memory: Floats
    floor: Floats


def deviations(forecasts: Floats, stretch: Stretch) -> tuple[Floats, Stretch]:
    """f - c, and the stretch with its running mean at the last origin."""
    offsets = forecasts - stretch.centre[..., None]
    by_origin = np.moveaxis(offsets, -1, 0)
    seen = ~np.isnan(by_origin)
    kept = np.ascontiguousarray(np.where(seen, 1 - 1 / stretch.memory, 1.0))
    totals = np.empty((len(seen), 2, *seen.shape[1:]))  # the weighted sum, and the weights' sum
    totals[:, 0], totals[:, 1] = np.where(seen, by_origin, 0.0), seen
    previous = np.stack([np.zeros_like(stretch.weight), stretch.weight])
    for total, keep in zip(totals, kept):
        total += keep * previous
        previous = total
    drift = ratio(totals[:, 0], totals[:, 1], 0.0)
    moved_on = replace(stretch, centre=stretch.centre + drift[-1], weight=totals[-1, 1].copy())
    return offsets - np.moveaxis(drift, 0, -1), moved_on


def widened(forecasts: Floats, away: Floats, stretch: Stretch) -> Floats:
    """f', given the deviations f - c."""
    limit = stretch.limit[..., None]
    change = np.clip((stretch.factor - 1)[..., None] * away, -limit, limit)
    return move(forecasts, change, stretch.floor[..., None])


def move(forecasts: Floats, change: Floats, floor: Floats) -> Floats:
    """forecasts + change, stopped at the floor. A forecast already below it goes no lower."""
    return np.maximum(forecasts + change, np.minimum(forecasts, np.fmax(floor, -np.inf)))


def fit(forecasts: Floats, truths: Floats, mask: Mask, eps: float) -> Stretch:
    """Estimate each stretch from the n origins in the mask.

    The memory is n / 8, or 10 if that is more. The limit is 1.25 sqrt(eps x mse), just over the
    move that would use up the tolerance if it were unrelated to the errors.
    """
    origins = mask.sum(-1)
    centre, mse = (_mean(values, mask) for values in (forecasts, (forecasts - truths) ** 2))
    zero = np.zeros_like(centre)
    stretch = Stretch(
        factor=zero + 1,
        limit=MAX_MOVE * np.sqrt(eps * mse),
        centre=centre,
        weight=zero,
        memory=zero + np.maximum(MEMORY_SHARE * origins, MIN_MEMORY),
        floor=zero + np.where((mask & (truths < 0)).any(-1), np.nan, 0.0),
    )
    return with_factor(stretch, forecasts, deviations(forecasts, stretch)[0], truths, mask, eps)


def with_factor(
    stretch: Stretch, forecasts: Floats, away: Floats, truths: Floats, mask: Mask, eps: float
) -> Stretch:
    """The widest factor that meets three conditions.

    1. The added mse, plus its standard error, is at most eps x the model's mse.
    2. The forecasts' variance is at most the truths'.
    3. The same holds within three of four consecutive blocks of origins; within all four if there
       are under 40 origins.

    The factor is 1 if the origins are worth under 6 independent ones, and unless, with the limit
    and the floor, W1 falls and mse is within eps.
    """
    blocks, score = _Blocks(mask), mse_and_w1(truths, mask)
    mse, w1 = score(forecasts)
    errors, curve = forecasts - truths, _mean(away**2, mask)
    independent = _independent_origins(errors, away, mask)
    slope = 2 * (_mean(errors * away, mask) + np.sqrt(ratio(curve * mse, independent, 0.0)))
    affordable = np.where(independent >= MIN_INDEPENDENT, _root(curve, slope, eps * mse), 0.0)

    # Each is centred first, since a variance from raw squares loses its digits on a high level.
    f, a, y = (v - _mean(v, mask)[..., None] for v in (forecasts, away, truths[None]))
    squares = [blocks.means(v) for v in (a * a, f * a, y * y, f * f)]
    mean_f, mean_a, mean_y = (blocks.means(v) for v in (f, a, y))
    between = (mean_a**2, mean_f * mean_a, mean_y**2, mean_f**2)
    overall = _matching(*map(blocks.overall, squares))
    within = np.sort(_matching(*(s - b for s, b in zip(squares, between))), axis=0)
    in_blocks = np.where(blocks.origins < FEW_ORIGINS, within[0], within[1])

    factor = np.minimum(1 + np.min([affordable, overall, in_blocks], 0), MAX_FACTOR)
    new_mse, new_w1 = score(widened(forecasts, away, replace(stretch, factor=factor)))
    helps = (new_w1 < (1 - 1e-9) * w1) & (new_mse <= band_edge(mse, eps))
    return replace(stretch, factor=np.where(helps, factor, 1.0))


def _independent_origins(first: Floats, second: Floats, mask: Mask) -> Floats:
    """What n origins are worth for the mean of a product: n (1 - r) / (1 + r), and at most n.

    r is the product of the two lag-1 autocorrelations (Bartlett's formula). They are taken about
    0, so that a lasting bias counts as dependence.
    """
    gapless = np.argsort(~mask, axis=-1, kind="stable")[None]

    def autocorrelation(values: Floats) -> Floats:
        values = np.ascontiguousarray(np.take_along_axis(np.where(mask, values, 0.0), gapless, -1))
        return ratio((values[..., 1:] * values[..., :-1]).sum(-1), (values**2).sum(-1), 0.0)

    r = np.maximum(autocorrelation(first) * autocorrelation(second), 0)
    return mask.sum(-1) * (1 - r) / (1 + r)


def _matching(var_away: Floats, covariance: Floats, var_truths: Floats, var: Floats) -> Floats:
    """The x at which f + x (f - c) has the truths' variance; 0 if f already has as much."""
    return _root(var_away, 2 * covariance, var_truths - var)


def _root(curve: Floats, slope: Floats, room: Floats) -> Floats:
    """The x > 0 with curve x^2 + slope x = room; 0 unless curve and room are positive."""
    reach = np.sqrt(np.maximum(slope**2 + 4 * curve * room, 0))
    return np.where((curve > 0) & (room > 0), ratio(reach - slope, 2 * curve, 0.0), 0.0)


def _mean(values: Floats, mask: Mask) -> Floats:
    return ratio(np.ascontiguousarray(np.where(mask, values, 0.0)).sum(-1), mask.sum(-1), 0.0)


class _Blocks:
    """Each front's origins, in BLOCKS consecutive runs of nearly equal length."""

    def __init__(self, mask: Mask) -> None:
        self.mask, self.origins = mask, mask.sum(-1)
        block = (mask.cumsum(-1) - 1) * BLOCKS // np.maximum(self.origins, 1)[..., None]
        self.members = np.stack([mask & (block == b) for b in range(BLOCKS)]).astype(float)
        self.sizes = self.members.sum(-1)[:, None]

    def means(self, values: Floats) -> Floats:
        """[model, ..., origin] -> [block, model, ...]; 0 for an empty block."""
        masked = np.ascontiguousarray(np.where(self.mask, values, 0.0))
        return ratio(np.einsum("m...i,b...i->bm...", masked, self.members), self.sizes, 0.0)

    def overall(self, means: Floats) -> Floats:
        return ratio((means * self.sizes).sum(0), self.origins, 0.0)
