"""Place a block's cells on their series' calendars: targets, horizons, origins and truths."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fmx.archive import calendar_checks as checks
from fmx.archive.alike import agreed_truths, first_of_alike
from fmx.archive.calendar_gaps import close_holidays, fold_leads
from fmx.archive.cell_rows import CellRows
from fmx.archive.dates import Dates
from fmx.archive.implied_steps import steps_without_targets
from fmx.archive.steps import DAYS, Step, Steps
from fmx.archive.timeline import BlockSeries, DraftDates, Windows
from fmx.arrays import Floats, Ints
from fmx.readers.clock import Clock, instants


@dataclass
class Placed:
    """Cells in sorted order. A window is the cells of one series and origin.

    Where series are alike, windows, cells and steps are the first one's: see `Dates.copies`.
    """

    window_start: Ints
    window_series: Ints
    origin: Ints
    origin_tick: Ints
    horizon: Ints
    date: Ints
    """Each cell's index in `dates`."""
    dates: Dates
    steps: Steps
    rounded: bool
    holidays: int
    matched_truths: int


@dataclass
class Calendar:
    clock: Clock
    names: pl.Series
    first_series: int
    step: Step | None
    has_origins: bool
    """If not, a cell's origin is only a label for its window."""

    def place(self, cells: CellRows, truths: CellRows) -> Placed:
        return self._place_first(cells, truths) or self._place_each(cells, truths)

    def _place_first(self, cells: CellRows, truths: CellRows) -> Placed | None:
        """Where all series have the same cells and dates, as is usual, only truths differ."""
        series = len(self.names)
        if series == 1 or cells.time is None:  # Without targets, all series' truths imply a step.
            return None
        own, given = first_of_alike(cells, series), first_of_alike(truths, series)
        if own is None or given is None:
            return None
        placed = replace(self, names=self.names[:1])._place_each(own, given)
        assert given.time is not None and truths.truth is not None
        times = placed.dates.own_time
        dated = times.searchsorted(instants(given.time))
        truth = agreed_truths((series, len(times)), cells.truth, placed.date, truths.truth, dated)
        if truth is None:
            return None
        dates = replace(
            placed.dates, bounds=np.arange(series + 1) * len(times), truth=truth.ravel()
        )
        holidays = placed.holidays * series
        return replace(placed, dates=dates, holidays=holidays, matched_truths=len(truths))

    def _place_each(self, cells: CellRows, truths: CellRows) -> Placed:
        assert cells.origin is not None
        block = BlockSeries(self.names, self.clock)
        windows = Windows.of(cells.series, cells.origin, self.first_series)
        horizon = None if cells.horizon is None else cells.horizon.astype(np.int64, copy=False)
        steps, targets = None, cells.time  # As encoded, since days merge faster than instants.
        if targets is None:
            truths = truths.with_instants()
            assert horizon is not None and truths.time is not None
            given = (self._numbered(truths), truths.time)
            steps = steps_without_targets(
                block, windows, horizon, _truths_of(cells), given, self.step
            )
            targets = steps.advance(self._numbered(cells), instants(cells.origin), horizon)

        own = CellRows(cells.series, time=targets, truth=cells.truth)
        dates, date, rounded = self._merge_dates(block, own, truths)

        first_target = instants(targets[windows.first])
        steps = ticks = steps or self._steps_of_dates(block, dates, windows, first_target)
        anchor = _set_ticks(dates, ticks)
        if cells.time is None and len(crowded := dates.series[dates.crowded()]):
            # Horizons may be weeks where truths or origins are days. Ticks count the shorter.
            finer = np.bincount(crowded, minlength=len(block)) > 0
            ticks = steps.where(finer, block.steps(dates.series, dates.time))
            anchor = _set_ticks(dates, ticks)
        checks.one_date_a_step(block, dates, ticks)

        owner, origin = windows.series, windows.origin
        first_tick = dates.tick[date[windows.first]]
        if self.has_origins:
            origin_tick = (ticks.last_reached(owner, origin) - anchor[owner]) // ticks.length[owner]
            origin_tick -= (origin < first_target) & (origin_tick == first_tick)
        else:
            lead = fold_leads(windows, first_tick, dates.tick[date[windows.last]])
            lead = lead if horizon is None else horizon[windows.first]
            origin, origin_tick = steps.advance(owner, first_target, -lead), first_tick - lead

        if cells.time is not None and self.step is None:
            ahead = steps.coordinates(owner, first_target) - steps.coordinates(owner, origin)
            one_step = self.has_origins & (ahead == steps.length[owner])
            checks.regular(block, dates, steps, owner[one_step])
        holidays = 0
        if self.clock.dated and cells.time is not None:
            holidays = close_holidays(dates, date, steps, windows, origin_tick)
        if horizon is None:
            horizon = dates.tick[date] - np.repeat(origin_tick, windows.sizes)
            checks.horizons_are_near(block, windows, origin, horizon, instants(targets))
        return Placed(
            window_start=windows.first,
            window_series=windows.series,
            origin=origin,
            origin_tick=origin_tick,
            horizon=horizon,
            date=date,
            dates=dates.finished(),
            steps=steps,
            rounded=cells.rounded or rounded,
            holidays=holidays,
            matched_truths=len(truths),
        )

    def _merge_dates(
        self, block: BlockSeries, targets: CellRows, truths: CellRows
    ) -> tuple[DraftDates, Ints, bool]:
        """The dates, each target's index in them, and whether any truth came rounded too."""
        merged, date, given = truths, truths.locate(targets), np.zeros(0, np.int64)
        if date is None:
            own = replace(targets, truth=_truths_of(targets))
            merged, index = CellRows.join([own, truths]).merged()
            date, given = np.split(index, [len(targets)])
        merged = merged.with_instants()
        assert merged.time is not None and merged.truth is not None
        infinite = np.isinf(merged.truth)
        truth = np.where(infinite, np.nan, merged.truth) if infinite.any() else merged.truth
        dates = DraftDates(self._numbered(merged), merged.time, merged.time, truth)
        checks.truths_meet_targets(block, dates, date, given)
        return dates, date, merged.rounded

    def _numbered(self, rows: CellRows) -> Ints:
        return np.subtract(rows.series, self.first_series, dtype=np.int64)

    def _steps_of_dates(
        self, block: BlockSeries, dates: DraftDates, windows: Windows, first_target: Ints
    ) -> Steps:
        steps = block.steps(dates.series, dates.time, self.step)
        unknown = steps.length == 0
        if unknown.any() and self.has_origins and self.clock.dated:
            # A series with a single date takes its lead time as its step.
            lone = unknown[windows.series]
            times = np.concatenate([windows.origin[lone], first_target[lone]])
            by_lead = block.steps_of_any(np.tile(windows.series[lone], 2), times)
            steps = steps.where(unknown & (by_lead.length > 0), by_lead)
        if self.clock.dated:
            steps.unit[steps.length == 0] = DAYS
        steps.length[steps.length == 0] = 1
        return steps


def _truths_of(cells: CellRows) -> Floats:
    return np.full(len(cells), np.nan) if cells.truth is None else cells.truth


def _set_ticks(dates: DraftDates, steps: Steps) -> Ints:
    """Put each date on its nearest step, and return each series' first coordinate."""
    coordinate = steps.coordinates(dates.series, dates.time)
    anchor = coordinate[dates.bounds[:-1]]
    dates.tick = np.repeat(-anchor, np.diff(dates.bounds))
    dates.tick += coordinate
    if (steps.length != 1).any():
        length = steps.length[dates.series]
        dates.tick = (dates.tick + length // 2) // length
    return anchor
