"""Place a block's cells on their series' calendars: targets, horizons, origins and truths."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fmx.archive import limits
from fmx.archive.cell_rows import CellRows, Clash
from fmx.archive.keys import distinct, starts
from fmx.archive.steps import BUSINESS_DAYS, DAYS, FIXED, Step, Steps, infer_steps, spell_step
from fmx.arrays import Floats, Ints, Mask
from fmx.errors import InputError
from fmx.readers.clock import DAY, Clock

_LONGEST_HOLIDAY = 16 * DAY
TICK_SPAN = 1 << 40
"""More ticks than any series has, so that series x TICK_SPAN + tick sorts by series, then time."""


@dataclass
class Dates:
    """Every time that is a target or has a truth, sorted by series and time."""

    series: Ints
    time: Ints
    tick: Ints
    """Steps since the series' first date. Holidays are not steps."""
    truth: Floats

    @property
    def key(self) -> Ints:
        return self.series * TICK_SPAN + self.tick

    def earlier(self, index: Ints, steps: int) -> Floats:
        """The truths exactly so many steps before these dates; NaN where there is none."""
        key = self.key
        wanted, found = key[index] - steps, np.maximum(index - steps, 0)
        after_gap = np.flatnonzero(key[found] != wanted)
        found.flat[after_gap] = np.searchsorted(key, wanted.flat[after_gap])
        return np.where(key[found] == wanted, self.truth[found], np.nan)


