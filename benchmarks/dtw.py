"""Time fmx's DTW beside dtaidistance's C code on the same pairs, one thread each.

    python benchmarks/dtw.py

dtaidistance is called through its distance matrix, which loops in C, with and without pruning.
The matrix is of 150 random walks against 150 others, and fmx gets the same pairs.
"""

import time
from functools import partial

import numpy as np
from dtaidistance import dtw as reference

from fmx.measures.warping import dtw

ROWS = 150
REPEATS = 3


def fastest(job):
    """The result, and the least CPU time of a few runs, which leaves out compilation."""
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return np.asarray(result), min(times)


def compare(steps: int) -> str:
    rows = np.random.default_rng(steps).standard_normal((2 * ROWS, steps)).cumsum(1)
    left, right = np.repeat(rows[:ROWS], ROWS, axis=0), np.tile(rows[ROWS:], (ROWS, 1))
    block = ((0, ROWS), (ROWS, 2 * ROWS))
    ours, our_time = fastest(lambda: dtw(left, right))
    matrix = partial(
        reference.distance_matrix_fast, rows, block=block, compact=True, parallel=False
    )
    exact, exact_time = fastest(lambda: matrix(use_pruning=False))
    _, pruned_time = fastest(lambda: matrix(use_pruning=True))
    np.testing.assert_allclose(exact, ours, rtol=1e-12)
    micros = [f"{1e6 * t / len(left):.2f}" for t in (our_time, exact_time, pruned_time)]
    return f"| {steps} | {' | '.join(micros)} | {min(exact_time, pruned_time) / our_time:.1f} |"


if __name__ == "__main__":
    print("| steps | fmx, µs a pair | dtaidistance | with pruning | speed-up on the faster |")
    print("|--:|--:|--:|--:|--:|")
    for steps in (14, 48, 200):
        print(compare(steps), flush=True)
