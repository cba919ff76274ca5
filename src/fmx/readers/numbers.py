"""Numbers, however a file spells them."""

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.table import Table, looked_up

_ROWS_TRIED, _CELLS_TRIED, _COLUMNS_AT_ONCE = 1000, 200, 256
_NO_VALUE = ["", "NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "Null", "None", r"\N"]
MISSING = sorted({case(word) for word in _NO_VALUE for case in (str, str.lower, str.upper)})
_LIKE_A_DATE = r"^(\d{4}-\d\d|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?\b|\d{4}[/.]\d\d?[/.]\d\d?\b)"
_LIKE_A_NUMBER = r"(?i)^\W*(\d[\d.,\s'\u{2019}]*(e[-+]?\d+)?|inf)\W*$"
_SPACES = r"[\s\u{202f}'\u{2019}]"
_GROUPED_BY_COMMA = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_GROUPED_BY_DOT = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"
_GROUPED_BY_SPACE = rf"^[-+]?[1-9]\d{{0,2}}({_SPACES}\d{{3}})+([.,]\d*)?$"
_AMBIGUOUS = "where the {} could mark decimals or thousands. Save it without thousands separators."


def is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def blank_as_null(text: pl.Expr) -> pl.Expr:
    text = text.cast(pl.String).str.strip_chars()
    return pl.when(~text.is_in(MISSING)).then(text)


def first_cells(table: Table, name: str) -> pl.Series:
    """A column's first filled cells as text: enough to tell what it is meant to hold."""
    if table.schema[name].is_nested():
        return pl.Series([], dtype=pl.String)
    cells = table.frame.select(column(name).cast(pl.String))
    for rows in (cells.head(_ROWS_TRIED), cells):
        filled = rows.select(blank_as_null(column(name))).drop_nulls().head(_CELLS_TRIED)
        if len(found := table.collect(filled).to_series()):
            break
    return found


def is_numeric(table: Table, name: str) -> bool:
    return bool(numeric_columns(table, [name]))


def numeric_columns(table: Table, names: list[str], or_empty: bool = False) -> list[str]:
    """Those that are meant to hold numbers, even if some cells do not or have a unit."""
    texts = [name for name in names if is_text(table.schema[name])]
    shares: dict[str, float] = {}
    for start in range(0, len(texts), _COLUMNS_AT_ONCE):
        shares |= _number_shares(table, texts[start : start + _COLUMNS_AT_ONCE])

    def is_wanted(name: str) -> bool:
        if name in shares:
            return shares[name] > 0.5
        dtype = table.schema[name]
        return dtype.is_numeric() or (or_empty and dtype in (pl.String, pl.Null))

    return list(filter(is_wanted, names))


def _number_shares(table: Table, names: list[str]) -> dict[str, float]:
    """Of each column's first cells, if it has any. A query for each would be planned over all."""
    texts = (column(name).cast(pl.String).alias(str(n)) for n, name in enumerate(names))
    head = table.collect(table.frame.select(texts).head(_ROWS_TRIED))
    cells = head.unpivot().with_columns(blank_as_null(pl.col("value"))).drop_nulls()
    cells = cells.group_by("variable").head(_CELLS_TRIED)
    for n in set(head.columns) - set(cells["variable"].unique()):  # Filled further down, if at all.
        late = first_cells(table, names[int(n)]).cast(pl.String)
        cells = cells.vstack(late.to_frame("value").select(variable=pl.lit(n), value="value"))
    cell = pl.col("value").str
    looks = cell.contains(_LIKE_A_NUMBER) & ~cell.contains(_LIKE_A_DATE)
    shares = cells.select("variable", looks).group_by("variable").mean()
    return {names[int(n)]: share for n, share in shares.rows()}


def looks_dated(table: Table, name: str) -> bool:
    cells = first_cells(table, name)
    return 2 * cells.str.contains(_LIKE_A_DATE).sum() > len(cells)


def numbers(table: Table, names: list[str]) -> dict[str, pl.Expr]:
    """Each column as Float64. Text is checked first, and one decimal mark holds for all of it."""
    for name in names:
        dtype = table.schema[name]
        if not (dtype.is_numeric() or is_text(dtype) or dtype == pl.Null):
            raise InputError(f"{table.name}: column '{name}' holds {dtype}, not numbers.")
    texts = {name: column(name).cast(pl.String) for name in names if is_text(table.schema[name])}
    odd = _first(table, {name: _unreadable(text, text) for name, text in texts.items()})
    parsed = {name: column(name) for name in names} | texts
    if not odd and table.separator == ";":
        _check_dots(table, texts)
    if odd:
        tidy = {name: _tidy(text) for name, text in texts.items()}
        decimal_comma = _has_decimal_comma(table, {name: tidy[name] for name in odd})
        if not decimal_comma and table.separator == ";":
            _check_dots(table, tidy)
        checked = list(texts) if decimal_comma else list(odd)
        parsed |= {name: _with_decimal_point(tidy[name], decimal_comma) for name in checked}
        bad = {name: _unreadable(tidy[name], parsed[name]) for name in checked}
        for name, value in _first(table, bad).items():
            among = " among numbers with a decimal comma" if decimal_comma else ""
            raise table.bad_cell(name, value, f"which is not a number{among}. Correct or empty it.")
    return {name: value.cast(pl.Float64, strict=False) for name, value in parsed.items()}


def whole_numbers(table: Table, name: str, hint: str = "Count in whole steps.") -> pl.Expr:
    """A column as Int64. Only its distinct texts are checked, since keys have few."""
    dtype = table.schema[name]
    if dtype.is_integer() or dtype == pl.Null:
        return column(name).cast(pl.Int64)
    if not (dtype.is_numeric() or is_text(dtype)):
        raise InputError(f"{table.name}: column '{name}' holds {dtype}, not whole numbers.")
    texts = table.distinct(name)
    text = blank_as_null(pl.col("text")).str.replace("\u2212", "-", literal=True)
    # Three zeros after the mark may be thousands, as in 2,000.
    text = text.str.replace(r"[.,](0|00|00000*)$", "")
    whole = text.cast(pl.Int64, strict=False)
    if table.separator != ";":
        whole = whole.fill_null(text.str.strip_suffix(".000").cast(pl.Int64, strict=False))
    found = texts.to_frame().with_columns(whole=whole, filled=text.is_not_null())
    for value in found.filter("filled", pl.col("whole").is_null())["text"].head(1):
        raise table.bad_cell(name, value, f"which is not a whole number. {hint}")
    if dtype.is_numeric():
        return column(name).cast(pl.Int64, strict=False)
    return looked_up(table, name, texts, found["whole"])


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
    raise table.bad_cell(name, value, _AMBIGUOUS.format("comma"))


def _check_dots(table: Table, texts: dict[str, pl.Expr]) -> None:
    """Semicolons come with decimal commas, so there `987; 1.234` may be in thousands."""
    dotted = {name: text.str.contains(".", literal=True) for name, text in texts.items()}
    grouped = {name: text.str.contains(_GROUPED_BY_DOT) for name, text in texts.items()}
    if _first(table, {name: dotted[name] & ~grouped[name] for name in texts}):
        return
    for name, value in _first(table, dotted).items():
        if _first(table, {name: ~dotted[name]}):
            raise table.bad_cell(name, value, _AMBIGUOUS.format("point"))


def _with_decimal_point(text: pl.Expr, decimal_comma: bool) -> pl.Expr:
    mark, pattern = (".", _GROUPED_BY_DOT) if decimal_comma else (",", _GROUPED_BY_COMMA)
    ungrouped = (
        pl.when(text.str.contains(pattern))
        .then(text.str.replace_all(mark, "", literal=True))
        .when(~text.str.contains(mark, literal=True))
        .then(text)
    )
    return ungrouped.str.replace(",", ".", literal=True) if decimal_comma else ungrouped
