"""Find the header and the separator of delimited text."""

import csv
import gzip
from collections import Counter
from dataclasses import dataclass
from itertools import count, islice

from fmx.errors import InputError
from fmx.readers.roles import KNOWN_NAMES, plain
from fmx.readers.table import not_utf8, shown

GZIP_MAGIC = b"\x1f\x8b"
_SEPARATORS = "\t;|,"
_LINES_SEARCHED = 60


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    separator: str
    line: int = 0
    line_end: str = "\n"

    @property
    def columns(self) -> list[str]:
        unnamed = (name for n in count() if (name := f"Unnamed: {n}") not in self.names)
        return [name or next(unnamed) for name in self.names]


def find_header(path: str, head: bytes, seen: dict[bytes, Header]) -> Header | None:
    """The header of a file that begins with these bytes, or None if it has no text.

    `seen` remembers first lines that were headers, since a hub has thousands of files alike.
    """
    first_line = head.partition(b"\n")[0]
    if first_line in seen:
        return seen[first_line]
    lines = first_lines(path, _LINES_SEARCHED)
    if "\0" in "".join(lines[:1]):
        raise not_utf8(shown(path))
    if not "".join(lines).strip():
        return None
    header = _choose_header(shown(path), lines)
    zipped = head.startswith(GZIP_MAGIC)
    if header.line == 0 and all(header.names) and not zipped and len(first_line) < len(head):
        seen[first_line] = header
    return header


def first_lines(path: str, number: int) -> list[str]:
    with open(path, "rb") as file:
        opener = gzip.open if file.read(len(GZIP_MAGIC)) == GZIP_MAGIC else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as text:
            return list(islice(text, number))
    except UnicodeDecodeError as error:
        raise not_utf8(shown(path)) from error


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
