"""Run all five analyses on an archive far larger than the memory budget, and print peak memory.

    python benchmarks/scale.py ORDER FOLDER [--forecasts 1e9] [--growth]

`one-series` is 1,500 near-ties x 2,000 origins x 48 horizons. The others have 12 models (8 tied)
x 24 origins x 14 horizons and as many series as it takes: `by-series` and `shuffled` with a column
per model, `by-model` and `shuffled-long` with a row per forecast. A billion forecasts need up to
50 GB of free disk.

`--growth` times whole processes on that archive and on a tenth of it, in turn, three times each.
"""

import argparse
import resource
import shutil
import sys
import time
from pathlib import Path

import make_archive
import numpy as np
import polars as pl
from run import ANALYSES, peak_megabytes, race, timed
from shapes import long_archive

import fmx
from fmx.output.files import save_archive
from fmx.output.terminal import render_summary

ORDERS = ["by-series", "by-model", "shuffled", "shuffled-long", "one-series"]
SERIES_PER_PART = 5000
ORIGINS, HORIZONS, TIES, MODELS = 24, 14, 8, 12


def write(order: str, folder: Path, forecasts: float) -> None:
    (folder / "forecasts").mkdir(parents=True)
    (folder / "history").mkdir()
    rng = np.random.default_rng(0)
    if order == "one-series":
        observed, truth, models = make_archive.simulate(rng, 1, 2000, 48, 1500, 1500)
        origin, step = np.indices(truth.shape[1:]).reshape(2, -1)
        keys = pl.DataFrame({"origin": make_archive.HISTORY - 1 + origin, "horizon": step + 1})
        for name, values in models:
            keys.with_columns(forecast=values.ravel()).write_parquet(
                folder / "forecasts" / f"{name}.parquet"
            )
        history = pl.DataFrame({"time": np.arange(observed.size), "truth": observed.ravel()})
        return history.write_parquet(folder / "history" / "0.parquet")

    parts = int(np.ceil(forecasts / (SERIES_PER_PART * ORIGINS * HORIZONS * MODELS)))
    for part in range(parts):
        rows, history = long_archive(rng, SERIES_PER_PART, ORIGINS, HORIZONS, TIES, MODELS)
        name = pl.format("p{}{}", pl.lit(f"{part:03}"), "series").alias("series")
        history.with_columns(name).write_parquet(folder / "history" / f"{part:03}.parquet")
        cells = rows.height // MODELS
        keys = rows.head(cells).drop("model", "forecast", "horizon").with_columns(name)
        columns = {f"m{m:03}": rows["forecast"].slice(m * cells, cells) for m in range(MODELS)}
        if order == "by-model":
            for model, values in columns.items():
                path = folder / "forecasts" / f"model={model}" / f"{part:03}.parquet"
                keys.drop("truth").with_columns(forecast=values).write_parquet(
                    path, compression="lz4", mkdir=True
                )
        elif order == "by-series":
            keys.with_columns(**columns).write_parquet(
                folder / "forecasts" / f"{part:03}.parquet", compression="lz4"
            )
        else:  # Deal each row to a random file now, and shuffle within the files below.
            dealt = keys.with_columns(**columns)
            if order == "shuffled-long":
                dealt = rows.drop("horizon", "truth").with_columns(name)
            dealt = dealt.with_columns(file=rng.integers(0, parts, dealt.height))
            for (file,), hand in dealt.partition_by(
                "file", as_dict=True, include_key=False
            ).items():
                hand.write_parquet(
                    folder / "dealt" / str(file) / f"{part}.parquet", compression="lz4", mkdir=True
                )
    for file in range(parts if order.startswith("shuffled") else 0):
        rows = pl.read_parquet(folder / "dealt" / str(file)).sample(
            fraction=1, shuffle=True, seed=file
        )
        rows.write_parquet(folder / "forecasts" / f"{file:03}.parquet", compression="lz4")
        shutil.rmtree(folder / "dealt" / str(file))


def analyse(order: str, folder: Path, memory: str, jobs: list[str]) -> None:
    """Load once, then make each summary. The peak is this process's, so it only grows."""
    start = time.perf_counter()

    def report(step: str) -> None:
        nonlocal start
        megabytes = peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))
        print(
            f"| {order} | {step} | {time.perf_counter() - start:.1f} | {megabytes:,} |", flush=True
        )
        start = time.perf_counter()

    archive = fmx.load(folder / "forecasts", truth=folder / "history", memory=memory)
    report("load")
    for job in jobs:
        result = getattr(fmx, job)(archive)
        render_summary(result, sys.stdout)
        if job == "ensemble":
            save_archive(result, "nixtla", folder / "smoothed.parquet")
            (folder / "smoothed.parquet").unlink()
        del result
        report(job)


def ensure_written(order: str, folder: Path, forecasts: float) -> None:
    if not folder.exists():  # Apart, or its memory would count as ours.
        timed(__file__, order, folder, "--forecasts", forecasts, "--write-only")


def time_growth(order: str, folder: Path, tenth: Path, memory: str, jobs: list[str]) -> None:
    options = ["--memory", memory, "--jobs", *jobs]
    small, large = race(
        {own: [__file__, order, own, *options] for own in (tenth, folder)}, 3
    ).values()
    print("| order | peak (MB) | whole (s) | a tenth (s) | growth |\n|---|--:|--:|--:|--:|")
    print(
        f"| {order} | {large[1]:,} | {large[0]:.0f} | {small[0]:.1f} | {large[0] / small[0]:.1f}x |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("order", choices=ORDERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--forecasts", type=float, default=1e9)
    parser.add_argument("--memory", default="1GB")
    parser.add_argument("--jobs", nargs="*", default=ANALYSES)
    parser.add_argument("--growth", action="store_true")
    parser.add_argument("--write-only", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    order, folder = arguments.order, arguments.folder
    if arguments.growth and order == "one-series":
        parser.error("one-series has one size, so --growth needs another order")
    if arguments.write_only:
        return write(order, folder, arguments.forecasts)
    ensure_written(order, folder, arguments.forecasts)
    if not arguments.growth:
        return analyse(order, folder, arguments.memory, arguments.jobs)
    tenth = folder.with_name(f"{folder.name}-tenth")
    ensure_written(order, tenth, arguments.forecasts / 10)
    time_growth(order, folder, tenth, arguments.memory, arguments.jobs)


if __name__ == "__main__":
    main()
