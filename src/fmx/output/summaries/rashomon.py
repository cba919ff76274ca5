"""Who is tied."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from fmx.output.terminal import Column, Part, line, name, strong, table
from fmx.output.text import number, percent
from fmx.result import Result
from fmx.wording import count


def summary(result: Result) -> Iterator[RenderableType]:
    yield describe_set(result)
    models = result.table("models")
    loss = result.settings["loss"].upper()
    columns: dict[str, Column] = {
        "series": "series",
        "rank": "rank",
        "model": "model",
        "loss": (loss, lambda value: number(value, 4)),
        "excess": ("over best", lambda value: percent(value, 1, signed=True)),
        "p_value": "p-value",
        "member": ("tied", lambda member: "yes" if member else ""),
    }
    if result.facts["has_split"]:
        columns["test_loss"] = (f"test {loss}", lambda value: number(value, 4))
    yield table(models, columns, most=15)


def describe_set(result: Result) -> Text:
    """The sentence that opens every summary about the tied models."""
    facts, settings = result.facts, result.settings
    if not facts["selected"]:
        return line(
            strong(f"All {count(facts['models'], 'model')} are compared."),
            " With no truths, none was selected.",
        )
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
    return line(*parts)


def tolerance(eps: float, absolute: bool) -> str:
    return f"{eps:.3g}" if absolute else f"{100 * eps:,.4g}%"
