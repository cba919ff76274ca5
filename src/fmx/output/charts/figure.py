"""A figure: its charts and data for each choice of its choosers, and the look all share."""

import re
from dataclasses import dataclass, field
from typing import Any

import altair as alt
import polars as pl

from fmx.output.text import printable
from fmx.result import Result

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
BLUE, VERMILION, ORANGE = "#0072B2", "#D55E00", "#E69F00"
GREY, INK, BAND = "#8C8C8C", "#1B1B1B", "#DCEBF5"
HEIGHT, ROW, MOST_NAMED = 320, 16, 45
NAMES: dict[str, Any] = {"ticks": False, "domain": False, "labelPadding": 6}
NAMES["labelExpr"] = "truncate(datum.label, 22, 'center')"
NAMES["labelLimit"] = 0
_LONGEST_NAME = 40
_WIDEST_LINEAR = 8
_BUILT_IN = re.compile(
    r"__\w+__|constructor|hasOwnProperty|isPrototypeOf|"
    r"propertyIsEnumerable|to(Locale)?String|valueOf"
)
_CONFIG = {
    "font": "system-ui, Segoe UI, Roboto, Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "title": {"anchor": "start", "fontSize": 16, "subtitleFontSize": 12, "subtitleColor": "#555"},
    "axis": {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": 500, "titlePadding": 8}
    | {"gridColor": "#EEE", "domainColor": "#BBB", "tickColor": "#BBB", "labelSeparation": 8},
    "legend": {"orient": "top", "labelFontSize": 12, "titleFontWeight": 500, "titleFontSize": 12}
    | {"offset": 8, "columnPadding": 10, "symbolOpacity": 1, "gradientLength": 150},
}


@dataclass
class View:
    charts: list[Any]
    data: dict[str, pl.DataFrame]
    """By the names that the charts use."""
    title: str = ""


@dataclass
class Figure:
    """Without views, the caption says why."""

    key: str
    title: str
    caption: str
    views: dict[tuple[str, ...], View] = field(default_factory=dict)
    """By the option of each chooser."""
    choosers: tuple[str, ...] = ()
    opening: int = 0
    """The view to show first."""
    widest: int | None = None
    """In pixels, for a chart that should not stretch."""
    half: bool = False
    """Whether it needs only half the width of a page."""

    def options(self, chooser: int) -> list[str]:
        return list(dict.fromkeys(choice[chooser] for choice in self.views))


def specification(chart: Any) -> dict[str, Any]:
    """Tests validate every chart against the schema, which would take longer than making it."""
    return chart.to_dict(validate=False) | {"config": _CONFIG}


def source(name: str) -> Any:
    return alt.Chart(alt.NamedData(name))


def named(rows: pl.DataFrame) -> pl.DataFrame:
    """Names made printable, and a `label` that is short enough to stand beside a mark."""
    full = {name: category(name) for name in rows["model"].drop_nulls().unique()}
    labels = {name: short(text) for name, text in full.items()}
    return rows.with_columns(pl.col("model").replace(full), label=pl.col("model").replace(labels))


def category(name: str) -> str:
    """Vega fails on a name that JavaScript objects have, so that one gains an invisible space."""
    return printable(name) + "\u200b" * bool(_BUILT_IN.fullmatch(name))


def short(name: str, most: int = _LONGEST_NAME) -> str:
    """Both ends are kept, since names often differ only in their last part."""
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def needs_log(*columns: pl.Series) -> bool:
    """Whether a few far values would crowd all the others into a corner."""
    values = pl.concat([column.alias("") for column in columns]).drop_nulls().to_list()
    return bool(values) and 0 < _WIDEST_LINEAR * min(values) < max(values)


def measure_axis(title: str, log: bool) -> dict[str, Any]:
    """Arguments for an x or y channel that need not start at zero."""
    kind: dict[str, Any] = {"type": "log"} if log else {"zero": False}
    scale = alt.Scale(nice=False, padding=16, **kind)
    axis = alt.Axis(tickCount=6, labelOverlap="greedy")
    return {"title": title + ", log axis" * log, "scale": scale, "axis": axis}


def time_axis(dtype: pl.DataType) -> Any:
    """For `instants`. The browser's own time zone must not move a date."""
    if dtype.is_integer():
        axis = alt.Axis(format="d", tickMinStep=1, tickCount=6, grid=False)
        return alt.X("time:Q", title="Time", axis=axis, scale=alt.Scale(zero=False, nice=False))
    zone = getattr(dtype, "time_zone", None)
    formats = {"hours": "%H:%M", "minutes": "%H:%M", "date": "%b %d", "week": "%b %d"}
    formats |= {"month": "%b %d" if dtype == pl.Datetime else "%b %Y", "quarter": "%b %Y"}
    axis = alt.Axis(format=formats, tickCount=6, grid=False, labelOverlap=True)
    title = "Date" if dtype == pl.Date else "Time" + f" ({zone})" * bool(zone)
    return alt.X("time:T", title=title, axis=axis, scale=alt.Scale(type="utc"))


def instants(column: str, dtype: pl.DataType) -> pl.Expr:
    """Integers as they are, and dates as the milliseconds at which a UTC clock reads the same."""
    if dtype.is_integer():
        return pl.col(column)
    wall = pl.col(column) if dtype == pl.Date else pl.col(column).dt.replace_time_zone(None)
    return wall.dt.epoch("ms")


def tips(**titles: str) -> list[Any]:
    """Tooltips: the model's name, and numbers by column."""
    numbers = [
        alt.Tooltip(f"{key}:Q", title=title, format=",.4~r") for key, title in titles.items()
    ]
    return [alt.Tooltip("model:N", title="Model"), *numbers]


def kinds(column: str, styles: dict[str, tuple[str, str]]) -> dict[str, Any]:
    """A colour and a shape for each value, so that colour is never the only sign."""
    colours, shapes = map(list, zip(*styles.values()))
    legend = alt.Legend(title=None)
    return {
        "color": alt.Color(
            f"{column}:N", legend=legend, scale=alt.Scale(domain=list(styles), range=colours)
        ),
        "shape": alt.Shape(
            f"{column}:N", legend=legend, scale=alt.Scale(domain=list(styles), range=shapes)
        ),
    }


def labels(base: Any) -> list[Any]:
    """Names beside the rows that `beside` chose, leaning toward the middle, on a white halo."""
    text = {
        "align": alt.expr("datum.across > 0.5 ? 'right' : 'left'"),
        "dx": alt.expr("datum.across > 0.5 ? -9 : 9"),
        "dy": alt.expr("datum.below ? 10 : -9"),
        "limit": alt.expr("max(datum.across, 1 - datum.across) * (width - 32) + 6"),
        "fontSize": 12,
        "fontWeight": 600,
    }
    base = base.encode(text="label:N")
    halo = base.mark_text(stroke="white", strokeWidth=3, strokeJoin="round", aria=False, **text)
    return [halo, base.mark_text(color=INK, **text)]


def beside(rows: pl.DataFrame, chosen: pl.Expr, x: str, y: str, log: bool) -> pl.DataFrame:
    """The few rows to label. The lowest goes under its mark, so that near neighbours stay apart."""
    place = pl.col(x).log() if log else pl.col(x)
    across = (place - place.min()) / (place.max() - place.min())
    return (
        rows.with_columns(across=across.fill_nan(0.5))
        .filter(chosen)
        .with_columns(below=(pl.col(y).rank("ordinal") == 1) & (pl.len() > 1))
        .select(x, y, "label", "across", "below")
    )


def names_axis() -> Any:
    """Models down the side, in the order of their rows."""
    axis = alt.Axis(grid=True, **NAMES)
    return alt.Y("model:N", title=None, sort=None, axis=axis)


def own_units(result: Result) -> str:
    return f"{result.settings['transform'] or 'data'} units"


def scaled_units(result: Result) -> str:
    return "series' scales" if result.facts["scaled"] else own_units(result)


def over_series(rows: pl.LazyFrame, keys: list[str], *values: str) -> pl.DataFrame:
    """Columns of a table as they are, or under --per-series their medians over the series."""
    if "series" not in rows.collect_schema():
        return rows.select(*keys, *values).collect()
    labels = rows.select(keys).unique(maintain_order=True).collect().with_row_index("label")
    # A median needs all its rows in memory at once, so they come in parts and without their text.
    parts = labels.partition_by(keys[0]) if keys[1:] and labels.height else [labels]

    def medians(part: pl.DataFrame) -> pl.DataFrame:
        own = rows.join(part.lazy(), on=keys, nulls_equal=True).select("label", *values)
        found = own.group_by("label").median().collect()
        return part.join(found, on="label", maintain_order="left").drop("label")

    return pl.concat(map(medians, parts))
