"""What `stretch` gains on the test origins of real backtests, beside its rivals.

    python benchmarks/real_pools.py FOLDER SET ...
    python benchmarks/stretching.py FOLDER [SET ...]

A fit is one model at one series and horizon. The sets in SEEN shaped the method. The unseen sets,
reserve and long_reserve, were measured once with the method fixed.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import fmx
from fmx.measures import stretching

SEEN = {
    "short": ("development", "kept_aside", "fresh", "final"),
    "long": ("long_development", "long_fresh", "long_final"),
    "many": ("many_development", "many_fresh"),
}
GROUPS = {name: f"seen, {group}" for group, names in SEEN.items() for name in names}
EPS = 0.05
KEYS = ["model", "series", "horizon"]
KNOTS = np.linspace(0.05, 0.95, 10)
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


def revisions(f, origins):
    """Every series has the first one's gaps between origins, and horizons 1, 2, ..."""
    own = np.arange(f.shape[2])
    further = own + np.diff(origins, prepend=origins[0])[:, None]
    earlier = np.broadcast_to(np.where(further <= own[-1], further, own), f[0].mT.shape)
    return stretching.revisions(f.mT, f[..., 0], earlier, earlier - own).mT


def rivals(f, y, origins, n: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each one's test forecasts. f is [model, series, horizon, origin], n of them validation."""
    seen = y[..., :n], np.full(y[..., :n].shape, True), EPS
    revised = revisions(f, origins)
    own = stretching.fit(f[..., :n], revised[..., :n], *seen)
    away, drift, _ = stretching.signals(f, revised, own)
    yield "its widening alone", stretching.stretched(f, away, 0 * drift, own)[..., n:]
    yield "its pull alone", stretching.stretched(f, 0 * away, drift, own)[..., n:]

    unit = np.sqrt(EPS * mse(f[..., :n], y[..., :n]))
    trust = np.full_like(unit, n / (n + stretching.HALF_TRUST))
    direction = toward_quantiles(f, away, y[..., :n])
    blend = stretching.capped(direction, trust, stretching.MAX_WIDENING * unit)
    pull = stretching.capped(drift, stretching.PULL * trust, stretching.MAX_PULL * unit)
    shares = stretching.affordable(f[..., :n], blend[..., :n], pull[..., :n], own.floor, *seen)
    change = shares[0][..., None] * blend + shares[1][..., None] * pull
    yield "quantile blend", stretching.move(f, change, own.floor[..., None])[..., n:]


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
        group=pl.lit(GROUPS.get(path.parent.name, path.parent.name)),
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
    for method, new in rivals(f, y, points["origin"][: f.shape[-1]].to_numpy(), n):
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
    accurate, ours = fits.filter("accurate"), METHOD == "stretch"
    print("The accurate model, which has the lowest validation MSE on its front, unless said.")
    show("By method", accurate, "group", "method")
    show("By set", accurate.filter(ours), "set")
    by_spread = accurate.filter(ours).sort("group", "spread")
    show("By its share of the truths' spread on validation", by_spread, "group", "spread")
    show("By archive", accurate.filter(ours), "set", "archive")
    show("Every model", fits.filter(ours), "group")
    show("Every model, by model", fits.filter(ours).sort("group", "model"), "group", "model")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
