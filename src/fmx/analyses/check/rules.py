"""What `check` is asked: limits on named figures, and an earlier run to compare with."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from fmx.errors import InputError
from fmx.options import number
from fmx.result import JSON_FORMAT
from fmx.wording import listing, one_of

MEMBER = "member"
BOUNDS = ("max", "min")
RULE_SETTINGS = ("model", "tolerance")
"""Settings that say what to judge, and may differ from a baseline's."""
Limits = Mapping[str, float | str] | Iterable[str] | str | None
_REMAKE = "Make one with: fmx check ... -o baseline.json"
_TEXTS = dict.fromkeys(("series", "name", "bound"), pl.String)
_NUMBERS = dict.fromkeys(("value", "loss"), pl.Float64)


@dataclass(frozen=True)
class Limit:
    name: str
    bound: str
    value: float


def read_limits(bound: str, given: Limits, figures: Iterable[str]) -> list[Limit]:
    """From a mapping, or from NAME=VALUE texts."""
    if isinstance(given, Mapping):
        given = [f"{name}={value}" for name, value in given.items()]
    limits = []
    for rule in [given] if isinstance(given, str) else given or ():
        name, _, text = (part.strip() for part in rule.partition("="))
        one_of("figure", name, figures)
        value = number(text)
        if not math.isfinite(value):
            raise InputError(
                f"--{bound} {rule} has no number. Write it as {name}=0.1 or {name}=10%."
            )
        limits.append(Limit(name, bound, value))
    return limits


@dataclass
class Baseline:
    path: str
    settings: dict[str, Any]
    figures: pl.DataFrame
    """series (null unless per series), name, bound, value."""

    def require_settings(self, settings: dict[str, Any]) -> None:
        now = json.loads(json.dumps(settings))
        changes = [
            f"{key} was {json.dumps(self.settings.get(key))} and is {json.dumps(now.get(key))}"
            for key in now | self.settings
            if key not in RULE_SETTINGS and now.get(key) != self.settings.get(key)
        ]
        if changes:
            raise InputError(
                f"The baseline {self.path} was made with other settings: {listing(changes)}."
                " Use the same settings, or make a new baseline."
            )


def read_baseline(path: str | os.PathLike[str], figures: Iterable[str]) -> Baseline:
    try:
        saved = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is not JSON"
        raise InputError(f"Cannot read the baseline {path}: {cause}. {_REMAKE}") from error
    if not isinstance(saved, dict) or saved.get("command") != "check":
        raise InputError(f"The baseline {path} is not the JSON of fmx check. {_REMAKE}")
    if saved.get("format") != JSON_FORMAT:
        raise InputError(
            f"The baseline {path} has format {saved.get('format')}, and this fmx reads format"
            f" {JSON_FORMAT}. {_REMAKE}"
        )
    try:
        settings = dict(saved["settings"])
        rows = pl.DataFrame(list(map(dict, saved["rows"])), _TEXTS | _NUMBERS)
    except (KeyError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"The baseline {path} is damaged. {_REMAKE}") from error
    if rows.is_empty():
        raise InputError(f"The baseline {path} has no figure to compare with. {_REMAKE}")
    # Membership is yes or no, so what can regress there is the model's loss.
    losses = rows.filter(name=MEMBER).with_columns(
        name=pl.lit("loss"), bound=pl.lit("max"), value="loss"
    )
    rows = pl.concat([losses, rows.filter(pl.col("name").ne_missing(MEMBER))])
    for name, bound in rows.select("name", "bound").unique(maintain_order=True).rows():
        one_of(f"figure in the baseline {path}:", name, figures)
        one_of(f"bound in the baseline {path}:", bound, BOUNDS)
    for name in rows.filter(~pl.col("value").is_finite().fill_null(False))["name"].head(1):
        raise InputError(f"The baseline {path} has no value for {name}. {_REMAKE}")
    keys = ["series", "name", "bound"]
    distinct = rows.unique(keys, keep="first", maintain_order=True).select(*keys, "value")
    return Baseline(str(path), settings, distinct)
