"""Read every time column of an archive and its truths onto one clock."""

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.clock import Clock
from fmx.readers.date_text import PARSED, Refusal, compact_date, parse_dates
from fmx.readers.numbers import blank_as_null, first_cells, is_text, whole_numbers
from fmx.readers.table import Table, looked_up

Place = tuple[Table, str]
"""A table and one of its columns."""


def read_clock(
    places: list[Place], date_format: str | None, guesses: list[str]
) -> tuple[Clock, dict[Place, pl.Expr]]:
    """Choose the clock, and give each column as an expression of the clock's type."""
    stored = [place for place in places if _dtype(place) in (pl.Date, pl.Datetime)]
    spelled = {place: _spellings(*place, date_format) for place in places if place not in stored}
    texts = pl.concat([pl.Series("text", [], pl.String), *spelled.values()]).unique().sort()

    def refusal(text: str, problem: str) -> InputError:
        table, name = next(place for place, found in spelled.items() if text in found)
        return table.bad_cell(name, text, problem)

    compact = not texts.to_frame().select(compact_date(pl.col("text"))).to_series().has_nulls()
    dated = [
        place
        for place, found in spelled.items()
        if len(found) and (date_format or compact or not _are_numbers(found))
    ]
    integers = [place for place in spelled if place not in dated]
    filled = [place for place in integers if len(first_cells(*place))]
    if filled and not stored and not date_format:
        # Beside plain counts, numbers that look like 202401 are counts too.
        dated = [place for place in dated if not _are_numbers(spelled[place])]
    if not dated and not stored:
        _check_not_weeks(texts, refusal)
        hint = "Count time in integers or give dates; --date-format says how they are written."
        return Clock(pl.Int64()), {place: whole_numbers(*place, hint) for place in places}
    for table, name in filled:
        other, dates = [*dated, *stored][0]
        raise InputError(
            f"{table.name}: column '{name}' holds numbers, but '{dates}' in {other.name} holds"
            " dates. Use dates everywhere or integers everywhere."
        )

    if not len(texts) and not date_format:  # Even on no text, parsing takes a while to set up.
        parsed = pl.DataFrame(schema=PARSED)
    else:
        parsed = parse_dates(texts, date_format, guesses, refusal)
    clock = _choose_clock(parsed, [_dtype(place) for place in stored], refusal)
    instants = parsed.select(_from_text(clock)).to_series()
    for text in parsed["text"].filter(instants.is_null()).head(1):
        raise refusal(text, f"which the clocks skip in {clock.zone}. Give the times their offsets.")
    columns: dict[Place, pl.Expr] = {place: pl.lit(None, clock.dtype) for place in integers}
    for place in dated:
        columns[place] = looked_up(*place, parsed["text"], instants)
    for table, name in stored:
        columns[table, name] = _from_stored(column(name), table.schema[name], clock)
        if clock.zone and not getattr(table.schema[name], "time_zone", None):
            guesses.append(f"'{name}' in {table.name} has no time zone: read as {clock.zone}")
    return clock, columns


def _dtype(place: Place) -> pl.DataType:
    return place[0].schema[place[1]]


def _spellings(table: Table, name: str, date_format: str | None) -> pl.Series:
    """A column's distinct texts; for numbers, only if they may be dates such as 20240131."""
    dtype, nothing = table.schema[name], pl.Series("text", [], pl.String)
    if not (is_text(dtype) or dtype.is_numeric() or dtype == pl.Null):
        raise InputError(f"{table.name}: column '{name}' holds {dtype}, not dates or integers.")
    if dtype.is_numeric() and date_format is None:
        first = first_cells(table, name)
        if not first.str.contains(r"^(1[89]|2[01])(\d{4}|\d{6})(\.0)?$").all():
            return nothing
    found = table.distinct(name).to_frame()
    return found.filter(blank_as_null(pl.col("text")).is_not_null())["text"]


def _are_numbers(texts: pl.Series) -> bool:
    return 2 * texts.str.contains(r"^\s*[-+]?\d+([.,]\d+)?\s*$").sum() > len(texts)


def _check_not_weeks(texts: pl.Series, refusal: Refusal) -> None:
    """From 202452 to 202501 is one week, not 49 steps."""
    if len(texts) and texts.str.contains(r"^\s*(19|20)\d\d(0[1-9]|[1-4]\d|5[0-3])\s*$").all():
        weeks = texts.str.strip_chars().cast(pl.Int64).sort()
        if weeks[0] // 100 < weeks[-1] // 100 and (weeks.diff() == 1).any():
            raise refusal(
                texts[-1],
                "which looks like a year and a week. For ISO weeks pass --date-format %G%V;"
                " otherwise give dates.",
            )


def _choose_clock(parsed: pl.DataFrame, stored: list[pl.DataType], refusal: Refusal) -> Clock:
    zone = next((zone for dtype in stored if (zone := getattr(dtype, "time_zone", None))), None)
    offsets = parsed["offset"].drop_nulls()
    # Offsets on one time of day, such as local midnights, add nothing to the dates.
    if zone is None and len(offsets) and parsed["wall"].dt.time().n_unique() > 1:
        zone = "UTC"
        if parsed["offset"].has_nulls() and offsets.cast(pl.Int64).ne(0).any():
            bare = parsed.filter(pl.col("offset").is_null())["text"][0]
            raise refusal(bare, "with no offset, while other times have one. Add it.")
    timed = (parsed["wall"] != parsed["wall"].dt.truncate("1d")).any() or parsed["timed"].any()
    if zone is None and not timed and all(dtype == pl.Date for dtype in stored):
        return Clock(pl.Date())
    return Clock(pl.Datetime("us", zone))


def _from_text(clock: Clock) -> pl.Expr:
    local = _from_stored(pl.col("wall"), pl.Datetime("us"), clock)
    if clock.zone is None:
        return local
    universal = (pl.col("wall") - pl.col("offset")).dt.replace_time_zone("UTC")
    return pl.coalesce(universal.dt.convert_time_zone(clock.zone), local)


def _from_stored(time: pl.Expr, dtype: pl.DataType, clock: Clock) -> pl.Expr:
    if clock.zone is None:
        return time.cast(clock.dtype)
    if getattr(dtype, "time_zone", None):
        return time.dt.cast_time_unit("us").dt.convert_time_zone(clock.zone)
    naive = time.cast(pl.Datetime("us"))
    return naive.dt.replace_time_zone(clock.zone, ambiguous="earliest", non_existent="null")
