"""Truth files: long (series, time, truth) or wide (a column a series)."""

from dataclasses import dataclass

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.clock import Clock
from fmx.readers.dates import Place, read_clock
from fmx.readers.forecasts import joined_name
from fmx.readers.layouts.hub import SCORED_TYPES
from fmx.readers.numbers import is_numeric, numbers
from fmx.readers.roles import Roles, find, match_roles, plain, saved_index, unused
from fmx.readers.source import ONLY_SERIES, SERIES_JOINER, Source
from fmx.readers.table import Keep, Table
from fmx.wording import listing

SERIES_PART = "part:"


@dataclass
class TruthLayout:
    table: Table
    time: str
    values: list[str]
    wide: bool
    series: dict[int, str]
    """The table's column for each of the archive's series columns that it has, by position."""
    vintage: str | None

    def describe(self) -> str:
        if self.wide:
            return f"time={self.time}, and a column a series"
        series = f", series={','.join(self.series.values())}" if self.series else ""
        latest = f", latest {self.vintage}" if self.vintage else ""
        return f"time={self.time}, truth={self.values[0]}{series}{latest}"


def recognise_truth(table: Table, pins: Roles, series_columns: list[str]) -> TruthLayout:
    roles = match_roles(table, pins)
    has = f"It has: {listing(table.schema, 12)}."
    found = {index: find(table, name) for index, name in enumerate(series_columns)}
    series = {index: name for index, name in found.items() if name}
    if not series and len(series_columns) <= 1 and len(roles.get("series", [])) == 1:
        series = {0: roles["series"][0]} if series_columns else {}
    first = [name for name in list(table.schema)[:1] if name in unused(table, roles)]
    times = roles.get("time") or [name for name in first if not is_numeric(table, name)]
    times = [name for name in times if name not in series.values()] or saved_index(table)
    if not times:
        raise InputError(f"{table.name} has no time column. {has} Pass --column time=NAME.")

    values = roles.get("truth") or [n for n in roles.get("forecast", []) if plain(n) == "value"]
    wide = not values and not series
    if not values:
        spare = {times[0], *saved_index(table), *series.values()}
        values = [name for name in table.schema if name not in spare and is_numeric(table, name)]
        wide = wide and bool(series_columns)
        if len(values) != 1 and not (wide and values):
            raise InputError(f"{table.name} has no truth column. {has} Pass --column truth=NAME.")
    return TruthLayout(table, times[0], values, wide, series, find(table, "as_of"))


def truth_source(
    layout: TruthLayout, clock: Clock, times: dict[Place, pl.Expr], parts: int, keep: Keep
) -> Source:
    """Rows of series, time and truth.

    Where the table has only some of the archive's `parts` series columns, it has SERIES_PART
    columns in place of `series`, to be matched once the archive's series are known.
    """
    table = layout.table
    time = clock.encode(times[table, layout.time]).alias("time")
    values = numbers(table, layout.values)
    if layout.wide:
        names = {f"value:{index}": name.strip() for index, name in enumerate(values)}
        key = "series" if parts == 1 else SERIES_PART + "any"

        def unpivot(raw: pl.LazyFrame) -> pl.LazyFrame:
            rows = raw.select(time, **dict(zip(names, values.values())))
            rows = rows.unpivot(index="time", variable_name=key, value_name="truth")
            return rows.with_columns(pl.col(key).replace_strict(names))

        return Source(table.name, table.frame, table.rows, unpivot, width=len(values))

    keys = {
        f"{SERIES_PART}{i}": joined_name(table, [name], "") for i, name in layout.series.items()
    }
    if len(keys) == parts:
        series = joined_name(table, list(layout.series.values()), SERIES_JOINER) if keys else None
        keys = {"series": pl.lit(ONLY_SERIES) if series is None else series}
    columns = keys | {"time": time, "truth": values[layout.values[0]]}
    kind = find(table, "output_type")

    def canonical(raw: pl.LazyFrame) -> pl.LazyFrame:
        if kind:
            raw = raw.filter(column(kind).cast(pl.String).is_in(SCORED_TYPES))
        if layout.vintage:
            place = (table, layout.vintage)
            vintage = read_clock([place], None, [])[1][place]
            raw = raw.filter(vintage.eq_missing(vintage.max().over(*keys.values(), time)))
        return raw.with_columns(**columns).select(list(columns))

    if not layout.vintage:
        return Source(table.name, table.frame, table.rows, canonical)
    latest = Table(table.name, keep(canonical(table.frame), 64 * table.rows))
    return Source(table.name, latest.frame, latest.rows, pl.LazyFrame.lazy)
