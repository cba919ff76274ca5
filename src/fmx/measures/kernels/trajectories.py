"""Put trajectories on lanes."""

from fmx.arrays import Ints
from fmx.measures.kernels.compiling import helper
from fmx.measures.kernels.layout import WIDTH


@helper
def index_lanes(cells: Ints, n: int, first: int, end: int, index: Ints) -> None:
    """Row t of `index` gets step t of the trajectories from `first`. The last fills spare lanes."""
    for lane in range(WIDTH):
        start = (first + lane if first + lane < end else end - 1) * n
        for t in range(n):
            index[t * WIDTH + lane] = cells[start + t]
