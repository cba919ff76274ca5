"""Fit 120 small networks and linear models, and measure how the equally accurate ones disagree."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from forecasters import Forecaster, backtest, fit_regressor
from harness import parser, real_series, save, show
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

import fmx

HORIZON = 24
LAGS = (12, 24, 48, 72)
WIDTHS = (16, 32)
SEEDS = 12
PENALTIES = (0.1, 10, 100)
LONGEST = 2000  # the newest values of a series that are used
BACKTEST_SHARE = 0.4
SCALE_FREE = ("direction", "shape", "spectral", "timing")
SAMPLE = Path(__file__).resolve().parents[1] / "sample_data" / "forecasts.parquet"
CONTROL = "wind"  # has no cycle within the horizon, and stays out of the mean


def make_pool(windows: tuple[int, ...], seeds: int) -> list[Forecaster]:
    pool = []
    for lags, width, seed in product(windows, WIDTHS, range(seeds)):
        network = MLPRegressor(
            hidden_layer_sizes=(width,), solver="lbfgs", alpha=1.0, max_iter=80, random_state=seed
        )
        fit = partial(fit_regressor, network, lags, "direct")
        pool.append(Forecaster(f"mlp{lags}-w{width}-s{seed}", "mlp", "direct", fit, seed))
    for lags, penalty, strategy in product(windows, PENALTIES, ("direct", "recursive")):
        fit = partial(fit_regressor, Ridge(alpha=penalty), lags, strategy)
        pool.append(Forecaster(f"ridge{lags}-a{penalty}-{strategy[:3]}", "ridge", strategy, fit))
    return pool


def seattle_wind() -> np.ndarray:
    days = pl.read_parquet(SAMPLE).filter(series="wind_speed").drop_nulls("truth")
    return days.unique("time").sort("time")["truth"].cast(float).to_numpy()


def build(folder: Path, quick: bool) -> Path:
    pool = make_pool(LAGS[1:2], 3) if quick else make_pool(LAGS, SEEDS)
    frames = []
    for name, values in (real_series() | {CONTROL: seattle_wind()}).items():
        values = values[-(300 if quick else LONGEST) :]
        origins = int(BACKTEST_SHARE * len(values))
        frames.append(backtest(name, values, pool, HORIZON, origins, levels=()))
    return save(frames, folder / "multiplicity.parquet")


def measure(archive: fmx.Archive, eps: float) -> pl.DataFrame:
    """A row for each series, whose own set is selected on validation and measured on test."""
    members = (
        fmx.rashomon(archive, eps=eps, per_series=True)
        .table("models")
        .filter("member")
        .group_by("series")
        .agg(members=pl.len(), networks=pl.col("model").str.starts_with("mlp").sum())
    )
    result = fmx.multiplicity(archive, eps=eps, per_series=True, trajectory="forecast")
    statistics = result.table("statistics").filter(pl.col("distance").is_in(SCALE_FREE))
    decisions = result.table("decisions").filter(
        pl.col("measure").is_in(["peak_value", "peak_time", "contested"])
    )
    proxy = result.table("proxy").filter(pl.col("distance").is_in(["magnitude", *SCALE_FREE]))
    figures = [
        members.select("series", figure=pl.lit(name), value=pl.col(name).cast(float))
        for name in ("members", "networks")
    ]
    figures += [
        statistics.select("series", figure=pl.col("distance") + f" {name}", value=name)
        for name in ("range", "diameter")
    ]
    figures += [
        decisions.select("series", figure="measure", value="mean"),
        proxy.select("series", figure=pl.col("distance") + " spearman", value="spearman"),
    ]
    return pl.concat(figures).pivot("figure", index="series").sort("series")


def with_mean(by_series: pl.DataFrame) -> pl.DataFrame:
    """A row for each figure. A set of one has nothing to compare, so the mean leaves it out."""
    counted = by_series.filter(pl.col("members") > 1, pl.col("series") != CONTROL)
    mean = counted.mean().with_columns(series=pl.lit("mean"))
    return pl.concat([by_series, mean]).transpose(
        include_header=True, header_name="figure", column_names="series"
    )


def unrelated_forecasts(models: int = 20, origins: int = 400) -> pl.DataFrame:
    """A yardstick: what the scale-free distances are when each forecast is independent noise."""
    model, origin, step = np.indices((models, origins, HORIZON)).reshape(3, -1)
    noise = np.random.default_rng(0).standard_normal(len(model))
    rows = pl.DataFrame({"model": model, "origin": origin, "horizon": step + 1, "forecast": noise})
    result = fmx.multiplicity(rows, distance=SCALE_FREE, trajectory="forecast")
    return result.table("statistics").filter(level="temporal")["distance", "range", "diameter"]


def analyse(path: Path) -> dict[str, pl.DataFrame]:
    archive = fmx.load(path)
    return {
        "All models, eps 5%": with_mean(measure(archive, 0.05)),
        "All models, eps 20%": with_mean(measure(archive, 0.2)),
        "Networks only, eps 5%": with_mean(measure(fmx.load(path, models="mlp*"), 0.05)),
        "20 forecasts of independent noise": unrelated_forecasts(),
    }


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    with threadpool_limits(1):  # so that the fits do not depend on the number of cores
        path = build(options.output, options.quick)
    show(analyse(path))
