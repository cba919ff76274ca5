"""Read every time column of an archive and its truths onto one clock."""

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.clock import Clock
from fmx.readers.numbers import blank_as_null, is_text, whole_numbers
from fmx.readers.table import Table

Place = tuple[Table, str]

_PARTS = (
    r"(?i)^(?<day>.*?)"
    r"(?:(?:T|,?\s+)(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?\s*(?<half>[AP]M)?"
    r"\s*(?<zone>Z|UTC|(?<sign>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)
# Dates are matched once their punctuation has become spaces: pattern, what to add, format.
_SPELLINGS = [
    (r"^\d{4} \d\d? \d\d?$", "", "%Y %m %d"),
    (r"^\d{4} \d\d?$", " 1", "%Y %m %d"),
    (r"^\d\d? \d{4}$", " 1", "%m %Y %d"),
    (r"^\d{4} [A-Za-z]+$", " 1", "%Y %B %d"),
    (r"^[A-Za-z]+ \d{4}$", " 1", "%B %Y %d"),
    (r"^\d\d? [A-Za-z]+ \d{4}$", "", "%d %B %Y"),
    (r"^\d\d? [A-Za-z]+ \d\d$", "", "%d %B %y"),
    (r"^[A-Za-z]+ \d\d? \d{4}$", "", "%B %d %Y"),
]
_ORDERS = {"day-first": "%d %m", "month-first": "%m %d"}


def read_clock(
    places: list[Place], date_format: str | None, guesses: list[str]
) -> tuple[Clock, dict[Place, pl.Expr]]:
    """Choose the clock, and give each column as an expression of the clock's type."""
    spelled = {place: _spellings(*place, date_format) for place in places}
    texts = {place: found for place, found in spelled.items() if found is not None}
    counted = {
        place: found
        for place, found in texts.items()
        if date_format is None and _are_counts(found, texts)
    }
    dated = {place: found for place, found in texts.items() if place not in counted}
    stored = [place for place in places if _dtype(place).is_temporal()]
    integers = [place for place in places if place not in dated and place not in stored]
    if not dated and not stored:
        return Clock(pl.Int64()), {place: _as_integer(*place) for place in places}
    for table, name in integers:
        if table.collect(table.frame.select(blank_as_null(column(name)).count())).item():
            other, dates = next(iter([*dated, *stored]))
            raise InputError(
                f"{table.name}: column '{name}' holds numbers, but '{dates}' in {other.name} holds"
                " dates. Use dates everywhere or integers everywhere."
            )

    parsed = _parse(dated, date_format, guesses)
    clock = _choose_clock(parsed, [_dtype(place) for place in stored], dated)
    instants = parsed.select(_from_text(clock)).to_series()
    columns: dict[Place, pl.Expr] = {place: pl.lit(None, clock.dtype) for place in integers}
    for place in dated:
        text = column(place[1]).cast(pl.String)
        columns[place] = text.replace_strict(parsed["text"], instants, default=None)
    for table, name in stored:
        columns[table, name] = _from_stored(column(name), table.schema[name], clock)
        if clock.zone and not getattr(table.schema[name], "time_zone", None):
            guesses.append(f"'{name}' in {table.name} has no time zone: read as {clock.zone}")
    return clock, columns


def _dtype(place: Place) -> pl.DataType:
    return place[0].schema[place[1]]


def _spellings(table: Table, name: str, date_format: str | None) -> pl.Series | None:
    """A column's distinct texts; for numbers, only if they may be dates such as 20240131."""
    dtype = table.schema[name]
    if dtype in (pl.Date, pl.Datetime, pl.Null):
        return None
    if not (is_text(dtype) or dtype.is_numeric()):
        raise InputError(f"{table.name}: column '{name}' holds {dtype}, not dates or integers.")
    if dtype.is_numeric() and date_format is None:
        least = table.collect(table.frame.select(column(name).min())).item()
        if least is None or not (1800_01 <= least <= 2200_12 or 1800_01_01 <= least <= 2200_12_31):
            return None
    found = table.collect(table.frame.select(column(name).unique().cast(pl.String).alias("text")))
    return found.filter(blank_as_null(pl.col("text")).is_not_null())["text"].sort()


def _compact_date(text: pl.Expr) -> pl.Expr:
    """`20240131` and `202401` with spaces between their parts; null for anything else."""
    pattern = r"^\s*((?:1[89]|2[01])\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?(?:\.0)?\s*$"
    return pl.when(text.str.contains(pattern)).then(text.str.replace(pattern, "$1 $2 $3"))


def _are_counts(found: pl.Series, texts: dict[Place, pl.Series]) -> bool:
    numeric = found.str.contains(r"^\s*[-+]?\d+([.,]0+)?\s*$")
    if 2 * numeric.sum() <= len(found):
        return found.is_empty()
    compact = pl.concat(texts.values()).to_frame().select(_compact_date(pl.col("text")))
    return compact.to_series().has_nulls()


def _as_integer(table: Table, name: str) -> pl.Expr:
    number = column(name)
    if is_text(table.schema[name]):
        text = blank_as_null(number).str.replace(r",0+$", "")
        number = text.cast(pl.Float64, strict=False)
        odd = table.frame.select(column(name).filter(text.is_not_null() & number.is_null()).first())
        if (value := table.collect(odd).item()) is not None:
            raise table.bad_cell(name, value, "among whole numbers. Correct or remove that row.")
    return whole_numbers(table, name, number.cast(pl.Float64))


def _parse(
    dated: dict[Place, pl.Series], date_format: str | None, guesses: list[str]
) -> pl.DataFrame:
    """Each distinct text with its wall-clock reading and, if it states one, its offset."""
    texts = pl.concat([pl.Series("text", [], pl.String), *dated.values()]).unique().sort()
    parts = texts.to_frame().with_columns(
        pl.col("text").str.strip_chars().str.extract_groups(_PARTS).struct.unnest()
    )
    day = _spaced(pl.col("day"))
    known = [
        pl.when(day.str.contains(pattern)).then((day + tail).str.to_date(spelling, strict=False))
        for pattern, tail, spelling in _SPELLINGS
    ]
    wall = pl.coalesce(known).cast(pl.Datetime("us")) + _time_of_day()
    offset = pl.duration(hours=_number("hours"), minutes=_number("minutes"), time_unit="us")
    signed = pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
    parts = parts.with_columns(wall=wall, offset=pl.when(pl.col("zone").is_not_null()).then(signed))

    if date_format:
        parts = parts.with_columns(wall=pl.coalesce(*_pinned(texts, date_format), "wall"))
    elif parts["wall"].has_nulls():
        parts = parts.with_columns(wall=pl.coalesce("wall", _by_order(parts, day, dated, guesses)))
    for text in parts.filter(pl.col("wall").is_null())["text"].head(1):
        raise _refusal(dated, text, "which is not a date. Correct it, or pass --date-format.")
    return parts.select("text", "wall", "offset", timed=pl.col("hour").is_not_null())


def _spaced(day: pl.Expr) -> pl.Expr:
    day = pl.coalesce(_compact_date(day), day)
    day = day.str.replace(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", "$1")  # A weekly period.
    for quarter in range(1, 5):
        day = day.str.replace(rf"(?i)^(\d{{4}})[- ]?Q{quarter}$", f"$1 {3 * quarter - 2}")
    return day.str.replace_all(r"[-/.,\s]+", " ").str.strip_chars()


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)


def _time_of_day() -> pl.Expr:
    half, hour = pl.col("half").str.to_uppercase(), _number("hour")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "PM"))
    seconds = pl.col("second").cast(pl.Float64, strict=False).fill_null(0)
    span = pl.duration(
        hours=hour,
        minutes=_number("minute"),
        microseconds=(seconds * 1e6).round().cast(pl.Int64),
        time_unit="us",
    )
    return pl.when((_number("hour") <= 24) & (_number("minute") < 60) & (seconds < 61)).then(span)


