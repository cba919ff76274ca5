"""A table as its files spell it, before any column has a meaning."""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from fmx.errors import InputError
from fmx.frames import Batches, column
from fmx.repeats import Cycle

FILE = "__file"
PATH_MODEL = "__model"
HUB_LEVEL, HUB_SAMPLE = "__level", "__sample"
STANDARD_INPUT = "standard input"
_UNREADABLE = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    OSError,
    EOFError,
    zlib.error,
)

Keep = Callable[[pl.LazyFrame | Batches, int], pl.LazyFrame]
"""Makes rows of about so many bytes once, into memory or onto disk, to be sliced cheaply."""


@dataclass(eq=False)
class Table:
    """One file, or many small ones with the same columns.

    Beside the user's columns it has FILE, and PATH_MODEL: the model that the path names.
    """

    name: str
    frame: pl.LazyFrame
    separator: str | None = None
    """Set for text. Its columns are strings, unless `text_types` says otherwise."""
    partitions: tuple[str, ...] = ()
    """The columns that come from `name=value` folders."""
    cycle: Cycle | None = None
    """Known only for some tables that are held in memory."""

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        with reading(self.name):
            schema = self.frame.collect_schema()
        return {name: dtype for name, dtype in schema.items() if name not in (FILE, PATH_MODEL)}

    @cached_property
    def rows(self) -> int:
        return self.collect(self.frame.select(pl.len())).item()

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        with reading(self.name):
            return query.collect()

    def distinct(self, name: str) -> pl.Series:
        """A column's different values as sorted text, without null."""
        if self.separator and name not in self.partitions and self.schema[name] == pl.Enum:
            return self.schema[name].categories.alias("text").sort()  # type: ignore[attr-defined]
        found = self.collect(self.frame.select(column(name).unique().cast(pl.String).alias("text")))
        return found["text"].drop_nulls().sort()

    def bad_cell(self, name: str, value: object, problem: str) -> InputError:
        """The error for a value, naming the first file that holds it."""
        found = self.frame.filter(column(name).cast(pl.String) == str(value)).select(FILE).head(1)
        file = next(iter(self.collect(found)[FILE]), self.name)
        name = "output_type_id" if name == HUB_LEVEL else name
        return InputError(f"{file}: column '{name}' has '{str(value)[:60]}', {problem}")


def by_position(values: pl.Series, position: pl.Expr) -> pl.Expr:
    """Each row's value. Unlike `replace_strict`, this builds no table for each small file."""
    plain = values.to_physical() if values.dtype.is_temporal() else values
    # Only a literal made of a Python list lets a slice pass through it to the scan.
    listed = pl.lit(plain.to_list(), pl.List(plain.dtype))
    return listed.list.get(position.cast(pl.Int64)).cast(values.dtype)


def looked_up(table: Table, name: str, texts: pl.Series, values: pl.Series) -> pl.Expr:
    """The value of each row's text among the distinct `texts`, and null for any other."""

    def position(text: pl.Expr) -> pl.Expr:
        return text.cast(pl.String).cast(pl.Enum(texts), strict=False).to_physical()

    if isinstance(dtype := table.schema[name], pl.Enum):
        by_code = values.gather(pl.select(position(pl.lit(dtype.categories))).to_series())
        return by_position(by_code, column(name).to_physical())
    return by_position(values, position(column(name)))


def shown(path: str) -> str:
    """A file's name in messages. The copy of standard input has a path of no interest."""
    return STANDARD_INPUT if path.endswith(os.sep + STANDARD_INPUT) else path


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report a file that cannot be read as bad input."""
    try:
        yield
    except _UNREADABLE as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        if "utf-8" in cause.lower() or "utf8" in cause.lower():
            raise not_utf8(name) from error
        raise InputError(
            f"Cannot read {name}: {cause.rstrip('.')}. If it is cut off or damaged, save it again."
        ) from error


def not_utf8(name: str) -> InputError:
    return InputError(
        f"{name} is not UTF-8 text, Parquet or Arrow. Save it as Parquet or as CSV UTF-8."
    )
