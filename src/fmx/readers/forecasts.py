"""From a recognised layout to sources of forecasts and of history."""

from dataclasses import replace

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.clock import Clock
from fmx.readers.dates import Place
from fmx.readers.layout import Layout
from fmx.readers.names import SERIES_JOINER, identifier, joined_name, tidy_name
from fmx.readers.numbers import MISSING, blank_as_null, first_cells, is_text, numbers, whole_numbers
from fmx.readers.recognition import other_columns, time_places
from fmx.readers.source import CODED, ONLY_SERIES, OTHER, TEST, VALIDATION, Source
from fmx.readers.table import FILE, HUB_LEVEL, PATH_MODEL, Table
from fmx.readers.unstacking import unstacked
from fmx.readers.where import check_filter, row_filter

_SPLITS = {"validation": VALIDATION, "valid": VALIDATION, "val": VALIDATION, "test": TEST}
_SPLITS |= {"train": 0, "training": 0}
_STEPS_AHEAD = r"^-?\d+ (wk|day) ahead "


def to_sources(
    layout: Layout, clock: Clock, times: dict[Place, pl.Expr], where: str | None
) -> tuple[Source, Source | None]:
    """The table's forecasts, and its history: the rows with a truth that belong to no forecast."""
    table = layout.table
    typed, keys = _typed_columns(layout, times), _keys(layout, clock)
    values = [replace(value, column=f"value:{n}") for n, value in enumerate(layout.values)]
    columns = keys | {new.column: column(old.column) for new, old in zip(values, layout.values)}
    columns |= _carried_columns(layout) | _coded_names(layout, keys)
    is_history = _history_rows(layout, typed)
    narrow = row_filter(layout, where, typed) if where else None

    def forecasts(raw: pl.LazyFrame) -> pl.LazyFrame:
        frame = raw if layout.scored is None else raw.filter(layout.scored)
        frame = (frame if is_history is None else frame.filter(~is_history)).with_columns(**typed)
        frame = layout.expand(frame) if layout.expand else frame
        return _select(narrow(frame) if narrow else frame, columns)

    def history(raw: pl.LazyFrame) -> pl.LazyFrame:
        assert is_history is not None
        rows = raw.filter(is_history).with_columns(**typed)
        return _select(rows, {role: keys[role] for role in ("series", "time", "truth")})

    if where:
        check_filter(lambda: forecasts(table.frame.head(100)), where, table.name)
    source = Source(table.name, table.frame, table.rows, forecasts, values, layout.width)
    if is_history is None and not where:
        source.unstacked = unstacked(layout, source)
    if is_history is None or not {"time", "truth"} <= set(keys):
        return source, None
    return source, Source(table.name, table.frame, table.rows, history)


def _select(frame: pl.LazyFrame, columns: dict[str, pl.Expr]) -> pl.LazyFrame:
    """Unlike a plain select, this keeps the frame's length where only constants are asked for."""
    return frame.with_columns(**columns).select(column(name) for name in columns)


def _typed_columns(layout: Layout, times: dict[Place, pl.Expr]) -> dict[str, pl.Expr]:
    """The table's own columns of numbers and dates, as such."""
    table, roles = layout.table, layout.roles
    real = roles.get("truth", []) + roles.get("quantile", [])
    if not layout.expand:
        real += [value.column for value in layout.values]
    # R writes a hub's levels as text, with points even where the values have decimal commas.
    typed = numbers(table, [name for name in real if name != HUB_LEVEL])
    typed |= numbers(table, [name for name in real if name == HUB_LEVEL])
    for name in roles.get("horizon", []) + roles.get("fold", []):
        typed[name] = whole_numbers(table, name)
    return typed | {name: times[table, name] for _, name in time_places(layout)}


def _keys(layout: Layout, clock: Clock) -> dict[str, pl.Expr]:
    """The canonical columns other than the forecasts, from the typed ones."""
    table, roles = layout.table, layout.roles
    one = {role: names[0] for role, names in roles.items()}
    series = [_series_part(table, name) for name in roles.get("series", [])]
    keys = {"series": joined_name(series, SERIES_JOINER) if series else pl.lit(ONLY_SERIES)}
    keys |= {role: clock.encode(column(one[role])) for role in ("origin", "time") if role in one}
    keys |= {role: column(one[role]) for role in ("horizon", "truth", "fold") if role in one}
    keys |= {role: pl.col(role) for role in layout.expanded if role != "forecast"}
    if "split" in one:
        keys["split"] = _split_codes(table, one["split"])
    if "quantile" in one:
        keys["level"] = column(one["quantile"]).fill_nan(None).round(6)
    if "sample" in one:
        keys["sample"] = blank_as_null(identifier(table, one["sample"]))
    if "model" in roles:
        parts = [identifier(table, name) for name in roles["model"]]
        keys["model"] = joined_name(list(map(tidy_name, parts)) if parts[1:] else parts, "/")
    elif layout.values[0].model is None:
        keys["model"] = pl.col(PATH_MODEL).cast(pl.String)
    return keys


