"""Truth files, long and wide."""

from datetime import date

import polars as pl
import pytest
from input_cases import DAYS, assert_reads, forecasts, read, refused, save, truths

import fmx

BARE = forecasts().drop("truth")
WIDE = truths().pivot("series", values="truth")


@pytest.mark.parametrize(
    "names", ["unique_id ds y", "item_id timestamp target", "series day value", "Series When Sales"]
)
def test_long(tmp_path, names):
    frame = truths().rename(dict(zip(truths().columns, names.split())))
    assert_reads(BARE, truth=save(tmp_path / "t.csv", frame.to_pandas().to_csv()))


@pytest.mark.parametrize("time", ["date", "", "Datum"])
def test_wide(tmp_path, time):
    text = WIDE.rename({"time": time}).write_csv(date_format="%d.%m.%Y")
    assert_reads(BARE, truth=save(tmp_path / "t.csv", "Sales\n" + text))


def test_wide_from_pandas(tmp_path):
    frame = WIDE.to_pandas().set_index("time").rename_axis(None)
    frame.to_parquet(tmp_path / "t.parquet")
    assert_reads(BARE, truth=frame)
    assert_reads(BARE, truth=tmp_path / "t.parquet")


def test_wide_columns_match_in_any_letter_case():
    assert_reads(BARE, truth=WIDE.rename(str.upper))
    assert_reads(BARE, truth=WIDE.with_columns(ZÜRICH=0.0))


def test_series_that_the_truths_miss_are_named():
    truth = truths().with_columns(pl.col("series").replace("06", "6"))
    assert fmx.load(BARE, truth=truth).notes == ["No truth at all for series 06."]


def test_other_columns_in_a_long_truth():
    assert_reads(BARE, truth=truths().rename({"time": "When"}).with_columns(year=2024))
    one, truth = forecasts().filter(series="06"), truths().filter(series="06").drop("series")
    assert_reads(one.drop("truth"), one, truth=truth.with_columns(rate=1.0))


def test_a_wide_series_may_be_called_y():
    renamed = forecasts().with_columns(pl.col("series").replace("06", "y"))
    assert_reads(renamed.drop("truth"), renamed, truth=WIDE.rename({"06": "y"}))


def test_row_numbers_are_not_taken_for_an_unrecognised_time():
    archive = pl.DataFrame({"series": "a", "origin": [1], "horizon": [1], "forecast": [1.0]})
    truth = pl.DataFrame({"series": "a", "tick": [1, 2, 3], "y": [10.0, 20.0, 30.0]}).to_pandas()
    refused(archive, "--column time=NAME", truth=truth)
    assert read(archive, truth=truth, column="time=tick")["truth"].to_list() == [20.0]


def test_truths_join_on_the_series_columns_that_they_have():
    both = pl.concat(BARE.with_columns(case=pl.lit(name)) for name in "ab")
    expected = pl.concat(forecasts().with_columns(pl.col("series") + f"/{name}") for name in "ab")
    options = {"column": "series=series,case"}
    assert_reads(both, expected, truth=truths(), **options)
    assert_reads(both, expected, truth=WIDE, **options)
    assert "share truths: 06/a, 06/b" in fmx.load(both, truth=truths(), **options).notes[0]


def test_several_truth_files_and_series_that_nobody_forecasts():
    unrelated = truths().with_columns(pl.col("series") + "x")
    assert_reads(BARE, truth=[truths().head(7), truths().tail(-5), unrelated])


def test_the_latest_vintage_counts():
    early = truths().with_columns(pl.col("truth") - 5, as_of=pl.lit("2024-9-30"))
    late = truths().filter(pl.col("time") > DAYS[0]).with_columns(as_of=pl.lit("2024-10-1"))
    result = fmx.inspect(BARE, truth=pl.concat([late, early]))
    assert result.counts["truths"] == truths().height
    assert_reads(BARE, truth=pl.concat([late, early]))


def test_float32_copies_are_the_same_truth_and_the_precise_one_counts():
    assert_reads(forecasts().cast({"truth": pl.Float32}), truth=truths())


def test_two_different_truths():
    changed = truths().with_columns(pl.col("truth") + (pl.col("time") == DAYS[7]))
    refused(forecasts(), "time 2024-01-15", "two different truths", truth=changed)
    refused(BARE, "--column series=", truth=truths().rename({"series": "shop"}))


def test_a_series_named_only_on_its_first_row(tmp_path):
    merged = truths().with_columns(pl.when(pl.col("time") == DAYS[0]).then("series"))
    refused(BARE, "t.csv", "empty 'series'", truth=save(tmp_path / "t.csv", merged))


def test_truths_for_no_series():
    misspelled = truths().with_columns(pl.col("series") + "!")
    refused(BARE, "'06!'", "'06'", truth=misspelled)


@pytest.mark.parametrize("inline", [False, True])
def test_one_series_with_shifted_truths_is_refused(inline):
    ends = pl.date_range(date(2020, 1, 1), date(2020, 8, 1), "1mo", eager=True).dt.month_end()
    rows = [(name, ends[2], time, 1.0, 2.0) for name in "ab" for time in ends[3:6]]
    archive = pl.DataFrame(rows, ["series", "origin", "time", "forecast", "truth"], orient="row")
    truth = pl.concat(
        pl.DataFrame({"series": name, "time": times, "truth": 2.0})
        for name, times in (("a", ends), ("b", ends.dt.month_start()))
    )
    archive = archive if inline else archive.drop("truth")
    refused(archive, "series 'b'", "2020-05-01", "2020-05-31", truth=truth)


@pytest.mark.parametrize("horizons", [[1], [1, 2], [1, 3]])
def test_history_rows_may_lie_between_windows_that_have_their_truths(horizons):
    stride = 2 * horizons[-1]
    cells = [
        (origin, origin + step) for origin in range(0, 5 * stride, stride) for step in horizons
    ]
    frame = pl.DataFrame(cells, ["origin", "time"], orient="row")
    frame = frame.with_columns(model=pl.lit("m"), forecast=1.0)
    everything = pl.DataFrame({"time": range(1, 5 * stride)}).with_columns(truth=pl.col("time") * 2)
    assert_reads(everything.join(frame, on="time", how="left"), frame)


def test_a_model_named_like_a_truth_is_refused(tmp_path):
    for name in ("naive", "history"):
        save(tmp_path / f"{name}.csv", forecasts().filter(model="naive").drop("model"))
    refused(tmp_path, "history.csv", "holds forecasts")
