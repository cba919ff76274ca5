"""Check that each line of delimited text has as many cells as the header."""

import polars as pl

from fmx.errors import InputError
from fmx.readers.header import Header
from fmx.readers.table import reading, shown

R_MISSING = "NA"


def check_widths(path: str, header: Header, quotes_too: bool) -> None:
    """Refuse the first line whose cells cannot be matched to the header's."""
    ragged = pl.col("cells").is_between(2, len(header.names) - 1)
    ragged = (ragged & pl.col("filled")) | (pl.col("cells") > len(header.names))
    with reading(shown(path)):
        # A cell in quotes may hold a line break, and then lines are not rows.
        lines = _widths(_lines(path, header), header).filter(pl.col("open") | ragged)
        found = lines.head(1).collect()
    for number, cells, is_open in found.select("number", "cells", "open").rows():
        if not is_open:
            raise InputError(
                f"{shown(path)}: line {number:,} has {cells} cells, but the header has"
                f" {len(header.names)}. If the file is cut off, save it again; otherwise give"
                f" each line every cell, and quote those that hold '{header.separator}'."
            )
        if quotes_too:
            raise InputError(
                f"{shown(path)}: line {number:,} has a quotation mark that is not closed."
                " If the file is cut off, save it again; otherwise correct that line."
            )


def count_empty_ends(path: str, header: Header, is_number: bool) -> int:
    """How many lines have every cell, and no value in the last. Only those need be measured."""
    ends = [header.separator + cell for cell in ("", R_MISSING)[: 1 + is_number]]
    lines = _lines(path, header).filter(pl.any_horizontal(map(pl.col("line").str.ends_with, ends)))
    whole = _widths(lines, header).filter(pl.col("cells") == len(header.names), ~pl.col("open"))
    with reading(shown(path)):
        return int(whole.select(pl.len()).collect().item())


def _lines(path: str, header: Header) -> pl.LazyFrame:
    """Those below the header."""
    lines = pl.scan_lines(path, name="line", glob=False)
    if header.line_end == "\r":
        lines = lines.select(pl.col("line").str.split("\r")).explode("line")
    return lines.with_row_index("number", 1).filter(pl.col("number") > header.line + 1)


def _widths(lines: pl.LazyFrame, header: Header) -> pl.LazyFrame:
    bare = pl.col("line").str.replace_all(r'"[^"]*"', "q")
    return lines.select(
        "number",
        cells=bare.str.count_matches(header.separator, literal=True) + 1,
        filled=bare.str.contains(rf"[^\s{header.separator}]"),
        open=bare.str.contains('"', literal=True),
    )
