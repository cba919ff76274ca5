"""Delimited text: find the header and separator, let Polars read, and check the lines' widths."""

import csv
import gzip
from collections import Counter
from dataclasses import dataclass
from itertools import count, islice

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.roles import KNOWN_NAMES, plain
from fmx.readers.table import FILE, Keep, not_utf8, reading, shown

GZIP_MAGIC = b"\x1f\x8b"
_SEPARATORS = "\t;|,"
_LINES_SEARCHED = 60


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    separator: str
    line: int = 0
    line_end: str = "\n"


def find_header(path: str, head: bytes, seen: dict[bytes, Header]) -> Header | None:
    """The header of a file that begins with these bytes, or None if it has no text.

    `seen` remembers first lines that were headers, since a hub has thousands of files alike.
    """
    first_line = head.partition(b"\n")[0]
    if first_line in seen:
        return seen[first_line]
    zipped = head.startswith(GZIP_MAGIC)
    try:
        opener = gzip.open if zipped else open
        with opener(path, "rt", encoding="utf-8-sig", newline="") as text:
            lines = list(islice(text, _LINES_SEARCHED))
    except UnicodeDecodeError as error:
        raise not_utf8(shown(path)) from error
    if "\0" in "".join(lines[:1]):
        raise not_utf8(shown(path))
    if not "".join(lines).strip():
        return None
    header = _choose_header(shown(path), lines)
    if header.line == 0 and all(header.names) and not zipped and len(first_line) < len(head):
        seen[first_line] = header
    return header


def read_text(paths: list[str], header: Header, keep: Keep, size: int) -> pl.LazyFrame:
    """Every column as text, so that nothing is guessed before its role is known."""
    unnamed = (name for n in count() if (name := f"Unnamed: {n}") not in header.names)
    names = [name or next(unnamed) for name in header.names]
    scan = pl.scan_csv(
        paths,
        separator=header.separator,
        eol_char=header.line_end,
        has_header=False,
        skip_lines=header.line + 1,
        schema=dict.fromkeys(names, pl.String),
        missing_columns="insert",
        include_file_paths=FILE,
        raise_if_empty=False,
        glob=False,
    )
    try:
        frame = keep(scan.with_columns(pl.col(FILE).cast(pl.Enum(paths))), size)
    except pl.exceptions.PolarsError:
        _check_widths(paths, header, quotes_too=True)
        raise
    # Polars pads a short line with nulls, so only a null in the last column can hide one.
    padded = frame.filter(column(names[-1]).is_null()).select(pl.col(FILE).unique()).collect()
    if padded.is_empty():
        return frame
    _check_widths(sorted(padded[FILE]), header, quotes_too=False)
    has_cells = pl.any_horizontal(column(name).is_not_null() for name in names[1:])
    is_number = column(names[0]).cast(pl.Float64, strict=False).is_not_null()
    if frame.filter(~has_cells, ~is_number).head(1).collect().is_empty():
        return frame
    return keep(frame.filter(has_cells | is_number), size)  # Without blank lines and footnotes.


def _choose_header(name: str, lines: list[str]) -> Header:
    """The line with the most known column names, else the first as wide as the rows below it."""
    candidates = []
    for rank, separator in enumerate(_SEPARATORS):
        rows = [_cells(name, line, separator) for line in lines]
        widths = Counter(len(row) for row in reversed(rows) if any(row))
        usual = max(widths, key=widths.__getitem__, default=0)
        for line, row in enumerate(rows):
            known = sum(plain(cell) in KNOWN_NAMES for cell in row)
            named = max((index + 1 for index, cell in enumerate(row) if cell), default=0)
            if known > 1 or (1 < named <= usual <= len(row) and all(row[1:named])):
                below = [other for other in rows[line + 1 :] if any(other[1:])]
                # A separator at the end of each line may be on the header or on the rows alone.
                if below and not any(any(other[named:]) for other in below):
                    row = row[:named] + [""] * (max(map(len, below)) - named)
                line_end = "\r" if lines[line].endswith("\r") else "\n"
                order = (-known if known > 1 else 0, rank, line)
                candidates.append((order, Header(tuple(row), separator, line, line_end)))
    if not candidates:
        raise InputError(
            f"{name} has no header of two or more columns in its first {_LINES_SEARCHED} lines."
            " Separate columns with commas, semicolons, tabs or |."
        )
    header = min(candidates, key=lambda candidate: candidate[0])[1]
    for repeated, times in Counter(header.names).items():
        if repeated and times > 1:
            raise InputError(f"{name} has two columns named '{repeated}'. Remove or rename one.")
    return header


def _cells(name: str, line: str, separator: str) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise InputError(f"Cannot read {name} as text: {error}. Save it as CSV.") from error
    return [cell.strip() for cell in row]


def _check_widths(paths: list[str], header: Header, quotes_too: bool) -> None:
    """Refuse the first line whose cells cannot be matched to the header's."""
    for path in paths:
        with reading(shown(path)):
            lines = _widths(path, header).filter(pl.col("number") > header.line + 1)
            ragged = pl.col("cells").is_between(2, len(header.names) - 1)
            ragged = (ragged & pl.col("filled")) | (pl.col("cells") > len(header.names))
            # A cell in quotes may hold a line break, and then lines are not rows.
            found = lines.filter(pl.col("open") | ragged).head(1).collect()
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


def _widths(path: str, header: Header) -> pl.LazyFrame:
    lines = pl.scan_lines(path, name="line", glob=False)
    if header.line_end == "\r":
        lines = lines.select(pl.col("line").str.split("\r")).explode("line")
    bare = pl.col("line").str.replace_all(r'"[^"]*"', "q")
    return lines.with_row_index("number", 1).select(
        "number",
        cells=bare.str.count_matches(header.separator, literal=True) + 1,
        filled=bare.str.contains(rf"[^\s{header.separator}]"),
        open=bare.str.contains('"', literal=True),
    )
