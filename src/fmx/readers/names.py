"""The names of series, models and samples, which stay text."""

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.table import Table

SERIES_JOINER = "\x1f"
_DOUBTFUL = rf"^$|(^|{SERIES_JOINER}) | ($|{SERIES_JOINER})|[^{SERIES_JOINER}-~]"


def identifier(table: Table, name: str) -> pl.Expr:
    """A name as text. `06` stays `06`, and an integer that pandas made a float loses its `.0`."""
    dtype = table.schema[name]
    if dtype.is_nested():
        raise InputError(f"{table.name}: column '{name}' holds lists, not names. Flatten it.")
    if dtype.is_float():
        return column(name).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column(name).cast(pl.String)


def joined_name(parts: list[pl.Expr], joiner: str) -> pl.Expr:
    """One name from one or several columns; null only where all of them are."""
    if len(parts) == 1:
        return parts[0]
    joined = pl.concat_str([part.fill_null("") for part in parts], separator=joiner)
    return pl.when(pl.any_horizontal(part.is_not_null() for part in parts)).then(joined)


def tidy_name(name: pl.Expr) -> pl.Expr:
    """Without spaces around its parts, and with one spelling of each accent. Null if blank."""
    doubtful = name.str.contains(_DOUBTFUL)
    # The other names are null here, which makes the slow steps quick.
    odd = pl.when(doubtful).then(name).str.strip_chars().str.normalize("NFC")
    odd = odd.str.replace_all(rf"\s*{SERIES_JOINER}\s*", SERIES_JOINER)
    return pl.when(doubtful).then(odd.replace("", None)).otherwise(name)


def tidy_names(names: list[str]) -> list[str | None]:
    frame = pl.DataFrame({"name": names}, {"name": pl.String})
    return frame.select(tidy_name(pl.col("name"))).to_series().to_list()
