"""A large text file that lists the same cells for each model in turn is read a column a model."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from input_cases import assert_reads, forecasts, refused, save

import fmx

CELLS = forecasts().filter(model="naive").drop("model")
ODD = {"model": ["d"], "series": ["new"], "origin": [], "horizon": [9], "truth": [1.0]}
ODD["forecast"] = [float("inf")]


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr("fmx.readers.files._WORTH_TYPING", 0)
    monkeypatch.setattr("fmx.readers.text_codes.batch_rows", lambda _: 10)


def stacked(names=("b", "a", "c"), cells=CELLS):
    return pl.concat(
        cells.with_columns(pl.col("forecast") + 7 * number, model=pl.lit(name))
        for number, name in enumerate(names)
    )


def is_unstacked(archive, **options):
    return fmx.load(archive, **options).reading.forecasts[0].unstacked is not None


def outcome(archive):
    try:
        loaded = fmx.load(archive)
    except fmx.InputError as error:
        return str(error)
    return fmx.inspect(loaded).forecasts().collect().write_csv(), loaded.counts, loaded.notes


@pytest.mark.parametrize("models", [2, 3, 40])
def test_each_model_keeps_its_own_forecasts(tmp_path, models):
    rows = stacked([f"m{number * 7 % 41}" for number in range(models)])
    path = save(tmp_path / "a.csv", rows)
    assert is_unstacked(path)
    assert_reads(path, rows)


@pytest.mark.parametrize("name", ["{}.csv", "model={}/part.csv"])
def test_a_file_for_each_model(tmp_path, name):
    for (model,), rows in stacked().group_by("model"):
        save(tmp_path / name.format(model), rows.drop("model"))
    assert is_unstacked(tmp_path)
    assert_reads(tmp_path, stacked())


def test_decimal_commas_and_names_in_two_columns(tmp_path):
    rows = stacked().with_columns(size=pl.lit("small"))
    rows.write_csv(path := tmp_path / "a.csv", separator=";", decimal_comma=True)
    assert is_unstacked(path, column="model=model,size")
    expected = stacked().with_columns(pl.col("model") + "/small")
    assert_reads(path, expected, column="model=model,size")


@pytest.mark.parametrize(("role", "values"), [("quantile", [0.1, 0.5]), ("sample", ["x", "y"])])
def test_quantiles_and_samples(tmp_path, role, values):
    cells = CELLS.join(pl.DataFrame({role: values}), how="cross", maintain_order="left_right")
    rows = stacked(cells=cells.with_columns(pl.col("forecast") + pl.int_range(pl.len())))
    path = save(tmp_path / "a.csv", rows)
    assert is_unstacked(path)
    assert outcome(path) == outcome(save(tmp_path / "a.parquet", rows))


def test_tags_filters_and_tidy_names_still_apply(tmp_path):
    rows = stacked().with_columns(family=pl.col("model").replace({"a": "x", "b": "x"}))
    path = save(tmp_path / "a.csv", rows)
    assert is_unstacked(path)
    assert fmx.load(path).tags.rows() == [("a", "x"), ("b", "x"), ("c", "c")]
    assert_reads(path, stacked().filter(model="c"), models="c")
    assert_reads(path, stacked().filter(model="c"), where="family = 'c'")
    assert_reads(save(tmp_path / "b.csv", stacked([" b", "a ", "c"])), stacked())


def test_a_model_that_comes_twice_is_a_conflict(tmp_path):
    rows = stacked(["a", "b", "a"]).with_columns(run=pl.int_range(pl.len()) // CELLS.height)
    refused(save(tmp_path / "a.csv", rows), "model 'a' has two different forecasts", "'run'")


@settings(max_examples=60)
@given(
    st.integers(0, 3 * CELLS.height - 1),
    st.sampled_from([(name, value) for name, values in ODD.items() for value in (*values, None)]),
    st.sampled_from([0, 0, 0, 1]),
)
def test_one_odd_cell_anywhere_is_read_as_in_a_small_file(tmp_path, row, change, lost_rows):
    rows = stacked()
    rows[row, change[0]] = change[1]
    path = save(tmp_path / "a.csv", rows.head(rows.height - lost_rows))
    found = outcome(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fmx.readers.files._WORTH_TYPING", 1 << 30)
        assert found == outcome(path)
