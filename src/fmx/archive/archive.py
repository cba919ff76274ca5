"""The validated archive, and `load`, which makes one."""

import os
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from fmx.archive.assembly import Assembler
from fmx.archive.block import Block
from fmx.archive.catalog import Catalog
from fmx.archive.cell_rows import Clash
from fmx.archive.clashes import explain
from fmx.archive.dealt import Dealt, Share, shares_of
from fmx.archive.indexing import Indexed, choose_models, index
from fmx.archive.known_cells import KnownCells
from fmx.archive.pieces import HeldPiece, cut, in_groups
from fmx.archive.runner import Progress, Runner
from fmx.archive.steps import parse_step
from fmx.archive.store import Store, machine_memory, parse_memory
from fmx.archive.truth_series import match_truths
from fmx.arrays import Ints
from fmx.errors import InputError
from fmx.readers.reading import Reading, read
from fmx.readers.roles import Pins
from fmx.readers.source import OTHER, Slice
from fmx.wording import count, listing

_LARGEST_SLICE = 1 << 28


@dataclass(eq=False, repr=False)
class Archive:
    """Forecasts and truths, checked once and held as dense blocks. Any command can reuse it."""

    reading: Reading
    catalog: Catalog
    blocks: list[Block]
    store: Store
    runner: Runner
    request: dict[str, Any]
    """The arguments that `load` was given."""

    def __repr__(self) -> str:
        return f"<fmx.Archive of {count(len(self.models), 'model')} x {len(self.series):,} series>"

    @property
    def models(self) -> list[str]:
        """Sorted, so the first of equals is the first by name."""
        return self.catalog.models

    @property
    def series(self) -> pl.Series:
        """Sorted."""
        return self.catalog.series

    @cached_property
    def horizons(self) -> Ints:
        """Sorted. A block may have only some of them."""
        return np.unique(np.concatenate([block.counts["horizons"] for block in self.blocks]))

    @property
    def has_split(self) -> bool:
        return bool(self.total("split"))

    @property
    def float32(self) -> bool:
        return self.reading.float32 or bool(self.total("rounded"))

    @cached_property
    def steps(self) -> list[str]:
        """Each series' step."""
        return [step for block in self.blocks for step in block.steps]

    def total(self, name: str) -> Any:
        return sum(block.counts[name] for block in self.blocks)

    def times(self, instants: Ints) -> pl.Series:
        """Origins or targets for a table. Midnights are dates, however the file stored them."""
        times = self.reading.clock.decode(instants)
        plain = times.dtype == pl.Datetime and not self.reading.clock.zone
        return times.cast(pl.Date) if plain and not self.total("timed") else times

    @cached_property
    def counts(self) -> dict[str, int]:
        return {
            "models": len(self.models),
            "series": len(self.series),
            "origins": max(block.counts["origins"] for block in self.blocks),
            "horizons": len(self.horizons),
            "quantiles": len(self.catalog.levels),
            "cells": self.total("cells"),
            "forecasts": self.total("forecasts"),
            "truths": self.total("truths"),
        }

    @cached_property
    def notes(self) -> list[str]:
        notes = list(self.reading.notes)
        if repeats := self.total("repeats"):
            notes.append(f"Dropped {count(repeats, 'exact repeat')} of a forecast.")
        infinite = self.total("infinite")
        if infinite.any():
            whose = listing(f"{self.models[m]} ({infinite[m]:,})" for m in np.flatnonzero(infinite))
            notes.append(f"Infinite forecasts count as missing: {whose}.")
        truthless = np.concatenate([b.counts["truths_by_series"] for b in self.blocks]) == 0
        if truthless.any() and not truthless.all():
            notes.append(f"No truth at all for series {listing(self.series.filter(truthless))}.")
        if holidays := self.total("holidays"):
            notes.append(
                f"Not counted as steps: {count(holidays, 'holiday')} that full windows skip."
            )
        return notes

    @cached_property
    def tags(self) -> pl.DataFrame:
        """A row for each model: `model`, and every other column that is constant within models."""
        parts = [
            part for source in self.reading.forecasts for part in source.slices(_LARGEST_SLICE)
        ]
        tags = pl.DataFrame({"model": self.models})
        found = [values for values in self.runner.map(_tag_values, parts, "Reading tags") if values]
        for name in dict.fromkeys(name for values in found for name in values):
            frames = [values[name] for values in found if name in values]
            pairs = pl.concat(frames, how="vertical_relaxed").unique()
            if pairs["model"].is_unique().all() and pairs[name].null_count() < pairs.height:
                tags = tags.join(pairs, on="model", how="left", maintain_order="left")
        return tags.rename(
            lambda name: name.removeprefix(OTHER) if name != OTHER + "model" else "model_part"
        )


def _tag_values(part: Slice) -> dict[str, pl.DataFrame]:
    """Up to two distinct values a model of each other column: two show that it is no tag."""
    have = part.frame.collect_schema()
    names = [
        name for name, dtype in have.items() if name.startswith(OTHER) and not dtype.is_nested()
    ]
    if "model" not in have or not names:
        return {}
    rows = part.collect(part.frame.select("model", *names))
    rows = rows.with_columns(pl.selectors.by_dtype(pl.Categorical, pl.Enum).cast(pl.String))
    return {name: rows.select("model", name).unique().group_by("model").head(2) for name in names}


