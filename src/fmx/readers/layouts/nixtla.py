"""A column per model, as statsforecast, mlforecast and neuralforecast write."""

import re

from fmx.readers.layout import Layout, Value
from fmx.readers.names import tidy_names
from fmx.readers.numbers import numeric_columns
from fmx.readers.roles import KNOWN_NAMES, Roles, find, plain, saved_index, unused
from fmx.readers.table import Table

_NUMBER = r"(\d*\.?\d+)"
_INTERVAL = re.compile(rf"(.+)[-_. ](lo|hi)[-_. ]{_NUMBER}", re.IGNORECASE)
_QUANTILE = re.compile(rf"(.+)[-_](?:ql|q-){_NUMBER}", re.IGNORECASE)
_MEDIAN = re.compile(r"(.+)-median", re.IGNORECASE)
_PARAMETER = re.compile(r"(.+)(?:-(?:loc|scale|df)|[-_](?:lower|upper))", re.IGNORECASE)


def read(table: Table, roles: Roles) -> Layout | None:
    if "model" in roles or not ("time" in roles or "horizon" in roles):
        return None
    if "forecast" in roles:
        # Beside Nixtla's own keys, a column such as `mean` is one more model.
        is_name = plain(roles["forecast"][0]) in ("mean", "median")
        if not (is_name and find(table, "unique_id") and find(table, "cutoff")):
            return None
        roles = {role: names for role, names in roles.items() if role != "forecast"}
    spare = {*saved_index(table), *table.partitions}
    names = _models(table, [name for name in unused(table, roles) if name not in spare])
    values = [_value(name, label) for name, label in zip(names, tidy_names(names)) if label]
    parameters = {value: _PARAMETER.fullmatch(value.column.strip()) for value in values}
    models = {value.model for value in values}
    values = [value for value, match in parameters.items() if not (match and match[1] in models)]
    return Layout("Nixtla", table, roles, values) if values else None


def _models(table: Table, names: list[str]) -> list[str]:
    # Not a second name for a key, such as `actual` beside `y`.
    names = [name for name in names if KNOWN_NAMES.get(plain(name), "forecast") == "forecast"]
    # A model that failed everywhere is still a model, with no coverage.
    return numeric_columns(table, names, or_empty=True)


def _value(name: str, label: str) -> Value:
    if match := _INTERVAL.fullmatch(label):
        half = float(match[3]) / 200
        return Value(name, match[1], 0.5 - half if match[2].lower() == "lo" else 0.5 + half)
    if match := _QUANTILE.fullmatch(label):
        level = float(match[2])
        return Value(
            name, match[1], level / 100 if "q-" in label[match.end(1) :].lower() else level
        )
    if match := _MEDIAN.fullmatch(label):
        return Value(name, match[1], 0.5)
    return Value(name, label)
