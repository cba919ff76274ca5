"""Stretch factors as a table, to save and to apply to later forecasts."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import front_keys
from fmx.analyses.stretch.revisions import last_origins
from fmx.archive.panel import Panel
from fmx.archive.study import Study
from fmx.arrays import Floats, Ints, Mask
from fmx.errors import InputError
from fmx.measures.stretching import Stretch
from fmx.readers.saved import read_saved
from fmx.wording import listing

NUMBERS = tuple(field.name for field in fields(Stretch))
KEYS: dict[str, Any] = {"series": pl.String, "horizon": pl.Int64, "model": pl.String}
# A file without these only widens.
OPTIONAL = {"pull": 0.0, "pull_limit": 0.0, "drift": 0.0, "last": None, "last_target": None}
SCHEMA = (
    KEYS
    | {name: pl.Float64 for name in NUMBERS if name not in OPTIONAL}
    | {"as_of": pl.Int64, "transform": pl.String}
    | dict.fromkeys(OPTIONAL, pl.Float64)
    | {"last_target": pl.Int64}
)
NO_CHANGE = dict.fromkeys(NUMBERS, 0.0) | {"factor": 1.0, "memory": 1.0}
NO_CHANGE |= {"floor": np.nan, "last": np.nan}
_WAY = "Give a file that --save-factors wrote."


@dataclass
class Factors:
    """A block's stretches, (model, series, horizon), and which of them were fitted or saved."""

    stretch: Stretch
    known: Mask
    resumed: Ints | None = None
    """(series, horizon): how much further off the first origin's targets were for `last`."""


def factor_rows(study: Study, panel: Panel, factors: Factors) -> pl.DataFrame:
    keys, where = front_keys(study, panel, factors.known)
    numbers = {name: getattr(factors.stretch, name)[where] for name in NUMBERS}
    _, series, horizon = where
    row = last_origins(panel)[series]
    times = {
        "as_of": panel.grid.origin[series, row],
        "last_target": panel.time[series, row, horizon],
    }
    rows = pl.DataFrame(keys | numbers | times).with_columns(
        transform=pl.lit(study.options.transform, pl.String),
        last_target=pl.when(pl.col("last").is_not_nan()).then("last_target"),
    )
    return rows.select(*SCHEMA)


def with_unused(rows: pl.LazyFrame, saved: pl.DataFrame | None) -> pl.LazyFrame:
    """Keep the saved factors of series and models that this archive happens to lack."""
    if saved is None:
        return rows
    return pl.concat([rows, saved.lazy().join(rows, on=list(KEYS), how="anti")]).sort(*KEYS)


def read_factors(source: Any) -> pl.DataFrame:
    """From a file or a Polars frame."""
    label = "--factors" if isinstance(source, pl.DataFrame) else f"--factors {source}"
    try:
        table = source if isinstance(source, pl.DataFrame) else read_saved(source)
        absent = {name: pl.lit(value) for name, value in OPTIONAL.items() if name not in table}
        table = table.with_columns(**absent)
        if missing := [name for name in SCHEMA if name not in table.columns]:
            raise InputError(f"{label} has no column {listing(missing, 12)}. {_WAY}")
        table = table.select(*SCHEMA).cast(pl.Schema(SCHEMA)).fill_nan(None)
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise InputError(f"Cannot read {label}: {cause}. {_WAY}") from error
    sound = pl.all_horizontal(
        pl.col("factor", "limit", "centre", "weight", "memory").is_finite(),
        pl.col("pull", "pull_limit", "drift").is_finite(),
        pl.col(*KEYS, "as_of").is_not_null(),
        pl.col("limit", "weight", "pull", "pull_limit") >= 0,
        pl.col("factor", "memory") >= 1,
        pl.col("floor", "last").fill_null(0).is_finite(),
        pl.struct(*KEYS).is_first_distinct(),
    )
    for row in table.filter(~sound.fill_null(False)).head(1).iter_rows():
        raise InputError(
            f"{label} has a repeated or impossible row for series {row[0]}, horizon {row[1]},"
            f" model {row[2]}. {_WAY}"
        )
    return table


class SavedFactors:
    """A table of factors, matched to a study's models and series."""

    def __init__(self, table: pl.DataFrame, study: Study) -> None:
        for transform in set(table["transform"].unique()) - {study.options.transform}:
            way = f"Pass --transform {transform}." if transform else "Leave out --transform."
            raise InputError(f"The factors were fitted with {transform or 'no'} transform. {way}")
        archive = study.archive
        for key, names in (("series", archive.series), ("model", pl.Series(archive.models))):
            index = pl.DataFrame({key: names}).with_row_index(f"{key}_index")
            table = table.join(index, on=key)
        self._table = table.sort("series_index")
        self._series = self._table["series_index"].to_numpy()

    def of(self, panel: Panel) -> Factors:
        first, last = np.searchsorted(self._series, [panel.series.start, panel.series.stop])
        horizons = panel.grid.horizons
        saved = self._table[first:last]
        rows = saved.filter(pl.col("horizon").is_in(horizons.tolist()))
        series = rows["series_index"].to_numpy().astype(np.int64) - panel.series.start
        where = rows["model_index"].to_numpy(), series, horizons.searchsorted(rows["horizon"])
        shape = (panel.block.point.shape[0], panel.shape[0], len(horizons))
        arrays = {name: np.full(shape, value) for name, value in NO_CHANGE.items()}
        for name, array in arrays.items():
            array[where] = rows[name].to_numpy()
        # Running means that have seen these origins would bring their future: start afresh.
        follows = panel.grid.origin[series, 0] > rows["as_of"].to_numpy()
        arrays["weight"][where] *= follows
        arrays["drift"][where] *= follows
        known = np.zeros(shape, bool)
        known[where] = True
        arrays["last"], steps = _resumed(panel, saved, shape)
        return Factors(Stretch(**arrays), known, steps)


def _resumed(panel: Panel, saved: pl.DataFrame, shape: tuple[int, ...]) -> tuple[Floats, Ints]:
    """The saved last forecasts of the first origin's targets, at any horizon, and their `steps`."""
    series, column = np.nonzero(panel.grid.date[:, 0] >= 0)
    firsts = {
        "series_index": pl.Series(series + panel.series.start, dtype=saved["series_index"].dtype),
        "last_target": panel.time[series, 0, column],
        "origin": panel.grid.origin[series, 0],
        "row": series,
        "column": column,
    }
    latest = saved.filter(pl.col("as_of") == pl.col("as_of").max().over("series"))
    pairs = pl.DataFrame(firsts).join(latest, on=["series_index", "last_target"])
    pairs = pairs.filter(pl.col("origin") > pl.col("as_of"))
    model, series, column = (pairs[name].to_numpy() for name in ("model_index", "row", "column"))
    last, steps = np.full(shape, np.nan), np.zeros(shape[1:], np.int64)
    last[model, series, column] = pairs["last"].to_numpy()
    steps[series, column] = pairs["horizon"].to_numpy() - panel.grid.horizons[column]
    return last, steps
