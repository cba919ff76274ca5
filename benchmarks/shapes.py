"""Synthetic archives of many shapes: shapes.py NAME FOLDER.

Each folder holds `forecasts.parquet` and `history.parquet` as `notebook.py` needs them: complete
and sorted. Where the shape is about how files are stored, fmx reads that other form instead, so
the notebook has the easier job.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import make_archive
import numpy as np
import polars as pl

SAMPLE = Path(__file__).parent.parent / "sample_data" / "forecasts.parquet"


@dataclass(frozen=True)
class Shape:
    about: str
    size: tuple[int, int, int, int, int] | None = None
    """Series, origins, horizons, near-ties and models."""
    stored: str = "forecasts.parquet"
    options: tuple[tuple[str, object], ...] = ()


MEDIUM = (600, 120, 12, 24, 30)
SHAPES = {
    "deep": Shape("200 members x 1,000 origins x 48 horizons"),
    "wide": Shape("8 members x 10,000 series x 24 origins x 14 horizons"),
    "sample": Shape("the sample archive"),
    "crowd": Shape("436 members x 1,000 origins x 4 horizons", (1, 1000, 4, 436, 450)),
    "far": Shape("153 members x 400 origins x 144 horizons", (1, 400, 144, 153, 160)),
    "retail": Shape("3 members x 100,000 series x 10 origins x 8 horizons", (100_000, 10, 8, 3, 4)),
    "retail-each": Shape(
        "retail, --per-series", (100_000, 10, 8, 3, 4), options=(("per_series", True),)
    ),
    "quantiles": Shape(
        "23 quantiles, 24 members x 20 series", (20, *MEDIUM[1:]), "quantiles.parquet"
    ),
    "shuffled": Shape("24 members x 600 series, rows shuffled", MEDIUM, "shuffled.parquet"),
    "ragged": Shape("the same, series of unequal length with gaps", MEDIUM, "ragged.parquet"),
    "files": Shape("the same, a file per model", MEDIUM, "models"),
    "csv": Shape("the same, as one CSV file", MEDIUM, "forecasts.csv"),
}


def write(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if name in ("deep", "wide"):
        return make_archive.write(name, folder, 1, 0)
    if name == "sample":
        return pl.read_parquet(SAMPLE).write_parquet(folder / "forecasts.parquet")
    shape = SHAPES[name]
    rng = np.random.default_rng(1)
    archive, history = long_archive(rng, *shape.size)
    archive.write_parquet(folder / "forecasts.parquet")
    history.write_parquet(folder / "history.parquet")
    stored = folder / shape.stored
    if name == "quantiles":
        levels = pl.DataFrame({"quantile": [0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99]})
        spread = pl.col("forecast") * (1 + 0.2 * (pl.col("quantile") - 0.5))
        archive.join(levels, how="cross").with_columns(spread).write_parquet(stored)
    elif name == "shuffled":
        archive.sample(fraction=1, shuffle=True, seed=0).write_parquet(stored)
    elif name == "ragged":
        start = pl.col("series").str.slice(1).cast(pl.Int64) * 37 % 100
        late = pl.col("origin").rank("dense") > start
        archive.filter(late, pl.Series(rng.random(archive.height) > 0.0005)).write_parquet(stored)
    elif name == "files":
        stored.mkdir(exist_ok=True)
        for (model,), rows in archive.group_by("model"):
            rows.drop("model").write_parquet(stored / f"{model}.parquet")
    elif name == "csv":
        archive.write_csv(stored)


def long_archive(rng, series, origins, horizons, ties, models):
    observed, truth, forecasts = make_archive.simulate(rng, series, origins, horizons, ties, models)
    names = pl.Series([f"s{index:06}" for index in range(series)])
    days = np.datetime64("2020-01-01") + np.arange(observed.shape[1])
    s, t, h = np.indices(truth.shape).reshape(3, -1)
    origin = make_archive.HISTORY - 1 + t
    keys = pl.DataFrame(
        {
            "series": names.gather(s),
            "time": days[origin + h + 1],
            "origin": days[origin],
            "truth": truth.ravel(),
            "horizon": h + 1,
        }
    )
    archive = pl.concat(
        keys.with_columns(model=pl.lit(m), forecast=f.ravel()) for m, f in forecasts
    )
    recent = slice(make_archive.HISTORY - 60, None)
    s, t = np.indices(observed[:, recent].shape).reshape(2, -1)
    history = {
        "series": names.gather(s),
        "time": days[recent][t],
        "truth": observed[:, recent].ravel(),
    }
    return archive, pl.DataFrame(history)


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
