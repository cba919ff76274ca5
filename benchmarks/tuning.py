"""What `ensemble --tune` gains on origins that it has not seen, beside alpha = 0.9.

    python benchmarks/tuning.py FOLDER

first builds those of its sets that FOLDER lacks. A fit is one model on one archive. It is tuned on
the validation origins and measured on the test origins, once with its quantiles and once with its
point forecasts alone. The seen sets shaped the estimator, and the unseen one did not.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import polars as pl
import real_pools

import fmx

SEEN = ("development", "kept_aside", "fresh", "final", "many_development", "many_fresh")
UNSEEN = ("reserve",)
SETS = SEEN + UNSEEN
RECIPES = {"alpha 0.9": {"alpha": 0.9}, "tuned": {"tune": True}}
KINDS = {"quantiles": None, "points": "quantile IS NULL"}


def build(folder: Path) -> None:
    """The sets of real_pools.py, all with quantiles, which some of them leave out."""
    backtest = real_pools.backtest
    with patch.object(real_pools, "backtest", lambda *given, levels=(): backtest(*given)):
        real_pools.main(folder, [name for name in SETS if not (folder / name).exists()])


def measure(folder: Path) -> pl.DataFrame:
    tables = []
    for path in (path for name in SETS for path in sorted(folder.glob(f"{name}/*.parquet"))):
        for kind, where in KINDS.items():
            archive = fmx.load(path, where=where)
            if kind == "quantiles" and not archive.counts["quantiles"]:
                sys.exit(f"{path} has no quantiles. Give a new folder.")
            for recipe, options in RECIPES.items():
                labels = {"set": path.parent.name, "series": path.stem, "kind": kind}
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
    build(Path(sys.argv[1]))
    fits = measure(Path(sys.argv[1]))
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=140, float_precision=2):
        print(summarise(fits, "set", "kind", "recipe"))
        print(
            summarise(fits.with_columns(seen=pl.col("set").is_in(SEEN)), "seen", "kind", "recipe")
        )
        print(summarise(fits.filter(recipe="tuned"), "set", "series", "kind"))
