"""What `stretch` gains on the test origins of real backtests, beside its rivals.

    python benchmarks/real_pools.py FOLDER SET ...
    python benchmarks/stretching.py FOLDER [SET ...]

A fit is one model at one series and horizon. Each rival changes one thing and keeps the guards.
Hindsight is no method: its factor is chosen on the test itself, to show how much there was to gain.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import fmx
from fmx.measures import stretching

EPS = 0.05
KEYS = ["model", "series", "horizon"]
KNOTS = np.linspace(0.05, 0.95, 10)
SIZES = np.geomspace(0.02, 1.5, 25)
SPREADS = {"under 50%": 0.5, "50 to 90%": 0.9, "90% or more": np.inf}
GAIN, COST, METHOD = pl.col("realism_gain"), pl.col("mse_cost"), pl.col("method")


def mse(f, y):
    return ((f - y) ** 2).mean(-1)


def w1(f, y):
    return np.abs(np.sort(f) - np.sort(y)).mean(-1)


def toward_quantiles(f, away, y):
    """The move that maps the deviations from the centre onto those of the validation truths y."""
    n = y.shape[-1]
    knots = np.quantile(away[..., :n], KNOTS, axis=-1)
    gaps = np.quantile(y - (f - away)[..., :n], KNOTS, axis=-1) - knots
    direction = np.empty_like(f)
    for fit in np.ndindex(f.shape[:-1]):
        direction[fit] = np.interp(away[fit], knots[:, *fit], gaps[:, *fit])
    return direction


def hindsight(f, away, y):
    """The lowest W1 within the tolerance, among moves of up to 1.5 times the model's error."""
    unit = np.sqrt(mse(f, y) / np.maximum(mse(away, 0), 1e-20 * mse(f, 0)))[..., None] * away
    best, lowest, allowed = f, w1(f, y), (1 + EPS) * mse(f, y)
    for size in SIZES:
        new = f + size * unit
        distance = np.where(mse(new, y) <= allowed, w1(new, y), np.inf)
        best, lowest = (
            np.where((distance < lowest)[..., None], new, best),
            np.fmin(distance, lowest),
        )
    return best