def _series_part(table: Table, name: str) -> pl.Expr:
    """The older hubs write the horizon into the target, as in `2 wk ahead inc death`."""
    part = identifier(table, name)
    has_horizon = first_cells(table, name).str.contains(_STEPS_AHEAD).any()
    return part.str.replace(_STEPS_AHEAD, "") if has_horizon else part


def _coded_names(layout: Layout, keys: dict[str, pl.Expr]) -> dict[str, pl.Expr]:
    """The Enum columns that are a name as they stand. Their codes are quicker to compare."""
    table = layout.table
    return {
        CODED + role: column(name)
        for role in ("series", "model")
        for name in layout.roles.get(role, [])
        if table.schema[name] == pl.Enum and keys[role].meta.eq(identifier(table, name))
    }


def _carried_columns(layout: Layout) -> dict[str, pl.Expr]:
    """What may be a tag, which each part of a model's name is, and the file."""
    parts = layout.roles.get("model", [])
    names = other_columns(layout) + (parts if len(parts) > 1 else [])
    as_saved = blank_as_null if layout.table.separator else lambda cells: cells
    return {OTHER + name: as_saved(column(name)) for name in names} | {FILE: pl.col(FILE)}


def _history_rows(layout: Layout, typed: dict[str, pl.Expr]) -> pl.Expr | None:
    """Rows that are no model's forecast: history, or blank lines. None if there are none."""
    table, roles = layout.table, layout.roles
    owners = next(roles[role] for role in ("model", "origin", "fold", "time") if role in roles)

    def all_among(blanks: list[str]) -> pl.Expr:
        return pl.all_horizontal(_is_blank(table, name, blanks) for name in owners)

    unowned = all_among(MISSING)
    if table.collect(table.frame.filter(unowned).select(column(owners[0])).head(1)).is_empty():
        return None
    names = layout.forecast_columns
    has_forecast = pl.any_horizontal(~_is_empty(table, name, typed) for name in names)
    # A model may well be called None, but not NA, which is how R writes a missing one.
    nameless = all_among(["", "NA"]) if "model" in roles else unowned
    orphans = table.frame.filter(nameless, has_forecast).select(FILE).head(1)
    for file in table.collect(orphans)[FILE]:
        raise InputError(
            f"{file}: a forecast has an empty '{owners[0]}'. Fill it in or remove the row."
        )
    return unowned & ~has_forecast if "model" in roles else unowned


def _is_blank(table: Table, name: str, blanks: list[str]) -> pl.Expr:
    if not is_text(table.schema[name]):
        return _is_empty(table, name, {})
    if table.separator:  # Stripping each distinct text is far quicker than stripping every cell.
        spellings = table.distinct(name)
        blanks = spellings.filter(spellings.str.strip_chars().is_in(blanks)).to_list()
    missing = column(name).is_null()
    return missing | column(name).cast(pl.String).is_in(blanks) if blanks else missing


def _is_empty(table: Table, name: str, typed: dict[str, pl.Expr]) -> pl.Expr:
    dtype = table.schema[name]
    if name in typed or dtype.is_float():
        return typed.get(name, column(name)).fill_nan(None).is_null()
    return (blank_as_null(column(name)) if is_text(dtype) else column(name)).is_null()


def _split_codes(table: Table, name: str) -> pl.Expr:
    text, spellings = identifier(table, name), table.distinct(name)
    labels = spellings.to_frame().select(blank_as_null(pl.col("text")).str.to_lowercase())["text"]
    for spelled, label in zip(spellings, labels):
        if label is not None and label not in _SPLITS:
            way = f"If it counts windows, pass --column fold={name}; otherwise rename the column."
            raise table.bad_cell(name, spelled, f"but a split is validation or test. {way}")
    codes = pl.Series([_SPLITS.get(label, 0) for label in labels], dtype=pl.Int8)
    return text.replace_strict(spellings, codes, default=0, return_dtype=pl.Int8)
