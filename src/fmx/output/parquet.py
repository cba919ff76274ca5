"""Write an archive as Parquet. Arrow takes names as codes, so it needs half of Polars' time."""

import base64
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from fmx.frames import Batches, batch_rows
from fmx.page_cache import release_passed

_CACHED_BYTES, _RELEASED_BYTES = 1 << 30, 1 << 25
_CODED = pa.dictionary(pa.int32(), pa.large_string())


def write_parquet(batches: Batches, path: Path) -> None:
    plain = pl.DataFrame(schema=batches.schema).to_arrow().schema
    plain = pa.schema(f.with_nullable(f.name not in batches.filled) for f in plain)
    texts = [name for name, dtype in batches.schema.items() if dtype == pl.String]
    coded = pa.schema(f.with_type(_CODED) if f.name in texts else f for f in plain)
    rows = 2 * batch_rows(batches.lazy())
    settings = {"compression": "lz4", "use_dictionary": texts, "write_statistics": False}
    settings |= {"write_batch_size": rows, "max_rows_per_page": rows, "store_schema": False}
    with (
        pa.OSFile(str(path), "wb") as file,
        parquet.ParquetWriter(file, coded, **settings) as writer,
        ThreadPoolExecutor(1) as aside,  # One batch is written while the next is made.
    ):

        def write(table: pa.Table) -> None:
            before = file.tell()
            writer.write_table(table, rows)
            if before > _CACHED_BYTES:  # A smaller file may well be read next.
                release_passed(file.fileno(), before, file.tell(), _RELEASED_BYTES)

        # So that readers get the names as text, and the times in their zone.
        metadata = {"ARROW:schema": base64.b64encode(plain.serialize())}
        writing = aside.submit(writer.add_key_value_metadata, metadata)
        for batch in filter(len, batches.make()):
            table = batch.to_arrow()
            columns = [
                table[f.name].cast(f.type) if f.name in batch else pa.nulls(len(batch), f.type)
                for f in coded
            ]
            writing.result()
            writing = aside.submit(write, pa.table(columns, schema=coded))
        writing.result()
