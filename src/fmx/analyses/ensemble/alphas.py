"""Alphas as a plain table (model, horizon, alpha, and perhaps series), to save and to read back."""

import os
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import as_named, long_table, model_names
from fmx.archive.study import Study
from fmx.arrays import Floats
from fmx.errors import InputError
from fmx.readers.saved import read_saved
from fmx.wording import count, listing


def alphas_table(study: Study, alphas: Floats) -> pl.LazyFrame:
    """From (model, series or 1, horizon)."""
    archive = study.archive
    by_series = study.options.per_series or alphas.shape[1] > 1
    shape = (len(alphas), len(archive.series) if by_series else 1, len(archive.horizons))
    kept, alphas = np.broadcast_to(study.kept[..., None], shape), np.broadcast_to(alphas, shape)

    def rows(own: slice) -> pl.DataFrame:
        series, model, horizon = np.nonzero(kept[:, own].swapaxes(0, 1))
        keys = {"series": archive.series[own].gather(series)} if by_series else {}
        labels = {"model": model_names(study, model), "horizon": archive.horizons[horizon]}
        return pl.DataFrame(keys | labels | {"alpha": alphas[:, own][model, series, horizon]})

    runs = [block.series for block in archive.blocks] if by_series else [slice(0, 1)]
    return long_table(study, map(rows, runs))


def read_alphas(study: Study, given: Any) -> Floats:
    """(model, series or 1, horizon), with 1 wherever the table is silent."""
    archive = study.archive
    source = str(given) if isinstance(given, str | os.PathLike) else "The table of alphas"
    way = "Give a table that --save-alphas wrote."
    try:
        rows = _frame(given)
        keys = [key for key in ("series", "model") if key in rows.columns]
        for missing in [name for name in ("model", "horizon", "alpha") if name not in rows.columns]:
            raise InputError(f"{source} has no {missing} column. {way}")
        rows = rows.select(
            pl.col(keys).cast(pl.String),
            pl.col("horizon").cast(pl.Int64),
            pl.col("alpha").cast(pl.Float64),
        ).unique(maintain_order=True)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot read {source}: {str(error).splitlines()[0]}. {way}") from error
    for problem, bad in (
        ("an alpha outside (0, 1]", ~rows["alpha"].is_between(0, 1, "right").fill_null(False)),
        ("two alphas", rows.drop("alpha").is_duplicated()),
    ):
        for row in rows.filter(bad).head(1).to_dicts():
            where = f"model '{row['model']}' at horizon {row['horizon']}"
            raise InputError(f"{source} has {problem} for {where}. {way}")

    known = {"model": pl.Series(archive.models), "series": archive.series}
    places = (
        as_named(study, rows)
        .select(
            *(_position(key, known[key]) for key in keys),
            pl.col("horizon").replace_strict(
                archive.horizons, range(len(archive.horizons)), default=None
            ),
            "alpha",
        )
        .drop_nulls()
    )
    if places.is_empty():
        raise InputError(
            f"{source} has no alpha for this archive's {' and '.join(keys)} names and horizons."
            " Fit new ones with --tune."
        )
    shape = (len(archive.models), len(archive.series) if "series" in keys else 1)
    alphas = np.full((*shape, len(archive.horizons)), np.nan)
    series = places["series"].to_numpy() if "series" in keys else 0
    alphas[places["model"].to_numpy(), series, places["horizon"].to_numpy()] = places["alpha"]
    _note_gaps(study, np.isnan(alphas))
    return np.nan_to_num(alphas, nan=1.0)


def _frame(given: Any) -> pl.DataFrame:
    if isinstance(given, str | os.PathLike):
        return read_saved(given)
    return given.collect() if isinstance(given, pl.LazyFrame) else pl.DataFrame(given)


def _position(key: str, names: pl.Series) -> pl.Expr:
    return pl.col(key).replace_strict(names, pl.int_range(len(names), eager=True), default=None)


def _note_gaps(study: Study, missing: Any) -> None:
    archive = study.archive
    models, series, horizons = (missing.all(axes) for axes in ((1, 2), (0, 2), (0, 1)))
    gaps = [f"model {listing(pl.Series(archive.models).filter(models))}"] if models.any() else []
    gaps += [f"series {study.series_names(series)}"] if series.any() else []
    gaps += [f"horizon {listing(archive.horizons[horizons])}"] if horizons.any() else []
    if others := int(missing[~models][:, ~series][..., ~horizons].sum()):
        gaps.append(count(others, "single combination"))
    if gaps:
        study.notes.append(f"Not smoothed, with no saved alpha: {'; '.join(gaps)}.")
