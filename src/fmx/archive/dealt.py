"""Slices whose rows are scattered over blocks, as in a shuffled file.

A piece for each slice and block would be too many and too small. So slices are held whole, sorted
by block, and each block later collects its shares. All slices are held at once, so keys are packed
into as few bytes as they need. Where blocks are many, several slices are held as one, or the shares
would again be too small.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fmx.archive.keys import Integers, compact, starts
from fmx.archive.store import Records, Store
from fmx.arrays import Ints, batches

Columns = dict[str, Any]
_JOINED_BYTES = 1 << 24


@dataclass(frozen=True)
class Packing:
    """How rows are stored. A series is counted from the first of its block."""

    record: np.dtype
    types: tuple[np.dtype, ...]
    """Each column's, when unpacked."""
    lows: tuple[int, ...]
    units: tuple[int, ...]
    """An integer column is low + unit x what is stored."""
    by_column: tuple[tuple[str, int], ...]
    """Each value column's channel. Truths have none."""


@dataclass(frozen=True, eq=False)
class Packed:
    """One slice's rows, sorted by block."""

    packing: Packing
    data: memoryview
    bounds: Ints
    """The byte at which each block's rows begin, and then the number of bytes."""

    @staticmethod
    def of(columns: Columns, block: Integers, firsts: Ints, by_column: dict[str, int]) -> "Packed":
        """`firsts` has each block's first series, and then the number of series."""
        within = columns["series"] - firsts.astype(np.int32).take(block)
        stored, lows, units = zip(*map(_narrowed, (columns | {"series": within}).values()))
        rows = np.empty(len(block), [(name, own.dtype) for name, own in zip(columns, stored)])
        for name, values in zip(columns, stored):
            rows[name] = values
        order = np.argsort(block, kind="stable")
        whole = rows.view(f"V{rows.itemsize}")  # Whole rows move faster than their fields.
        types = tuple(values.dtype for values in columns.values())
        return Packed(
            Packing(rows.dtype, types, lows, units, tuple(by_column.items())),
            whole.take(order).view(np.uint8).data,
            starts(block.take(order), len(firsts) - 1) * rows.itemsize,
        )


@dataclass(frozen=True, eq=False)
class Dealt:
    """Slices that are packed alike, held with each block's rows together."""

    packing: Packing
    records: Records
    first_block: int
    bounds: Integers
    """The byte at which each block's rows begin, from the first block on, and then the end."""

    @staticmethod
    def all_of(slices: list[Packed], store: Store) -> list["Dealt"]:
        alike = defaultdict(list)
        for packed in slices:
            alike[packed.packing].append(packed)
        return [Dealt._of(own, store) for own in alike.values()]

    @staticmethod
    def _of(slices: list[Packed], store: Store) -> "Dealt":
        bounds = np.array([packed.bounds for packed in slices])
        filled = np.flatnonzero(np.diff(bounds.sum(0)))
        bounds = bounds[:, filled[0] : filled[-1] + 2]
        parts = [
            packed.data[start:stop]
            for block in pairwise(bounds.T.tolist())
            for packed, start, stop in zip(slices, *block)
        ]
        ends = bounds.sum(0)
        ends = ends.astype(np.min_scalar_type(ends[-1]))
        return Dealt(slices[0].packing, Records(store, parts), int(filled[0]), ends)

    @property
    def blocks(self) -> slice:
        return slice(self.first_block, self.first_block + len(self.bounds) - 1)


def _narrowed(values: Any) -> tuple[Any, int, int]:
    if values.dtype.kind == "f" or values.itemsize == 1:
        return values, 0, 1
    codes, width, low, unit = compact(values)
    return codes.astype(np.min_scalar_type(width - 1)), low, unit


Share = tuple[Packing, Records, int, int]
"""A block's bytes among some records, from and to."""


def shares_of(block: int, slices: Iterable[Dealt]) -> list[Share]:
    shares = []
    for dealt in slices:
        if 0 <= (at := block - dealt.first_block) < len(dealt.bounds) - 1:
            start, stop = dealt.bounds[at : at + 2].tolist()
            shares += [(dealt.packing, dealt.records, start, stop)] * (stop > start)
    return shares


def joined(shares: list[Share], first_series: int) -> Iterator[tuple[Columns, dict[str, int]]]:
    """The columns of many like shares at a time, with their `by_column`."""
    alike = defaultdict(list)
    for share in shares:
        alike[share[0].record, share[0].types, share[0].by_column].append(share)
    for (_, _, by_column), own in alike.items():
        for batch in batches(own, [stop - start for *_, start, stop in own], _JOINED_BYTES):
            columns = _unpacked(batch)
            columns["series"] += first_series
            yield columns, dict(by_column)


def _unpacked(shares: list[Share]) -> Columns:
    packings = [packing for packing, *_ in shares]
    stored = b"".join([records.read(start, stop) for _, records, start, stop in shares])
    rows = np.frombuffer(stored, packings[0].record)
    sizes = [(stop - start) // rows.itemsize for *_, start, stop in shares]
    lows, units = np.array([p.lows for p in packings]).T, np.array([p.units for p in packings]).T
    columns = {}
    for name, dtype, low, unit in zip(rows.dtype.names or (), packings[0].types, lows, units):
        values = columns[name] = rows[name].astype(dtype)
        if (unit != 1).any():
            values *= unit.astype(dtype).repeat(sizes)
        if low.any():
            values += low.astype(dtype).repeat(sizes)
    return columns
