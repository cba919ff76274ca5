"""A first, cheap pass over the key columns: the names, and which series share a block."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
import polars as pl

from fmx.archive import limits
from fmx.archive.keys import Integers
from fmx.archive.lookup import Lookup
from fmx.archive.runner import Runner
from fmx.archive.runs import Runs
from fmx.archive.store import Held, Store
from fmx.arrays import Floats, Ints
from fmx.errors import InputError
from fmx.readers.layout import MEAN, MEDIAN
from fmx.readers.names import SERIES_JOINER, tidy_name, tidy_names
from fmx.readers.reading import Reading
from fmx.readers.source import Slice, Source
from fmx.readers.truths import ANY_PART, SERIES_PART
from fmx.wording import count, listing, unknown

# Blocks depend on the data alone, so neither threads nor the memory budget change a sum.
BLOCK_VALUES = 1 << 21
_MERGE_ROWS = 1 << 21
_ROWS_PER_KEPT_RUN = 16
_READ_BYTES = 1 << 25  # Reading so little at a time reuses memory, where more must be fresh.

# A forecast's variant: one of these, then the quantile levels in order, then the samples.
POINT, MEDIAN_OUTPUT, MEAN_OUTPUT, FIRST_LEVEL = range(4)


Names = dict[str, Runs]
"""Some columns of names, by role."""


@dataclass(frozen=True)
class Indexed:
    """A slice, with those of its names that came in long runs and so need not be read again."""

    part: Slice
    runs: Held[Names] = field(default_factory=lambda: Held({}))


@dataclass(frozen=True)
class Catalog:
    series_keys: pl.Series
    models: list[str]
    levels: Floats
    samples: list[str]
    values: int
    """How many forecasts were read, at most."""
    block_starts: Ints
    """The first series of each block, and then the number of series."""
    last_slices: Ints
    """The last slice that may hold rows of each block."""

    @cached_property
    def series(self) -> pl.Series:
        return self.series_keys.str.replace_all(SERIES_JOINER, "/", literal=True)

    @cached_property
    def lookups(self) -> dict[str, Lookup]:
        names: dict[str, Any] = {
            "series": self.series_keys,
            "model": self.models,
            "sample": self.samples,
        }
        return {
            role: Lookup(pl.Series(own, dtype=pl.String)) for role, own in names.items() if len(own)
        }

    @cached_property
    def block_of(self) -> Integers:
        """Each series' block."""
        sizes = np.diff(self.block_starts)
        return np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes))).repeat(sizes)

    @property
    def is_tidy(self) -> bool:
        """Whether no name is blank, has stray spaces, or spells an accent in two characters."""
        keys = self.series_keys.to_frame("name")
        same = keys.select(tidy_name(pl.col("name")).eq_missing(pl.col("name")).all()).item()
        return same and tidy_names(self.models) == self.models

    @property
    def first_sample(self) -> int:
        return FIRST_LEVEL + len(self.levels)

    @property
    def variants(self) -> int:
        return self.first_sample + len(self.samples)

    def variant_of(self, levels: Floats) -> Ints:
        """NaN is a point forecast."""
        known = np.array([MEDIAN, MEAN, *self.levels, np.nan])
        variants = [MEDIAN_OUTPUT, MEAN_OUTPUT, *range(FIRST_LEVEL, self.first_sample), POINT]
        order = known.argsort()
        return np.take(variants, order)[np.searchsorted(known[order] + 1e-7, levels)]

    def describe(self, variant: int) -> str:
        if variant < FIRST_LEVEL:
            return ("forecasts", "medians", "means")[variant]
        if variant < self.first_sample:
            return f"{self.levels[variant - FIRST_LEVEL]:g} quantiles"
        return "values of one sample"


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
        return replace(source, canonical=lambda raw: canonical(raw).filter(wanted))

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
        slices = [part for source in reading.forecasts for part in source.slices(size)]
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
    sizes: list[pl.DataFrame] = []
    names: dict[str, set] = {"model": set(), "level": set(), "sample": set()}
    spans = []
    for part, rows, found, runs in chain.from_iterable(
        runner.map(_index_slice, slices, "Indexing")
    ):
        sizes.append(rows)
        if rows.height:
            held = store.hold(
                runs, sum(int(2 * own.values.estimated_size()) for own in runs.values())
            )
            spans.append(
                (str(rows["series"].min()), str(rows["series"].max()), Indexed(part, held))
            )
        if sum(map(len, sizes[1:])) > _MERGE_ROWS:
            sizes = [_merged(sizes)]
        for role, values in found.items():
            names[role].update(values)
        _check_limits(names)
    series = _merged(sizes).sort("series")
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
    block_starts = _plan_blocks(series["values"].to_numpy())
    # Reading in order of series finishes blocks early, even where rows come model by model.
    spans.sort(key=lambda span: span[0])
    last_slices = np.zeros(len(block_starts) - 1, np.int64)
    first_names = series["series"].gather(block_starts[:-1]).to_list()
    for number, (low, high, _) in enumerate(spans):
        last_slices[bisect_right(first_names, low) - 1 : bisect_right(first_names, high)] = number
    catalog = Catalog(
        series_keys=series["series"],
        models=sorted(names["model"]),
        levels=levels,
        samples=sorted(names["sample"] - {None}, key=lambda name: (len(name), name)),
        values=int(series["values"].sum()),
        block_starts=block_starts,
        last_slices=last_slices,
    )
    return catalog, [part for _, _, part in spans]


