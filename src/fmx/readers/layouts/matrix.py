"""A row per origin: `forecast` is a list, or there are columns h1, h2, ..."""

import re

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.layout import Layout, Value
from fmx.readers.numbers import numbers
from fmx.readers.roles import Roles, is_counter, saved_index, unused
from fmx.readers.table import Table

_STEP = re.compile(r"(?:h|horizon|step|lead|t\s*\+)[_ ]?(\d{1,9})", re.IGNORECASE)
_KEYS = ("model", "series", "split", "quantile", "sample")


def read(table: Table, roles: Roles) -> Layout | None:
    listed = {r: n[0] for r, n in roles.items() if table.schema[n[0]] in (pl.List, pl.Array)}
    keys: Roles = {role: names for role, names in roles.items() if role in _KEYS}
    if "forecast" in listed:
        keys["forecast"], packed = roles["forecast"], list(listed.values())
        lists = {"forecast": _as_list(table, listed["forecast"])}
        length = lists["forecast"].list.len()
        lists["horizon"] = pl.int_ranges(1, length + 1)
        if "horizon" in listed:
            lists["horizon"] = _as_list(table, listed["horizon"]).cast(pl.List(pl.Int64))
        width = table.collect(table.frame.head(1000).select(length.max())).item() or 1
    else:
        matches = {name: _STEP.fullmatch(name.strip()) for name in unused(table, roles)}
        steps = {name: int(match[1]) for name, match in matches.items() if match}
        if not steps or "forecast" in roles or "horizon" in roles:
            return None
        if "origin" in roles and "time" in roles and "model" not in roles and "truth" in roles:
            return None  # A row per target, with models that happen to be called h1 and h2.
        packed, width = sorted(steps, key=steps.__getitem__), len(steps)
        lists = {
            "forecast": pl.concat_list(numbers(table, packed).values()),
            "horizon": pl.lit(sorted(steps.values()), pl.List(pl.Int64)),
        }
    if "truth" in listed:
        truths = _as_list(table, listed["truth"])
        lists["truth"] = _matching(table, truths, lists["forecast"].list.len())
    elif "truth" in roles:
        raise InputError(
            f"{table.name}: '{roles['truth'][0]}' has one truth for a whole row of forecasts."
            " Make it a list, or remove it and pass --truth."
        )
    # A matrix has one date a row, whatever its column is called.
    index = [name for name in saved_index(table) if not is_counter(table, name)]
    if not index and set(unused(table, keys)) <= {*packed, *listed.values(), *saved_index(table)}:
        index = saved_index(table)  # Row numbers, where no other column could be the origin.
    keys["origin"] = roles.get("origin") or roles.get("time") or index[:1]

    def expand(frame: pl.LazyFrame) -> pl.LazyFrame:
        rows = frame.with_columns(**lists).filter(pl.col("forecast").list.len() > 0)
        return rows.explode(list(lists))

    return Layout("matrix", table, keys, [Value("forecast")], expand, tuple(lists), width, packed)


def _as_list(table: Table, name: str) -> pl.Expr:
    inner = table.schema[name].inner  # type: ignore[attr-defined]
    if not (inner.is_numeric() or inner == pl.Null):
        raise InputError(f"{table.name}: column '{name}' holds lists of {inner}, not of numbers.")
    return column(name).cast(pl.List(pl.Float64))


def _matching(table: Table, truths: pl.Expr, length: pl.Expr) -> pl.Expr:
    """Truths as long as the forecasts: the latest origins may have few or none yet."""
    if table.collect(table.frame.select((truths.list.len() > length).any())).item():
        raise InputError(f"{table.name}: a row has more truths than forecasts. Cut it to length.")
    return truths.fill_null([]).list.gather(pl.int_ranges(0, length), null_on_oob=True)
