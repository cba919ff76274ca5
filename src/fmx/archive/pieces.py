"""The second pass: turn a slice's keys into integers, and cut it where blocks end."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from fmx.archive import limits
from fmx.archive.catalog import Catalog, Indexed, Runs, runs_of
from fmx.archive.cell_rows import CellRows
from fmx.archive.keys import Integers, starts
from fmx.archive.store import Held, Store
from fmx.arrays import Floats
from fmx.errors import InputError
from fmx.readers.names import tidy_name
from fmx.readers.source import Slice

_CELL_COLUMNS = ("series", "origin", "horizon", "time", "truth", "split")
_ROW_KEYS = {"model", "level", "sample"}
_NAMES = {"series", "model", "sample"}
_LONG_RUN = 1 << 13
_MANY_NAMES = 1000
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


@dataclass(frozen=True, slots=True, eq=False)
class HeldPiece:
    block: int
    piece: Held[Piece]
    cells: int
    channels: Integers
    """The distinct ones. Truths have none."""


def cut(indexed: Indexed, catalog: Catalog, keys: tuple[str, ...], store: Store) -> list[HeldPiece]:
    """`keys` are the cell columns that the archive as a whole uses."""
    part, runs = indexed.part, indexed.runs.get()
    frame = _read_forecasts(part, keys, set(runs)) if part.values else _read_truths(part)
    unread = _NAMES & set(frame.columns)
    runs = runs | {role: runs_of(frame[role]) for role in unread}
    if not part.values:  # Forecasts' names are tidy by now, and truths' are tidied a run at a time.
        runs["series"] = runs["series"].with_columns(value=tidy_name(pl.col("value")))
    frame = _with_codes(frame.drop(unread), runs, catalog)
    by_column = _column_channels(part, catalog)
    found = list(_pieces(frame, by_column, catalog))
    held = store.hold_all([piece for _, piece in found], int(frame.estimated_size()))
    return [
        HeldPiece(block, item, len(piece.cells), _distinct_channels(piece))
        for (block, piece), item in zip(found, held)
    ]


def _read_truths(part: Slice) -> pl.DataFrame:
    frame = part.collect(part.frame.select("series", "time", "truth"))
    usable = frame["series"].is_not_null() & frame["truth"].is_finite().fill_null(False)
    frame = frame if usable.all() else frame.filter(usable)
    if frame["time"].has_nulls():
        raise InputError(f"{part.name}: a truth has an empty time. Fill it in or remove the row.")
    return frame


def _read_forecasts(part: Slice, keys: tuple[str, ...], known: set[str]) -> pl.DataFrame:
    have = part.frame.collect_schema()
    stand_ins = {
        "origin": pl.col("fold") if "fold" in have else pl.lit(0, pl.Int64),
        "truth": pl.lit(None, pl.Float64),
        "split": pl.lit(0, pl.Int8),
    }
    names = ["series", *keys, *sorted(_ROW_KEYS & set(have)), *(v.column for v in part.values)]
    query = part.frame.select(
        n if n in have else stand_ins[n].alias(n) for n in names if n not in known
    )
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


def _with_codes(frame: pl.DataFrame, runs: Runs, catalog: Catalog) -> pl.DataFrame:
    """Series as their numbers and blocks, and each row's model, level and sample as one `channel`.

    Truths of series that the archive does not forecast are dropped.
    """

    def by_row(role: str, values: Integers) -> Integers:
        return values.repeat(runs[role]["len"].to_numpy())

    series = _codes(runs["series"], catalog.series_keys)
    coded = {
        "series": by_row("series", series),
        "block": by_row("series", catalog.block_of[series]),
    }
    if _ROW_KEYS & {*frame.columns, *runs}:
        narrow = np.min_scalar_type(len(catalog.models) * catalog.variants)
        channel = coded["channel"] = np.zeros(frame.height, narrow)
        if "level" in frame.columns:
            channel[:] = catalog.variant_of(frame["level"].to_numpy())
        if "sample" in runs:
            samples = pl.Series(catalog.samples, dtype=pl.String)
            sample = by_row("sample", _codes(runs["sample"], samples))
            channel[sample >= 0] = catalog.first_sample + sample[sample >= 0]
        if "model" in runs:
            model = _codes(runs["model"], pl.Series(catalog.models))
            channel += by_row("model", (model * catalog.variants).astype(narrow))
    frame = frame.drop("level", strict=False).hstack(list(map(pl.Series, coded, coded.values())))
    return frame.filter(coded["series"] >= 0) if (series < 0).any() else frame


def _codes(runs: pl.DataFrame, known: pl.Series) -> Integers:
    """Each run's index among the known names, or -1."""
    found = runs["value"].cast(pl.String)
    first = 0
    if len(known) > _MANY_NAMES and found.count() and known.is_sorted():
        # Making the lookup table would cost more than using it, so it covers only this range.
        first, last = known.search_sorted(pl.Series([found.min(), found.max()]))
        known = known[first : last + 1]
    if found.equals(known):
        return np.arange(first, first + len(known), dtype=np.int32)
    codes = found.cast(pl.Enum(known), strict=False).to_physical().cast(pl.Int32) + first
    return codes.fill_null(-1).to_numpy()