def _pinned(texts: pl.Series, date_format: str) -> list[pl.Expr]:
    """`--date-format` may describe the whole text or only its date."""

    def parse(text: pl.Expr) -> pl.Expr:
        return text.str.strip_chars().str.to_datetime(date_format, time_unit="us", strict=False)

    try:
        texts.to_frame().select(parse(pl.col("text")))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"--date-format '{date_format}' is not a format like %d/%m/%Y.") from error
    whole = pl.when(pl.col("zone").is_null()).then(parse(pl.col("text")).dt.replace_time_zone(None))
    return [whole, parse(pl.col("day")).dt.replace_time_zone(None) + _time_of_day()]


def _by_order(
    parts: pl.DataFrame, day: pl.Expr, dated: dict[Place, pl.Series], guesses: list[str]
) -> pl.Expr:
    """Read dates such as 01/02/2024 in the one order that fits them all."""

    def read(order: str) -> pl.Expr:
        long, short = (day.str.to_date(f"{order} {year}", strict=False) for year in ("%Y", "%y"))
        date = (
            pl.when(day.str.contains(r"^\d\d? \d\d? \d{4}$"))
            .then(long)
            .when(day.str.contains(r"^\d\d? \d\d? \d\d$"))
            .then(short)
        )
        return date.cast(pl.Datetime("us")) + _time_of_day()

    readings = {name: read(order) for name, order in _ORDERS.items()}
    open_ = parts.filter(pl.col("wall").is_null()).select("text", **readings)
    failures = {name: open_[name].null_count() for name in _ORDERS}
    differing = open_.filter(pl.col("day-first") != pl.col("month-first"))
    if not any(failures.values()) and differing.height:
        raise _refusal(
            dated,
            differing["text"][0],
            "which could be day-first or month-first."
            " Say which with --date-format, such as %d/%m/%Y or %m/%d/%Y.",
        )
    order = min(failures, key=failures.__getitem__)
    guesses.append(f"dates are {order} (--date-format)")
    return readings[order]


def _refusal(dated: dict[Place, pl.Series], text: str, problem: str) -> InputError:
    table, name = next(place for place, found in dated.items() if text in found)
    return table.bad_cell(name, text, problem)


def _choose_clock(
    parsed: pl.DataFrame, stored: list[pl.DataType], dated: dict[Place, pl.Series]
) -> Clock:
    zone = next((zone for dtype in stored if (zone := getattr(dtype, "time_zone", None))), None)
    offsets = parsed["offset"].drop_nulls()
    # Offsets on one time of day, such as local midnights, add nothing to the dates.
    if zone is None and len(offsets) and parsed["wall"].dt.time().n_unique() > 1:
        zone = "UTC"
        if parsed["offset"].has_nulls() and offsets.cast(pl.Int64).ne(0).any():
            bare = parsed.filter(pl.col("offset").is_null())["text"][0]
            raise _refusal(dated, bare, "with no offset, while other times have one. Add it.")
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
