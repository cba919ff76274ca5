"""`inspect`: what was recognised in an archive, and its conversion."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fmx.analyses.common import STUDY_OPTIONS, describe_archive, open_archive
from fmx.archive.archive import Archive
from fmx.archive.block import Block
from fmx.archive.catalog import FIRST_LEVEL
from fmx.archive.coverage import measure_coverage
from fmx.archive.export import export
from fmx.archive.study import Study
from fmx.errors import InputError
from fmx.options import Options
from fmx.result import Result


def inspect(archive: Any, **options: Any) -> Result:
    """Describe an archive. `.forecasts()` gives it in the long or Nixtla layout.

    Tables: `models`, `series`.
    """
    loaded, shared = open_archive(archive, options, STUDY_OPTIONS)
    try:
        study = Study(loaded, shared)
        notes = study.notes
    except InputError as refusal:  # This is where a user comes to see why.
        if shared.holdout or shared.transform:
            raise
        study, notes = None, [*loaded.notes, f"The analyses will refuse it: {refusal}"]
    tables = {"models": partial(_models, loaded, shared), "series": partial(_series, loaded, study)}
    return Result(
        "inspect",
        tables,
        settings={name: getattr(shared, name) for name in STUDY_OPTIONS},
        counts=loaded.counts,
        fingerprint=loaded.reading.fingerprint,
        notes=notes,
        assumed=[describe_archive(loaded)],
        facts=lambda: {
            "guesses": loaded.reading.guesses,
            "levels": loaded.catalog.levels.tolist(),
            "has_split": loaded.has_split,
            "tags": loaded.tags.columns[1:],
        },
        forecasts=partial(
            export, study if study and shared.holdout and not shared.transform else loaded
        ),
        paths=loaded.reading.paths,
    )


def _models(archive: Archive, options: Options) -> pl.DataFrame:
    coverage, _ = measure_coverage(archive, options.per_series)
    cells = np.concatenate([block.point_cells for block in archive.blocks], 1).astype(np.int64)
    levels = len(archive.catalog.levels)
    has = np.zeros((len(archive.models), levels + 1), bool)
    for block in archive.blocks:
        rows = (block.extra_variant >= FIRST_LEVEL) & block.extra_cells.any(1)
        has[
            block.extra_model[rows], np.minimum(block.extra_variant[rows] - FIRST_LEVEL, levels)
        ] = True
    group, model = np.nonzero(cells.T if options.per_series else np.ones((1, len(cells))))
    table = pl.DataFrame(
        ({"series": archive.series.gather(group)} if options.per_series else {})
        | {
            "model": pl.Series(archive.models).gather(model),
            "coverage": coverage[model, group],
            "cells": cells[model, group] if options.per_series else cells.sum(1),
            "quantiles": has[model, :levels].sum(1),
            "samples": has[model, levels],
        }
    )
    return table.join(archive.tags, on="model", how="left", suffix="_tag", maintain_order="left")


def _series(archive: Archive, study: Study | None) -> pl.DataFrame:
    table = pl.concat(archive.runner.map(_describe_block, archive.blocks, "Describing series"))
    scale = study.scale if study and study.has_scale else np.full(table.height, np.nan)
    return table.with_columns(
        *(
            archive.times(table[end].to_numpy()).alias(end)
            for end in ("first_origin", "last_origin")
        ),
        series=archive.series,
        step=pl.Series(archive.steps),
        scale=scale,
    ).select(
        "series",
        "origins",
        "horizons",
        "step",
        "stride",
        "scale",
        "first_origin",
        "last_origin",
        "truths",
    )


def _describe_block(block: Block) -> pl.DataFrame:
    grid = block.grid.get()
    exists = grid.date >= 0
    windows = np.asarray(exists.any(2))
    origins = windows.sum(1)
    series, row = np.nonzero(windows[:, 1:])
    strides = pl.DataFrame({"series": series, "stride": np.diff(grid.origin_tick)[series, row]})
    usual = strides.group_by("series").agg(pl.col("stride").mode().min())
    table = pl.DataFrame(
        {
            "origins": origins,
            "horizons": exists.any(1).sum(1),
            "first_origin": grid.origin[:, 0],
            "last_origin": grid.origin[np.arange(len(origins)), origins - 1],
            "truths": block.counts["truths_by_series"],
        }
    )
    numbered = table.with_columns(series=pl.int_range(pl.len()))
    return numbered.join(usual, on="series", how="left", maintain_order="left")
