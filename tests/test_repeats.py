"""Holding repeated columns once changes no cell, and what is said to repeat does."""

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from fmx.repeats import Cycle, RepeatingRows

CELLS = st.sampled_from([0.0, -0.0, 1.5, float("nan"), None])


def added(frame, batch_rows):
    rows = RepeatingRows()
    for batch in frame.iter_slices(batch_rows):
        rows.add(pl.DataFrame(batch.to_dict(as_series=False), batch.schema))
    return rows


def for_each_model(truths, models):
    cells = pl.DataFrame({"truth": truths}, {"truth": pl.Float64}).with_row_index("cell")
    return pl.concat(cells.with_columns(model=pl.lit(n, pl.UInt8)) for n in range(models))


@settings(max_examples=200)
@given(
    st.lists(CELLS, min_size=1, max_size=8),
    st.integers(1, 5),
    st.integers(1, 9),
    st.lists(st.tuples(st.integers(0, 39), CELLS), max_size=2),
    st.sets(st.integers(1, 39), max_size=1),
)
def test_every_cell_stays_as_it_was(truths, models, batch_rows, changes, dropped):
    frame = for_each_model(truths, models)
    for row, value in changes:
        frame[row % frame.height, "truth"] = value
    frame = frame.filter(~pl.int_range(pl.len()).is_in(list(dropped)))
    rows = added(frame, batch_rows)
    assert rows.joined().write_csv() == frame.write_csv()
    for name in rows.cycle.columns:
        cells = list(map(repr, frame[name]))
        assert cells == [cells[row % rows.cycle.rows] for row in range(len(cells))]


def test_later_models_use_the_first_ones_memory():
    rows = added(for_each_model([n / 7 for n in range(25)], 4), 10)
    assert rows.cycle == Cycle(25, frozenset({"cell", "truth"}))
    truth = rows.joined()["truth"]
    places = [truth[row : row + 1].to_numpy().ctypes.data for row in (7, 32, 57, 82, 8)]
    assert len(set(places[:4])) == 1 and places[4] != places[0]
