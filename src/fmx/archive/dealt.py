"""Slices whose rows are scattered over blocks, as in a shuffled file.

A piece for each slice and block would be too many and too small. So a slice is held whole, sorted
by block, and each block later collects its shares. All slices are held at once, so keys are packed
into as few bytes as they need.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fmx.archive.keys import Integers, compact, starts
from fmx.archive.store import Records, Store
from fmx.arrays import Ints, batches

Columns = dict[str, Any]
_JOINED_BYTES = 1 << 24


@dataclass(frozen=True, eq=False)
class Packed:
    """One slice's rows. A series is counted from the first of its block."""

    records: Records
    types: tuple[np.dtype, ...]
    """Each column's, when unpacked."""
    lows: Ints
    units: Ints
    """An integer column is low + unit x what is stored."""
    by_column: tuple[tuple[str, int], ...]
    """Each value column's channel. Truths have none."""


@dataclass(frozen=True, eq=False)
class Dealt:
    packed: Packed
    first_block: int
    bounds: Integers
    """Where each block's rows begin, from the first block on, and then their number."""

    @staticmethod
    def of(
        columns: Columns, block: Integers, firsts: Ints, by_column: dict[str, int], store: Store
    ) -> "Dealt":
        """`firsts` has each block's first series."""
        within = columns["series"] - firsts.astype(np.int32).take(block)
        stored, lows, units = zip(*map(_narrowed, (columns | {"series": within}).values()))
        rows = np.empty(len(block), [(name, own.dtype) for name, own in zip(columns, stored)])
        for name, values in zip(columns, stored):
            rows[name] = values
        order = np.argsort(block, kind="stable")
        as_bytes = rows.view(f"V{rows.itemsize}")  # Whole rows move faster than their fields.
        rows = as_bytes.take(order).view(rows.dtype)
        types = tuple(values.dtype for values in columns.values())
        packed = Packed(
            Records(store, rows), types, np.array(lows), np.array(units), tuple(by_column.items())
        )
        block = block.take(order)
        bounds = np.append(starts(block, int(block[-1]))[block[0] :], len(block))
        return Dealt(packed, int(block[0]), bounds.astype(np.int32))

    @property
    def blocks(self) -> slice:
        return slice(self.first_block, self.first_block + len(self.bounds) - 1)


def _narrowed(values: Any) -> tuple[Any, int, int]:
    if values.dtype.kind == "f" or values.itemsize == 1:
        return values, 0, 1
    codes, width, low, unit = compact(values)
    return codes.astype(np.min_scalar_type(width - 1)), low, unit


Share = tuple[Packed, int, int]
"""A block's rows of one slice, from and to."""


def shares_of(block: int, slices: Iterable[Dealt]) -> list[Share]:
    shares = []
    for dealt in slices:
        if 0 <= (at := block - dealt.first_block) < len(dealt.bounds) - 1:
            start, stop = dealt.bounds[at : at + 2].tolist()
            shares += [(dealt.packed, start, stop)] * (stop > start)
    return shares


def joined(shares: list[Share], first_series: int) -> Iterator[tuple[Columns, dict[str, int]]]:
    """The columns of many like shares at a time, with their `by_column`."""
    alike = defaultdict(list)
    for share in shares:
        alike[share[0].records.dtype, share[0].types, share[0].by_column].append(share)
    for (dtype, _, by_column), own in alike.items():
        sizes = [(stop - start) * dtype.itemsize for _, start, stop in own]
        for batch in batches(own, sizes, _JOINED_BYTES):
            columns = _unpacked(batch)
            columns["series"] += first_series
            yield columns, dict(by_column)


def _unpacked(shares: list[Share]) -> Columns:
    slices = [packed for packed, _, _ in shares]
    stored = b"".join([packed.records.read(start, stop) for packed, start, stop in shares])
    rows = np.frombuffer(stored, slices[0].records.dtype)
    sizes = [stop - start for _, start, stop in shares]
    lows, units = np.array([p.lows for p in slices]).T, np.array([p.units for p in slices]).T
    columns = {}
    for name, dtype, low, unit in zip(rows.dtype.names or (), slices[0].types, lows, units):
        values = columns[name] = rows[name].astype(dtype)
        if (unit != 1).any():
            values *= unit.astype(dtype).repeat(sizes)
        if low.any():
            values += low.astype(dtype).repeat(sizes)
    return columns
