"""Blend each forecast with the earlier forecasts of its target (Potosnak et al. 2026).

Every method works on chains, [..., rank, target]: each target's forecasts, oldest first, and may
overwrite them. Blends are sums of weighted terms, a form that rounding cannot make quantiles cross
in. They are kept within their terms' range, so that rounding cannot move an unrevised forecast.
"""

import math
from collections.abc import Callable

import numpy as np

from fmx.arrays import Floats, Ints


def _within(blend: Floats, low: Floats, high: Floats) -> Floats:
    """In place, and quicker than `clip`."""
    return np.minimum(np.maximum(blend, low, out=blend), high, out=blend)


def _interpolate(raw: Floats, alpha: Floats, *, on_blend: bool) -> Floats:
    """In place. Going forward each row meets a blend, and going back a raw forecast."""
    ranks = range(1, raw.shape[-2])
    for rank in ranks if on_blend else reversed(ranks):
        row, weight = raw[..., rank, :], alpha[..., rank, :] if alpha.ndim else alpha
        before = raw[..., rank - 1, :]
        low, high = np.minimum(row, before), np.maximum(row, before)
        row *= weight
        row += (1 - weight) * before
        _within(row, low, high)
    return raw


def ewm(raw: Floats, alpha: Floats) -> Floats:
    """s = alpha x new + (1 - alpha) x the previous s: full interpolation (Godahewa et al.)."""
    return _interpolate(raw, alpha, on_blend=True)


def partial(raw: Floats, alpha: Floats) -> Floats:
    """s = alpha x new + (1 - alpha) x the previous raw forecast."""
    return _interpolate(raw, alpha, on_blend=False)


def mean(raw: Floats, window: int) -> Floats:
    """The mean of the last `window` forecasts, or of as many as there are."""
    ranks = raw.shape[-2]
    total, low, high = raw.copy(), raw.copy(), raw.copy()
    for lag in range(1, min(window, ranks)):
        for combine, so_far in ((np.add, total), (np.minimum, low), (np.maximum, high)):
            combine(so_far[..., lag:, :], raw[..., :-lag, :], out=so_far[..., lag:, :])
    total /= np.minimum(np.arange(1, ranks + 1), window)[:, None]
    return _within(total, low, high)


def median(raw: Floats, window: int) -> Floats:
    """The median of the last `window` forecasts, or of as many as there are."""
    blend = np.empty_like(raw)
    for rank in range(raw.shape[-2]):
        # An insertion sort of whole rows: windows are short and targets many.
        ordered: list[Floats] = []
        for earlier in range(max(0, rank + 1 - window), rank + 1):
            row = raw[..., earlier, :]
            for place, held in enumerate(ordered):
                ordered[place], row = np.minimum(held, row), np.maximum(held, row)
            ordered.append(row)
        blend[..., rank, :] = (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
    return blend


def cumulative(raw: Floats) -> Floats:
    """The mean of all forecasts so far."""
    total = low = high = raw[..., 0, :]
    for rank in range(1, raw.shape[-2]):
        row = raw[..., rank, :]
        total, low, high = total + row, np.minimum(low, row), np.maximum(high, row)
        _within(np.divide(total, rank + 1, out=row), low, high)
    return raw


METHODS: dict[str, Callable[[Floats, Floats, int], Floats]] = {
    "ewm": lambda raw, alpha, window: ewm(raw, alpha),
    "partial": lambda raw, alpha, window: partial(raw, alpha),
    "mean": lambda raw, alpha, window: mean(raw, window),
    "median": lambda raw, alpha, window: median(raw, window),
    "cumulative": lambda raw, alpha, window: cumulative(raw),
}


class Chains:
    """The way from cells to chains and back."""

    def __init__(self, cells: Ints, shape: tuple[int, ...]) -> None:
        """`cells` is [rank, target]: flat indices into `shape`, oldest first, then -1.

        A cell that is in no chain must hold no forecast.
        """
        places = np.zeros(math.prod(shape) + 1, np.int64)
        places[cells.ravel()] = np.arange(cells.size)
        self.cells, self.places = cells, places[:-1].reshape(shape)

    def gather(self, values: Floats) -> Floats:
        """From [..., series, origin, horizon] to [..., rank, target]. The padding is arbitrary."""
        return values.reshape(*values.shape[:-3], -1).take(self.cells, -1)

    def scatter(self, chained: Floats) -> Floats:
        """The inverse of `gather`."""
        return chained.reshape(*chained.shape[:-2], -1).take(self.places, -1)


def smooth(
    forecasts: Floats, chains: Chains, method: str, alpha: Floats | float = 0.9, window: int = 3
) -> Floats:
    """Blend forecasts [..., series, origin, horizon]. Missing ones are skipped and stay missing.

    `alpha` is one number, or an array that broadcasts against the forecasts.
    """
    raw, alpha = chains.gather(forecasts), np.asarray(alpha)
    if alpha.ndim:
        alpha = chains.gather(np.broadcast_to(alpha, (*alpha.shape[:-3], *forecasts.shape[-3:])))
    missing = np.isnan(forecasts)
    gaps = bool(missing.any())
    order = None
    if gaps:
        absent = np.isnan(raw) | (chains.cells < 0)
        if (absent[..., :-1, :] > absent[..., 1:, :]).any():
            # Move the gaps to the end of their chains, where no forecast is blended with them.
            order = absent.argsort(-2, kind="stable")
            raw = np.take_along_axis(raw, order, -2)
            alpha = np.take_along_axis(np.broadcast_to(alpha, raw.shape), order, -2)
    blend = METHODS[method](raw, alpha, window)
    if order is not None:
        np.put_along_axis(blend, order, blend.copy(), -2)
    result = chains.scatter(blend)
    if gaps:
        result[missing] = np.nan
    return result
