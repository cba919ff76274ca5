"""The 80% intervals' coverage and width, by which a realistic model can be passed over."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fmx.analyses.frontier.points import scored_sides
from fmx.archive.block import Block
from fmx.archive.catalog import FIRST_LEVEL
from fmx.archive.panel import Panel
from fmx.archive.study import Study
from fmx.arrays import Floats, Ints, Mask, ratio
from fmx.measures.fronts import at
from fmx.wording import count

ENDS, NOMINAL = (0.1, 0.9), 0.8
WORST_COVERAGE_CHANGE, WORST_WIDTH_CHANGE = 0.05, 0.25
_ROUNDING = 1e-9


@dataclass
class Calibration:
    """Arrays (model, group), NaN without an interval. Changes are from the accurate model."""

    coverage: Floats
    width: Floats
    accurate: Ints

    @property
    def coverage_error_change(self) -> Floats:
        error = np.abs(self.coverage - NOMINAL)
        return error - at(error, self.accurate)

    @property
    def width_change(self) -> Floats:
        return ratio(self.width, at(self.width, self.accurate)) - 1

    @property
    def rejected(self) -> Mask:
        error = self.coverage_error_change
        wider = self.width > (1 + WORST_WIDTH_CHANGE + _ROUNDING) * at(self.width, self.accurate)
        return (error > WORST_COVERAGE_CHANGE + _ROUNDING) | (wider & (error > -_ROUNDING))


def measure_intervals(study: Study) -> Floats:
    """(side, coverage or width / scale, model, group), on cells that all with intervals share."""
    levels, per_series = study.archive.catalog.levels, study.options.per_series
    ends = FIRST_LEVEL + np.flatnonzero(np.isin(levels, ENDS))
    totals = np.zeros((1 + study.has_split, 3, *study.kept.shape))
    if len(ends) == 2:
        has = np.concatenate([_has_ends(block, ends) for block in study.archive.blocks], 1)
        has = study.kept & (has if per_series else has.any(1, keepdims=True))
        lacking = 0
        for groups, sums, lost in study.map(partial(_sums, ends, has), "Checking intervals"):
            totals[..., groups] += sums if per_series else sums.sum(-1, keepdims=True)
            lacking += lost
        if lacking:
            study.notes.append(
                f"Calibration leaves out {count(lacking, 'cell')} where a model lacks its interval."
            )
    elif len(levels):
        study.notes.append("Calibration is not checked: it needs the quantiles 0.1 and 0.9.")
    return ratio(totals[:, :2], totals[:, 2:])


def _has_ends(block: Block, ends: Ints) -> Mask:
    has = np.zeros((2, *block.point_cells.shape), bool)
    for end, variant in zip(has, ends):
        rows = block.extra_variant == variant
        end[block.extra_model[rows]] = block.extra_cells[rows] > 0
    return has[0] & has[1]


def _sums(ends: Ints, has: Mask, panel: Panel) -> tuple[slice, Floats, int]:
    block, has, scale = panel.block, has[:, panel.groups, None, None], panel.scale[:, None, None]

    def interval(model: int) -> Floats:
        rows = np.flatnonzero((block.extra_model == model) & np.isin(block.extra_variant, ends))
        if len(rows) < 2:
            return np.full((2, *panel.shape), np.nan)
        return panel.setting.transformed(panel.extras.read(rows.tolist()), "quantile")

    models = np.flatnonzero(has.any((1, 2, 3))).tolist()
    lacking = np.zeros(panel.shape, bool)
    for model in models:
        lacking |= np.isnan(interval(model)).any(0) & has[model]
    sides = np.array(scored_sides(panel)) & ~np.isnan(scale)
    sums = np.zeros((len(sides), 3, len(has), panel.shape[0]))
    for model in models:
        (low, high), cells = interval(model), sides & ~lacking & has[model]
        sums[:, 0, model] = (cells & (low <= panel.truth) & (panel.truth <= high)).sum((2, 3))
        sums[:, 1, model] = np.where(cells, (high - low) / scale, 0.0).sum((2, 3))
        sums[:, 2, model] = cells.sum((2, 3))
    return panel.groups, sums, int((sides & lacking).sum())
