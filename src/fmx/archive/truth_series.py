"""Find the series of truths that do not name theirs in full."""

from dataclasses import replace

import polars as pl

from fmx.archive.catalog import Catalog
from fmx.readers.names import SERIES_JOINER
from fmx.readers.source import Source
from fmx.readers.truths import ANY_PART, SERIES_PART
from fmx.wording import listing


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
