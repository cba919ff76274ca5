"""The stochastic Mackey-Glass system, whose conditional distribution can be sampled exactly.

x(i) = 0.9 x(i-1) + 0.2 x(i-17) / (1 + x(i-17)^10) + Normal(0, sigma^2), as in Green, Abdallah
and Silva Filho, "Expectations vs. Realities".
"""

import numpy as np

from fmx.arrays import Floats

DELAY = 17
BURN_IN = 100


def roll_out(past: Floats, shocks: Floats) -> Floats:
    """Continue from past[DELAY, ...], oldest first, under shocks[step, ...]: [step, ...]."""
    x = np.empty((DELAY + len(shocks), *shocks.shape[1:]))
    x[:DELAY], x[DELAY:] = past, shocks
    for i in range(DELAY, len(x)):
        delayed = x[i - DELAY]
        squared = delayed * delayed
        fourth = squared * squared
        x[i] += 0.9 * x[i - 1] + 0.2 * delayed / (1 + fourth * fourth * squared)
    return x[DELAY:]


def observe(sigma: float, length: int, rng: np.random.Generator) -> Floats:
    """One path from a constant history of 1, after the burn-in."""
    return roll_out(np.ones(DELAY), sigma * rng.standard_normal(BURN_IN + length))[BURN_IN:]


def futures(past: Floats, shocks: Floats) -> Floats:
    """What follows the observations `past` under each column of shocks[horizon, path]."""
    return roll_out(past[-DELAY:, None], shocks)
