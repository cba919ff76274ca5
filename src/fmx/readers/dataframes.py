"""Polars and pandas frames as tables, and the types that pandas leaves in Parquet."""

import json
import sys
from datetime import timezone
from typing import Any

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.table import FILE, PATH_MODEL, Keep, Table, reading

_NAME = "the data frame"
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_SECONDS_IN = {"h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}


def open_frame(data: Any, keep: Keep) -> Table:
    with reading(_NAME):
        if isinstance(data, pl.LazyFrame):
            frame = keep(data, sys.maxsize)
        elif isinstance(data, pl.DataFrame):
            frame = keep(data.lazy(), 0)  # It stays as it is, unless a cluster must read it.
        elif type(data).__module__.partition(".")[0] == "pandas":
            frame = keep(_from_pandas(data).lazy(), 0)
        else:
            raise InputError(f"Cannot read a {type(data).__name__}. Give paths or a data frame.")
    labels = {FILE: pl.lit(_NAME), PATH_MODEL: pl.lit("model")}
    return Table(_NAME, plain_types(frame).with_columns(**labels))


def plain_types(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Unwrap extension types. A pandas period becomes the time at which it starts."""
    columns = []
    for name, dtype in frame.collect_schema().items():
        if isinstance(dtype, pl.BaseExtension):
            stored = column(name).ext.storage()
            if dtype.ext_name() == "pandas.period":
                stored = _period_start(stored, json.loads(dtype.ext_metadata() or "")["freq"])
            columns.append(stored.alias(name))
    return frame.with_columns(columns) if columns else frame


def _period_start(ordinal: pl.Expr, frequency: str) -> pl.Expr:
    """Periods are stored as counts from 1970, with a frequency such as `M`, `Q-DEC` or `W-SUN`."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if unit in _MONTHS_IN:
        month = ordinal * _MONTHS_IN[unit] + _MONTHS.index(end or "DEC") - 11
        return pl.date(1970 + month // 12, month % 12 + 1, 1)
    if unit in _SECONDS_IN:
        return (ordinal * _SECONDS_IN[unit] * 10**6).cast(pl.Datetime("us"))
    if unit == "W":
        return (7 * ordinal - 10 + _WEEKDAYS.index(end or "SUN")).cast(pl.Date)
    if unit == "B":
        return ((ordinal + 3) // 5 * 7 + (ordinal + 3) % 5 - 3).cast(pl.Date)
    return ordinal.cast(pl.Date) if unit == "D" else ordinal


def _from_pandas(data: Any) -> pl.DataFrame:
    import pandas as pd

    try:
        data = pd.DataFrame(data)
        # An unnamed index of dates holds the times; one of plain integers may, too.
        repeated = set(data.index.names) & set(data.columns)
        data = data.reset_index(drop=bool(repeated)).rename(columns=str)
        for name, dtype in data.dtypes.items():
            if isinstance(dtype, pd.PeriodDtype):
                data[name] = data[name].dt.to_timestamp()
            zone = getattr(dtype, "tz", None)
            if isinstance(zone, timezone) and zone.utcoffset(None).seconds % 3600:
                # Polars has no zone such as +05:30.
                data[name] = data[name].dt.tz_convert("UTC")
        return pl.from_pandas(data)
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise InputError(
            f"Cannot read {_NAME}: {error}. Give each column one type and a name of its own."
        ) from error
