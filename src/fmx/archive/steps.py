"""A series' step: its unit and length, how it is inferred, and how dates move by it."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from fmx.archive.keys import starts
from fmx.arrays import Ints, Mask
from fmx.errors import InputError
from fmx.readers.clock import DAY, HOUR, Clock

FIXED, DAYS, BUSINESS_DAYS, MONTHS, MONTH_ENDS = range(5)
_NONE = np.iinfo(np.int64).max
_SPELLED = {
    "y": (MONTHS, 12),
    "q": (MONTHS, 3),
    "mo": (MONTHS, 1),
    "w": (DAYS, 7),
    "d": (DAYS, 1),
    "bd": (BUSINESS_DAYS, 1),
    "h": (FIXED, HOUR),
    "min": (FIXED, HOUR // 60),
    "s": (FIXED, 10**6),
    "ms": (FIXED, 10**3),
    "us": (FIXED, 1),
}
Step = tuple[int, int]
"""A unit and a length in that unit."""


def parse_step(step: str | int, clock: Clock) -> Step:
    match = re.fullmatch(r"(\d{0,9})\s*([a-z]*)", str(step).strip().lower())
    times = int(match[1] or 1) if match else 0
    if match and times and not clock.dated and match[1] and not match[2]:
        return FIXED, times
    if match and times and clock.dated and match[2] in _SPELLED:
        unit, length = _SPELLED[match[2]]
        return unit, times * length
    way = "15min, 1h, 1d, 1bd (business day), 1w, 1mo, 1q or 1y" if clock.dated else "1 or 10"
    kind = "dates" if clock.dated else "integers"
    raise InputError(
        f"--step is '{step}', and this archive's times are {kind}. Give one such as {way}."
    )


def spell_step(unit: int, length: int, clock: Clock) -> str:
    """As --step takes it."""
    if not clock.dated:
        return str(length)
    unit = min(unit, MONTHS)
    name, size = next((n, s) for n, (u, s) in _SPELLED.items() if u == unit and length % s == 0)
    return f"{length // size}{name}"


@dataclass
class Steps:
    """One step for each series of a block. A length of 0 is not known."""

    clock: Clock
    unit: Ints
    length: Ints
    noon: Ints
    """Added to a wall-clock time, brings the series' usual time of day to noon."""

    def where(self, rows: Mask, other: "Steps") -> "Steps":
        """With the other's steps for these series."""
        pairs = ((other.unit, self.unit), (other.length, self.length), (other.noon, self.noon))
        return Steps(self.clock, *(np.where(rows, new, old) for new, old in pairs))

    def coordinates(self, series: Ints, times: Ints) -> Ints:
        """Times counted in their series' unit: microseconds, days, business days or months."""
        if not self.unit.any():
            return times
        days = self.days(series, times)
        if (self.unit == DAYS).all():
            return days
        unit = self.unit[series]
        out = np.where(unit == FIXED, times, days)
        business, monthly = unit == BUSINESS_DAYS, unit >= MONTHS
        week, weekday = np.divmod(days[business] + 3, 7)
        out[business] = 5 * week + np.minimum(weekday, 4)
        out[monthly] = _month_of(days[monthly])
        return out

    def last_reached(self, series: Ints, times: Ints) -> Ints:
        """Like `coordinates`, but a time of day counts as the last step that it has reached."""
        if not self.unit.any():
            return times
        is_daily = np.isin(self.unit, (DAYS, BUSINESS_DAYS))[series]
        return self.coordinates(series, times - is_daily * (DAY // 2 - HOUR))

    def advance(self, series: Ints, times: Ints, count: Ints) -> Ints:
        """The times so many steps later, at the same time of day."""
        unit, units = self.unit[series], self.length[series] * count
        if not self.unit.any():
            return times + units
        days, time_of_day = np.divmod(self.clock.wall(times), DAY)
        later = days + np.where(unit == DAYS, units, 0)
        rows = unit == BUSINESS_DAYS
        dates = days[rows].astype("M8[D]")
        later[rows] = np.busday_offset(dates, units[rows], roll="backward").astype(np.int64)
        rows = unit >= MONTHS
        month = _month_of(days[rows])
        at_end = (unit[rows] == MONTH_ENDS) & (_first_day(month + 1) == days[rows] + 1)
        day_of_month = np.where(at_end, 31, days[rows] - _first_day(month))
        month += units[rows]
        later[rows] = np.minimum(_first_day(month) + day_of_month, _first_day(month + 1) - 1)
        return np.where(
            unit == FIXED, times + units, self.clock.from_wall(later * DAY + time_of_day)
        )

    def days(self, series: Ints, times: Ints) -> Ints:
        # Counting from noon, an hour's shift in a UTC copy of local midnights changes no day.
        days = self.shifted(series, times)
        days //= DAY
        return days

    def shifted(self, series: Ints, times: Ints) -> Ints:
        alike = (self.noon == self.noon[0]).all()
        return self.clock.wall(times) + (self.noon[0] if alike else self.noon[series])


class _Runs:
    """Reductions over each series' run of sorted rows."""

    def __init__(self, series: Ints, count: int) -> None:
        bounds = starts(series, count)
        self.first = np.minimum(bounds[:-1], len(series) - 1)
        self._filled = np.flatnonzero(np.diff(bounds))
        self._last = bounds[1:][self._filled] - 1
        self.has_next = np.append(series[1:] == series[:-1], False)

    def gaps(self, values: Ints) -> Ints:
        """To the series' next row; _NONE on its last."""
        gaps = np.empty_like(values)
        np.subtract(values[1:], values[:-1], out=gaps[:-1])
        gaps[self._last] = _NONE
        return gaps

    def least(self, values: Ints) -> Ints:
        out = np.full(len(self.first), _NONE)
        out[self._filled] = np.minimum.reduceat(values, self.first[self._filled])
        return out

    def always(self, holds: Mask) -> Mask:
        out = np.ones(len(self.first), bool)
        out[self._filled] = np.logical_and.reduceat(holds, self.first[self._filled])
        return out

    def in_every_gap(self, holds: Mask) -> Mask:
        return self.always(holds | ~self.has_next)


def infer_steps(series: Ints, times: Ints, count: int, clock: Clock, pinned: Step | None) -> Steps:
    """The longest step that puts all of a series' times, sorted and distinct, on one grid."""
    steps = Steps(clock, *np.zeros((3, count), np.int64))
    if pinned:
        steps.unit[:], steps.length[:] = pinned
    if not len(times):
        return steps
    runs = _Runs(series, count)
    steps.noon = DAY // 2 - clock.wall(times[runs.first]) % DAY
    if pinned:
        if pinned[0] >= MONTHS:
            steps.unit[:] = _month_unit(runs, steps.days(series, times))
        return steps

    between = runs.gaps(times)
    shortest = runs.least(between)
    daily = clock.dated & (shortest >= DAY - HOUR) & (shortest < _NONE)
    if daily.any():
        drift = steps.shifted(series, times)
        days = drift // DAY
        if clock.dtype != pl.Date:
            drift -= days * DAY
            daily &= runs.always((drift >= DAY // 2 - HOUR) & (drift <= DAY // 2 + HOUR))
        between = runs.gaps(days)
        steps.unit[daily] = _calendar_unit(runs, series, days, between)[daily]
        if (steps.unit != DAYS).any():
            between = runs.gaps(steps.coordinates(series, times))
        shortest = runs.least(between)
    steps.length = np.where(shortest < _NONE, shortest, 0)
    uneven = np.flatnonzero(runs.has_next & (between != steps.length[series]))
    np.gcd.at(steps.length, series[uneven], between[uneven])
    return steps


def _calendar_unit(runs: _Runs, series: Ints, days: Ints, between: Ints) -> Ints:
    """Days, business days or months, for series whose times are whole days apart."""
    shortest = runs.least(between)
    unit = np.full(len(shortest), DAYS)
    broken = (shortest == 1) & ~runs.in_every_gap(between == 1)
    if broken.any():
        weekday = (days + 3) % 7
        within_a_week = runs.in_every_gap(weekday + np.minimum(between, 7) < 7)
        unit[broken & runs.always(weekday < 5) & ~within_a_week] = BUSINESS_DAYS
    monthly = (shortest >= 25) & (shortest < _NONE)
    if monthly.any():
        month, month_unit = _month_of(days), _month_unit(runs, days)
        same_day = runs.in_every_gap(runs.gaps(days - _first_day(month)) == 0)
        # Every fourth week is not a month, but each month's last weekday is.
        evenly = runs.in_every_gap(between % np.maximum(shortest, 1)[series] == 0)
        monthly &= runs.least(runs.gaps(month)) > 0
        monthly &= same_day | (month_unit == MONTH_ENDS) | ~evenly
        unit[monthly] = month_unit[monthly]
    return unit


def _month_unit(runs: _Runs, days: Ints) -> Ints:
    at_end = _first_day(_month_of(days) + 1) == days + 1
    return np.where(runs.always(at_end), MONTH_ENDS, MONTHS)


def _month_of(days: Ints) -> Ints:
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def _first_day(months: Ints) -> Ints:
    return months.astype("M8[M]").astype("M8[D]").astype(np.int64)
