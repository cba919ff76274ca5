"""Truth files: long (series, time, truth) or wide (a column a series)."""

from dataclasses import dataclass, replace

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.clock import Clock
from fmx.readers.dates import Place, read_clock
from fmx.readers.layouts.hub import SCORED_TYPES
from fmx.readers.names import SERIES_JOINER, identifier, joined_name, tidy_name, tidy_names
from fmx.readers.numbers import is_numeric, looks_dated, numbers, numeric_columns
from fmx.readers.roles import Roles, find, is_counter, match_roles, plain, saved_index, unused
from fmx.readers.source import ONLY_SERIES, Source
from fmx.readers.table import FILE, Keep, Table, reading
from fmx.wording import listing

SERIES_PART = "part:"
ANY_PART = SERIES_PART + "any"
_ALSO_SERIES = ("y", "value", "target")
_CALENDAR_NAMES = ("period", "t", "hour", "day", "week", "month", "quarter", "year")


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
    """`series_columns` are the archive's."""
    roles = match_roles(table, pins)
    has = f"It has: {listing(table.schema, 12)}."
    found = {index: find(table, name) for index, name in enumerate(series_columns)}
    series = {index: name for index, name in found.items() if name}
    if not series and len(series_columns) == len(roles.get("series", [])) == 1:
        series = {0: roles["series"][0]}
    time = _time_column(table, roles, list(series.values()))
    if time is None:
        raise InputError(f"{table.name} has no time column. {has} Pass --column time=NAME.")

    vintage = find(table, "as_of")
    spare = {time, vintage, *saved_index(table), *series.values(), *table.partitions}
    named = roles.get("truth") or [n for n in roles.get("forecast", []) if plain(n) == "value"]
    is_sure = named and (plain(named[0]) not in _ALSO_SERIES or "truth" in pins)
    values, wide = named, False
    if not named or (series_columns and not series and not is_sure):
        values = numeric_columns(table, [name for name in table.schema if name not in spare])
        # Among columns of series, one may happen to be called `y` or `value`.
        wide = bool(series_columns and not series and len(values) > len(named))
        values = values if wide else named or values
    if len(values) != 1 and not wide:
        raise InputError(f"{table.name} has no truth column. {has} Pass --column truth=NAME.")
    return TruthLayout(table, time, values, wide, series, vintage)


def _time_column(table: Table, roles: Roles, series: list[str]) -> str | None:
    """By its name; else dates in an index or up front, a calendar word, text, or row numbers."""
    if "time" in roles:
        return roles["time"][0]
    index = saved_index(table)
    for name in index:
        if not is_counter(table, name):
            return name
    free = [name for name in unused(table, roles) if name not in series and plain(name) != "asof"]
    if free and looks_dated(table, free[0]):
        return free[0]
    if word := find(table, *_CALENDAR_NAMES):
        return word
    others = [name for name in table.schema if name not in index and name not in series]
    if others and others[0] in free and not is_numeric(table, others[0]):
        return others[0]
    # Row numbers are times only where no other column could be.
    is_long = "truth" in roles or series
    return index[0] if index and not (is_long and len(others) > 1) else None


def truth_source(
    layout: TruthLayout, clock: Clock, times: dict[Place, pl.Expr], parts: int, keep: Keep
) -> Source:
    """Rows of series, time and truth.

    Where the table has only some of the archive's `parts` series columns, it has SERIES_PART
    columns in place of `series`, and a wide table has ANY_PART. They are matched once the
    archive's series are known.
    """
    table = layout.table
    time = clock.encode(times[table, layout.time]).alias("time")
    values = numbers(table, layout.values)
    names = {n: tidy_name(identifier(table, name)) for n, name in layout.series.items()}
    keys = {f"{SERIES_PART}{n}": name for n, name in names.items()}
    if len(keys) == parts:
        spelled = [identifier(table, name) for name in layout.series.values()]
        keys = {"series": joined_name(spelled, SERIES_JOINER) if keys else pl.lit(ONLY_SERIES)}

    rows = table.frame
    if kind := find(table, "output_type"):  # Oracle output also has each category's 0 or 1.
        rows = rows.filter(identifier(table, kind).str.strip_chars().is_in(SCORED_TYPES))
    if layout.vintage:
        place = (table, layout.vintage)
        vintage = read_clock([place], None, [])[1][place]
        rows = rows.filter(vintage.eq_missing(vintage.max().over(*names.values(), time)))
    if kind or layout.vintage:
        with reading(table.name):
            table = replace(table, frame=keep(rows, 32 * len(table.schema) * table.rows))

    if names:
        _check_named(table, list(layout.series.values()), time, values[layout.values[0]])

    def long(raw: pl.LazyFrame) -> pl.LazyFrame:
        columns = keys | {"time": time, "truth": values[layout.values[0]]}
        return raw.with_columns(**columns).select(list(columns))

    def wide(raw: pl.LazyFrame) -> pl.LazyFrame:
        labels = {f"value:{n}": name for n, name in enumerate(tidy_names(layout.values))}
        cells = raw.select(time, **dict(zip(labels, values.values())))
        cells = cells.unpivot(index="time", variable_name=ANY_PART, value_name="truth")
        return cells.select(pl.col(ANY_PART).replace_strict(labels), "time", "truth")

    return Source(
        table.name, table.frame, table.rows, wide if layout.wide else long, [], len(values)
    )


def _check_named(table: Table, series: list[str], time: pl.Expr, truth: pl.Expr) -> None:
    """A spreadsheet's merged cells name a series only on its first row."""
    blank = pl.all_horizontal(column(name).is_null() for name in series)
    if table.collect(table.frame.filter(blank).select(column(series[0])).head(1)).is_empty():
        return  # Parquet's statistics answer that at once.
    unnamed = table.frame.filter(blank, time.is_not_null(), truth.is_not_null())
    for file in table.collect(unnamed.select(FILE).head(1))[FILE]:
        raise InputError(
            f"{file}: a truth has an empty '{series[0]}'. Fill it in or remove the row."
        )
