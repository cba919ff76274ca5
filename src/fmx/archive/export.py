"""Write an archive out again, with its truths, history, split and tags, changed or not."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fmx.archive.archive import Archive
from fmx.archive.block import Block
from fmx.archive.export_rows import LongRows, Rewrite, Rows, WideRows, unchanged, wide_columns
from fmx.archive.panel import Masks, Panel, Setting
from fmx.archive.store import Held
from fmx.archive.study import Study
from fmx.frames import Batches
from fmx.options import Options


def export(source: Archive | Study, layout: str, rewrite: Rewrite = unchanged) -> Batches:
    """Every forecast, whatever its model's coverage. A study's split and transform apply."""
    archive = source.archive if isinstance(source, Study) else source
    # Float32 stays float32, so that its rounding is still known not to be movement.
    as_stored = archive.reading.all_float32 and rewrite is unchanged
    shared = Rows(
        archive.reading.clock,
        archive.series,
        archive.models,
        source.has_split,
        pl.Float32() if as_stored else pl.Float64(),
        rewrite,
    )
    rows: LongRows | WideRows
    if layout == "nixtla":
        rows = WideRows(**vars(shared), columns=wide_columns(archive), store=archive.store)
    else:
        tags, has_samples = archive.tags.drop("model"), bool(archive.catalog.samples)
        rows = LongRows(
            **vars(shared), levels=archive.catalog.levels, has_samples=has_samples, tags=tags
        )

    def panels() -> Iterator[Panel]:
        if isinstance(source, Study):
            return source.panels()
        setting = Setting(Options(), archive.horizons, archive.catalog.levels, archive.float32)
        return (_bare_panel(block, setting) for block in archive.blocks)

    def batches() -> Iterator[pl.DataFrame]:
        total = sum(len(rows.parts(panel)) for panel in panels())
        tasks = ((replace(panel), part) for panel in panels() for part in rows.parts(panel))
        for output in archive.runner.map(partial(_prepare, rows), tasks, "Writing", total):
            yield from rows.frames(output)

    return Batches(batches, rows.schema())


def _prepare(rows: LongRows | WideRows, task: tuple[Panel, slice]) -> Any:
    return rows.prepare(*task)


def _bare_panel(block: Block, setting: Setting) -> Panel:
    """A panel with no study behind it: nothing is compared, so there are no masks or scales."""
    nothing = np.zeros(0, bool)
    masks = Held(Masks(nothing, nothing, block.grid.get().split))
    return Panel(block, setting, masks, np.zeros(0), np.zeros(0))
