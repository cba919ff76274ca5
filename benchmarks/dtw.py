"""Time fmx's DTW beside dtaidistance's C code on the same pairs, one thread each.

    python benchmarks/dtw.py

dtaidistance is timed twice: called once a pair, and through its distance matrix, which loops in
C. The matrix is of 200 forecast rows against 200 truth rows, and all three get those pairs.
"""

import time

import numpy as np
from dtaidistance import dtw as reference

from fmx.measures.warping import dtw

ROWS = 200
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
    singly, single_time = fastest(lambda: [reference.distance_fast(*p) for p in zip(left, right)])
    matrix, matrix_time = fastest(
        lambda: reference.distance_matrix_fast(rows, block=block, compact=True, parallel=False)
    )
    np.testing.assert_allclose(singly, ours, rtol=1e-12)
    np.testing.assert_allclose(matrix, ours, rtol=1e-12)
    micros = [f"{1e6 * t / len(left):.2f}" for t in (our_time, single_time, matrix_time)]
    return f"| {steps} | {' | '.join(micros)} | {min(single_time, matrix_time) / our_time:.1f} |"


if __name__ == "__main__":
    print("| steps | fmx, µs a pair | dtaidistance, by pair | by matrix | speed-up on the faster |")
    print("|--:|--:|--:|--:|--:|")
    for steps in (14, 48, 200):
        print(compare(steps), flush=True)
