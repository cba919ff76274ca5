"""Polars helpers that more than one layer needs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import polars as pl
from polars.io.plugins import register_io_source

from fmx.repeats import Cycle, RepeatingRows


def streamed(
    batches: Callable[[], Iterable[pl.DataFrame]], schema: Mapping[str, pl.DataType]
) -> pl.LazyFrame:
    """A lazy frame whose rows are made a batch at a time, each time that it is run."""

    def source(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for batch in batches():
            if rows is not None:
                batch = batch.head(rows)
                rows -= batch.height
            if predicate is not None:
                batch = batch.filter(predicate)
            yield batch if columns is None else batch.select(pl.selectors.by_name(columns))
            if rows == 0:
                return

    return register_io_source(source, schema=pl.Schema(schema))


@dataclass
class Batches:
    """Rows made afresh each time. In a batch, text may be an Enum, and a null column absent.

    That spares a writer from spelling out millions of equal names, only to number them again.
    """

    make: Callable[[], Iterable[pl.DataFrame]]
    schema: Mapping[str, pl.DataType]
    filled: tuple[str, ...]
    """Columns that are never null, which are quicker to write."""
    cycle: Cycle | None = None
    """What `collect` found to repeat."""

    def lazy(self) -> pl.LazyFrame:
        def conformed(batch: pl.DataFrame) -> pl.DataFrame:
            own = pl.DataFrame([values.cast(self.schema[values.name]) for values in batch])
            return own.match_to_schema(self.schema, missing_columns="insert")

        return streamed(lambda: map(conformed, self.make()), self.schema)

    def collect(self) -> pl.DataFrame:
        """Columns stay as narrow as the batches have them. Each batch must have them all."""
        rows = RepeatingRows()
        for batch in self.make():
            rows.add(batch)
        self.cycle = rows.cycle
        return rows.joined() if rows.height else pl.DataFrame(schema=self.schema)


def batch_rows(frame: pl.LazyFrame) -> int:
    """How many rows to write at a time: fewer where there are thousands of columns."""
    return min(1 << 17, max(1 << 10, (1 << 22) // len(frame.collect_schema())))


def frame_bytes(frame: pl.DataFrame) -> int:
    """Polars' own estimate leaves out the 16 bytes that every cell of text takes."""
    return int(frame.estimated_size()) + 16 * frame.height * frame.dtypes.count(pl.String())


class Coder:
    """Numbers the texts that are cast to its `dtype`, from 0."""

    def __init__(self) -> None:
        self.dtype = pl.Categorical(pl.Categories.random())
        self._user = pl.Series(dtype=self.dtype)  # Polars forgets categories that nothing uses.

    @property
    def texts(self) -> pl.Series:
        return self.dtype.categories.to_series()


def column(name: str) -> pl.Expr:
    """The column of exactly this name: `pl.col` reads `*` and `^...$` as patterns."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col(f"^{pl.escape_regex(name)}$")
    return pl.col(name)


def without_nan(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Turn NaN and infinity into null."""
    floats = [name for name, dtype in frame.collect_schema().items() if dtype.is_float()]
    return frame.with_columns(
        pl.when(column(name).is_finite()).then(column(name)) for name in floats
    )
