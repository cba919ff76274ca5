"""Read an archive's files and truths into canonical sources."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from fmx.errors import InputError
from fmx.readers import files
from fmx.readers.clock import Clock
from fmx.readers.dates import read_clock
from fmx.readers.forecasts import other_columns, recognise, time_places, to_sources
from fmx.readers.layout import Layout
from fmx.readers.paths import find_files, hub_truths, is_remote
from fmx.readers.roles import Pins, Roles, parse_pins, plain
from fmx.readers.source import Source
from fmx.readers.table import Keep, Table
from fmx.readers.truths import recognise_truth, truth_source
from fmx.wording import count, listing


@dataclass
class Reading:
    forecasts: list[Source]
    truths: list[Source]
    clock: Clock
    paths: list[str]
    layout: str
    float32: bool
    """Whether any forecast or truth was stored as float32."""
    all_float32: bool
    """Whether every forecast was."""
    guesses: list[str]
    """What was recognised, each with the option that pins it."""
    notes: list[str]
    fingerprint: Callable[[], str]


def read(
    archive: Any,
    truth: Any,
    *,
    column: Pins | None,
    where: str | None,
    date_format: str | None,
    keep: Keep,
    scratch: Callable[[], Path],
) -> Reading:
    pins = parse_pins(column)
    notes: list[str] = []
    paths, frames = _separate(archive)
    truth_paths, truth_frames = _separate(truth)
    if not paths and not frames:
        raise InputError("No archive was given. Name a file, a folder, or - for standard input.")
    if (paths + truth_paths).count("-") > 1:
        raise InputError("Standard input can be read only once. Give the other as a file.")
    found, given = find_files(paths), find_files(truth_paths)
    truth_files = given.forecasts + given.truths
    if truth is None:
        truth_files = found.truths + [file for hub in found.hubs for file in hub_truths(hub)]
    truth_places = {os.path.abspath(file) for file in truth_files}
    forecast_files = [f for f in found.forecasts if os.path.abspath(f) not in truth_places]
    forecast_files, truth_files = (
        [files.spool_standard_input(scratch) if file == "-" else file for file in group]
        for group in (forecast_files or found.forecasts, truth_files)
    )
    opened = [files.open_frame(frame, keep) for frame in frames + truth_frames]
    tables = files.open_files(forecast_files, keep, notes) + opened[: len(frames)]
    truth_tables = files.open_files(truth_files, keep, notes) + opened[len(frames) :]
    if not tables:
        raise InputError(f"{listing(paths)} holds truths but no forecasts. Add the forecast files.")
    if not any(table.rows for table in tables):
        raise InputError(f"{tables[0].name} has no rows. Check the step that wrote it.")

    layouts = [recognise(table, pins) for table in tables if table.rows]
    _check_pins(pins, tables + truth_tables)
    series_columns = _series_columns(layouts)
    truth_layouts = [recognise_truth(table, pins, series_columns) for table in truth_tables]
    guesses = list(dict.fromkeys(guess for layout in layouts for guess in _describe(layout)))
    guesses += [f"truth in {layout.table.name}: {layout.describe()}" for layout in truth_layouts]
    places = [place for layout in layouts for place in time_places(layout)]
    places += [(layout.table, layout.time) for layout in truth_layouts]
    clock, times = read_clock(places, date_format, guesses)

    pairs = [to_sources(layout, clock, times, where) for layout in layouts]
    truths = [history for _, history in pairs if history]
    truths += [truth_source(t, clock, times, len(series_columns), keep) for t in truth_layouts]
    skipped = sum((Counter(layout.skipped) for layout in layouts), Counter[str]())
    if skipped:
        kinds = "; ".join(f"{count(rows, 'row')} {kind}" for kind, rows in sorted(skipped.items()))
        notes.append(f"Skipped, because fmx cannot score them: {kinds}.")
    number_types = [dtype for layout in layouts for dtype in _forecast_types(layout)]
    number_types += [x.table.schema[name] for x in layouts for name in x.roles.get("truth", [])]
    number_types += [x.table.schema[name] for x in truth_layouts for name in x.values]
    all_files = forecast_files + truth_files
    return Reading(
        forecasts=[source for source, _ in pairs],
        truths=truths,
        clock=clock,
        paths=[file for file in all_files if not is_remote(file)],
        layout=listing(dict.fromkeys(layout.name for layout in layouts)),
        float32=any(map(_is_float32, number_types)),
        all_float32=all(_is_float32(d) for layout in layouts for d in _forecast_types(layout)),
        guesses=guesses,
        notes=notes,
        fingerprint=partial(files.fingerprint, all_files, opened),
    )


def _separate(given: Any) -> tuple[list[str], list[Any]]:
    """Paths, and data frames."""
    items = [] if given is None else given if isinstance(given, list | tuple) else [given]
    paths = [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]
    return paths, [item for item in items if not isinstance(item, str | os.PathLike)]


def _check_pins(pins: Roles, tables: list[Table]) -> None:
    have = {plain(name) for table in tables for name in table.schema}
    for role, names in pins.items():
        for name in names:
            if plain(name) not in have:
                raise InputError(
                    f"--column {role}={name}: {tables[0].name} has no such column."
                    f" It has: {listing(tables[0].schema, 12)}."
                )


def _series_columns(layouts: list[Layout]) -> list[str]:
    first = layouts[0].roles.get("series", [])
    for layout in layouts:
        names = layout.roles.get("series", [])
        if len(names) != len(first) or (
            len(names) > 1 and [*map(plain, names)] != [*map(plain, first)]
        ):
            raise InputError(
                f"A series is named by [{listing(first)}] in {layouts[0].table.name} but by"
                f" [{listing(names)}] in {layout.table.name}. Pass --column series=NAME[,NAME]."
            )
    return first


def _describe(layout: Layout) -> list[str]:
    roles = {role: names for role, names in layout.roles.items() if not names[0].startswith("__")}
    pins = " ".join(f"{role}={','.join(names)}" for role, names in sorted(roles.items()))
    guesses = [f"{layout.name} layout: {pins} (--column ROLE=NAME)"]
    if "model" not in roles and layout.values[0].model is None:
        guesses.append("each file's path names its model (--column model=NAME)")
    if "origin" not in roles:
        guesses.append(
            "each window's origin is counted back from its targets (--column origin=NAME)"
        )
    if others := other_columns(layout):
        guesses.append(f"not read as keys or forecasts: {listing(others, 12)}")
    if bounds := [name for name in others if "lower" in name.lower()]:
        guesses.append(f"'{bounds[0]}' states no level (--column 0.1={bounds[0]} reads it as one)")
    return guesses


def _forecast_types(layout: Layout) -> list[pl.DataType]:
    names = layout.packed if layout.expand else [value.column for value in layout.values]
    return [layout.table.schema[name] for name in names]


def _is_float32(dtype: pl.DataType) -> bool:
    return getattr(dtype, "inner", dtype) == pl.Float32
