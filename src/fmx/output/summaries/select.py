"""Which model to ship, and why."""

from collections.abc import Iterator
from typing import Any

import polars as pl
from rich.console import RenderableType
from rich.text import Text

from fmx.output.summaries.rashomon import describe_set, tolerance
from fmx.output.terminal import Column, Part, line, name, strong, table
from fmx.output.text import number, percent
from fmx.result import Result
from fmx.wording import listing

_LABELS = {"realism": "realism distance", "sev": "sEV", "distance": "distance to the others"}
_LEGEND = (
    "Lower is better in each. realism: distance from the truths' distribution. sEV: harmful"
    " revision. distance: from the other tied models. --prefer says which decides."
)
_ROWS = 10


def summary(result: Result) -> Iterator[RenderableType]:
    models, loss = result.table("models"), result.settings["loss"].upper()
    yield describe_set(result)
    columns: dict[str, Column] = {
        "series": "series",
        "model": "model",
        "loss": (loss, lambda value: number(value, 4)),
        "realism": "realism",
        "sev": "sEV",
        "distance": "distance",
    }
    if result.facts["has_split"]:
        columns["test_loss"] = (f"test {loss}", lambda value: number(value, 4))
    if result.settings["per_series"]:
        picks = models.filter("pick")
        yield _across_series(result, picks)
        yield table(picks, columns | {"model": "pick"}, _ROWS)
        yield line((_LEGEND, "dim"))
        return
    yield from _recommend(result, models, loss)
    marks = pl.when("pick").then(pl.lit("pick")).when("passed_over").then(pl.lit("passed over"))
    shown = models.with_columns(mark=marks.otherwise(pl.lit("")))
    shown = shown.sort(~pl.col("pick"), result.facts["figure"], maintain_order=True)
    yield table(shown, columns | {"mark": ""}, _ROWS)
    yield line((_LEGEND, "dim"))


def _recommend(result: Result, models: pl.DataFrame, loss: str) -> Iterator[Text]:
    figure, settings = result.facts["figure"], result.settings
    pick, best = models.filter("pick").row(0, named=True), models.row(0, named=True)
    differs = pick["model"] != best["model"]
    parts: list[Part] = [
        strong("Pick "),
        (pick["model"], "bold cyan"),
        strong(f": {pick['reason']}."),
    ]
    if differs:
        parts += [" Against ", name(best["model"]), f", {_trade(pick, best, figure, loss, '')}."]
    elif models.height > 1 and figure != "loss":
        parts.append(f" It also has the lowest {loss}.")
    if passed_over := models.filter("passed_over")["model"].to_list():
        parts += [" Passed over for worse 80% intervals: ", name(listing(passed_over, 3)), "."]
    yield line(*parts)

    if not result.facts["has_split"]:
        way = "add --holdout 0.3" if result.counts["origins"] > 1 else "that needs more origins"
        yield line(f"Nothing confirms this on unseen data: {way}.")
    elif pick["confirmed"] is None:
        yield line("The test cells have no truths yet, so nothing confirms this.")
    else:
        verdict = (
            ("Confirmed", "bold green") if pick["confirmed"] else ("Not confirmed", "bold red")
        )
        trade = f"{_trade(pick, best, figure, loss, 'test_')}. It" if differs else "it"
        rivals = "the tied models' best" if models.height > 1 else "the best"
        band = f"within {tolerance(settings['eps'], settings['absolute'])} of {rivals} test {loss}"
        yield line(verdict, f" on test: {trade} is {'' if pick['test_tied'] else 'not '}{band}.")


def _trade(pick: dict[str, Any], best: dict[str, Any], figure: str, loss: str, side: str) -> str:
    def change(column: str) -> str:
        own, other = pick[side + column], best[side + column]
        if own is None or not other or own == other:
            return f"is {number(own)} against {number(other)}"
        return f"is {percent(abs(own / other - 1), 1)} {'lower' if own < other else 'higher'}"

    return f"its {_LABELS.get(figure, loss)} {change(figure)} and its {loss} {change('loss')}"


def _across_series(result: Result, picks: pl.DataFrame) -> Text:
    often = picks.group_by("model").len().sort(["len", "model"], descending=[True, False])
    parts: list[Part] = [
        strong(f"Picked most often for {result.settings['prefer']}: "),
        name(listing((f"{model} ({times:,})" for model, times in often.rows()), 3)),
        ".",
    ]
    if tested := picks["confirmed"].count():
        parts.append(f" Confirmed on test in {picks['confirmed'].sum():,} of {tested:,} series.")
    return line(*parts)
