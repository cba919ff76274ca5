"""Scatter a block's forecasts into dense arrays, finding repeats and conflicts on the way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fmx.archive.block import Contents, Grid
from fmx.archive.catalog import FIRST_LEVEL, MEAN_OUTPUT, MEDIAN_OUTPUT, POINT, Catalog
from fmx.archive.cell_rows import Clash
from fmx.archive.keys import Integers, starts
from fmx.archive.store import Cube, Store
from fmx.arrays import Floats, Ints, Mask, ratio

Rows = Callable[[], Iterator[tuple[Any, Any, Floats]]]
"""Visits runs of forecasts: channels (or one for all), flat cells (or a slice), and values."""


def number_samples(rows: Rows, channels: Ints, catalog: Catalog, grid: Grid) -> tuple[Rows, Ints]:
    """Number each window's samples from 0: hubs give every window its own names for them."""
    variants, first_sample = catalog.variants, catalog.first_sample
    span = len(catalog.models) * variants

    def keys(channel: Any, where: Any) -> tuple[Mask, Ints]:
        is_sample = np.asarray(channel % variants >= first_sample)
        if not is_sample.any():
            return is_sample, np.zeros(0, np.int64)
        window = where[is_sample] // len(grid.horizons)
        return is_sample, window * span + channel[is_sample].astype(np.int64)

    named = np.unique(np.concatenate([np.unique(keys(c, where)[1]) for c, where, _ in rows()]))
    rank = np.arange(len(named)) - np.searchsorted(named, named // variants * variants)
    renamed = named % span // variants * variants + first_sample + rank

    def numbered() -> Iterator[tuple[Any, Any, Floats]]:
        for channel, where, values in rows():
            is_sample, key = keys(channel, where)
            if len(key):
                channel = channel.copy()
                channel[is_sample] = renamed[np.searchsorted(named, key)]
            yield channel, where, values

    return numbered, np.union1d(channels[channels % variants < first_sample], renamed)


@dataclass
class Filler:
    catalog: Catalog
    grid: Grid
    first_series: int
    rows: Rows
    forecasts: int = 0
    repeats: int = 0
    infinite: Ints = field(init=False)
    """For each model."""

    def fill(self, channels: Ints, store: Store, working_bytes: int) -> Contents:
        """A block that does not fit in memory is filled `working_bytes` at a time."""
        models, variants = len(self.catalog.models), self.catalog.variants
        shape = self.grid.date.shape
        self.infinite = np.zeros(models, np.int64)
        channels = channels[channels % variants != POINT]
        extra_model, extra_variant = np.divmod(channels, variants)
        bounds = starts(extra_model, models)
        point, extras = (Cube(store, (rows, *shape)) for rows in (models, len(channels)))
        point_cells, extra_cells = (np.zeros(cube.shape[:2], np.int32) for cube in (point, extras))
        derived = np.zeros(point_cells.shape, bool)

        rows_before = np.arange(models + 1) + bounds
        at_once = working_bytes // (8 * self.grid.date.size)
        if point.in_memory and extras.in_memory:
            at_once = int(rows_before[-1])
        first = 0
        while first < models:
            fitting = np.searchsorted(rows_before, rows_before[first] + at_once, "right") - 1
            last = max(first + 1, int(fitting))
            low, high = bounds[first], bounds[last]
            with point.filling(first, last) as points, extras.filling(low, high) as others:
                point_cells[first:last] = self._scatter(points, np.arange(first, last) * variants)
                extra_cells[low:high] = self._scatter(others, channels[low:high])
                for model, values in enumerate(points, first):
                    own, lacking = slice(*bounds[model : model + 2]), point_cells[model] == 0
                    if own.stop > own.start and lacking.any():
                        given = others[own.start - low : own.stop - low]
                        derived[model] = self._derive(values, lacking, given, extra_variant[own])
                        point_cells[model] = _present(values)
                    full = point_cells[model].sum() == values.size
                    self.grid.forecasters += 1 if full else ~np.isnan(values)
            first = last
        return Contents(
            point, extras, extra_model, extra_variant, point_cells, extra_cells, derived
        )

    def _scatter(self, out: Floats, channels: Ints) -> Integers:
        """Write these channels, and count each one's cells by series."""
        if not len(channels):
            return np.zeros(out.shape[:2], np.int32)
        flat, written = out.reshape(-1), 0
        size = out[0].size
        ends = list(range(0, out.size, size))  # How far each row is set, while writes are in order.

        def blank_the_rest() -> None:
            for row, end in enumerate(ends):
                flat[end : (row + 1) * size] = np.nan
            ends.clear()

        for index, values in self._writes(channels, self.infinite):
            if ends and isinstance(index, slice) and ends[index.start // size] == index.start:
                ends[index.start // size] = index.stop
            else:
                blank_the_rest()
            flat[index] = values
            written += len(values)
        if ends and written == out.size:
            cells = np.full(out.shape[:2], size // out.shape[1])
        else:
            blank_the_rest()
            cells = np.array([_present(row) for row in out])
        filled = int(cells.sum())
        self.forecasts += filled
        self.repeats += written - filled
        # More values than cells: some are repeats, which must be exact.
        for index, values in self._writes(channels) if written > filled else ():
            for row in np.flatnonzero(flat[index] != values)[:1]:
                at = index.start + row if isinstance(index, slice) else index[row]
                channel, *cell = np.unravel_index(at, out.shape)
                keys = self._keys(*cell) | {"channel": int(channels[channel])}
                raise Clash("forecast", keys, float(flat[at]), float(values[row]))
        return cells

    def _writes(self, channels: Ints, infinite: Ints | None = None) -> Iterator[tuple[Any, Floats]]:
        """The finite values of these channels, with their places among the channels' rows."""
        size, variants = self.grid.date.size, self.catalog.variants
        start_of = np.full(len(self.catalog.models) * variants, -1, np.int64)
        start_of[channels] = np.arange(len(channels)) * size
        for channel, where, values in self.rows():
            start = start_of.take(channel)
            wanted = start >= 0
            if not wanted.any():
                continue
            finite = np.isfinite(values)
            if isinstance(where, slice):
                if finite.all():
                    yield slice(start + where.start, start + where.stop), values
                    continue
                where = np.arange(where.start, where.stop)
            index = start + where
            if not (finite.all() and wanted.all()):
                if infinite is not None:
                    np.add.at(
                        infinite, channels[index[np.isinf(values) & wanted] // size] // variants, 1
                    )
                index, values = index[finite & wanted], values[finite & wanted]
            yield index, values

    def _keys(self, series: Any, origin: Any, horizon: Any) -> dict[str, int]:
        grid = self.grid
        return {
            "series": self.first_series + int(series),
            "origin": int(grid.origin[series, origin]),
            "horizon": int(grid.horizons[horizon]),
            "time": int(grid.dates.times(grid.date[series, origin, horizon])),
        }

    def _derive(self, point: Floats, lacking: Mask, extras: Floats, variant: Ints) -> Mask:
        """Fill `point` from the 0.5 quantile, else the median or mean output, else the samples.

        Returns the series in which it only repeats what the extras hold.
        """
        half = FIRST_LEVEL + np.flatnonzero(self.catalog.levels == 0.5)
        derived = lacking.copy()

        def offer(values: Floats) -> Mask:
            fills = lacking[:, None, None] & np.isnan(point) & ~np.isnan(values)
            np.copyto(point, values, where=fills)
            return np.asarray(fills.any((1, 2)))

        for kind in (*half, MEDIAN_OUTPUT, MEAN_OUTPUT):
            for row in np.flatnonzero(variant == kind):
                derived &= ~offer(extras[row]) | (kind >= FIRST_LEVEL)
        samples = extras[np.searchsorted(variant, self.catalog.first_sample) :]
        if len(samples):
            offer(ratio(np.nansum(samples, 0), (~np.isnan(samples)).sum(0)))
        return derived


def _present(values: Floats) -> Ints:
    """The number of values in each series of (series, origin, horizon)."""
    missing = np.isnan(values).reshape(len(values), -1)
    return missing.shape[1] - (missing.sum(1) if missing.any() else np.zeros(len(values), np.int64))
