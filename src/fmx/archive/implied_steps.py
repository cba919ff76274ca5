"""How long one horizon is, in an archive that has horizons but no target times."""

import numpy as np

from fmx.archive.cell_rows import CellRows, Clash
from fmx.archive.keys import distinct, starts
from fmx.archive.steps import BUSINESS_DAYS, DAYS, FIXED, MONTHS, Step, Steps
from fmx.archive.timeline import BlockSeries, Windows
from fmx.arrays import Floats, Ints, Mask
from fmx.errors import InputError
from fmx.readers.clock import DAY

_PARTS_OF_A_DAY = (2, 3, 4, 6, 8, 12, 24, 48, 96, 144, 288)
_MOST_STEPS_APART = 400


def steps_without_targets(
    block: BlockSeries,
    windows: Windows,
    horizon: Ints,
    inline: Floats,
    given: tuple[Ints, Ints],
    pinned: Step | None,
) -> Steps:
    """--step, else the dated truths' step, else 1 for integers, else what makes truths agree.

    `horizon` and `inline` are the cells', and `given` is the dated truths' series and times.
    """
    if pinned:
        return block.steps(windows.series, windows.origin, pinned)
    steps = block.steps_of_any(*given)
    unknown = steps.length == 0
    if not block.clock.dated:
        steps.length[unknown] = 1
        return steps
    if unknown.any():
        # A series without truths shares its neighbours' step, if they have but one.
        others = set(zip(steps.unit[~unknown].tolist(), steps.length[~unknown].tolist()))
        if len(others) == 1:
            agreed = block.steps(windows.series, windows.origin, others.pop())
        else:
            agreed = _agreeing_steps(block, windows, horizon, inline, np.flatnonzero(unknown))
        steps = steps.where(unknown, agreed)
    _check_no_possible_holiday(block, steps, windows, given, ~unknown)
    return steps


def _agreeing_steps(
    block: BlockSeries, windows: Windows, horizon: Ints, inline: Floats, wanted: Ints
) -> Steps:
    """The one step under which windows overlap and no target of any series has two truths."""
    series, origin = (np.repeat(key, windows.sizes) for key in (windows.series, windows.origin))
    rows = np.isin(series, wanted) & ~np.isnan(inline)
    series, origin, horizon, inline = series[rows], origin[rows], horizon[rows], inline[rows]
    strides = block.steps(windows.series, windows.origin)
    example = wanted[np.bincount(windows.series)[wanted].argmax()]
    fitting: dict[bytes, Steps] = {}
    for step in _candidates(int(strides.unit[example]), int(strides.length[example])):
        steps = block.steps(windows.series, windows.origin, step)
        time = steps.advance(series, origin, horizon)
        try:
            merged, _ = CellRows(series, time=time, truth=inline).merged()
        except Clash:
            continue
        if len(merged) < len(time):
            fitting.setdefault(time.tobytes(), steps)
    if len(fitting) != 1:
        raise InputError(
            f"Cannot tell how long one horizon is in {block.name(example)}: there is no time"
            " column, and the truths do not settle it. Pass --step, such as 1d, 1w or 1mo."
        )
    return fitting.popitem()[1]


def _candidates(unit: int, stride: int) -> list[Step]:
    """Steps that divide the usual distance between origins."""
    parts = [k for k in range(1, _MOST_STEPS_APART) if stride and stride % k == 0]
    steps = [(min(unit, MONTHS), stride // k) for k in parts]
    if unit >= MONTHS:
        steps += [(DAYS, 1)]
    if unit == DAYS:
        steps += [(BUSINESS_DAYS, 1)] + [(FIXED, DAY // k) for k in _PARTS_OF_A_DAY]
    return steps


def _check_no_possible_holiday(
    block: BlockSeries, steps: Steps, windows: Windows, given: tuple[Ints, Ints], dated: Mask
) -> None:
    """A weekday with no truth may be a holiday that the horizons skip."""
    business = dated & (steps.unit == BUSINESS_DAYS)
    if not business.any():
        return
    since = windows.origin[starts(windows.series, len(block))[:-1]]
    series, times = map(np.concatenate, zip(given, (windows.series, windows.origin)))
    rows = distinct(series, times)[1]
    series, times = series[rows], times[rows]
    skips = (np.diff(steps.coordinates(series, times)) > 1) & (np.diff(series) == 0)
    skips &= (business[series] & (times >= since[series]))[:-1]
    # Origins after the last truth are only as far apart as the backtest's stride.
    latest = np.full(len(block), np.iinfo(np.int64).min)
    np.maximum.at(latest, *given)
    for row in np.flatnonzero(skips & (times < latest[series])[:-1])[:1]:
        raise InputError(
            f"In {block.name(series[row])}, the weekday after {block.clock.show(times[row])} has"
            " no truth, and without a time column fmx cannot tell if horizons skip it as a"
            " holiday. Add the targets' times, or pass --step 1bd to count it as a step."
        )
