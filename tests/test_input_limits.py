"""Sizes far above real use are refused before memory is taken for them."""

import tracemalloc
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from input_cases import refused

from fmx.archive import limits


@pytest.fixture(autouse=True)
def little_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def rows(**columns):
    return pl.DataFrame({"origin": 0, "horizon": 1} | columns).with_columns(forecast=1.0)


def test_models():
    refused(rows(model=np.arange(limits.MODELS + 1)), "limit of 20,000 models")


def test_quantile_levels():
    levels = np.linspace(0, 1, limits.QUANTILE_LEVELS + 1)
    refused(rows(quantile=levels), "limit of 1,000 quantile levels")


@pytest.mark.parametrize("horizon", [limits.HORIZONS + 1, -(10**15)])
def test_horizons(horizon):
    refused(rows(horizon=[1, horizon]), str(horizon), "limit of 100,000")


def test_panel_size():
    diagonal = np.arange(10_000)
    refused(rows(origin=diagonal, horizon=diagonal), "10,000 origins x 10,000 horizons", "limit")


@pytest.mark.parametrize("windows", [1, 5])
@pytest.mark.parametrize("key", ["origin", "time"])
def test_a_mistyped_year_is_named(windows, key):
    start, hour = datetime(2024, 3, 1), timedelta(hours=1)
    cells = [
        {"origin": start + origin * hour, "time": start + (origin + step) * hour, "forecast": 1.0}
        for origin in range(windows)
        for step in (1, 2, 3)
    ]
    cells[-1][key] = cells[-1][key].replace(year=2204)
    refused(pl.DataFrame(cells), "2204-03-01", "steps ahead", "Correct the date")
