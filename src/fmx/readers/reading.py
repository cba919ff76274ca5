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
from fmx.readers.arrays import truth_array
from fmx.readers.clock import Clock
from fmx.readers.dataframes import open_frame
from fmx.readers.dates import read_clock
from fmx.readers.files import open_files, spool_standard_input
from fmx.readers.fingerprint import fingerprint
from fmx.readers.forecasts import to_sources
from fmx.readers.layout import Layout
from fmx.readers.paths import PREDICTIONS, find_files, hub_truths, is_remote
from fmx.readers.recognition import describe, recognise, time_places, unread_models
from fmx.readers.roles import KNOWN_NAMES, Pins, Roles, parse_pins, plain
from fmx.readers.source import Source
from fmx.readers.table import Keep, Table
from fmx.readers.text_types import text_types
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
    (paths, frames), (truth_paths, truth_frames) = _separate(archive), _separate(truth)
    if not paths and not frames:
        raise InputError("No archive was given. Name a file, a folder, or - for standard input.")
    forecast_files, truth_files = _sort_files(
        paths, None if truth is None else truth_paths, scratch
    )
    opened = [open_frame(frame, keep) for frame in frames + truth_frames]
    tables = open_files(forecast_files, keep, notes, partial(text_types, pins))
    tables += opened[: len(frames)]
    truth_tables = open_files(truth_files, keep, notes) + opened[len(frames) :]
    if not tables:
        raise InputError(f"{listing(paths)} holds truths but no forecasts. Add the forecast files.")
    if not any(table.rows for table in tables):
        raise InputError(f"{tables[0].name} has no rows. Check the step that wrote it.")
    _check_pins(pins, tables + truth_tables)
    if truth is None:
        _check_no_forecasts(truth_tables)

    layouts = [recognise(table, pins) for table in tables if table.rows]
    series_columns = _series_columns(layouts)
    truth_layouts = [recognise_truth(table, pins, series_columns) for table in truth_tables]
    guesses = list(dict.fromkeys(guess for layout in layouts for guess in describe(layout)))
    guesses += [f"truth in {layout.table.name}: {layout.describe()}" for layout in truth_layouts]
    places = [place for layout in layouts for place in time_places(layout)]
    places += [(layout.table, layout.time) for layout in truth_layouts]
    clock, times = read_clock(places, date_format, guesses)

    pairs = [to_sources(layout, clock, times, where) for layout in layouts]
    truths = [history for _, history in pairs if history]
    truths += [truth_source(t, clock, times, len(series_columns), keep) for t in truth_layouts]
    if skipped := sum((Counter(layout.skipped) for layout in layouts), Counter[str]()):
        kinds = "; ".join(f"{count(rows, 'row')} {kind}" for kind, rows in sorted(skipped.items()))
        notes.append(f"Skipped, because fmx cannot score them: {kinds}.")
    if len(forecast_files) + len(frames) == 1:
        notes += unread_models(layouts[0])

    forecast_types = [x.table.schema[name] for x in layouts for name in x.forecast_columns]
    truth_types = [x.table.schema[n] for x in layouts for n in x.roles.get("truth", []) + x.packed]
    truth_types += [x.table.schema[name] for x in truth_layouts for name in x.values]
    files = forecast_files + truth_files
    files += [truth_array(file) for file in files if file.endswith(PREDICTIONS)]
    return Reading(
        forecasts=[source for source, _ in pairs],
        truths=truths,
        clock=clock,
        paths=[file for file in files if not is_remote(file)],
        layout=listing(dict.fromkeys(layout.name for layout in layouts)),
        float32=any(map(_is_float32, forecast_types + truth_types)),
        all_float32=all(map(_is_float32, forecast_types)),
        guesses=guesses,
        notes=notes,
        fingerprint=partial(fingerprint, files, opened),
    )


def _sort_files(
    paths: list[str], truth_paths: list[str] | None, scratch: Callable[[], Path]
) -> tuple[list[str], list[str]]:
    """The files of forecasts and of truths. --truth replaces the truths that lie among the rest."""
    if (paths + (truth_paths or [])).count("-") > 1:
        raise InputError("Standard input can be read only once. Give the other as a file.")
    found = find_files(paths)
    if truth_paths is None:
        truths = found.truths + [file for hub in found.hubs for file in hub_truths(hub)]
    else:
        given = find_files(truth_paths)
        truths = given.forecasts + given.truths
    places = {os.path.abspath(file) for file in truths}
    forecasts = [file for file in found.forecasts if os.path.abspath(file) not in places]

    def spooled(files: list[str]) -> list[str]:
        return [spool_standard_input(scratch) if file == "-" else file for file in files]

    return spooled(forecasts or found.forecasts), spooled(truths)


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


def _check_no_forecasts(truth_tables: list[Table]) -> None:
    """A model that happens to be called `history` must not be lost, nor taken for the truth."""
    for table in truth_tables:
        roles = {KNOWN_NAMES.get(plain(name)) for name in table.schema}
        if {"origin", "forecast"} <= roles:
            raise InputError(
                f"{table.name} is named like a truth but holds forecasts. Rename it, or give the"
                " truth with --truth."
            )


def _is_float32(dtype: pl.DataType) -> bool:
    return getattr(dtype, "inner", dtype) == pl.Float32
