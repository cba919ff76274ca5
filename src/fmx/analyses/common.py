"""What every analysis does first and last: open a study, and wrap its tables in a Result."""

import hashlib
import inspect
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, fields, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from fmx.archive.archive import Archive, load
from fmx.archive.panel import Panel
from fmx.archive.study import Study
from fmx.arrays import Ints, Mask, run_starts
from fmx.frames import Batches, frame_bytes
from fmx.options import Options
from fmx.result import Result, Tables
from fmx.wording import count, listing, unknown

LOAD_OPTIONS = tuple(inspect.signature(load).parameters)[1:]
STUDY_OPTIONS = ("season", "holdout", "min_coverage", "per_series", "transform")
"""Those that decide who is compared, on which cells and at what scale."""
ALL_OPTIONS = tuple(field.name for field in fields(Options))
_GROUPS_SORTED = 1 << 10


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
    uses_scale: bool = True,
) -> Study:
    """With `needs_split`, the later half is held out where the archive has no split."""
    loaded, options = open_archive(archive, given, accepts)
    if needs_split and not loaded.has_split and options.holdout is None:
        options = replace(options, holdout=0.5)
    return Study(loaded, options, uses_scale)


def make_result(
    command: str,
    study: Study,
    tables: Tables,
    *,
    uses: Iterable[str] = ALL_OPTIONS,
    settings: dict[str, Any] | None = None,
    facts: Callable[[], dict[str, Any]] = dict,
    forecasts: Callable[[str], Batches] | None = None,
    saved: Any = None,
    fitted_here: bool = True,
) -> Result:
    """`uses` names the shared options that bear on it, and `settings` has its own.

    `saved` is one more input, which no output may overwrite if it is a file.
    """
    also_read = [os.fspath(saved)] if isinstance(saved, str | os.PathLike) else []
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
        assumed=[describe_archive(archive), _describe_study(study, fitted_here)],
        facts=facts,
        forecasts=forecasts,
        paths=[*archive.reading.paths, *also_read],
    )


def describe_archive(archive: Archive) -> str:
    counts = archive.counts
    shape = [count(counts["models"], "model"), f"{counts['series']:,} series"]
    shape += [count(counts[name + "s"], name) for name in ("origin", "horizon")]
    quantiles = f", {count(counts['quantiles'], 'quantile')}" if counts["quantiles"] else ""
    return f"{' x '.join(shape)}{quantiles}, step {listing(dict.fromkeys(archive.steps), 3)}"


def _describe_study(study: Study, fitted_here: bool) -> str:
    counts, options = study.counts, study.options
    cells = f"{counts['common']:,} of {study.archive.counts['cells']:,} cells"
    windows = f"{counts['whole_windows']:,} of {counts['windows']:,} trajectories"
    sides = "in-sample" if fitted_here else "no split"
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


def gather_names(names: Sequence[str], index: Ints) -> pl.Series:
    """Null for -1."""
    return pl.Series([*names, None], dtype=pl.String).gather(np.ravel(index))


def model_names(study: Study, model: Ints) -> pl.Series:
    return gather_names(study.archive.models, model)


def model_table(
    study: Study,
    columns: dict[str, Any],
    rows: Mask | None = None,
    best_first: Any = None,
    names: Sequence[str] | None = None,
    groups: slice = slice(0, None),
) -> pl.DataFrame:
    """A row for each kept model and group, from arrays (model, group) of these groups.

    Rows are in order of group, then of `best_first` rising, then of name. `names` stands in for
    the archive's models.
    """
    rows = study.kept[:, groups] if rows is None else rows
    model, group = np.nonzero(rows)
    rank = np.zeros(len(model)) if best_first is None else best_first[model, group]
    order = np.lexsort((model, rank, group))
    model, group = model[order], group[order]
    keys = group_column(study, group + groups.start)
    keys["model"] = gather_names(names or study.archive.models, model)
    values = {
        name: np.broadcast_to(array, rows.shape)[model, group] for name, array in columns.items()
    }
    return pl.DataFrame(keys | values)


def front_keys(study: Study, panel: Panel, rows: Mask) -> tuple[dict[str, Any], tuple[Ints, ...]]:
    """Key columns for a mask (model, series, horizon), and the index that orders values alike."""
    series, horizon, model = np.nonzero(np.moveaxis(rows, 0, -1))
    keys = {
        "series": study.archive.series[panel.series].gather(series),
        "horizon": panel.grid.horizons[horizon].astype(np.int64),
        "model": model_names(study, model),
    }
    return keys, (model, series, horizon)


def long_table(study: Study, frames: Iterable[pl.DataFrame]) -> pl.LazyFrame:
    """Join frames as they are made, spilling those that the memory budget has no room for."""
    store = study.archive.store
    return pl.concat([store.keep(frame.lazy(), frame_bytes(frame), study) for frame in frames])


def grouped_table(study: Study, frames: Iterable[pl.DataFrame]) -> pl.LazyFrame:
    """A long table in order of its `group` column, for which the series' names stand.

    The frames come in any order, but each keeps to one panel's groups, unless it is the only one.
    """
    if not study.options.per_series:
        return long_table(study, (frame.drop("group") for frame in frames))
    groups, store = [panel.groups for panel in study.panels()], study.archive.store
    by_run = defaultdict(list)
    for frame in frames:
        if not frame["group"].is_sorted():
            frame = frame.sort("group", maintain_order=True)
        group = frame["group"].to_numpy() if frame.height else np.zeros(1, np.int64)
        panel = bisect_right(groups, group[0], key=lambda own: own.stop)
        # A panel may have thousands of series, whose rows are too many to sort at once.
        run = (group - groups[panel].start) // _GROUPS_SORTED
        firsts = run_starts(run).tolist()
        parts = [frame[start:stop] for start, stop in pairwise([*firsts, frame.height])]
        for first, held in zip(firsts, store.hold_all(parts, frame_bytes(frame))):
            by_run[panel, int(run[first])].append(held)

    def ordered(panel: int, run: int) -> Iterator[pl.DataFrame]:
        parts = (held.get() for held in by_run.pop((panel, run)))
        if groups[panel].stop - groups[panel].start == 1:  # In order already, and perhaps huge.
            yield from parts
            return
        rows = pl.concat(parts)
        yield rows if rows["group"].is_sorted() else rows.sort("group", maintain_order=True)

    def named(rows: pl.DataFrame) -> pl.DataFrame:
        keys = {} if "series" in rows.columns else group_column(study, rows["group"].to_numpy())
        return pl.DataFrame(keys | rows.drop("group").to_dict())

    return long_table(study, (named(rows) for key in sorted(by_run) for rows in ordered(*key)))


def any_left_out(study: Study) -> bool:
    """Whether a model with some forecasts falls short of --min-coverage."""
    return bool((~study.kept & (study.coverage > 0)).any())


def digest(content: bytes | memoryview) -> int:
    """64 bits that tell different contents apart."""
    return int.from_bytes(hashlib.sha1(content, usedforsecurity=False).digest()[:8])


def as_named(study: Study, saved: pl.DataFrame) -> pl.DataFrame:
    """Undo the apostrophe that a CSV table puts before a name that a spreadsheet would run."""
    known = {"model": pl.Series(study.archive.models), "series": study.archive.series}
    for key in known.keys() & saved.columns:
        name, names = pl.col(key), known[key].implode()
        bare = name.str.strip_prefix("'")
        escaped = bare.is_in(names) & ~name.is_in(names)
        saved = saved.with_columns(pl.when(escaped).then(bare).otherwise(name))
    return saved
