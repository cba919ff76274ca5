"""From a recognised layout to sources of forecasts and of history."""

import re
from dataclasses import replace

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.clock import Clock
from fmx.readers.dates import Place
from fmx.readers.layout import Layout
from fmx.readers.layouts import READERS
from fmx.readers.numbers import blank_as_null, identifier, is_text, numbers, whole_numbers
from fmx.readers.roles import Roles, match_roles, saved_index, unused
from fmx.readers.source import ONLY_SERIES, OTHER, SERIES_JOINER, TEST, VALIDATION, Source
from fmx.readers.table import FILE, PATH_MODEL, Table
from fmx.wording import listing

_SPLITS = {"validation": VALIDATION, "valid": VALIDATION, "val": VALIDATION, "test": TEST}
_SPLITS |= {"train": 0, "training": 0}


def recognise(table: Table, pins: Roles) -> Layout:
    roles = match_roles(table, pins)
    if not {"time", "horizon"} & set(roles) and (index := saved_index(table)):
        if "fold" in roles or not is_counter(table, index[0]):
            roles["time"] = index[:1]
    layout = next((found for read in READERS if (found := read(table, roles))), None)
    has = f"It has: {listing(table.schema, 12)}."
    if layout is None:
        raise InputError(f"{table.name} has no forecast column. {has} Pass --column forecast=NAME.")
    if "series" in pins and "series" in roles:
        layout.roles["series"] = roles["series"]
    keys = {role for role, names in layout.roles.items() if names}
    if layout.expand:
        keys.add("horizon")
    if not keys & {"time", "horizon"}:
        raise InputError(
            f"{table.name} has neither a horizon nor a time column. {has}"
            " Pass --column horizon=NAME or --column time=NAME."
        )
    if not keys & {"time", "origin"}:
        raise InputError(f"{table.name} has no origin column. {has} Pass --column origin=NAME.")
    if "origin" in keys:
        layout.roles.pop("fold", None)
    layout.roles = {role: names for role, names in layout.roles.items() if names}
    return layout


def is_counter(table: Table, name: str) -> bool:
    """Whether a saved index holds row numbers rather than dates."""
    first = table.collect(table.frame.select(column(name).cast(pl.String)).drop_nulls().head(1))
    return first.is_empty() or first.item().strip().isdigit()


def time_places(layout: Layout) -> list[Place]:
    return [
        (layout.table, name) for role in ("origin", "time") for name in layout.roles.get(role, [])
    ]


def other_columns(layout: Layout) -> list[str]:
    used = {*layout.packed, *saved_index(layout.table), *(value.column for value in layout.values)}
    return [name for name in unused(layout.table, layout.roles) if name not in used]


def joined_name(table: Table, names: list[str], joiner: str) -> pl.Expr:
    """One name from one or several columns; null only where all of them are empty."""
    parts = [identifier(table, name) for name in names]
    if len(parts) == 1:
        return parts[0]
    joined = pl.concat_str([part.fill_null("") for part in parts], separator=joiner)
    return pl.when(pl.any_horizontal(part.is_not_null() for part in parts)).then(joined)


def to_sources(
    layout: Layout, clock: Clock, times: dict[Place, pl.Expr], where: str | None
) -> tuple[Source, Source | None]:
    """The table's forecasts, and its history: the rows with a truth that belong to no forecast."""
    table, roles = layout.table, layout.roles
    one = {role: names[0] for role, names in roles.items()}
    typed = _typed_columns(layout, times)
    series = pl.lit(ONLY_SERIES)
    if "series" in roles:
        series = joined_name(table, roles["series"], SERIES_JOINER)
    keys = {"series": series}
    keys |= {role: clock.encode(column(one[role])) for role in ("origin", "time") if role in one}
    keys |= {role: column(one[role]) for role in ("horizon", "truth") if role in one}
    if layout.expand:
        keys["horizon"] = pl.col("horizon")
    if "fold" in one:
        keys["fold"] = column(one["fold"])
    if "split" in one:
        keys["split"] = _split_codes(table, one["split"])
    if "quantile" in one:
        keys["level"] = column(one["quantile"]).fill_nan(None).round(6)
    if "sample" in one:
        keys["sample"] = blank_as_null(identifier(table, one["sample"]))
    named_by_row = any(value.model is None for value in layout.values)
    if named_by_row:
        by_path = pl.col(PATH_MODEL).cast(pl.String)
        keys["model"] = joined_name(table, roles["model"], "/") if "model" in roles else by_path

    forecasts = {
        f"value:{index}": column(value.column) for index, value in enumerate(layout.values)
    }
    others = other_columns(layout) + roles.get("model", []) * (len(roles.get("model", [])) > 1)
    extras = {OTHER + name: column(name) for name in others} | {FILE: pl.col(FILE)}
    is_history = _history_rows(layout)
    keep = [
        rows
        for rows in (layout.scored, None if is_history is None else ~is_history)
        if rows is not None
    ]
    filters = _where_columns(layout, where, typed) if where else {}

    def canonical(raw: pl.LazyFrame) -> pl.LazyFrame:
        frame = raw.with_columns(**typed)
        frame = frame.filter(keep) if keep else frame
        if layout.expand:
            frame = layout.expand(frame)
        if where:
            frame = _filtered(frame, where, filters)
        truth = (
            {"truth": pl.col("truth")}
            if layout.expand and "truth" in frame.collect_schema()
            else {}
        )
        columns = keys | truth | forecasts | extras
        return frame.with_columns(**columns).select(column(name) for name in columns)

    values = [replace(value, column=name) for name, value in zip(forecasts, layout.values)]
    source = Source(table.name, table.frame, table.rows, canonical, values, layout.width)
    if where:
        _check_where(source, where)
    if is_history is None or not {"time", "truth"} <= set(keys):
        return source, None

    def history(raw: pl.LazyFrame) -> pl.LazyFrame:
        columns = {role: keys[role] for role in ("series", "time", "truth")}
        return (
            raw.with_columns(**typed)
            .filter(is_history)
            .with_columns(**columns)
            .select(list(columns))
        )

    return source, Source(table.name, table.frame, table.rows, history)


