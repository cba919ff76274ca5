"""An archive under one set of options: who is compared, on which cells, at what scale."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from fmx.archive.archive import Archive
from fmx.archive.catalog import BLOCK_VALUES, FIRST_LEVEL
from fmx.archive.coverage import Survey, measure_coverage
from fmx.archive.panel import Forecasts, Panel, Setting, SharedLevels
from fmx.archive.store import Held, Store
from fmx.arrays import Floats, Mask, ratio
from fmx.errors import InputError
from fmx.options import Options
from fmx.readers.source import VALIDATION
from fmx.wording import count, listing

T = TypeVar("T")
Arrays = dict[str, Any]
Work = Callable[[Panel], Callable[[Forecasts], Arrays]]
"""Prepares for a panel, and returns what measures a few models: arrays (model, series, ...)."""


class Study:
    """Results come by *group*: a single one, or under --per-series one for each series.

    Work may run on another machine, so it must not refer to the study or the archive.
    """

    def __init__(self, archive: Archive, options: Options) -> None:
        if options.holdout and archive.has_split:
            raise InputError("The archive has its own split column. Leave out --holdout.")
        self.archive, self.options = archive, options
        self.notes = list(archive.notes)
        self.has_split = archive.has_split or bool(options.holdout)
        self.groups = len(archive.series) if options.per_series else 1
        self.coverage, core = measure_coverage(archive, options.per_series)
        """(model, group)."""
        self.kept: Mask = self.coverage >= max(options.min_coverage - 1e-12, 1e-300)
        self._check_coverage(core > 0)

        setting = Setting(options, archive.horizons, archive.catalog.levels, archive.float32)
        tasks = [(block, self.kept[:, self._groups_of(block.series)]) for block in archive.blocks]
        panels, found = zip(
            *archive.runner.map(Survey(setting, archive.store, archive.has_split), tasks, "Scaling")
        )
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
        self._check_cells(core > 0)
        self._note_scales(by_series["no_history"])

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
            yield panel, _joined([next(outputs) for _ in own])

    def totals(self, work: Work, label: str, quantiles: bool = False) -> Arrays:
        """The arrays summed over each group's series: (model, group, ...)."""
        if not self.options.per_series:
            work = partial(_summed, work)
        outputs = (arrays for _, arrays in self.by_model(work, label, quantiles))
        if self.options.per_series:
            return _joined(list(outputs), axis=1)
        totals = next(outputs)
        for arrays in outputs:
            totals = {name: total + arrays[name] for name, total in totals.items()}
        return totals

    def require_truths(self, command: str) -> None:
        if not self.has_truths:
            where = " in the validation cells" if self.counts["scored"] else ""
            raise InputError(
                f"{command} needs truths, and no forecast{where} has one. Add a truth column or pass --truth."
            )

    def series_names(self, chosen: Mask, most: int = 6) -> str:
        return listing(self.archive.series.filter(chosen), most)

    @cached_property
    def level_mask(self) -> Mask:
        """(level, group): the archive's quantile levels that all of a group's kept models have."""
        levels = len(self.archive.catalog.levels)
        shared = np.zeros((levels, self.groups), bool)
        has = np.zeros((len(self.kept), levels, 1), bool)
        for block in self.archive.blocks if levels else ():
            level = block.extra_variant - FIRST_LEVEL
            rows = (level >= 0) & (level < levels)
            cells = block.extra_cells[rows] > 0
            if self.options.per_series:
                has = np.zeros((len(self.kept), levels, cells.shape[1]), bool)
            has[block.extra_model[rows], level[rows]] |= (
                cells if self.options.per_series else cells.any(1, keepdims=True)
            )
            kept = self.kept[:, None, self._groups_of(block.series)]
            shared[:, self._groups_of(block.series)] = (has | ~kept).all(0) & kept.any(0)
        return shared

    @property
    def levels(self) -> Floats:
        """The levels that some group shares; `Forecasts.quantiles` has these. Empty if none."""
        return self.archive.catalog.levels[self.level_mask.any(1)]

    @cached_property
    def _shared_levels(self) -> list[SharedLevels]:
        index = np.flatnonzero(self.level_mask.any(1))
        weights = ratio(self.level_mask[index], self.level_mask.sum(0), 0.0)
        own = [
            np.broadcast_to(weights[:, p.groups], (len(index), p.shape[0])) for p in self._panels
        ]
        tasks = (
            (replace(p, shared=SharedLevels(index, w)), self.kept[:, p.groups])
            for p, w in zip(self._panels, own)
        )
        work = partial(_quantile_cells, self.archive.store)
        cells, lacking, crossed = zip(
            *self.archive.runner.map(work, tasks, "Checking quantiles", len(own))
        )
        if len(index) and len(index) < len(self.archive.catalog.levels):
            self.notes.append(
                f"Quantile scores use the levels that all models share: {listing(map('{:g}'.format, self.levels))}."
            )
        if sum(lacking):
            self.notes.append(
                f"Quantile scores leave out {count(sum(lacking), 'cell')} where a model lacks a level."
            )
        if sum(crossed):
            self.notes.append(
                f"Quantiles cross in {count(sum(crossed), 'forecast')}, scored as given."
            )
        return [SharedLevels(index, w, held) for w, held in zip(own, cells)]

    def _groups_of(self, series: slice) -> slice:
        return series if self.options.per_series else slice(0, 1)

    def _check_coverage(self, has_core: Mask) -> None:
        models, options = self.archive.models, self.options
        if not has_core.any():
            way = "Check that their origins match" if options.per_series else "Try --per-series"
            raise InputError(
                f"No cell is forecast by more than half of the {len(models)} models, so they cannot"
                f" be compared. {way}, or choose some with --models."
            )
        if not has_core.all():
            self.notes.append(
                f"Left out, since no cell is forecast by over half the models: series {self.series_names(~has_core)}."
            )
        low = ~self.kept & ((self.coverage > 0) | (not options.per_series))
        order = np.argsort(-np.nanmax(self.coverage, 1), kind="stable")
        details = [
            f"{models[m]} (in {low[m].sum():,} series)" if options.per_series else f"{models[m]} ({np.floor(1000 * self.coverage[m, 0]) / 10:g}%)"
            for m in order if low[m].any()
        ]  # fmt: skip
        limit = f"{100 * options.min_coverage:g}% of the cells"
        if not self.kept.any():
            raise InputError(
                f"No model covers {limit}: {listing(details, 10)}. Lower --min-coverage."
            )
        if details:
            self.notes.append(
                f"Left out for covering under {limit} (--min-coverage): {listing(details, 12)}."
            )

    def _check_cells(self, has_core: Mask) -> None:
        counts = self.counts
        if not counts["common"]:
            raise InputError(
                "No cell is forecast by all of the models that are kept. Raise --min-coverage, choose"
                " some with --models, or try --per-series."
            )
        for side in ("validation", "test") if self.has_split else ():
            if not counts[side]:
                way = "Mark some rows so, or remove the split column."
                if self.options.holdout:
                    way = "There are too few origins for this horizon: change --holdout, or add origins."
                raise InputError(f"The {side} side of the split has no cells. {way}")
        if outside := self.archive.counts["cells"] - counts["core"]:
            self.notes.append(
                f"{count(outside, 'cell')} dropped for everyone, since no more than half the"
                " models forecast there."
            )
        if dropped := counts["core"] - counts["common"]:
            gaps = counts["gaps"]
            whose = [
                f"{self.archive.models[m]} ({gaps[m]:,})"
                for m in np.argsort(-gaps, kind="stable")
                if gaps[m]
            ]
            note = f"{count(dropped, 'cell')} dropped for everyone, for gaps in {listing(whose) or 'every model'}."
            there, elsewhere = ratio(*counts["errors"].T)
            if there >= 0 and elsewhere > 0:
                note += (
                    f" The others' errors there were {there / elsewhere:.2f} times those elsewhere."
                )
            self.notes.append(note)
        if (has_core & ~self.in_use).any():
            self.notes.append(
                f"Left out, with no cell that all models share: series {self.series_names(has_core & ~self.in_use)}."
            )
        if self.has_truths and counts["scored"] < counts["common"]:
            self.notes.append(f"No truth for {count(counts['common'] - counts['scored'], 'cell')}.")
        if counts["leaks"]:
            self.notes.append(
                f"The test period is the target of {count(counts['leaks'], 'validation cell')}, used as given."
            )
        if counts["neither"]:
            why = (
                "they target the test period"
                if self.options.holdout
                else "the split column says neither"
            )
            self.notes.append(
                f"In neither validation nor test: {count(counts['neither'], 'cell')}, since {why}."
            )

    def _note_scales(self, no_history: Mask) -> None:
        if not self.has_scale:
            self.notes.append("No series has a scale, so figures are in the data's own units.")
            return
        unscaled = self.in_use & np.isnan(self.scale)
        if unscaled.any():
            self.notes.append(
                f"Left out of scaled figures, with a scale of 0 or none: series {self.series_names(unscaled)}."
            )
        borrowed = self.in_use & no_history & ~unscaled
        if borrowed.any():
            which = "" if borrowed.all() else f" of series {self.series_names(borrowed)}"
            self.notes.append(
                f"With no history before the first target, the scale{which} comes from the truths of the"
                " selection cells. Pass --truth to give history."
            )


