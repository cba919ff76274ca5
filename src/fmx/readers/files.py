"""Open files as tables."""

import base64
import os
import re
import shutil
import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from fmx.errors import InputError
from fmx.readers.arrays import scan_arrays
from fmx.readers.dataframes import plain_types
from fmx.readers.header import GZIP_MAGIC, Header, find_header
from fmx.readers.paths import PREDICTIONS, is_remote, partition_columns, path_models
from fmx.readers.table import (
    FILE,
    PATH_MODEL,
    STANDARD_INPUT,
    Keep,
    Table,
    by_position,
    reading,
    shown,
)
from fmx.readers.text import Types, first_rows, read_text
from fmx.repeats import Cycle
from fmx.wording import listing

_SMALL_FILE = 4 << 20
# How much larger a file is once it is in memory, roughly.
_TEXT_GROWTH, _COMPRESSED_GROWTH = 4, 30
_WORTH_TYPING = 1 << 27

Typing = Callable[[Table], Types]
"""Chooses types for a text file's columns, from its first rows."""


@dataclass
class _Group:
    """Files with the same columns, which are read as one table."""

    header: Header | None
    files: list[str] = field(default_factory=list)
    scans: list[pl.LazyFrame] = field(default_factory=list)
    size: int = 0


def spool_standard_input(scratch: Callable[[], Path]) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("'-' reads standard input, but nothing is piped in. Pipe in an archive.")
    path = scratch() / STANDARD_INPUT
    with path.open("wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    return str(path)


def open_files(
    paths: list[str], keep: Keep, notes: list[str], typing: Typing | None = None
) -> list[Table]:
    """Large Parquet and Arrow files are scanned in place. The rest are read once, in groups."""
    groups: dict[Hashable, _Group] = {}
    headers: dict[bytes, Header] = {}
    empty, unended = [], []
    for path in paths:
        with reading(shown(path)):
            head, last_byte, size = _peek(path)
            scan = _scan_binary(path, head)
            header = find_header(path, head, headers) if scan is None else None
            kind = header if scan is None else str(scan.collect_schema())
        if kind is None:
            empty.append(shown(path))
            continue
        alone = path if scan is not None and size >= _SMALL_FILE else None
        group = groups.setdefault((kind, alone, *partition_columns(path)), _Group(header))
        group.files.append(path)
        is_plain_text = header is not None and not head.startswith(GZIP_MAGIC)
        group.size += size * (_TEXT_GROWTH if is_plain_text else _COMPRESSED_GROWTH)
        if scan is not None:
            group.scans.append(scan)
        elif is_plain_text and last_byte not in b'\r\n"':
            unended.append(shown(path))
    if empty and not groups:
        raise InputError(f"{empty[0]} is empty. Check the step that wrote it.")
    if empty:
        notes.append(f"Skipped, because they are empty: {listing(empty, 2)}.")
    if unended:
        notes.append(
            f"No line break ends {listing(unended, 2)}. If it was cut off, so may its last cell be."
        )
    models = path_models(paths)
    return [_open_group(group, models, keep, typing) for group in groups.values()]


def _open_group(group: _Group, models: dict[str, str], keep: Keep, typing: Typing | None) -> Table:
    files, header = group.files, group.header
    name = shown(files[0]) + f" (or one of {len(files) - 1:,} like it)" * (len(files) > 1)

    def table(frame: pl.LazyFrame, cycle: Cycle | None = None) -> Table:
        folders = [partition_columns(file) for file in files]
        partitions = tuple(key for key in folders[0] if key not in frame.collect_schema())
        columns: dict[str, list] = {key: [folder[key] for folder in folders] for key in partitions}
        columns |= {PATH_MODEL: [models[file] for file in files], FILE: list(map(shown, files))}
        frame = frame.with_columns(_by_file(values).alias(key) for key, values in columns.items())
        return Table(name, frame, header.separator if header else None, partitions, cycle)

    with reading(name):
        if header:
            types = {}
            if typing and group.size >= _WORTH_TYPING:
                with suppress(pl.exceptions.PolarsError):  # Reading it all names the cause.
                    types = typing(table(first_rows(files[0], header)))
            return table(*read_text(files, header, keep, group.size, types))
        frame = pl.concat(s.with_columns(pl.lit(n).alias(FILE)) for n, s in enumerate(group.scans))
        if len(files) > 1 or files[0].endswith(PREDICTIONS):
            frame = keep(frame, group.size)
        return table(frame)


def _by_file(values: list[str | None]) -> pl.Expr:
    if len(values) == 1:
        return pl.lit(values[0], pl.String)
    codes = pl.Enum(sorted({value for value in values if value is not None}))
    return by_position(pl.Series(values, dtype=codes), pl.col(FILE))


def _peek(path: str) -> tuple[bytes, bytes, int]:
    """A file's first bytes, its last byte and its size."""
    if is_remote(path):
        if not path.lower().endswith((".parquet", ".pq", "/")):
            raise InputError(
                f"{path}: object stores are read as Parquet only. Download or convert it."
            )
        return b"PAR1", b"1", _SMALL_FILE
    if not os.path.isfile(path):
        raise InputError(f"{path} is a pipe or a device. Pipe it into standard input and give '-'.")
    with open(path, "rb", buffering=0) as file:
        head = file.read(1024)
        size = file.seek(-1, os.SEEK_END) + 1 if head else 0
        return head, file.read(1), size


def _scan_binary(path: str, head: bytes) -> pl.LazyFrame | None:
    """Go by a file's first bytes, since standard input has no name."""
    if is_remote(path):
        return plain_types(pl.scan_parquet(path, hive_partitioning=path[-1] == "/"))
    if path.endswith(PREDICTIONS):
        return scan_arrays(Path(path).absolute())
    if head.startswith(b"PAR1"):
        _check_zones(path)
        scan = pl.scan_parquet(os.path.abspath(path), glob=False, hive_partitioning=False)
    elif head.startswith(b"ARROW1"):
        scan = pl.scan_ipc(os.path.abspath(path), glob=False, hive_partitioning=False)
    elif head.startswith(b"\xff\xff\xff\xff"):
        scan = pl.read_ipc_stream(path).lazy()
    else:
        return None
    return plain_types(scan)


def _check_zones(path: str) -> None:
    """Polars crashes on a time zone that is a bare offset of no whole hour, such as +05:30."""
    with open(path, "rb") as file:
        stored = pl.read_parquet_metadata(file).get("ARROW:schema", "")
    schema = base64.b64decode(stored.encode() + b"==") if len(stored) % 4 != 1 else b""
    if match := re.search(rb"\x06\0\0\0([-+]\d\d:(?!00)\d\d)\0", schema):
        raise InputError(
            f"{shown(path)} has times in the zone {match[1].decode()}, which Polars cannot read."
            " Convert them to a named zone, such as Asia/Kolkata or UTC, or save the file as CSV."
        )
