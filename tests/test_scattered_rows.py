"""Counting and dealing the rows of shuffled files."""

import os
from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from input_cases import assert_reads, forecasts, refused, save

import fmx
from fmx.archive.census import Census
from fmx.archive.dealt import Dealt, Packed, joined, shares_of
from fmx.archive.lookup import Lookup
from fmx.archive.pieces import in_groups
from fmx.archive.runs import Runs
from fmx.archive.store import Store
from fmx.measures.kernels.layout import RECORDS_AT_ONCE

NAMES = st.lists(st.text("abc", min_size=1, max_size=3), max_size=40)
SPELLINGS = ["a", "b", "", "é", "a long name, not inline"]
HOUR = 3_600_000_000


@given(st.lists(st.tuples(NAMES, st.integers(1, 3), st.booleans()), min_size=1), st.integers(1, 3))
def test_a_census_counts_every_forecast_once_however_stale_its_names(slices, in_flight):
    census, expected, numbered = Census(), Counter(), []
    for first in range(0, len(slices), in_flight):
        met = census.met
        for names, width, in_runs in slices[first : first + in_flight]:
            rows = sorted(names * 4) if in_runs else names
            census.add(counted := met.count(Runs.of(pl.Series(rows, dtype=pl.String)), width))
            numbered += [(rows, counted.numbered)] if rows and counted.numbered else []
            expected.update(rows * width)
    names, sizes, places = census.sorted()
    assert list(zip(names, sizes)) == sorted(expected.items())
    for rows, own in numbered:
        assert names.gather(own.places(places, Lookup(names))).to_list() == rows


@given(
    st.lists(st.sampled_from([*SPELLINGS, None]), max_size=60),
    st.sampled_from([1, 4]),
    st.sampled_from([pl.String, pl.Enum(["unused", *SPELLINGS])]),
)
def test_runs_and_codes_spell_out_to_their_rows(names, length, dtype):
    rows = [name for name in names for _ in range(length)]
    runs = Runs.of(pl.Series(rows, dtype=dtype))
    assert runs.values.dtype == pl.String
    assert runs.values.gather(runs.by_row(np.arange(len(runs.values)))).to_list() == rows
    assert dict(runs.counts().group_by("name").sum().rows()) == Counter(rows)


@given(
    st.integers(0, 1000),
    st.lists(st.sampled_from([1, 7, HOUR, 2**40 + 1]), min_size=1, max_size=4),
    st.sampled_from([0, 1 << 30]),
)
def test_dealt_rows_come_back_to_their_block_unchanged(seed, units, budget):
    rng, store, firsts = (
        np.random.default_rng(seed),
        Store(budget),
        np.array([0, 3, 70_000, 70_001]),
    )
    slices = []
    for unit in units:
        size = rng.integers(1, rng.choice([60, 4 * RECORDS_AT_ONCE]))
        series = rng.choice([0, 2, 3, 400, 69_999, 70_000, 70_001, 70_005], size)
        slices.append(
            {
                "series": series.astype(np.int32),
                "time": rng.integers(-(2**50), 2**50) + unit * rng.integers(0, 300, size),
                "origin": rng.integers(-40_000, 40_000, size, np.int32),
                "horizon": rng.integers(-5, 5, size, np.int16),
                "channel": rng.integers(300, 320, size).astype(np.uint16),
                "split": rng.integers(0, 3, size, np.int8),
                "value": rng.normal(size=size),
            }
        )
    blocks = [(firsts.searchsorted(own["series"], "right") - 1).astype(np.uint8) for own in slices]
    # Reversed, a slice is packed alike.
    slices += [{name: values[::-1].copy() for name, values in slices[0].items()}]
    blocks += [blocks[0][::-1].copy()]
    ends = np.append(firsts, 70_006)
    packed = []
    for columns, block in zip(slices, blocks):
        cuts = np.unique([0, *rng.integers(0, len(block), 2), len(block)])
        chunks = [{name: own[a:b] for name, own in columns.items()} for a, b in pairwise(cuts)]
        packed.append(Packed.of(chunks, block, ends, {"value": 0}))
    dealt = Dealt.all_of(packed, store)
    assert len(dealt) < len(slices)
    everything = pl.concat(map(pl.DataFrame, slices))
    for block, first in enumerate(firsts.tolist()):
        found = [pl.DataFrame(columns) for columns, _ in joined(shares_of(block, dealt), first)]
        expected = everything.filter(np.concatenate(blocks) == block)
        assert pl.concat([everything.clear(), *found]).sort("value").equals(expected.sort("value"))