def _measure(work: Work, task: tuple[Panel, slice]) -> Arrays:
    panel, models = task
    measure = work(panel)
    return _joined(
        [measure(forecasts) for forecasts in panel.chunks(models, panel.shared is not None)]
    )


def _summed(work: Work, panel: Panel) -> Callable[[Forecasts], Arrays]:
    measure = work(panel)
    return lambda forecasts: {k: v.sum(1, keepdims=True) for k, v in measure(forecasts).items()}


def _joined(parts: list[Arrays], axis: int = 0) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}


def _quantile_cells(store: Store, task: tuple[Panel, Mask]) -> tuple[Held[Mask], int, int]:
    panel, kept = task
    assert panel.shared is not None
    used = (panel.shared.weights > 0)[:, :, None, None]
    cells, crossed = panel.common.copy(), 0
    for forecasts in panel.chunks(extras=True) if used.any() else ():
        counted = kept[forecasts.models, :, None, None]
        highest = np.full(forecasts.quantiles[:, 0].shape, -np.inf)
        lacks, crosses = np.zeros(highest.shape, bool), np.zeros(highest.shape, bool)
        for values, uses in zip(forecasts.quantiles.swapaxes(0, 1), used):
            values = values if uses.all() else np.where(uses, values, highest)
            lacks |= np.isnan(values)
            crosses |= values < highest
            highest = values
        cells &= ~(lacks & counted).any(0)
        crossed += int((crosses & counted & panel.common).sum())
    return store.hold(cells, cells.nbytes), int(panel.common.sum() - cells.sum()), crossed


def runs(outputs: Iterable[tuple[slice, T]]) -> Iterator[tuple[slice, Iterator[T]]]:
    """Split ordered outputs into runs that belong to the same groups."""
    for groups, run in groupby(outputs, key=lambda output: output[0]):
        yield groups, (value for _, value in run)
