"""Where a block's series have the same cells and dates, the first is placed for all."""

from datetime import date, timedelta
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fmx
from fmx.archive.calendar import Calendar

SERIES, PAST, ORIGINS, HORIZONS = 3, 6, 4, 3
DAYS = [date(2024, 1, 1) + timedelta(days) for days in range(30)]
CALENDARS = {
    "daily": DAYS,
    "with a holiday": [day for day in DAYS if day.weekday() < 5 and day.day != 11],
    "monthly": [date(2020 + month // 12, 1 + month % 12, 1) for month in range(30)],
    "integers": list(range(0, 150, 5)),
}
ODD_TRUTHS = [None, float("inf"), -0.0, 1e9]


def archive(calendar="daily", history=PAST):
    """Two models' rows with their truths, and the first so many truths of each series."""
    times, rng = CALENDARS[calendar], np.random.default_rng(0)
    observed = rng.normal(50, 5, (SERIES, PAST + ORIGINS + HORIZONS))
    cells = [
        (f"s{s}", times[t], times[t + h], h, observed[s, t + h])
        for s in range(SERIES)
        for t in range(PAST - 1, PAST - 1 + ORIGINS)
        for h in range(1, HORIZONS + 1)
    ]
    cells = pl.DataFrame(cells, ["series", "origin", "time", "horizon", "truth"], orient="row")
    rows = pl.concat(
        cells.with_columns(model=pl.lit(name), forecast=rng.normal(50, 5, len(cells)))
        for name in "ab"
    )
    past = [(f"s{s}", times[t], observed[s, t]) for s in range(SERIES) for t in range(history)]
    return rows, pl.DataFrame(past, ["series", "time", "truth"], orient="row") if past else None


def copies(rows, truth):
    return fmx.load(rows, truth=truth).blocks[0].grid.get().dates.copies


def outcome(rows, truth):
    try:
        loaded = fmx.load(rows, truth=truth)
        found = [fmx.inspect(loaded).forecasts().collect(), fmx.inspect(loaded).table("series")]
        found += [
            fmx.rashomon(loaded, season=season, scale=scale).table()
            for season, scale in [(1, "fixed"), (2, "rolling")]
        ]
        found += [fmx.multiplicity(loaded, eps=9).table("decisions")]
    except fmx.InputError as error:
        return str(error)
    return [table.write_csv() for table in found], loaded.counts, loaded.notes, loaded.float32


def assert_as_if_placed_one_by_one(rows, truth):
    found = outcome(rows, truth)
    with patch.object(Calendar, "_place_first", return_value=None):
        assert found == outcome(rows, truth)
    return found


@pytest.mark.parametrize("history", [0, PAST, PAST + 2, PAST + ORIGINS + HORIZONS])
@pytest.mark.parametrize("calendar", CALENDARS)
def test_the_first_series_stands_for_all(calendar, history):
    rows, truth = archive(calendar, history)
    assert copies(rows, truth) == SERIES
    assert not isinstance(assert_as_if_placed_one_by_one(rows, truth), str)


def test_holidays_are_counted_in_every_series():
    rows, _ = archive("with a holiday")
    assert "Not counted as steps: 3 holidays that full windows skip." in fmx.load(rows).notes


def test_a_later_series_is_still_checked():
    rows, truth = archive(history=PAST + 2)
    last = pl.int_range(pl.len()) == pl.len() - 1
    wrong = truth.with_columns(pl.col("truth") + last)
    assert "s2" in assert_as_if_placed_one_by_one(rows, wrong)
    rounded = truth.with_columns(
        truth=pl.when(last).then(pl.col("truth").round(5)).otherwise("truth")
    )
    assert copies(rows, rounded) == 1
    assert assert_as_if_placed_one_by_one(rows, rounded)[-1] is True


def test_truths_between_the_targets_of_a_series_without_its_own_are_refused():
    rows, truth = archive("integers", history=PAST + 4)
    rows = rows.filter(pl.col("time") % 10 == 0)
    truth = truth.filter((pl.col("time") % 10 == 5) | (pl.col("time") < 20))
    assert copies(rows, truth) == SERIES
    lacking = rows.with_columns(truth=pl.when(pl.col("series") != "s1").then("truth"))
    assert "No truth falls" in assert_as_if_placed_one_by_one(lacking, truth)


def changed(frame, data):
    """With a row dropped, moved to the end or given an odd truth: in one series, or in all."""
    place = pl.int_range(pl.len()).over(sorted({"series", "model"} & set(frame.columns)))
    chosen = place == data.draw(st.integers(0, ORIGINS * HORIZONS - 1))
    if only := data.draw(st.sampled_from([None, None, "s0", "s2"])):
        chosen &= pl.col("series") == only
    change = data.draw(st.sampled_from(["drop", "move", "repeat", *ODD_TRUTHS]))
    if change == "drop":
        return frame.filter(~chosen)
    if change in ("move", "repeat"):
        kept = frame.filter(~chosen) if change == "move" else frame
        return pl.concat([kept, frame.filter(chosen)]).sort("series", maintain_order=True)
    return frame.with_columns(truth=pl.when(chosen).then(change).otherwise("truth"))


@settings(max_examples=60)
@given(st.data())
def test_any_archive_loads_as_if_its_series_were_placed_one_by_one(data):
    history = data.draw(st.sampled_from([0, PAST, PAST + 2, PAST + ORIGINS + HORIZONS]))
    rows, truth = archive(data.draw(st.sampled_from(list(CALENDARS))), history)
    for _ in range(data.draw(st.integers(0, 2))):
        rows = changed(rows, data)
    if truth is not None:
        truth = changed(truth, data)
    if data.draw(st.booleans()):
        late = pl.col("origin").rank("dense") > pl.col("series").rank("dense")
        rows = rows.with_columns(split=late.replace_strict({True: "test", False: "validation"}))
    rows = rows.drop(data.draw(st.sampled_from([[], [], ["horizon"], ["truth"], ["time"]])))
    assert_as_if_placed_one_by_one(rows, truth)
