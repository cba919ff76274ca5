"""A first, cheap pass over the columns of names, which makes the catalog."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain, pairwise

import numpy as np
import polars as pl

from fmx.archive import limits
from fmx.archive.catalog import Catalog, plan_blocks
from fmx.archive.census import Census, Counted, Met, Numbered
from fmx.archive.runner import Runner
from fmx.archive.runs import CODING_TRIAL_ROWS, Runs, are_worth_coding
from fmx.archive.store import Held, Store
from fmx.errors import InputError
from fmx.frames import Coder
from fmx.readers.layout import MEAN, MEDIAN
from fmx.readers.names import tidy_names
from fmx.readers.reading import Reading
from fmx.readers.source import CODED, Slice, Source
from fmx.wording import count, listing, unknown

_ROWS_PER_KEPT_RUN = 16
_ROWS_PER_TRIED_ROW = 8
_READ_BYTES = 1 << 25  # Reading so little at a time reuses memory, where more must be fresh.

Names = dict[str, Runs]
"""Some columns of names, by role."""


@dataclass(frozen=True)
class Indexed:
    """A slice, with those of its names that take little room and so need not be read again."""

    part: Slice
    runs: Held[Names] = field(default_factory=lambda: Held({}))
    met: Held[Numbered] | None = None
    """Where series are scattered, each row's."""


@dataclass(frozen=True)
class _Seen:
    part: Slice
    series: Counted
    span: tuple[str, str] | None
    """The first and the last series by name; None without rows."""
    names: dict[str, list]
    """The other roles' distinct names."""
    runs: Names

    def held(self, store: Store) -> Indexed:
        size = sum(own.size for own in self.runs.values())
        numbered = self.series.numbered
        met = store.hold(numbered, numbered.size) if numbered and numbered.is_small else None
        runs = store.hold(self.runs, size)
        for held in (runs, met):
            if held and held.file:
                store.bypass.release(held.file.path)
        store.bypass.release(self.part.name)
        return Indexed(self.part, runs, met)


def choose_models(
    sources: list[Source], patterns: list[str], runner: Runner, size: int
) -> list[Source]:
    """Keep the models that match a name or a glob, as early in the scan as possible."""
    slices = [part for source in sources for part in source.slices(size)]
    found = runner.map(_models_in, slices, "Finding models")
    spellings = sorted({name for names in found for name in names})
    tidy = dict(zip(spellings, tidy_names(spellings)))
    names = sorted({name for name in tidy.values() if name})
    chosen: set[str] = set()
    for pattern in patterns:
        matches = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
        if not matches:
            raise unknown("model in --models", pattern, names)
        chosen.update([pattern] if pattern in matches else matches)
    chosen = {spelled for spelled, name in tidy.items() if name in chosen}

    def narrowed(source: Source) -> Source:
        values = [value for value in source.values if value.model is None or value.model in chosen]
        if all(value.model for value in values):
            return replace(source, values=values)
        canonical, wanted = source.canonical, pl.col("model").is_in(sorted(chosen))
        return replace(source, canonical=lambda raw: canonical(raw).filter(wanted), unstacked=None)

    return [source for source in map(narrowed, sources) if source.values]


def _models_in(part: Slice) -> list[str]:
    if part.values[0].model is not None:
        return [value.model for value in part.values if value.model]
    return part.collect(part.frame.select(pl.col("model").unique()))["model"].to_list()


def index(
    reading: Reading, runner: Runner, store: Store, size: int, where: str | None
) -> tuple[Catalog, list[Indexed]]:
    """The catalog and the slices that it numbers. Names are tidied only if one needs it."""

    def attempt() -> tuple[Catalog, list[Indexed]]:
        sources = [source.unstacked or source for source in reading.forecasts]
        slices = [part for source in sources for part in source.slices(size)]
        return _index(slices, runner, store, where)

    catalog, slices = attempt()
    if not catalog.is_tidy:
        reading.forecasts = [source.tidied() for source in reading.forecasts]
        catalog, slices = attempt()
    for noun, names in (("series", catalog.series), ("models", pl.Series(catalog.models))):
        if alike := _look_alikes(names):
            reading.notes.append(
                f"Read as different {noun}, though spelled alike: {listing(alike)}."
            )
    return catalog, slices


_PADDING = r"(^|[^\w.])0+(\d)|(\d)\.0$"  # Zeros after a decimal point change the number.


def _look_alikes(names: pl.Series) -> list[str]:
    """Names that differ only in letter case, or as 06, 6 and 6.0 do."""
    folded = names.cast(pl.String).str.to_lowercase().str.replace_all(_PADDING, "$1$2$3")
    return names.filter(folded.is_duplicated()).to_list()


