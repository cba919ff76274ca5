"""Comparisons of two models at a time. NaN marks an origin that the two do not share."""

import numpy as np

from fmx.arrays import Floats, Ints, ratio


def diebold_mariano(differences: Floats, overlap: int | Ints) -> tuple[Floats, Floats]:
    """The statistic and two-sided p-value for equal expected loss. (..., origin) -> (...) twice.

    With n shared origins, w = overlap and autocovariances g: V = (g(0) + 2 sum g(1..w-1)) / n, and
    the statistic is mean / sqrt(V) x sqrt((n + 1 - 2w + w(w - 1) / n) / n), against Student's t
    with n - 1 degrees of freedom. Diebold and Mariano (1995); Harvey, Leybourne and Newbold (1997).

    A gap is not closed up. Both results are NaN where n <= w or V is negative. A constant
    difference has V = 0: its p-value is 1 if the difference is 0, and else 0.
    """
    from scipy.special import stdtr

    shared = ~np.isnan(differences)
    n = shared.sum(-1)
    mean = ratio(np.where(shared, differences, 0.0).sum(-1), n)
    centred = np.where(shared, differences - mean[..., None], 0.0)
    products = squares = np.einsum("...o,...o", centred, centred)
    for lag in range(1, min(int(np.max(overlap)), differences.shape[-1])):
        lagged = np.einsum("...o,...o", centred[..., lag:], centred[..., :-lag])
        products = products + 2 * (lag < overlap) * lagged
    enough = n > overlap
    constant = enough & (squares <= n * (1e-12 * mean) ** 2)
    products = np.where(enough & ~constant & (products > 0), products, np.nan)
    # (n - w)(n - w + 1) is n^2 times the correction's square, and V is products / n^2.
    statistic = mean * np.sqrt((n - overlap) * (n - overlap + 1) / products)
    p_value = 2 * stdtr(n - 1, -np.abs(statistic))
    return statistic, np.where(constant, mean == 0, p_value)


def holm(p_values: Floats) -> Floats:
    """Adjust m p-values: the i-th smallest becomes min(1, max over j <= i of (m - j + 1) p(j)).

    Along the last axis. NaN stays NaN and is not counted in m. Holm (1979).
    """
    order = np.argsort(p_values, axis=-1)
    factors = (~np.isnan(p_values)).sum(-1, keepdims=True) - np.arange(p_values.shape[-1])
    rising = np.maximum.accumulate(np.take_along_axis(p_values, order, -1) * factors, axis=-1)
    adjusted = np.empty_like(p_values)
    np.put_along_axis(adjusted, order, np.minimum(rising, 1.0), -1)
    return adjusted


def win_rate(differences: Floats) -> Floats:
    """The share of shared origins where the first model's loss is lower; a draw counts half.

    (..., origin) -> (...).
    """
    wins = (differences < 0).sum(-1) + 0.5 * (differences == 0).sum(-1)
    return ratio(wins, (~np.isnan(differences)).sum(-1))


def relative_skill(ratios: Floats) -> Floats:
    """The geometric mean of a model's loss ratios against every model, itself included.

    (..., model, rival) -> (..., model). Lower is better. A ratio that does not exist is skipped,
    and a model with no rival left gets NaN. Cramer et al. (2022), as in scoringutils.
    """
    known = ~np.isnan(ratios)
    with np.errstate(divide="ignore"):  # a perfect model has ratio 0, and so skill 0
        logs = np.log(np.where(known, ratios, 1.0))
    counts = known.sum(-1)
    return np.where(counts > 1, np.exp(ratio(logs.sum(-1), counts)), np.nan)
