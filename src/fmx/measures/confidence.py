"""The model confidence set, for losses whose forecast windows overlap.

Hansen, Lunde and Nason (2011), "The model confidence set", with the range statistic. Batching the
origins and flipping the batches' signs is ours: the usual stationary bootstrap excludes equally
good models far too often when windows overlap.
"""

import math

import numpy as np

from fmx.arrays import Floats, Ints, ratio

LEVEL = 0.10
DRAWS = 1000
PLENTY_OF_BATCHES = 10
ROUNDING = 1e-12
SAME_STATISTIC = 1e-9


def fewest_batches(level: float = LEVEL) -> int:
    """Of n batches' flips, 2 in 2^n repeat the data, so no p-value can be much under that."""
    return max(5, math.floor(2 - math.log2(level)))


def origins_needed(overlap: int, level: float = LEVEL) -> int:
    """The fewest origins that can tell models apart when `overlap` windows overlap."""
    return fewest_batches(level) * 2 * overlap


def batch_count(origins: int, overlap: int) -> int:
    """How many batches to cut the origins into, each at least 2 x overlap long.

    More batches give power and longer ones independence, so once there are plenty, further origins
    go to both alike.
    """
    most = origins // (2 * overlap)
    return min(most, math.isqrt(PLENTY_OF_BATCHES * most))


def batch_losses(losses: Floats, count: int) -> Floats:
    """Sum (model, origin) over `count` runs of origins, as even as can be: (model, batch)."""
    return np.add.reduceat(losses, np.arange(count) * losses.shape[1] // count, axis=1)


def sign_flips(count: int, seed: int, draws: int = DRAWS) -> Floats:
    """Independent signs, (draw, batch)."""
    return np.random.default_rng(seed).choice([-1.0, 1.0], size=(draws, count))


def confidence_p_values(batches: Floats, flips: Floats) -> Floats:
    """Each model's p-value. The confidence set is the models with p >= the level.

    batches (..., model, batch), flips (draw, batch) -> (..., model).

    For a pair's differences d, t = sum(d) / sqrt(sum(d^2)). A step drops the worse model of the
    pair with the largest t; its p-value is (1 + the draws whose largest |t| over the remaining
    pairs reaches that t) / (1 + draws), and a model's is the running maximum up to its own step.

    The order does not depend on the draws, so the steps are replayed backwards: putting a model
    back adds only its own pairs to each draw's maximum (Barde, "Large-scale model comparison with
    fast model confidence sets"). Time grows with models^2 x draws, and no pair's draws are kept.
    """
    groups = batches.reshape(-1, *batches.shape[-2:])
    order, observed = _eliminate(groups)
    ranked = np.take_along_axis(groups, order[..., None], 1)
    steps = np.ones(order.shape)
    largest = np.zeros((len(groups), len(flips)))
    for step in reversed(range(order.shape[1] - 1)):
        differences = _unit_differences(ranked[:, step], ranked[:, step + 1 :])
        drawn = differences.reshape(-1, flips.shape[1]) @ flips.T
        drawn = np.abs(drawn, out=drawn).reshape(len(groups), -1, len(flips))
        np.maximum(largest, drawn.max(axis=1), out=largest)
        reached = (largest >= observed[:, step, None] - SAME_STATISTIC).sum(axis=1)
        steps[:, step] = (1 + reached) / (1 + len(flips))
    p_values = np.empty(order.shape)
    np.put_along_axis(p_values, order, np.maximum.accumulate(steps, axis=1), 1)
    return p_values.reshape(batches.shape[:-1])


def _unit_differences(model: Floats, others: Floats) -> Floats:
    """d / sqrt(sum(d^2)) against each other model; 0 where they differ by rounding alone."""
    differences = model[:, None] - others
    norms = np.linalg.norm(differences, axis=2, keepdims=True)
    norms[norms <= ROUNDING * np.linalg.norm(model, axis=1)[:, None, None]] = 0.0
    return ratio(differences, norms, 0.0)


def _eliminate(batches: Floats) -> tuple[Ints, Floats]:
    """Each group's models in the order that they are dropped, and the statistic that drops each."""
    # This order settles equal statistics. Copies of a model are neighbours, and so leave together.
    worst_first = np.lexsort((*np.moveaxis(batches, 2, 0)[::-1], -batches.sum(axis=2)))
    ranked = np.take_along_axis(batches, worst_first[..., None], 1)
    rows = [_unit_differences(model, ranked).sum(axis=2) for model in ranked.swapaxes(0, 1)]
    statistics = np.stack(rows, axis=1)
    rivals, left = statistics.argmax(axis=2), np.ones(worst_first.shape, bool)
    group, order, observed = np.arange(len(ranked)), np.empty_like(rivals), np.empty(left.shape)
    for step in range(order.shape[1]):
        largest = np.take_along_axis(statistics, rivals[..., None], 2)[..., 0]
        dropped = np.argmax(largest >= largest.max(1, keepdims=True) - SAME_STATISTIC, axis=1)
        order[:, step], observed[:, step] = dropped, largest[group, dropped]
        statistics[group, dropped] = statistics[group, :, dropped] = -np.inf
        left[group, dropped] = False
        stale = (rivals == dropped[:, None]) & left
        rivals[stale] = statistics[stale].argmax(axis=1)
    return np.take_along_axis(worst_first, order, 1), observed
