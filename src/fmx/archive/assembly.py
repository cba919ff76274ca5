"""The third pass: scatter one block's pieces into dense arrays, finding conflicts on the way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fmx.archive import limits
from fmx.archive.block import Block, Grid, size_of
from fmx.archive.calendar import Calendar, Placed
from fmx.archive.catalog import FIRST_LEVEL, MEAN_OUTPUT, MEDIAN_OUTPUT, POINT, Catalog
from fmx.archive.cell_rows import CellRows, Clash
from fmx.archive.keys import distinct, starts
from fmx.archive.pieces import HeldPiece, Piece
from fmx.archive.steps import Step, spell_step
from fmx.archive.store import Cube, Store
from fmx.arrays import Floats, Ints, Mask, ratio
from fmx.errors import InputError
from fmx.readers.clock import DAY, Clock

_BATCH_CELLS = 1 << 21
Rows = Iterator[tuple[Any, Any, Floats]]
"""Runs of forecasts: their channels (or one for all), their flat cells (or a slice), their values."""


@dataclass
class Assembler:
    catalog: Catalog
    clock: Clock
    step: Step | None
    has_origins: bool
    store: Store
    working_bytes: int
    """How much one block may fill at a time when it does not fit in memory."""

    def __call__(self, task: tuple[int, list[HeldPiece]]) -> Block:
        number, pieces = task
        series = slice(*map(int, self.catalog.block_starts[number : number + 2]))
        forecasts = [piece for piece in pieces if len(piece.channels)]
        none = CellRows(np.zeros(0, np.uint8), time=np.zeros(0, np.int64), truth=np.zeros(0))
        truths = CellRows.join(
            [none] + [p.piece.get().cells for p in pieces if not len(p.channels)]
        )
        cells, located = _gather_cells(forecasts)
        names = self.catalog.series[series]
        placed = Calendar(self.clock, names, series.start, self.step, self.has_origins).place(
            cells, truths
        )
        grid, position = self._lay_out(placed, cells, names)

        def rows() -> Rows:
            for piece, cell in located():
                where = (
                    _as_slice(position[cell]) if piece.cell is None else position[cell][piece.cell]
                )
                for channel, values in piece.columns:
                    yield piece.channels(channel), where, values

        channels = np.unique(np.concatenate([piece.channels for piece in forecasts]))
        if self.catalog.samples:
            rows, channels = self._number_samples(rows, channels, grid)
        block = self._fill(series, grid, channels, rows)
        keys = np.stack([placed.steps.unit, placed.steps.length])
        kinds, kind = np.unique(keys, axis=1, return_inverse=True)
        spelled = np.array([spell_step(*step, self.clock) for step in kinds.T], object)
        block.steps = list(spelled[kind.ravel()])
        has_truth = ~np.isnan(placed.dates.truth)
        block.counts |= {
            "rounded": placed.rounded,
            "holidays": placed.holidays,
            "truth_rows": placed.matched_truths,
            "truths": int(has_truth.sum()),
            "truths_by_series": np.bincount(placed.dates.series[has_truth], minlength=len(names)),
            "cells": int(np.count_nonzero(grid.forecasters)),
            "origins": int(np.diff(starts(placed.window_series, len(names))).max()),
            "horizons": grid.horizons,
            "timed": any(
                (times // DAY * DAY != times).any() for times in (placed.dates.time, placed.origin)
            ),
            "split": cells.split is not None and bool(cells.split.any()),
        }
        return block

    def _lay_out(self, placed: Placed, cells: CellRows, names: Any) -> tuple[Grid, Ints]:
        """The grid, and each cell's flat position in it."""
        window, first = distinct(placed.window_series, placed.origin)
        owner = placed.window_series[first]
        row = np.arange(len(first)) - starts(owner, len(names))[owner]
        column, examples = distinct(placed.horizon)
        shape = (len(names), int(row.max()) + 1, len(examples))
        if np.prod(shape) > limits.PANEL_CELLS:
            raise InputError(
                f"Series '{names[int(owner[row.argmax()])]}' would take {shape[1]:,} origins x"
                f" {shape[2]:,} horizons, past the limit of {limits.PANEL_CELLS:,} cells in a panel."
                " Check the origin and horizon columns, or narrow the archive with --where."
            )
        slot = owner * shape[1] + row
        position = (
            np.repeat(slot[window] * shape[2], np.diff(placed.window_start, append=len(cells)))
            + column
        )

        def spread(
            values: Any, where: Ints, like: tuple[int, ...], padding: int, dtype: type
        ) -> Any:
            out: Any = np.full(like, padding, dtype)
            out.ravel()[where] = values
            return out

        grid = Grid(
            origin=spread(placed.origin[first], slot, shape[:2], 0, np.int64),
            origin_tick=spread(placed.origin_tick[first], slot, shape[:2], 0, np.int64),
            horizons=placed.horizon[examples],
            date=spread(placed.date, position, shape, -1, np.int32),
            dates=placed.dates,
            forecasters=np.zeros(shape, np.int16),
            split=None if cells.split is None else spread(cells.split, position, shape, 0, np.int8),
        )
        return grid, position

    def _number_samples(
        self, rows: Callable[[], Rows], channels: Ints, grid: Grid
    ) -> tuple[Callable[[], Rows], Ints]:
        """Number each window's samples from 0: hubs give every window its own names for them."""
        variants, first_sample = self.catalog.variants, self.catalog.first_sample
        span = len(self.catalog.models) * variants

        def keys(channel: Any, where: Any) -> tuple[Mask, Ints]:
            is_sample = np.asarray(channel % variants >= first_sample)
            if not is_sample.any():
                return is_sample, np.zeros(0, np.int64)
            return is_sample, where[is_sample] // len(grid.horizons) * span + channel[is_sample]

        named = np.unique(np.concatenate([np.unique(keys(c, where)[1]) for c, where, _ in rows()]))
        rank = np.arange(len(named)) - np.searchsorted(named, named // variants * variants)
        renamed = named % span // variants * variants + first_sample + rank

        def numbered() -> Rows:
            for channel, where, values in rows():
                is_sample, key = keys(channel, where)
                if len(key):
                    channel = channel.copy()
                    channel[is_sample] = renamed[np.searchsorted(named, key)]
                yield channel, where, values

        return numbered, np.union1d(channels[channels % variants < first_sample], renamed)

    def _fill(self, series: slice, grid: Grid, channels: Ints, rows: Callable[[], Rows]) -> Block:
        models, variants, shape = len(self.catalog.models), self.catalog.variants, grid.date.shape
        extra_model, extra_variant = np.divmod(channels[channels % variants != POINT], variants)
        extra_starts = starts(extra_model, models)
        point, extras = (
            Cube(self.store, (models, *shape)),
            Cube(self.store, (len(extra_model), *shape)),
        )
        point_cells = np.zeros((models, shape[0]), np.int32)
        extra_cells = np.zeros((len(extra_model), shape[0]), np.int32)
        derived = np.zeros((models, shape[0]), bool)
        counts = {"repeats": 0, "forecasts": 0, "infinite": np.zeros(models, np.int64)}

        rows_at_once = max(self.working_bytes // (8 * grid.date.size), 1)
        if point.in_memory and extras.in_memory:
            rows_at_once = models + len(extra_model)
        first = 0
        while first < models:
            used = np.arange(models + 1) + extra_starts
            last = max(
                first + 1, int(np.searchsorted(used, used[first] + rows_at_once, "right")) - 1
            )
            low, high = extra_starts[first], extra_starts[last]
            with point.filling(first, last) as points, extras.filling(low, high) as others:
                wanted = [
                    np.arange(first, last) * variants,
                    (extra_model * variants + extra_variant)[low:high],
                ]
                for out, own, cells in zip(
                    (points, others), wanted, (point_cells[first:last], extra_cells[low:high])
                ):
                    if len(own):
                        self._scatter(out, own, cells, rows, counts, series, grid)
                for model in first + np.flatnonzero(np.diff(extra_starts[first : last + 1])):
                    own_rows = slice(extra_starts[model], extra_starts[model + 1])
                    lacking = point_cells[model] == 0
                    if lacking.any():
                        given = others[own_rows.start - low : own_rows.stop - low]
                        derived[model] = self._derive_point(
                            points[model - first], lacking, given, extra_variant[own_rows]
                        )
                        point_cells[model] = (~np.isnan(points[model - first])).sum((1, 2))
                for values, cells in zip(points, point_cells[first:last]):
                    grid.forecasters += 1 if cells.sum() == values.size else ~np.isnan(values)
            first = last

        complete = bool(((grid.forecasters == models) | (grid.forecasters == 0)).all())
        size = size_of(*vars(grid).values(), *vars(grid.dates).values())
        return Block(
            series, shape, self.store.hold(grid, size), point, extras, extra_model, extra_variant,
            point_cells, extra_cells, derived, [], complete, counts,
        )  # fmt: skip

    def _scatter(
        self, out: Floats, channels: Ints, cells: Any, rows: Callable[[], Rows], counts: dict[str, Any],
        series: slice, grid: Grid,
    ) -> None:  # fmt: skip
        """Write these channels' forecasts. Fewer cells filled than values written means repeats."""
        flat, size = out.reshape(-1), grid.date.size
        row_of = np.full(len(self.catalog.models) * self.catalog.variants, -1, np.int64)
        row_of[channels] = np.arange(len(channels)) * size

        def writes(infinite: Ints | None) -> Iterator[tuple[Any, Floats]]:
            for channel, where, values in rows():
                start = row_of[channel]
                wanted = start >= 0
                if not wanted.any():
                    continue
                usable = np.isfinite(values)
                if isinstance(where, slice) and usable.all():
                    yield slice(start + where.start, start + where.stop), values
                    continue
                index = start + (
                    np.arange(where.start, where.stop) if isinstance(where, slice) else where
                )
                if not (usable.all() and wanted.all()):
                    if infinite is not None:
                        owners = channels[index[np.isinf(values) & wanted] // size]
                        np.add.at(infinite, owners // self.catalog.variants, 1)
                    index, values = index[usable & wanted], values[usable & wanted]
                yield index, values

        flat.fill(np.nan)
        written = 0
        for index, values in writes(counts["infinite"]):
            flat[index] = values
            written += len(values)
        for row, values in enumerate(out):
            missing = np.isnan(values).reshape(len(values), -1)
            cells[row] = missing.shape[1] - (missing.sum(1) if missing.any() else 0)
        filled = int(cells.sum(dtype=np.int64))
        counts["forecasts"] += filled
        counts["repeats"] += written - filled
        for index, values in writes(None) if written > filled else ():
            for row in np.flatnonzero(flat[index] != values)[:1]:
                at = index.start + row if isinstance(index, slice) else index[row]
                channel, s, t, h = np.unravel_index(at, out.shape)
                keys = {
                    "series": series.start + s,
                    "origin": grid.origin[s, t],
                    "horizon": grid.horizons[h],
                }
                keys |= {"time": grid.dates.time[grid.date[s, t, h]], "channel": channels[channel]}
                raise Clash(
                    "forecast",
                    {k: int(v) for k, v in keys.items()},
                    float(flat[at]),
                    float(values[row]),
                )

    def _derive_point(self, point: Floats, lacking: Mask, extras: Floats, variant: Ints) -> Mask:
        """Use the 0.5 quantile, else the median or mean output, else the mean of the samples."""
        half = FIRST_LEVEL + np.flatnonzero(self.catalog.levels == 0.5)
        derived = lacking.copy()

        def offer(values: Floats) -> Mask:
            fills = lacking[:, None, None] & np.isnan(point) & ~np.isnan(values)
            np.copyto(point, values, where=fills)
            return np.asarray(fills.any((1, 2)))

        for kind in (*half, MEDIAN_OUTPUT, MEAN_OUTPUT):
            for row in np.flatnonzero(variant == kind):
                used = offer(extras[row])
                derived &= ~used | (kind >= FIRST_LEVEL)
        samples = extras[np.searchsorted(variant, self.catalog.first_sample) :]
        if len(samples):
            offer(ratio(np.nansum(samples, 0), (~np.isnan(samples)).sum(0)))
        return derived


def _gather_cells(
    pieces: list[HeldPiece],
) -> tuple[CellRows, Callable[[], Iterator[tuple[Piece, Ints]]]]:
    """The block's distinct cells, and a way to visit each piece with its cells' indices among them."""
    batch_of = np.cumsum([piece.cells for piece in pieces]) // _BATCH_CELLS
    batches = [[p for p, b in zip(pieces, batch_of) if b == batch] for batch in np.unique(batch_of)]
    known: list[CellRows] = []
    for batch in batches:
        cells, index = CellRows.join(known + [piece.piece.get().cells for piece in batch]).merged()
        known = [cells]

    def located() -> Iterator[tuple[Piece, Ints]]:
        for batch in batches:
            found = index
            if len(batches) > 1:
                rows = CellRows.join(known + [piece.piece.get().cells for piece in batch])
                found = rows.merged()[1][len(cells) :]
            ends = np.cumsum([piece.cells for piece in batch])
            yield from zip((piece.piece.get() for piece in batch), np.split(found, ends[:-1]))

    return cells, located


def _as_slice(index: Ints) -> Ints | slice:
    """Consecutive positions copy faster as a slice."""
    consecutive = index[-1] - index[0] == len(index) - 1 and (index[1:] > index[:-1]).all()
    return slice(int(index[0]), int(index[-1]) + 1) if consecutive else index
