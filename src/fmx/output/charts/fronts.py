"""Accuracy against realism, with the band and the pick."""

from functools import cache
from typing import Any

import altair as alt
import polars as pl

from fmx.output.charts.figure import (
    BAND,
    BLUE,
    GREY,
    HEIGHT,
    VERMILION,
    Figure,
    View,
    beside,
    kinds,
    labels,
    measure_axis,
    named,
    needs_log,
    own_units,
    scaled_units,
    short,
    source,
    tips,
)
from fmx.result import Result

_TITLE = "Accuracy against realism"
_STYLES = {
    "Pick": (VERMILION, "diamond"),
    "Pareto front": (BLUE, "circle"),
    "Other": (GREY, "square"),
}


def overall_front(result: Result) -> Figure:
    """Under --per-series, that of the series where the pick gains most."""
    rows = result.scan("models").with_columns(horizon=pl.lit(None, pl.Int64), overall=True)
    if result.settings["per_series"]:
        picks = rows.filter("pick").sort(
            "realism_gain", descending=True, nulls_last=True, maintain_order=True
        )
        rows = rows.filter(series=picks.head(1).collect()["series"][0])
    else:
        rows = rows.with_columns(series=pl.lit(None, pl.String))
    return Figure(
        "front",
        _TITLE,
        _caption(result),
        {(): _view(result, rows.with_columns(models=pl.len()).collect())},
    )


def fronts(result: Result, table: pl.DataFrame) -> Figure:
    """`table` is a report's `fronts`."""
    figure = Figure("front", _TITLE, _caption(result), choosers=("Series", "Horizon"))
    names = table["series"].drop_nulls().unique(maintain_order=True)
    options = {name: short(name) for name in names}
    if len(set(options.values()) - {"all series"}) < len(names):
        options = {name: f"{n}. {label}" for n, (name, label) in enumerate(options.items(), 1)}
    for (series, horizon), rows in table.partition_by("series", "horizon", as_dict=True).items():
        choice = options.get(series, "all series"), "all" if horizon is None else str(horizon)
        figure.views[choice] = _view(result, rows)
    horizons = table["horizon"].drop_nulls().n_unique()
    if 0 < len(names) < result.counts["series"]:
        figure.caption += f" The chooser has {len(names)} of {result.counts['series']:,} series."
    if not horizons:
        figure.caption += " Horizons are pooled, so there is none to choose."
    elif horizons < result.counts["horizons"]:
        figure.caption += f" {horizons} of {result.counts['horizons']:,} horizons can be chosen."
    return figure


def _caption(result: Result) -> str:
    return (
        f"Each mark is a model{' on validation' * result.facts['has_split']}, and lower left is"
        f" better. {result.facts['measure']} is how far its forecasts are from looking like the"
        f" truths. The band is within {100 * result.settings['eps']:g}% of the best MSE."
    )


def _view(result: Result, rows: pl.DataFrame) -> View:
    front, measure = rows.row(0, named=True), result.facts["measure"]
    kind = pl.when("pick").then(pl.lit("Pick")).when("pareto").then(pl.lit("Pareto front"))
    rows = named(rows).with_columns(kind=kind.otherwise(pl.lit("Other")))
    rows = rows.sort("pick", "pareto", maintain_order=True)  # The last are drawn on top.
    own, scales = own_units(result), scaled_units(result)
    x_unit = scales if front["overall"] else own
    y_unit = scales if front["overall"] or result.settings["realism"] != "w1" else own
    logs = needs_log(rows["mse"]), needs_log(rows["realism"])
    chart = _chart(f"MSE, in {x_unit} squared", f"{measure}, in {y_unit}", measure, *logs)
    best = pl.col("mse").min()
    data = {
        "models": rows.select("model", "mse", "realism", "kind", "pareto"),
        "band": rows.select(mse=best, to=best * (1 + result.settings["eps"])),
        "labels": beside(rows, pl.col("pick") | pl.col("accurate"), "mse", "realism", logs[0]),
    }
    where = "All series" if front["series"] is None else short(front["series"])
    when = "all horizons" if front["horizon"] is None else f"horizon {front['horizon']}"
    pick, accurate = (rows.filter(role)["label"][0] for role in ("pick", "accurate"))
    title = f"{where}, {when}: the pick is {pick}"
    title += (
        ", the most accurate." if pick == accurate else f", and the most accurate is {accurate}."
    )
    if rows.height < front["models"]:
        title += f" {rows.height} of {front['models']:,} models are drawn: the front, and then the"
        title += " most accurate."
    return View([chart], data, title)


@cache
def _chart(x_title: str, y_title: str, measure: str, log_x: bool, log_y: bool) -> Any:
    x = alt.X("mse:Q", **measure_axis(x_title, log_x))
    y = alt.Y("realism:Q", **measure_axis(y_title, log_y))
    models = source("models").encode(x=x, y=y)
    points = models.mark_point(filled=True, opacity=0.9).encode(
        **kinds("kind", _STYLES),
        size=alt.condition("datum.kind == 'Pick'", alt.value(200), alt.value(50)),
        tooltip=tips(mse="MSE", realism=measure),
    )
    return alt.layer(
        source("band").mark_rect(color=BAND, stroke=BAND).encode(x=x, x2="to:Q"),
        models.transform_filter("datum.pareto").mark_line(color=BLUE, strokeWidth=1),
        points,
        *labels(source("labels").encode(x=x, y=y)),
        height=HEIGHT,
    )
