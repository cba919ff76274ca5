"""Numbers and identifiers, however a file spells them."""

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.table import Table

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"]
_SPACES = r"[\s\u{202f}'\u{2019}]"
_GROUPED_BY_COMMA = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_GROUPED_BY_DOT = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"
_GROUPED_BY_SPACE = rf"^[-+]?[1-9]\d{{0,2}}({_SPACES}\d{{3}})+([.,]\d*)?$"


def is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def blank_as_null(text: pl.Expr) -> pl.Expr:
    text = text.cast(pl.String).str.strip_chars()
    return pl.when(~text.str.to_lowercase().is_in(MISSING)).then(text)


def is_numeric(table: Table, name: str) -> bool:
    """Whether a column is meant to hold numbers, even if a few cells do not."""
    if not is_text(table.schema[name]):
        return table.schema[name].is_numeric()
    first = table.frame.select(blank_as_null(column(name))).drop_nulls().head(200)
    looks = (
        table.collect(first).to_series().str.contains(r"^[-+\u{2212}]?[\d.,\s]+([eE][-+]?\d+)?$")
    )
    return 2 * looks.sum() > len(looks)


def identifier(table: Table, name: str) -> pl.Expr:
    """A name as text. `06` stays `06`, and an integer that pandas made a float loses its `.0`."""
    dtype = table.schema[name]
    if dtype.is_nested():
        raise InputError(f"{table.name}: column '{name}' holds lists, not names. Flatten it.")
    text = column(name).cast(pl.String)
    if dtype.is_float():
        return column(name).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return text


def numbers(table: Table, names: list[str]) -> dict[str, pl.Expr]:
    """Each column as Float64. Text is checked first, and one decimal mark holds for all of it."""
    for name in names:
        dtype = table.schema[name]
        if not (dtype.is_numeric() or is_text(dtype) or dtype == pl.Null):
            raise InputError(f"{table.name}: column '{name}' holds {dtype}, not numbers.")
    texts = {name: column(name).cast(pl.String) for name in names if is_text(table.schema[name])}
    odd = _first(table, {name: _unreadable(text, text) for name, text in texts.items()})
    parsed = {name: column(name) for name in names} | texts
    if odd:
        tidy = {name: _tidy(text) for name, text in texts.items()}
        decimal_comma = _has_decimal_comma(table, {name: tidy[name] for name in odd})
        checked = list(texts) if decimal_comma else list(odd)
        parsed |= {name: _with_decimal_point(tidy[name], decimal_comma) for name in checked}
        bad = {name: _unreadable(tidy[name], parsed[name]) for name in checked}
        for name, value in _first(table, bad).items():
            among = " among numbers with a decimal comma" if decimal_comma else ""
            raise table.bad_cell(name, value, f"which is not a number{among}. Correct or empty it.")
    return {name: value.cast(pl.Float64, strict=False) for name, value in parsed.items()}


def whole_numbers(table: Table, name: str, number: pl.Expr) -> pl.Expr:
    """A column as Int64, given its reading as Float64."""
    if table.schema[name].is_integer():
        return column(name).cast(pl.Int64)
    number = number.fill_nan(None)
    broken = (number != number.round()) | (number.abs() > 2.0**53)
    for value in _first(table, {name: broken}).values():
        raise table.bad_cell(name, value, "which is not a whole number. Count in whole steps.")
    return number.cast(pl.Int64)


def _unreadable(original: pl.Expr, text: pl.Expr) -> pl.Expr:
    return original.is_not_null() & text.cast(pl.Float64, strict=False).is_null()


def _first(table: Table, conditions: dict[str, pl.Expr]) -> dict[str, object]:
    """For each column in which the condition ever holds, its first value there."""
    if not conditions:
        return {}
    firsts = [column(name).filter(holds).first() for name, holds in conditions.items()]
    row = table.collect(table.frame.select(firsts)).row(0, named=True)
    return {name: value for name, value in row.items() if value is not None}


def _tidy(text: pl.Expr) -> pl.Expr:
    text = blank_as_null(text).str.replace("\u2212", "-", literal=True)
    spaced = text.str.contains(_GROUPED_BY_SPACE)
    return pl.when(spaced).then(text.str.replace_all(_SPACES, "")).otherwise(text)


def _has_decimal_comma(table: Table, texts: dict[str, pl.Expr]) -> bool:
    commas = {name: text.str.contains(",", literal=True) for name, text in texts.items()}
    example = _first(table, commas)
    if not example:
        return False
    decimal = r"^[-+]?[\d.]*,\d+([eE][-+]?\d+)?$"
    surely = {
        name: text.str.contains(decimal) & ~text.str.contains(_GROUPED_BY_COMMA)
        for name, text in texts.items()
    }
    if _first(table, surely):
        return True
    if _first(table, {name: text.str.contains(r"\.|,.*,") for name, text in texts.items()}):
        return False
    if table.separator == ";":
        return True
    name, value = next(iter(example.items()))
    raise table.bad_cell(
        name,
        value,
        "where the comma could mark decimals or thousands. Save it without thousands separators.",
    )


def _with_decimal_point(text: pl.Expr, decimal_comma: bool) -> pl.Expr:
    mark, pattern = (".", _GROUPED_BY_DOT) if decimal_comma else (",", _GROUPED_BY_COMMA)
    ungrouped = (
        pl.when(text.str.contains(pattern))
        .then(text.str.replace_all(mark, "", literal=True))
        .when(~text.str.contains(mark, literal=True))
        .then(text)
    )
    return ungrouped.str.replace(",", ".", literal=True) if decimal_comma else ungrouped
