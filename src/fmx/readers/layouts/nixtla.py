"""A column per model, as statsforecast, mlforecast and neuralforecast write."""

import re

import polars as pl

from fmx.frames import column
from fmx.readers.layout import Layout, Value
from fmx.readers.numbers import blank_as_null, is_numeric
from fmx.readers.roles import Roles, find, plain, saved_index, unused
from fmx.readers.table import Table

_NUMBER = r"(\d*\.?\d+)"
_INTERVAL = re.compile(rf"(.+)-(lo|hi)-{_NUMBER}", re.IGNORECASE)
_QUANTILE = re.compile(rf"(.+)[-_](?:ql|q-){_NUMBER}", re.IGNORECASE)
_MEDIAN = re.compile(r"(.+)-median", re.IGNORECASE)
_PARAMETER = re.compile(r"(.+)-(loc|scale|df)", re.IGNORECASE)


def read(table: Table, roles: Roles) -> Layout | None:
    if "model" in roles or not ("time" in roles or "horizon" in roles):
        return None
    if "forecast" in roles:
        # Beside Nixtla's own keys, a column such as `mean` is one more model.
        is_name = plain(roles["forecast"][0]) in ("mean", "median")
        if not (is_name and find(table, "unique_id") and find(table, "cutoff")):
            return None
        roles = {role: names for role, names in roles.items() if role != "forecast"}
    index = saved_index(table)
    values = [
        _value(name)
        for name in unused(table, roles)
        if name not in index and (is_numeric(table, name) or _is_empty(table, name))
    ]
    parameters = {value: _PARAMETER.fullmatch(value.column.strip()) for value in values}
    models = {value.model for value in values}
    values = [value for value, match in parameters.items() if not (match and match[1] in models)]
    return Layout("Nixtla", table, roles, values) if values else None


def _is_empty(table: Table, name: str) -> bool:
    """A model that failed everywhere is still a model, with no coverage."""
    if table.schema[name] not in (pl.String, pl.Null):
        return False
    filled = table.frame.select(blank_as_null(column(name))).drop_nulls().head(1)
    return table.collect(filled).is_empty()


def _value(name: str) -> Value:
    label = name.strip()
    if match := _INTERVAL.fullmatch(label):
        half = float(match[3]) / 200
        return Value(name, match[1], 0.5 - half if match[2].lower() == "lo" else 0.5 + half)
    if match := _QUANTILE.fullmatch(label):
        level = float(match[2])
        return Value(name, match[1], level / 100 if "q-" in label[match.end(1) :] else level)
    if match := _MEDIAN.fullmatch(label):
        return Value(name, match[1], 0.5)
    return Value(name, label)
