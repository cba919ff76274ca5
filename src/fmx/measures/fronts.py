"""Accuracy against realism: the Pareto set and the picks of many fronts at once.

After Green, Abdallah and Silva Filho, "Expectations vs. Realities". Every array has the models
on its first axis, in order of name, and any number of axes of fronts after it. A model that is
absent from a front is NaN there. A front with no model gives model -1 and NaN figures.
"""

from functools import cached_property

import numpy as np

from fmx.arrays import Floats, Ints, Mask, ratio, run_starts
from fmx.measures.losses import band_edge

NOISE_BITS = 16


class Fronts:
    """The points (mse, realism), each [model, ...], with a tolerance `eps` on the mse."""

    def __init__(self, mse: Floats, realism: Floats, eps: float) -> None:
        self.mse, self.realism, self.eps = mse, realism, eps
        self.present = ~np.isnan(mse + realism)
        self._mse = _comparable(mse, self.present)
        self._realism = _comparable(realism, self.present)

    @cached_property
    def in_band(self) -> Mask:
        """mse <= (1 + eps) x the smallest."""
        return self.present & (self.mse <= band_edge(at(self.mse, self.accurate), self.eps))

    @cached_property
    def accurate(self) -> Ints:
        """The lowest mse, then the lowest realism distance, then the first name."""
        return _lowest(self._mse, self._realism, self.present)

    @cached_property
    def pick(self) -> Ints:
        """The lowest realism distance in the band."""
        return self.most_realistic(self.in_band)

    def most_realistic(self, among: Mask) -> Ints:
        """The lowest realism distance, then the lowest mse, then the first name."""
        return _lowest(self._realism, self._mse, among)

    @cached_property
    def first_step(self) -> Ints:
        """The Pareto point after the accurate model; -1 where that model is the whole front."""
        return _lowest(self._mse, self._realism, self.more_realistic_than(self.accurate))

    def more_realistic_than(self, model: Ints) -> Mask:
        return self._realism < at(self._realism, model)

    @cached_property
    def pareto(self) -> Mask:
        """No other model is <= on both and < on one. Exact ties are on the front together."""
        mse, realism = self._in_order(self._mse), self._in_order(self._realism)
        record = np.minimum.accumulate(realism)
        sets_record = np.ones(record.shape, bool)
        sets_record[1:] = record[1:] < record[:-1]
        holders_mse = np.maximum.accumulate(np.where(sets_record, mse, -np.inf))
        pareto = np.empty(record.shape, bool)
        np.put_along_axis(pareto, self.order, (realism == record) & (mse == holders_mse), 0)
        return pareto & self.present

    def length(self, scale: Floats | float = 1.0, realism_scale: Floats | float = 1.0) -> Floats:
        """The polyline through the Pareto points (mse / scale^2, realism / realism_scale)."""
        on_front = self._in_order(self.pareto)
        # A point off the front repeats the last one on it, and so adds nothing.
        x = np.fmax.accumulate(np.where(on_front, self._in_order(self.mse), np.nan))
        y = np.fmin.accumulate(np.where(on_front, self._in_order(self.realism), np.nan))
        across = ratio(np.diff(x, axis=0, prepend=x[:1]), np.square(scale))
        down = ratio(np.diff(y, axis=0, prepend=y[:1]), realism_scale)
        return np.sqrt(across**2 + down**2).sum(0)

    def extreme_shares(self, groups: Ints) -> tuple[Floats, Floats]:
        """Each group's credit for the lowest mse and for the lowest realism distance.

        groups[model] numbers the groups from 0. Tied groups share a front's credit equally, so
        that no name is favoured. Returns two arrays [group, ...].
        """
        order = np.argsort(groups)
        starts = run_starts(groups[order])

        def credit(values: Floats) -> Floats:
            best = self.present & (values == values.min(0))
            held = np.logical_or.reduceat(best[order], starts)
            return ratio(held, held.sum(0), 0.0)

        return credit(self._mse), credit(self._realism)

    @cached_property
    def order(self) -> Ints:
        """The models by mse, then realism distance, then name, with the absent ones last."""
        return np.lexsort((self._realism, self._mse), axis=0)

    @cached_property
    def rank(self) -> Ints:
        """Each model's place in that order."""
        return self.order.argsort(0)

    def _in_order(self, values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, self.order, 0)


def trade(mse: Floats, realism: Floats, start: Ints, end: Ints) -> tuple[Floats, Floats]:
    """The cost, mse[end] / mse[start] - 1, and the gain, 1 - realism[end] / realism[start].

    Each is 0 where its denominator is 0.
    """
    cost = ratio(at(mse, end), at(mse, start), 1.0) - 1
    gain = 1 - ratio(at(realism, end), at(realism, start), 1.0)
    return np.where(end < 0, np.nan, cost), np.where(end < 0, np.nan, gain)


def at(values: Floats, model: Ints) -> Floats:
    """values[model, ...] of one model a front; NaN where that is -1."""
    model = np.asarray(model)
    return np.where(model < 0, np.nan, np.take_along_axis(values, model[None], 0)[0])


def _lowest(first: Floats, second: Floats, among: Mask) -> Ints:
    first = np.where(among, first, np.inf)
    smallest = first.min(0)
    return np.where(smallest < np.inf, np.where(first == smallest, second, np.inf).argmin(0), -1)


def _comparable(values: Floats, present: Mask) -> Floats:
    """Round to about 11 digits, so that the order of a sum does not break a tie; absent is inf."""
    bits = np.where(present, values, np.inf).view(np.int64)
    bits += 1 << (NOISE_BITS - 1)
    bits &= -1 << NOISE_BITS
    return bits.view(np.float64)
