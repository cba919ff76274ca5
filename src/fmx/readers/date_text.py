"""Dates written as text. Each distinct text is parsed once."""

from collections.abc import Callable

import polars as pl

from fmx.errors import InputError

Refusal = Callable[[str, str], InputError]
"""Words the error for a text and its problem."""

_PARTS = (
    r"(?i)^(?<day>.*?)(?:(?:T|,?\s+)"
    r"(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?\s*(?<half>[AP]M)?"
    r"\s*(?<zone>Z|UTC|GMT|(?<sign>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)
# Dates are matched once their punctuation has become spaces: pattern, what to add, format.
_SPELLINGS = [
    (r"^\d{4} \d\d? \d\d?$", "", "%Y %m %d"),
    (r"^\d{4} \d\d?$", " 1", "%Y %m %d"),
    (r"^\d\d? \d{4}$", " 1", "%m %Y %d"),
    (r"^\d{4} W\d\d$", " 1", "%G W%V %u"),
    (r"^\d{4} [A-Za-z]+$", " 1", "%Y %B %d"),
    (r"^[A-Za-z]+ \d{4}$", " 1", "%B %Y %d"),
    (r"^\d\d? [A-Za-z]+ \d{4}$", "", "%d %B %Y"),
    (r"^\d\d? [A-Za-z]+ \d\d$", "", "%d %B %y"),
    (r"^[A-Za-z]+ \d\d? \d{4}$", "", "%B %d %Y"),
]
_ORDERS = {"day-first": "%d %m", "month-first": "%m %d"}
PARSED = pl.Schema(
    {
        "text": pl.String(),
        "wall": pl.Datetime("us"),
        "offset": pl.Duration("us"),
        "timed": pl.Boolean(),
    }
)
_DAYS_IN_90_YEARS = 32_872


def parse_dates(
    texts: pl.Series, date_format: str | None, guesses: list[str], refusal: Refusal
) -> pl.DataFrame:
    """Each `text` with its `wall` clock reading, its `offset` if any, and whether it is `timed`."""
    parts = texts.to_frame("text").with_columns(
        pl.col("text").str.strip_chars().str.extract_groups(_PARTS).struct.unnest()
    )
    offset = pl.duration(hours=_number("hours"), minutes=_number("minutes"), time_unit="us")
    signed = pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
    parts = parts.with_columns(
        spaced=_spaced(pl.col("day")),
        time_of_day=_time_of_day(),
        offset=pl.when(pl.col("zone").is_not_null()).then(signed),
    )
    parts = parts.with_columns(wall=pl.coalesce(_read(*spelling) for spelling in _SPELLINGS))
    if date_format:
        parts = parts.with_columns(wall=pl.coalesce(_pinned(parts, date_format), "wall"))
    elif parts["wall"].has_nulls():
        parts = parts.with_columns(wall=pl.coalesce("wall", _by_order(parts, guesses, refusal)))
    for text in parts.filter(pl.col("wall").is_null())["text"].head(1):
        if date_format:
            raise refusal(text, f"which does not fit --date-format {date_format}. Correct either.")
        raise refusal(text, "which is not a date. Correct it, or pass --date-format.")
    _check_century(parts, refusal)
    return parts.select("text", "wall", "offset", timed=pl.col("hour").is_not_null())


def compact_date(text: pl.Expr) -> pl.Expr:
    """`20240131` and `202401` with spaces between their parts; null for anything else."""
    pattern = r"^\s*((?:1[89]|2[01])\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?(?:\.0)?\s*$"
    return pl.when(text.str.contains(pattern)).then(text.str.replace(pattern, "$1 $2 $3"))


def _spaced(day: pl.Expr) -> pl.Expr:
    day = pl.coalesce(compact_date(day), day)
    day = day.str.replace(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", "$1")  # A weekly period.
    day = day.str.replace(r"(?i)^(Q\d)[- ](\d{4})$", "$2 $1")
    day = day.str.replace(r"^(\d{4})M(\d\d?)$", "$1 $2").str.replace(r"^(\d{4})W", "$1 W")
    for quarter in range(1, 5):
        day = day.str.replace(rf"(?i)^(\d{{4}})[- ]?Q{quarter}$", f"$1 {3 * quarter - 2}")
    day = day.str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s", "")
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


def _read(pattern: str, tail: str, spelling: str) -> pl.Expr:
    spaced = pl.when(pl.col("spaced").str.contains(pattern)).then(pl.col("spaced") + tail)
    date = spaced.str.to_date(spelling, strict=False)
    return date.cast(pl.Datetime("us")) + pl.col("time_of_day")


def _pinned(parts: pl.DataFrame, date_format: str) -> pl.Series:
    """`--date-format` may describe the whole text or only its date. A week is its Monday."""
    tail, weekday = (" 1", " %u") if "%V" in date_format and "%u" not in date_format else ("", "")

    def parse(name: str) -> pl.Expr:
        text = pl.col(name).str.strip_chars() + tail
        time = text.str.to_datetime(date_format + weekday, time_unit="us", strict=False)
        return pl.when(time.dt.year() >= 100).then(time.dt.replace_time_zone(None))

    whole = pl.when(pl.col("zone").is_null()).then(parse("text"))
    try:
        return parts.select(pl.coalesce(whole, parse("day") + pl.col("time_of_day"))).to_series()
    except pl.exceptions.PolarsError as error:
        raise InputError(f"--date-format '{date_format}' is not a format like %d/%m/%Y.") from error


def _by_order(parts: pl.DataFrame, guesses: list[str], refusal: Refusal) -> pl.Expr:
    """Read dates such as 01/02/2024 in the one order that fits them all."""
    long, short = r"^\d\d? \d\d? \d{4}$", r"^\d\d? \d\d? \d\d$"
    readings = {
        name: pl.coalesce(_read(long, "", f"{order} %Y"), _read(short, "", f"{order} %y"))
        for name, order in _ORDERS.items()
    }
    year_first = _read(r"^\d\d \d\d? \d\d?$", "", "%y %m %d")
    read = parts.filter(pl.col("wall").is_null()).select("text", **readings, year=year_first)
    order = min(_ORDERS, key=lambda name: read[name].null_count())
    if not any(read[name].has_nulls() for name in _ORDERS):
        for text in read.filter(pl.col("day-first") != pl.col("month-first"))["text"].head(1):
            raise refusal(
                text,
                "which could be day-first or month-first."
                " Say which with --date-format, such as %d/%m/%Y or %m/%d/%Y.",
            )
    # Read in the wrong order, consecutive days would lie years apart.
    if not read["year"].has_nulls() and _span(read["year"]) <= _span(read[order]):
        raise refusal(
            read["text"][0],
            "whose year could be first or last."
            " Say which with --date-format, such as %y-%m-%d or %d-%m-%y.",
        )
    guesses.append(f"dates are {order} (--date-format)")
    return readings[order]


def _span(times: pl.Series) -> int:
    """In days."""
    days = times.dt.epoch("d").drop_nulls().sort()
    return days[-1] - days[0] if len(days) else 0


def _check_century(parts: pl.DataFrame, refusal: Refusal) -> None:
    """Two-digit years run from 1970 to 2069, so an older history would land in the future."""
    short = parts.filter(~pl.col("day").str.contains(r"\d{4}")).sort("wall")
    if _span(short["wall"]) > _DAYS_IN_90_YEARS:
        raise refusal(short["text"][-1], "whose century is unclear. Write years with four digits.")
