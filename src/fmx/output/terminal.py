"""The pieces that summaries are made of, and how a summary is printed."""

import os
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any, TextIO

import polars as pl
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from fmx.output.sheet import Field, Sheet
from fmx.output.text import cell, printable
from fmx.result import Result
from fmx.wording import count

Column = str | tuple[str, Callable[[Any], str]]
"""A heading, or a heading and how to write the values."""
Part = str | tuple[object, str]
"""Text, or text and its style."""
_NAMED_ROWS = 60


def console(file: TextIO) -> Console:
    terminal = Console(file=file, markup=False, highlight=False, emoji=False)
    if "COLUMNS" not in os.environ:
        terminal.width = min(terminal.width, 100) if terminal.is_terminal else 80
    return terminal


def line(*parts: Part) -> Text:
    """A paragraph. Nothing in it is read as markup or as a control code."""
    return Text.assemble(
        *((printable(p[0]), p[1]) if isinstance(p, tuple) else printable(p) for p in parts)
    )


def strong(text: object) -> Part:
    return text, "bold"


def name(text: object) -> Part:
    return text, "cyan"


def bullets(items: Iterable[Text], mark: str = "-", style: str = "") -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for item in items:
        grid.add_row(mark, item, style=style)
    return grid


def table(
    frame: pl.DataFrame, columns: Mapping[str, Column], most: int = 12, height: int | None = None
) -> Sheet:
    """The first rows, in those named columns that the frame has, and how many more there are.

    `height` is that of the whole table, where the frame is only its head.
    """
    shown = {
        key: (c, cell) if isinstance(c, str) else c
        for key, c in columns.items()
        if key in frame.columns
    }
    fields = [
        Field(
            printable(heading),
            [printable(write(value)) for value in frame[key].head(most)],
            frame.schema[key] == pl.String,
        )
        for key, (heading, write) in shown.items()
    ]
    more = (height or frame.height) - most
    return Sheet(fields, f"... and {count(more, 'more row')} (--format csv)" * (more > 0))


def _named_table(rows: pl.LazyFrame, chosen: Mapping[str, Column] | None) -> list[RenderableType]:
    """The chosen columns, or else all that have a value."""
    height = rows.select(pl.len()).collect().item()
    if not height:
        return [line("The table has no rows.")]
    filled = rows.select(pl.all().count()).collect().row(0, named=True)
    empty = [key for key, values in filled.items() if not values]
    columns = chosen or {key: key for key in filled if key not in empty}
    body: list[RenderableType] = [
        table(rows.head(_NAMED_ROWS).collect(), columns, _NAMED_ROWS, height)
    ]
    if chosen:
        body.append(line(("--format csv gives every column.", "dim")))
    elif empty:
        body.append(line((f"Null in every row: {', '.join(empty)}.", "dim")))
    return body


def render_summary(result: Result, file: TextIO, table_name: str | None = None) -> str:
    """What was read, the command's own summary or else the named table, and the notes.

    The text has the width and the colours that suit `file`.
    """
    body: list[RenderableType]
    summaries = import_module(f"fmx.output.summaries.{result.command}")
    if table_name:
        # A table too wide for a terminal names the columns to show.
        chosen = getattr(summaries, "TABLE_COLUMNS", {}).get(table_name)
        body = _named_table(result.scan(table_name), chosen)
    else:
        body = list(summaries.summary(result))
    terminal = console(file)
    with terminal.capture() as capture:
        for phrase in result.assumed:
            terminal.print(line((phrase, "dim")))
        for part in body:
            terminal.print()
            terminal.print(part)
        if result.notes:
            terminal.print()
            terminal.print(bullets(map(line, result.notes), "Note:", "yellow"))
    return "".join(row.rstrip() + "\n" for row in capture.get().splitlines())


def print_notes(result: Result, file: TextIO) -> None:
    for note in result.notes:
        file.write(f"Note: {printable(note)}\n")
