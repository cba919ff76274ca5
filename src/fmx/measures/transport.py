"""Optimal transport between forecast and true trajectories."""

import numpy as np

from fmx.arrays import Floats
from fmx.errors import missing_extra

OPW_ORDER_WEIGHT = 50.0
OPW_ENTROPY = 0.1
MARGINAL_TOLERANCE = 1e-6
COOLING = 4.0
BATCH_VALUES = 60_000
MAX_NEWTON_STEPS = 500


def w1vec(forecasts: Floats, truths: Floats) -> float:
    """The mean Euclidean cost of the best one-to-one matching of rows, each [origin, step]."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    costs = cdist(forecasts, truths)
    return float(costs[linear_sum_assignment(costs)].mean())


def opw(forecasts: Floats, truths: Floats) -> Floats:
    """The order-preserving Wasserstein distance (Su and Hua 2017), [pair, step] -> [pair].

    With D the squared gaps between steps i and j of H, S = 50 / ((i/H - j/H)^2 + 1) and P the
    standard normal density of |i - j| / sqrt(2), T is P exp((S - D) / 0.1) scaled to uniform
    marginals. The distance is sum(T x D).
    """
    pairs, steps = forecasts.shape
    apart = np.subtract.outer(np.arange(steps), np.arange(steps))
    # P's constant factor cancels in the scaling.
    prior = OPW_ORDER_WEIGHT / ((apart / steps) ** 2 + 1) / OPW_ENTROPY - apart**2 / 4
    distances = np.empty(pairs)
    batch = max(1, BATCH_VALUES // steps**2)
    for start in range(0, pairs, batch):
        rows = slice(start, start + batch)
        gaps = (forecasts[rows, :, None] - truths[rows, None, :]) ** 2
        distances[rows] = (_uniform_plan(prior - gaps / OPW_ENTROPY) * gaps).sum((1, 2))
    return distances


def _uniform_plan(logs: Floats) -> Floats:
    """Scale each exp(logs[pair]) to uniform marginals: the matrix that Sinkhorn's loop tends to.

    That loop can take 100,000 rounds at so little entropy. Newton's method takes a few dozen,
    if it starts on a flattened matrix and sharpens it by stages.
    """
    steps = logs.shape[-1]
    logs = logs - logs.max(2, keepdims=True)
    logs -= logs.max(1, keepdims=True)
    stages = np.ceil(np.log(np.maximum(-logs.min((1, 2)) / 30, 1)) / np.log(COOLING))
    logs /= COOLING ** stages[:, None, None]
    plans, unsolved = np.empty_like(logs), np.arange(len(logs))
    for _ in range(MAX_NEWTON_STEPS + 50 * int(stages.max())):
        logs -= logs.max(2, keepdims=True)
        plan = np.exp(np.maximum(logs, -100))  # denormal numbers are slow
        plan /= plan.sum(2, keepdims=True)
        columns = plan.sum(1)
        error = np.abs(1 - columns).max(1)
        solved = (stages == 0) & (error < MARGINAL_TOLERANCE)
        plans[unsolved[solved]] = plan[solved] / steps
        if solved.all():
            return plans
        if solved.any():
            unsolved, logs, plan, columns, error, stages = (
                x[~solved] for x in (unsolved, logs, plan, columns, error, stages)
            )
        hessian = -plan.mT @ plan
        hessian[:, range(steps), range(steps)] += columns + 0.02 * error[:, None] + 1e-12
        move = np.linalg.solve(hessian, (1 - columns)[..., None])[..., 0]
        # A step of log(1 + reach) always descends on a sum of log-sum-exps.
        reach = np.maximum(np.abs(move).max(1), 1e-12)
        logs += (move * (np.log1p(reach) / reach)[:, None])[:, None, :]
        sharpen = (stages > 0) & (error < 0.05)
        logs[sharpen] *= COOLING
        stages -= sharpen
    raise ArithmeticError("The order-preserving transport plan did not converge.")


def fgw(forecasts: Floats, truths: Floats) -> Floats:
    """The fused Gromov-Wasserstein distance (Vayer et al. 2020), [pair, step] -> [pair].

    The feature cost is the squared gaps, the structure |i - j| / H, alpha 0.5 and the weights
    uniform. The problem is not convex: this is the local optimum that POT reaches.
    """
    try:
        from ot.gromov import fused_gromov_wasserstein2
    except ImportError:
        raise missing_extra("transport", "--realism fgw") from None

    steps = forecasts.shape[1]
    structure = np.abs(np.subtract.outer(np.arange(steps), np.arange(steps))) / steps
    weights = np.full(steps, 1 / steps)
    distances = [
        fused_gromov_wasserstein2(
            np.subtract.outer(forecast, truth) ** 2,
            structure,
            structure,
            weights,
            weights,
            symmetric=True,
            alpha=0.5,
        )
        for forecast, truth in zip(forecasts, truths)
    ]
    return np.maximum(np.array(distances, float), 0.0)
