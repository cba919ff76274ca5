"""Time-Series-Library results: `pred.npy` and `true.npy`, each (origin, horizon, series)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from fmx.errors import InputError
from fmx.frames import streamed

_BATCH = 1 << 20


def truth_array(predictions: str) -> str:
    return str(Path(predictions).with_name("true.npy"))


def scan_arrays(predictions: Path) -> pl.LazyFrame:
    """One model's arrays in the long layout. Windows are taken to be one step apart."""
    forecast, truth = _open(predictions), _open(Path(truth_array(str(predictions))))
    if forecast.shape != truth.shape:
        raise InputError(
            f"{predictions} has shape {forecast.shape}, but true.npy beside it has {truth.shape}."
            " Save both from the same run."
        )
    origins, horizons, series = forecast.shape
    names = pl.Series([str(index) for index in range(series)])

    def rows(start: int, stop: int) -> pl.DataFrame:
        origin, step, index = np.indices((stop - start, horizons, series)).reshape(3, -1)
        return pl.DataFrame(
            {
                "series": names.gather(index),
                "origin": origin + start,
                "horizon": step + 1,
                "forecast": np.ravel(forecast[start:stop]),
                "truth": np.ravel(truth[start:stop]),
            }
        )

    def batches() -> Iterator[pl.DataFrame]:
        size = max(1, _BATCH // (horizons * series))
        return (rows(start, min(start + size, origins)) for start in range(0, origins, size))

    return streamed(batches, rows(0, 1).schema)


def _open(path: Path) -> np.ndarray:
    if not path.exists():
        raise InputError(f"{path} is missing. Save the truths there, beside pred.npy.")
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"Cannot read {path} as an array of numbers. Save it with numpy.save, not as objects."
        ) from error
    if array.ndim != 3 or array.dtype.kind not in "fiu" or not array.size:
        raise InputError(
            f"{path} holds {array.dtype} of shape {array.shape}."
            " It must hold numbers of shape (origin, horizon, series)."
        )
    return array
