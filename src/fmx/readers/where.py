"""`--where`: SQL on a table's own columns, as they would be typed in Parquet."""

import re
from collections.abc import Callable, Collection

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.dates import read_clock
from fmx.readers.layout import Layout
from fmx.readers.numbers import blank_as_null, is_text, looks_dated, numbers
from fmx.readers.table import PATH_MODEL, Table

Filter = Callable[[pl.LazyFrame], pl.LazyFrame]

_TEXT_LITERAL = r"'(?:[^']|'')*'"
_ISO_DATE = r"'\d{4}-\d\d-\d\d[^'%]*'"
_COMPARISON = r"\s*(?:[<>=!]+|(?:not\s+)?(?:in\s*\(|between|i?like))\s*"


def row_filter(layout: Layout, where: str, typed: Collection[str]) -> Filter:
    """`typed` are the columns that are already dates or numbers."""
    table, bare = layout.table, re.sub(_TEXT_LITERAL, "''", where)
    words = {quoted or word for quoted, word in re.findall(r'"([^"]*)"|(\w+)', bare)}
    have = [*table.schema, *layout.expanded]
    columns = {}
    for word in sorted(words):
        matches = (name for name in have if name.strip().casefold() == word.casefold())
        name = word if word in have else next(matches, None)
        if name is None and word.lower() == "model":
            if layout.values[0].model is not None:
                raise InputError(f"{table.name} has a column per model. Choose with --models.")
            columns[word] = pl.col(PATH_MODEL).cast(pl.String)
        elif name in table.schema and name not in typed:
            columns[word] = _as_compared(table, name, word, where)
        elif name not in (None, word):
            columns[word] = column(name)

    def apply(frame: pl.LazyFrame) -> pl.LazyFrame:
        stored = {name: f"stored:{name}" for name in columns if name in frame.collect_schema()}
        frame = frame.with_columns(column(name).alias(copy) for name, copy in stored.items())
        frame = frame.with_columns(value.alias(name) for name, value in columns.items())
        kept = frame.sql(f"SELECT * FROM self WHERE ({where}\n)")
        return kept.with_columns(column(copy).alias(name) for name, copy in stored.items())

    return apply


def check_filter(rows: Callable[[], pl.LazyFrame], where: str, name: str) -> None:
    """Try the filter on a few rows, so that a mistake in it is not blamed on the file."""
    try:
        rows().collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).strip().partition("\n")[0].partition("; valid columns")[0].rstrip(".")
        raise InputError(
            f'--where "{where}" cannot be applied to {name}: {cause}. It takes SQL on the'
            " file's own columns, with text in single quotes: location = '06' AND horizon >= 0."
        ) from error


def _as_compared(table: Table, name: str, word: str, where: str) -> pl.Expr:
    """Text stays text beside quotes. Elsewhere, as in `seed > 9`, digits are numbers."""
    dtype, mention = table.schema[name], rf'"?\b{re.escape(word)}\b"?'

    def is_compared_with(after: str, before: str) -> bool:
        pattern = rf"{mention}{_COMPARISON}{after}|{before}\s*[<>=!]+\s*{mention}"
        return bool(re.search(pattern, where, re.IGNORECASE))

    if not is_text(dtype):
        is_name = dtype.is_integer() and is_compared_with("'", "'")
        return column(name).cast(pl.String) if is_name else column(name)
    text = column(name).cast(pl.String).str.strip_chars()
    if is_compared_with(_ISO_DATE, _ISO_DATE) and looks_dated(table, name):
        return read_clock([(table, name)], None, [])[1][table, name]
    if is_compared_with("'", "'"):
        return text
    if is_compared_with(r"(true|false)\b", r"\b(true|false)"):
        return text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    try:
        return numbers(table, [name])[name]
    except InputError:
        if is_compared_with(r"[-.\d]", r"\d"):  # Such as `location = 6` among US and 06.
            return text.cast(pl.Float64, strict=False)
        return blank_as_null(text)
