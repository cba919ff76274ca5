"""Delimited text: find the header and the separator, then let Polars read."""

import csv
import gzip
from collections import Counter
from dataclasses import dataclass
from itertools import islice

import polars as pl

from fmx.errors import InputError
from fmx.readers.roles import KNOWN_NAMES, plain
from fmx.readers.table import FILE, not_utf8, reading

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
        with reading(path), opener(path, "rt", encoding="utf-8-sig", newline="") as text:
            lines = list(islice(text, _LINES_SEARCHED))
    except UnicodeDecodeError as error:
        raise not_utf8(path) from error
    if not "".join(lines).strip():
        return None
    header = _choose_header(path, lines)
    if header.line == 0 and not zipped and len(first_line) < len(head):
        seen[first_line] = header
    return header


def _choose_header(path: str, lines: list[str]) -> Header:
    """The line with the most known column names, else the first as wide as the rows below it."""
    candidates = []
    for rank, separator in enumerate(_SEPARATORS):
        try:
            rows = [next(csv.reader([line], delimiter=separator), []) for line in lines]
        except csv.Error as error:
            raise InputError(f"Cannot read {path} as text: {error}.") from error
        usual = Counter(len(row) for row in reversed(rows) if row).most_common(1)[0][0]
        for line, row in enumerate(rows):
            names = tuple(name.strip() for name in row)
            known = sum(plain(name) in KNOWN_NAMES for name in names)
            if known > 1 or (len(names) == usual > 1 and all(names[1:])):
                line_end = "\r" if lines[line].endswith("\r") else "\n"
                order = (-known if known > 1 else 0, rank, line)
                candidates.append((order, Header(names, separator, line, line_end)))
    if not candidates:
        raise InputError(
            f"{path} has no header of two or more columns in its first {_LINES_SEARCHED} lines."
            " Separate columns with commas, semicolons, tabs or |."
        )
    header = min(candidates, key=lambda candidate: candidate[0])[1]
    for name, times in Counter(header.names).items():
        if name and times > 1:
            raise InputError(f"{path} has two columns named '{name}'. Remove or rename one.")
    return header


def scan_text(paths: list[str], header: Header) -> pl.LazyFrame:
    """Every column as text, so that nothing is guessed before its role is known."""
    names = [name or f"Unnamed: {index}" for index, name in enumerate(header.names)]
    return pl.scan_csv(
        paths,
        separator=header.separator,
        eol_char=header.line_end,
        has_header=False,
        skip_lines=header.line + 1,
        schema=dict.fromkeys(names, pl.String),
        include_file_paths=FILE,
        raise_if_empty=False,
        glob=False,
    )