def _pieces(
    frame: pl.DataFrame, by_column: dict[str, int], catalog: Catalog
) -> Iterator[tuple[int, Piece]]:
    """A long run of one block and channel is a piece as it lies. Other rows are sorted by block."""
    if frame.is_empty():
        return
    blocks, block = len(catalog.block_starts) - 1, frame.drop_in_place("block").to_numpy()
    changes = block[1:] != block[:-1]
    if "channel" in frame.columns:
        channel = frame["channel"].to_numpy()
        changes |= channel[1:] != channel[:-1]
    chunks = max((column.chunk_lengths() for column in frame), key=len)
    runs = np.count_nonzero(changes) + len(chunks)
    if runs * _LONG_RUN <= frame.height and not catalog.samples:
        yield from _runs(frame, block, np.flatnonzero(changes) + 1, chunks, by_column)
        return
    if (block[1:] < block[:-1]).any():
        order = np.argsort(block, kind="stable")
        frame, block = frame.rechunk()[order], block[order]
    columns, bounds = _arrays(frame), starts(block, blocks)
    for number in np.flatnonzero(np.diff(bounds)):
        rows = slice(bounds[number], bounds[number + 1])
        piece = _piece(columns, rows, by_column)
        if "channel" in columns:
            cells, cell = piece.cells.merged()
            cell = cell.astype(np.min_scalar_type(len(cells)))
            piece = Piece(cells, cell, columns["channel"][rows], piece.columns)
        yield int(number), piece


def _runs(
    frame: pl.DataFrame,
    block: Integers,
    begins: Integers,
    chunks: list[int],
    by_column: dict[str, int],
) -> Iterator[tuple[int, Piece]]:
    """Pieces end with Polars' chunks, so nothing is copied; runs of the same cells share them."""
    longest = None
    for low, high in pairwise(np.cumsum([0, *filter(None, chunks)]).tolist()):
        columns = _arrays(frame[low:high])
        inside = begins[(low < begins) & (begins < high)] - low
        for start, stop in pairwise([0, *inside.tolist(), high - low]):
            channel = int(columns["channel"][start]) if "channel" in columns else 0
            own = {name: number + channel for name, number in by_column.items()}
            piece = _piece(columns, slice(start, stop), own)
            if longest is not None and (same := longest.find(piece.cells)):
                piece.cells = longest.take(same)
            elif longest is None or len(piece.cells) >= len(longest):
                longest = piece.cells
            yield int(block[low + start]), piece


def _arrays(frame: pl.DataFrame) -> Columns:
    return {column.name: column.to_numpy() for column in frame}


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
