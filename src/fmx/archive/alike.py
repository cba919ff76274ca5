"""Blocks whose series differ only in their numbers, so that the first one stands for all."""

import numpy as np

from fmx.archive.cell_rows import CellRows
from fmx.arrays import Floats, Ints


def first_of_alike(rows: CellRows, series: int) -> CellRows | None:
    """The first series' rows, if each of so many series follows with the same keys."""
    each, rest = divmod(len(rows), series)
    if rest or not each:
        return None if rest else rows
    for keys in (rows.time, rows.origin, rows.horizon):
        if keys is not None and not (keys.reshape(series, each) == keys[:each]).all():
            return None
    numbers = rows.series[0] + np.arange(series, dtype=rows.series.dtype)
    in_turn = (rows.series.reshape(series, each) == numbers[:, None]).all()
    return rows.take(slice(each)) if in_turn else None


def agreed_truths(
    shape: tuple[int, int], inline: Floats | None, targets: Ints, given: Floats, dated: Ints
) -> Floats | None:
    """(series, date), from truths in cells and truths given apart, at the first series' dates.

    None if two truths of one date need reconciling, or only some series have truths in cells.
    """
    series, dates = shape
    sources = [(given.reshape(series, -1), dated)]
    if inline is not None:
        inline = inline.reshape(series, -1)
        has_any = np.isfinite(inline).any(1)
        if has_any.any() != has_any.all() or np.isinf(inline).any():
            return None
        sources.insert(0, (inline, targets))
    if np.array_equal(dated, np.arange(dates)):
        truth = sources.pop()[0]
    else:
        truth = np.full(shape, np.nan)
        for values, columns in sources:
            truth[:, columns] = values
    for values, columns in sources:
        differs = truth.take(columns, 1).view(np.int64) != values.view(np.int64)
        if differs.any() and not np.isnan(values[differs]).all():
            return None
    return truth
