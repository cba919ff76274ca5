"""The third pass: lay one block's pieces out on its calendar, as a dense block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fmx.archive import limits
from fmx.archive.block import Block, Grid, size_of
from fmx.archive.calendar import Calendar, Placed
from fmx.archive.catalog import Catalog
from fmx.archive.cell_rows import CellRows
from fmx.archive.dealt import Share
from fmx.archive.filling import Filler, Rows, number_samples
from fmx.archive.keys import distinct, starts
from fmx.archive.pieces import HeldPiece, Piece, collect
from fmx.archive.steps import Step, Steps, spell_step
from fmx.archive.store import Held, Store
from fmx.arrays import Ints, batches, repeated
from fmx.errors import InputError
from fmx.readers.clock import DAY, Clock

_BATCH_CELLS = 1 << 20
Visit = Callable[[], Iterator[tuple[Piece, Any]]]


@dataclass
class Assembler:
    catalog: Catalog
    clock: Clock
    step: Step | None
    has_origins: bool
    store: Store
    working_bytes: int
    """How much one block may fill at a time when it does not fit in memory."""

    def __call__(self, task: tuple[int, list[HeldPiece], list[Share]]) -> Block:
        number, pieces, shares = task
        series = slice(*map(int, self.catalog.block_starts[number : number + 2]))
        names = self.catalog.series[series]
        pieces = pieces + collect(number, series.start, shares, self.store)
        if len(names) > 1:  # Such a block is small, so each piece is read from disk only once.
            pieces = [replace(piece, piece=Held(piece.piece.get())) for piece in pieces]
        forecasts = [piece for piece in pieces if len(piece.channels)]
        truths = [CellRows(np.zeros(0, np.int32), time=np.zeros(0, np.int32), truth=np.zeros(0))]
        truths += [piece.piece.get().cells for piece in pieces if not len(piece.channels)]
        cells, visit = _gather_cells(forecasts)
        calendar = Calendar(self.clock, names, series.start, self.step, self.has_origins)
        placed = calendar.place(cells, CellRows.join(truths))
        grid, position = _lay_out(placed, cells, names)

        rows = _rows(visit, position)
        channels = np.unique(np.concatenate([p.channels for p in forecasts], dtype=np.int64))
        if self.catalog.samples:
            rows, channels = number_samples(rows, channels, self.catalog, grid)
        filler = Filler(self.catalog, grid, series.start, rows)
        contents = filler.fill(channels, self.store, self.working_bytes)

        has_truth = ~np.isnan(placed.dates.truth)
        counts = {
            "forecasts": filler.forecasts,
            "repeats": filler.repeats,
            "infinite": filler.infinite,
            "rounded": placed.rounded,
            "holidays": placed.holidays,
            "truth_rows": placed.matched_truths,
            "truths": int(np.count_nonzero(has_truth)),
            "truths_by_series": np.add.reduceat(
                has_truth, placed.dates.bounds[:-1], dtype=np.int64
            ),
            "cells": int(np.count_nonzero(grid.forecasters)),
            "origins": grid.date.shape[1],
            "horizons": grid.horizons,
            "timed": self.clock.dtype == pl.Datetime
            and any((t // DAY * DAY != t).any() for t in (placed.dates.own_time, placed.origin)),
            "split": cells.split is not None and bool(cells.split.any()),
        }
        everyone = (grid.forecasters == len(self.catalog.models)) | (grid.forecasters == 0)
        return Block(
            **vars(contents),
            series=series,
            grid=self.store.hold(grid, size_of(*vars(grid).values(), *vars(grid.dates).values())),
            steps=_spelled(placed.steps) * placed.dates.copies,
            complete=bool(everyone.all()),
            counts=counts,
        )


def _gather_cells(pieces: list[HeldPiece]) -> tuple[CellRows, Visit]:
    """The block's distinct cells, and a visit to each piece with its cells' places among them."""
    alike = [piece for piece in pieces if np.array_equal(piece.channels, pieces[0].channels)]
    first = _batches(alike)[0]
    common, index = _merge([], first)
    places: dict[HeldPiece, Any] = dict(zip(first, _split(index, first)))
    for piece in pieces:
        if piece not in places and (rows := common.find(piece.piece.get().cells)):
            places[piece] = rows
    rest = _batches([piece for piece in pieces if piece not in places])
    cells = common
    for batch in rest:
        cells, index = _merge([cells], batch)
    if len(rest) > 1:
        index = CellRows.join([common, cells]).merged()[1]

    def visit() -> Iterator[tuple[Piece, Any]]:
        for piece, rows in places.items():
            yield piece.piece.get(), index[: len(common)][rows] if rest else rows
        for batch in rest:
            own = (
                index[len(common) :] if len(rest) == 1 else _merge([cells], batch)[1][len(cells) :]
            )
            yield from zip((piece.piece.get() for piece in batch), _split(own, batch))

    return cells, visit


def _batches(pieces: list[HeldPiece]) -> list[list[HeldPiece]]:
    """A long series may come in more pieces than fit in memory."""
    return batches(pieces, [piece.cells for piece in pieces], _BATCH_CELLS)


def _merge(known: list[CellRows], batch: list[HeldPiece]) -> tuple[CellRows, Ints]:
    return CellRows.join(known + [piece.piece.get().cells for piece in batch]).merged()


def _split(index: Ints, batch: list[HeldPiece]) -> list[Ints]:
    return np.split(index, np.cumsum([piece.cells for piece in batch])[:-1])


def _lay_out(placed: Placed, cells: CellRows, names: pl.Series) -> tuple[Grid, Ints]:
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
    sizes = np.diff(placed.window_start, append=len(column))
    position = np.repeat(slot[window] * shape[2], sizes) + column

    def spread(values: Any, where: Ints, padded: Any) -> Any:
        padded.ravel()[where] = values
        return padded

    copies = placed.dates.copies
    own = (len(names) // copies, *shape[1:])  # What was placed: all series, or the first for all.
    origin, origin_tick = (
        repeated(spread(values[first], slot, np.zeros(own[:2], np.int64)), copies)
        for values in (placed.origin, placed.origin_tick)
    )
    own_date = spread(placed.date, position, np.full(own, -1, np.int32))
    date = repeated(own_date, copies, len(placed.dates.own_key))
    if copies > 1:
        date[:, own_date[0] < 0] = -1
    position = repeated(position, copies, own_date.size)
    split = None if cells.split is None else spread(cells.split, position, np.zeros(shape, np.int8))
    grid = Grid(
        origin=origin,
        origin_tick=origin_tick,
        horizons=placed.horizon[examples],
        date=date,
        dates=placed.dates,
        forecasters=np.zeros(shape, np.int16),
        split=split,
    )
    return grid, position


def _rows(visit: Visit, position: Ints) -> Rows:
    def rows() -> Iterator[tuple[Any, Any, Any]]:
        for piece, cell in visit():
            where = position[cell]
            run = _as_slice(where) if piece.cell is None else where.take(piece.cell)
            for channel, values in piece.columns:
                yield piece.channels(channel), run, values

    return rows


def _as_slice(index: Ints) -> Ints | slice:
    """Consecutive positions copy faster as a slice."""
    consecutive = index[-1] - index[0] == len(index) - 1 and (index[1:] > index[:-1]).all()
    return slice(int(index[0]), int(index[-1]) + 1) if consecutive else index


def _spelled(steps: Steps) -> list[str]:
    kind, examples = distinct(steps.unit, steps.length)
    spellings = [spell_step(steps.unit[at], steps.length[at], steps.clock) for at in examples]
    return list(np.array(spellings, object)[kind])
