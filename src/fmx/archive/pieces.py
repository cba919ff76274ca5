"""The second pass: turn a slice's keys into integers, and cut it where blocks end."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from fmx.archive import limits
from fmx.archive.catalog import Catalog, Indexed, Names
from fmx.archive.cell_rows import CellRows
from fmx.archive.keys import Integers
from fmx.archive.runs import Runs
from fmx.archive.store import Held, Store
from fmx.arrays import Floats, Mask
from fmx.errors import InputError
from fmx.readers.names import tidy_name
from fmx.readers.source import Slice

_CELL_COLUMNS = ("series", "origin", "horizon", "time", "truth", "split")
_ROW_KEYS = {"model", "level", "sample"}
_NAMES = {"series", "model", "sample"}
_LONG_RUN = 1 << 13
_MANY_NAMES = 1000
Columns = dict[str, Any]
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
    runs = runs | {role: Runs.of(frame[role]) for role in unread}
    if not part.values:  # Forecasts' names are tidy by now, and truths' are tidied a run at a time.
        tidy = runs["series"].values.to_frame("name").select(tidy_name(pl.col("name")))
        runs["series"] = Runs(tidy.to_series(), runs["series"].lengths)
    frame = _with_codes(frame.drop(unread), runs, catalog)
    by_column = _column_channels(part, catalog)
    found = list(_pieces(frame, by_column, catalog))
    held = store.hold_all(
        [piece for _, piece in found], int(frame.estimated_size()), bool(part.values)
    )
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


def _with_codes(frame: pl.DataFrame, runs: Names, catalog: Catalog) -> pl.DataFrame:
    """Series as their numbers and blocks, and each row's model, level and sample as one `channel`.

    Truths of series that the archive does not forecast are dropped.
    """
    series = _codes(runs["series"], catalog.series_keys)
    coded = {
        "series": runs["series"].by_row(series),
        "block": runs["series"].by_row(catalog.block_of[series]),
    }
    if _ROW_KEYS & {*frame.columns, *runs}:
        narrow = np.min_scalar_type(len(catalog.models) * catalog.variants)
        channel = coded["channel"] = np.zeros(frame.height, narrow)
        if "level" in frame.columns:
            channel[:] = catalog.variant_of(frame["level"].to_numpy())
        if "sample" in runs:
            samples = pl.Series(catalog.samples, dtype=pl.String)
            sample = runs["sample"].by_row(_codes(runs["sample"], samples))
            channel[sample >= 0] = catalog.first_sample + sample[sample >= 0]
        if "model" in runs:
            model = _codes(runs["model"], pl.Series(catalog.models))
            channel += runs["model"].by_row((model * catalog.variants).astype(narrow))
    frame = frame.drop("level", strict=False).hstack(list(map(pl.Series, coded, coded.values())))
    return frame.filter(coded["series"] >= 0) if (series < 0).any() else frame


def _codes(runs: Runs, known: pl.Series) -> Integers:
    """Each run's index among the known names, or -1."""
    found = runs.values.cast(pl.String)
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
    """Long runs of one block are pieces as they lie. Other rows are first sorted by block."""
    if frame.is_empty():
        return
    block = frame.drop_in_place("block").to_numpy()
    chunks = max((column.chunk_lengths() for column in frame), key=len)

    def are_long(changes: Mask) -> bool:
        return (int(np.count_nonzero(changes)) + len(chunks)) * _LONG_RUN <= frame.height

    changes = finer = block[1:] != block[:-1]
    if "channel" in frame.columns:
        channel = frame["channel"].to_numpy()
        finer = changes | (channel[1:] != channel[:-1])
    if are_long(finer) and not catalog.samples:
        yield from _of_one_channel(_spans(frame, block, finer, chunks), by_column)
        return
    if not are_long(changes):
        frame, chunks = frame.rechunk(), [frame.height]
        if (block[1:] < block[:-1]).any():
            order = np.argsort(block, kind="stable")
            frame, block = frame[order], block[order]
            changes = block[1:] != block[:-1]
    for number, columns, rows in _spans(frame, block, changes, chunks):
        piece = _piece(columns, rows, by_column)
        if "channel" in columns:
            cells, cell = piece.cells.merged()
            cell = cell.astype(np.min_scalar_type(len(cells)))
            piece = Piece(cells, cell, columns["channel"][rows], piece.columns)
        yield number, piece


def _spans(frame: pl.DataFrame, block: Integers, changes: Mask, chunks: list[int]) -> Spans:
    """Spans end at each change, and with Polars' chunks, so that nothing is copied."""
    begins = np.flatnonzero(changes) + 1
    for low, high in pairwise(np.cumsum([0, *filter(None, chunks)]).tolist()):
        columns = _arrays(frame[low:high])
        inside = begins[(low < begins) & (begins < high)] - low
        for start, stop in pairwise([0, *inside.tolist(), high - low]):
            yield int(block[low + start]), columns, slice(start, stop)


def _of_one_channel(spans: Spans, by_column: dict[str, int]) -> Iterator[tuple[int, Piece]]:
    """Pieces of the same cells share them."""
    longest = None
    for number, columns, rows in spans:
        channel = int(columns["channel"][rows.start]) if "channel" in columns else 0
        piece = _piece(columns, rows, {name: own + channel for name, own in by_column.items()})
        if longest is not None and (same := longest.find(piece.cells)):
            piece.cells = longest.take(same)
        elif longest is None or len(piece.cells) >= len(longest):
            longest = piece.cells
        yield number, piece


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
