"""The second pass: cut each slice where blocks end."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from fmx.archive.block import size_of
from fmx.archive.catalog import Catalog
from fmx.archive.cell_rows import CellRows
from fmx.archive.coding import read_coded
from fmx.archive.dealt import Columns, Dealt, Packed, Share, joined
from fmx.archive.indexing import Indexed
from fmx.archive.keys import Integers
from fmx.archive.known_cells import KnownCells
from fmx.archive.store import Held, Store
from fmx.arrays import Floats, Mask
from fmx.readers.source import Slice

_CELL_COLUMNS = ("series", "origin", "horizon", "time", "truth", "split")
_LONG_RUN = 1 << 13
_SHARE_BYTES = 1 << 17
Spans = Iterator[tuple[int, Columns, slice]]
"""Some rows of one block: its number, and where they lie."""


@dataclass
class Piece:
    """One slice's rows for one block. A channel is model x Catalog.variants + variant."""

    cells: CellRows
    cell: Integers | None
    """Each row's index in `cells`; None where rows and cells are the same."""
    row_channel: Integers | None
    """Added to a column's channel, where the model or variant varies by row."""
    columns: list[tuple[int, Floats]]

    def channels(self, column_channel: int) -> Any:
        if self.row_channel is None:
            return column_channel
        return self.row_channel + np.int64(column_channel) if column_channel else self.row_channel


Pieces = list[tuple[int, Piece]]
"""Each with its block."""


@dataclass(frozen=True, slots=True, eq=False)
class HeldPiece:
    block: int
    piece: Held[Piece]
    cells: int
    channels: Integers
    """The distinct ones. Truths have none."""


def in_groups(slices: list[Indexed], catalog: Catalog, most_bytes: int) -> list[list[Indexed]]:
    """Slices that name scattered series are cut together, until each block has a share of them."""
    groups: list[list[Indexed]] = []
    room = 0
    for indexed in slices:
        size = indexed.part.rows * 8 * (len(indexed.part.values) + 1)
        if not indexed.met or size > room:
            groups.append([])
            room = min(most_bytes, _SHARE_BYTES * len(catalog.last_slices)) * bool(indexed.met)
        groups[-1].append(indexed)
        room -= size
    return groups


def cut(
    group: list[Indexed], catalog: Catalog, keys: tuple[str, ...], store: Store, known: KnownCells
) -> list[list[HeldPiece | Dealt]]:
    """What each slice gives. Scattered rows come with the first, before any block can end."""
    found = [_cut_one(indexed, catalog, keys, store, known) for indexed in group]
    given: list[list[HeldPiece | Dealt]] = [
        [*own] if isinstance(own, list) else [] for own in found
    ]
    given[0] += Dealt.all_of([own for own in found if isinstance(own, Packed)], store)
    return given


def _cut_one(
    indexed: Indexed, catalog: Catalog, keys: tuple[str, ...], store: Store, known: KnownCells
) -> list[HeldPiece] | Packed:
    part, frame = indexed.part, read_coded(indexed, catalog, keys)
    store.bypass.release(part.name)
    if frame.is_empty():
        return []
    if max(frame.n_chunks("all")) * _LONG_RUN > frame.height:
        frame = frame.rechunk()
    block, by_column = frame.drop_in_place("block").to_numpy(), _column_channels(part, catalog)
    found = _in_runs(frame, block, by_column, bool(catalog.samples))
    if found is None:
        chunks = [columns for _, columns in _chunks(frame)]
        return Packed.of(chunks, block, catalog.block_starts, by_column)
    size = int(frame.estimated_size())
    if "channel" in frame.columns and found[0][1].row_channel is None:
        found, freed = _sharing_cells(found, known)
        size -= freed
    return _held(found, size, store)


def _sharing_cells(found: Pieces, known: KnownCells) -> tuple[Pieces, int]:
    """The same rows on cells that other pieces hold already, and the bytes that this frees."""
    shared, unknown, freed = [], [], 0
    for block, piece in found:
        for rows, cells, is_known in known.parts(block, piece.columns[0][0], piece.cells):
            columns = [(channel, values[rows]) for channel, values in piece.columns]
            shared.append((block, Piece(cells, None, None, columns)))
            if is_known:
                freed += size_of(*cells.columns().values())
            else:
                unknown.append(cells)
    if freed:
        for cells in unknown:
            cells.detach()
    return shared, freed


