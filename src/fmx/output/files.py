"""Tables and archives as CSV, JSON, Markdown, Parquet and Arrow, in files or on a stream."""

import gzip
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl

from fmx.errors import InputError
from fmx.frames import batch_rows, column
from fmx.output.text import cell, markdown_text
from fmx.result import JSON_FORMAT, Result
from fmx.version import __version__
from fmx.wording import listing

ARCHIVE_FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
    ".csv.gz": "csv",
}
ARCHIVE_FORMATS |= {".tsv.gz": "tsv", ".arrow": "arrow", ".ipc": "arrow", ".feather": "arrow"}
TABLE_FORMATS = ARCHIVE_FORMATS | {".json": "json", ".md": "markdown"}
# What a spreadsheet would run as a formula; a signed number it would not.
_FORMULA = r"^(?:[=@\t\r]|[-+][\d.]*[^\d.])"


def format_of(path: str | os.PathLike[str], formats: dict[str, str]) -> str:
    for suffix, name in formats.items():
        if str(path).lower().endswith(suffix):
            return name
    raise InputError(
        f"Cannot tell what to write from the name {path}. End it in {listing(formats, 12)}."
    )


def check_output(path: str | os.PathLike[str], inputs: Iterable[str]) -> None:
    """Refuse, before any work is lost, a path that cannot be written or that is an input."""
    target = Path(path)
    if target.is_dir() or not target.parent.is_dir():
        problem = "is a folder" if target.is_dir() else "is in a folder that does not exist"
        raise InputError(f"{path} {problem}. Give a file in an existing folder.")
    if target.exists() and any(
        os.path.exists(given) and target.samefile(given) for given in inputs
    ):
        raise InputError(f"{path} is also an input, and would be overwritten. Choose another name.")


@contextmanager
def replacing(path: str | os.PathLike[str], inputs: Iterable[str] = ()) -> Iterator[Path]:
    """A temporary path that takes the place of `path` only once it is written in full."""
    check_output(path, inputs)
    target = Path(path).resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        yield temporary
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except (OSError, pl.exceptions.ComputeError) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise InputError(
            f"Cannot write {path}: {cause}. Free some space or choose another place."
        ) from error
    finally:
        temporary.unlink(missing_ok=True)


def save_table(result: Result, name: str | None, path: str | os.PathLike[str]) -> None:
    kind, rows = format_of(path, TABLE_FORMATS), result.scan(name)
    with replacing(path, result.paths) as temporary:
        if not _sink_binary(rows, kind, temporary):
            with _open(temporary) as file:
                write_table(result, name, kind, file)


def save_archive(result: Result, layout: str, path: str | os.PathLike[str]) -> None:
    kind, batches = format_of(path, ARCHIVE_FORMATS), result.forecast_batches(layout)
    rows = batches.lazy()
    with replacing(path, result.paths) as temporary:
        arrow_lacks = any(dtype in (pl.Int128, pl.UInt128) for dtype in batches.schema.values())
        if kind == "parquet" and not arrow_lacks:
            from fmx.output.parquet import write_parquet

            write_parquet(batches, temporary)
        elif not _sink_binary(rows, kind, temporary):
            with _open(temporary) as file:
                _write_delimited(map(_refuse_formulas, _batches(rows)), kind, file)


def pipe_archive(result: Result, layout: str, file: IO[bytes]) -> None:
    """Through a temporary file, so that a failure never sends half an archive."""
    with tempfile.TemporaryDirectory(prefix="fmx-") as folder:
        save_archive(result, layout, path := Path(folder) / "archive.parquet")
        with path.open("rb") as written:
            shutil.copyfileobj(written, file)


def write_table(result: Result, name: str | None, kind: str, file: IO[bytes]) -> None:
    batches = _batches(result.scan(name))
    if kind == "json":
        _write_json(result, name or result.tables[0], batches, file)
    elif kind == "markdown":
        for index, batch in enumerate(batches):
            file.write(markdown_table(batch, header=not index).encode())
    else:
        _write_delimited(map(_defuse_formulas, batches), kind, file)


def markdown_table(frame: pl.DataFrame, header: bool = True) -> str:
    rules = ["--:" if dtype.is_numeric() else "---" for dtype in frame.dtypes]
    rows = [list(map(markdown_text, frame.columns)), rules] if header else []
    for row in frame.iter_rows():
        rows.append(
            [
                markdown_text(v) if isinstance(v, str) else "" if v is None else cell(v, 5)
                for v in row
            ]
        )
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _open(path: Path) -> Any:
    return gzip.open(path, "wb", 3) if path.suffix.lower() == ".gz" else path.open("wb")


def _sink_binary(rows: pl.LazyFrame, kind: str, path: Path) -> bool:
    if kind == "parquet":
        rows.sink_parquet(
            path, compression="lz4", statistics=False, row_group_size=batch_rows(rows)
        )
    elif kind == "arrow":
        rows.sink_ipc(path)
    return kind in ("parquet", "arrow")


def _batches(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """The first is empty, so that a table without rows still has its header."""
    yield pl.DataFrame(schema=rows.collect_schema())
    yield from rows.collect_batches(chunk_size=batch_rows(rows))


def _write_delimited(batches: Iterable[pl.DataFrame], kind: str, file: IO[bytes]) -> None:
    separator = "\t" if kind == "tsv" else ","
    for index, batch in enumerate(batches):
        file.write(batch.write_csv(separator=separator, include_header=not index).encode())


def _write_json(
    result: Result, name: str, batches: Iterable[pl.DataFrame], file: IO[bytes]
) -> None:
    head = {"fmx": __version__, "format": JSON_FORMAT, "command": result.command, "table": name}
    rest = {"settings": result.settings, "input": result.input, "notes": result.notes}
    file.write(json.dumps(head | rest, allow_nan=False)[:-1].encode() + b', "rows": [')
    separator = "\n"
    for batch in filter(len, batches):
        file.write((separator + batch.write_ndjson().rstrip("\n").replace("\n", ",\n")).encode())
        separator = ",\n"
    file.write(b"\n]}\n")


def _defuse_formulas(batch: pl.DataFrame) -> pl.DataFrame:
    texts = [column(name) for name, dtype in batch.schema.items() if dtype == pl.String]
    batch = batch.with_columns(text.str.replace(_FORMULA, "'$0") for text in texts)
    return batch.rename(
        dict(zip(batch.columns, pl.Series(batch.columns).str.replace(_FORMULA, "'$0")))
    )


def _refuse_formulas(batch: pl.DataFrame) -> pl.DataFrame:
    """Escaping a name would change it for the commands that read the archive back."""
    for texts in [pl.Series(batch.columns), *(c.unique() for c in batch if c.dtype == pl.String)]:
        for text in texts.filter(texts.str.contains(_FORMULA)).head(1):
            raise InputError(
                f"A spreadsheet would run the name '{text}' as a formula. Write Parquet instead."
            )
    return batch
