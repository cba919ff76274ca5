"""Put trajectories on lanes."""

from typing import Any

from fmx.arrays import Floats, Ints
from fmx.measures.kernels.compiling import helper
from fmx.measures.kernels.lanes import gather, prefetch
from fmx.measures.kernels.layout import WIDTH


@helper
def index_lanes(cells: Ints, n: int, first: int, end: int, index: Ints) -> None:
    """Row t of `index` gets step t of the trajectories from `first`. The last fills spare lanes."""
    for lane in range(WIDTH):
        start = (first + lane if first + lane < end else end - 1) * n
        for t in range(n):
            index[t * WIDTH + lane] = cells[start + t]


@helper
def step_lanes(values: Floats, offset: int, index: Ints, n: int, t: int) -> Any:
    """Step t of the indexed trajectories. Those after the next are asked for meanwhile."""
    prefetch(values, offset + index[t * WIDTH + t % WIDTH] + 2 * n * WIDTH)
    return gather(values, offset, index, t * WIDTH)