def load(
    archive: Any,
    *,
    truth: Any = None,
    column: Pins | None = None,
    where: str | None = None,
    models: str | Sequence[str] | None = None,
    step: str | int | None = None,
    date_format: str | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    spill: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Archive:
    """Read and validate an archive.

    `archive` and `truth` are each a path, a glob, a folder, a Polars or pandas frame, or a list of
    those. The other arguments are the command line's options of the same names; `column` may also
    be a mapping such as `{"series": ["store", "item"]}`. `progress(step, done, total)` is called as
    work advances.
    """
    request = dict(locals())
    store = Store(parse_memory(memory), spill)
    runner = Runner(threads, scheduler, progress)
    if runner.remote:
        store.free = -1  # Workers can reach only what is on disk.
    reading = read(
        archive,
        truth,
        column=column,
        where=where,
        date_format=date_format,
        keep=store.keep,
        scratch=store.folder,
    )
    # With their spill, which is as large again, such files would take over the system's cache.
    store.bypass.active = 4 * sum(map(os.path.getsize, reading.paths)) > machine_memory()
    working_bytes = store.budget // (8 * (1 if runner.remote else runner.workers))
    size = min(_LARGEST_SLICE, max(working_bytes, 1 << 18))
    if models:
        names = models.split(",") if isinstance(models, str) else models
        reading.forecasts = choose_models(
            reading.forecasts, [name.strip() for name in names], runner, size
        )
    catalog, slices = index(reading, runner, store, size, where)
    truths = [match_truths(source, catalog, reading.notes) for source in reading.truths]
    truth_slices = [Indexed(part) for source in truths for part in source.slices(size)]

    keys, has_origins = _shared_keys(reading)
    pinned = None if step is None else parse_step(step, reading.clock)
    assemble = Assembler(catalog, reading.clock, pinned, has_origins, store, 2 * working_bytes)
    cutter = partial(cut, catalog=catalog, keys=keys, store=store, known=KnownCells())
    if 8 * catalog.values > store.free:  # Blocks will spill, but their pieces need not.
        store.headroom = store.budget // 4
    unread = deque(in_groups(truth_slices + slices, catalog, working_bytes // 2))
    del slices  # So that what each holds is freed once it is read.
    pieces = runner.map(
        cutter, (unread.popleft() for _ in range(len(unread))), "Reading", len(unread)
    )
    tasks = _finished_blocks(chain.from_iterable(pieces), catalog.last_slices + len(truth_slices))
    try:
        blocks = list(runner.map(assemble, tasks, "Arranging", len(catalog.last_slices)))
    except Clash as clash:
        raise explain(clash, reading, catalog) from None
    store.headroom = 0
    blocks.sort(key=lambda block: block.series.start)
    loaded = Archive(reading, catalog, blocks, store, runner, request)
    _check_contents(loaded, truth is not None)
    return loaded


def _shared_keys(reading: Reading) -> tuple[tuple[str, ...], bool]:
    """The cell columns to use: keys that every file has, and truths and splits that any has."""
    have = {source.name: set(source.frame.collect_schema()) for source in reading.forecasts}
    everywhere, anywhere = set.intersection(*have.values()), set.union(*have.values())
    for needed in ({"origin"} & anywhere, {"time", "horizon"}):
        if needed and not needed & everywhere:
            key = min(needed & anywhere)
            with_it, without = (
                next(n for n, c in have.items() if (key in c) == want) for want in (True, False)
            )
            raise InputError(
                f"{with_it} has a {key} column but {without} has none. Add it there too."
            )
    keys = {"time", "horizon"} & everywhere | {"truth", "split"} & anywhere | {"origin"}
    return tuple(sorted(keys)), "origin" in everywhere


def _finished_blocks(
    slices: Iterator[list[HeldPiece | Dealt]], last_slices: Ints
) -> Iterator[tuple[int, list[HeldPiece], list[Share]]]:
    """Hand on each block once its last slice is read, so that grouped rows are never spilled."""
    waiting: dict[int, list[HeldPiece]] = defaultdict(list)
    dealt: dict[int, list[Dealt]] = defaultdict(list)  # By the slice after which none is needed.
    for number, found in enumerate(slices):
        for part in found:
            if isinstance(part, Dealt):
                dealt[int(last_slices[part.blocks].max())].append(part)
            else:
                waiting[part.block].append(part)
        found.clear()  # So that a piece is freed with its block.
        for block in np.flatnonzero(last_slices == number).tolist():
            yield block, waiting.pop(block, []), shares_of(block, chain(*dealt.values()))
        dealt.pop(number, None)


def _check_contents(archive: Archive, truth_given: bool) -> None:
    reading = archive.reading
    if not archive.total("cells"):
        lacking = "has no point forecast: no point column, 0.5 quantile, median, mean or samples"
        problem = lacking if archive.total("forecasts") else "has only empty forecasts"
        raise InputError(
            f"{reading.forecasts[0].name} {problem}. Add one, or check --column forecast=NAME."
        )
    if truth_given and not archive.total("truth_rows"):
        source = reading.truths[-1] if reading.truths else None
        theirs = source.frame.head(1).collect().row(0)[0] if source and source.rows else "nothing"
        raise InputError(
            f"--truth has no truth for any of the archive's series: it has '{theirs}' where the"
            f" archive has '{archive.series[0]}'. Spell them alike, or pass --column series=NAME."
        )
