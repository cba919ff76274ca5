"""Open files and data frames as tables."""

import hashlib
import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.arrays import scan_arrays
from fmx.readers.paths import PREDICTIONS, is_remote, partition_columns, path_models, stem
from fmx.readers.table import FILE, PATH_MODEL, Keep, Table, reading
from fmx.readers.text import GZIP_MAGIC, Header, find_header, scan_text

STANDARD_INPUT = "standard input"
_SMALL_FILE = 4 << 20
_FOOTER = 1 << 20
# How much larger a file is once it is in memory, roughly.
_GROWTH = {"text": 4, "compressed": 30}


def spool_standard_input(scratch: Callable[[], Path]) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("'-' reads standard input, but nothing is piped in. Pipe in an archive.")
    path = scratch() / STANDARD_INPUT
    with path.open("wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    return str(path)


def open_files(paths: list[str], keep: Keep, notes: list[str]) -> list[Table]:
    """Large Parquet and Arrow files are scanned in place. The rest are read once, in groups."""
    models = path_models(paths)
    groups: dict[Hashable, list[str]] = defaultdict(list)
    sizes: dict[Hashable, int] = defaultdict(int)
    headers: dict[bytes, Header] = {}
    scans: dict[str, pl.LazyFrame] = {}
    empty = []
    for path in paths:
        with reading(_shown(path)):
            head, size = _peek(path)
            kind: Hashable
            if (scan := _scan_binary(path, head)) is not None:
                scans[path] = scan.with_columns(pl.lit(path).alias(FILE))
                kind = str(scan.collect_schema()) if size < _SMALL_FILE else path
            elif (kind := find_header(path, head, headers)) is None:
                empty.append(path)
                continue
        group = (kind, tuple(partition_columns(path)))
        groups[group].append(path)
        is_text = isinstance(kind, Header) and not head.startswith(GZIP_MAGIC)
        sizes[group] += size * _GROWTH["text" if is_text else "compressed"]
    if empty and not groups:
        raise InputError(f"{_shown(empty[0])} is empty. Check the step that wrote it.")
    if empty:
        notes.append(f"Empty files were skipped: {len(empty):,}, such as {empty[0]}.")

    tables = []
    for key, files in groups.items():
        header = key[0] if isinstance(key, tuple) and isinstance(key[0], Header) else None
        name = _shown(files[0]) + (f" (or one of {len(files) - 1:,} like it)" * (len(files) > 1))
        with reading(name):
            frame = scan_text(files, header) if header else pl.concat(scans[f] for f in files)
            frame = _with_path_columns(frame, files, models)
            if header or len(files) > 1 or files[0].endswith(PREDICTIONS):
                frame = keep(frame, sizes[key])
        tables.append(Table(name, frame, header.separator if header else None))
    return tables


def open_frame(data: Any, keep: Keep) -> Table:
    """A Polars or pandas frame as a table."""
    if isinstance(data, pl.LazyFrame):
        frame = keep(data, sys.maxsize)
    elif isinstance(data, pl.DataFrame):
        frame = data.lazy()
    elif type(data).__module__.partition(".")[0] == "pandas":
        frame = _from_pandas(data).lazy()
    else:
        raise InputError(f"Cannot read a {type(data).__name__}. Give paths or a data frame.")
    name = "the data frame"
    labels = {FILE: pl.lit(name), PATH_MODEL: pl.lit("model")}
    return Table(name, _plain_types(frame).with_columns(**labels))


def fingerprint(paths: list[str], frames: list[Table]) -> str:
    """A digest of the input: a Parquet file's size and footer, and all of anything else."""
    digest = hashlib.sha256()
    for path in paths:
        if is_remote(path):
            digest.update(path.encode())
            continue
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(max(0, size - _FOOTER) if file.read(4) == b"PAR1" else 0)
            digest.update(str(size).encode() + hashlib.file_digest(file, "sha256").digest())
    for table in frames:
        hashes = table.frame.select(pl.struct(pl.all()).hash().sum())
        digest.update(str(table.collect(hashes).item()).encode())
    return digest.hexdigest()[:16]


def _shown(path: str) -> str:
    return STANDARD_INPUT if stem(path) == STANDARD_INPUT else path


def _peek(path: str) -> tuple[bytes, int]:
    if is_remote(path):
        if not path.lower().endswith((".parquet", ".pq", "/")):
            raise InputError(
                f"{path}: object stores are read as Parquet only. Download or convert it."
            )
        return b"PAR1", _SMALL_FILE
    if not os.path.isfile(path):
        raise InputError(f"{path} is a pipe or a device. Pipe it into standard input and give '-'.")
    with open(path, "rb") as file:
        return file.read(1024), os.fstat(file.fileno()).st_size


def _scan_binary(path: str, head: bytes) -> pl.LazyFrame | None:
    """Go by a file's first bytes, since standard input has no name."""
    where = path if is_remote(path) else os.path.abspath(path)
    if path.endswith(PREDICTIONS):
        return scan_arrays(Path(where))
    if head.startswith(b"PAR1"):
        remote = is_remote(path)
        return _plain_types(pl.scan_parquet(where, glob=remote, hive_partitioning=path[-1] == "/"))
    if head.startswith(b"ARROW1"):
        return _plain_types(pl.scan_ipc(where, glob=False, hive_partitioning=False))
    if head.startswith(b"\xff\xff\xff\xff"):
        return _plain_types(pl.read_ipc_stream(where).lazy())
    return None


def _plain_types(frame: pl.LazyFrame) -> pl.LazyFrame:
    """pandas stores periods as an extension type around their ordinal numbers."""
    schema = frame.collect_schema()
    wrapped = [name for name, dtype in schema.items() if isinstance(dtype, pl.BaseExtension)]
    return frame.with_columns(column(name).ext.storage() for name in wrapped)


def _with_path_columns(
    frame: pl.LazyFrame, files: list[str], models: dict[str, str]
) -> pl.LazyFrame:
    have = frame.collect_schema()
    partitions = [partition_columns(file) for file in files]
    columns = {
        name: [part[name] for part in partitions] for name in partitions[0] if name not in have
    }
    columns[PATH_MODEL] = [models[file] for file in files]
    columns[FILE] = [_shown(file) for file in files]
    if len(files) == 1:
        return frame.with_columns(pl.lit(values[0]).alias(name) for name, values in columns.items())
    file = pl.col(FILE).cast(pl.Enum(files)).to_physical()
    return frame.with_columns(
        file.replace_strict(
            range(len(files)), values, return_dtype=pl.Enum(sorted(set(values)))
        ).alias(name)
        for name, values in columns.items()
    )


def _from_pandas(data: Any) -> pl.DataFrame:
    import pandas as pd

    data = pd.DataFrame(data)
    names = set(data.index.names)
    # An unnamed index of dates holds the times; one of plain integers may, too.
    data = data.reset_index(drop=bool(names & set(data.columns))).rename(columns=str)
    periods = [name for name, dtype in data.dtypes.items() if isinstance(dtype, pd.PeriodDtype)]
    data = data.assign(**{name: data[name].dt.to_timestamp() for name in periods})
    try:
        return pl.from_pandas(data)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read the data frame: {error}. Give each column one type."
        ) from error
