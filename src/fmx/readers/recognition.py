"""Decide a table's layout, and say what was decided."""

import re

from fmx.errors import InputError
from fmx.readers.dates import Place
from fmx.readers.layout import Layout
from fmx.readers.layouts import READERS
from fmx.readers.numbers import first_cells, is_numeric
from fmx.readers.roles import Roles, is_counter, match_roles, saved_index, unused
from fmx.readers.table import HUB_LEVEL, HUB_SAMPLE, Table
from fmx.wording import listing

_BOUND = re.compile(r"lower|upper|bound", re.IGNORECASE)


def recognise(table: Table, pins: Roles) -> Layout:
    roles = match_roles(table, pins)
    if not {"time", "horizon"} & set(roles):
        # skforecast and sktime keep the time in the index.
        for name in saved_index(table):
            if "fold" in roles or not is_counter(table, name):
                roles["time"] = [name]
    layout = next((found for read in READERS if (found := read(table, roles))), None)
    has = f"It has: {listing(table.schema, 12)}."
    if layout is None:
        raise InputError(f"{table.name} has no forecast column. {has} Pass --column forecast=NAME.")
    if not layout.expand and first_cells(table, layout.values[0].column).str.starts_with("[").any():
        raise InputError(
            f"{table.name}: '{layout.values[0].column}' holds lists written as text."
            " Save it as Parquet, or with columns h1, h2, ..."
        )
    if "series" in pins and "series" in roles:
        layout.roles["series"] = roles["series"]
    layout.roles = {role: names for role, names in layout.roles.items() if names}
    keys = set(layout.roles) | ({"horizon"} if layout.expand else set())
    if not keys & {"time", "horizon"}:
        raise InputError(
            f"{table.name} has neither a horizon nor a time column. {has}"
            " Pass --column horizon=NAME or --column time=NAME."
        )
    if not keys & {"time", "origin"}:
        raise InputError(f"{table.name} has no origin column. {has} Pass --column origin=NAME.")
    if "origin" in keys:
        layout.roles.pop("fold", None)
    return layout


def time_places(layout: Layout) -> list[Place]:
    names = layout.roles.get("origin", []) + layout.roles.get("time", [])
    return [(layout.table, name) for name in names]


def other_columns(layout: Layout) -> list[str]:
    """Those that may be tags, or the missed key behind a conflict."""
    used = {*layout.packed, *saved_index(layout.table), *(value.column for value in layout.values)}
    return [name for name in unused(layout.table, layout.roles) if name not in used]


def describe(layout: Layout) -> list[str]:
    """Each guess, with the option that pins it."""
    roles = {k: v for k, v in layout.roles.items() if v[0] not in (HUB_LEVEL, HUB_SAMPLE)}
    pins = " ".join(f"{role}={','.join(names)}" for role, names in sorted(roles.items()))
    guesses = [f"{layout.name} layout: {pins} (--column ROLE=NAME)"]
    if "model" not in roles and layout.values[0].model is None:
        guesses.append("each file's path names its model (--column model=NAME)")
    if "origin" not in roles:
        guesses.append("origins are counted back from the targets (--column origin=NAME)")
    if others := other_columns(layout):
        guesses.append(f"not read as keys or forecasts: {listing(others, 12)}")
    if bounds := [name for name in others if "lower" in name.lower()]:
        guesses.append(f"'{bounds[0]}' states no level (--column 0.1={bounds[0]} reads it as one)")
    return guesses


def unread_models(layout: Layout) -> list[str]:
    """A note for a lone file whose other columns of numbers may have been meant as models."""
    if layout.name != "long" or "model" in layout.roles:
        return []
    table, forecast = layout.table, layout.values[0].column
    others = [n for n in other_columns(layout) if not _BOUND.search(n) and is_numeric(table, n)]
    note = (
        f"Only '{forecast}' was read as a forecast, not {listing(others)}."
        f" To read each column as a model, rename '{forecast}'."
    )
    return [note] if others else []
