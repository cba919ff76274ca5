"""How far apart the members are: by distance, by horizon, by pair, and as eps grows."""

from functools import cache
from typing import Any

import altair as alt
import polars as pl

from fmx.output.charts.figure import (
    BLUE,
    GREY,
    NAMES,
    ORANGE,
    Figure,
    View,
    category,
    kinds,
    over_series,
    scaled_units,
    source,
)
from fmx.output.summaries.rashomon import tolerance
from fmx.result import Result

SWEEP = "As the tolerance grows"
MOST_PAIRED = 20
_SIZES = ("magnitude", "increment", "volatility")
_STYLES = {"Range": (BLUE, "circle"), "Diameter": (ORANGE, "square")}
_SHARE = "Share of the largest possible"
_HEIGHT = 220


def legend(result: Result) -> str:
    return (
        "Range is the farthest pair on each trajectory, averaged. Diameter is the one pair that is"
        " farthest on average."
        + " A series' scale is its usual change from step to step." * _one_step(result)
        + " Each figure is the median over the series that have ties."
        * result.settings["per_series"]
    )


def _one_step(result: Result) -> bool:
    return result.facts["scaled"] and result.settings["season"] == 1


def _tied(result: Result, keys: list[str], *conditions: pl.Expr, level: str) -> pl.DataFrame:
    rows = result.scan("statistics").filter(
        pl.col("model_a").is_not_null(), *conditions, level=level
    )
    return over_series(rows, keys, "range", "diameter")


def _both(rows: pl.DataFrame, *keys: str) -> dict[str, pl.DataFrame]:
    wide = rows.select(*keys, Range="range", Diameter="diameter")
    return {"rows": wide.unpivot(index=list(keys), variable_name="statistic")}


def _tips(key: str, value_format: str) -> list[Any]:
    return [f"{key}:N", "statistic:N", alt.Tooltip("value:Q", format=value_format)]


def by_size(result: Result) -> Figure:
    caption = (
        "Magnitude compares values, increment compares changes from step to step, and volatility"
        " compares how much they move."
    )
    figure = Figure("sizes", "By distance: in size", caption)
    return _by_distance(
        figure, result, pl.col("distance").is_in(_SIZES), f"Distance, in {scaled_units(result)}"
    )


def by_form(result: Result) -> Figure:
    caption = (
        "Direction compares ups and downs, shape is from the correlation, spectral compares cycles,"
        " and timing is the lag that aligns them best."
    )
    figure = Figure("forms", "By distance: in form", caption)
    return _by_distance(figure, result, ~pl.col("distance").is_in(_SIZES), _SHARE)


def _by_distance(figure: Figure, result: Result, which: pl.Expr, title: str) -> Figure:
    rows = _tied(result, ["trajectory", "distance"], which, level="temporal")
    share = title == _SHARE
    scale = alt.Scale(domain=[0, 1]) if share else alt.Scale(zero=True)
    base = source("rows").encode(
        x=alt.X("value:Q", title=title, scale=scale, axis=_value_axis(share)),
        y=alt.Y("distance:N", title=None, sort=None, axis=alt.Axis(ticks=False, labelPadding=6)),
    )
    points = base.mark_point(filled=True, size=90, opacity=1).encode(
        **kinds("statistic", _STYLES), tooltip=_tips("distance", ".1%" if share else ".3~r")
    )
    chart = alt.layer(base.mark_line(color=GREY).encode(detail="distance:N"), points, height=130)
    figure.choosers, figure.half = ("Trajectories",), True
    for (kind,), own in rows.partition_by("trajectory", as_dict=True).items():
        figure.views[f"{kind}s",] = View([chart], _both(own, "distance"))
    if not figure.views:
        figure.caption = "These distances need whole trajectories of two steps or more."
    return figure


def _value_axis(share: bool) -> Any:
    return alt.Axis(tickCount=5, format="%") if share else alt.Axis(tickCount=5)


def _lines(x: Any, key: str, title: str, points: bool = True) -> Any:
    share = title == _SHARE
    style = kinds("statistic", _STYLES)
    base = source("rows").encode(
        x=x, y=alt.Y("value:Q", title=title, axis=_value_axis(share)), color=style["color"]
    )
    marks = base.mark_point(filled=True, size=45 if points else 6, opacity=1).encode(
        shape=style["shape"], tooltip=_tips(key, ".1%" if share else ".3~r")
    )
    return alt.layer(base.mark_line(), marks, height=_HEIGHT)


