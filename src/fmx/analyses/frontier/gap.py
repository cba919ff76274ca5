"""The uncertainty gap by series and horizon: from samples where there are any, else from above."""

from collections.abc import Callable

import numpy as np
import polars as pl

from fmx.analyses.common import (
    front_keys,
    long_table,
)
from fmx.analyses.frontier.candidates import sample_mean
from fmx.analyses.frontier.points import scored_sides
from fmx.archive.panel import Forecasts, Panel
from fmx.archive.study import Arrays, Study
from fmx.arrays import masked_sum, ratio
from fmx.measures.realism import uncertainty_gap


def gap_table(study: Study) -> pl.LazyFrame:
    blocks = study.by_model(_terms, "Estimating gaps", bool(study.archive.catalog.samples))
    table = long_table(study, (_rows(study, panel, arrays) for panel, arrays in blocks))
    study.notes.append(
        "An 'upper' gap is only the lowest MSE over the truths' variance: a better model would"
        " lower it. A horizon whose truths do not vary has none."
    )
    return table


def _rows(study: Study, panel: Panel, arrays: Arrays) -> pl.DataFrame:
    kept = study.kept[:, panel.groups, None]
    sampled = np.where(kept, arrays["sampled"], np.nan)
    upper = np.where(kept & ~np.isnan(arrays["upper"]), arrays["upper"], np.inf)
    from_samples = ~np.isnan(sampled)
    best = np.arange(len(kept))[:, None, None] == upper.argmin(0)
    rows = from_samples | (best & ~from_samples.any(0) & (upper < np.inf))
    keys, where = front_keys(study, panel, rows)
    columns = {
        "gap": np.where(from_samples, sampled, upper)[where],
        "estimate": pl.Series(["upper", "samples"]).gather(from_samples[where].astype(int)),
    }
    return pl.DataFrame(keys | columns).select("series", "horizon", *columns, "model")


def _terms(panel: Panel) -> Callable[[Forecasts], Arrays]:
    cells = scored_sides(panel)[0]
    # From the first truth, so that constant truths have a variance of exactly 0.
    offsets = panel.truth - np.take_along_axis(panel.truth, cells.argmax(1)[:, None], 1)
    mean = ratio(masked_sum(offsets, cells, 1), cells.sum(1))
    spread = masked_sum((offsets - mean[:, None]) ** 2, cells, 1)

    def measure(forecasts: Forecasts) -> Arrays:
        upper = ratio(masked_sum((forecasts.point - panel.truth) ** 2, cells, -2), spread)
        sampled = np.full(upper.shape, np.nan)
        for model in np.unique(forecasts.extra_model[forecasts.is_sample]):
            samples = forecasts.samples(model)
            means, draws = sample_mean(samples)
            variances = ratio(np.nansum((samples - means) ** 2, 0), draws - 1)
            usable = cells & (draws > 1)
            usable &= usable.sum(1, keepdims=True) > 1
            sampled[model] = uncertainty_gap(means.mT, variances.mT, draws.mT, usable.mT)
        return {"upper": upper, "sampled": sampled}

    return measure
