"""Widen a model's forecasts toward the spread of the truths, within a tolerance on its mse.

    f' = c + factor (f - c) + shift

The method is ours, after the interpolation along the front in Green, Abdallah and Silva Filho,
"Expectations vs. Realities". Forecasts are [model, ..., horizon, origin]; truths and masks lack
the first axis.
"""

from dataclasses import dataclass, replace

import numpy as np

from fmx.arrays import Floats, Mask, ratio
from fmx.measures.realism import mse_and_w1

BLOCKS = 4
MIN_MEMORY = 10
MAX_FACTOR = 3.0
SHIFT_SHARE = 0.5
SHIFT_WINDOWS = 2.5
CANDIDATES = np.linspace(0, 1, 5)
HALVINGS = 12


@dataclass(frozen=True)
class Stretch:
    """What is applied to each model on each front. Every field is [model, ..., horizon].

    c is a running mean of the model's forecasts up to the present origin, whose weights fall by
    1 / memory a forecast. It starts at `centre`, as if from `weight` earlier forecasts. Where
    memory is NaN, c stays at `centre`. No forecast is moved below `floor`; NaN is no floor.
    """

    factor: Floats
    shift: Floats
    centre: Floats
    weight: Floats
    memory: Floats
    floor: Floats


def changes(forecasts: Floats, stretch: Stretch) -> tuple[Floats, Stretch]:
    """f' - f before the floor, and the stretch with its running mean at the last origin."""
    away, moved_on = _deviations(forecasts, stretch)
    return (stretch.factor - 1)[..., None] * away + stretch.shift[..., None], moved_on


def move(forecasts: Floats, change: Floats, floor: Floats) -> Floats:
    """forecasts + change, stopped at the floor. A forecast already below it goes no lower."""
    return np.maximum(forecasts + change, np.minimum(forecasts, np.fmax(floor, -np.inf)))


def fit(forecasts: Floats, truths: Floats, mask: Mask, eps: float, plain: bool = False) -> Stretch:
    """Estimate each stretch from the origins in the mask, cut into four consecutive blocks.

    1. The shift is half the mean error, times 1 - (its standard error / itself)^2 if positive.
       It is 0 with fewer origins than 2.5 x the horizons: overlapping windows err alike.
    2. The widest factor is that whose added mse, plus one standard error over the blocks, is
       eps x the model's mse.
    3. Of five factors from 1 to the widest, the lowest W1 wins, if it beats the model's own.

    `plain` keeps c at the mean forecast and has no shift. A fixed centre suffers more when the
    level drifts, so then the tolerance must hold in every block.
    """
    blocks = _Blocks(mask)
    centre = blocks.overall(blocks.means(forecasts))
    zero = np.zeros_like(centre)
    unchanged = Stretch(
        factor=zero + 1,
        shift=zero,
        centre=centre,
        weight=zero,
        memory=zero + (np.nan if plain else np.maximum(blocks.origins / 2, MIN_MEMORY)),
        floor=zero + np.where((mask & (truths < 0)).any(-1), np.nan, 0.0),
    )
    away, _ = _deviations(forecasts, unchanged)
    errors = forecasts - truths
    shift = zero if plain else _trusted_shift(-blocks.means(errors), blocks)
    squared = blocks.means(errors**2)
    slope = 2 * blocks.means((errors + shift[..., None]) * away)
    curve = blocks.means(away**2)

    def affordable(extra: Floats) -> Mask:
        added = extra * (slope + extra * curve)
        if plain:
            return (added - eps * squared).max(0) <= 0
        return blocks.overall(added) + _standard_error(added) <= eps * blocks.overall(squared)

    widest, step = zero, MAX_FACTOR - 1
    for _ in range(HALVINGS):
        step /= 2
        widest = widest + step * affordable(widest + step)

    score = mse_and_w1(truths, mask)

    def w1(share: float) -> Floats:
        change = (share * widest)[..., None] * away + shift[..., None]
        return score(move(forecasts, change, unchanged.floor[..., None]))[1]

    distances = np.stack([w1(share) for share in CANDIDATES])
    best = distances.min(0)
    narrowest_best = CANDIDATES[(distances <= best * (1 + 1e-9)).argmax(0)]
    helps = best < score(forecasts)[1] * (1 - 1e-9)
    return replace(
        unchanged,
        factor=np.where(helps, 1 + narrowest_best * widest, 1.0),
        shift=np.where(helps, shift, 0.0),
    )


def _deviations(forecasts: Floats, stretch: Stretch) -> tuple[Floats, Stretch]:
    offsets = forecasts - stretch.centre[..., None]
    running = ~np.isnan(stretch.memory)
    if not running.any():
        return offsets, stretch
    by_origin = np.moveaxis(offsets, -1, 0)
    seen = ~np.isnan(by_origin) & running
    kept = np.ascontiguousarray(np.where(seen, 1 - 1 / stretch.memory, 1.0))
    totals = np.empty((len(seen), 2, *running.shape))  # the weighted sum, and the weights' sum
    totals[:, 0], totals[:, 1] = np.where(seen, by_origin, 0.0), seen
    previous = np.stack([np.zeros_like(stretch.weight), stretch.weight])
    for total, keep in zip(totals, kept):
        total += keep * previous
        previous = total
    drift = ratio(totals[:, 0], totals[:, 1], 0.0)
    moved_on = replace(stretch, centre=stretch.centre + drift[-1], weight=totals[-1, 1].copy())
    return offsets - np.moveaxis(drift, 0, -1), moved_on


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


def _standard_error(block_means: Floats) -> Floats:
    return block_means.std(0, ddof=1) / np.sqrt(BLOCKS)


def _trusted_shift(block_bias: Floats, blocks: _Blocks) -> Floats:
    bias = blocks.overall(block_bias)
    trust = np.maximum(1 - ratio(_standard_error(block_bias) ** 2, bias**2, 1.0), 0)
    horizons = (blocks.origins > 0).sum(-1, keepdims=True)
    return np.where(blocks.origins >= SHIFT_WINDOWS * horizons, SHIFT_SHARE * trust * bias, 0.0)
