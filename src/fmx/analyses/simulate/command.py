"""`simulate`: an archive whose best possible forecasts, and whose uncertainty gap, are known."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache

import numpy as np
import polars as pl

from fmx.archive.archive import load
from fmx.archive.export import export
from fmx.arrays import Floats, Ints
from fmx.errors import InputError
from fmx.measures import mackey_glass
from fmx.measures.realism import uncertainty_gap
from fmx.options import whole_number
from fmx.result import Result
from fmx.wording import count

HISTORY = 200
MAX_VALUES = 50_000_000
PATH_SHARES = {
    "oracle-mean": 0,
    "blend25": 0.25,
    "blend50": 0.5,
    "blend75": 0.75,
    "oracle-sample": 1,
}


@dataclass(frozen=True)
class _Plan:
    length: int
    horizon: int
    stride: int
    rollouts: int
    samples: int
    seed: int

    @property
    def origins(self) -> Ints:
        return np.arange(HISTORY - 1, self.length - self.horizon, self.stride)


@dataclass
class _Run:
    sigma: float
    observed: Floats
    means: Floats
    """(origin, horizon)."""
    paths: Floats
    """(path, origin, horizon): the oracle's sample, then any that are written as samples."""
    gap: Floats

    @property
    def name(self) -> str:
        return f"sigma={self.sigma}"


def simulate(
    *,
    sigma: float | str | Sequence[float] = (0.01, 0.02, 0.05),
    length: int = 6000,
    horizon: int = 200,
    stride: int = 37,  # Far from the system's period of about 50, so origins meet every phase.
    rollouts: int = 1000,
    samples: int = 0,
    seed: int = 0,
) -> Result:
    """Forecast the stochastic Mackey-Glass system by oracle, with a series for each `sigma`.

    `.forecasts()` gives the archive. Table: `gap`.
    """
    sigmas = _noise_levels(sigma)
    horizon, stride = whole_number("horizon", horizon, 1), whole_number("stride", stride, 1)
    plan = _Plan(
        whole_number("length", length, HISTORY + horizon + stride),
        horizon,
        stride,
        whole_number("rollouts", rollouts, 2),
        whole_number("samples", samples, 0),
        whole_number("seed", seed, 0),
    )
    origins = len(range(HISTORY - 1, plan.length - horizon, stride))
    cells = len(sigmas) * origins * horizon
    forecasts = cells * (len(PATH_SHARES) + plan.samples)
    if max(forecasts, plan.length, plan.rollouts * (horizon + mackey_glass.DELAY)) > MAX_VALUES:
        raise InputError(
            f"That simulation would hold over {MAX_VALUES:,} values. Raise --stride, or lower"
            " --length, --horizon, --rollouts or --samples."
        )
    runs = cache(lambda: [_run(plan, level) for level in sigmas])
    settings = {"sigma": sigmas} | asdict(plan)
    counts = {"models": len(PATH_SHARES), "series": len(sigmas), "origins": origins}
    return Result(
        "simulate",
        {"gap": lambda: pl.concat(map(_gap_rows, runs()))},
        settings=settings,
        counts=counts | {"horizons": horizon, "cells": cells, "forecasts": forecasts},
        fingerprint=lambda: hashlib.sha256(repr(settings).encode()).hexdigest()[:16],
        notes=[],
        assumed=[
            f"Mackey-Glass: {len(PATH_SHARES)} models x {len(sigmas)} series x {origins:,} origins"
            f" x {count(horizon, 'horizon')}, {plan.rollouts:,} rollouts"
        ],
        facts=lambda: {"models": list(PATH_SHARES)},
        forecasts=lambda layout: export(load([_archive(plan, run) for run in runs()]), layout),
    )


def _noise_levels(sigma: float | str | Sequence[float]) -> list[float]:
    try:
        given = sigma.split(",") if isinstance(sigma, str) else np.ravel(sigma)
        levels = sorted({float(level) + 0.0 for level in given})
    except ValueError:
        levels = [math.nan]
    if not levels or not all(0 <= level <= 1 for level in levels):
        raise InputError(f"--sigma is {sigma}. Give numbers from 0 to 1, such as 0.01,0.1.")
    return levels


def _run(plan: _Plan, sigma: float) -> _Run:
    # A stream for each purpose, so that one option does not change what another draws.
    streams = np.random.default_rng([plan.seed, *sigma.as_integer_ratio()]).spawn(4)
    observed = mackey_glass.observe(sigma, plan.length, streams[0])
    means, variances = np.empty((2, len(plan.origins), plan.horizon))
    paths = np.empty((1 + plan.samples, *means.shape))
    for row, origin in enumerate(plan.origins):
        widths = zip(streams[1:], (plan.rollouts, 1, plan.samples))
        shocks = np.hstack([rng.normal(0, sigma, (plan.horizon, width)) for rng, width in widths])
        futures = mackey_glass.futures(observed[: origin + 1], shocks)
        rollouts = futures[:, : plan.rollouts]
        means[row], variances[row] = rollouts.mean(1), rollouts.var(1, ddof=1)
        paths[:, row] = futures[:, plan.rollouts :].T
    draws = np.full(means.T.shape, plan.rollouts)
    return _Run(
        sigma, observed, means, paths, uncertainty_gap(means.T, variances.T, draws, draws > 0)
    )


def _gap_rows(run: _Run) -> pl.DataFrame:
    horizons = np.arange(1, len(run.gap) + 1)
    return pl.DataFrame(
        {"series": run.name, "sigma": run.sigma, "horizon": horizons, "gap": run.gap}
    )


def _archive(plan: _Plan, run: _Run) -> pl.DataFrame:
    origin, step = np.repeat(plan.origins, plan.horizon), np.arange(1, plan.horizon + 1)
    horizon = np.tile(step, len(plan.origins))
    cells = pl.DataFrame({"origin": origin, "horizon": horizon, "time": origin + horizon})
    frames = [
        cells.with_columns(
            model=pl.lit(name), forecast=((1 - share) * run.means + share * run.paths[0]).ravel()
        )
        for name, share in PATH_SHARES.items()
    ]
    frames += [
        cells.with_columns(model=pl.lit("oracle-mean"), forecast=path.ravel(), sample=number)
        for number, path in enumerate(run.paths[1:])
    ]
    frames.append(pl.DataFrame({"time": np.arange(plan.length), "truth": run.observed}))
    return pl.concat(frames, how="diagonal").with_columns(series=pl.lit(run.name))
