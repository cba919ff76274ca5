"""Write an archive out again, with its truths, history, split and tags, changed or not."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from fmx.archive.archive import Archive
from fmx.archive.block import Block, size_of
from fmx.archive.export_rows import LongRows, Rewritten, Rows, WideRows, wide_columns
from fmx.archive.panel import Forecasts, Masks, Panel, Setting
from fmx.archive.store import Held
from fmx.archive.study import Arrays, Study, joined
from fmx.arrays import Floats
from fmx.frames import Batches
from fmx.options import Options

Rewrite = Callable[[Panel], Callable[[Forecasts], tuple[Floats, Floats]]]
"""Prepares for a panel, and returns what gives a few models' new `point` and `extras`."""
Watch = Callable[[Panel], Callable[[Forecasts, Forecasts], Arrays]]
"""Likewise, for what measures them before and after."""


@dataclass(frozen=True)
class Watcher:
    """Measures a rewrite while it is written, so that it need not be made twice."""

    watch: Watch
    quantiles: bool
    done: Callable[[Iterator[Arrays]], None]
    """Gets each panel's arrays, once all is written."""


def unchanged(panel: Panel) -> Callable[[Forecasts], tuple[Floats, Floats]]:
    return lambda forecasts: (forecasts.point, forecasts.extras)


def export(
    source: Archive | Study,
    layout: str,
    rewrite: Rewrite = unchanged,
    watcher: Watcher | None = None,
) -> Batches:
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
            return source.panels(quantiles=watcher is not None and watcher.quantiles)
        setting = Setting(Options(), archive.horizons, archive.catalog.levels, archive.float32)
        return (_bare_panel(block, setting) for block in archive.blocks)

    def batches() -> Iterator[pl.DataFrame]:
        parts = [rows.parts(panel) for panel in panels()]
        tasks = ((replace(panel), part) for panel, own in zip(panels(), parts) for part in own)
        work = partial(_prepare, rows, rewrite, watcher.watch if watcher else None)
        outputs = archive.runner.map(work, tasks, "Writing", sum(map(len, parts)))
        by_panel = []
        for own in parts:
            seen: list[Arrays] = []
            for prepared, measured in islice(outputs, len(own)):
                seen += measured
                yield from rows.frames(prepared)
            if watcher:
                arrays = joined(seen)
                by_panel.append(archive.store.hold(arrays, size_of(*arrays.values())))
        if watcher:
            watcher.done(by_panel.pop(0).get() for _ in parts)

    return Batches(batches, rows.schema(), rows.filled)


def _prepare(
    rows: LongRows | WideRows, rewrite: Rewrite, watch: Watch | None, task: tuple[Panel, slice]
) -> tuple[Any, list[Arrays]]:
    (panel, models), measured = task, []

    def rewritten() -> Rewritten:
        change, measure = rewrite(panel), watch and watch(panel)
        for before in panel.chunks(models, extras=True):
            after = Forecasts(panel, before.models)
            after.point, after.extras = change(before)
            if measure:
                measured.append(measure(before, after))
            yield before, panel.setting.restored(after.point), panel.setting.restored(after.extras)

    return rows.prepare(panel, models, rewritten()), measured


def _bare_panel(block: Block, setting: Setting) -> Panel:
    """A panel with no study behind it: nothing is compared, so there are no masks or scales."""
    nothing = np.zeros(0, bool)
    masks = Held(Masks(nothing, nothing, block.grid.get().split))
    return Panel(block, setting, masks, np.zeros(0), np.zeros(0))
