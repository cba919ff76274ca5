"""Slices whose rows are scattered over blocks, as in a shuffled file.

A piece for each slice and block would be too many and too small. So slices are held whole, sorted
by block, and each block later collects its shares. All slices are held at once, so keys are packed
into as few bytes as they need. Where blocks are many, several slices are held as one, or the shares
would again be too small.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from fmx.archive.keys import SPARSE_RANGE, Integers, compact
from fmx.archive.store import Records, Store
from fmx.arrays import Ints, batches
from fmx.measures.kernels.layout import RECORDS_AT_ONCE
from fmx.measures.kernels.running import run

Columns = dict[str, Any]
_JOINED_BYTES = 1 << 24


@dataclass(frozen=True)
class Packing:
    """How rows are stored. The series comes first, counted from the first of its block."""

    types: tuple[tuple[str, np.dtype], ...]
    """The columns, when unpacked."""
    widths: tuple[int, ...]
    """Their bytes in a record."""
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
    def of(
        chunks: list[Columns], block: Integers, firsts: Ints, by_column: dict[str, int]
    ) -> "Packed":
        """`firsts` has each block's first series, and then the number of series."""
        names = ["series", *(name for name in chunks[0] if name != "series")]
        series, *others = ([chunk[name] for chunk in chunks] for name in names)
        narrowed = [(series, _width(np.diff(firsts).max()), 0, 1), *map(_narrowed, others)]
        columns, widths, lows, units = zip(*narrowed)
        ends, size = np.cumsum([0, *map(len, series)]), sum(widths)
        assert ends[-1] == len(block) and all(len({a.dtype for a in own}) == 1 for own in columns)
        data, bounds = np.empty(len(block) * size, np.uint8), np.zeros(len(firsts) + 1, np.int64)
        run(
            "packing",
            *(len(chunks), ends, _addresses(chain(*columns))),
            *(len(names), _ints(own[0].itemsize for own in columns), _ints(widths)),
            _ints(low if unit == 1 else 0 for low, unit in zip(lows, units)),
            *(*_addresses([block]), block.itemsize, len(firsts) - 1, _ints(firsts)),
            *(*_addresses([data]), size, bounds, *np.empty((2, RECORDS_AT_ONCE), np.int64)),
        )
        types = tuple((name, chunks[0][name].dtype) for name in names)
        packing = Packing(types, widths, lows, units, tuple(by_column.items()))
        return Packed(packing, data.data, bounds[:-1])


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
        parts = parts if slices[1:] else [slices[0].data]
        ends = bounds.sum(0)
        ends = ends.astype(np.min_scalar_type(ends[-1]))
        return Dealt(slices[0].packing, Records(store, parts), int(filled[0]), ends)

    @property
    def blocks(self) -> slice:
        return slice(self.first_block, self.first_block + len(self.bounds) - 1)


def _narrowed(chunks: list[Any]) -> tuple[list[Any], int, int, int]:
    """What to pack, with its width, low and unit. Where the unit is not 1, it is codes already."""
    if chunks[0].dtype.kind == "f" or chunks[0].itemsize == 1:
        return chunks, chunks[0].itemsize, 0, 1
    low, high = int(min(map(np.min, chunks))), int(max(map(np.max, chunks)))
    if high - low >= SPARSE_RANGE:
        codes, count, _, unit = compact(np.concatenate(chunks))
        if unit > 1:
            return np.split(codes, np.cumsum(list(map(len, chunks)))[:-1]), _width(count), low, unit
    return chunks, _width(high - low + 1), low, 1


def _width(count: int) -> int:
    """The bytes that tell so many numbers apart."""
    return np.min_scalar_type(count - 1).itemsize


def _ints(numbers: Iterable[int]) -> Ints:
    return np.fromiter(numbers, np.int64)


def _addresses(arrays: Iterable[Any]) -> Ints:
    """For a kernel. The caller keeps the arrays alive."""
    arrays = list(arrays)
    assert all(own.flags.c_contiguous for own in arrays)
    return _ints(own.ctypes.data for own in arrays)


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
        alike[share[0].types, share[0].widths, share[0].by_column].append(share)
    for (_, _, by_column), own in alike.items():
        for batch in batches(own, [stop - start for *_, start, stop in own], _JOINED_BYTES):
            yield _unpacked(batch, first_series), dict(by_column)


def _unpacked(shares: list[Share], first_series: int) -> Columns:
    packings = [packing for packing, *_ in shares]
    stored = [np.frombuffer(records.read(a, b), np.uint8) for _, records, a, b in shares]
    widths = packings[0].widths
    ends = np.cumsum([0, *map(len, stored)]) // sum(widths)
    lows, units = np.array([p.lows for p in packings]), np.array([p.units for p in packings])
    lows[:, 0] = first_series
    columns = {name: np.empty(ends[-1], dtype) for name, dtype in packings[0].types}
    run(
        "unpacking",
        *(len(shares), ends, _addresses(stored), sum(widths), lows, units),
        *(len(columns), _ints(widths), _ints(own.itemsize for own in columns.values())),
        _addresses(columns.values()),
    )
    return columns