def _index(
    slices: list[Slice], runner: Runner, store: Store, where: str | None
) -> tuple[Catalog, list[Indexed]]:
    census = Census()
    names: dict[str, set] = {"model": set(), "level": set(), "sample": set()}
    spans = []
    work = partial(_index_slice, few=_few_and_shuffled(max(slices, key=lambda part: part.rows)))
    tasks = ((part, census.met) for part in slices)
    for seen in chain.from_iterable(runner.map(work, tasks, "Indexing", len(slices))):
        census.add(seen.series)
        if seen.span:
            spans.append((*seen.span, seen.held(store)))
        for role, values in seen.names.items():
            names[role].update(values)
        _check_limits(names)
    series, sizes, of_met = census.sorted()
    if series.is_empty():
        if where:
            raise InputError(
                f'--where "{where}" matches no forecast. Check its values and spelling.'
            )
        raise InputError(f"{slices[0].name} has no forecasts that fmx can score. Check its rows.")
    levels = np.array(sorted(names["level"] - {None, MEDIAN, MEAN}), float)
    for level in levels[~((levels >= 0) & (levels <= 1))]:
        raise InputError(
            f"{slices[0].name} has the quantile level {level:g}. Levels lie from 0 to 1."
        )
    block_starts = plan_blocks(sizes)
    # Reading in order of series finishes blocks early, even where rows come model by model.
    spans.sort(key=lambda span: span[0])
    last_slices = np.zeros(len(block_starts) - 1, np.int64)
    first_names = series.gather(block_starts[:-1]).to_list()
    for number, (low, high, _) in enumerate(spans):
        last_slices[bisect_right(first_names, low) - 1 : bisect_right(first_names, high)] = number
    catalog = Catalog(
        series_keys=series,
        of_met=of_met,
        models=sorted(names["model"]),
        levels=levels,
        samples=sorted(names["sample"] - {None}, key=lambda name: (len(name), name)),
        values=int(sizes.sum()),
        block_starts=block_starts,
        last_slices=last_slices,
    )
    return catalog, [part for _, _, part in spans]


def _few_and_shuffled(part: Slice) -> list[str]:
    """The roles to read as codes. One slice decides, since a trial decodes a whole row group."""
    have = part.frame.collect_schema()
    texts = [role for role in ("series", "model") if role in have and CODED + role not in have]
    if not texts or part.rows <= _ROWS_PER_TRIED_ROW * CODING_TRIAL_ROWS:
        return []
    trial = part.collect(part.frame.select(texts).head(CODING_TRIAL_ROWS))
    return [role for role in texts if are_worth_coding(trial[role])]


def _index_slice(task: tuple[Slice, Met], few: list[str]) -> list[_Seen]:
    """A large slice comes back in parts."""
    part, met = task
    roles = [role for role in ("model", "level", "sample") if role in part.frame.collect_schema()]
    keys = _read_names(part, roles, few)
    for role in ("series", "model"):
        if role in keys.columns and keys[role].has_nulls():
            raise InputError(
                f"{part.name}: a forecast has an empty {role}. Fill it in or remove the row."
            )
    size = _READ_BYTES // (8 * (len(part.values) + 4))
    if keys.height != part.rows or keys.height <= 2 * size:
        return [_names_in(part, keys, met)]
    # Polars' chunks are the file's row groups, and a cut inside one would decode it twice.
    ends = np.cumsum(keys["series"].chunk_lengths())
    cuts = [0, *ends[:-1][np.diff(ends // size) > 0].tolist(), keys.height]
    return [_names_in(part.within(a, b), keys[a:b], met) for a, b in pairwise(cuts)]


def _read_names(part: Slice, roles: list[str], few: list[str]) -> pl.DataFrame:
    """As codes where the source has them, or where a `few` are shuffled."""
    have = part.frame.collect_schema()
    stored = {role: CODED + role if CODED + role in have else role for role in ("series", *roles)}
    query = part.frame.select(**stored)
    if coded := [role for role in few if stored.get(role) == role]:
        # Only the streaming engine takes codes straight from Parquet's dictionaries.
        return part.collect(query.cast({role: Coder().dtype for role in coded}), "streaming")
    return part.collect(query)


def _names_in(part: Slice, keys: pl.DataFrame, met: Met) -> _Seen:
    roles = keys.columns[1:]
    runs = {column.name: Runs.of(column) for column in keys}
    found = {role: runs[role].values.unique().to_list() for role in roles}
    if keys.height:
        found["model"] = found.get("model", []) + [v.model for v in part.values if v.model]
        levels = [round(value.level, 6) for value in part.values if value.level is not None]
        found["level"] = found.get("level", []) + levels
    few = {
        role: own
        for role, own in runs.items()
        if role != "level" and len(own.values) * _ROWS_PER_KEPT_RUN <= keys.height
    }
    series = runs["series"].values
    span = (str(series.min()), str(series.max())) if keys.height else None
    return _Seen(part, met.count(runs["series"], len(part.values)), span, found, few)


def _check_limits(names: dict[str, set]) -> None:
    for role, noun, limit in (
        ("model", "model", limits.MODELS),
        ("level", "quantile level", limits.QUANTILE_LEVELS),
    ):
        if len(names[role] - {None}) > limit:
            raise InputError(
                f"The archive has more than the limit of {count(limit, noun)}, such as"
                f" {listing(sorted(names[role] - {None})[:3])}."
                " Check --column, or narrow it with --where."
            )