def rivals(f, y, n: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each one's test forecasts. f is [model, series, horizon, origin], n of them validation."""
    seen = y[..., :n], np.full(y[..., :n].shape, n >= stretching.MIN_ORIGINS), EPS
    own = stretching.fit(f[..., :n], *seen)
    away, _ = stretching.deviations(f, own)
    directions = {
        "fixed centre": f - f[..., :n].mean(-1, keepdims=True),
        "quantile blend": toward_quantiles(f, away, y[..., :n]),
    }
    for method, direction in directions.items():
        other = stretching.with_factor(own, f[..., :n], direction[..., :n], *seen)
        yield method, stretching.widened(f, direction, other)[..., n:]
    if f.shape[1] > 1:
        for method, axis in (("shared by series", 1), ("shared by horizons", 2)):
            yield method, shared(f, away, y, own, n, axis)[..., n:]
    yield "hindsight", hindsight(f[..., n:], away[..., n:], y[..., n:])


def shared(f, away, y, own, n: int, axis: int):
    """One factor for all fronts along an axis, each centred and divided by its own error."""
    error = np.sqrt(mse(f[..., :n], y[..., :n]))[..., None] + 1e-12
    level = y[..., :n].mean(-1, keepdims=True)
    factors = []
    for model, size in enumerate(error):
        parts = (f[model] - level, away[model], y - level)
        pooled = [np.moveaxis((part / size)[..., :n], axis - 1, -1) for part in parts]
        forecasts, direction, truths = (part.reshape(len(part), -1) for part in pooled)
        seen = truths, np.ones(truths.shape, bool), EPS
        start = stretching.fit(forecasts[None], *seen)
        factors.append(
            stretching.with_factor(start, forecasts[None], direction[None], *seen).factor
        )
    return stretching.widened(
        f, away, replace(own, factor=np.expand_dims(np.vstack(factors), axis))
    )


def study(path: Path) -> pl.DataFrame:
    points = (
        pl.read_parquet(path)
        .filter(pl.col("model").is_not_null(), pl.col("quantile").is_null())
        .sort(*KEYS, "origin")
    )
    shape = (*(points[key].n_unique() for key in KEYS), -1)
    f, y = (
        points["forecast"].to_numpy().reshape(shape),
        points["truth"].to_numpy().reshape(shape)[0],
    )
    n = int((points["split"][: f.shape[-1]] == "validation").sum())
    error, spread = mse(f[..., :n], y[..., :n]), f[..., :n].std(-1) / (y[..., :n].std(-1) + 1e-300)
    fits = points.select(KEYS)[:: f.shape[-1]].with_columns(
        set=pl.lit(path.parent.name),
        archive=pl.lit(path.stem),
        accurate=(np.arange(len(f))[:, None, None] == error.argmin(0)).ravel(),
        spread=np.array(list(SPREADS))[np.searchsorted(list(SPREADS.values()), spread.ravel())],
    )
    archive = fmx.load(path)
    picks = fmx.frontier(archive, eps=EPS, pool="none").table("picks")
    tables = {
        "stretch": fmx.stretch(archive, eps=EPS).table("fronts"),
        "another model": picks.with_columns(
            model="accurate", realism_gain="test_realism_gain", mse_cost="test_mse_cost"
        ),
    }
    for method, new in rivals(f, y, n):
        before, after = (
            np.stack([w1(g, y[..., n:]), mse(g, y[..., n:])]) for g in (f[..., n:], new)
        )
        with np.errstate(divide="ignore"):  # a perfect forecast, spoilt: infinitely worse
            gain, cost = np.divide(after, before, out=np.ones_like(after), where=after != before)
        tables[method] = fits.with_columns(realism_gain=1 - gain.ravel(), mse_cost=cost.ravel() - 1)
    return pl.concat(
        fits.join(table.select(*KEYS, GAIN, COST, method=pl.lit(method)), on=KEYS)
        for method, table in tables.items()
    )


def show(title: str, fits: pl.DataFrame, *by: str) -> None:
    figures = {
        "accurate model's median gain": GAIN.filter("accurate").median(),
        "its median cost": COST.filter("accurate").median(),
        "median gain": GAIN.median(),
        "median cost": COST.median(),
        "gain over 5%": (GAIN > 0.05).mean(),
        "W1 worse by over 5%": (GAIN < -0.05).mean(),
        "cost over 8%": (COST > 0.08).mean(),
    }
    table = fits.group_by(by, maintain_order=True).agg(fits=pl.len(), **figures)
    print(f"\n{title}\n\n| {' | '.join(table.columns)} |")
    print("|" + "---|" * len(by) + "--:|" * (1 + len(figures)))
    for row in table.iter_rows():
        cells = (f"{value:.1%}" if isinstance(value, float) else str(value) for value in row)
        print(f"| {' | '.join(cells)} |")


def main(folder: Path, sets: list[str]) -> None:
    paths = (path for name in sets or ["*"] for path in sorted(folder.glob(f"{name}/*.parquet")))
    fits = pl.concat(map(study, paths))
    ours = fits.filter(METHOD == "stretch")
    show("By method", fits, "set", "method")
    show("The most accurate model on validation", ours.filter("accurate"), "set")
    show("Only the fits that changed", ours.filter((GAIN != 0) | (COST != 0)), "set")
    show("By the model's share of the truths' spread", ours.sort("set", "spread"), "set", "spread")
    show("By archive", ours, "set", "archive")
    contrast = fits.filter(METHOD.is_in(["stretch", "quantile blend"]))
    show("By model", contrast.sort("set", "method", "model"), "set", "method", "model")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
