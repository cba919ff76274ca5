"""Fit a pool of small forecasters to one series and backtest them into fmx's long layout.

The sample, the benchmarks and the examples share this module. It needs scikit-learn.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor

LEVELS = (0.1, 0.5, 0.9)
CALIBRATION_SHARE = 0.3

# (series, origins) -> forecasts (origin, horizon). A row reads the series up to its origin only.
Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Forecaster:
    name: str
    family: str
    strategy: str
    fit: Callable[[np.ndarray, int], Predictor]  # (training values, horizon)
    seed: int | None = None


def fit_regressor(
    estimator: BaseEstimator,
    lags: int,
    strategy: str,
    train: np.ndarray,
    horizon: int,
    trending: bool = True,
) -> Predictor:
    """Regress on the last `lags` values, less their mean so that a trend stays in range.

    A direct model learns all horizons at once; a recursive one feeds its own output back. Where the
    series is not `trending`, the training mean is taken off instead, so forecasts can return to it.
    """

    def level_of(windows: np.ndarray) -> np.ndarray:
        return windows.mean(axis=1, keepdims=True) if trending else train.mean()

    outputs = horizon if strategy == "direct" else 1
    rows = sliding_window_view(train, lags + outputs)
    rows = rows - level_of(rows[:, :lags])
    spread = rows.std()
    inputs, targets = rows[:, :lags] / spread, rows[:, lags:].squeeze() / spread
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the iteration cap is the regulariser
        model = clone(estimator).fit(inputs, targets)

    def predict(values: np.ndarray, origins: np.ndarray) -> np.ndarray:
        path = sliding_window_view(values, lags)[origins - lags + 1]
        while path.shape[1] < lags + horizon:
            recent = path[:, -lags:]
            level = level_of(recent)
            ahead = model.predict((recent - level) / spread).reshape(len(origins), -1)
            path = np.hstack([path, level + spread * ahead])
        return path[:, lags:]

    return predict


def fit_sampled(
    model: Forecaster, lags: int, seed: int, train: np.ndarray, horizon: int
) -> Predictor:
    """One sampled path: feed back each one-step forecast plus a drawn out-of-sample error.

    `model` must read no more than the last `lags` values.
    """
    errors = held_out_errors(model, train, 1).ravel()
    step = model.fit(train, 1)

    def predict(values: np.ndarray, origins: np.ndarray) -> np.ndarray:
        path = sliding_window_view(values, lags)[origins - lags + 1]
        ends = np.arange(lags - 1, path.size, lags)  # the windows, laid end to end as one series
        for shocks in np.random.default_rng(seed).choice(errors, (horizon, len(origins), 1)):
            path = np.hstack([path, step(path[:, -lags:].ravel(), ends) + shocks])
        return path[:, lags:]

    return predict


def fit_naive(season: int, train: np.ndarray, horizon: int) -> Predictor:
    """Repeat the last season."""
    offsets = np.arange(horizon) % season - season + 1
    return lambda values, origins: values[origins[:, None] + offsets]


def fit_smoothing(season: int, damping: float, train: np.ndarray, horizon: int) -> Predictor:
    """Additive exponential smoothing, with the weights of least one-step error on a grid."""
    trend_weights = (0.01, 0.05, 0.2) if damping else (0.0,)
    season_weights = (0.05, 0.15, 0.4) if season > 1 else (0.0,)
    grid = np.array(list(product(np.linspace(0.05, 1, 12), trend_weights, season_weights))).T

    def states(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        alpha, beta, gamma = weights
        level, trend, cycle, error = np.zeros((4, len(values), weights.shape[1]))
        level[:season] = values[:season].mean()
        cycle[:season] = values[:season, None] - level[:season]
        for t in range(season, len(values)):
            expected = level[t - 1] + damping * trend[t - 1]
            error[t] = values[t] - expected - cycle[t - season]
            level[t] = expected + alpha * error[t]
            trend[t] = damping * trend[t - 1] + alpha * beta * error[t]
            cycle[t] = cycle[t - season] + (1 - alpha) * gamma * error[t]
        return level, trend, cycle, error

    best = grid[:, [np.square(states(train, grid)[3]).sum(axis=0).argmin()]]
    growth = np.cumsum(damping ** np.arange(1, horizon + 1))
    last_cycle = fit_naive(season, train, horizon)

    def predict(values: np.ndarray, origins: np.ndarray) -> np.ndarray:
        level, trend, cycle, _ = states(values, best)
        return level[origins] + trend[origins] * growth + last_cycle(cycle[:, 0], origins)

    return predict


def make_pool(
    lags: Sequence[int], season: int = 1, seeds: Sequence[int] = (0,)
) -> list[Forecaster]:
    """Naive and smoothing models, and four regressors for each window length and strategy."""
    pool = [
        Forecaster("naive", "naive", "recursive", partial(fit_naive, 1)),
        Forecaster("ets-simple", "ets", "recursive", partial(fit_smoothing, 1, 0.0)),
        Forecaster("ets-damped", "ets", "recursive", partial(fit_smoothing, season, 0.9)),
    ]
    if season > 1:
        pool.append(Forecaster("naive-seasonal", "naive", "recursive", partial(fit_naive, season)))
    regressors: list[tuple[str, int | None, BaseEstimator]] = [
        ("ridge", None, Ridge(alpha=1.0)),
        ("knn", None, KNeighborsRegressor(n_neighbors=8)),
    ]
    for seed in seeds:
        trees = ExtraTreesRegressor(20, min_samples_leaf=3, max_features=0.5, random_state=seed)
        network = MLPRegressor(
            hidden_layer_sizes=(24,), solver="lbfgs", alpha=1.0, max_iter=60, random_state=seed
        )
        regressors += [("trees", seed, trees), ("mlp", seed, network)]
    for (family, seed, estimator), width, strategy in product(
        regressors, lags, ("direct", "recursive")
    ):
        name = f"{family}{width}-{strategy[:3]}" + ("" if seed is None else f"-s{seed}")
        fit = partial(fit_regressor, estimator, width, strategy)
        pool.append(Forecaster(name, family, strategy, fit, seed))
    return pool


def held_out_errors(model: Forecaster, history: np.ndarray, horizon: int) -> np.ndarray:
    """The errors (origin, horizon) on the end of the history, fitted on its start."""
    cut = len(history) - max(int(CALIBRATION_SHARE * len(history)), horizon + 4)
    origins = np.arange(cut - 1, len(history) - horizon)
    truths = sliding_window_view(history, horizon)[origins + 1]
    return truths - model.fit(history[:cut], horizon)(history, origins)


def backtest(
    series: str,
    values: np.ndarray,
    pool: Sequence[Forecaster],
    horizon: int,
    n_origins: int,
    n_test: int | None = None,
    levels: Sequence[float] = LEVELS,
    stride: int = 1,
) -> pl.DataFrame:
    """Forecast from the last `n_origins` origins, with models fitted once, before the first.

    Times are positions in `values`. The last `n_test` origins, by default half, are the test. The
    others are validation, less those whose targets pass the first test origin. A quantile is the
    point forecast plus that quantile of the model's held-out errors.
    """
    origins = len(values) - horizon - 1 - stride * np.arange(n_origins)[::-1]
    history, first_test = values[: origins[0]], origins[-n_test if n_test else n_origins // 2]
    origins = origins[(origins + horizon <= first_test) | (origins >= first_test)]
    origin, step = np.repeat(origins, horizon), np.tile(np.arange(1, horizon + 1), len(origins))
    cells = pl.DataFrame(
        {
            "origin": origin,
            "horizon": step,
            "time": origin + step,
            "truth": values[origin + step],
            "split": np.where(origin >= first_test, "test", "validation"),
        }
    )
    blocks = []
    for model in pool:
        point = model.fit(history, horizon)(values, origins)
        offsets = [0.0]
        if levels:
            offsets += list(np.quantile(held_out_errors(model, history, horizon), levels, axis=0))
        blocks += [
            cells.with_columns(
                model=pl.lit(model.name),
                quantile=pl.lit(level, pl.Float64),
                forecast=(point + offset).ravel(),
                strategy=pl.lit(model.strategy),
                family=pl.lit(model.family),
                seed=pl.lit(model.seed, pl.Int64),
            )
            for level, offset in zip((None, *levels), offsets)
        ]
    past = values[: origins[0] + 1]
    blocks.append(pl.DataFrame({"time": np.arange(len(past)), "truth": past}))
    leading = ("model", "origin", "horizon", "time", "quantile", "forecast", "truth")
    return pl.concat(blocks, how="diagonal").select(
        pl.lit(series).alias("series"), *leading, pl.exclude(leading)
    )
