"""Zero-shot forecasts by Amazon's Chronos-Bolt, for `volatility.py --pretrained`."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl
import torch
from chronos import BaseChronosPipeline

MODEL = "amazon/chronos-bolt-tiny"


@cache
def pipeline() -> BaseChronosPipeline:
    return BaseChronosPipeline.from_pretrained(MODEL, device_map="cpu")


def chronos_forecasts(
    values: np.ndarray, backtest: pl.DataFrame, levels: Sequence[float]
) -> pl.DataFrame:
    """The model's own quantiles for the cells of one series' backtest, in the long layout."""
    keys = ("series", "origin", "horizon", "time", "truth")
    cells = backtest.select(keys).drop_nulls("origin").unique().sort("origin", "horizon")
    origins = cells["origin"].unique(maintain_order=True)
    contexts = [torch.tensor(values[: origin + 1], dtype=torch.float32) for origin in origins]
    quantiles, _ = pipeline().predict_quantiles(
        contexts, prediction_length=cells["horizon"].max(), quantile_levels=list(levels)
    )
    return pl.concat(
        cells.with_columns(model=pl.lit("chronos"), quantile=level, forecast=forecasts)
        for level, forecasts in zip(levels, quantiles.double().numpy().reshape(-1, len(levels)).T)
    )
