"""What `stretch` gains on the test origins of real backtests, beside its rivals.

    python benchmarks/real_pools.py FOLDER
    python benchmarks/stretching.py FOLDER

A fit is one model at one series and horizon. The rivals are choosing another model, the plain
stretch, and a blend toward the truths' quantiles. Hindsight is no method: it is the plain form
with its factor chosen on the test itself, to show how much there was to gain.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import fmx

EPS = 0.05
NARROW = 0.9
MIN_ORIGINS = 20
KEYS = ["series", "horizon", "model"]
KNOTS = np.linspace(0.05, 0.95, 10)
SIZES = np.r_[0, np.geomspace(0.01, 1.5, 60)]
GAIN, COST = pl.col("realism_gain"), pl.col("mse_cost")


def mse(f, y):
    return ((f - y) ** 2).mean(-1)


def w1(f, y):
    return np.abs(np.sort(f) - np.sort(y)).mean(-1)


def moves(direction, f, y):
    """Multiples of a direction, from none of it to 1.5 times the model's error."""
    size = np.sqrt(np.mean(direction[: len(y)] ** 2))
    return SIZES[:, None] * np.sqrt(mse(f[: len(y)], y)) / (size or 1) * direction


def quantile_blend(f, y):
    """Map the deviations from the running mean toward the truths', under the same guard.

    f holds the validation forecasts and then the test's; y has the validation truths only.
    """
    n = len(y)
    away = f - pl.Series(f).ewm_mean(alpha=1 / max(n / 2, 10)).to_numpy()
    knots = np.quantile(away[:n], KNOTS)
    direction = np.interp(away, knots, np.quantile(y - (f - away)[:n], KNOTS) - knots)
    options = f + moves(direction, f, y)
    blocks = np.array_split(np.arange(n), 4)
    added = np.array([mse(options[:, b], y[b]) - mse(f[b], y[b]) for b in blocks])
    affordable = added.mean(0) + added.std(0, ddof=1) / 2 <= EPS * mse(f[:n], y)
    return options[np.where(affordable, w1(options[:, :n], y), np.inf).argmin(), n:]


def hindsight(f, y, centre):
    options = f + moves(f - centre, f, y)
    return options[
        np.where(mse(options, y) <= (1 + EPS) * mse(f, y), w1(options, y), np.inf).argmin()
    ]


def rivals(path: Path) -> pl.DataFrame:
    points = pl.read_parquet(path).filter(
        pl.col("model").is_not_null(), pl.col("quantile").is_null()
    )
    rows = []
    for key, front in points.sort("origin").group_by(KEYS):
        f, y = front["forecast"].to_numpy(), front["truth"].to_numpy()
        n = (front["split"] == "validation").sum()
        narrow = bool(f[:n].std() < NARROW * y[:n].std())
        for method, new in (
            ("quantile blend", quantile_blend(f, y[:n]) if n >= MIN_ORIGINS else f[n:]),
            ("hindsight", hindsight(f[n:], y[n:], f[:n].mean())),
        ):
            gain, cost = (
                1 - w1(new, y[n:]) / w1(f[n:], y[n:]),
                mse(new, y[n:]) / mse(f[n:], y[n:]) - 1,
            )
            rows.append((*key, method, gain, cost, narrow))
    return pl.DataFrame(rows, [*KEYS, "method", "realism_gain", "mse_cost", "narrow"], orient="row")


def stretched(archive: fmx.Archive, fits: pl.DataFrame, plain: bool) -> pl.DataFrame:
    """An archive that is too short to fit on counts as no gain at no cost."""
    try:
        return fmx.stretch(archive, eps=EPS, plain=plain).table("fronts")
    except fmx.InputError as refusal:
        print(f"{archive.series[0]}: {refusal}", file=sys.stderr)
        return fits.select(KEYS).unique().with_columns(realism_gain=0.0, mse_cost=0.0)


def study(path: Path) -> pl.DataFrame:
    archive, others = fmx.load(path), rivals(path)
    picks = fmx.frontier(archive, eps=EPS, pool="none").table("picks").rename({"accurate": "model"})
    tables = {
        "stretch": stretched(archive, others, plain=False),
        "stretch --plain": stretched(archive, others, plain=True),
        "another model": picks.with_columns(
            realism_gain="test_realism_gain", mse_cost="test_mse_cost"
        ),
    }
    fits = [table.select(*KEYS, GAIN, COST, method=pl.lit(name)) for name, table in tables.items()]
    return (
        pl.concat([*fits, others.drop("narrow")], how="diagonal")
        .join(others.select(*KEYS, "narrow").unique(), on=KEYS, maintain_order="left")
        .join(picks.select(*KEYS, accurate=True), on=KEYS, how="left", maintain_order="left")
        .with_columns(half=pl.lit(path.parent.name))
    )


def show(title: str, fits: pl.DataFrame, *by: str) -> None:
    figures = {
        "median gain": GAIN.median(),
        "mean gain": GAIN.mean(),
        "median cost": COST.median(),
        "cost over 8%": (COST > 0.08).mean(),
        "W1 worse by over 5%": (GAIN < -0.05).mean(),
    }
    table = fits.group_by(by, maintain_order=True).agg(fits=pl.len(), **figures)
    print(f"\n{title}\n\n| {' | '.join(table.columns)} |")
    print("|" + "---|" * len(by) + "--:|" * (1 + len(figures)))
    for row in table.iter_rows():
        cells = (f"{value:.1%}" if isinstance(value, float) else str(value) for value in row)
        print(f"| {' | '.join(cells)} |")


def main(folder: Path) -> None:
    fits = pl.concat(map(study, sorted(folder.glob("*/*.parquet"))))
    ours = fits.filter(method="stretch")
    fits = pl.concat([fits, fits.with_columns(half=pl.lit("both"))])
    show(
        "Each front's most accurate model on validation", fits.filter("accurate"), "half", "method"
    )
    show("Every model", fits.filter(pl.col("method") != "another model"), "half", "method")
    show("Most accurate, by whether it was too narrow", ours.filter("accurate"), "half", "narrow")
    show("Most accurate, by series", ours.filter("accurate"), "half", "series")
    show("Every model, by series", ours, "half", "series")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
