"""Which columns of text are meant to hold numbers."""

import polars as pl

from fmx.readers.numbers import numeric_columns
from fmx.readers.table import Table

ROWS = 1200
KINDS = {
    "plain": (["1.5"] * ROWS, True),
    "mostly": (["2,5", "3 %", "oops"] * (ROWS // 3), True),
    "half": (["1", "one"] * (ROWS // 2), False),
    "dates": (["2024-01-31"] * ROWS, False),
    "sparse": (["NA", None, " ", "4"] * (ROWS // 4), True),
    "late": ([None] * (ROWS - 1) + ["7"], True),
    "late words": (["NA"] * (ROWS - 1) + ["seven"], False),
    "words after the first cells": (["1"] * 200 + ["one"] * (ROWS - 200), True),
    "empty": ([""] * ROWS, False),
}


def test_each_of_many_columns_is_judged_by_its_own_first_cells():
    columns = {f"{name} {copy}": kind for copy in range(30) for name, kind in KINDS.items()}
    columns |= {"value": KINDS["plain"], "variable": KINDS["half"], "*": ([1] * ROWS, True)}
    table = Table("a table", pl.LazyFrame({name: cells for name, (cells, _) in columns.items()}))
    expected = [name for name, (_, is_numeric) in columns.items() if is_numeric]
    assert numeric_columns(table, list(columns)) == expected


def test_an_empty_column_may_count_as_one_of_numbers():
    cells = {
        "blank": ["NA", ""],
        "untyped": [None, None],
        "words": ["a", None],
        "flags": [True, None],
    }
    table = Table("a table", pl.LazyFrame(cells))
    assert numeric_columns(table, list(cells)) == []
    assert numeric_columns(table, list(cells), or_empty=True) == ["blank", "untyped"]
