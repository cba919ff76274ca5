"""Small archives on which other tools have gone wrong."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_refused, assert_same, cli, long_frame, random_archive, random_arrays
from input_cases import losses, read, refused, save

import fmx


def rows(*cells, names="model origin time forecast"):
    return pl.DataFrame(cells, names.split(), orient="row", strict=False)


def series(*values, **names):
    return pl.DataFrame({"time": range(1, len(values) + 1), "truth": values} | names)


def test_the_scale_does_not_see_the_future():
    archive = fmx.load(rows(("A", 3, 4, 6), ("A", 5, 6, 11)), truth=series(1, 2, 3, 4, 14, 24))
    assert losses(archive) == {"A": 7.5}
    assert losses(archive, scale="rolling") == {"A": 3.0}


def test_a_constant_series_is_left_out_and_named():
    truth = pl.concat([series(5, 5, 5, 5, series="a"), series(1, 2, 3, 4, series="b")])
    cells = [("a", "A", 6), ("b", "A", 5), ("a", "B", 6), ("b", "B", 6)]
    archive = rows(*cells, names="series model forecast").with_columns(origin=3, time=4)
    assert losses(archive, truth=truth) == {"A": 1, "B": 2}
    assert any("series a." in note for note in fmx.rashomon(archive, truth=truth).notes)


def test_seasons(tmp_path):
    archive = pl.concat([rows(("A", 6, 7, 8)), series(1, 3, 2, 4, 3, 5, 6)], how="diagonal")
    assert losses(archive, season=1) == {"A": 1.25}
    assert losses(archive, season=2) == {"A": 2.0}
    assert_refused(cli("rashomon", save(tmp_path / "a.csv", archive), "--season", 0), "--season")


def test_a_model_cannot_win_by_failing():
    columns = {"y": [10, 10, 100], "A": [11, 11, 90], "B": [12.0, 12.0, np.nan]}
    archive = pl.DataFrame({"cutoff": [1, 2, 3], "ds": [2, 3, 4]} | columns)
    assert losses(archive, loss="mae") == {"A": 1, "B": 2}
    assert any("1 cell dropped" in note for note in fmx.rashomon(archive, loss="mae").notes)


@pytest.mark.parametrize("order", ["ABCD", "DCBA", "BDAC"])
@pytest.mark.parametrize("rule", [{"eps": 0}, {"rule": "mcs"}])
def test_ties_and_copies(order, rule):
    a = np.tile([1.0, 2.0], 20)
    errors = {"A": a, "B": 3 - a, "C": a, "D": a + 5}
    keys = {"cutoff": np.arange(40), "ds": np.arange(40) + 1, "y": 0.0}
    archive = pl.DataFrame(keys | {name: errors[name] for name in order})
    table = fmx.rashomon(archive, loss="mae", **rule).table("models")
    assert table.filter("member")["model"].to_list() == ["A", "B", "C"]
    assert np.isfinite(table.select("loss", pl.col("^p_value$")).to_numpy()).all()


def quantiles(truth, *cells):
    return rows(*cells, names="model quantile forecast").with_columns(origin=1, time=2, truth=truth)


def test_crossed_quantiles_are_scored_as_given():
    result = fmx.rashomon(quantiles(10, ("A", 0.1, 12), ("A", 0.5, 10), ("A", 0.9, 8)), loss="wis")
    assert result.table("models")["loss"][0] == pytest.approx(2.4)
    assert any("cross" in note and "1" in note for note in result.notes)


def test_only_shared_levels_are_scored():
    archive = quantiles(0, ("A", 0.1, -1.0), ("A", 0.5, 1.0), ("A", 0.9, 2.0), ("B", 0.5, 0.8))
    assert losses(archive, loss="wis") == pytest.approx({"A": 1.0, "B": 0.8})


def test_an_hour_that_happens_twice(tmp_path):
    targets = [f"2021-10-31 {time}" for time in ("01:00+01:00", "01:00+00:00", "02:00+00:00")]
    text = pl.DataFrame(
        {"origin": "2021-10-31 00:00+01:00", "time": targets, "forecast": [1, 2, 3]}
    )
    zoned = pl.col("origin", "time").str.to_datetime("%F %H:%M%:z", time_zone="Europe/London")
    for path, frame in (("a.csv", text), ("a.parquet", text.with_columns(zoned))):
        cells = read(save(tmp_path / path, frame))
        assert cells["horizon"].to_list() == cells["forecast"].to_list() == [1, 2, 3]


def test_month_ends():
    ends = [date(2020, 1, 31), date(2020, 2, 29), date(2020, 3, 31), date(2020, 4, 30)]
    archive = rows(*(("A", ends[o], ends[o + h], 1.0 + o) for o in (0, 1) for h in (1, 2)))
    assert read(archive)["horizon"].to_list() == [1, 2, 1, 2]
    assert fmx.volatility(archive).table("models")["n"].to_list() == [1]
    starts = pl.DataFrame({"time": [end.replace(day=1) for end in ends], "truth": 1.0})
    refused(archive, "2020-03-01", "2020-03-31", truth=starts)


def test_float32_rounding_is_not_movement():
    forecasts, observed, _ = random_arrays(models=3, origins=20)
    forecasts[0] = observed[:, 9:29, None]
    exact = long_frame(forecasts, observed)
    results = [
        fmx.multiplicity(frame, eps=100) for frame in (exact, exact.cast({"forecast": pl.Float32}))
    ]
    assert_same(*(result.table("decisions") for result in results), 1e-4)
    chosen = pl.col("distance").is_in(["direction", "shape"])
    assert_same(*(result.table("statistics").filter(chosen) for result in results), 1e-4)


@pytest.mark.parametrize("with_history", [False, True])
def test_weekly_origins_with_business_day_horizons_and_holidays(with_history):
    holidays = ["2024-12-25", "2024-12-26", "2025-01-01", "2025-01-20"]
    days = pd.bdate_range("2024-11-01", "2025-02-28", freq="C", holidays=holidays)
    fridays = pd.date_range("2024-12-06", periods=9, freq="W-FRI")
    archive = rows(*(("A", day, time, 1.0) for day in fridays for time in days[days > day][:5]))
    truth = pd.DataFrame({"time": days, "truth": 1.0}) if with_history else None
    assert read(archive, truth=truth)["horizon"].to_list() == [1, 2, 3, 4, 5] * 9


def test_windows_that_do_not_overlap(tmp_path):
    path = save(tmp_path / "a.parquet", random_archive(horizons=4, stride=4))
    for command in ("volatility", "ensemble"):
        assert_refused(cli(command, path), "overlap")
    trajectories = fmx.multiplicity(path, eps=10).table("statistics")["trajectory"]
    assert set(trajectories.drop_nulls()) == {"forecast", "error"}


def test_the_cumulative_ensemble_does_not_use_the_future():
    archive = rows(*(("A", o, o + h, o - 1.0) for o in (1, 2, 3) for h in (1, 2)))
    blended = fmx.ensemble(archive, method="cumulative").forecasts().lazy().collect()
    assert blended.sort("origin", "horizon")["forecast"].to_list() == [0, 0, 0.5, 1, 1.5, 2]
