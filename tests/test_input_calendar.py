"""Horizons are counted in steps of each series' own calendar."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_same, random_archive
from input_cases import assert_reads, forecasts, read, refused, save, truths

import fmx

LENGTH = 30
HOLIDAYS = ["2023-12-25", "2023-12-26", "2024-01-01"]
CALENDARS = {
    "10": pd.Index(range(1000, 1000 + 10 * LENGTH, 10)),
    "1h spring": pd.date_range("2021-03-27 10:00", periods=LENGTH, freq="h", tz="Europe/London"),
    "1h autumn": pd.date_range("2021-10-30 10:00", periods=LENGTH, freq="h", tz="Europe/London"),
    "1d spring": pd.date_range("2021-03-12", periods=LENGTH, tz="Europe/Berlin"),
    "1d autumn": pd.date_range("2021-10-22", periods=LENGTH, tz="America/New_York"),
    "1bd": pd.bdate_range("2023-12-04", periods=LENGTH, freq="C", holidays=HOLIDAYS),
    "1w": pd.date_range("2020-01-04", periods=LENGTH, freq="7D"),
    "4w": pd.date_range("2020-01-04", periods=LENGTH, freq="28D"),
    "1mo ends": pd.date_range("2019-01-31", periods=LENGTH, freq="ME"),
    "1mo last weekdays": pd.date_range("2019-01-31", periods=LENGTH, freq="BME"),
    "1q ends": pd.date_range("2015-03-31", periods=LENGTH, freq="QE"),
    "1y": pd.date_range("1960-01-01", periods=LENGTH, freq="YS"),
}


def counted():
    """A stride-one archive with one cell's rows dropped, and one truth of each period."""
    frame = random_archive(models=3, origins=15, horizons=5, history=11).drop("horizon")
    cell = (pl.col("origin") == 13) & (pl.col("time") == 15)
    lost = pl.col("model").is_null() & pl.col("time").is_in([4, 21])
    return frame.filter(~((cell.fill_null(False) | lost) & (pl.col("series") == "s0")))


def results(loaded):
    return [
        read(loaded).select("series", "model", "horizon", "forecast", "truth"),
        fmx.rashomon(loaded, scale="rolling", season=2).table("horizons"),
        fmx.rashomon(loaded).table("models"),
        fmx.volatility(loaded).table("models"),
    ]


@pytest.fixture(scope="module")
def expected():
    return results(fmx.load(counted()))


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
@pytest.mark.parametrize("name", CALENDARS)
def test_relabelled_times_give_identical_results(tmp_path, expected, name, suffix):
    labels = pl.Series(CALENDARS[name])
    frame = counted().with_columns(
        labels.gather(counted()[key]).alias(key) for key in ("origin", "time")
    )
    loaded = fmx.load(save(tmp_path / f"a{suffix}", frame))
    assert loaded.steps == [name.split()[0]] * 2
    for ours, theirs in zip(results(loaded), expected):
        assert_same(ours, theirs, 0)


def test_each_series_has_its_own_calendar():
    frames = []
    for number, name in enumerate(["1bd", "1w", "1mo ends", "1q ends"]):
        frame, labels = counted().filter(series="s0"), pl.Series(CALENDARS[name])
        times = [labels.gather(frame[key]).alias(key) for key in ("origin", "time")]
        frames.append(frame.with_columns(*times, series=pl.lit(str(number))))
    archive = pl.concat(frames)
    assert fmx.load(archive).steps == ["1bd", "1w", "1mo", "1q"]
    horizons = read(archive).group_by("series").agg("horizon")["horizon"].to_list()
    assert horizons == [read(counted().filter(series="s0"))["horizon"].to_list()] * 4


def windows(origins, horizons, unit="D"):
    origin = np.repeat(np.datetime64("2024-01-01", unit) + np.array(origins), len(horizons))
    horizon = np.tile(horizons, len(origins))
    columns = {"origin": origin, "horizon": horizon, "time": origin + horizon}
    frame = pl.DataFrame(
        {k: v if k == "horizon" else v.astype("M8[us]") for k, v in columns.items()}
    )
    return frame.with_columns(forecast=1.0, truth=pl.col("time").dt.epoch("s").sqrt() % 1 + 1)


