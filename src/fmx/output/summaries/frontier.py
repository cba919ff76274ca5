"""What realism a small tolerance buys."""

from collections.abc import Iterator
from string import ascii_uppercase
from typing import Any

import polars as pl
from rich.console import RenderableType
from rich.text import Text

from fmx.output.front_drawing import draw_front
from fmx.output.terminal import Column, Part, line, name, strong, table
from fmx.output.text import number, percent
from fmx.result import Result
from fmx.wording import count

ROWS = 8


def summary(result: Result) -> Iterator[RenderableType]:
    models, measure = result.table("models"), result.facts["measure"]
    columns: dict[str, Column] = {"series": "series", "mark": "", "model": "model"}
    columns |= {"mse": ("MSE", figure), "realism": (measure, figure)}
    columns |= {"mse_cost": ("cost", signed), "realism_gain": ("gain", signed)}
    if result.facts["has_split"]:
        columns["test_mse_cost"] = ("test cost", signed)
        columns["test_realism_gain"] = ("test gain", signed)
    if result.settings["per_series"]:
        picks = models.filter("pick").sort("realism_gain", descending=True, maintain_order=True)
        yield _describe_series(result, picks)
        yield table(picks, columns | {"model": "pick"})
    else:
        yield describe_pick(result)
        shown = _worth_showing(models)
        if models.height > 1:
            marks = dict(zip(shown["model"], shown["mark"]))
            yield draw_front(models, marks, result.settings["eps"], measure)
        yield table(shown, columns)
        scaled = ", in units of each series' scale" * result.facts["scaled"]
        yield line(
            (
                f"{shown.height} of {count(models.height, 'model')}{scaled}. {measure} is the"
                " distance from the truths' distribution: lower is more realistic.",
                "dim",
            )
        )
        yield _describe_fronts(result)
    if result.settings["tag"]:
        shares: dict[str, Column] = {
            "series": "series",
            result.settings["tag"]: result.settings["tag"],
        }
        shares["lowest_mse"] = ("fronts with lowest MSE", percent)
        shares["lowest_realism"] = (f"with lowest {measure}", percent)
        yield table(result.table("extremes"), shares)


def signed(value: float | None) -> str:
    return percent(value, 1, signed=True) if value != 0 else "0"


def figure(value: float | None) -> str:
    return number(value, 4)


def _tolerance(result: Result) -> str:
    return f"{100 * result.settings['eps']:g}%"


def trade(gain: float | None, cost: float | None, measure: str) -> str:
    """Both sides, always: a copy of the past is very realistic."""
    if gain is None or cost is None:
        return f"a rise in MSE or {measure} from 0"
    lower, more = "lower" if gain >= 0 else "higher", "more" if cost >= 0 else "less"
    return f"{percent(abs(gain), 1)} {lower} {measure} for {percent(abs(cost), 1)} {more} MSE"


def describe_pick(result: Result) -> Text:
    models, measure = result.table("models"), result.facts["measure"]
    pick, accurate = (models.filter(role).row(0, named=True) for role in ("pick", "accurate"))
    opening = f"A {_tolerance(result)} tolerance on MSE buys "
    parts: list[Part]
    if models.height == 1:
        parts = [strong("With one model there is nothing to choose.")]
    elif pick["accurate"]:
        parts = [strong(opening + "no realism: keep "), name(pick["model"]), ", the most accurate."]
    else:
        parts = [
            strong(opening + trade(pick["realism_gain"], pick["mse_cost"], measure)),
            *(": pick ", name(pick["model"]), " over ", name(accurate["model"])),
            ", the most accurate.",
        ]
        if pick["test_mse"] is not None:
            held = trade(pick["test_realism_gain"], pick["test_mse_cost"], measure)
            parts.append(f" On test it has {held}.")
        parts += _intervals(result)
    for row in models.filter("passed_over").sort("realism").head(1).iter_rows(named=True):
        offer = trade(row["realism_gain"], row["mse_cost"], measure)
        parts += [" ", name(row["model"]), f" has {offer}, but clearly worse 80% intervals."]
    beyond = models.filter("pareto", ~pl.col("in_band"))
    for row in beyond.head(int(pick["accurate"])).iter_rows(named=True):
        offer = trade(row["realism_gain"], row["mse_cost"], measure)
        parts += [" Past the tolerance, ", name(row["model"]), f" has {offer}."]
    return line(*parts)


def _intervals(result: Result) -> list[Part]:
    calibration = result.table("calibration")
    pick, accurate = (calibration.filter(role) for role in ("pick", "accurate"))
    if pick.is_empty() or accurate.is_empty():
        return []
    return [
        f" Its 80% intervals cover {percent(pick['coverage'][0])}, against"
        f" {percent(accurate['coverage'][0])}, with width {signed(pick['width_change'][0])}."
    ]


def _worth_showing(models: pl.DataFrame) -> pl.DataFrame:
    """The pick, points evenly along the Pareto front, and then the most accurate of the rest."""
    models = models.with_row_index()
    front = models.filter("pareto")["index"]
    spaced = [front[step * (len(front) - 1) // (ROWS - 2)] for step in range(ROWS - 1)]
    ranked = models.sort(
        "pick", pl.col("index").is_in(spaced), "pareto", descending=True, maintain_order=True
    )
    shown = ranked.head(ROWS).sort("index")
    marks = [
        letter if on_front else letter.lower()
        for letter, on_front in zip(ascii_uppercase, shown["pareto"])
    ]
    return shown.with_columns(mark=pl.Series(marks))


def _describe_fronts(result: Result) -> Text:
    row: dict[str, Any] = result.table("opportunity").row(0, named=True)
    unit = "series and horizon" if result.facts["by_horizon"] else "series"
    if row["fronts"] == 1:
        return line("There is one front.")
    text = f"Choosing for each {unit} instead, the pick differs from the most accurate model on"
    text += f" {row['differing']:,} of {count(row['fronts'], 'front')}"
    if not row["differing"]:
        return line(text + ".")
    text += (
        f", where the median gain is {percent(row['median_gain'], 1)} (quartiles"
        f" {percent(row['gain_q25'], 1)} to {percent(row['gain_q75'], 1)})"
    )
    if row["test_median_gain"] is not None:
        text += f", and {signed(row['test_median_gain'])} on test"
    return line(text + f". Gain exceeds cost on {percent(row['success_rate'])} of all fronts.")


def _describe_series(result: Result, picks: pl.DataFrame) -> Text:
    gaining = picks.filter(~pl.col("accurate"))
    opening = strong(
        f"A {_tolerance(result)} tolerance on MSE buys realism in {gaining.height:,} of"
        f" {picks.height:,} series."
    )
    if gaining.is_empty():
        return line(opening)
    row, measure = (
        gaining.select(pl.selectors.float().median()).row(0, named=True),
        result.facts["measure"],
    )
    text = f" There the median pick has {trade(row['realism_gain'], row['mse_cost'], measure)}"
    if row["test_mse"] is not None:
        text += f", and on test {trade(row['test_realism_gain'], row['test_mse_cost'], measure)}"
    return line(opening, text + ".")
