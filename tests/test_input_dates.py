"""Dates however they are written or stored."""

from datetime import date, datetime

import pandas as pd
import polars as pl
import pytest
from input_cases import assert_reads, forecasts, read, refused, save, truths

import fmx

pytestmark = pytest.mark.usefixtures("either_reading")


def spelled(frame, spelling):
    return frame.with_columns(pl.col(pl.Date).cast(pl.Datetime).dt.to_string(spelling))


def window(*times):
    """One origin and the targets after it."""
    return pl.DataFrame({"origin": times[0], "time": times[1:], "forecast": 1.0})


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y-%m-%d %H:%M:%S%.3f",
        "%Y-%m-%dT%H:%MZ",
        "%Y-%m-%d %H:%M:%S+05:30",
        "%Y/%m/%d",
        "%Y%m%d",
        "%d/%m/%Y",
        "%d.%m.%Y",
        "%d/%m/%y",
        "%-m/%-d/%Y",
        "%-m/%-d/%y %-I:%M %p",
        "%d-%b-%y",
        "%B %-d, %Y",
        "%a %d %b %Y",
    ],
)
def test_spellings_beside_stored_dates(tmp_path, spelling):
    path = save(tmp_path / "a.csv", spelled(forecasts().drop("truth", "horizon"), spelling))
    assert_reads(path, truth=truths())


def test_integers_that_are_dates():
    frame = spelled(forecasts(), "%Y%m%d").cast({"origin": int, "time": int})
    assert_reads(frame)
    assert_reads(frame.cast({"origin": float, "time": float}))


@pytest.mark.parametrize(
    ("texts", "first_target", "step"),
    [
        (["1998-11", "1998-12", "1999-01"], date(1998, 12, 1), "1mo"),
        (["199811", "199812", "199901"], date(1998, 12, 1), "1mo"),
        (["1998 Nov", "1998 Dec", "1999 Jan"], date(1998, 12, 1), "1mo"),
        (["2020Q3", "2020Q4", "2021Q1"], date(2020, 10, 1), "1q"),
        (["Q3 2020", "2020 Q4", "2021-Q1"], date(2020, 10, 1), "1q"),
        (["2020 W52", "2020-W53", "2021W01"], date(2020, 12, 28), "1w"),
    ],
)
def test_periods_as_text(texts, first_target, step):
    rows = read(window(*texts))
    assert (rows["time"][0], rows["horizon"].to_list()) == (first_target, [1, 2])
    assert fmx.load(window(*texts)).steps == [step]


@pytest.mark.parametrize(
    ("texts", "cause", "spelling", "first_target"),
    [
        (["01/02/2024", "01/03/2024", "01/04/2024"], "day-first", "%d/%m/%Y", date(2024, 3, 1)),
        (["01/02/2024", "01/03/2024", "01/04/2024"], "day-first", "%m/%d/%Y", date(2024, 1, 3)),
        (["24-01-15", "24-01-16", "24-01-17"], "first or last", "%y-%m-%d", date(2024, 1, 16)),
        (["Nov-23", "Dec-23", "Jan-24"], "not a date", "%b-%y", date(2023, 12, 1)),
        (["202451", "202452", "202501"], "a year and a week", "%G%V", date(2024, 12, 23)),
        ([202451, 202452, 202501], "a year and a week", "%G%V", date(2024, 12, 23)),
    ],
)
def test_doubtful_dates_need_a_format(texts, cause, spelling, first_target):
    refused(window(*texts), cause, "--date-format")
    rows = read(window(*texts), date_format=spelling)
    assert (rows["time"][0], rows["horizon"].to_list()) == (first_target, [1, 2])


def test_one_file_settles_the_order_for_the_others():
    early = spelled(truths().filter(pl.col("time") <= date(2024, 1, 12)), "%d/%m/%Y")
    result = fmx.inspect(spelled(forecasts(), "%d/%m/%Y"), truth=early)
    assert "dates are day-first (--date-format)" in result.facts["guesses"]
    assert result.forecasts().lazy().collect()["time"].min() == date(2024, 1, 8)


def test_bad_dates_are_named():
    refused(window("2024-02-28", "2024-02-29", "2024-02-30"), "'2024-02-30'", "not a date")
    refused(window("13/01/2024", "14/01/2024", "01/15/2024"), "not a date")
    refused(window("12/31/68", "12/31/69", "12/31/70"), "century")
    refused(window("15/01/24", "16/01/24"), "does not fit", date_format="%d/%m/%Y")
    refused(window("15/01/24", "16/01/24"), "--date-format", date_format="%Q")
    refused(window(1998.5, 1998.75), "'1998.5'", "not a whole number")
    refused(window("2024-01-01 00:00+01:00", "2024-01-01 01:00"), "no offset")
    refused(window(1, 2), "holds numbers", "holds dates", truth=truths())


@pytest.mark.filterwarnings("ignore:.*(BDay|PeriodDtype):FutureWarning")
@pytest.mark.parametrize(
    "frequency", ["M", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED", "D", "B", "h"]
)
def test_pandas_periods_in_frames_and_parquet(tmp_path, frequency):
    periods = pd.period_range("1969-12-25", periods=8, freq=frequency)
    frame = pd.DataFrame({"cutoff": periods[0], "y_pred": 1.0}, index=periods[1:])
    frame.to_parquet(tmp_path / "a.parquet")
    for archive in (frame, tmp_path / "a.parquet"):
        rows = read(archive)
        assert rows["time"].cast(pl.Datetime).to_list() == list(periods[1:].to_timestamp())
        assert rows["horizon"].to_list() == list(range(1, 8))


@pytest.mark.parametrize("zone", ["America/New_York", "UTC", "+01:00", "+05:30"])
def test_zones_from_pandas_match_truths_in_utc(tmp_path, zone):
    times = pd.date_range("2021-11-06 22:00", periods=7, freq="h", tz=zone).as_unit("ns")
    frame = pd.DataFrame({"cutoff": times[0], "ds": times[1:], "yhat": 1.0})
    truth = pd.Series(range(7), times.tz_convert("UTC"), name="y")
    frame.to_parquet(tmp_path / "a.parquet")
    archives = [frame, save(tmp_path / "a.csv", frame.to_csv())]
    if zone == "+05:30":
        refused(tmp_path / "a.parquet", "+05:30", "named zone")
    else:
        archives.append(tmp_path / "a.parquet")
    for archive in archives:
        rows = read(archive, truth=truth)
        assert rows["horizon"].to_list() == rows["truth"].to_list() == [1, 2, 3, 4, 5, 6]


def test_plain_dates_are_midnights_in_the_archives_zone():
    zoned = forecasts().with_columns(
        pl.col(pl.Date).cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo")
    )
    assert_reads(zoned.drop("truth"), zoned, truth=truths())


def test_a_dataframe_of_timestamps_takes_where_with_a_date():
    frame = window(datetime(2024, 1, 1, 22), datetime(2024, 1, 1, 23), datetime(2024, 1, 2, 0))
    assert read(frame, where="time < '2024-01-02'").height == 1
    assert read(frame, where="time <= '2024-01-01 23:00:00'").height == 1
