"""Word the refusal when two rows disagree."""

import polars as pl

from fmx.archive.catalog import FIRST_LEVEL, Catalog
from fmx.archive.cell_rows import Clash
from fmx.errors import InputError
from fmx.readers.reading import Reading
from fmx.readers.source import OTHER
from fmx.readers.table import FILE
from fmx.wording import listing


def explain(clash: Clash, reading: Reading, catalog: Catalog) -> InputError:
    keys, show = clash.keys, reading.clock.show
    place = f"series '{catalog.series[keys['series']]}'"
    if clash.kind != "truth" or "time" not in keys:
        place += f", origin {show(keys['origin'])}"
    by_time = "time" in keys and (clash.kind == "truth" or "horizon" not in keys)
    place += f", time {show(keys['time'])}" if by_time else f", horizon {keys['horizon']}"
    files, differing = _rows_behind(clash, reading, catalog)
    sources = reading.forecasts + reading.truths
    where = listing(files or dict.fromkeys(source.name for source in sources), 3)
    pair = "{} and {}".format(*sorted([clash.first, clash.second]))

    if clash.kind == "split":
        return InputError(f"{where}: {place} is in two different splits. Give each cell one split.")
    if clash.kind == "time":
        pair = f"{show(clash.first)} and {show(clash.second)}"
        return InputError(f"{where}: {place} has two different target times, {pair}. Correct one.")
    if clash.kind == "truth":
        way = (
            "If they belong to different series, name every series column with --column series=A,B."
        )
        if differing:
            way = f"The rows differ in '{differing[0]}': if so do the series, add it to --column series=."
        elif not all("time" in source.frame.collect_schema() for source in reading.forecasts):
            way += " If targets were counted with the wrong step, pass --step."
        return InputError(f"{where}: {place} has two different truths, {pair}. Correct one. {way}")

    model, variant = divmod(keys["channel"], catalog.variants)
    way = "Remove one, or name a missed series or model column with --column."
    if differing:
        way = (
            f"The rows differ in '{differing[0]}': add it to --column series=... or --column model=...,"
            " or choose one value with --where."
        )
    elif not all("origin" in source.frame.collect_schema() for source in reading.forecasts):
        way = "There is no origin column: name it with --column origin=NAME."
    kind = catalog.describe(variant)
    return InputError(
        f"{where}: model '{catalog.models[model]}' has two different {kind} for {place}: {pair}. {way}"
    )


def _rows_behind(clash: Clash, reading: Reading, catalog: Catalog) -> tuple[list[str], list[str]]:
    """The files that hold the clashing forecast rows, and the other columns in which they differ."""
    wanted: dict[str, object] = dict(clash.keys) | {
        "series": catalog.series_keys[clash.keys["series"]]
    }
    if "channel" in clash.keys:
        model, variant = divmod(clash.keys["channel"], catalog.variants)
        wanted["model"] = catalog.models[model]
        is_level = FIRST_LEVEL <= variant < catalog.first_sample
        wanted["level"] = catalog.levels[variant - FIRST_LEVEL] if is_level else None
    files: list[str] = []
    differing: list[str] = []
    for source in reading.forecasts:
        have = source.frame.collect_schema()
        same = [pl.col(name).eq_missing(value) for name, value in wanted.items() if name in have]
        others = [name for name in have if name.startswith(OTHER)]
        rows = source.frame.filter(same).select(FILE, *others).head(1000).collect()
        files += rows[FILE].cast(pl.String).unique().sort().to_list()
        differing += [name.removeprefix(OTHER) for name in others if rows[name].n_unique() > 1]
    if clash.kind == "truth" and files:
        files += [source.name for source in reading.truths]
    return list(dict.fromkeys(files)), differing
