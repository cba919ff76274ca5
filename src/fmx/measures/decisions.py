"""How far members disagree on what someone would act on: peaks, troughs and direction."""

from collections.abc import Iterable

import numpy as np

from fmx.arrays import Floats, Mask

DECISIONS = (
    "peak_value",
    "trough_value",
    "peak_time",
    "trough_time",
    "contested",
    "minority",
    "angle",
    "net_direction",
)


def decisions(
    members: Iterable[Floats], start: Floats, scale: Floats, zeta: Floats, sizes: Floats
) -> dict[str, Floats]:
    """Each measure by trajectory, or by (step, trajectory); NaN where it needs an unknown start.

    Each member's forecasts are (step, trajectory), in the data's units, and a member may be given
    more than once if `sizes`, the number of members by trajectory, is smaller: all but the first
    `sizes` only repeat. `start` is the truth one step before the first target. Peak and trough
    values are in units of the scale, their times are shares of the horizon, and angles are degrees.
    """
    still = zeta * scale
    for number, path in enumerate(members):
        moves = np.empty_like(path)
        np.subtract(path[0], start, out=moves[0])
        np.subtract(path[1:], path[:-1], out=moves[1:])
        peak, trough = path.max(0), path.min(0)
        marks = np.stack(
            [peak, trough, _first(path == peak), _first(path == trough), path[-1] - start]
        )
        if not number:
            high, low, steepest, flattest = marks, marks.copy(), moves, moves.copy()
            rising, falling = np.zeros((2, *path.shape), np.int16)
        counted = number < sizes
        margin = still if counted.all() else np.where(counted, still, np.inf)
        rising += moves > margin
        falling += moves < -margin
        np.maximum(high, marks, out=high)
        np.minimum(low, marks, out=low)
        np.maximum(steepest, moves, out=steepest)
        np.minimum(flattest, moves, out=flattest)

    spread, fewer = high - low, np.minimum(rising, falling)
    contested, minority = (fewer > 0).astype(float), fewer / sizes
    ends_apart = ((high[4] > still) & (low[4] < -still)).astype(float)
    unknown = np.isnan(start)
    contested[0, unknown] = minority[0, unknown] = ends_apart[unknown] = np.nan
    angle = np.degrees(np.arctan(steepest / scale) - np.arctan(flattest / scale))
    values = (
        *spread[:2] / scale,
        *spread[2:4] / len(moves),
        contested,
        minority,
        angle,
        ends_apart,
    )
    return dict(zip(DECISIONS, values))


def _first(reached: Mask) -> Floats:
    """Steps from the end to the first that holds: several times faster than argmax down columns."""
    countdown = np.arange(len(reached), 0, -1, dtype=np.min_scalar_type(len(reached)))
    return (reached * countdown[:, None]).max(0)
