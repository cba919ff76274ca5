"""Forecast 200 steps ahead in nine ways, and measure how much realism 5% of MSE buys."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from forecasters import Forecaster, backtest, fit_regressor, fit_sampled
from harness import parser, real_series, save, show
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import fmx

LAGS = 20
HORIZON = 200
SIGMAS = (0.01, 0.05, 0.1)
REAL = ("co2", "electricity")  # the others are too short for this horizon
TRENDING = ("co2",)
STRIDE = 7  # shares no factor with the cycles of 48, 52 and about 50 steps
BACKTEST_SHARE = 0.5
GROUPS = {
    "all": None,
    "Mackey-Glass": "series LIKE 'sigma%'",
    "real": "series NOT LIKE 'sigma%'",
}


def make_pool(trending: bool, iterations: int) -> list[Forecaster]:
    estimators = {
        "ridge": Ridge(alpha=1.0),
        "mlp": MLPRegressor(
            hidden_layer_sizes=(64,), solver="lbfgs", alpha=1.0, max_iter=iterations, random_state=0
        ),
        "tree": DecisionTreeRegressor(min_samples_leaf=10, random_state=0),
    }
    pool = []
    for seed, (family, estimator) in enumerate(estimators.items()):
        for strategy in ("direct", "recursive"):
            fit = partial(fit_regressor, estimator, LAGS, strategy, trending=trending)
            pool.append(Forecaster(f"{family}-{strategy}", family, strategy, fit))
        fit = partial(fit_sampled, pool[-1], LAGS, seed)
        pool.append(Forecaster(f"{family}-sampled", family, "sampled", fit))
    return pool


def mackey_glass() -> dict[str, np.ndarray]:
    """The observations of `fmx simulate`, without its oracle forecasts."""
    rows = fmx.simulate(sigma=SIGMAS, rollouts=2).forecasts()
    truths = rows.select("series", "time", "truth").drop_nulls().unique().sort("series", "time")
    groups = truths.collect().group_by("series", maintain_order=True)
    return {name: group["truth"].to_numpy() for (name,), group in groups}


def build(folder: Path, quick: bool) -> Path:
    series = mackey_glass() | {k: v for k, v in real_series().items() if k in REAL}
    horizon, iterations = (8, 10) if quick else (HORIZON, 150)
    frames = []
    for name, values in series.items():
        values = values[-700:] if quick else values
        pool = make_pool(name in TRENDING, iterations)
        origins = int(BACKTEST_SHARE * len(values) - horizon) // STRIDE
        frames.append(backtest(name, values, pool, horizon, origins, levels=(), stride=STRIDE))
    return save(frames, folder / "realism.parquet")


def analyse(path: Path) -> dict[str, pl.DataFrame]:
    results = {
        group: fmx.frontier(fmx.load(path, where=where), eps=0.05, tag="strategy")
        for group, where in GROUPS.items()
    }

    def stacked(table: str) -> pl.DataFrame:
        return pl.concat(
            result.table(table).select(pl.lit(group).alias("series"), pl.all())
            for group, result in results.items()
        )

    each = fmx.frontier(fmx.load(path), eps=0.05, tag="strategy", per_series=True)
    opportunity = pl.concat([stacked("opportunity"), each.table("opportunity")]).select(
        "series",
        "fronts",
        "success_rate",
        "differing",
        "median_gain",
        "median_cost",
        pl.col("^test_.*$"),
    )
    return {
        "Realism bought within 5% of the best MSE": opportunity,
        "Who holds the extremes": pl.concat([stacked("extremes"), each.table("extremes")]),
    }


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    with threadpool_limits(1):  # so that the fits do not depend on the number of cores
        path = build(options.output, options.quick)
    show(analyse(path))
