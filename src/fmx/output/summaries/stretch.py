"""What stretching did to realism and to error."""

from collections.abc import Iterator

import polars as pl
from rich.console import RenderableType
from rich.text import Text

from fmx.output.summaries.frontier import figure, signed, trade
from fmx.output.terminal import Column, line, name, strong, table
from fmx.result import Result
from fmx.wording import count


def summary(result: Result) -> Iterator[RenderableType]:
    effect = result.table("effect")
    scored = effect.drop_nulls("mse_before")
    columns: dict[str, Column] = {"series": "series", "model": "model"}
    if scored.is_empty():
        changed, fronts = effect.select(pl.col("changed", "fronts").sum()).row(0)
        yield line(
            strong(f"Changed {changed:,} of {count(fronts, 'front')}"),
            " (a model at one series and horizon). There are no truths to measure the effect on.",
        )
    else:
        yield _describe(result, scored)
        columns |= {"realism_before": ("W1", figure), "realism_after": ("after", figure)}
        columns |= {"realism_gain": ("gain", signed), "mse_before": ("MSE", figure)}
        columns |= {"mse_after": ("after", figure), "mse_cost": ("cost", signed)}
    yield table(effect, columns if scored.height else columns | {"changed": "fronts changed"}, 10)
    yield line(
        ("-o FILE writes the stretched archive, and --save-factors FILE its factors.", "dim")
    )


def _describe(result: Result, scored: pl.DataFrame) -> Text:
    has_split = result.facts["has_split"]
    opening = "On test, stretching" if has_split else "Stretching"
    accurate = "most accurate" + " on validation" * has_split

    def median(rows: pl.DataFrame) -> str:
        gain, cost = rows.select(pl.col("realism_gain", "mse_cost").median()).row(0)
        return trade(gain, cost, "W1")

    worse = scored.filter(pl.col("realism_gain") < 0).height
    over = scored.filter(pl.col("mse_cost") > result.settings["eps"]).height
    risks = f" W1 rose for {worse:,} of the {scored.height:,}, and MSE rose by over"
    risks += f" {100 * result.settings['eps']:g}% for {over:,}."
    if 4 * max(worse, over) > scored.height and result.settings["fitted"]:
        risks += " Those are better left as they were."
    if result.settings["per_series"]:
        best = scored.unique("series", keep="first")
        sentence = f"{opening} each series' most accurate model gives a median {median(best)}."
        return line(strong(sentence), risks)
    rest = f" The median model has {median(scored)}.{risks}" * (scored.height > 1)
    return line(
        strong(f"{opening} gives "),
        name(scored["model"][0]),
        strong(f", the {accurate}, {median(scored.head(1))}."),
        rest,
    )
