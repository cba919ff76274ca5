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

    batches (model, batch), flips (draw, batch) -> (model,).

    For a pair's differences d, t = sum(d) / sqrt(sum(d^2)). A step drops the worse model of the
    pair with the largest t; its p-value is (1 + the draws whose largest |t| over the remaining
    pairs reaches that t) / (1 + draws), and a model's is the running maximum up to its own step.

    The order does not depend on the draws, so the steps are replayed backwards: putting a model
    back adds only its own pairs to each draw's maximum (Barde, "Large-scale model comparison with
    fast model confidence sets"). Time grows with models^2 x draws, and no pair's draws are kept.
    """
    distinct, original = np.unique(batches, axis=0, return_inverse=True)
    order, observed = _eliminate(distinct)
    ranked = distinct[order]
    steps = np.ones(len(ranked))
    largest = np.zeros(len(flips))
    for step in reversed(range(len(ranked) - 1)):
        drawn = _unit_differences(ranked[step], ranked[step + 1 :]) @ flips.T
        np.maximum(largest, np.abs(drawn, out=drawn).max(axis=0), out=largest)
        reached = np.count_nonzero(largest >= observed[step] - SAME_STATISTIC)
        steps[step] = (1 + reached) / (1 + len(flips))
    return np.maximum.accumulate(steps)[np.argsort(order)][original]


def _unit_differences(model: Floats, others: Floats) -> Floats:
    """d / sqrt(sum(d^2)) against each other model; 0 where they differ by rounding alone."""
    differences = model - others
    norms = np.linalg.norm(differences, axis=1, keepdims=True)
    norms[norms <= ROUNDING * np.linalg.norm(model)] = 0.0
    return ratio(differences, norms, 0.0)


def _eliminate(batches: Floats) -> tuple[Ints, Floats]:
    """The models in the order that they are dropped, and the statistic that drops each."""
    worst_first = np.argsort(-batches.sum(axis=1), kind="stable")  # settles equal statistics
    ranked = batches[worst_first]
    statistics = np.array([_unit_differences(model, ranked).sum(axis=1) for model in ranked])
    rivals = statistics.argmax(axis=1)
    everyone = np.arange(len(ranked))
    order, observed = np.empty_like(everyone), np.empty(len(ranked))
    for step in everyone:
        largest = statistics[everyone, rivals]
        dropped = np.argmax(largest >= largest.max() - SAME_STATISTIC)
        order[step], observed[step] = dropped, largest[dropped]
        statistics[dropped] = statistics[:, dropped] = -np.inf
        stale = rivals == dropped
        stale[order[: step + 1]] = False
        rivals[stale] = statistics[stale].argmax(axis=1)
    return worst_first[order], observed
