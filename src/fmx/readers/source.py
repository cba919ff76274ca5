"""The canonical frame that every layout ends in.

Columns: `series` (text); `origin` and `time` (see `Clock.encode`) and `horizon`, if given; `truth`;
`split`; `model`, `level` and `sample` where they vary by row; each Value's column; and the file's
other columns under OTHER. Where `series` or `model` is stored as an Enum, that is under CODED.
Rows can be read by slices, in any order, on any machine.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import polars as pl

from fmx.readers.layout import Value
from fmx.readers.names import tidy_name
from fmx.readers.table import reading

OTHER, CODED = "other:", "coded:"
ONLY_SERIES = "all"
VALIDATION, TEST = 1, 2
_COLUMNS_PER_SLICE = 32
_ROWS_PER_SLICE = 1 << 20


@dataclass(frozen=True)
class Slice:
    name: str
    frame: pl.LazyFrame
    values: list[Value]
    rows: int
    """In the file, before any are filtered or expanded."""

    def within(self, start: int, stop: int) -> "Slice":
        return replace(self, frame=self.frame.slice(start, stop - start), rows=stop - start)

    def collect(
        self, query: pl.LazyFrame, engine: Literal["in-memory", "streaming"] = "in-memory"
    ) -> pl.DataFrame:
        with reading(self.name):
            return query.collect(engine=engine)


@dataclass
class Source:
    name: str
    raw: pl.LazyFrame
    rows: int
    canonical: Callable[[pl.LazyFrame], pl.LazyFrame]
    values: list[Value] = field(default_factory=list)
    """Empty for a source of truths."""
    width: int = 1
    unstacked: "Source | None" = None
    """The same forecasts in fewer rows, with a column for each model, and without tags or files."""

    @property
    def frame(self) -> pl.LazyFrame:
        return self.canonical(self.raw)

    def tidied(self) -> "Source":
        """With tidy names. That costs a pass over the text, so it waits until one is not."""
        canonical = self.canonical
        roles = [role for role in ("series", "model") if role in self.frame.collect_schema()]
        names = [tidy_name(pl.col(role)).alias(role) for role in roles]
        untidy = [CODED + role for role in roles]

        def tidy(raw: pl.LazyFrame) -> pl.LazyFrame:
            return canonical(raw).with_columns(names).drop(untidy, strict=False)

        return replace(self, canonical=tidy, unstacked=None)

    def slices(self, size: int) -> Iterator[Slice]:
        """Cut into parts of about `size` bytes each."""
        for first in range(0, max(1, len(self.values)), _COLUMNS_PER_SLICE):
            values = self.values[first : first + _COLUMNS_PER_SLICE]
            most = min(_ROWS_PER_SLICE, size // (8 * len(values) + 120)) // self.width
            rows = 1 << max(0, most.bit_length() - 1)  # Powers of two fit common row groups.
            for offset in range(0, self.rows, rows):
                frame = self.canonical(self.raw.slice(offset, rows))
                yield Slice(self.name, frame, values, min(rows, self.rows - offset))
