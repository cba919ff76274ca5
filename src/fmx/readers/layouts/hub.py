"""Hubverse model output: task columns, `output_type`, `output_type_id` and `value`."""

import polars as pl

from fmx.frames import column
from fmx.readers.layout import MEAN, MEDIAN, Layout, Value
from fmx.readers.numbers import MISSING
from fmx.readers.roles import ALIASES, Roles, find, plain, saved_index, unused
from fmx.readers.table import Table

SCORED_TYPES = ["quantile", "median", "mean", "sample"]
_LEVEL, _SAMPLE = "__level", "__sample"


def read(table: Table, roles: Roles) -> Layout | None:
    kind_name, id_name = find(table, "output_type"), find(table, "output_type_id")
    if not (kind_name and id_name and "forecast" in roles):
        return None
    kind, label = column(kind_name).cast(pl.String), column(id_name).cast(pl.String)
    spare = {kind_name, id_name, *saved_index(table)}
    dates = {plain(alias) for role in ("origin", "time") for alias in ALIASES[role].split()}
    tasks = [
        name for name in unused(table, roles) if name not in spare and plain(name) not in dates
    ]
    series = roles.get("series", []) + sorted(tasks, key=plain)

    when = column((roles.get("horizon") or roles.get("time") or [kind_name])[0]).cast(pl.String)
    blanks = [spelling for word in MISSING for spelling in (word, word.upper())] + ["NaN"]
    stepped = when.is_not_null() & ~when.is_in(blanks)
    scored = kind.is_in(SCORED_TYPES) & stepped
    left_out = table.frame.filter(~scored.fill_null(False), kind.is_not_null()).group_by(kind).len()
    skipped = {
        "without a horizon (such as peak targets)"
        if name in SCORED_TYPES
        else f"of type {name}": rows
        for name, rows in table.collect(left_out).rows()
    }
    level = (
        pl.when(kind == "quantile")
        .then(label)
        .when(kind == "median")
        .then(pl.lit(str(MEDIAN)))
        .when(kind == "mean")
        .then(pl.lit(str(MEAN)))
    )
    frame = table.frame.with_columns(
        level.alias(_LEVEL), pl.when(kind == "sample").then(label).alias(_SAMPLE)
    )
    return Layout(
        "hub",
        Table(table.name, frame, table.separator),
        roles | {"series": series, "quantile": [_LEVEL], "sample": [_SAMPLE]},
        [Value(roles["forecast"][0])],
        packed=[kind_name, id_name],
        scored=scored,
        skipped=skipped,
    )