def by_horizon(result: Result) -> Figure:
    rows = _tied(result, ["horizon"], level="horizon").sort("horizon")
    axis = alt.Axis(format="d", tickMinStep=1, tickCount=min(7, rows.height), grid=False)
    scale = alt.Scale(zero=False, nice=False, padding=8)
    x = alt.X("horizon:Q", title="Horizon, in steps", axis=axis, scale=scale)
    chart = _lines(x, "horizon", f"Gap, in {scaled_units(result)}", rows.height <= 40)
    caption = "The gap between two models' forecasts of the same date, by how far ahead it is."
    views = {(): View([chart], _both(rows, "horizon"))}
    return Figure("horizons", "By horizon", caption, views, half=True)  # type: ignore[arg-type]


def by_tolerance(result: Result) -> Figure:
    rows = over_series(result.scan("sweep"), ["eps", "distance"], "members", "range", "diameter")
    rows = rows.sort("eps", maintain_order=True)
    steps = [
        f"{tolerance(eps, result.settings['absolute'])} ({members:,g})"
        for eps, members in rows.select("eps", "members").rows()
    ]
    rows = rows.with_columns(eps=pl.Series(steps, dtype=pl.String))
    axis = alt.Axis(labelAngle=0, labelExpr="split(datum.label, ' ')", labelOverlap=False)
    x = alt.X("eps:N", title="Tolerance (and the models within it)", sort=None, axis=axis)
    chart = cache(lambda title: _lines(x, "eps", title))
    caption = "What a stricter or looser --eps would show, on forecasts."
    caption += " Medians over all series." * result.settings["per_series"]
    figure = Figure("sweep", SWEEP, caption, choosers=("Distance",), half=True)
    for (distance,), own in rows.partition_by("distance", as_dict=True).items():
        title = f"Distance, in {scaled_units(result)}" if distance in (*_SIZES, "gap") else _SHARE
        figure.views[str(distance),] = View([chart(title)], _both(own, "eps"))
    return figure


def by_pair(result: Result) -> Figure:
    pairs = result.scan("pairs").filter(trajectory="forecast").drop_nulls("mean")
    rows = over_series(pairs, ["distance", "model_a", "model_b"], "mean")
    figure = Figure("pairs", "By pair", "No window is forecast in full.", choosers=("Distance",))
    if rows.is_empty():
        return figure
    first = rows.filter(distance=rows["distance"][0]).sort(
        "mean", descending=True, maintain_order=True
    )
    names = first.select(pl.concat_list("model_a", "model_b").explode()).to_series()
    names = names.unique(maintain_order=True)
    shown = sorted(names.head(MOST_PAIRED))
    figure.widest = max(400, 150 + 36 * len(shown))
    figure.caption = "The mean distance between two models' forecasts. Darker is farther apart."
    figure.caption += " A blank pair is tied in no series." * result.settings["per_series"]
    if len(names) > len(shown):
        figure.caption += (
            f" Of {len(names):,} models, the {len(shown)} in the farthest pairs are drawn."
        )
    rows = rows.filter(pl.col("model_a").is_in(shown), pl.col("model_b").is_in(shown))
    rows = rows.select(
        "distance", "mean", pl.col("model_a", "model_b").replace({n: category(n) for n in shown})
    )
    mirrored = rows.with_columns(model_a="model_b", model_b="model_a")
    chart = cache(lambda title: _grid(title, len(shown)))
    for (distance,), own in (
        pl.concat([rows, mirrored]).partition_by("distance", as_dict=True).items()
    ):
        title = f"Distance, in {scaled_units(result)}" if distance in _SIZES else _SHARE
        figure.views[str(distance),] = View([chart(title)], {"rows": own.drop("distance")})
    return figure


def _grid(title: str, models: int) -> Any:
    value_format = ".0%" if title == _SHARE else ".3~r"
    legend = alt.Legend(title=title, format=value_format, gradientThickness=8, titleLimit=300)
    return (
        source("rows")
        .mark_rect(stroke="white")
        .encode(
            x=alt.X(
                "model_b:N", title=None, axis=alt.Axis(labelAngle=-90, labelSeparation=0, **NAMES)
            ),
            y=alt.Y("model_a:N", title=None, axis=alt.Axis(**NAMES)),
            color=alt.Color("mean:Q", scale=alt.Scale(scheme="blues", zero=True), legend=legend),
            tooltip=[
                alt.Tooltip("model_a:N", title="Model"),
                alt.Tooltip("model_b:N", title="Against"),
                alt.Tooltip("mean:Q", title="Distance", format=value_format),
            ],
        )
        .properties(height=max(90, 18 * models))
    )