@pytest.fixture
def shuffled(monkeypatch):
    monkeypatch.setattr("fmx.archive.indexing._ROWS_PER_TRIED_ROW", 0)
    return forecasts().sample(fraction=1, shuffle=True, seed=0)


def test_a_name_that_only_a_parquet_dictionary_has_is_no_series(shuffled, tmp_path):
    path = save(
        tmp_path / "a.parquet", pl.concat([shuffled, shuffled.with_columns(series=pl.lit("x"))])
    )
    assert fmx.load(path, where="series <> 'x'").series.to_list() == ["06", "Zürich"]
    assert_reads(path, where="series <> 'x'")


def test_a_late_empty_name_among_coded_ones_is_refused(shuffled, tmp_path, monkeypatch):
    monkeypatch.setattr("fmx.archive.indexing.CODING_TRIAL_ROWS", 20)
    shuffled[-1, "series"] = None
    refused(save(tmp_path / "a.parquet", shuffled), "empty series")


@pytest.mark.parametrize("threads", [1, 3])
def test_scattered_series_are_read_once_and_dealt_together(monkeypatch, threads):
    """Rare series keep turning up for the first time, in most slices."""
    rng = np.random.default_rng(0)
    common = pl.DataFrame({"series": [f"store {n:04}" for n in range(600)]})
    rare = pl.DataFrame({"series": [f"store {n:04}, closed" for n in range(0, 600, 10)]})
    windows = pl.DataFrame({"origin": range(20)}).join(
        pl.DataFrame({"horizon": [1, 2]}), how="cross"
    )
    rows = pl.concat([common.join(windows, how="cross"), rare.join(windows[:1], how="cross")])
    rows = rows.with_columns(model=pl.lit("m"), truth=1.0, forecast=rng.normal(size=rows.height))
    monkeypatch.setattr("fmx.archive.catalog.BLOCK_VALUES", 2000)
    expected = fmx.inspect(rows.sort("series")).forecasts().collect()

    groups = []

    def watched(*arguments):
        groups.extend(in_groups(*arguments))
        return groups

    monkeypatch.setattr("fmx.archive.archive.in_groups", watched)
    monkeypatch.setattr("fmx.readers.source._ROWS_PER_SLICE", 512)
    mixed = fmx.load(rows.sample(fraction=1, shuffle=True, seed=0), threads=threads, memory="1MB")
    assert fmx.inspect(mixed).forecasts().collect().equals(expected)
    held = [indexed.met.get() for group in groups for indexed in group if indexed.met]
    assert any(len(numbered.new_rows) for numbered in held)
    assert max(map(len, groups)) > 1


@pytest.mark.parametrize("machine", [1, 1 << 40])
def test_only_an_archive_too_large_for_the_cache_is_dropped_from_it(monkeypatch, tmp_path, machine):
    rng, dropped = np.random.default_rng(0), set()
    rows = pl.DataFrame({"series": [f"store {n}" for n in range(600)]})
    rows = rows.join(pl.DataFrame({"origin": range(200)}), how="cross")
    rows = rows.with_columns(horizon=1, truth=1.0, forecast=rng.normal(size=rows.height))
    path = save(tmp_path / "m.parquet", rows.sample(fraction=1, shuffle=True, seed=0))
    monkeypatch.setattr("fmx.archive.catalog.BLOCK_VALUES", 2000)
    monkeypatch.setattr("fmx.archive.archive.machine_memory", lambda: machine)
    monkeypatch.setattr(
        "fmx.page_cache._release", lambda descriptor, _: dropped.add(os.fstat(descriptor).st_ino)
    )
    archive = fmx.load(path, memory="1MB")
    assert (
        fmx.inspect(archive)
        .forecasts()
        .collect()["forecast"]
        .sort()
        .equals(rows["forecast"].sort())
    )
    if machine == 1:
        assert {os.stat(path).st_ino} < dropped  # Spill too.
    else:
        assert not dropped
