"""A report as one HTML file that needs nothing else."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from rich.text import Text

from fmx.errors import InputError
from fmx.output import vega
from fmx.output.files import format_of, replacing
from fmx.output.summaries.report import answers
from fmx.output.text import printable
from fmx.result import Result
from fmx.version import __version__

if TYPE_CHECKING:
    from fmx.output.charts.figure import Figure

FORMATS = {".html": "html", ".htm": "html"}
_DIGITS = 10


def check_page(path: str | os.PathLike[str] | None) -> None:
    if path is not None:
        format_of(path, FORMATS)
    vega.require_extra("A report")


def save_page(report: Result, path: str | os.PathLike[str]) -> None:
    """Write what `fmx.report` returned to an .html file."""
    check_page(path)
    page = render_page(report, Path(path).name)
    with replacing(path, report.paths) as temporary:
        temporary.write_bytes(page.encode())


def render_page(report: Result, file_name: str = "report.html") -> str:
    if report.command != "report":
        raise InputError(f"A page is made from the result of fmx.report, not of {report.command}.")
    check_page(None)
    vega.start_bundling()
    import jinja2

    from fmx.output.page_sections import sections

    parts = sections(report)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fmx.output"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"spans": _spans, "printable": printable}
    return environment.get_template("page.html").render(
        report=report,
        answers=answers(report),
        sections=parts,
        drawings=_Drawings().of([f for part in parts for f in part.figures if f.views]),
        source=Path(report.facts["command"][2]).name,
        command=[shlex.quote(word) for word in (*report.facts["command"], "-o", file_name)],
        version=__version__,
        bundle=vega.bundle(),
    )


def _spans(text: Text) -> Iterator[tuple[str, str]]:
    """The text in runs, each with its style's words, which the page uses as class names."""
    done = 0
    for span in text.spans:
        yield text.plain[done : span.start], ""
        yield text.plain[span.start : span.end], str(span.style)
        done = span.end
    yield text.plain[done:], ""


class _Drawings:
    """Figures as JSON. Views share charts, tables and names, so each is written only once."""

    def __init__(self) -> None:
        self.charts: dict[int, dict[str, Any]] = {}
        self.tables: dict[int, dict[str, Any]] = {}
        self.texts: dict[str | None, int] = {}

    def of(self, figures: list["Figure"]) -> dict[str, Any]:
        from fmx.output.charts.figure import specification

        views = [view for figure in figures for view in figure.views.values()]
        for view in views:
            for chart in view.charts:
                if id(chart) not in self.charts:
                    self.charts[id(chart)] = specification(chart)
            for rows in view.data.values():
                if id(rows) not in self.tables:
                    self.tables[id(rows)] = {c.name: self._column(c) for c in rows}
        place = {key: n for held in (self.charts, self.tables) for n, key in enumerate(held)}
        return {
            "figures": {
                figure.key: [
                    {
                        "choice": choice,
                        "title": view.title,
                        "charts": [place[id(chart)] for chart in view.charts],
                        "data": {name: place[id(rows)] for name, rows in view.data.items()},
                    }
                    for choice, view in figure.views.items()
                ]
                for figure in figures
            },
            "charts": list(self.charts.values()),
            "tables": list(self.tables.values()),
            "texts": list(self.texts),
        }

    def _column(self, values: pl.Series) -> Any:
        if values.dtype == pl.String:
            return {"text": [self.texts.setdefault(v, len(self.texts)) for v in values.to_list()]}
        if values.dtype.is_float():
            return [v and float(f"{v:.{_DIGITS}g}") for v in values.to_list()]
        return values.to_list()
