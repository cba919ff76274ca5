"""Slices whose rows are scattered over blocks, as in a shuffled file.

A piece for each slice and block would be too many and too small. So a slice is held whole, sorted
by block, and each block later collects its shares.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fmx.archive.keys import Integers, starts
from fmx.archive.store import Records, Store

_JOINED_BYTES = 1 << 24


@dataclass(frozen=True, eq=False)
class Dealt:
    records: Records
    first_block: int
    bounds: Integers
    """Where each block's rows begin, from the first block on, and then their number."""
    by_column: dict[str, int]
    """Each value column's channel. Truths have none."""

    @staticmethod
    def of(
        frame: pl.DataFrame, block: Integers, by_column: dict[str, int], store: Store
    ) -> "Dealt":
        order = np.argsort(block, kind="stable")
        columns = {column.name: column.to_numpy() for column in frame}
        rows = np.empty(len(order), [(name, values.dtype) for name, values in columns.items()])
        for name, values in columns.items():
            rows[name] = values.take(order)
        block = block[order]
        bounds = starts(block - block[0], int(block[-1] - block[0]))
        bounds = np.append(bounds, len(rows)).astype(np.int32)
        return Dealt(Records(store, rows, bool(by_column)), int(block[0]), bounds, by_column)

    @property
    def blocks(self) -> slice:
        return slice(self.first_block, self.first_block + len(self.bounds) - 1)


Share = tuple[Records, int, int, dict[str, int]]
"""A block's rows of one slice, from and to, and the slice's `by_column`."""


def shares_of(block: int, slices: Iterable[Dealt]) -> list[Share]:
    shares = []
    for dealt in slices:
        if 0 <= (at := block - dealt.first_block) < len(dealt.bounds) - 1:
            start, stop = dealt.bounds[at : at + 2].tolist()
            shares += [(dealt.records, start, stop, dealt.by_column)] * (stop > start)
    return shares


def joined(shares: list[Share]) -> Iterator[tuple[dict[str, Any], dict[str, int]]]:
    """The columns of many like shares at a time, with their `by_column`."""
    alike = defaultdict(list)
    for records, start, stop, by_column in shares:
        alike[records.dtype, tuple(by_column.items())].append((records, start, stop))
    for (dtype, channels), own in alike.items():
        parts, size = [], 0
        for number, (records, start, stop) in enumerate(own, 1):
            parts.append(records.read(start, stop))
            size += len(parts[-1])
            if size >= _JOINED_BYTES or number == len(own):
                rows = np.frombuffer(b"".join(parts), dtype)
                parts, size = [], 0
                yield {name: rows[name].copy() for name in dtype.names}, dict(channels)
