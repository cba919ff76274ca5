"""A row per cell and a column per quantile: AutoGluon, Chronos, sktime and skforecast."""

import re

from fmx.readers.layout import Layout, Value
from fmx.readers.roles import Roles, unused
from fmx.readers.table import Table

_LEVEL = re.compile(r"(?:q|quantile)?[_ -]?(0?[.,]\d+)", re.IGNORECASE)


def read(table: Table, roles: Roles) -> Layout | None:
    levels = {names[0]: role for role, names in roles.items() if _LEVEL.fullmatch(role)}
    for name in unused(table, roles):
        if match := _LEVEL.fullmatch(name.strip()):
            levels[name] = match[1]
    if not levels:
        return None
    values = [Value(name) for name in roles.get("forecast", [])]
    values += [Value(name, level=float(level.replace(",", "."))) for name, level in levels.items()]
    return Layout("quantile columns", table, roles, values)
