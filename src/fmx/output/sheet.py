"""A table that fits the terminal without ever breaking a number."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len, chop_cells
from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

_GAP, _INDENT = 2, "  "
_NARROWEST_TEXT = 24
_KEY_SHARE = 0.6


@dataclass
class Field:
    heading: str
    cells: list[str]
    is_text: bool = False

    @property
    def width(self) -> int:
        return max(map(cell_len, [self.heading, *self.cells]))

    @property
    def least(self) -> int:
        """Only text can wrap."""
        return min(self.width, _NARROWEST_TEXT) if self.is_text else self.width


@dataclass
class Sheet:
    """Long text wraps. Columns that still do not fit go on below, beside the rows' keys again."""

    fields: list[Field]
    caption: str = ""

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(_least(self.fields), _span([field.width for field in self.fields]))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for index, fields in enumerate(self._parts(options.max_width)):
            if index:
                yield Text()
            yield _grid(fields, options.max_width)
        if self.caption:
            yield Text(self.caption, "dim")

    def _parts(self, width: int) -> Iterator[list[Field]]:
        if _least(self.fields) <= width:
            yield self.fields
            return
        keys, rest = self._keys(int(_KEY_SHARE * width))
        part: list[Field] = []
        for field in rest:
            if part and _least([*keys, *part, field]) > width:
                yield keys + part
                part = []
            part.append(field)
        yield keys + part

    def _keys(self, room: int) -> tuple[list[Field], list[Field]]:
        """The first columns that tell the rows apart, or else row numbers; and the others."""
        rows = len(self.fields[0].cells)
        for count in range(1, len(self.fields)):
            keys = self.fields[:count]
            if _least(keys) <= room and len(set(zip(*(key.cells for key in keys)))) == rows:
                return keys, self.fields[count:]
        return [Field("row", [str(row + 1) for row in range(rows)])], self.fields


def _span(widths: list[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _least(fields: list[Field]) -> int:
    return _span([field.least for field in fields])


def _grid(fields: list[Field], width: int) -> Table:
    widths = [field.width for field in fields]
    longest = min(max(widths, default=0), width)
    while _span(widths) > width and longest >= _NARROWEST_TEXT:
        widths = [max(field.least, min(own, longest)) for field, own in zip(fields, widths)]
        longest -= 1
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for field in fields:
        grid.add_column(
            Text(field.heading), justify="left" if field.is_text else "right", overflow="fold"
        )
    for row in zip(*(field.cells for field in fields)):
        grid.add_row(*(Text(_wrapped(text, room)) for text, room in zip(row, widths)))
    return grid


def _wrapped(text: str, width: int) -> str:
    """Breaks after a separator where it can, and indents the later lines."""
    if cell_len(text) <= width:
        return text
    lines = [""]
    for word in re.split(r"(?<=[ _,/|-])", text):
        for piece in chop_cells(word, width - len(_INDENT)):
            if cell_len(lines[-1] + piece) > width:
                lines.append(_INDENT)
            lines[-1] += piece
    return "\n".join(lines)
