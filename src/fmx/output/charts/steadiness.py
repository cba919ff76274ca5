"""Revisions: successive forecasts before and after smoothing, and volatility against accuracy."""

from functools import cache
from typing import Any

import altair as alt
import polars as pl

from fmx.output.charts.figure import (
    BLUE,
    GREY,
    HEIGHT,
    MOST_NAMED,
    ROW,
    VERMILION,
    Figure,
    View,
    beside,
    instants,
    kinds,
    labels,
    measure_axis,
    named,
    names_axis,
    needs_log,
    over_series,
    short,
    source,
    time_axis,
    tips,
)
from fmx.output.charts.trajectories import IN_ORDER, truth_line, value_axis
from fmx.output.text import cell
from fmx.result import Result

_SEV = "Harmful revision (sEV), share of the truth"
_SCRPS = "Error (sCRPS), share of the truth"
_SFPC = "Mean revision (sFPC), in percent"
_FIGURES = ("sev", "scrps", "sfpc")
_STAGES = {"Raw": (GREY, "square"), "Smoothed": (BLUE, "circle")}
_ROLES = {"To ship": (VERMILION, "diamond"), "Tied": (BLUE, "circle"), "Not tied": (GREY, "square")}


def successive(result: Result, table: pl.DataFrame) -> Figure:
    """`result` is that of `ensemble`, and `table` a report's `smoothing`."""
    figure = Figure("successive", "Successive forecasts of the same dates", "", choosers=("Show",))
    if table.is_empty():
        figure.caption = "No window is forecast in full by every tied model."
        return figure
    settings, time = result.settings, table.schema["time"]
    how = settings["method"] + (f" at alpha {settings['alpha']:g}" if settings["alpha"] else "")
    figure.caption = (
        "Each coloured line was issued at one origin, and the black line is the truth. The closer"
        " the lines, the smaller the revisions. On the smoothed side, the raw lines are grey."
        " The chooser has up to three series, and two models in each."
    )
    stages = [("Raw", "before", "after"), (f"Smoothed by {how}", "after", "before")]
    for number, rows in enumerate(table.partition_by("series", "model"), 1):
        series, model, role = short(rows["series"][0]), short(rows["model"][0]), rows["role"][0]
        issued = rows["origin"].drop_nulls()
        rows = rows.with_columns(instants("time", time))
        lines = rows.drop_nulls("origin").select(
            "time", "before", "after", age=pl.col("origin").rank("dense", descending=True) - 1
        )
        truths = rows.filter(pl.col("origin").is_null()).select("time", value="truth")
        span = f"{cell(issued.min())} to {cell(issued.max())}"
        title = f"{series}, by {model} ({role}), from origins {span}."
        charts = [_stage(time, bool(truths["value"].count()), *stage) for stage in stages]
        view = View(charts, {"lines": lines, "truths": truths}, title)
        figure.views[f"{number}. {series}, {model}",] = view
    return figure


@cache
def _stage(time: pl.DataType, has_truths: bool, title: str, shown: str, other: str) -> Any:
    """The other stage is drawn too, if only unseen, so that both sides have the same axes."""
    x = time_axis(time)
    lines = source("lines").encode(x=x, detail="age:Q")
    legend = alt.Legend(
        title="Origins before the last", format="d", tickMinStep=1, gradientThickness=8
    )
    scale = alt.Scale(scheme=IN_ORDER)
    return alt.layer(
        lines.mark_line(color="#BBB", strokeWidth=1, opacity=int(other == "before")).encode(
            y=value_axis(other)
        ),
        lines.mark_line(strokeWidth=1.7).encode(
            y=value_axis(shown), color=alt.Color("age:Q", scale=scale, legend=legend)
        ),
        *[truth_line(x)] * has_truths,
        height=280,
        title=alt.Title(title, fontSize=13),
    )


