"""How the tied models disagree, in one screen."""

from collections.abc import Iterator

import polars as pl
from rich.console import RenderableType
from rich.text import Text

from fmx.output.summaries.rashomon import describe_set
from fmx.output.terminal import Column, bullets, line, name, strong, table
from fmx.output.text import cell, number, percent, unitless
from fmx.result import Result

_SCALED = ("magnitude", "increment", "volatility")


def summary(result: Result) -> Iterator[RenderableType]:
    yield describe_set(result)
    if not result.facts["groups_with_ties"]:
        yield line(
            "With one model in the set there is nothing to compare, so every statistic is 0."
        )
        return
    yield line(describe_scope(result))
    yield bullets(findings(result))
    temporal = result.facts["typical"]()["statistics"].drop_nulls(["trajectory", "range"])
    if temporal.height:
        yield _distance_table(temporal, result.facts["scaled"])
        unit = "in units of each series' scale" if result.facts["scaled"] else "in the data's units"
        yield line(
            (
                "Range is the farthest pair on each trajectory, averaged. Diameter is the one pair"
                f" that is farthest on average. Plain numbers are {unit}.",
                "dim",
            )
        )
    lead = result.settings["distance"][0]
    for row in result.facts["typical"]()["look_first"].iter_rows(named=True):
        yield line(
            *(
                strong("Look first"),
                " at ",
                name(row["series"]),
                " from origin ",
                name(cell(row["origin"])),
            ),
            *(", where ", name(row["model_a"]), " and ", name(row["model_b"])),
            f" are {_distance(lead, row[lead], result.facts['scaled'])} apart in {lead}.",
        )


def describe_scope(result: Result) -> str:
    where = "On the test forecasts" if result.facts["has_split"] else "Among their forecasts"
    return f"{where}{', in the median series' * result.settings['per_series']}:"


def findings(result: Result) -> list[Text]:
    """What they disagree on, in plain words."""
    typical = result.facts["typical"]()
    decided, gap = typical["decisions"], typical["statistics"].row(0, named=True)
    found = []
    if decided.get("contested") is not None:
        found.append(
            line(
                "On ",
                strong(f"{percent(decided['contested'])} of steps"),
                " one rises while another falls.",
            )
        )
    if decided.get("net_direction") is not None:
        origins = strong(f"{percent(decided['net_direction'])} of origins")
        found.append(
            line("At ", origins, " one ends above the last known value and another below.")
        )
    if decided and result.counts["horizons"] > 1:
        apart = strong(f"{percent(decided['peak_time'])} of the horizon")
        height = decided["peak_value"]
        by = (
            "."
            if height is None
            else f", and differ on its height by {number(height, 2)} times the best model's error."
        )
        found.append(line("On average they put the peak ", apart, " apart", by))
    if gap["ambiguity"] is None:
        found.append(line("In the average cell they span ", strong(number(gap["range"])), "."))
    else:
        cells = strong(f"{percent(gap['ambiguity'])} of cells")
        found.append(
            line(
                "In ",
                cells,
                f" two differ by over {result.settings['tau']:.0%} of the best model's error.",
            )
        )
    return found


def _distance(distance: str, value: float | None, scaled: bool) -> str:
    if distance not in _SCALED:
        return percent(value)
    return unitless(value) if scaled else number(value)


def _distance_table(temporal: pl.DataFrame, scaled: bool) -> RenderableType:
    kinds = temporal["trajectory"].unique(maintain_order=True)
    rows: dict[str, dict[str, str]] = {}
    for row in temporal.iter_rows(named=True):
        pair = [_distance(row["distance"], row[key], scaled) for key in ("range", "diameter")]
        rows.setdefault(row["distance"], {"distance": row["distance"]})[row["trajectory"]] = (
            "{:>6} / {:>6}".format(*pair)
        )
    columns: dict[str, Column] = {"distance": "range / diameter"}
    return table(
        pl.DataFrame(list(rows.values())), columns | {kind: f"{kind + 's':^15}" for kind in kinds}
    )
