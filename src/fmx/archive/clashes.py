"""Word the refusal when two rows disagree."""

import polars as pl

from fmx.archive.catalog import FIRST_LEVEL, Catalog
from fmx.archive.cell_rows import Clash
from fmx.errors import InputError
from fmx.readers.clock import DAY
from fmx.readers.reading import Reading
from fmx.readers.source import OTHER
from fmx.readers.table import FILE
from fmx.readers.table import reading as reporting
from fmx.wording import listing


def explain(clash: Clash, reading: Reading, catalog: Catalog) -> InputError:
    keys, show = clash.keys, reading.clock.show
    everywhere = set.intersection(*(set(s.frame.collect_schema()) for s in reading.forecasts))
    place = f"series '{catalog.series[keys['series']]}'"
    if "origin" in everywhere and (clash.kind != "truth" or "time" not in keys):
        place += f", origin {show(keys['origin'])}"
    by_time = "time" in keys and (clash.kind == "truth" or "horizon" not in keys)
    place += f", time {show(keys['time'])}" if by_time else f", horizon {keys['horizon']}"
    files, differing = _rows_behind(clash, reading, catalog, everywhere)
    sources = reading.forecasts + reading.truths
    where = listing(files or dict.fromkeys(source.name for source in sources), 3)
    first, second = sorted([clash.first, clash.second])
    way = _way_out(clash.kind, differing, everywhere)

    if clash.kind == "split":
        problem = f"{place} is in two different splits"
    elif clash.kind == "time":
        problem = f"{place} has two different target times, {show(first)} and {show(second)}"
    elif clash.kind == "truth":
        problem = f"{place} has two different truths, {first} and {second}"
    else:
        model, variant = divmod(keys["channel"], catalog.variants)
        problem = f"model '{catalog.models[model]}' has two different {catalog.describe(variant)}"
        problem += f" for {place}: {first} and {second}"
    return InputError(f"{where}: {problem}. {way}")


def _way_out(kind: str, differing: list[str], keys: set[str]) -> str:
    if differing:
        options = "--column series=..." + " or --column model=..." * (kind == "forecast")
        return (
            f"The rows differ in {listing(map(repr, differing), 3)}: add what tells them apart to"
            f" {options}, or choose one value with --where."
        )
    if kind == "split":
        lacking = ", and every file a split column" * ("split" not in keys)
        return f"Give each cell one split{lacking}."
    if kind == "truth":
        way = "Correct one, or name a missed series column with --column series=NAME[,NAME]."
        return way + " If targets were counted with the wrong step, pass --step." * (
            "time" not in keys
        )
    if "origin" not in keys:
        return "There is no origin column: name it with --column origin=NAME."
    return "Remove one, or name a missed series or model column with --column."


def _rows_behind(
    clash: Clash, reading: Reading, catalog: Catalog, keys: set[str]
) -> tuple[list[str], list[str]]:
    """The files that hold the clashing forecast rows, and the other columns that differ there."""
    wanted: dict[str, object] = {name: v for name, v in clash.keys.items() if name in keys}
    wanted["series"] = catalog.series_keys[clash.keys["series"]]
    if clash.kind == "time":
        del wanted["time"]
    if "channel" in clash.keys:
        model, variant = divmod(clash.keys["channel"], catalog.variants)
        wanted["model"] = catalog.models[model]
        is_level = FIRST_LEVEL <= variant < catalog.first_sample
        wanted["level"] = catalog.levels[variant - FIRST_LEVEL] if is_level else None
    files: list[str] = []
    differing: list[str] = []
    for source in reading.forecasts:
        have = source.frame.collect_schema()
        days = {
            k: clash.keys[k] // DAY
            for k in ("origin", "time")
            if k in wanted and have[k] == pl.Int32
        }
        same = [
            pl.col(name).eq_missing(value)
            for name, value in (wanted | days).items()
            if name in have
        ]
        others = [n for n, dtype in have.items() if n.startswith(OTHER) and dtype != pl.Object]
        query = source.frame.filter(same).select(FILE, *others).head(1000)
        with reporting(source.name):
            rows = query.collect()
        files += rows[FILE].cast(pl.String).unique().sort().to_list()
        differing += [name.removeprefix(OTHER) for name in others if rows[name].n_unique() > 1]
    if clash.kind == "truth" and files:
        files += [source.name for source in reading.truths]
    return list(dict.fromkeys(files)), list(dict.fromkeys(differing))
