"""Threads, the memory budget and the order of rows change no bit of any result."""

import errno
import gc
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import SAMPLE, assert_same, random_archive
from hypothesis import given
from hypothesis import strategies as st

import fmx
from fmx.analyses import trajectories
from fmx.archive import assembly, catalog, indexing, pieces, study
from fmx.archive.keys import distinct
from fmx.archive.store import Cube, Store
from fmx.page_cache import release_passed

COMMANDS = ["rashomon", "multiplicity", "frontier", "volatility", "ensemble", "stretch", "select"]


@pytest.fixture(scope="module")
def frame():
    points = random_archive(models=6, series=9, origins=60, horizons=6)
    points = points.filter(pl.int_range(pl.len()).mod(997) != 5)
    rows = points.drop_nulls("model")
    levels = {0.1: -1, 0.9: 1}
    quantiles = [
        rows.with_columns(pl.col("forecast") + shift, quantile=q) for q, shift in levels.items()
    ]
    return pl.concat([points, *quantiles], how="diagonal")


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut a small archive as finely as a large one is cut."""
    for module in (catalog, study, trajectories):
        monkeypatch.setattr(module, "BLOCK_VALUES", 15_000 if module is catalog else 1000)
    monkeypatch.setattr(assembly, "_BATCH_CELLS", 500)
    monkeypatch.setattr("fmx.analyses.common._GROUPS_SORTED", 1)


def tables(command, archive, **options):
    result = getattr(fmx, command)(archive, **options)
    return {name: result.table(name) for name in result.tables}


@pytest.mark.parametrize("per_series", [False, True])
@pytest.mark.parametrize("command", COMMANDS)
def test_same_bits_in_memory_and_spilled(frame, small_blocks, command, per_series):
    roomy = fmx.load(frame, threads=1)
    tight = fmx.load(frame.sample(fraction=1, shuffle=True, seed=0), threads=3, memory="1MB")
    tight.store.free = -1
    assert len(roomy.blocks) > 3 and all(block.point.in_memory for block in roomy.blocks)
    assert not all(block.point.in_memory and block.extras.in_memory for block in tight.blocks)
    expected = tables(command, roomy, per_series=per_series)
    for name, table in tables(command, tight, per_series=per_series).items():
        assert table.equals(expected[name]), name


@pytest.mark.parametrize("order", [["model", "quantile", "series"], ["series", "origin"]])
def test_rows_in_runs_give_the_bits_of_scattered_ones(frame, small_blocks, monkeypatch, order):
    expected = fmx.inspect(frame).forecasts().collect()
    monkeypatch.setattr(pieces, "_LONG_RUN", 4)
    monkeypatch.setattr(pieces.Packed, "of", None)  # Nothing may be scattered.
    assert fmx.inspect(frame.sort(order)).forecasts().collect().equals(expected)


@pytest.mark.parametrize("per_series", [False, True])
@pytest.mark.parametrize("command", COMMANDS)
def test_many_blocks_agree_with_one(frame, request, command, per_series):
    expected = tables(command, frame, per_series=per_series)
    request.getfixturevalue("small_blocks")
    for name, table in tables(command, frame, per_series=per_series).items():
        assert_same(table, expected[name])


@pytest.mark.parametrize("command", ["rashomon", "multiplicity", "volatility", "ensemble"])
def test_a_block_with_no_kept_model_adds_no_row_per_series(monkeypatch, command):
    frame = random_archive(models=3, series=3, origins=30, horizons=4)
    third = pl.col("origin").rank("dense") % 3 == pl.col("model").rank("dense") - 1
    middle = pl.col("series").rank("dense") == 2
    frame = frame.filter(~(third & middle).fill_null(False))
    expected = tables(command, frame, per_series=True)
    monkeypatch.setattr(catalog, "BLOCK_VALUES", 100)
    found = tables(command, frame, per_series=True)
    assert next(iter(found.values()))["series"].n_unique() == 2
    for name, table in found.items():
        assert_same(table, expected[name])


def test_a_dropped_result_gives_its_tables_back_to_the_budget(frame):
    archive = fmx.load(frame)
    free = archive.store.free
    result = fmx.multiplicity(archive, per_series=True)
    result.table("pairs")
    assert archive.store.free < free
    del result
    gc.collect()
    assert archive.store.free == free


@pytest.mark.parametrize("per_series", [False, True])
def test_one_series_cut_by_origin_agrees_with_it_whole(monkeypatch, per_series):
    frame = random_archive(models=30, series=1, origins=700, horizons=8)
    expected = tables("multiplicity", frame, eps=0.01, per_series=per_series)
    monkeypatch.setattr(trajectories, "BLOCK_VALUES", 1000)
    monkeypatch.setattr("fmx.analyses.multiplicity.tallies.BLOCK_VALUES", 1000)
    monkeypatch.setattr("fmx.analyses.multiplicity.disagreement.PAIR_TABLE", 10)
    archive = fmx.load(frame, memory="1MB")
    assert not archive.blocks[0].point.in_memory
    for name, table in tables("multiplicity", archive, eps=0.01, per_series=per_series).items():
        assert_same(table, expected[name])


@given(
    st.lists(
        st.tuples(*[st.sampled_from([-(2**60), -7, 0, 1, 86400, 86400 * 9, 2**55 + 1])] * 3),
        min_size=1,
    )
)
def test_distinct_ranks_rows_in_sorted_order(rows):
    ranks, first = distinct(*pl.DataFrame(rows, orient="row").to_numpy().T)
    assert [rows[index] for index in first] == sorted(set(rows))
    assert [rows[first[rank]] for rank in ranks] == rows


def test_spill_is_removed_with_the_archive(tmp_path):
    archive = fmx.load(SAMPLE, memory="16MB", spill=tmp_path)
    assert any(tmp_path.glob("*/*"))
    del archive
    gc.collect()
    assert not any(tmp_path.iterdir())


def test_a_full_disk_is_a_clear_error_and_leaves_nothing(tmp_path, monkeypatch):
    opened = Path.open

    def full(path, mode="r", *arguments, **options):
        if mode in ("wb", "ab") and len(list(tmp_path.glob("*/*"))) > 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return opened(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", full)
    with pytest.raises(fmx.InputError, match=r"No space left.*--spill"):
        fmx.load(SAMPLE, memory="1MB", spill=tmp_path)
    gc.collect()
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_removes_spill(tmp_path, stop):
    command = [sys.executable, "-m", "fmx", "multiplicity", SAMPLE, "--memory", "1MB"]
    with subprocess.Popen(
        command,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not any(tmp_path.glob("fmx-*/*")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        assert process.communicate()[1] == b""
    assert process.returncode == 128 + stop
    assert not any(tmp_path.glob("fmx-*"))


def test_a_slice_that_is_read_in_parts_gives_the_same_archive(frame, tmp_path, monkeypatch):
    frame.drop_nulls("model").write_parquet(path := tmp_path / "a.parquet", row_group_size=700)
    tasks = {}

    def exported():
        archive = fmx.load(path, progress=lambda step, _, total: tasks.update({step: total}))
        return fmx.inspect(archive).forecasts().collect(), tasks["Reading"]

    whole, few = exported()
    monkeypatch.setattr(indexing, "_READ_BYTES", 80_000)
    in_parts, many = exported()
    assert many > 10 * few and in_parts.equals(whole)


def test_a_spilled_cube_reads_the_same_when_it_is_mapped():
    values = np.random.default_rng(0).normal(size=(3, 2, 4, 5))
    cube = Cube(store := Store(0), values.shape)
    with cube.filling(0, 3) as rows:
        rows[...] = values
    assert not cube.in_memory and cube.opened().in_memory and Cube(store, (1, 9), True).in_memory
    for own in (cube, cube.opened()):
        np.testing.assert_array_equal(own.read([2, 0], 1), values[[2, 0], 1])
        flat, offsets = own.span(np.array([1]), slice(7, 11))
        np.testing.assert_array_equal(flat[offsets[0] + np.arange(7, 11)], values[1].ravel()[7:11])


def test_only_what_lies_a_stride_behind_leaves_the_page_cache(monkeypatch):
    released = []
    monkeypatch.setattr(os, "POSIX_FADV_DONTNEED", 4, raising=False)
    monkeypatch.setattr(os, "posix_fadvise", lambda *call: released.append(call[1:3]), False)
    for before, now in [(0, 9), (9, 12), (12, 19), (19, 20), (20, 29), (29, 55)]:
        release_passed(0, before, now, 10)
    assert released == [(0, 10), (0, 40)]  # Never (0, 0), which would mean the whole file.