@dataclass
class Placed:
    """Cells in sorted order. A window is the cells of one series and origin."""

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
        assert cells.origin is not None
        series = cells.series.astype(np.int64) - self.first_series
        starts_window = np.ones(len(cells), bool)
        starts_window[1:] = (series[1:] != series[:-1]) | (cells.origin[1:] != cells.origin[:-1])
        first = np.flatnonzero(starts_window)
        sizes = np.diff(first, append=len(cells))
        steps = None
        time = cells.time
        if time is None:
            steps = self._steps_without_targets(cells, truths, series, first)
            time = steps.advance(series, cells.origin, np.asarray(cells.horizon))

        inline = np.full(len(cells), np.nan) if cells.truth is None else cells.truth
        merged, date = CellRows.join(
            [CellRows(cells.series, time=time, truth=inline), truths]
        ).merged()
        assert merged.time is not None and merged.truth is not None
        truth = np.where(np.isinf(merged.truth), np.nan, merged.truth)
        dates = Dates(
            merged.series.astype(np.int64) - self.first_series, merged.time, merged.time, truth
        )
        date, given = date[: len(cells)], date[len(cells) :]
        is_target = np.zeros(len(merged), bool)
        is_target[date] = True
        # Windows that carry their own truths may have other truths between them, not within them.
        unbroken = date[first + sizes - 1] - date[first] == sizes - 1
        if np.isnan(inline).all() or 2 * unbroken.sum() <= len(first):
            self._check_truths_meet_targets(dates, is_target, given)

        owner, origin = series[first], cells.origin[first]
        if steps is None:
            steps = self._infer(dates.series, dates.time, self.step)
            self._fill_unknown_steps(steps, owner, origin, time[first], cells, first)
        anchor = self._tick(dates, steps, inferred=cells.time is not None and self.step is None)
        target_tick = dates.tick[date[first]]
        if self.has_origins:
            origin_tick = (steps.coordinates(owner, origin) - anchor[owner]) // steps.length[owner]
            origin_tick = np.minimum(origin_tick, target_tick - (origin < time[first]))
        else:
            lead = np.ones(len(first), np.int64) if cells.horizon is None else cells.horizon[first]
            origin, origin_tick = steps.advance(owner, time[first], -lead), target_tick - lead

        holidays = 0
        if self.clock.dated and cells.time is not None:
            last_tick = dates.tick[date[first + sizes - 1]]
            holidays = _close_holidays(dates, steps, owner, origin_tick, last_tick, sizes)
        if cells.horizon is None:
            horizon = dates.tick[date] - np.repeat(origin_tick, sizes)
            self._check_horizons(horizon, series, time, origin, first)
        else:
            horizon = cells.horizon.astype(np.int64)
        rounded = cells.rounded or merged.rounded
        return Placed(
            first,
            owner,
            origin,
            origin_tick,
            horizon,
            date,
            dates,
            steps,
            rounded,
            holidays,
            len(given),
        )

    def _infer(self, series: Ints, times: Ints, step: Step | None) -> Steps:
        return infer_steps(series, times, len(self.names), self.clock, step)

    def _name(self, series: int) -> str:
        return f"series '{self.names[int(series)]}'"

    def _fill_unknown_steps(
        self, steps: Steps, owner: Ints, origin: Ints, target: Ints, cells: CellRows, first: Ints
    ) -> None:
        """A series with a single date takes its lead time as its step."""
        lone = np.flatnonzero(steps.length[owner] == 0)
        if len(lone) and self.has_origins and self.clock.dated:
            series, times = np.tile(owner[lone], 2), np.concatenate([origin[lone], target[lone]])
            rows = distinct(series, times)[1]
            by_lead, unknown = self._infer(series[rows], times[rows], None), steps.length == 0
            steps.unit[unknown], steps.length[unknown] = (
                by_lead.unit[unknown],
                by_lead.length[unknown],
            )
        if self.clock.dated:
            steps.unit[steps.length == 0] = DAYS
        steps.length[steps.length == 0] = 1

    def _tick(self, dates: Dates, steps: Steps, inferred: bool) -> Ints:
        """Set the dates' ticks, and return each series' first coordinate."""
        bounds = starts(dates.series, len(self.names))
        coordinate = steps.coordinates(dates.series, dates.time)
        anchor = coordinate[bounds[:-1]]
        dates.tick = coordinate - np.repeat(anchor, np.diff(bounds))
        if (steps.length != 1).any():
            length = steps.length[dates.series]
            dates.tick = (dates.tick + length // 2) // length
        gap = np.diff(dates.tick, append=0)
        gap[bounds[1:] - 1] = -1

        def pair(row: int) -> str:
            series = dates.series[row]
            shown = " and ".join(self.clock.show(time) for time in dates.time[row : row + 2])
            step = spell_step(steps.unit[series], steps.length[series], self.clock)
            return f"In {self._name(series)}, {shown} do not fit one calendar with the other dates (step {step})."

        for row in np.flatnonzero(gap == 0)[:1]:
            raise InputError(f"{pair(row)} Correct one of them, or pass another --step.")
        if inferred:
            single, gaps = (
                np.add.reduceat(gap == 1, bounds[:-1], dtype=np.int64),
                np.diff(bounds) - 1,
            )
            irregular = ((10 * single < gaps) & (gaps >= 10)) | (
                dates.tick[bounds[1:] - 1] >= TICK_SPAN // 2
            )
            for series in np.flatnonzero(irregular)[:1]:
                own = gap[bounds[series] : bounds[series + 1] - 1]
                raise InputError(
                    f"{pair(bounds[series] + own.argmin())} Most are further apart. Correct the"
                    " stray date, or pass --step to place each date on the nearest step."
                )
        return anchor

    def _check_truths_meet_targets(self, dates: Dates, is_target: Mask, given: Ints) -> None:
        if is_target[given].any():
            return
        targets = np.flatnonzero(is_target)
        after = np.searchsorted(targets, given).clip(1, len(targets) - 1)
        before, after = targets[after - 1], targets[after]
        within = (before < given) & (given < after) & (dates.series[before] == dates.series[after])
        for row in np.flatnonzero(within)[:1]:
            raise InputError(
                f"No truth falls on a forecast's target: {self._name(dates.series[given[row]])} has a"
                f" truth at {self.clock.show(dates.time[given[row]])} but a target at"
                f" {self.clock.show(dates.time[after[row]])}. Label both the same way, such as by"
                " month start or by month end."
            )

    def _check_horizons(
        self, horizon: Ints, series: Ints, time: Ints, origin: Ints, first: Ints
    ) -> None:
        """One cell far beyond all the others is a mistyped date."""
        size = np.abs(horizon)
        row = int(size.argmax())
        window = np.searchsorted(first, row, "right") - 1
        elsewhere = np.maximum.reduceat(size, first)[series[first] == series[row]]
        stray = len(elsewhere) > 2 and size[row] > 2 * np.partition(elsewhere, -2)[-2] + 50
        if stray or size[row] > limits.HORIZONS:
            beyond = (
                "far beyond its other windows"
                if stray
                else f"past the limit of {limits.HORIZONS:,}"
            )
            raise InputError(
                f"In {self._name(series[row])}, the forecast from {self.clock.show(origin[window])} for"
                f" {self.clock.show(time[row])} is {horizon[row]:,} steps ahead, {beyond}."
                " Correct the date, or add a horizon column."
            )

    def _steps_without_targets(
        self, cells: CellRows, truths: CellRows, series: Ints, first: Ints
    ) -> Steps:
        """--step, else the truths' step, else 1 for integers, else the one that makes truths agree."""
        assert cells.origin is not None and truths.time is not None
        if self.step:
            return self._infer(series[first], cells.origin[first], self.step)
        known = truths.take(distinct(truths.series, truths.time)[1])
        known_series = known.series.astype(np.int64) - self.first_series
        steps = self._infer(known_series, np.asarray(known.time), None)
        unknown = steps.length == 0
        if not self.clock.dated:
            steps.length[unknown] = 1
        elif unknown.any():
            # A series without truths shares its neighbours' step, if they have but one.
            others = set(zip(steps.unit[~unknown], steps.length[~unknown]))
            agreed = self._infer(series[first], cells.origin[first], next(iter(others), None))
            if len(others) != 1:
                agreed = self._agreeing_steps(cells, series, first, int(unknown.argmax()))
            for name in ("unit", "length", "noon"):
                getattr(steps, name)[unknown] = getattr(agreed, name)[unknown]
        self._check_no_possible_holiday(
            steps, known_series, np.asarray(known.time), series[first], cells.origin[first]
        )
        return steps

    def _agreeing_steps(self, cells: CellRows, series: Ints, first: Ints, example: int) -> Steps:
        assert cells.origin is not None and cells.horizon is not None
        strides = self._infer(series[first], cells.origin[first], None)
        unit, stride = int(strides.unit[example]), int(strides.length[example])
        candidates = {
            (min(unit, 3), stride // k) for k in range(1, 400) if stride and stride % k == 0
        }
        if unit == DAYS:
            candidates |= {(BUSINESS_DAYS, 1)} | {
                (FIXED, stride * DAY // k) for k in (2, 4, 8, 24, 48, 96)
            }
        own = series == example
        rows, truth = (
            cells.take(own),
            np.full(own.sum(), np.nan) if cells.truth is None else cells.truth[own],
        )
        rows, truth = rows.take(~np.isnan(truth)), truth[~np.isnan(truth)]
        fitting = {}
        for step in sorted(candidates) if len(rows) else []:
            steps = self._infer(series[first], cells.origin[first], step)
            time = steps.advance(
                np.full(len(rows), example), np.asarray(rows.origin), np.asarray(rows.horizon)
            )
            try:
                merged, _ = CellRows(rows.series, time=time, truth=truth).merged()
            except Clash:
                continue
            if len(merged) < len(rows):
                fitting.setdefault(time.tobytes(), steps)
        if len(fitting) != 1:
            raise InputError(
                f"Cannot tell how long one horizon is in {self._name(example)}: there is no time column,"
                " and the truths do not settle it. Pass --step, such as 1d, 1w or 1mo."
            )
        return next(iter(fitting.values()))

    def _check_no_possible_holiday(
        self, steps: Steps, series: Ints, times: Ints, owner: Ints, origin: Ints
    ) -> None:
        """Without targets, a weekday with no truth may be a holiday that the horizons skip."""
        if not (steps.unit == BUSINESS_DAYS).any():
            return
        since = origin[starts(owner, len(self.names))[:-1]]
        series, times = np.concatenate([series, owner]), np.concatenate([times, origin])
        rows = distinct(series, times)[1]
        series, times = series[rows], times[rows]
        skips = (np.diff(steps.coordinates(series, times)) > 1) & (np.diff(series) == 0)
        skips &= (steps.unit[series] == BUSINESS_DAYS)[:-1] & (times >= since[series])[:-1]
        for row in np.flatnonzero(skips)[:1]:
            raise InputError(
                f"In {self._name(series[row])}, the weekday after {self.clock.show(times[row])} has no"
                " truth, and without a time column fmx cannot tell if horizons skip it as a holiday."
                " Add the targets' times, or pass --step 1bd to count it as a step."
            )


def _close_holidays(
    dates: Dates, steps: Steps, owner: Ints, origin_tick: Ints, last_tick: Ints, sizes: Ints
) -> int:
    """Remove from the ticks each absent date that a window spans while having all its rows.

    Changes `dates.tick` and `origin_tick`, and returns the number of steps removed.
    """
    bounds = starts(owner, len(steps.unit))[:-1]
    full = sizes == np.maximum.reduceat(sizes, bounds)[owner]
    span = last_tick - origin_tick
    longest = np.maximum.reduceat(np.where(full, span, -TICK_SPAN), bounds)
    shortest = np.minimum.reduceat(np.where(full, span, TICK_SPAN), bounds)
    # Where every full window is as long as every other, its holes are horizons left out.
    alone = (np.add.reduceat(full, bounds, dtype=np.int64) == 1) & (steps.unit == BUSINESS_DAYS)
    witness = full & (span > sizes) & ((longest > shortest) | alone)[owner]
    if not witness.any():
        return 0

    origins, own = owner * TICK_SPAN + origin_tick, dates.key
    seen = np.unique(np.concatenate([own, origins]))
    spanning = np.zeros(len(seen) + 1, np.int64)
    np.add.at(spanning, np.searchsorted(seen, origins[witness]), 1)
    np.add.at(spanning, np.searchsorted(seen, (origins + span)[witness]), -1)
    absent = np.diff(seen, append=seen[-1] + 1) - 1
    series = (seen + TICK_SPAN // 2) // TICK_SPAN
    step_time = steps.length * np.array([1, DAY, DAY, 28 * DAY, 28 * DAY])[steps.unit]
    holiday = (spanning.cumsum()[:-1] > 0) & (absent <= _LONGEST_HOLIDAY // step_time[series])
    closed = np.concatenate([[0], np.where(holiday, absent, 0).cumsum()])
    closed_before = closed[starts(series, len(steps.unit))]
    dates.tick = dates.tick - closed[np.searchsorted(seen, own)] + closed_before[dates.series]
    origin_tick -= closed[np.searchsorted(seen, origins)] - closed_before[owner]
    return int(closed[-1])
