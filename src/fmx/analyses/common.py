"""What every analysis does first and last: open a study, and wrap its tables in a Result."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
import polars as pl

from fmx.archive.archive import Archive, load
from fmx.archive.study import Study
from fmx.arrays import Ints, Mask
from fmx.options import Options
from fmx.result import Result, Tables
from fmx.wording import count, listing, unknown

LOAD_OPTIONS = tuple(inspect.signature(load).parameters)[1:]
STUDY_OPTIONS = ("season", "holdout", "min_coverage", "per_series", "transform")
"""Those that decide who is compared, on which cells and at what scale."""
ALL_OPTIONS = tuple(field.name for field in fields(Options))


def open_archive(
    archive: Any, given: dict[str, Any], accepts: Iterable[str] = ALL_OPTIONS
) -> tuple[Archive, Options]:
    """Sort keyword arguments into `load`'s and the analysis's, which are checked first."""
    given = {name: value for name, value in given.items() if value is not None}
    known = [*LOAD_OPTIONS, *accepts]
    for name in given:
        if name not in known:
            raise unknown("option", name, known)
    reading = {name: given.pop(name) for name in LOAD_OPTIONS if name in given}
    options = Options(**given)
    if not isinstance(archive, Archive):
        return load(archive, **reading), options
    return (load(**archive.request | reading) if reading else archive), options


def open_study(
    archive: Any,
    given: dict[str, Any],
    accepts: Iterable[str] = ALL_OPTIONS,
    *,
    needs_split: bool = False,
) -> Study:
    """With `needs_split`, the later half is held out where the archive has no split."""
    loaded, options = open_archive(archive, given, accepts)
    if needs_split and not loaded.has_split and options.holdout is None:
        options = replace(options, holdout=0.5)
    return Study(loaded, options)


def make_result(
    command: str,
    study: Study,
    tables: Tables,
    *,
    uses: Iterable[str] = ALL_OPTIONS,
    settings: dict[str, Any] | None = None,
    facts: Callable[[], dict[str, Any]] = dict,
    forecasts: Callable[[str], pl.LazyFrame] | None = None,
) -> Result:
    """`uses` names the shared options that bear on it, and `settings` has its own."""
    archive, options = study.archive, asdict(study.options)
    narrowed = {name: _plain(archive.request[name]) for name in ("where", "models", "step")}
    used = {"cells_used": study.counts["common"], "trajectories": study.counts["windows"]}
    used["trajectories_used"] = study.counts["whole_windows"]
    return Result(
        command,
        tables,
        settings={name: options[name] for name in uses} | (settings or {}) | narrowed,
        counts=archive.counts | {name: int(value) for name, value in used.items()},
        fingerprint=archive.reading.fingerprint,
        notes=study.notes,
        assumed=[describe_archive(archive), _describe_study(study)],
        facts=facts,
        forecasts=forecasts,
        paths=archive.reading.paths,
    )


def describe_archive(archive: Archive) -> str:
    counts = archive.counts
    shape = [count(counts["models"], "model"), f"{counts['series']:,} series"]
    shape += [count(counts[name + "s"], name) for name in ("origin", "horizon")]
    quantiles = f", {count(counts['quantiles'], 'quantile')}" if counts["quantiles"] else ""
    return f"{' x '.join(shape)}{quantiles}, step {listing(dict.fromkeys(archive.steps), 3)}"


def _describe_study(study: Study) -> str:
    counts, options = study.counts, study.options
    cells = f"{counts['common']:,} of {study.archive.counts['cells']:,} cells"
    windows = f"{counts['whole_windows']:,} of {counts['windows']:,} trajectories"
    sides = "in-sample"
    if study.has_split:
        sides = f"{counts['validation']:,} validation and {counts['test']:,} test cells"
    extras = [f"{options.transform} values"] * bool(options.transform)
    extras += [f"season {options.season}"] * (options.season != 1)
    extras += ["each series alone"] * options.per_series
    return "; ".join([f"Using {cells} and {windows}", sides, *extras])


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple | set) else value


def group_column(study: Study, group: Ints) -> dict[str, pl.Series]:
    """The `series` column that every table gains under --per-series."""
    return {"series": study.archive.series.gather(group)} if study.options.per_series else {}


def model_names(study: Study, model: Ints) -> pl.Series:
    """Names for model indices, and null for -1."""
    return pl.Series([*study.archive.models, None], dtype=pl.String).gather(
        np.asarray(model).ravel()
    )


def model_table(
    study: Study, columns: dict[str, Any], rows: Mask | None = None, best_first: Any = None
) -> pl.DataFrame:
    """A row for each kept model and group, from arrays (model, group).

    Rows are in order of group, then of `best_first` rising, then of name.
    """
    rows = study.kept if rows is None else rows
    model, group = np.nonzero(rows)
    rank = np.zeros(len(model)) if best_first is None else best_first[model, group]
    order = np.lexsort((model, rank, group))
    model, group = model[order], group[order]
    values = {
        name: np.broadcast_to(array, rows.shape)[model, group] for name, array in columns.items()
    }
    return pl.DataFrame(group_column(study, group) | {"model": model_names(study, model)} | values)