def collect(block: int, first_series: int, shares: list[Share], store: Store) -> list[HeldPiece]:
    """A block's pieces, from its shares of scattered slices."""
    pieces = []
    for columns, by_column in joined(shares, first_series):
        piece = _of_any_channels(columns, slice(None), by_column)
        pieces += _held([(block, piece)], size_of(*columns.values()), store)
    return pieces


def _held(found: Pieces, size: int, store: Store) -> list[HeldPiece]:
    # Truths are all read first, and so are held for long.
    held = store.hold_all([piece for _, piece in found], size, brief=bool(found[0][1].columns))
    return [
        HeldPiece(block, item, len(piece.cells), _distinct_channels(piece))
        for (block, piece), item in zip(found, held)
    ]


def _in_runs(
    frame: pl.DataFrame, block: Integers, by_column: dict[str, int], samples: bool
) -> Pieces | None:
    """Long runs of one block are pieces as they lie. None where the runs are short."""
    chunks = max(frame.n_chunks("all"))

    def are_long(changes: Mask) -> bool:
        count = int(np.count_nonzero(changes))
        return not count or (count + chunks) * _LONG_RUN <= frame.height

    changes = finer = block[1:] != block[:-1]
    if not are_long(changes):
        return None
    if "channel" in frame.columns:
        channel = frame["channel"].to_numpy()
        finer = changes | (channel[1:] != channel[:-1])
    if are_long(finer) and not samples:
        return list(_of_one_channel(_spans(frame, block, finer), by_column))
    spans = _spans(frame, block, changes)
    return [(number, _of_any_channels(columns, rows, by_column)) for number, columns, rows in spans]


def _of_any_channels(columns: Columns, rows: slice, by_column: dict[str, int]) -> Piece:
    piece = _piece(columns, rows, by_column)
    if "channel" not in columns:
        return piece
    cells, cell = piece.cells.merged()
    cell = cell.astype(np.min_scalar_type(len(cells)))
    return Piece(cells, cell, columns["channel"][rows], piece.columns)


def _spans(frame: pl.DataFrame, block: Integers, changes: Mask) -> Spans:
    """Spans end at each change, and with Polars' chunks."""
    begins = np.flatnonzero(changes) + 1
    for low, columns in _chunks(frame):
        rows = len(columns["series"])
        inside = begins[(low < begins) & (begins < low + rows)] - low
        for start, stop in pairwise([0, *inside.tolist(), rows]):
            yield int(block[low + start]), columns, slice(start, stop)


def _chunks(frame: pl.DataFrame) -> Iterator[tuple[int, Columns]]:
    """The first row and the arrays of each of Polars' chunks, so that nothing is copied."""
    lengths = max((column.chunk_lengths() for column in frame), key=len)
    for low, high in pairwise(np.cumsum([0, *filter(None, lengths)]).tolist()):
        yield low, {column.name: column.to_numpy() for column in frame[low:high]}


def _of_one_channel(spans: Spans, by_column: dict[str, int]) -> Iterator[tuple[int, Piece]]:
    for number, columns, rows in spans:
        channel = int(columns["channel"][rows.start]) if "channel" in columns else 0
        channels = {name: own + channel for name, own in by_column.items()}
        yield number, _piece(columns, rows, channels)


def _piece(columns: Columns, rows: slice, channels: dict[str, int]) -> Piece:
    cells = CellRows(**{name: columns[name][rows] for name in _CELL_COLUMNS if name in columns})
    values = [(channel, columns[name][rows]) for name, channel in channels.items()]
    return Piece(cells, None, None, values)


def _column_channels(part: Slice, catalog: Catalog) -> dict[str, int]:
    numbers = {name: number for number, name in enumerate(catalog.models)}
    levels = np.array([value.level for value in part.values], float).round(6)
    return {
        value.column: numbers.get(value.model or "", 0) * catalog.variants + int(variant)
        for value, variant in zip(part.values, catalog.variant_of(levels))
    }


def _distinct_channels(piece: Piece) -> Integers:
    by_column = np.array([channel for channel, _ in piece.columns], np.int64)
    if piece.row_channel is None:
        return by_column
    return np.add.outer(by_column, np.flatnonzero(np.bincount(piece.row_channel))).ravel()
