"""A long file repeats its cells for every model. They are held once, and still all checked."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from input_cases import assert_reads, forecasts, refused

from fmx.archive.cell_rows import CellRows
from fmx.archive.known_cells import KnownCells


def cells_at(numbers):
    numbers = np.array(numbers)
    return CellRows(numbers // 12, numbers // 3 % 4, numbers % 3, truth=numbers / 7)


def in_runs(numbers, cuts):
    return [cells_at(run) for run in np.split(numbers, sorted(cuts)) if len(run)]


CUTS = st.sets(st.integers(1, 35), max_size=5)


@given(st.sets(st.integers(0, 35), max_size=3), CUTS, CUTS)
def test_parts_are_the_same_cells_and_known_ones_take_no_new_memory(holes, first_cuts, cuts):
    known, first = KnownCells(), in_runs(np.arange(36), first_cuts)
    for run in first:
        assert [is_known for *_, is_known in known.parts(0, 5, run)] == [False]
    for run in in_runs(np.delete(np.arange(36), list(holes)), cuts):
        parts = list(known.parts(0, 6, run))
        assert [row for rows, *_ in parts for row in range(len(run))[rows]] == [*range(len(run))]
        for rows, cells, is_known in parts:
            np.testing.assert_equal(cells.columns(), run.take(rows).columns())
            assert is_known == any(np.shares_memory(cells.truth, own.truth) for own in first)
            assert is_known or holes


def test_cells_are_forgotten_with_their_piece():
    known = KnownCells()
    list(known.parts(0, 0, cells_at(range(6))))
    assert [is_known for *_, is_known in known.parts(0, 1, cells_at(range(6)))] == [False]


@pytest.fixture
def by_model(monkeypatch):
    """In slices of 16 rows, so that the two models' 24 are cut at different cells."""
    monkeypatch.setattr("fmx.archive.pieces._LONG_RUN", 1)
    monkeypatch.setattr("fmx.readers.source._ROWS_PER_SLICE", 16)
    return forecasts().sort("model", maintain_order=True)


@pytest.mark.parametrize("missing", [[], [3], [30], [3, 27], [16, 47]])
def test_models_with_different_cells_keep_their_own(by_model, missing):
    rows = by_model.filter(~pl.int_range(pl.len()).is_in(missing))
    assert_reads(rows, rows)


def test_a_truth_that_differs_in_a_later_model_is_still_refused(by_model):
    by_model[40, "truth"] = 1.0
    refused(by_model, "truth")
