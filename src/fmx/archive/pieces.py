"""The second pass: turn a slice's keys into integers, and cut it where blocks end."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from fmx.archive import limits
from fmx.archive.catalog import Catalog
from fmx.archive.cell_rows import CellRows
from fmx.archive.keys import Integers, starts
from fmx.archive.store import Held, Store
from fmx.arrays import Floats
from fmx.errors import InputError
from fmx.readers.source import Slice

_CELL_COLUMNS = ("series", "origin", "horizon", "time", "truth", "split")
_ROW_KEYS = {"model", "level", "sample"}
_SMALLEST_CHUNK = 1 << 15
Columns = dict[str, Any]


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


@dataclass(frozen=True, slots=True)
class HeldPiece:
    block: int
    piece: Held[Piece]
    cells: int
    channels: Integers
    """The distinct ones. Truths have none."""


def cut(part: Slice, catalog: Catalog, keys: tuple[str, ...], store: Store) -> list[HeldPiece]:
    """`keys` are the cell columns that the archive as a whole uses."""
    frame = _read_forecasts(part, keys) if part.values else _read_truths(part)
    frame = _with_codes(frame, catalog)
    if not part.values:
        frame = frame.drop_nulls("series")  # The archive does not forecast these.
    by_column = _column_channels(part, catalog)
    found = [
        (block, _piece(columns, by_column, catalog)) for block, columns in _by_block(frame, catalog)
    ]
    held = store.hold_all([piece for _, piece in found], int(frame.estimated_size()))
    channels = np.array(list(by_column.values()), np.int64)
    return [
        HeldPiece(block, item, len(piece.cells), _distinct_channels(piece, channels))
        for (block, piece), item in zip(found, held)
    ]


def _read_truths(part: Slice) -> pl.DataFrame:
    frame = part.collect(part.frame.select("series", "time", "truth"))
    frame = frame.filter(pl.col("series").is_not_null() & pl.col("truth").is_finite())
    if frame["time"].has_nulls():
        raise InputError(f"{part.name}: a truth has an empty time. Fill it in or remove the row.")
    return frame


def _read_forecasts(part: Slice, keys: tuple[str, ...]) -> pl.DataFrame:
    have = part.frame.collect_schema()
    stand_ins = {
        "origin": pl.col("fold") if "fold" in have else pl.lit(0, pl.Int64),
        "truth": pl.lit(None, pl.Float64),
        "split": pl.lit(0, pl.Int8),
    }
    names = ["series", *keys, *sorted(_ROW_KEYS & set(have)), *(v.column for v in part.values)]
    query = part.frame.select(n if n in have else stand_ins[n].alias(n) for n in names)
    frame = part.collect(query)
    for key in ("origin", "time", "horizon"):
        if key in keys and frame[key].has_nulls():
            raise InputError(
                f"{part.name}: a forecast has an empty {key}. Fill it in or remove the row."
            )
    ends: list[Any] = [frame["horizon"].min(), frame["horizon"].max()] if "horizon" in keys else []
    for horizon in filter(None, ends):
        if abs(horizon) > limits.HORIZONS:
            raise InputError(
                f"{part.name} has the horizon {horizon}, past the limit of {limits.HORIZONS:,}."
                " Horizons count steps: correct it, or pass --column horizon=NAME."
            )
    return frame


def _with_codes(frame: pl.DataFrame, catalog: Catalog) -> pl.DataFrame:
    """Names as their numbers. Each run of one name is looked up once."""
    known = {"series": catalog.series_codes}
    known |= {"model": pl.Enum(catalog.models), "sample": pl.Enum(catalog.samples)}
    coded = []
    for role in set(known) & set(frame.columns):
        runs = frame[role].rle().struct.unnest()
        codes = runs["value"].cast(pl.String).cast(known[role], strict=False).to_physical()
        numbers = pl.Series(role, codes.cast(pl.Int32).fill_null(-1).to_numpy().repeat(runs["len"]))
        coded.append(
            numbers.replace(-1, None) if role == "series" and codes.has_nulls() else numbers
        )
    return frame.with_columns(coded)


def _by_block(frame: pl.DataFrame, catalog: Catalog) -> Iterator[tuple[int, Columns]]:
    series = frame["series"].to_numpy()
    blocks = len(catalog.block_starts) - 1
    if blocks == 1 or (series[1:] >= series[:-1]).all():
        bounds = np.searchsorted(series, catalog.block_starts.astype(series.dtype))
    else:
        numbers = np.arange(blocks, dtype=np.min_scalar_type(blocks))
        block = np.repeat(numbers, np.diff(catalog.block_starts))[series]
        order = np.argsort(block, kind="stable")
        frame, bounds = frame.rechunk()[order], starts(block[order], blocks)
    if blocks == 1:
        bounds = np.array([0, len(series)])

    # Where rows are cells, a piece that ends with one of Polars' chunks needs no copy.
    chunks = np.cumsum([0, *frame[:, -1].chunk_lengths()])
    whole = _ROW_KEYS & set(frame.columns) or len(chunks) * _SMALLEST_CHUNK > len(series)
    for low, high in pairwise([0, len(series)] if whole else chunks.tolist()):
        columns = {column.name: column.to_numpy() for column in frame[low:high]}
        own = bounds.clip(low, high) - low
        for number in np.flatnonzero(np.diff(own)):
            rows = slice(own[number], own[number + 1])
            yield int(number), {name: values[rows] for name, values in columns.items()}


def _column_channels(part: Slice, catalog: Catalog) -> dict[str, int]:
    numbers = {name: number for number, name in enumerate(catalog.models)}
    levels = np.array([value.level for value in part.values], float).round(6)
    return {
        value.column: numbers.get(value.model or "", 0) * catalog.variants + int(variant)
        for value, variant in zip(part.values, catalog.variant_of(levels))
    }


def _piece(columns: Columns, by_column: dict[str, int], catalog: Catalog) -> Piece:
    cells = CellRows(**{name: columns[name] for name in _CELL_COLUMNS if name in columns})
    values = [(channel, columns[name]) for name, channel in by_column.items()]
    if not _ROW_KEYS & set(columns):
        return Piece(cells, None, None, values)

    narrow = np.min_scalar_type(len(catalog.models) * catalog.variants)
    row_channel = np.zeros(len(cells), narrow)
    if "level" in columns:
        row_channel[:] = catalog.variant_of(columns["level"])
    if "sample" in columns:
        rows = columns["sample"] >= 0
        row_channel[rows] = catalog.first_sample + columns["sample"][rows]
    if "model" in columns:
        row_channel += columns["model"].astype(narrow) * narrow.type(catalog.variants)
    cells, cell = cells.merged()
    return Piece(cells, cell.astype(np.min_scalar_type(len(cells))), row_channel, values)


def _distinct_channels(piece: Piece, by_column: Integers) -> Integers:
    if piece.row_channel is None:
        return by_column
    changes = np.flatnonzero(piece.row_channel[1:] != piece.row_channel[:-1])
    by_row = pl.Series(np.append(piece.row_channel[changes], piece.row_channel[-1:])).unique()
    return np.add.outer(by_column, by_row.to_numpy().astype(np.int64)).ravel()
