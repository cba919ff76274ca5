"""The second pass: turn a slice's keys into integers, and cut it where blocks end."""

from dataclasses import dataclass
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

_TRUTH_KEYS = ("time", "truth")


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
        return column_channel if self.row_channel is None else self.row_channel + column_channel


@dataclass(frozen=True)
class HeldPiece:
    block: int
    piece: Held[Piece]
    cells: int
    channels: Integers
    """The distinct ones. Truths have none."""


def cut(part: Slice, catalog: Catalog, keys: tuple[str, ...], store: Store) -> list[HeldPiece]:
    """`keys` are the cell columns that the archive as a whole uses."""
    frame = _encode(part, catalog, keys if part.values else _TRUTH_KEYS)
    if frame.is_empty():
        return []
    series = frame["series"].to_numpy()
    blocks = len(catalog.block_starts) - 1
    bounds = np.array([0, len(series)])
    if blocks > 1 and (series[1:] >= series[:-1]).all():
        bounds = np.searchsorted(series, catalog.block_starts.astype(series.dtype))
    elif blocks > 1:
        numbers = np.arange(blocks, dtype=np.min_scalar_type(blocks))
        block = np.repeat(numbers, np.diff(catalog.block_starts))[series]
        order = np.argsort(block, kind="stable")
        frame, bounds = frame[order], starts(block[order], blocks)

    columns = {column.name: column.to_numpy() for column in frame}
    present = np.flatnonzero(np.diff(bounds))
    pieces = [
        _piece(part, catalog, {name: a[bounds[b] : bounds[b + 1]] for name, a in columns.items()})
        for b in present
    ]
    held = store.hold_all(pieces, int(frame.estimated_size()))
    return [
        HeldPiece(int(block), item, len(piece.cells), _distinct_channels(piece))
        for block, item, piece in zip(present, held, pieces)
    ]


def _encode(part: Slice, catalog: Catalog, keys: tuple[str, ...]) -> pl.DataFrame:
    have = part.frame.collect_schema()
    defaults = {"origin": pl.col("fold") if "fold" in have else pl.lit(0, pl.Int64)}
    defaults |= {"truth": pl.lit(None, pl.Float64), "split": pl.lit(0, pl.Int8)}
    columns = {"series": pl.col("series").cast(catalog.series_codes, strict=False).to_physical()}
    columns |= {key: pl.col(key) if key in have else defaults[key] for key in keys}
    for role, names in (("model", catalog.models), ("sample", catalog.samples)):
        if role in have and names:
            columns[role] = pl.col(role).cast(pl.Enum(names)).to_physical()
    if "sample" in columns:
        columns["sample"] = columns["sample"].cast(pl.Int64).fill_null(-1)
    for name in ["level"] * ("level" in have) + [value.column for value in part.values]:
        columns[name] = pl.col(name)
    query = part.frame.select(**columns)
    if not part.values:
        frame = part.collect(query)
        usable = pl.col("series").is_not_null() & pl.col("truth").is_finite()
        frame = frame.filter(usable)
        if frame["time"].has_nulls():
            raise InputError(
                f"{part.name}: a truth has an empty time. Fill it in or remove the row."
            )
        return frame
    frame = part.collect(query)
    for key in ("origin", "time", "horizon"):
        if key in keys and frame[key].has_nulls():
            raise InputError(
                f"{part.name}: a forecast has an empty {key}. Fill it in or remove the row."
            )
    if "horizon" in keys and frame.height:
        for horizon in (frame["horizon"].min(), frame["horizon"].max()):
            if abs(horizon) > limits.HORIZONS:  # type: ignore[arg-type,operator]
                raise InputError(
                    f"{part.name} has the horizon {horizon!s}, past the limit of {limits.HORIZONS:,}."
                    " Horizons count steps: correct it, or pass --column horizon=NAME."
                )
    return frame


def _piece(part: Slice, catalog: Catalog, columns: dict[str, Any]) -> Piece:
    names = ("series", "origin", "horizon", "time", "truth", "split")
    cells = CellRows(**{name: columns[name] for name in names if name in columns})
    if not part.values:
        return Piece(cells, None, None, [])

    row_channel = None
    if {"level", "sample"} & set(columns):
        row_channel = catalog.variant_of(columns.get("level", np.array([np.nan])))
        if "sample" in columns:
            row_channel = np.where(
                columns["sample"] < 0, row_channel, catalog.first_sample + columns["sample"]
            )
    if "model" in columns:
        model = columns["model"].astype(np.int64) * catalog.variants
        row_channel = model if row_channel is None else model + row_channel

    numbers = {name: number for number, name in enumerate(catalog.models)}
    levels = np.array([value.level for value in part.values], float).round(6)
    models = [0 if value.model is None else numbers[value.model] for value in part.values]
    values = [
        (model * catalog.variants + int(variant), columns[value.column])
        for model, variant, value in zip(models, catalog.variant_of(levels), part.values)
    ]
    if row_channel is None:
        return Piece(cells, None, None, values)
    cells, cell = cells.merged()
    narrow = np.int32 if len(catalog.models) * catalog.variants < 1 << 31 else np.int64
    row_channel = np.broadcast_to(row_channel, cell.shape).astype(narrow)
    return Piece(cells, cell.astype(np.int32), row_channel, values)


def _distinct_channels(piece: Piece) -> Integers:
    by_column = np.array([channel for channel, _ in piece.columns], np.int64)
    if piece.row_channel is None:
        return by_column
    by_row = pl.Series(piece.row_channel).unique().to_numpy()
    return np.add.outer(by_column, by_row).ravel()
