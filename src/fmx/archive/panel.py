"""What an analysis sees of one block: its cells, truths and scales, and its models' forecasts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fmx.archive.block import Block, Grid
from fmx.archive.catalog import FIRST_LEVEL
from fmx.archive.dates import Dates
from fmx.archive.keys import Integers, starts
from fmx.archive.scales import rolling_scale
from fmx.archive.store import Cube, Held
from fmx.arrays import Floats, Ints, Mask, run_starts
from fmx.errors import InputError
from fmx.options import Options
from fmx.readers.source import TEST, VALIDATION

_CHUNK_VALUES = 1 << 17


@dataclass
class Masks:
    core: Mask
    common: Mask
    side: Integers | None
    """VALIDATION, TEST or 0 for each cell; None where all cells serve both ends."""


@dataclass(frozen=True)
class Setting:
    """What every panel of a study shares."""

    options: Options
    horizons: Ints
    levels: Floats
    float32: bool

    def transformed(self, values: Floats, what: str) -> Floats:
        if self.options.transform is None:
            return values
        shift = float(self.options.transform == "log1p")
        for value in values[values <= -shift][:1]:
            way = "Leave out --transform" + ("." if shift else ", or use log1p.")
            raise InputError(
                f"--transform {self.options.transform} cannot take the {what} {value:g}. {way}"
            )
        return np.log1p(values) if shift else np.log(values)

    def restored(self, values: Floats) -> Floats:
        """The inverse of `transformed`."""
        if self.options.transform is None:
            return values
        return np.expm1(values) if self.options.transform == "log1p" else np.exp(values)


@dataclass
class SharedLevels:
    """The quantile levels that all scored models share."""

    index: Ints
    """Into the archive's levels."""
    weights: Floats
    """(level, series): 1 / the number of levels that the series uses, or 0 for one it does not."""
    cells: Held[Mask] | None = None


