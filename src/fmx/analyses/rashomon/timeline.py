"""One observation per origin: how series line up in time, and how far their windows overlap."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fmx.archive.dates import TICK_SPAN
from fmx.archive.panel import Panel
from fmx.archive.study import Study
from fmx.arrays import Floats, Ints, Mask, masked_sum

Cells = Callable[[Panel], Mask]


@dataclass(frozen=True)
class Timeline:
    """Gives each window a slot. Without `dates`, the slot is its rank from its series' end."""

    cells: Cells
    per_series: bool
    length: int = 0
    dates: Ints | None = None

    def place(self, panel: Panel) -> "Slots":
        cells = self.cells(panel)
        windows = np.asarray(cells.any(2))
        length = panel.shape[1] if self.per_series else self.length
        if self.dates is None:
            slot = length - windows[:, ::-1].cumsum(1)[:, ::-1]
        else:
            slot = np.searchsorted(self.dates, panel.grid.origin)
        series = np.nonzero(windows)[0]
        index = slot[windows] + self.per_series * series * length
        return Slots(panel, cells, windows, index, (len(cells) if self.per_series else 1, length))


@dataclass
class Slots:
    """A panel's windows on a timeline."""

    panel: Panel
    cells: Mask
    windows: Mask
    index: Ints
    """Each window's flat index in `shape`, which is (group, slot)."""
    shape: tuple[int, int]

    def sums(self, values: Floats, cells: Mask) -> Floats:
        """Add up (model, series, origin, horizon) over some of the cells: (model, group, slot)."""
        return np.stack([self._add(row) for row in masked_sum(values, cells, -1)])

    def counts(self, cells: Mask) -> Floats:
        return self._add(cells.sum(-1))

    def overlap(self) -> Ints:
        """(group,): the most slots that start inside one window. ceil(H / stride) if regular."""
        horizons, has = self.panel.grid.horizons, self.cells.any(1)
        # A window reaches from its origin, even if only a far horizon is forecast.
        span = np.where(has, horizons, 0).max(1) - np.where(has, horizons, 1).min(1).clip(max=1) + 1
        series = np.nonzero(self.windows)[0]
        start = series * TICK_SPAN + self.panel.grid.origin_tick[self.windows]
        last = np.searchsorted(start, start + span[series]) - 1
        most = np.ones(self.shape[0], np.int64)
        np.maximum.at(most, self.index // self.shape[1], self.index[last] - self.index + 1)
        return most

    def _add(self, by_window: np.ndarray) -> Floats:
        size = self.shape[0] * self.shape[1]
        sums = np.bincount(self.index, by_window[self.windows], size)
        return np.asarray(sums, float).reshape(self.shape)


def line_up(study: Study, cells: Cells, quantiles: bool) -> Timeline:
    """By date if most series share an origin, and else by rank from the end."""
    if study.options.per_series:
        return Timeline(cells, per_series=True)
    origins, sharing, windows = map(
        np.concatenate, zip(*study.map(partial(_origins, cells), "Aligning origins", quantiles))
    )
    dates, which = np.unique(origins, return_inverse=True)
    if 2 * np.bincount(which, sharing).max() > np.count_nonzero(windows):
        return Timeline(cells, False, len(dates), dates)
    study.notes.append(
        "No origin is shared by most series, so the tests align origins by rank from the end."
    )
    return Timeline(cells, False, int(windows.max()))


def _origins(cells: Cells, panel: Panel) -> tuple[Ints, Ints, Ints]:
    windows = cells(panel).any(2)
    return *np.unique(panel.grid.origin[windows], return_counts=True), windows.sum(1)
