"""One small dated archive, and a way to see exactly what fmx read from any spelling of it."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import assert_same

import fmx

SERIES = ["06", "Zürich"]
MODELS = ["ETS-damped", "naive"]
DAYS = [date(2024, 1, 8) + timedelta(days) for days in range(12)]
KEYS = ["series", "model", "origin", "horizon"]


def truths():
    rng = np.random.default_rng(0)
    rows = [(name, day, round(rng.uniform(900, 1500), 2)) for name in SERIES for day in DAYS]
    return pl.DataFrame(rows, ["series", "time", "truth"], orient="row")


def forecasts():
    """2 series x 2 models x 4 origins x 3 horizons, with inline truths."""
    rng = np.random.default_rng(1)
    rows = [
        (name, model, DAYS[origin], step, DAYS[origin + step], round(rng.uniform(900, 1500), 2))
        for name in SERIES
        for model in MODELS
        for origin in range(5, 9)
        for step in (1, 2, 3)
    ]
    frame = pl.DataFrame(rows, [*KEYS, "time", "forecast"], orient="row")
    return frame.join(truths(), on=["series", "time"], maintain_order="left")


def nixtla():
    wide = forecasts().drop("horizon").pivot("model", values="forecast")
    return wide.rename({"series": "unique_id", "origin": "cutoff", "time": "ds", "truth": "y"})


def read(archive, **options):
    """The forecast rows as fmx writes them back, sorted."""
    rows = fmx.inspect(archive, **options).forecasts().lazy().collect()
    rows = rows.filter(pl.col("model").is_not_null())
    return rows.sort([key for key in (*KEYS, "quantile", "sample") if key in rows.columns])


def assert_reads(archive, expected=None, **options):
    expected = forecasts() if expected is None else expected
    rows = read(archive, **options).select(expected.columns).cast(expected.schema)
    assert_same(rows.sort(expected.columns), expected.sort(expected.columns), 1e-12)


def refused(archive, *phrases, **options):
    with pytest.raises(fmx.InputError) as caught:
        fmx.load(archive, **options)
    message = str(caught.value)
    assert "\n" not in message
    for phrase in phrases:
        assert phrase in message, message


def save(path, content):
    """Write text, bytes, or a frame in the format that the name says."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pl.DataFrame):
        writers = {".parquet": content.write_parquet, ".arrow": content.write_ipc}
        writers.get(path.suffix, content.write_csv)(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def losses(archive, **options):
    table = fmx.rashomon(archive, **options).table("models")
    return dict(table.select("model", "loss").rows())
