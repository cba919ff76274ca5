"""The quantile levels that all scored models share, and the cells in which they all have them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fmx.archive.archive import Archive
from fmx.archive.catalog import FIRST_LEVEL
from fmx.archive.panel import Panel, SharedLevels
from fmx.archive.store import Held, Store
from fmx.arrays import Mask, ratio
from fmx.wording import count, listing


def levels_in_common(archive: Archive, panels: Sequence[Panel], kept: Mask) -> Mask:
    """(level, group), given the kept models (model, group)."""
    levels = len(archive.catalog.levels)
    shared = np.zeros((levels, kept.shape[1]), bool)
    has = np.zeros((len(kept), levels, 1), bool)
    for panel in panels if levels else ():
        block, own = panel.block, kept[:, None, panel.groups]
        level = block.extra_variant - FIRST_LEVEL
        rows = (level >= 0) & (level < levels)
        present = block.extra_cells[rows] > 0
        if panel.setting.options.per_series:
            has = np.zeros((len(kept), levels, panel.shape[0]), bool)
        else:
            present = np.asarray(present.any(1, keepdims=True))
        has[block.extra_model[rows], level[rows]] |= present
        shared[:, panel.groups] = (has | ~own).all(0) & own.any(0)
    return shared


def share_levels(
    archive: Archive, panels: Sequence[Panel], kept: Mask, shared: Mask, notes: list[str]
) -> list[SharedLevels]:
    index = np.flatnonzero(shared.any(1))
    weights = ratio(shared[index], shared.sum(0), 0.0)
    own = [
        SharedLevels(index, np.broadcast_to(weights[:, panel.groups], (len(index), panel.shape[0])))
        for panel in panels
    ]
    tasks = ((replace(p, shared=levels), kept[:, p.groups]) for p, levels in zip(panels, own))
    work = partial(_complete_cells, archive.store)
    cells, lacking, crossed = zip(*archive.runner.map(work, tasks, "Checking quantiles", len(own)))
    if 0 < len(index) < len(shared):
        spelled = listing(f"{level:g}" for level in archive.catalog.levels[index])
        notes.append(f"Quantile scores use the levels that all models share: {spelled}.")
    if sum(lacking):
        left_out = count(sum(lacking), "cell")
        notes.append(f"Quantile scores leave out {left_out} where a model lacks a level.")
    if sum(crossed):
        notes.append(f"Quantiles cross in {count(sum(crossed), 'forecast')}, scored as given.")
    return [replace(levels, cells=held) for levels, held in zip(own, cells)]


def _complete_cells(store: Store, task: tuple[Panel, Mask]) -> tuple[Held[Mask], int, int]:
    """The cells with every shared level, the number without, and the number of crossings."""
    panel, kept = task
    assert panel.shared is not None
    used = (panel.shared.weights > 0)[:, :, None, None]
    cells, crossed = panel.common.copy(), 0
    for forecasts in panel.chunks(extras=True) if used.any() else ():
        counted = kept[forecasts.models, :, None, None]
        below = np.full(forecasts.quantiles[:, 0].shape, -np.inf)
        lacks, crosses = np.zeros((2, *below.shape), bool)
        for values, uses in zip(forecasts.quantiles.swapaxes(0, 1), used):
            values = values if uses.all() else np.where(uses, values, below)
            lacks |= np.isnan(values)
            crosses |= values < below
            below = values
        cells &= ~(lacks & counted).any(0)
        crossed += int((crosses & counted & panel.common).sum())
    return store.hold(cells, cells.nbytes), int(panel.common.sum() - cells.sum()), crossed