@pytest.mark.parametrize(
    ("origins", "horizons"),
    [
        ([0, 30, 61, 200], [1, 2, 3]),
        ([0, 3, 10, 12, 19, 25, 28, 33, 37, 44, 50, 55], [1]),
        (range(4, 70, 7), [1, 2, 7, 14]),
        (range(20), [1, 7, 14]),
    ],
    ids=["far apart", "one step, uneven", "chosen horizons", "chosen horizons, daily"],
)
def test_origins_may_be_any_distance_apart(origins, horizons):
    frame = windows(origins, horizons)
    assert_reads(frame.drop("horizon"), frame)


@pytest.mark.parametrize(
    ("calendar", "origins"),
    [
        ({"weekmask": "Sun Mon Tue Wed Thu"}, range(10)),
        ({"holidays": ["2024-12-25"]}, range(14, 17)),
        ({"holidays": ["2024-12-25", "2025-01-01"]}, [14, 18]),
    ],
    ids=["another weekend", "one holiday in every window", "the same weekday twice"],
)
def test_holidays_that_every_window_spans(calendar, origins):
    days = pd.bdate_range("2024-12-02", periods=30, freq="C", **calendar)
    cells = [(days[origin], days[origin + h], h) for origin in origins for h in range(1, 6)]
    rows = read(pd.DataFrame(cells, columns=["origin", "time", "forecast"]))
    assert rows["horizon"].to_list() == rows["forecast"].to_list()


def test_swapped_origins_and_targets_are_refused():
    swapped = forecasts().drop("horizon", "truth").rename({"origin": "time", "time": "origin"})
    refused(swapped, "before its origin", "--column origin=")


def test_a_horizon_column_is_taken_as_given():
    frame = forecasts().with_columns(pl.col("horizon") - 2)
    assert_reads(frame, frame)


def test_without_times_the_step_is_the_options_then_the_truths():
    untimed = forecasts().drop("time", "truth")
    assert_reads(untimed, truth=truths())
    weekly = forecasts().select(
        "origin", "horizon", time=pl.col("origin") + pl.duration(weeks="horizon")
    )
    assert fmx.load(untimed, step="1w", truth=truths()).steps == ["1w", "1w"]
    assert_reads(untimed, weekly, step="1w", truth=truths())
    counts = pl.DataFrame({"origin": [100, 200], "horizon": 2, "forecast": 1.0})
    assert read(counts)["time"].to_list() == [102, 202]
    tens = pl.DataFrame({"time": [80, 90, 100], "truth": 1.0})
    assert read(counts, truth=tens)["time"].to_list() == [120, 220]


@pytest.mark.parametrize(
    ("frame", "step"),
    [
        (windows([0, 7, 14], range(1, 15)), "1d"),
        (windows([0, 24, 48], range(1, 49), "h"), "1h"),
        (windows([0, 3, 6], range(1, 7), "M"), "1mo"),
    ],
)
def test_without_times_inline_truths_settle_the_step(frame, step):
    assert fmx.load(frame.drop("time")).steps == [step]
    assert_reads(frame.drop("time"), frame)


def test_a_step_that_nothing_settles_is_refused():
    weekly = windows([0, 7, 14], [1, 2, 3]).drop("time")
    refused(weekly, "how long one horizon is", "--step")
    refused(weekly.drop("truth"), "--step")
    refused(windows([0, 7, 14], range(1, 15)).drop("time").with_columns(truth=0.0), "--step")
    for step in ("1", "0d", "fortnight"):
        refused(weekly, "--step is", step=step)


def test_month_ends_stay_month_ends():
    frame = pl.DataFrame({"origin": "2020-02-29", "horizon": [1, 2], "forecast": 1.0})
    assert read(frame, step="1mo")["time"].cast(str).to_list() == ["2020-03-31", "2020-04-30"]


def test_without_times_a_possible_holiday_is_refused():
    days = pl.Series(CALENDARS["1bd"])
    frame = pl.DataFrame({"origin": days[10], "horizon": range(1, 9), "forecast": 1.0})
    truth = pl.DataFrame({"time": days, "truth": 1.0})
    refused(frame, "2023-12-22", "holiday", "--step 1bd", truth=truth)
    assert fmx.load(frame, truth=truth[:12]).steps == ["1bd"]


def test_a_stray_date_is_named():
    frame = windows(range(0, 70, 7), [7, 14]).drop("horizon", "truth")
    stray = frame.with_columns(pl.col("time") + pl.duration(days=(pl.int_range(20) == 5).cast(int)))
    refused(stray, "2024-01-29 and 2024-01-30", "--step")
