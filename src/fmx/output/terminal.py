"""The pieces that summaries are made of, and how a summary is printed."""

import os
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any, TextIO

import polars as pl
from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from fmx.output.text import cell, printable
from fmx.result import Result

Column = str | tuple[str, Callable[[Any], str]]
"""A heading, or a heading and how to write the values."""
Part = str | tuple[object, str]
"""Text, or text and its style."""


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


def table(frame: pl.DataFrame, columns: Mapping[str, Column], most: int = 12) -> Table:
    """The first rows, in those named columns that the frame has, and how many more there are."""
    shown = {
        key: (c, cell) if isinstance(c, str) else c
        for key, c in columns.items()
        if key in frame.columns
    }
    more = (
        f"... and {frame.height - most:,} more rows (--format csv)" if frame.height > most else None
    )
    grid = Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        caption=more,
        caption_justify="left",
        caption_style="dim",
    )
    for key, (heading, _) in shown.items():
        is_text = frame.schema[key] == pl.String
        grid.add_column(line(heading), justify="left" if is_text else "right", overflow="fold")
    for row in frame.head(most).iter_rows(named=True):
        grid.add_row(*(line(write(row[key])) for key, (_, write) in shown.items()))
    return grid


def render_summary(result: Result, file: TextIO, table_name: str | None = None) -> str:
    """What was read, the command's own summary or else the named table, and the notes.

    The text has the width and the colours that suit `file`.
    """
    body: list[RenderableType]
    summaries = import_module(f"fmx.output.summaries.{result.command}")
    if table_name:
        frame = result.table(table_name)
        # A table too wide for a terminal names the columns to show.
        chosen = getattr(summaries, "TABLE_COLUMNS", {}).get(table_name)
        body = [table(frame, chosen or {column: column for column in frame.columns}, most=60)]
        body += [line(("--format csv gives every column.", "dim"))] * bool(chosen)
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
