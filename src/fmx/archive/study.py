"""An archive under one set of options: who is compared, on which cells, at what scale."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from fmx.archive.archive import Archive
from fmx.archive.catalog import BLOCK_VALUES
from fmx.archive.coverage import Survey, measure_coverage
from fmx.archive.levels import levels_in_common, share_levels
from fmx.archive.omissions import check_cells, check_coverage, describe_scales
from fmx.archive.panel import Forecasts, Panel, Setting, SharedLevels
from fmx.arrays import Floats, Mask
from fmx.errors import InputError
from fmx.options import Options
from fmx.readers.source import VALIDATION
from fmx.wording import listing

T = TypeVar("T")
Arrays = dict[str, Any]
Totals = tuple[slice, Arrays]
"""Some groups, and their arrays (model, group, ...)."""
Work = Callable[[Panel], Callable[[Forecasts], Arrays]]
"""Prepares for a panel, and returns what measures a few models: arrays (model, series, ...)."""


class Study:
    """Results come by *group*: a single one, or under --per-series one for each series.

    Work may run on another machine, so it must not refer to the study or the archive.
    """

    def __init__(self, archive: Archive, options: Options, uses_scale: bool = True) -> None:
        if options.holdout and archive.has_split:
            raise InputError("The archive has its own split column. Leave out --holdout.")
        self.archive, self.options = archive, options
        self.notes = list(archive.notes)
        self.has_split = archive.has_split or bool(options.holdout)
        self.groups = len(archive.series) if options.per_series else 1
        self.coverage, core = measure_coverage(archive, options.per_series)
        """(model, group)."""
        self.kept: Mask = self.coverage >= max(options.min_coverage - 1e-12, 1e-300)
        self.notes += check_coverage(archive, options, self.coverage, self.kept, core > 0)

        setting = Setting(options, archive.horizons, archive.catalog.levels, archive.float32)
        tasks = [
            (block, self.kept[:, block.series] if options.per_series else self.kept)
            for block in archive.blocks
        ]
        survey = Survey(setting, archive.store, archive.has_split)
        panels, found = zip(*archive.runner.map(survey, tasks, "Scaling"))
        by_series = {k: np.concatenate([c.pop(k) for c in found]) for k in ("common", "no_history")}
        self.counts = {name: sum(counts[name] for counts in found) for name in found[0]}
        self.counts |= {"core": int(core.sum()), "common": int(by_series["common"].sum())}
        self.in_use: Mask = by_series["common"] > 0
        """(series,): it has cells that all kept models forecast."""
        self.has_truths = bool(self.counts["selection"])
        self.scale = np.concatenate([panel.scale for panel in panels])
        self.has_scale = bool((self.in_use & ~np.isnan(self.scale)).any())
        if not self.has_scale:
            self.scale = np.ones(len(self.scale))
            ones = [self.scale[panel.series] for panel in panels]
            panels = tuple(replace(p, scale=one, squared_scale=one) for p, one in zip(panels, ones))
        self._panels = panels
        self.notes += check_cells(archive, options, self.counts, (core > 0) & ~self.in_use)
        if uses_scale:
            scale = self.scale if self.has_scale else None
            self.notes += describe_scales(archive, scale, self.in_use, by_series["no_history"])

    def panels(self, quantiles: bool = False) -> Iterator[Panel]:
        """Fresh copies, so that what one loads is freed with it."""
        shared = self._shared_levels if quantiles else [None] * len(self._panels)
        return (replace(panel, shared=levels) for panel, levels in zip(self._panels, shared))

    def on_validation(self) -> "Study":
        """The same study measured on its selection cells, for figures that decide a choice."""
        view = copy(self)
        view._panels = tuple(replace(panel, measured_side=VALIDATION) for panel in self._panels)
        return view

    def map(self, work: Callable[[Panel], T], label: str, quantiles: bool = False) -> Iterator[T]:
        """Run on each panel, whole, and yield in order of series."""
        return self.archive.runner.map(work, self.panels(quantiles), label, len(self._panels))

    def by_model(
        self, work: Work, label: str, quantiles: bool = False, task_values: int = BLOCK_VALUES
    ) -> Iterator[tuple[Panel, Arrays]]:
        """Each panel with its arrays for all models, kept or not. Large panels are cut by model."""
        parts = [panel.model_slices(task_values, quantiles) for panel in self._panels]
        tasks = (
            (replace(p), part) for p, own in zip(self.panels(quantiles), parts) for part in own
        )
        outputs = self.archive.runner.map(
            partial(_measure, work), tasks, label, sum(map(len, parts))
        )
        for panel, own in zip(self.panels(quantiles), parts):
            yield panel, joined([next(outputs) for _ in own])

    def totals(self, work: Work, label: str, quantiles: bool = False) -> Arrays:
        """The arrays summed over each group's series: (model, group, ...)."""
        return joined([arrays for _, arrays in self.by_groups(work, label, quantiles)], axis=1)

    def by_groups(self, work: Work, label: str, quantiles: bool = False) -> Iterator[Totals]:
        """As `totals`, for a run of groups at a time, since all together may not fit in memory."""
        if not self.options.per_series:
            work = partial(_summed, work)
        return self.add_up(arrays for _, arrays in self.by_model(work, label, quantiles))

    def add_up(self, by_panel: Iterable[Arrays]) -> Iterator[Totals]:
        """From each panel's arrays (model, its groups, ...) to what `by_groups` yields."""
        outputs = iter(by_panel)
        if self.options.per_series:
            yield from zip((panel.groups for panel in self._panels), outputs, strict=True)
            return
        totals = next(outputs)
        for arrays in outputs:
            totals = {name: total + arrays[name] for name, total in totals.items()}
        yield slice(0, 1), totals

    def require_truths(self, command: str) -> None:
        if not self.has_truths:
            where = " in the validation cells" if self.counts["scored"] else ""
            raise InputError(
                f"{command} needs truths, and no forecast{where} has one."
                " Add a truth column or pass --truth."
            )

    def series_names(self, chosen: Mask, most: int = 6) -> str:
        return listing(self.archive.series.filter(chosen), most)

    @cached_property
    def level_mask(self) -> Mask:
        """(level, group): the archive's quantile levels that all of a group's kept models have."""
        return levels_in_common(self.archive, self._panels, self.kept)

    @property
    def levels(self) -> Floats:
        """The levels that some group shares; `Forecasts.quantiles` has these. Empty if none."""
        return self.archive.catalog.levels[self.level_mask.any(1)]

    @cached_property
    def _shared_levels(self) -> list[SharedLevels]:
        return share_levels(self.archive, self._panels, self.kept, self.level_mask, self.notes)


def _measure(work: Work, task: tuple[Panel, slice]) -> Arrays:
    panel, models = task
    measure = work(panel)
    return joined(
        [measure(forecasts) for forecasts in panel.chunks(models, panel.shared is not None)]
    )


def _summed(work: Work, panel: Panel) -> Callable[[Forecasts], Arrays]:
    measure = work(panel)
    return lambda forecasts: {k: v.sum(1, keepdims=True) for k, v in measure(forecasts).items()}


def joined(parts: list[Arrays], axis: int = 0) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}
