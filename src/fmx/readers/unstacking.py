"""A long table that lists the same cells for one model after another, with a column for each.

Its keys then need to be numbered and compared once, and not again for every model.
"""

import polars as pl

from fmx.frames import column
from fmx.readers.layout import Layout, Value
from fmx.readers.source import CODED, OTHER, Source
from fmx.readers.table import FILE, PATH_MODEL, Table


def unstacked(layout: Layout, source: Source) -> Source | None:
    """None unless the table is of that kind. `source` must have a row for each of the table's."""
    table, roles, cycle = layout.table, layout.roles, layout.table.cycle
    keys = {name for role in roles.keys() - {"model", "forecast"} for name in roles[role]}
    if layout.name != "long" or not cycle or not keys <= cycle.columns:
        return None
    if not all(_is_steady(table, name, cycle.rows) for name in roles.get("model", [PATH_MODEL])):
        return None

    stacked, starts = source.values[0].column, range(0, table.rows, cycle.rows)
    frames = [source.canonical(source.raw.slice(start, cycle.rows)) for start in starts]
    # One query for all would have Polars make the whole table, to share it among them.
    models = (table.collect(own.select("model").head(1)).item() for own in frames)
    values = [Value(f"value:{number}", model) for number, model in enumerate(models)]
    columns = [own.select(pl.col(stacked).alias(v.column)) for own, v in zip(frames, values)]
    by_model = pl.selectors.by_name(stacked, "model", CODED + "model", FILE, require_all=False)
    cells = frames[0].drop(by_model | pl.selectors.starts_with(OTHER))
    rows = pl.concat([cells, *columns], how="horizontal")
    return Source(source.name, rows, cycle.rows, lambda raw: raw, values)


def _is_steady(table: Table, name: str, rows: int) -> bool:
    """Whether a coded column changes, and ends, only after a multiple of so many rows."""
    if table.frame.collect_schema()[name] != pl.Enum:
        return False
    codes = table.collect(table.frame.select(column(name).to_physical())).to_series()
    return (codes.rle().struct.field("len") % rows == 0).all()
