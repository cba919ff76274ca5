"""How the kernels' arrays are laid out, for them and for their callers."""

import numpy as np

from fmx.measures.distance_names import DISTANCES

_SIMD = np.show_config(mode="dicts").get("SIMD Extensions", {})
WIDTH = 8 if {"AVX512F", "X86_V4"} & {*_SIMD.get("baseline", ()), *_SIMD.get("found", ())} else 4
"""Floats in a row of lanes. Without AVX-512, the sums of eight would not fit in the registers."""

COUNT = len(DISTANCES)
LAGS_AT_ONCE = 4
# A member's features: sections of n + LAGS_AT_ONCE rows, and then PER_LAG rows for each lag.
VALUE, SIGN, UNIT, FALL, SPECTRUM, BY_LAG = range(6)
PER_LAG = 6

TILE = 33  # Rows of lanes for each member at a time: odd, to spread them over the cache's sets.
SUM, OVER, MOST = range(3)
"""Of some distances: their sum, the number above the threshold, and the largest."""

SPREADS = 4
DECIDED = SPREADS + 6
CONTESTED, MINORITY, ANGLE, ENDS_APART, MOST_MINORITY, MOST_ANGLE = range(SPREADS, DECIDED)
"""A trajectory's decisions: the spreads of its peak, its trough and their times, then these."""
MARKS, PER_STEP = 2 * (SPREADS + 1), 4
"""Rows of scratch for a trajectory, and for each of its steps."""

WARPED = 32
"""Pairs that are warped at once."""

RECORDS_AT_ONCE = 512
"""Rows that are packed column by column while they stay in the first-level cache."""
