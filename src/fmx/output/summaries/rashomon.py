"""Who is tied."""

from collections.abc import Iterator

import polars as pl
from rich.console import RenderableType
from rich.text import Text

from fmx.output.terminal import Column, Part, line, name, strong, table
from fmx.output.text import number, percent
from fmx.result import Result
from fmx.wording import count

_OVER_BEST: Column = ("over best", lambda value: percent(value, 1, signed=True))


def summary(result: Result) -> Iterator[RenderableType]:
    yield describe_set(result)
    models = result.table("models")
    loss = result.settings["loss"].upper()
    if result.settings["per_series"]:
        yield from _by_series(models, loss)
        return
    columns: dict[str, Column] = {
        "rank": "rank",
        "model": "model",
        "loss": (loss, lambda value: number(value, 4)),
        "excess": _OVER_BEST,
        "p_value": "p-value",
        "member": ("tied", lambda member: "yes" if member else ""),
    }
    if result.facts["has_split"]:
        columns["test_loss"] = (f"test {loss}", lambda value: number(value, 4))
    yield table(models, columns, most=15)


def _by_series(models: pl.DataFrame, loss: str) -> Iterator[RenderableType]:
    rows = models.group_by("series", maintain_order=True).agg(
        pl.col("model", "loss").first(),
        tied=pl.col("member").sum(),
        second=pl.col("model").slice(1, 1).first(),
        excess=pl.col("excess").slice(1, 1).first(),
    )
    columns: dict[str, Column] = {
        "series": "series",
        "tied": "tied",
        "model": "best",
        "loss": (loss, lambda value: number(value, 4)),
        "second": "second",
        "excess": _OVER_BEST,
    }
    yield table(rows, columns, most=15)
    yield line(("--table models has every model in each series.", "dim"))


def describe_set(result: Result) -> Text:
    """The sentence that opens every summary about the tied models."""
    facts, settings = result.facts, result.settings
    if not facts["selected"]:
        who = f"All {facts['models']:,} models are compared."
        if facts["models"] == 1:
            who = "There is one model."
        return line(strong(who), " With no truths, none was selected.")
    loss = settings["loss"].upper() + " on validation" * facts["has_split"]
    band = f"within {tolerance(settings['eps'], settings['absolute'])} of the best {loss}"
    if settings["rule"] == "mcs":
        band = f"in the {100 * (1 - settings['level']):g}% confidence set for {loss}"
    if settings["per_series"]:
        series = f"{facts['groups_with_ties']:,} of {facts['groups']:,} series"
        tied = f"In {series}, two or more models are {band}."
        return line(
            strong(tied), f" The median series has {facts['members']:g} of {facts['models']}."
        )
    members = facts["members"]
    verb = "is" if members == 1 else "are"
    parts: list[Part] = [
        strong(f"{members:,} of {count(facts['models'], 'model')} {verb} {band}."),
        *(" The best is ", name(facts["best"]), f" ({number(facts['best_loss'], 4)})."),
    ]
    if members == 1 and "next" in facts and settings["rule"] == "band":
        entry = tolerance(facts["next_eps"], settings["absolute"])
        parts += [" The next, ", name(facts["next"]), f", enters at --eps {entry}."]
    if facts.get("unproven_excess", 0) > (0 if settings["absolute"] else settings["eps"]):
        worst = percent(facts["unproven_excess"], 1)
        warning = f" Too few origins to rule much out: it keeps a model with {worst} more loss."
        parts.append((warning, "bold yellow"))
    return line(*parts)


def tolerance(eps: float, absolute: bool) -> str:
    return f"{eps:.3g}" if absolute else f"{100 * eps:,.4g}%"
