"""Remake forecasts.parquet: a seeded backtest of small models on Seattle's daily weather."""

import sys
from pathlib import Path

import polars as pl
from vega_datasets import local_data

FOLDER = Path(__file__).resolve().parent
sys.path.insert(0, str(FOLDER.parent / "examples"))
from forecasters import backtest, make_pool  # noqa: E402

SERIES = {"high_temp": "temp_max", "low_temp": "temp_min", "wind_speed": "wind"}
HORIZON = 14
VALIDATION, TEST = 140, 100  # a confidence set needs 10 horizons' worth of validation origins
ORIGINS = VALIDATION + HORIZON - 1 + TEST


def main() -> None:
    weather = local_data.seattle_weather()
    first_day = pl.lit(weather["date"][0].date())
    pool = make_pool(lags=(7, 28), seeds=(0, 1, 2))
    archive = pl.concat(
        backtest(name, weather[column].to_numpy(), pool, HORIZON, ORIGINS, TEST)
        for name, column in SERIES.items()
    ).with_columns(
        *((first_day + pl.duration(days=name)).alias(name) for name in ("origin", "time")),
        pl.col("forecast").round(2),
    )
    archive.write_parquet(FOLDER / "forecasts.parquet", compression_level=19)


if __name__ == "__main__":
    main()
