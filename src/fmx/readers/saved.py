"""Read back a small table that a command saved, such as alphas or stretch factors."""

import os
from pathlib import Path

import polars as pl


def read_saved(source: str | os.PathLike[str]) -> pl.DataFrame:
    """Parquet or Arrow by its first bytes; else CSV or TSV, with every column as text."""
    path = Path(source)
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        return pl.read_parquet(content)
    if content.startswith(b"ARROW1"):
        return pl.read_ipc(content)
    is_tsv = path.name.lower().removesuffix(".gz").endswith(".tsv")
    return pl.read_csv(content, separator="\t" if is_tsv else ",", infer_schema=False)