def _typed_columns(layout: Layout, times: dict[Place, pl.Expr]) -> dict[str, pl.Expr]:
    table = layout.table
    whole = [name for role in ("horizon", "fold") for name in layout.roles.get(role, [])]
    real = [name for role in ("truth", "quantile") for name in layout.roles.get(role, [])]
    if not layout.expand:
        real += [value.column for value in layout.values]
    # A hub's levels are fmx's own spelling in part, so they do not vote on the decimal mark.
    own = [name for name in real if name.startswith("__")]
    typed = numbers(table, [name for name in whole + real if name not in own]) | numbers(table, own)
    typed |= {name: whole_numbers(table, name, typed[name]) for name in whole}
    return typed | {name: times[table, name] for _, name in time_places(layout)}


def _history_rows(layout: Layout) -> pl.Expr | None:
    """Rows that are no model's forecast: history, or blank lines. None if there are none."""
    table, roles = layout.table, layout.roles
    owners = roles.get("model") or roles.get("origin") or roles.get("fold") or roles["time"]
    empty = [identifier(table, name).is_null() for name in owners]
    if all(is_text(table.schema[name]) for name in owners):
        empty = [
            column(name).cast(pl.String).fill_null("").is_in(["", "NA", "NaT"]) for name in owners
        ]
    elif not any(is_text(table.schema[name]) for name in owners):
        empty = [column(name).is_null() for name in owners]
        empty = [
            e | column(n).is_nan() if table.schema[n].is_float() else e
            for n, e in zip(owners, empty)
        ]
    unowned = pl.all_horizontal(empty)
    if table.collect(table.frame.select(owners).filter(unowned).head(1)).is_empty():
        return None
    names = layout.packed[:1] if layout.expand else [value.column for value in layout.values]
    filled = [
        column(name) if table.schema[name].is_nested() else blank_as_null(column(name))
        for name in names
    ]
    orphans = table.frame.filter(unowned, pl.any_horizontal(cell.is_not_null() for cell in filled))
    for file in table.collect(orphans.select(FILE).head(1))[FILE]:
        raise InputError(
            f"{file}: a forecast has an empty '{owners[0]}'. Fill it in or remove the row."
        )
    if set(owners) & {name for _, name in time_places(layout)} or owners == roles.get("fold"):
        return column(owners[0]).is_null()  # By then the column is typed.
    return unowned


def _split_codes(table: Table, name: str) -> pl.Expr:
    text = column(name).cast(pl.String)
    found = table.collect(table.frame.select(text.unique().drop_nulls().alias("text")))
    labels = dict(
        found.select("text", label=blank_as_null(pl.col("text")).str.to_lowercase()).rows()
    )
    for spelled, label in sorted(labels.items()):
        if label is not None and label not in _SPLITS:
            raise table.bad_cell(
                name, spelled, "but a split is validation or test. If it counts windows, pass"
                f" --column fold={name}; otherwise rename the column."
            )  # fmt: skip
    codes = [_SPLITS.get(label, 0) for label in labels.values()]
    return text.replace_strict(
        pl.Series(list(labels), dtype=pl.String), codes, default=0, return_dtype=pl.Int8
    )


def _where_columns(layout: Layout, where: str, typed: dict[str, pl.Expr]) -> dict[str, pl.Expr]:
    """What --where should see in place of the stored columns: numbers and names as such."""
    table = layout.table
    columns = {} if "model" in table.schema else {"model": pl.col(PATH_MODEL).cast(pl.String)}
    for name, dtype in table.schema.items():
        if name in typed or not is_text(dtype):
            continue
        text = column(name).cast(pl.String)
        columns[name] = text
        compared = (
            rf"""\b{re.escape(name)}"?\s*(?:[<>=!]+|(?:not\s+)?(?:in\s*\(|between))\s*[-.\d]"""
        )
        if re.search(compared, where, re.IGNORECASE):
            columns[name] = text.str.strip_chars().cast(pl.Float64, strict=False)
    return columns


def _filtered(frame: pl.LazyFrame, where: str, columns: dict[str, pl.Expr]) -> pl.LazyFrame:
    stored = {name: f"stored:{name}" for name in columns if name in frame.collect_schema()}
    frame = frame.with_columns(column(name).alias(copy) for name, copy in stored.items())
    kept = frame.with_columns(**columns).sql(f"SELECT * FROM self WHERE ({where})")
    return kept.with_columns(column(copy).alias(name) for name, copy in stored.items())


def _check_where(source: Source, where: str) -> None:
    try:
        source.canonical(source.raw.head(100)).collect()
    except pl.exceptions.PolarsError as error:
        cause = str(error).strip().splitlines()[0].partition("; valid columns")[0].rstrip(".")
        raise InputError(
            f'--where "{where}" cannot be applied to {source.name}: {cause}. It takes SQL on the'
            " file's own columns, with text in single quotes: location = '06' AND horizon >= 0."
        ) from error