def _index_slice(part: Slice) -> list[tuple[Slice, pl.DataFrame, dict[str, list], Names]]:
    """The slice in parts, each with its series' sizes, its other names and its long runs."""
    roles = [role for role in ("model", "level", "sample") if role in part.frame.collect_schema()]
    keys = part.collect(part.frame.select("series", *roles))
    for role in ("series", "model"):
        if role in keys.columns and keys[role].has_nulls():
            raise InputError(
                f"{part.name}: a forecast has an empty {role}. Fill it in or remove the row."
            )
    size = _READ_BYTES // (8 * (len(part.values) + 4))
    if keys.height != part.rows or keys.height <= 2 * size:
        return [(part, *_names_in(part, keys))]
    # Polars' chunks are the file's row groups, and a cut inside one would decode it twice.
    ends = np.cumsum(keys["series"].chunk_lengths())
    cuts = [0, *ends[:-1][np.diff(ends // size) > 0].tolist(), keys.height]
    return [(part.within(a, b), *_names_in(part, keys[a:b])) for a, b in pairwise(cuts)]


def _names_in(part: Slice, keys: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, list], Names]:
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
    sizes = runs["series"].counts().select(series="name", values=pl.col("rows") * len(part.values))
    return sizes, found, few


def _merged(sizes: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(sizes).group_by("series").sum()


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


def _plan_blocks(sizes: Ints) -> Ints:
    """Runs of series that hold about BLOCK_VALUES when each is padded to the longest."""
    starts = [0]
    while starts[-1] < len(sizes):
        ahead = sizes[starts[-1] :][: BLOCK_VALUES // sizes[starts[-1]] + 1]
        padded = np.maximum.accumulate(ahead) * np.arange(1, len(ahead) + 1)
        starts.append(starts[-1] + max(1, int(np.searchsorted(padded, BLOCK_VALUES, "right"))))
    return np.array(starts)


def match_truths(source: Source, catalog: Catalog, notes: list[str]) -> Source:
    """Give `series` to truths that are wide, or have only some of the series columns."""
    have, canonical = source.frame.collect_schema(), source.canonical
    if "series" in have:
        return source
    keys = catalog.series_keys.to_frame("series")
    split = pl.col("series").str.split(SERIES_JOINER)
    if ANY_PART in have:
        return _match_wide(source, keys, split)
    parts = [name for name in have if name.startswith(SERIES_PART)]
    keys = keys.with_columns(
        split.list.get(int(part.removeprefix(SERIES_PART))).alias(part) for part in parts
    )
    shared = keys.filter(pl.struct(parts).is_duplicated()) if parts else keys
    if shared.height > 1:
        first = shared.join(shared.head(1).select(parts), on=parts) if parts else shared
        alike = listing(first["series"].str.replace_all(SERIES_JOINER, "/").sort(), 3)
        notes.append(
            f"{source.name} does not tell some series apart, so they share truths: {alike}."
        )

    def joined(raw: pl.LazyFrame) -> pl.LazyFrame:
        rows = canonical(raw)
        return rows.join(keys.lazy(), on=parts) if parts else rows.join(keys.lazy(), how="cross")

    return replace(source, canonical=joined)


def _match_wide(source: Source, keys: pl.DataFrame, split: pl.Expr) -> Source:
    """A column names a series in whole or by any one part; failing that, in another case."""
    canonical, name = source.canonical, pl.col("name")
    spellings = split.list.concat(split.list.join("/")).list.unique()
    keys = keys.with_columns(name=spellings).explode("name")
    columns = canonical(source.raw.head(1)).select(ANY_PART).collect()
    exact = keys.join(columns, left_on="name", right_on=ANY_PART, coalesce=False)
    folded = keys.join(exact, on="series", how="anti").join(
        columns.join(exact, on=ANY_PART, how="anti"),
        left_on=name.str.to_lowercase(),
        right_on=pl.col(ANY_PART).str.to_lowercase(),
    )
    pairs = pl.concat([exact, folded]).select("series", ANY_PART).unique().lazy()
    return replace(source, canonical=lambda raw: canonical(raw).join(pairs, on=ANY_PART))
