"""Refuse dates that would put cells on the wrong steps, naming the first such date."""

import numpy as np

from fmx.archive import limits
from fmx.archive.dates import TICK_SPAN
from fmx.archive.steps import MONTHS, Steps, spell_step
from fmx.archive.timeline import BlockSeries, DraftDates, Windows
from fmx.arrays import Ints, Mask
from fmx.errors import InputError


def truths_meet_targets(block: BlockSeries, dates: DraftDates, targets: Ints, given: Ints) -> None:
    """`targets` and `given` index the dates of the cells, and of the truths given apart."""
    if not len(given):
        return
    is_target, is_given = np.zeros((2, len(dates.time)), bool)
    is_target[targets], is_given[given] = True, True
    bounds = dates.bounds[:-1]
    apart = ~np.logical_or.reduceat(is_target & is_given, bounds)
    if not apart.any():
        return
    row = np.arange(len(is_target))
    first = np.minimum.reduceat(np.where(is_target, row, len(row)), bounds)[dates.series]
    last = np.maximum.reduceat(np.where(is_target, row, -1), bounds)[dates.series]
    stray = is_given & apart[dates.series] & (first < row) & (row < last)
    if not stray.any():
        return
    # Windows that carry their own truths may have history rows between them.
    inline = np.logical_or.reduceat(is_target & ~np.isnan(dates.truth), bounds)
    stray &= (~inline | _are_shifted(block, dates, is_target, is_given))[dates.series]
    for at in np.flatnonzero(stray)[:1]:
        target = dates.time[at + is_target[at:].argmax()]
        raise InputError(
            f"No truth falls on a forecast's target: {block.name(dates.series[at])} has a truth at"
            f" {block.clock.show(dates.time[at])} but a target at {block.clock.show(target)}."
            " Label both the same way, such as by month start or by month end."
        )


def _are_shifted(block: BlockSeries, dates: DraftDates, one: Mask, other: Mask) -> Mask:
    """Whether two sets of a series' dates have one step but fall on different days of it."""
    ours, theirs = (block.steps(dates.series[rows], dates.time[rows]) for rows in (one, other))
    both = block.steps(dates.series, dates.time)
    unit, other_unit, joint_unit = (np.minimum(s.unit, MONTHS) for s in (ours, theirs, both))
    one_calendar = (joint_unit == unit) & (2 * both.length >= ours.length)
    return (unit == other_unit) & (ours.length == theirs.length) & ~one_calendar


def one_date_a_step(block: BlockSeries, dates: DraftDates, steps: Steps) -> None:
    for row in dates.crowded()[:1]:
        misfit = _misfit(block, dates, steps, row)
        raise InputError(f"{misfit} Correct one of them, or pass another --step.")
    for row in np.flatnonzero((dates.tick < 0) | (dates.tick >= TICK_SPAN // 2))[:1]:
        raise InputError(f"{_misfit(block, dates, steps, row - 1)} Correct the stray one.")


def regular(block: BlockSeries, dates: DraftDates, steps: Steps, one_step_leads: Ints) -> None:
    """One stray date makes the inferred step too short, and then few dates are a step apart.

    `one_step_leads` has the series of each window that starts one step after its origin.
    """
    bounds, gaps = dates.bounds, np.diff(dates.bounds) - 1
    if (dates.tick[bounds[1:] - 1] == gaps).all():  # Every step has its date.
        return
    gap = np.diff(dates.tick, append=0)
    gap[bounds[1:] - 1] = -1
    single = np.add.reduceat(gap == 1, bounds[:-1], dtype=np.int64)
    single += np.bincount(one_step_leads, minlength=len(block))
    for series in np.flatnonzero((10 * single < gaps) & (gaps >= 4))[:1]:
        row = bounds[series] + gap[bounds[series] : bounds[series + 1] - 1].argmin()
        raise InputError(
            f"{_misfit(block, dates, steps, row)} Most are further apart. Correct the stray date,"
            " or pass --step to place each date on the nearest step."
        )


def _misfit(block: BlockSeries, dates: DraftDates, steps: Steps, row: int) -> str:
    series = dates.series[row]
    pair = " and ".join(block.clock.show(time) for time in dates.time[row : row + 2])
    step = spell_step(steps.unit[series], steps.length[series], block.clock)
    return f"In {block.name(series)}, {pair} do not fit one calendar with the rest (step {step})."


def horizons_are_near(
    block: BlockSeries, windows: Windows, origin: Ints, horizon: Ints, time: Ints
) -> None:
    """One cell far beyond all the others is a mistyped date."""
    show, size = block.clock.show, np.abs(horizon)
    if horizon.max() < 0:
        raise InputError(
            f"Every target is before its origin, as {show(time[0])} is before {show(origin[0])}."
            " If the columns are swapped, pass --column origin=NAME --column time=NAME."
        )
    row = int(size.argmax())
    window = np.searchsorted(windows.first, row, "right") - 1
    series = windows.series[window]
    reaches = np.maximum.reduceat(size, windows.first)[windows.series == series]
    if len(reaches) > 2 and size[row] > 2 * np.partition(reaches, -2)[-2] + 50:
        beyond = "far beyond its other windows"
    elif size[row] > limits.HORIZONS:
        beyond = f"past the limit of {limits.HORIZONS:,}"
    else:
        return
    raise InputError(
        f"In {block.name(series)}, the forecast from {show(origin[window])} for {show(time[row])}"
        f" is {horizon[row]:,} steps ahead, {beyond}. Correct the date, or add a horizon column."
    )
