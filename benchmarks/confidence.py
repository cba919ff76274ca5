"""fmx's model confidence set beside arch's.

    python benchmarks/confidence.py rates [RUNS]   how often each keeps the best and drops the worse
    python benchmarks/confidence.py speed          time at 200 models; fmx's time and memory at 500

A simulated model's error is a shared random walk over the horizon plus a walk of its own, so the
losses of overlapping windows are correlated as in a backtest. Five models are equally good. A sixth
has twice their error, and a seventh 1.25 times.
"""

import sys
import time
import tracemalloc
import warnings

import numpy as np
from arch.bootstrap import MCS
from numpy.lib.stride_tricks import sliding_window_view

from fmx.measures import confidence

EQUALS = 5
ERROR_SIZES = (1.0,) * EQUALS + (2.0, 1.25)
CASES = (  # (origins, horizon)
    (10, 1), (20, 2), (30, 3), (50, 1), (60, 3), (100, 4), (100, 10), (200, 8), (300, 12),
    (1000, 1), (1000, 12), (1000, 48),
)  # fmt: skip


def simulate(rng: np.random.Generator, origins: int, horizon: int, sizes=ERROR_SIZES) -> np.ndarray:
    """Mean absolute error, (model, origin)."""
    length = origins + horizon - 1
    shocks = rng.normal(size=length) + 0.5 * rng.normal(size=(len(sizes), length))
    errors = sliding_window_view(shocks, horizon, axis=1).cumsum(axis=2)
    return np.abs(errors).mean(axis=2) * np.array(sizes)[:, None]


def fmx_set(losses: np.ndarray, horizon: int, seed: int) -> np.ndarray:
    count = confidence.batch_count(losses.shape[1], horizon)
    batches, flips = confidence.batch_losses(losses, count), confidence.sign_flips(count, seed)
    return confidence.confidence_p_values(batches, flips) >= confidence.LEVEL


def arch_set(losses: np.ndarray, horizon: int, seed: int) -> np.ndarray:
    """arch's defaults: the stationary bootstrap, with blocks of sqrt(origins)."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        mcs = MCS(losses.T, confidence.LEVEL, reps=confidence.DRAWS, method="R", seed=seed)
        mcs.compute()
    return np.isin(np.arange(len(losses)), mcs.included)


def rates(runs: int) -> None:
    print(f"{runs} runs a row, at the 90% level. Each cell is fmx / arch.\n")
    print("| origins | horizon | keeps all 5 best | drops 2x error | drops 1.25x error |")
    print("|---|---|---|---|---|")
    for origins, horizon in CASES:
        rng = np.random.default_rng([origins, horizon])
        samples = [simulate(rng, origins, horizon) for _ in range(runs)]
        shares = []
        for method in (fmx_set, arch_set):
            kept = np.array([method(losses, horizon, run) for run, losses in enumerate(samples)])
            shares.append([kept[:, :EQUALS].all(axis=1).mean(), *(~kept[:, EQUALS:]).mean(axis=0)])
        cells = " | ".join(f"{ours:.0%} / {theirs:.0%}" for ours, theirs in zip(*shares))
        print(f"| {origins} | {horizon} | {cells} |", flush=True)


def seconds(method, models: int) -> float:
    losses = simulate(np.random.default_rng(0), 1000, 12, np.linspace(1, 1.5, models))
    start = time.perf_counter()
    method(losses, 12, 0)
    return time.perf_counter() - start


def speed() -> None:
    ours, theirs = seconds(fmx_set, 200), seconds(arch_set, 200)
    print("1,000 origins and 1,000 draws")
    print(f"200 models: fmx {ours:.2f} s, arch {theirs:.1f} s, {theirs / ours:.0f} times as fast")
    large = seconds(fmx_set, 500)
    tracemalloc.start()
    seconds(fmx_set, 500)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    print(f"500 models: fmx {large:.2f} s, {peak:.0f} MB of arrays at most, with the simulation")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["rates", *runs]:
            rates(int(runs[0]) if runs else 400)
        case ["speed"]:
            speed()
        case _:
            sys.exit(__doc__)
