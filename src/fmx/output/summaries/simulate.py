"""How much of the simulated system nobody can forecast."""

from collections.abc import Iterator

import polars as pl
from rich.console import RenderableType

from fmx.output.terminal import Column, line, strong, table
from fmx.output.text import percent
from fmx.result import Result
from fmx.wording import listing


def summary(result: Result) -> Iterator[RenderableType]:
    gap, last = result.table("gap"), result.settings["horizon"]
    horizons = sorted({1, last, *(-(-last // part) for part in (20, 8, 4, 2))})
    noisiest = gap.row(-1, named=True)
    yield line(
        strong(
            f"At horizon {last:,} and sigma {noisiest['sigma']:g}, {percent(noisiest['gap'])} of"
            " the truths' variance cannot be forecast."
        ),
        " That share is the uncertainty gap: the variance that the most accurate forecast lacks.",
    )
    shown = gap.filter(pl.col("horizon").is_in(horizons))
    columns: dict[str, Column] = {"series": "gap at horizon"}
    columns |= {str(h): (f"{h:,}", lambda value: percent(value, 1)) for h in horizons}
    yield table(shown.pivot("horizon", index="series", values="gap"), columns)
    yield line(
        f"-o FILE writes the archive, for `fmx frontier FILE --per-series`. Its models are"
        f" {listing(result.facts['models'])}."
    )
