"""The types in which a large text file is read, so that no cell is parsed twice or kept as text."""

import polars as pl

from fmx.errors import InputError
from fmx.readers.recognition import recognise, time_places
from fmx.readers.roles import Roles
from fmx.readers.table import Table
from fmx.readers.text import Types
from fmx.readers.text_lines import R_MISSING


def text_types(pins: Roles, first_rows: Table) -> Types:
    """Times and repeated names are coded, and numbers that are plainly spelled are parsed."""
    try:
        layout = recognise(first_rows, pins)
    except InputError:  # The whole file may say otherwise.
        return {}
    roles = layout.roles
    numbers: Types = dict.fromkeys(roles.get("horizon", []), pl.Int16)
    if first_rows.separator != ";":  # There, only the spellings tell what a point means.
        reals = [*roles.get("truth", []), *roles.get("quantile", []), *layout.forecast_columns]
        numbers |= dict.fromkeys(reals, pl.Float64)
    cells = first_rows.collect(first_rows.frame.drop(first_rows.partitions))

    def is_plain(name: str, dtype: type[pl.DataType]) -> bool:
        filled = cells[name].filter(cells[name] != R_MISSING)
        return not filled.cast(dtype, strict=False).has_nulls()

    types = {name: own for name, own in numbers.items() if name in cells and is_plain(name, own)}
    names = [name for role in ("series", "model") for name in roles.get(role, [])]
    coded = [name for name in names if name in cells and 2 * cells[name].n_unique() <= len(cells)]
    times = [name for _, name in time_places(layout) if name in cells]
    return types | dict.fromkeys([*coded, *times], pl.Enum)
