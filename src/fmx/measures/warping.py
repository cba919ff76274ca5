"""Dynamic time warping of many pairs of trajectories."""

import numpy as np

from fmx.arrays import Floats
from fmx.measures.kernels.arguments import aligned, flat
from fmx.measures.kernels.layout import WARPED, WIDTH
from fmx.measures.kernels.running import run


def dtw(forecasts: Floats, truths: Floats) -> Floats:
    """The square root of the cheapest warping path's summed squared gaps, with no window.

    forecasts and truths are [pair, step]; the result is [pair]. Sakoe and Chiba (1978).
    """
    assert forecasts.shape == truths.shape
    pairs, steps = forecasts.shape
    costs = np.empty(pairs)
    scratch = [aligned((steps + 1) * WARPED // WIDTH) for _ in range(4)]
    run("warping", flat(forecasts), flat(truths), pairs, steps, *scratch, costs)
    return np.sqrt(costs)
