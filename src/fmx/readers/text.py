"""Let Polars read delimited text, and make sure that it padded no line."""

from traceback import clear_frames
from typing import Any

import polars as pl

from fmx.frames import Batches, column
from fmx.readers.header import Header, first_lines
from fmx.readers.table import FILE, Keep
from fmx.readers.text_codes import TextCodes, with_codes
from fmx.readers.text_lines import R_MISSING, check_widths, count_empty_ends
from fmx.repeats import Cycle

_ROWS_TRIED = 1000
_CELL_BYTES = {pl.String: 24, pl.Float64: 8, pl.Int16: 2, pl.Enum: 4}

Types = dict[str, type[pl.DataType]]


def first_rows(path: str, header: Header) -> pl.LazyFrame:
    lines = first_lines(path, header.line + 1 + _ROWS_TRIED)  # A scan would read far ahead.
    return _scan(["".join(lines).encode()], header, {}).collect().lazy()


def read_text(
    paths: list[str], header: Header, keep: Keep, size: int, types: Types, from_r: bool = False
) -> tuple[pl.LazyFrame, Cycle | None]:
    """The rows, with FILE as the file's number, and what is known to repeat in them.

    A column is text unless it has one of `types`. If some cell does not fit its type, all are
    text, from which the cell can be read or named. Looking out for R's missing numbers slows every
    cell, so `from_r` is the second try.
    """
    names = header.columns
    numbers = {name: dtype for name, dtype in types.items() if dtype != pl.Enum}
    scan = _scan(paths, header, numbers, from_r)
    coders = {name: TextCodes() for name in types if name not in numbers}
    try:
        rows = with_codes(scan, coders) if coders else scan
        frame = keep(rows, size * _row_bytes(names, types) // _row_bytes(names, {}))
    except pl.exceptions.PolarsError as error:
        if types:
            clear_frames(error.__traceback__)  # Or the rows read so far would stay in memory.
            return read_text(paths, header, keep, size, {} if from_r else types, from_r=True)
        for path in paths:
            check_widths(path, header, quotes_too=True)
        raise
    frame = frame.with_columns(_as_enum(name, coder.texts) for name, coder in coders.items())
    cycle = rows.cycle if isinstance(rows, Batches) else None
    # Polars pads a short line with nulls, so only a null in the last column can hide one.
    padded = frame.filter(column(names[-1]).is_null()).group_by(FILE).len().sort(FILE).collect()
    if padded.is_empty():
        return frame, cycle
    for number, nulls in padded.rows():
        if count_empty_ends(paths[number], header, names[-1] in numbers) != nulls:
            check_widths(paths[number], header, quotes_too=False)
    has_cells = pl.any_horizontal(column(name).is_not_null() for name in names[1:])
    is_number = column(names[0]).cast(pl.String).cast(pl.Float64, strict=False).is_not_null()
    if frame.filter(~has_cells, ~is_number).head(1).collect().is_empty():
        return frame, cycle
    # Without blank lines and footnotes, whose text must not stay among an Enum's categories.
    filled = frame.filter(has_cells | is_number)
    return keep(filled.with_columns(pl.selectors.enum().cast(pl.String)), size), None


def _row_bytes(names: list[str], types: Types) -> int:
    """Roughly, in memory."""
    return sum(_CELL_BYTES[types.get(name, pl.String)] for name in names)


def _scan(paths: list[Any], header: Header, numbers: Types, from_r: bool = False) -> pl.LazyFrame:
    """`paths` may also be one file's bytes."""
    scan = pl.scan_csv(
        paths,
        separator=header.separator,
        eol_char=header.line_end,
        has_header=False,
        skip_lines=header.line + 1,
        schema=dict.fromkeys(header.columns, pl.String) | numbers,
        null_values=dict.fromkeys(numbers, R_MISSING) if from_r and numbers else None,
        missing_columns="insert",
        include_file_paths=FILE if paths[1:] else None,
        raise_if_empty=False,
        glob=False,
    )
    number = pl.col(FILE).cast(pl.Enum(paths)).to_physical() if paths[1:] else pl.lit(0, pl.UInt8)
    return scan.with_columns(number.alias(FILE))


def _as_enum(name: str, texts: pl.Series) -> pl.Expr:
    dtype = pl.Enum(texts)
    narrow = pl.Series(dtype=dtype).to_physical().dtype  # All fit, so none need be checked.
    return column(name).cast(narrow, wrap_numerical=True).cat.to(dtype)
