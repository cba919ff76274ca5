"""How far forecasts are from looking like the truth. Lower is more realistic.

The idea is from Green, Abdallah and Silva Filho, "Expectations vs. Realities", which gives no
formulas for the measures on whole trajectories.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fmx.arrays import Floats, Ints, Mask, ratio
from fmx.measures import transport
from fmx.measures.warping import dtw


def mse_and_w1(truths: Floats, mask: Mask) -> Callable[[Floats], tuple[Floats, Floats]]:
    """mean (f - y)^2, and the Wasserstein distance mean |sort(f) - sort(y)|, of each front.

    truths and mask are [..., cell]. The function returned takes forecasts [model, ..., cell]
    and gives two arrays [model, ...]. Only cells in the mask count; a front with none is NaN.
    """
    used = np.flatnonzero(mask.reshape(-1, mask.shape[-1]).any(0))
    span = slice(used[0], used[-1] + 1) if len(used) else slice(1)
    unused = np.ascontiguousarray(~mask[..., span])
    cells, has_unused = (~unused).sum(-1), unused.any()

    def copied(values: Floats) -> Floats:
        values = np.array(values[..., span], order="C")
        if has_unused:  # The same largest number on both sides sorts last, and cancels.
            np.copyto(values, np.finfo(float).max, where=unused)
        return values

    truths = copied(truths)
    ordered = np.sort(truths)

    def score(forecasts: Floats) -> tuple[Floats, Floats]:
        forecasts = copied(forecasts)
        errors = forecasts - truths
        mse = ratio(np.einsum("...i,...i->...", errors, errors), cells)
        forecasts.sort()
        forecasts -= ordered
        return mse, ratio(np.einsum("...i->...", np.abs(forecasts, out=forecasts)), cells)

    return score


def uncertainty_gap(means: Floats, variances: Floats, draws: Ints, mask: Mask) -> Floats:
    """E[Var(Y | past)] / (E[Var(Y | past)] + Var(E[Y | past])): the share nobody can forecast.

    Each cell has the mean and unbiased variance of some draws of Y; all are [..., cell]. Means
    of few draws scatter by variance / draws, which is taken out of their variance.
    """
    cells = mask.sum(-1)

    def mean(values: Floats) -> Floats:
        return ratio(np.where(mask, values, 0.0).sum(-1), cells)

    spread = mean((means - mean(means)[..., None]) ** 2)
    between = np.maximum(spread - mean(ratio(variances, draws)) * ratio(cells - 1, cells), 0)
    return ratio(mean(variances), mean(variances) + between)


@dataclass(frozen=True)
class Realism:
    """A measure. It compares values (neither function), rows in pairs, or two sets of rows."""

    label: str
    of_pairs: Callable[[Floats, Floats], Floats] | None = None
    of_sets: Callable[[Floats, Floats], float] | None = None
    heavy: bool = False

    @property
    def on_trajectories(self) -> bool:
        return bool(self.of_pairs or self.of_sets)


REALISM = {
    "w1": Realism("W1"),
    "dtw": Realism("DTW", of_pairs=dtw),
    "w1vec": Realism("vector W1", of_sets=transport.w1vec, heavy=True),
    "opw": Realism("OPW", of_pairs=transport.opw, heavy=True),
    "fgw": Realism("FGW", of_pairs=transport.fgw, heavy=True),
}


def trajectory_realism(
    measure: Realism, forecasts: Floats, truths: Floats, rows: Mask, steps: Mask
) -> Floats:
    """A measure on whole trajectories, for each model and series: [model, series].

    forecasts is [model, series, origin, horizon] and truths [series, origin, horizon].
    rows[series, origin] are the origins to use and steps[series, horizon] each series' horizons.
    A model with a gap in those, or a series with none, is NaN.
    """
    result = np.full(forecasts.shape[:2], np.nan)
    patterns, pattern_of = np.unique(steps, axis=0, return_inverse=True)
    for index, pattern in enumerate(patterns):
        series, origin = np.nonzero(rows & (pattern_of == index)[:, None] & pattern.any())
        if not len(series):
            continue
        truth = truths[series, origin][:, pattern]
        used, starts, counts = np.unique(series, return_index=True, return_counts=True)
        for model, matrix in enumerate(forecasts):
            paths = matrix[series, origin][:, pattern]
            whole = ~np.logical_or.reduceat(np.isnan(paths).any(1), starts)
            if measure.of_sets:
                result[model, used[whole]] = [
                    measure.of_sets(paths[a : a + n], truth[a : a + n])
                    for a, n in zip(starts[whole], counts[whole])
                ]
            elif measure.of_pairs:
                kept, distances = np.repeat(whole, counts), np.full(len(paths), np.nan)
                distances[kept] = measure.of_pairs(paths[kept], truth[kept])
                result[model, used] = np.add.reduceat(distances, starts) / counts
    return result
