"""Time `fmx.load` on a hub of small CSV files, against a threaded `polars.read_csv` loop.

    python benchmarks/hub.py [--models 50] [--rounds 40] [--locations 10] [--repeats 5]

The loop only parses the files. `fmx.load` also reads the truth, checks every cell, works out the
calendar and arranges the forecasts as dense arrays. Both run in this process, imports excluded.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from fmx import load

LEVELS = [0.01, 0.025, *(round(0.05 * step, 2) for step in range(1, 20)), 0.975, 0.99]
HORIZONS = 4
FIRST_ROUND = date(2024, 1, 6)


def build_hub(hub: Path, models: int, rounds: int, locations: int) -> list[Path]:
    """A file for each model and weekly round, and the truth from a year before the first."""
    rng = np.random.default_rng(0)
    names = [f"{number:02}" for number in range(1, locations + 1)]
    weeks = [FIRST_ROUND + timedelta(weeks=week) for week in range(-52, rounds + HORIZONS)]
    truth = pl.DataFrame({"location": names}).join(pl.DataFrame({"date": weeks}), how="cross")
    (hub / "target-data").mkdir(parents=True)
    truth = truth.with_columns(observation=rng.poisson(500, truth.height))
    truth.write_csv(hub / "target-data" / "time-series.csv")

    tasks = pl.DataFrame({"location": names})
    for name, values in (("horizon", range(HORIZONS)), ("output_type_id", LEVELS)):
        tasks = tasks.join(pl.DataFrame({name: values}), how="cross")
    files = []
    for origin in weeks[52 : 52 + rounds]:
        rows = tasks.select(
            pl.lit(origin).alias("reference_date"),
            pl.lit("wk inc flu hosp").alias("target"),
            "horizon",
            (origin + pl.duration(weeks="horizon")).alias("target_end_date"),
            "location",
            pl.lit("quantile").alias("output_type"),
            "output_type_id",
        )
        for model in (f"team{number}-model" for number in range(models)):
            values = np.sort(rng.normal(500, 50, (tasks.height // len(LEVELS), len(LEVELS))))
            files.append(hub / "model-output" / model / f"{origin}-{model}.csv")
            files[-1].parent.mkdir(parents=True, exist_ok=True)
            rows.with_columns(value=values.ravel().round(3)).write_csv(files[-1])
    return files


def read_all(files: list[Path]) -> list[pl.DataFrame]:
    def read(file: Path) -> pl.DataFrame:
        return pl.read_csv(file, schema_overrides={"location": pl.String})

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(read, files))


def seconds(work: Callable[[], object]) -> tuple[float, float]:
    """Wall-clock and CPU time."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("models", 50), ("rounds", 40), ("locations", 10), ("repeats", 5)):
        parser.add_argument(f"--{name}", type=int, default=default)
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = build_hub(Path(folder), size.models, size.rounds, size.locations)
        rows = sum(frame.height for frame in read_all(files))
        assert load(folder).counts["forecasts"] == rows
        runs = [
            (seconds(lambda: read_all(files)), seconds(lambda: load(folder)))
            for _ in range(size.repeats)
        ]
    loop, ours = np.median(runs, axis=0)
    print(f"{len(files):,} files, {rows:,} rows; medians of {size.repeats} runs")
    for name, (wall, cpu) in (("polars.read_csv loop", loop), ("fmx.load", ours)):
        print(f"{name:<22}{wall:6.2f} s, {cpu:5.2f} s of CPU")
    print(f"{'ratio':<22}{ours[0] / loop[0]:6.2f}  , {ours[1] / loop[1]:5.2f} by CPU")


if __name__ == "__main__":
    main()
