"""What was recognised."""

from collections.abc import Iterator

from rich.console import RenderableType

from fmx.output.terminal import Column, bullets, line, strong, table
from fmx.output.text import percent
from fmx.result import Result
from fmx.wording import count, listing


def summary(result: Result) -> Iterator[RenderableType]:
    facts, counts = result.facts, result.counts
    split = (
        "a validation and a test split" if facts["has_split"] else "no split (--holdout makes one)"
    )
    read = f"{count(counts['forecasts'], 'forecast')} and {count(counts['truths'], 'truth')}"
    yield line(strong(f"Read {read}"), f", with {split}.")
    found = list(facts["guesses"])
    if facts["levels"]:
        found.append(f"quantile levels: {listing(map('{:g}'.format, facts['levels']), 25)}")
    if facts["tags"]:
        found.append(f"tags, constant within each model: {listing(facts['tags'], 12)}")
    found.append("each series' step is in the table below (--step)")
    yield bullets(map(line, found))
    columns: dict[str, Column] = {
        "series": "series",
        "model": "model",
        "coverage": ("coverage", percent),
    }
    yield table(
        result.table("models"), columns | {"cells": "cells", "quantiles": "quantiles"}, most=10
    )
    series = ["series", "origins", "horizons", "step", "stride", "scale", "first_origin"]
    yield table(result.table("series"), {key: key.replace("_", " ") for key in series}, most=6)
