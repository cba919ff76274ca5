"""A command's main chart as a picture file."""

import os
import textwrap
from importlib import import_module

from fmx.errors import InputError
from fmx.output.files import format_of, replacing
from fmx.output.vega import require_extra
from fmx.result import Result
from fmx.wording import listing

FORMATS = {".png": "png", ".svg": "svg"}
_MAIN_CHARTS = {
    "rashomon": ("losses", "losses"),
    "multiplicity": ("trajectories", "trajectories"),
    "frontier": ("fronts", "overall_front"),
    "volatility": ("steadiness", "volatility"),
    "ensemble": ("steadiness", "smoothing_effect"),
}
_WIDTH, _CAPTION_WIDTH = 680, 115


def check_plot(path: str | os.PathLike[str]) -> str:
    kind = format_of(path, FORMATS)
    require_extra("--plot")
    return kind


def save_plot(result: Result, path: str | os.PathLike[str], scale: float = 2) -> None:
    """Write the main chart of an analysis to a .png or .svg file. `scale` enlarges a PNG."""
    kind = check_plot(path)
    if result.command not in _MAIN_CHARTS:
        raise InputError(f"{result.command} has no chart. These do: {listing(_MAIN_CHARTS)}.")
    import vl_convert

    from fmx.output.charts.figure import specification

    module, function = _MAIN_CHARTS[result.command]
    figure = getattr(import_module(f"fmx.output.charts.{module}"), function)(result)
    if not figure.views:
        raise InputError(f"There is nothing to plot. {figure.caption} Leave out --plot.")
    view = list(figure.views.values())[figure.opening]
    words = [view.title, figure.caption]
    lines = [row for text in words for row in textwrap.wrap(text, _CAPTION_WIDTH)]
    spec = specification(view.charts[0]) | {
        "width": _WIDTH,
        "padding": 16,
        "title": {"text": figure.title, "subtitle": lines, "frame": "bounds", "offset": 14},
        "datasets": {name: rows.to_dicts() for name, rows in view.data.items()},
    }
    if kind == "png":
        picture = vl_convert.vegalite_to_png(spec, scale=scale, allowed_base_urls=[])
    else:
        picture = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode()
    with replacing(path, result.paths) as temporary:
        temporary.write_bytes(picture)
