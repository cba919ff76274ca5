"""`notebook.py` on a CSV file instead of its Parquet copy: notebook_csv.py JOB FOLDER."""

import sys
from pathlib import Path

import notebook
import polars as pl


def read(folder):
    forecasts = pl.read_csv(folder / "forecasts.csv", try_parse_dates=True)
    frames = forecasts, pl.read_parquet(folder / "history.parquet")
    return [frame.rename(notebook.NIXTLA_NAMES, strict=False) for frame in frames]


if __name__ == "__main__":
    notebook.read = read
    getattr(notebook, sys.argv[1])(Path(sys.argv[2]))
