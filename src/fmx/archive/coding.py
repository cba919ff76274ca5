"""Read a slice, and turn its names into numbers."""

from typing import Any

import numpy as np
import polars as pl

from fmx.archive import limits
from fmx.archive.catalog import Catalog
from fmx.archive.indexing import Indexed, Names
from fmx.archive.keys import Integers
from fmx.archive.runs import Runs
from fmx.errors import InputError
from fmx.readers.names import tidy_name
from fmx.readers.source import Slice

_ROW_KEYS = {"model", "level", "sample"}
_NAMES = {"series", "model", "sample"}


def read_coded(indexed: Indexed, catalog: Catalog, keys: tuple[str, ...]) -> pl.DataFrame:
    """With each row's `series` as a number, its `block`, and its `channel` if that varies.

    `keys` are the cell columns that the archive as a whole uses. Truths of series that the archive
    does not forecast are dropped.
    """
    part, runs = indexed.part, indexed.runs.get()
    known = {*runs, *["series"] * bool(indexed.met)}
    frame = _read_forecasts(part, keys, known) if part.values else _read_truths(part)
    unread = _NAMES & set(frame.columns)
    runs = runs | {role: Runs.of(frame[role]) for role in unread}
    series = _series_numbers(indexed, runs.get("series"), catalog)
    coded = {"series": series, "block": catalog.block_of.take(series)}
    if "series" in runs:
        coded = {name: runs["series"].by_row(values) for name, values in coded.items()}
    if _ROW_KEYS & {*frame.columns, *runs}:
        coded["channel"] = _channels(frame, runs, catalog)
    frame = frame.drop(*unread, "level", strict=False)
    frame = frame.hstack(list(map(pl.Series, coded, coded.values())))
    return frame.filter(coded["series"] >= 0) if (series < 0).any() else frame


def _read_truths(part: Slice) -> pl.DataFrame:
    frame = part.collect(part.frame.select("series", "time", "truth"))
    usable = frame["series"].is_not_null() & frame["truth"].is_finite().fill_null(False)
    frame = frame if usable.all() else frame.filter(usable)
    if frame["time"].has_nulls():
        raise InputError(f"{part.name}: a truth has an empty time. Fill it in or remove the row.")
    return frame


def _read_forecasts(part: Slice, keys: tuple[str, ...], known: set[str]) -> pl.DataFrame:
    have = part.frame.collect_schema()
    stand_ins = {
        "origin": pl.col("fold") if "fold" in have else pl.lit(0, pl.Int64),
        "truth": pl.lit(None, pl.Float64),
        "split": pl.lit(0, pl.Int8),
    }
    names = ["series", *keys, *sorted(_ROW_KEYS & set(have)), *(v.column for v in part.values)]
    query = part.frame.select(
        n if n in have else stand_ins[n].alias(n) for n in names if n not in known
    )
    frame = part.collect(query)
    for key in ("origin", "time", "horizon"):
        if key in keys and frame[key].has_nulls():
            raise InputError(
                f"{part.name}: a forecast has an empty {key}. Fill it in or remove the row."
            )
    ends: list[Any] = [frame["horizon"].min(), frame["horizon"].max()] if "horizon" in keys else []
    for horizon in filter(None, ends):
        if abs(horizon) > limits.HORIZONS:
            raise InputError(
                f"{part.name} has the horizon {horizon}, past the limit of {limits.HORIZONS:,}."
                " Horizons count steps: correct it, or pass --column horizon=NAME."
            )
    return frame


def _series_numbers(indexed: Indexed, runs: Runs | None, catalog: Catalog) -> Integers:
    """For each of the runs' values, or else each row. -1 for a series that is not forecast."""
    if runs is None:
        assert indexed.met
        return indexed.met.get().places(catalog.of_met, catalog.lookups["series"])
    if indexed.part.values:
        return catalog.lookups["series"].of_known(runs.values)
    # Forecasts' names are tidy by now, and truths' are tidied a run at a time.
    tidy = runs.values.to_frame("name").select(tidy_name(pl.col("name"))).to_series()
    return catalog.lookups["series"].of_any(tidy)


def _channels(frame: pl.DataFrame, runs: Names, catalog: Catalog) -> Integers:
    """Each row's model, level and sample as one number."""
    narrow = np.min_scalar_type(len(catalog.models) * catalog.variants)
    channel, lookups = np.zeros(frame.height, narrow), catalog.lookups
    if "level" in frame.columns:
        channel[:] = catalog.variant_of(frame["level"].to_numpy())
    if "sample" in runs and catalog.samples:
        sample = runs["sample"].by_row(lookups["sample"].of_any(runs["sample"].values))
        channel[sample >= 0] = catalog.first_sample + sample[sample >= 0]
    if "model" in runs:
        model = lookups["model"].of_known(runs["model"].values)
        channel += runs["model"].by_row((model * catalog.variants).astype(narrow))
    return channel
