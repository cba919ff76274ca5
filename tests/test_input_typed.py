"""A large text file is read in types that its first rows suggest. Later rows may not fit them."""

import polars as pl
import pytest
from input_cases import assert_reads, forecasts, nixtla, refused, save

import fmx
from fmx.archive.store import Store

HEADER, *LINES = forecasts().write_csv().splitlines()


@pytest.fixture(autouse=True)
def few_rows_tried(monkeypatch):
    monkeypatch.setattr("fmx.readers.files._WORTH_TYPING", 0)
    monkeypatch.setattr("fmx.readers.text._ROWS_TRIED", 5)


def saved(tmp_path, lines, above=()):
    return save(tmp_path / "a.csv", "\n".join([*above, HEADER, *lines, ""]))


def stored(path, **options):
    return fmx.load(path, **options).reading.forecasts[0].raw.collect_schema()


def with_last_truth(spelled):
    return [*LINES[:-1], LINES[-1].rpartition(",")[0] + spelled]


def test_numbers_are_parsed_and_times_and_names_coded_as_they_are_spelled(tmp_path):
    rows = nixtla().filter(unique_id="06")
    types = stored(path := save(tmp_path / "a.csv", rows))
    assert [types["y"], types["naive"]] == [pl.Float64] * 2
    assert [types["unique_id"], types["ds"], types["cutoff"]] == [pl.Enum] * 3
    assert_reads(path, forecasts().filter(series="06"))


@pytest.mark.parametrize(
    ("spelled", "dtype"), [(",", pl.Float64), (",NA", pl.Float64), (",#N/A", pl.String)]
)
def test_a_late_missing_value_is_missing(tmp_path, spelled, dtype):
    path = saved(tmp_path, with_last_truth(spelled))
    assert stored(path)["truth"] == dtype
    assert fmx.load(path).counts["forecasts"] == len(LINES)
    assert_reads(path)  # The other model's row has that truth.


def test_coded_names_are_tidied_chosen_and_compared_as_text(tmp_path):
    path = saved(tmp_path, [*LINES[:-1], LINES[-1].replace(",naive,", ", naive ,")])
    assert [stored(path)[name] for name in ("series", "model")] == [pl.Enum] * 2
    assert_reads(path)
    assert_reads(path, forecasts().filter(model="naive"), models="n*")
    path = saved(tmp_path, LINES[::-1])
    assert_reads(path, forecasts().filter(series="06"), where="series < 'A' OR series = 'absent'")


@pytest.mark.parametrize("key", ["model", "series", "origin", "time", "horizon"])
def test_a_key_that_only_the_folders_have(tmp_path, key):
    for (value,), rows in forecasts().group_by(key):
        save(tmp_path / f"{key}={value}" / "part.csv", rows.drop(key))
    assert stored(tmp_path)["forecast"] == pl.Float64
    assert_reads(tmp_path)


def test_a_late_bad_cell_is_named(tmp_path):
    refused(saved(tmp_path, with_last_truth(",12x")), "column 'truth' has '12x'")


@pytest.mark.parametrize("above", [[], ["Backtest" + "," * HEADER.count(",")]])
@pytest.mark.parametrize("empty", [",", ",NA"])
def test_lines_that_end_in_no_value_do_not_hide_a_short_one(tmp_path, empty, above):
    lines = with_last_truth(empty)
    lines[20] = lines[20].rpartition(",")[0]
    refused(saved(tmp_path, lines, above), f"line {22 + len(above)} has 6 cells")


def test_a_footnote_under_a_column_of_dates_is_no_date(tmp_path):
    text = forecasts().select("origin", pl.exclude("origin")).write_csv() + "Source: a backtest\n"
    assert_reads(save(tmp_path / "a.csv", text))


def test_coded_times_survive_a_spill(tmp_path):
    repeated = saved(tmp_path, LINES * 300)
    assert "Parquet" in fmx.load(repeated, memory="1MB").reading.forecasts[0].raw.explain()
    assert_reads(repeated, memory="1MB")


@pytest.mark.parametrize("spelled", [",NA", ",#N/A"])
def test_a_late_misfit_is_read_again_also_when_spilled(tmp_path, spelled):
    assert_reads(saved(tmp_path, LINES * 300 + with_last_truth(spelled)), memory="1MB")


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_codes_widen_as_names_keep_coming(tmp_path, monkeypatch, memory):
    monkeypatch.setattr("fmx.readers.text_codes.batch_rows", lambda _: 1000)
    copies = pl.DataFrame({"copy": [f" of store number {n}" for n in range(150)]})
    rows = copies.join(forecasts(), how="cross", maintain_order="left_right")
    rows = rows.with_columns(series=pl.col("series") + pl.col("copy")).drop("copy")
    path = save(tmp_path / "a.csv", rows)
    assert len(stored(path, memory=memory)["series"].categories) == 300
    assert_reads(path, rows, memory=memory)


def test_a_reading_that_fails_leaves_the_budget_to_the_next():
    store = Store(1000)
    with pytest.raises(pl.exceptions.PolarsError):
        store.keep(pl.LazyFrame({"truth": ["x"]}).cast(pl.Float64), 400)
    assert store.free == 500
