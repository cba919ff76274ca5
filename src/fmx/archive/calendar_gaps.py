"""Tell the dates that a window skips on purpose from the rows that it has lost."""

import numpy as np

from fmx.archive.dates import TICK_SPAN
from fmx.archive.keys import starts
from fmx.archive.steps import BUSINESS_DAYS, Steps
from fmx.archive.timeline import DraftDates, Windows
from fmx.arrays import Ints, Mask
from fmx.readers.clock import DAY

_LONGEST_HOLIDAY = 16 * DAY
_SHORTEST_UNIT = np.array([1, DAY, DAY, 28 * DAY, 28 * DAY])


def close_holidays(
    dates: DraftDates, date: Ints, steps: Steps, windows: Windows, origin_tick: Ints
) -> int:
    """Remove from the ticks each absent date that a window spans while having all its rows.

    `date` is each cell's. Changes `dates.tick` and `origin_tick`, and returns the steps removed.
    """
    owner, span = windows.series, dates.tick[date[windows.last]] - origin_tick
    witness = span > windows.sizes
    if witness.any():
        witness &= _skip_on_purpose(dates.tick[date], steps, windows, origin_tick, span)
    if not witness.any():
        return 0

    origins, own = owner * TICK_SPAN + origin_tick, dates.key
    seen = np.unique(np.concatenate([own, origins]))
    spanning = np.zeros(len(seen) + 1, np.int64)
    np.add.at(spanning, np.searchsorted(seen, origins[witness]), 1)
    np.add.at(spanning, np.searchsorted(seen, (origins + span)[witness]), -1)
    absent = np.diff(seen, append=seen[-1] + 1) - 1
    series = (seen + TICK_SPAN // 2) // TICK_SPAN
    most = _LONGEST_HOLIDAY // (steps.length * _SHORTEST_UNIT[steps.unit])
    holiday = (spanning.cumsum()[:-1] > 0) & (absent <= most[series])
    closed = np.concatenate([[0], np.where(holiday, absent, 0).cumsum()])
    closed_before = closed[starts(series, len(steps.unit))]
    dates.tick = dates.tick - closed[np.searchsorted(seen, own)] + closed_before[dates.series]
    origin_tick -= closed[np.searchsorted(seen, origins)] - closed_before[owner]
    return int(closed[-1])


def _skip_on_purpose(
    ticks: Ints, steps: Steps, windows: Windows, origin_tick: Ints, span: Ints
) -> Mask:
    """The windows that have all their rows, in series where the holes move with the dates.

    Where every full window has the same holes, those are horizons left out, as in 1, 7 and 14.
    """
    owner, sizes = windows.series, windows.sizes
    bounds = starts(owner, len(steps.unit))[:-1]
    full = sizes == np.maximum.reduceat(sizes, bounds)[owner]
    pattern = np.add.reduceat(ticks, windows.first) - sizes * origin_tick
    some = np.maximum.reduceat(np.where(full, np.arange(len(full)), 0), bounds)[owner]
    varies = np.logical_or.reduceat(full & (pattern != pattern[some]), bounds)[owner]
    # A few windows can all miss the same weekday, as with 25 December and 1 January.
    few_holes = (steps.unit == BUSINESS_DAYS)[owner] & (2 * (span - sizes) <= sizes)
    few_windows = np.add.reduceat(full, bounds, dtype=np.int64)[owner] <= 2
    return full & (varies | (few_holes & few_windows))


def fold_leads(windows: Windows, first_tick: Ints, last_tick: Ints) -> Ints:
    """Without origins, how many steps ahead each window's first row is.

    That is 1, unless the series' whole folds are evenly spaced and a short one starts late.
    """
    owner, fold, row = windows.series, windows.origin, np.arange(len(first_tick))
    bounds = starts(owner, int(owner[-1]) + 1)[:-1]
    span = last_tick - first_tick
    longest = np.maximum.reduceat(span, bounds)[owner]
    whole = span == longest
    low = np.minimum.reduceat(np.where(whole, row, len(row)), bounds)[owner]
    high = np.maximum.reduceat(np.where(whole, row, -1), bounds)[owner]
    stride = (first_tick[high] - first_tick[low]) // np.maximum(fold[high] - fold[low], 1)
    late = first_tick - first_tick[low] - stride * (fold - fold[low])
    fits = (late >= 0) & (late + span <= longest) & (high > low)
    return 1 + np.where(np.logical_and.reduceat(fits, bounds)[owner], late, 0)
