"""Dynamic time warping of many pairs of trajectories."""

import numpy as np

from fmx.arrays import Floats
from fmx.measures.compiled import kernel

LANES = 32


def dtw(forecasts: Floats, truths: Floats) -> Floats:
    """The square root of the cheapest warping path's summed squared gaps, with no window.

    forecasts and truths are [pair, step]; the result is [pair]. Sakoe and Chiba (1978).
    """
    costs = np.empty(len(forecasts))
    _cheapest_paths(np.ascontiguousarray(forecasts), np.ascontiguousarray(truths), costs)
    return np.sqrt(costs)


@kernel
def _cheapest_paths(left: Floats, right: Floats, costs: Floats) -> None:
    # Each cell waits for its neighbour, so the vector lanes hold different pairs.
    pairs, steps = left.shape
    u, v = np.zeros((steps, LANES)), np.zeros((steps, LANES))
    above, row = np.empty((steps + 1) * LANES), np.empty((steps + 1) * LANES)
    for start in range(0, pairs, LANES):
        width = min(LANES, pairs - start)
        for lane in range(width):
            for i in range(steps):
                u[i, lane], v[i, lane] = left[start + lane, i], right[start + lane, i]
        for k in range(len(above)):
            above[k] = 0.0 if k < LANES else np.inf
        for i in range(steps):
            for lane in range(LANES):
                row[lane] = np.inf
            for j in range(steps):
                for lane in range(LANES):
                    k = j * LANES + lane
                    gap = u[i, lane] - v[j, lane]
                    row[k + LANES] = gap * gap + min(min(above[k], above[k + LANES]), row[k])
            above, row = row, above
        for lane in range(width):
            costs[start + lane] = above[steps * LANES + lane]
