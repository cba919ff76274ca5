"""What smoothing gains and what it costs."""

from collections.abc import Iterator
from typing import Any

import polars as pl
from rich.console import Console, RenderableType
from rich.text import Text

from fmx.output.terminal import Column, Part, line, name, strong, table
from fmx.output.text import percent, unitless
from fmx.result import Result
from fmx.wording import count


def _change(value: float | None) -> str:
    return percent(value, 2, signed=True)


_WIDTH = 80
_NAMES: dict[str, Column] = {"series": "series", "model": "model"}
_GAINS: dict[str, Column] = {
    "sev_after": "sEV",
    "sev_cut": ("cut", percent),
    "sfpc_cut": ("sFPC cut", percent),
    "scrps_after": "sCRPS",
    "scrps_cost": ("cost", _change),
}
_RECIPE: dict[str, Column] = {"method": "method", "alpha": ("alpha", lambda a: str(a or ""))}
TABLE_COLUMNS: dict[str, dict[str, Column]] = {
    "effect": _NAMES | _GAINS,
    "horizons": _NAMES | {"horizon": "horizon"} | _GAINS,
    "methods": _NAMES | _RECIPE | _GAINS,
}


def summary(result: Result) -> Iterator[RenderableType]:
    effect = result.table("effect")
    key, label = ("sev", "sEV") if effect["sev_before"].count() else ("sfpc", "sFPC")
    yield _verdict(result, effect, key, label)
    if not result.settings["per_series"]:
        shares = (pl.col("coverage_before", "coverage_after") * 100).round().cast(pl.Int64)
        effect = effect.with_columns(shares).with_columns(
            coverage=pl.format("{} to {}%", "coverage_before", "coverage_after")
        )
    tables = [
        table(effect, {k: c for k, c in columns.items() if k in effect and effect[k].count()})
        for columns in _layouts(key, label)
    ]
    ruler = Console(width=2 * _WIDTH)
    yield next((t for t in tables if ruler.measure(t).maximum <= _WIDTH), tables[-1])
    tuning = " --tune fits an alpha to each model and horizon." * (
        result.settings["method"] == "ewm"
    )
    yield line((f"-o FILE writes the smoothed archive.{tuning}", "dim"))


def _layouts(key: str, label: str) -> Iterator[dict[str, Column]]:
    """Ever fewer columns, so that long names need not wrap."""
    cut, coverage = f"{key}_cut", {"coverage": "coverage"}
    steadiness: dict[str, Column] = {
        f"{key}_before": (label, unitless),
        f"{key}_after": ("after", unitless),
    }
    accuracy: dict[str, Column] = {"scrps_before": "sCRPS", "scrps_after": "after"}
    steadiness[cut], accuracy["scrps_cost"] = ("cut", percent), ("cost", _change)
    yield _NAMES | steadiness | accuracy | coverage
    cost: dict[str, Column] = {"scrps_cost": ("sCRPS cost", _change)}
    yield _NAMES | steadiness | cost | coverage
    changes = _NAMES | {cut: (f"{label} cut", percent)} | cost
    yield changes | coverage
    yield changes


def _describe(settings: dict[str, Any]) -> str:
    method, window = settings["method"], settings["window"]
    return {
        "tuned": "Tuned smoothing",
        "saved": "Smoothing with the saved alphas",
        "mean": f"The mean of the last {count(window, 'forecast')}",
        "median": f"The median of the last {count(window, 'forecast')}",
        "cumulative": "The mean of all forecasts so far",
    }.get(method) or f"Smoothing by {method} at alpha {settings['alpha']:g}"


def _verdict(result: Result, effect: pl.DataFrame, key: str, label: str) -> Text:
    facts, settings = result.facts, result.settings
    typical = effect.select(pl.selectors.float().median()).row(0, named=True)
    cut, cost = typical[f"{key}_cut"], typical["scrps_cost"]
    if cut is None:
        return line(strong(f"{_describe(settings)} finds no {label} to cut."))
    sentence = (
        f"{_describe(settings)} {'cuts' if cut >= 0 else 'raises'} {label} by {percent(abs(cut))}"
    )
    if cost is not None:
        sentence += f" and changes sCRPS by {_change(cost)}"
    parts: list[Part] = [strong(sentence), " on the test cells" * facts["has_split"]]
    several = effect.height > 1
    over = "models and series" if settings["per_series"] else count(effect.height, "model")
    parts.append(f" (medians over {over})." if several else ".")
    if cost is None:
        return line(*parts, " Without truths other than 0, the cost in accuracy is unknown.")
    worst = effect.sort("scrps_cost", descending=True, nulls_last=True, maintain_order=True)
    if several and worst["scrps_cost"][0] > 0:
        where = f" in {worst['series'][0]}" if settings["per_series"] else ""
        parts += [" The highest cost is ", _change(worst["scrps_cost"][0]), ", for "]
        parts += [name(worst["model"][0]), f"{where}."]
    if facts.get("dearest_cost", 0) > 0:
        parts.append(
            f" Horizon {facts['dearest_horizon']} pays most: {_change(facts['dearest_cost'])}."
        )
    elif "dearest_cost" in facts:
        parts.append(f" No horizon pays{' at the median' * several}.")
    if typical["coverage_before"] is not None:
        before, after = (percent(typical[f"coverage_{stage}"], 1) for stage in ("before", "after"))
        parts.append(
            f" The {100 * facts['interval']:g}% interval covers {before} before and {after} after."
        )
    if settings["tune"]:
        budget = f"{100 * settings['budget']:g}%"
        parts.append(
            f" On validation each cost is within {budget}; a larger --budget smooths more."
        )
    return line(*parts)
