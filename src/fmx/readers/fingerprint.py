"""A cheap digest of the input."""

import hashlib
import os

import polars as pl

from fmx.readers.paths import is_remote
from fmx.readers.table import Table

_FOOTER = 1 << 20


def fingerprint(paths: list[str], frames: list[Table]) -> str:
    """Of a Parquet file, its size and footer; of anything else, all of it."""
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
