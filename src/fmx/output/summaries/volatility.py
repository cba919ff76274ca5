"""Who is steady, with accuracy beside it: a model that never updates is perfectly steady."""

from collections.abc import Iterator

import polars as pl
from rich.console import RenderableType
from rich.text import Text

from fmx.output.terminal import Column, Part, line, name, strong, table
from fmx.output.text import number, percent
from fmx.result import Result
from fmx.wording import count

_NAMES: dict[str, Column] = {"series": "series", "model": "model"}
_MAIN: dict[str, Column] = {"sev": "sEV", "sfpc": "sFPC", "masc": "MASC", "scrps": "sCRPS"}
_ALL = _NAMES | _MAIN | {"rmssc": "RMSSC", "flip_flop": "flip-flop"}
TABLE_COLUMNS: dict[str, dict[str, Column]] = {
    "models": _ALL,
    "series": _ALL,
    "horizons": _NAMES | {"horizon": "horizon"} | _MAIN | {"n": "n"},
    "quantiles": _NAMES | {"quantile": ("quantile", "{:g}".format)} | _MAIN | {"n": "n"},
    "revisions": _NAMES | {key: key for key in ("time", "horizon", "old", "new", "truth")},
}


def summary(result: Result) -> Iterator[RenderableType]:
    models = result.facts["models"]
    judged = models["sev"].null_count() < models.height
    yield (_by_series if result.settings["per_series"] else _overall)(models, judged)
    columns: dict[str, Column] = {
        "series": "series",
        "model": "model",
        "sev": "sEV",
        "overshoot": ("overshoot", percent),
        "sfpc": "sFPC",
        "masc": "MASC",
        "revision_autocorr": ("autocorr", lambda value: "-" if value is None else f"{value:+.2f}"),
        "scrps": "sCRPS",
    }
    models = models.with_columns(overshoot=(pl.col("sev_overshoot") / pl.col("sev")).fill_nan(None))
    if result.settings["per_series"]:
        del columns["overshoot"]
    shown = {k: c for k, c in columns.items() if k in models and models[k].count()}
    yield table(models, shown, most=15)
    legend = "sFPC: the mean revision of the point forecast, in percent. MASC: the same, scaled."
    if judged:
        levels = result.facts["levels"]
        basis = count(levels, "quantile") if levels else "point forecasts"
        legend += " sEV: revision away from the truth or past it. sCRPS: error."
        legend += f" Both are on {basis}, as a share of the truth."
    cells = ", in the test cells" * result.facts["has_split"]
    revisions = (models.unique("series") if "series" in models else models.head(1))["n"].sum()
    yield line((f"{legend} From {count(int(revisions), 'revision')} a model{cells}.", "dim"))


def _overall(models: pl.DataFrame, judged: bool) -> Text:
    key, label = ("sev", "sEV") if judged else ("sfpc", "sFPC")
    first = models.row(0, named=True)
    verb = " is the steadiest" if models.height > 1 else " is the only model"
    parts: list[Part] = [(first["model"], "bold cyan"), strong(verb)]
    parts.append(f", with {label} {number(first[key])}.")
    if not judged:
        return line(*parts, " Without truths other than 0, harm and accuracy are unknown.")
    best = models.sort("scrps", maintain_order=True).row(0, named=True)
    if best["scrps"] < first["scrps"]:
        parts += [" The most accurate, ", name(best["model"]), f", has sEV {number(best['sev'])}"]
        parts.append(f" and {percent(1 - best['scrps'] / first['scrps'], 1)} less error.")
    elif models.height > 1:
        parts.append(" It is also the most accurate.")
    overreacting = int((models["revision_autocorr"] < -0.1).sum())
    if overreacting:
        parts.append(
            " Revisions tend to be taken back (autocorr under -0.1) in"
            f" {count(overreacting, 'model')}: try fmx ensemble --tune."
        )
    return line(*parts)


def _by_series(models: pl.DataFrame, judged: bool) -> Text:
    firsts = models.filter(pl.col("n") > 0).unique("series", keep="first")
    model, wins = firsts.group_by("model").len().sort(-pl.col("len").cast(int), "model").row(0)
    return line(
        (model, "bold cyan"),
        strong(f" is the steadiest in {wins:,} of {firsts.height:,} series"),
        f", by {'sEV' if judged else 'sFPC'}.",
    )