def volatility(result: Result, tied: pl.DataFrame | None = None) -> Figure:
    """`tied` is the table of `select`, whose members and pick are then marked."""
    rows = over_series(result.scan("models"), ["model"], *_FIGURES)
    note = " Medians over series." * result.settings["per_series"]
    if not rows["sev"].count():
        return _without_truths(rows.select("model", value="sfpc", stage=pl.lit("Raw")), note)
    rows = rows.drop_nulls(["sev", "scrps"])
    styles, kind = {"Model": (BLUE, "circle")}, pl.lit("Model")
    chosen = pl.col("sev").rank("ordinal").eq(1) | pl.col("scrps").rank("ordinal").eq(1)
    who = "The steadiest and the most accurate are named."
    if tied is not None and not result.settings["per_series"]:
        roles = {
            model: "To ship" if pick else "Tied"
            for model, pick in tied.select("model", "pick").rows()
        }
        styles, kind = _ROLES, pl.col("model").replace_strict(roles, default="Not tied")
        chosen = pl.col("sev").rank("ordinal").eq(1) | (pl.col("kind") == "To ship")
        who = "The steadiest and the one to ship are named."
    rows = named(rows.with_columns(kind=kind)).sort("kind", maintain_order=True)
    caption = f"Each mark is a model, and lower left is better. {who}{note}"
    view = _plane(rows, styles, chosen)
    return Figure("volatility", "Volatility against accuracy", caption, {(): view})


def smoothing_effect(result: Result) -> Figure:
    effect = over_series(result.scan("effect"), ["model"], "^.*_(before|after)$")
    note = " Medians over series." * result.settings["per_series"]
    stages = {"Raw": "before", "Smoothed": "after"}
    rows = pl.concat(
        effect.select(
            "model",
            kind=pl.lit(kind),
            **{key: f"{key}_{stage}" for key in _FIGURES},
        )
        for kind, stage in stages.items()
    )
    if not rows["sev"].count():
        return _without_truths(rows.select("model", value="sfpc", stage="kind"), note)
    rows = named(rows.drop_nulls(["sev", "scrps"]))
    ends = pl.col("sev").rank("ordinal").over("kind")
    chosen = (pl.col("kind") == "Smoothed") & ((ends == 1) | (ends == ends.max()))
    caption = (
        "Each pair of marks is a model before and after smoothing. Down is steadier, and left is"
        f" more accurate. The steadiest and the least steady are named.{note}"
    )
    return Figure("effect", "What smoothing changes", caption, {(): _plane(rows, _STAGES, chosen)})


def _plane(rows: pl.DataFrame, styles: dict[str, tuple[str, str]], chosen: pl.Expr) -> View:
    log_x = needs_log(rows["scrps"])
    x = alt.X("scrps:Q", **measure_axis(_SCRPS, log_x))
    y = alt.Y("sev:Q", **measure_axis(_SEV, needs_log(rows["sev"])))
    models = source("models").encode(x=x, y=y)
    points = models.mark_point(filled=True, opacity=0.9).encode(
        **kinds("kind", styles),
        size=alt.condition("datum.kind == 'To ship'", alt.value(200), alt.value(50)),
        tooltip=tips(scrps="sCRPS", sev="sEV"),
    )
    links = [models.mark_line(color=GREY, strokeWidth=1).encode(detail="model:N")]
    chart = alt.layer(
        *links * ("Raw" in styles),
        points,
        *labels(source("labels").encode(x=x, y=y)),
        height=HEIGHT,
    )
    data = {"models": rows.select("model", "scrps", "sev", "kind")}
    return View([chart], data | {"labels": beside(rows, chosen, "scrps", "sev", log_x)})


def _without_truths(rows: pl.DataFrame, note: str) -> Figure:
    figure = Figure(
        "volatility", "How much each model revises", "The measured cells hold no revision."
    )
    rows = rows.drop_nulls("value")
    names = rows["model"].unique(maintain_order=True)
    if rows.is_empty():
        return figure
    figure.caption = f"Without truths other than 0, harm and accuracy are unknown.{note}"
    if len(names) > MOST_NAMED:
        figure.caption += f" The first {MOST_NAMED} of {len(names):,} models are drawn."
    rows = named(rows.filter(pl.col("model").is_in(list(names.head(MOST_NAMED)))))
    chart = (
        source("models")
        .mark_point(filled=True, opacity=1, size=55)
        .encode(
            x=alt.X("value:Q", title=_SFPC),
            y=names_axis(),
            tooltip=tips(value="sFPC"),
            **kinds(
                "stage", {key: _STAGES[key] for key in rows["stage"].unique(maintain_order=True)}
            ),
        )
        .properties(height=ROW * max(3, min(len(names), MOST_NAMED)))
    )
    figure.views[()] = View([chart], {"models": rows})
    return figure