@dataclass
class Panel:
    """Arrays are (series, origin, horizon) unless said otherwise, and masks hold for all models.

    It is cheap to copy and to send: arrays are loaded when first used.
    """

    block: Block
    setting: Setting
    masks: Held[Masks]
    scale: Floats
    """(series,) mean absolute naive error: NaN if there is none, and 1 if no series has one."""
    squared_scale: Floats
    shared: SharedLevels | None = None
    measured_side: int = TEST

    @property
    def series(self) -> slice:
        """Its range of the archive's series."""
        return self.block.series

    @property
    def groups(self) -> slice:
        """Its range of the study's groups: one per series under --per-series, else the only one."""
        return self.series if self.setting.options.per_series else slice(0, 1)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.block.shape

    @cached_property
    def grid(self) -> Grid:
        return self.block.grid.get()

    @cached_property
    def point(self) -> Cube:
        """As stored: `read` and `span` apply the transform."""
        return self.block.point.opened()

    @cached_property
    def extras(self) -> Cube:
        return self.block.extras.opened()

    @cached_property
    def dates(self) -> Dates:
        dates = self.grid.dates
        return replace(dates, truth=self.setting.transformed(dates.truth, "truth"))

    @cached_property
    def truth(self) -> Floats:
        copies = self.dates.copies
        date = self.grid.date.reshape(copies, -1)[0]
        truth = self.dates.truth.reshape(copies, -1).take(date, 1)
        truth[:, np.flatnonzero(date < 0)] = np.nan
        return truth.reshape(self.shape)

    @cached_property
    def time(self) -> Ints:
        """Each cell's target, for `Archive.times`. Meaningless in padding."""
        return self.dates.times(self.grid.date)

    @cached_property
    def known(self) -> Mask:
        return ~np.isnan(self.truth) if np.isnan(self.dates.truth).any() else self.grid.date >= 0

    @cached_property
    def _masks(self) -> Masks:
        return self.masks.get()

    @property
    def core(self) -> Mask:
        """Cells that more than half of the models forecast."""
        return self._masks.core

    @property
    def common(self) -> Mask:
        """Core cells that every kept model forecasts."""
        return self._masks.common

    @property
    def side(self) -> Integers | None:
        return self._masks.side

    @cached_property
    def selecting(self) -> Mask:
        """Core cells of the validation side, or all where there is no split."""
        return self.core if self.side is None else self.core & (self.side == VALIDATION)

    @cached_property
    def measuring(self) -> Mask:
        """Core cells of the test side, or all where there is no split."""
        return self.core if self.side is None else self.core & (self.side == self.measured_side)

    @cached_property
    def with_quantiles(self) -> Mask:
        """Common cells where every kept model has every shared level."""
        assert self.shared is not None and self.shared.cells is not None
        return self.shared.cells.get()

    def widen(self, values: Any) -> Any:
        """Spread a last axis of this panel's horizons over all the archive's, with zeros."""
        out = np.zeros((*values.shape[:-1], len(self.setting.horizons)), values.dtype)
        out[..., np.searchsorted(self.setting.horizons, self.grid.horizons)] = values
        return out

    def loss_scale(self, squared: bool, rolling: bool) -> Floats:
        """What divides a cell's error: (series, origin or 1, 1). NaN leaves it out."""
        if not rolling:
            return (self.squared_scale if squared else self.scale)[:, None, None]
        return rolling_scale(
            self.dates, self.grid, self.core, self.setting.options.season, squared
        )[..., None]

    @cached_property
    def previous(self) -> Ints:
        """The flat index of the same target's core cell at the previous core origin, or -1."""
        date, core, shifts = self._unlike(self.core)
        rank = np.repeat(core.any(2).cumsum(1), self.shape[2])
        cells, date = _by_target(date, core)
        rank = rank[cells]
        revised = np.flatnonzero((date[1:] == date[:-1]) & (rank[1:] - rank[:-1] == 1))
        previous = np.full((len(shifts), core.size), -1)
        previous[:, cells[revised + 1]] = cells[revised] + shifts
        return previous.reshape(self.shape)

    def chains(self, mask: Mask | None = None) -> Ints:
        """(rank, target): flat indices of each target's cells in the mask, oldest first, then -1.

        Targets are in order of series and time. Without a mask, every cell takes part.
        """
        cells, first, sizes = self.targets(self.grid.date >= 0 if mask is None else mask)
        rank = np.arange(sizes.max(initial=0))[:, None]
        return np.where(rank < sizes, cells.take(first + rank, mode="clip"), -1)

    def targets(self, mask: Mask) -> tuple[Ints, Ints, Ints]:
        """The mask's flat cells by target, oldest first; and each target's first place and size."""
        date, mask, shifts = self._unlike(mask)
        cells, date = _by_target(date, mask)
        first = run_starts(date)
        sizes = np.tile(np.diff(first, append=len(cells)), len(shifts))
        return (cells + shifts).ravel(), sizes.cumsum() - sizes, sizes

    def _unlike(self, mask: Mask) -> tuple[Integers, Mask, Ints]:
        """The dates and the mask, and the flat offsets (copy, 1) at which they repeat.

        Where every series has the first one's pattern, as is usual, that one stands for all.
        """
        date = self.grid.date
        pattern = date.reshape(len(date), -1) - date[:, :1, 0]
        rows = 1 if (mask == mask[0]).all() and (pattern == pattern[0]).all() else len(date)
        return date[:rows], mask[:rows], np.arange(0, date.size, date[:rows].size)[:, None]

    def read(self, models: Any = slice(None), *within: Any) -> Floats:
        """Point forecasts (model, series, origin, horizon), or part of the last three axes."""
        return self.setting.transformed(self.point.read(models, *within), "forecast")

    def span(self, models: Ints, cells: slice) -> tuple[Floats, Ints]:
        """Point forecasts over a range of flat cells, uncopied where possible: see `Cube.span`."""
        values, offsets = self.point.span(models, cells)
        if self.setting.options.transform is None:
            return values, offsets
        own = np.stack([values[at + cells.start : at + cells.stop] for at in offsets])
        offsets = np.arange(len(own)) * own.shape[1] - cells.start
        return self.setting.transformed(own.ravel(), "forecast"), offsets

    def chunks(self, models: slice | None = None, extras: bool = False) -> Iterator["Forecasts"]:
        """A few models at a time, so that numpy's temporaries stay in the processor's cache."""
        for part in self.model_slices(_CHUNK_VALUES, extras, models):
            yield Forecasts(self, part)

    def model_slices(self, values: int, extras: bool, within: slice | None = None) -> list[slice]:
        total = self.block.point.shape[0]
        first, last, _ = (within or slice(None)).indices(total)
        rows = 1 + extras * len(self.block.extra_model) // total
        size = max(1, values // (rows * int(np.prod(self.shape))))
        return [slice(start, min(start + size, last)) for start in range(first, last, size)]


def _by_target(date: Integers, mask: Mask) -> tuple[Ints, Ints]:
    """The mask's flat cells and their dates, in order of date and then of origin."""
    cells, keys = np.flatnonzero(mask), date[mask].astype(np.int64)
    keys <<= 32
    keys |= cells
    # Each window's targets are a sorted run, which the stable sort merges five times as fast.
    keys.sort(kind="stable")
    return np.bitwise_and(keys, 0xFFFFFFFF, out=cells), np.right_shift(keys, 32, out=keys)


@dataclass
class Forecasts:
    """Some models' forecasts on a panel, with NaN for missing. Never write to these arrays."""

    panel: Panel
    models: slice

    @cached_property
    def point(self) -> Floats:
        """(model, series, origin, horizon)."""
        return self.panel.read(self.models)

    @cached_property
    def extra_rows(self) -> slice:
        bounds = starts(self.panel.block.extra_model, self.models.stop)
        return slice(int(bounds[self.models.start]), int(bounds[self.models.stop]))

    @cached_property
    def extras(self) -> Floats:
        """(row, series, origin, horizon): every quantile and sample that these models have."""
        values = self.panel.extras.read(self.extra_rows)
        return self.panel.setting.transformed(values, "forecast")

    @property
    def extra_model(self) -> Ints:
        """Each row's index in `point`."""
        return self.panel.block.extra_model[self.extra_rows] - self.models.start

    @property
    def extra_level(self) -> Ints:
        """Each row's index in the archive's levels; negative or past them if it is no quantile."""
        return self.panel.block.extra_variant[self.extra_rows] - FIRST_LEVEL

    @property
    def is_sample(self) -> Mask:
        return self.extra_level >= len(self.panel.setting.levels)

    def samples(self, model: int) -> Floats:
        """(sample, series, origin, horizon) of one of these models; no rows if it has none."""
        return self.extras[self.is_sample & (self.extra_model == model)]

    def at_levels(self, levels: Ints) -> Floats:
        """(model, level, series, origin, horizon) at sorted indices into the archive's levels."""
        extras = self.extras
        shape = (self.models.stop - self.models.start, len(levels), *self.panel.shape)
        rows = np.flatnonzero(np.isin(self.extra_level, levels))
        if len(rows) == len(extras) == shape[0] * shape[1]:
            return extras.reshape(shape)
        out = np.full(shape, np.nan)
        out[self.extra_model[rows], np.searchsorted(levels, self.extra_level[rows])] = extras[rows]
        return out

    @cached_property
    def quantiles(self) -> Floats:
        """(model, level, series, origin, horizon) at the study's shared levels."""
        assert self.panel.shared is not None
        return self.at_levels(self.panel.shared.index)
