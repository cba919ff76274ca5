"""Same cells for everyone: the core, each model's coverage of it, and the two sides of a split."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fmx.archive.archive import Archive
from fmx.archive.block import Block, Grid, size_of
from fmx.archive.keys import Integers
from fmx.archive.panel import Masks, Panel, Setting
from fmx.archive.scales import fixed_scales
from fmx.archive.store import Held, Store
from fmx.arrays import Floats, Ints, Mask, masked_sum, ratio
from fmx.readers.source import TEST, VALIDATION


def core_of(block: Block, grid: Grid, per_series: bool) -> Mask:
    models = (block.point_cells > 0).sum(0)[:, None, None] if per_series else len(block.point_cells)
    return grid.forecasters > models // 2


def measure_coverage(archive: Archive, per_series: bool) -> tuple[Floats, Ints]:
    """Each model's share (model, group) of the core, and the core's size in each series."""
    work = partial(_covered, per_series=per_series)
    covered, sizes = zip(*archive.runner.map(work, archive.blocks, "Checking coverage"))
    core = np.concatenate(sizes)
    if per_series:
        return ratio(np.concatenate(covered, 1), core), core
    return ratio(np.sum(covered, 0), core.sum()), core


def _covered(block: Block, per_series: bool) -> tuple[Ints, Ints]:
    core = core_of(block, block.grid.get(), per_series)
    sizes = core.sum((1, 2))
    covered = block.point_cells.astype(np.int64)
    if not block.complete:
        for model in np.flatnonzero(covered.any(1)):
            covered[model] = (core & ~np.isnan(block.point.read([model])[0])).sum((1, 2))
    return covered if per_series else covered.sum(1, keepdims=True), sizes


@dataclass
class Survey:
    """Makes a block's panel, and counts what the notes report."""

    setting: Setting
    store: Store
    has_split: bool

    def __call__(self, task: tuple[Block, Mask]) -> tuple[Panel, dict[str, Any]]:
        block, kept = task
        options = self.setting.options
        masks = Masks(np.zeros(0, bool), np.zeros(0, bool), None)
        panel = Panel(block, self.setting, Held(masks), np.zeros(0), np.zeros(0))
        grid = panel.grid
        masks.core = masks.common = core = core_of(block, grid, options.per_series)
        gaps = np.zeros(len(kept), np.int64)
        if not block.complete:
            masks.common = core & np.reshape(kept.any(0), (-1, 1, 1))
            for model in np.flatnonzero(kept.any(1)):
                missing = core & np.isnan(panel.point.read([model])[0]) & kept[model, :, None, None]
                gaps[model] = missing.sum()
                masks.common &= ~missing
        if options.holdout:
            masks.side = _hold_out(panel, options.holdout)
        elif self.has_split:
            masks.side = grid.split

        scored = masks.common & panel.known
        selection = scored & panel.selecting
        scale, squared, no_history = fixed_scales(
            panel.dates, grid, core, selection, options.season
        )
        if masks.common.all():  # Reductions along a short axis are slow.
            has_window = whole = np.ones(panel.shape[:2], bool)
        else:
            has_window = np.asarray(core.any(2))
            whole = (masks.common | ~core.any(1, keepdims=True)).all(2) & has_window
        counts = {
            "common": masks.common.sum((1, 2)),
            "no_history": no_history,
            "gaps": gaps,
            "windows": has_window.sum(),
            "whole_windows": whole.sum(),
            "scored": scored.sum(),
            "selection": selection.sum(),
            "zeros": (selection & (panel.truth == 0)).sum(),
            "validation": (masks.common & panel.selecting).sum(),
            "test": (masks.common & panel.measuring).sum(),
            "neither": 0 if masks.side is None else (core & (masks.side == 0)).sum(),
            "leaks": _leaks(panel) if self.has_split else 0,
            "errors": _errors_on_gaps(panel, kept, scale) if gaps.any() else np.zeros((2, 2)),
        }
        held = self.store.hold(masks, size_of(*vars(masks).values()))
        return Panel(block, self.setting, held, scale, squared), counts


def _hold_out(panel: Panel, share: float) -> Integers:
    """The last origins are the test. Earlier cells that target it are on neither side."""
    has_origin = panel.core.any(2)
    total = has_origin.sum(1, keepdims=True)
    test = has_origin.cumsum(1) > total - np.ceil(share * total - 1e-9)
    first_test = np.take_along_axis(panel.grid.origin, test.argmax(1)[:, None], 1)
    early = np.where(panel.time <= first_test[..., None], VALIDATION, 0)
    return np.where(test[..., None], TEST, early).astype(np.int8)


def _leaks(panel: Panel) -> int:
    test = np.asarray(panel.measuring.any(2))
    first_test = np.take_along_axis(panel.grid.origin, test.argmax(1)[:, None], 1)
    late = (panel.time > first_test[..., None]) & np.reshape(test.any(1), (-1, 1, 1))
    return int((panel.selecting & late).sum())


def _errors_on_gaps(panel: Panel, kept: Mask, scale: Floats) -> Floats:
    """Total and number of the kept models' scaled errors: on dropped cells, and on the others."""
    totals = np.zeros((2, 2))
    unit = np.nan_to_num(scale, nan=1.0)[:, None, None]
    for model in np.flatnonzero(kept.any(1)):
        error = np.abs(panel.read([model])[0] - panel.truth) / unit
        scored = ~np.isnan(error) & kept[model, :, None, None]
        for row, cells in enumerate((panel.core & ~panel.common, panel.common)):
            totals[row] += masked_sum(error, cells & scored, (0, 1, 2)), (cells & scored).sum()
    return totals
