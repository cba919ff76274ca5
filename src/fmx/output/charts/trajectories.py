"""The members' forecasts from one origin, against the truth and recent history."""

from functools import cache
from typing import Any

import altair as alt
import polars as pl

from fmx.output.charts.figure import (
    BLUE,
    GREY,
    INK,
    VERMILION,
    Figure,
    View,
    instants,
    named,
    short,
    source,
    time_axis,
    tips,
)
from fmx.output.text import cell
from fmx.result import Result
from fmx.wording import count

IN_ORDER = alt.SchemeParams("viridis", extent=[0, 0.85])
_DIRECTIONS = {"rises": "Ends higher", "falls": "Ends lower", "flat": "Flat"}
_HEIGHT = 360


def trajectories(result: Result) -> Figure:
    table = result.table("trajectories")
    who = "tied model" if result.facts["selected"] else "model"
    figure = Figure("fan", f"What the {who}s forecast", "", choosers=("Origin", "Colour by"))
    if table.is_empty():
        figure.caption = f"No window is forecast in full by every {who}."
        return figure
    time = table.schema["time"]
    places = table.partition_by("series", "origin")
    for rank, rows in enumerate(places, 1):
        place = f"{short(rows['series'][0])}, {cell(rows['origin'][0])}"
        data, title = _data(rows), _describe(rows, who)
        for colour in _COLOURS:
            chart = _chart(time, colour, bool(rows["truth"].count()))
            figure.views[f"{rank}. {place}", colour] = View([chart], data, title)
    figure.caption = (
        f"Each coloured line is one {who}, and the black line is the truth. This origin is among"
        f" those of its series where they are farthest apart in {result.settings['distance'][0]}."
    )
    shown, series = table["series"].n_unique(), result.counts["series"]
    if shown < series:
        figure.caption += f" The series is among the {shown} most disputed of {series:,}."
    # The clearest picture is the one where they are most evenly split on the direction too.
    minorities = [min(_directions(rows)) for rows in places]
    figure.opening = len(_COLOURS) * minorities.index(max(minorities))
    return figure


def _directions(rows: pl.DataFrame) -> list[int]:
    """How many lines end higher, and how many lower."""
    return [rows.filter(direction=way)["model"].n_unique() for way in ("rises", "falls")]


def _describe(rows: pl.DataFrame, who: str) -> str:
    lines = rows.drop_nulls("model").unique("model")
    members, steps = rows["members"][0], rows["steps"][0]
    text = f"{short(rows['series'][0])} from {cell(rows['origin'][0])}: "
    if lines.height < members:
        text += f"{lines.height} of {count(members, who)} are drawn, the farthest pair and an even"
        text += " spread of the rest. Of these, "
    else:
        text += f"of {count(members, who)}, "
    higher, lower = _directions(rows)
    start = "the last known value" if rows["start"][0] is not None else "their first forecast"
    text += f"{higher} end{'s' * (higher == 1)} above {start} and {lower} below."
    drawn = rows["horizon"].drop_nulls().n_unique()
    return text + f" {drawn:,} of {steps:,} steps are drawn." * (drawn < steps)


def _data(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    rows = rows.with_columns(instants("time", rows.schema["time"]))
    truths = rows.filter(pl.col("model").is_null()).select("time", value="truth")
    lines = named(rows.drop_nulls("model")).select(
        "model", "time", "peak", pl.col("direction").replace(_DIRECTIONS), value="forecast"
    )
    window = lines.select(pl.col("time").min(), end=pl.col("time").max())
    last = truths.filter(pl.col("time") < window["time"][0]).tail(1)
    # The lines leave from the last known value, where that is just one step before them.
    if last.height and last["value"][0] is not None and last["value"][0] == rows["start"][0]:
        roots = (
            lines.drop("time", "value")
            .unique(maintain_order=True)
            .join(last, how="cross", maintain_order="left")
        )
        lines, window = (
            pl.concat([roots, lines], how="diagonal"),
            window.with_columns(time=last["time"]),
        )
    return {"lines": lines, "truths": truths, "window": window}


def _by_direction() -> Any:
    scale = alt.Scale(domain=list(_DIRECTIONS.values()), range=[VERMILION, BLUE, GREY])
    return alt.Color("direction:N", scale=scale, legend=alt.Legend(title=None, symbolStrokeWidth=3))


def _by_peak() -> Any:
    legend = alt.Legend(title="Horizon of the peak", format="d", tickMinStep=1, gradientThickness=8)
    return alt.Color("peak:Q", scale=alt.Scale(scheme=IN_ORDER), legend=legend)


def value_axis(column: str) -> Any:
    scale = alt.Scale(zero=False, nice=False, padding=10)
    return alt.Y(
        f"{column}:Q",
        title="Value, in the series' own units",
        scale=scale,
        axis=alt.Axis(tickCount=6),
    )


def truth_line(x: Any) -> Any:
    point = alt.OverlayMarkDef(color=INK, size=16)
    line = source("truths").mark_line(color=INK, strokeWidth=2.2, point=point)
    tip = alt.Tooltip("value:Q", title="Truth", format=",.6~r")
    return line.encode(x=x, y=value_axis("value"), tooltip=[tip])


_COLOURS = {"direction": _by_direction, "time of the peak": _by_peak}


@cache
def _chart(time: pl.DataType, colour: str, has_truths: bool) -> Any:
    x = time_axis(time)
    window = source("window").mark_rect(color="#000", opacity=0.035).encode(x=x, x2="end")
    lines = source("lines").mark_line(strokeWidth=1.7, opacity=0.75, strokeCap="round")
    lines = lines.encode(
        x=x, y=value_axis("value"), color=_COLOURS[colour](), detail="model:N",
        tooltip=tips(peak="Horizon of the peak"),
    )  # fmt: skip
    return alt.layer(window, lines, *[truth_line(x)] * has_truths, height=_HEIGHT)
