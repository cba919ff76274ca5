"""The models' losses, with the tolerance band."""

from typing import Any

import altair as alt
import polars as pl

from fmx.output.charts.figure import (
    BAND,
    BLUE,
    GREY,
    HEIGHT,
    MOST_NAMED,
    ORANGE,
    ROW,
    Figure,
    View,
    kinds,
    measure_axis,
    named,
    names_axis,
    needs_log,
    own_units,
    source,
    tips,
)
from fmx.output.summaries.rashomon import tolerance
from fmx.result import Result

_SCALED = ("mase", "rmsse")


def losses(result: Result) -> Figure:
    if result.settings["per_series"]:
        return _by_series(result)
    settings, has_split = result.settings, result.facts["has_split"]
    loss = settings["loss"].upper()
    rows = named(result.table("models")).with_row_index("place", 1)
    rows = rows.with_columns(
        kind=pl.when("member").then(pl.lit("Tied")).otherwise(pl.lit("Not tied")),
        tested=pl.lit("On test"),
    )
    logged = needs_log(rows["loss"], rows["test_loss"])
    axis = measure_axis(f"{loss}, {_unit(result)}", logged)
    styles = {"Tied": (BLUE, "circle"), "Not tied": (GREY, "square")}
    styles |= {"On test": (ORANGE, "diamond")} if has_split else {}
    few = rows.height <= MOST_NAMED
    y = names_axis() if few else _rank_axis(rows.height)
    marks = source("models").mark_point(filled=True, opacity=1, size=55 if few else 16)
    marks = marks.encode(
        y=y, tooltip=tips(loss=loss, **{"test_loss": "On test"} if has_split else {})
    )
    layers = [marks.encode(x=alt.X("loss:Q", **axis), **kinds("kind", styles))]
    if has_split:
        tested = marks.encode(x=alt.X("test_loss:Q", **axis), **kinds("tested", styles))
        layers.insert(0, tested)
    data = {"models": rows.select("model", "place", "loss", "test_loss", "kind", "tested")}
    caption = f"Each model's {loss}{' on validation, and on test' * has_split}. Lower is better."
    if settings["rule"] == "band":
        best, eps = rows["loss"][0], settings["eps"]
        edge = best + eps if settings["absolute"] else best * (1 + eps)
        data["band"] = pl.DataFrame({"from": [best], "to": [edge]})
        band = source("band").mark_rect(color=BAND, stroke=BAND)
        layers.insert(0, band.encode(x=alt.X("from:Q", **axis), x2="to:Q"))
        caption += f" The band is within {tolerance(eps, settings['absolute'])} of the best."
    else:
        caption += " Tied models are those in the confidence set, which has no band."
    if settings["loss"] in _SCALED:
        caption += " A naive error is what repeating an earlier value missed by, in the history."
    if not few:
        caption += f" All {rows.height:,} models are drawn, too many to name."
    chart = alt.layer(*layers, height=ROW * max(3, rows.height) if few else HEIGHT)
    return Figure("models", "Who is tied", caption, {(): View([chart], data)})


def _unit(result: Result) -> str:
    loss = result.settings["loss"]
    if loss in _SCALED:
        return "in naive errors"
    return (
        "share of the truth"
        if loss == "scrps"
        else f"in {own_units(result)}{' squared' * (loss == 'mse')}"
    )


def _rank_axis(models: int) -> Any:
    scale = alt.Scale(domain=[models + 1, 0], nice=False)
    return alt.Y("place:Q", title="Rank (1 is the best)", scale=scale, axis=alt.Axis(tickCount=5))


def _by_series(result: Result) -> Figure:
    tied = result.scan("models").group_by("model").agg(pl.col("member").sum().alias("series"))
    rows = tied.sort("series", "model", descending=[True, False]).collect()
    caption = (
        "Each series has its own losses and its own band, so this counts where a model is tied."
    )
    if rows.height > MOST_NAMED:
        caption += f" The first {MOST_NAMED} of {rows.height:,} models are drawn."
    rows = named(rows.head(MOST_NAMED))
    title = f"Series in which it is tied, of {result.facts['groups']:,}"
    chart = (
        source("models")
        .mark_bar(color=BLUE)
        .encode(
            x=alt.X(
                "series:Q", title=title, axis=alt.Axis(tickMinStep=1, tickCount=6, format=",d")
            ),
            y=names_axis(),
            tooltip=[*tips(), alt.Tooltip("series:Q", title="Series", format=",d")],
        )
        .properties(height=ROW * max(3, rows.height))
    )
    return Figure(
        "models", "Who is tied, and where", caption, {(): View([chart], {"models": rows})}
    )
