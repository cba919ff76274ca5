"""A row per cell and a column per quantile: AutoGluon, Chronos, sktime and skforecast."""

import re

from fmx.readers.layout import Layout, Value
from fmx.readers.roles import Roles, unused
from fmx.readers.table import Table

_LEVEL = re.compile(r"(?:q|x|quantile)?[_ -]?(0?[.,]\d+)", re.IGNORECASE)
_PERCENT = re.compile(
    r"(?:q|p|quantile)[_ -]?(\d\d?(?:\.\d+)?)|(\d\d?(?:\.\d+)?) ?%", re.IGNORECASE
)


def read(table: Table, roles: Roles) -> Layout | None:
    levels = {names[0]: float(role) for role, names in roles.items() if _LEVEL.fullmatch(role)}
    percents = {}
    for name in unused(table, roles):
        if match := _LEVEL.fullmatch(name.strip()):
            levels[name] = float(match[1].replace(",", "."))
        elif match := _PERCENT.fullmatch(name.strip()):
            percents[name] = float(match[1] or match[2]) / 100
    # p10, p50 and p90 are quantiles, but p1, p2 and p3 may be models or features.
    if any(round(1 - level, 6) in percents.values() for level in percents.values()):
        levels |= percents
    if not levels:
        return None
    values = [Value(name) for name in roles.get("forecast", [])]
    values += [Value(name, level=level) for name, level in levels.items()]
    return Layout("quantile columns", table, roles, values)
