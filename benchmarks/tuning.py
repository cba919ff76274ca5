"""What `ensemble --tune` gains on origins that it has not seen, beside alpha = 0.9.

    python benchmarks/real_pools.py FOLDER
    python benchmarks/tuning.py FOLDER

A fit is one model on one series. It is tuned on the validation origins and measured on the test
origins, once with its quantiles and once with its point forecasts alone.
"""

import sys
from pathlib import Path

import polars as pl

import fmx

RECIPES = {"alpha 0.9": {"alpha": 0.9}, "tuned": {"tune": True}}
KINDS = {"quantiles": None, "points": "quantile IS NULL"}


def measure(folder: Path) -> pl.DataFrame:
    tables = []
    for path in sorted(folder.glob("*/*.parquet")):
        for kind, where in KINDS.items():
            archive = fmx.load(path, where=where)
            for recipe, options in RECIPES.items():
                labels = {"half": path.parent.name, "series": path.stem, "kind": kind}
                tables.append(
                    fmx.ensemble(archive, **options)
                    .table("effect")
                    # A model that never revises has no sEV to cut, and counts as no gain.
                    .select("model", pl.col("sev_cut").fill_null(0), "scrps_cost")
                    .with_columns(
                        **{k: pl.lit(v) for k, v in labels.items()}, recipe=pl.lit(recipe)
                    )
                )
    return pl.concat(tables)


def summarise(fits: pl.DataFrame, *keys: str) -> pl.DataFrame:
    cut, cost = 100 * pl.col("sev_cut"), 100 * pl.col("scrps_cost")
    return fits.group_by(keys, maintain_order=True).agg(
        pl.len().alias("fits"),
        cut.median().alias("median cut %"),
        cost.median().alias("median cost %"),
        cost.quantile(0.9, "linear").alias("90th pct cost %"),
        cost.max().alias("worst cost %"),
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    fits = measure(Path(sys.argv[1]))
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=140, float_precision=2):
        print(summarise(fits, "half", "kind", "recipe"))
        print(summarise(fits, "kind", "recipe"))
        print(summarise(fits.filter(recipe="tuned"), "half", "series", "kind"))
