from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from helpers import (
    GOLDEN_OPTIONS,
    SAMPLE,
    assert_matches_golden,
    assert_refused,
    assert_same,
    cli,
    golden,
    long_frame,
    random_archive,
    random_arrays,
)
from revision_layouts import quantile_archive

import fmx


@pytest.mark.parametrize("case", GOLDEN_OPTIONS)
def test_golden(case):
    path, options = golden(case)
    options.pop("eps", None)
    table = fmx.volatility(path, **options).table()
    assert_matches_golden(table, case, "volatility.models", "model")
    assert table["sev"].is_sorted()


def figures_by_loop(forecasts, truth, scale, stride):
    """One model's figures, where NaN marks the cells that are dropped."""
    moves, pairs, flips = [], [], []
    for series, rows in enumerate(forecasts):
        paths = {}
        for origin, step in np.ndindex(rows.shape):
            paths.setdefault(origin * stride + step, []).append((origin, step))
        sizes = Counter(len(path) for path in paths.values() if len(path) > 1)
        usual = max(sizes, key=lambda size: (sizes[size], size))
        for path in paths.values():
            values, y = [rows[cell] for cell in path], truth[series][path[0]]
            moves += [(*pair, y) for pair in pairwise(values) if not np.isnan(pair).any()]
            pairs += [p for p in pairwise(np.diff(values) / scale[series]) if not np.isnan(p).any()]
            last = np.array(values[-usual:])
            if len(last) == usual and not np.isnan(last).any():
                flips.append((np.abs(np.diff(last)).sum() - np.ptp(last)) / (usual - 2))
    judged = [move for move in moves if not np.isnan(move[2])]
    size = sum(abs(y) for _, _, y in judged)
    excess = [max(min(old, y) - new, new - max(old, y), 0) for old, new, y in judged]
    past = [min(old, new) < y < max(old, new) for old, new, y in judged]
    return {
        "sfpc": 200 * np.mean([abs(new - old) / (abs(new) + abs(old)) for old, new, _ in moves]),
        "sev": sum(excess) / size,
        "sev_overshoot": np.dot(excess, past) / size,
        "sev_worsening": (sum(excess) - np.dot(excess, past)) / size,
        "flip_flop": np.mean(flips),
        "revision_autocorr": np.corrcoef(*zip(*pairs))[0, 1],
        "n": len(moves),
    }


@pytest.mark.parametrize("stride", [1, 2])
def test_figures_match_a_loop_with_gaps_and_missing_truths(stride):
    forecasts, observed, _ = random_arrays(3, models=3, horizons=7, stride=stride)
    forecasts[0, 1, 5, 2] = forecasts[1, 0, 7, 4] = np.nan
    observed[:, -6:] = np.nan
    truth = observed[:, 10 + stride * np.arange(12)[:, None] + np.arange(7)]
    table = fmx.volatility(long_frame(forecasts, observed, stride=stride)).table().sort("model")
    forecasts[:, np.isnan(forecasts).any(0)] = np.nan
    scale = np.abs(np.diff(observed[:, :10])).mean(1)
    expected = pl.DataFrame([figures_by_loop(f, truth, scale, stride) for f in forecasts])
    assert_same(table.select(expected.columns), expected)


def test_flip_flop_matches_scores():
    import xarray
    from scores.continuous import flip_flop_index

    forecasts, observed, _ = random_arrays(models=1, series=1)
    paths = [[forecasts[0, 0, start + k, 4 - k] for k in range(5)] for start in range(8)]
    expected = flip_flop_index(xarray.DataArray(paths, dims=["target", "lead"]), "lead").mean()
    table = fmx.volatility(long_frame(forecasts, observed)).table()
    assert table["flip_flop"].item() == pytest.approx(float(expected))


def test_scrps_matches_utilsforecast():
    from utilsforecast.losses import scaled_crps

    archive = quantile_archive(models=1)
    rows = archive.drop_nulls("quantile").drop("truth")
    wide = rows.pivot("quantile", index=["series", "origin", "time"], values="forecast").join(
        archive.drop_nulls("truth").select("series", "time", y="truth"), on=["series", "time"]
    )
    pooled = wide.with_columns(unique_id=pl.lit("all"))
    expected = scaled_crps(pooled, {"m0": ["0.1", "0.5", "0.9"]}, np.array([0.1, 0.5, 0.9]))
    assert fmx.volatility(archive).table()["scrps"].item() == pytest.approx(expected["m0"].item())


def test_the_breakdowns_agree_with_narrower_archives():
    archive = quantile_archive()
    result = fmx.volatility(archive)
    by_level = result.table("quantiles")
    means = by_level.group_by("model").agg(pl.col("sev", "scrps").mean()).sort("model")
    assert_same(means, result.table().select(means.columns).sort("model"))
    low = archive.filter((pl.col("quantile") == 0.1) | pl.col("model").is_null()).drop("quantile")
    assert_same(
        by_level.filter(quantile=0.1).select("model", "sfpc", "sev"),
        fmx.volatility(low).table().sort("model").select("model", "sfpc", "sev"),
    )
    assert_same(
        result.table("horizons").filter(horizon=2).select("model", "sfpc", "sev", "n"),
        fmx.volatility(archive, where="horizon in (2, 3)")
        .table()
        .sort("model")
        .select("model", "sfpc", "sev", "n"),
    )
    horizons = result.table("horizons").group_by("model").agg(pl.col("masc").mean()).sort("model")
    assert_same(horizons, result.table().select("model", "masc").sort("model"))
    alone = fmx.volatility(archive.filter(series="s1")).table()
    assert_same(result.table("series").filter(series="s1").drop("series"), alone)


def test_per_series_treats_each_series_as_an_archive_even_with_other_levels():
    lacking = (pl.col("series") == "s0") & pl.col("quantile").is_not_null()
    lacking |= (pl.col("series") == "s1") & pl.col("quantile").eq_missing(0.1)
    lacking |= (pl.col("series") == "s2") & pl.col("model").eq_missing("m1")
    archive = quantile_archive(series=3).filter(~lacking)
    together = fmx.volatility(archive, per_series=True)
    for series in ("s0", "s1", "s2"):
        alone = fmx.volatility(archive.filter(series=series))
        for name in ("models", "horizons", "quantiles"):
            assert_same(
                together.table(name).filter(series=series).drop("series"), alone.table(name)
            )
        assert_same(
            together.table("revisions").filter(series=series), alone.table("revisions").head(10)
        )


def test_all_are_scored_on_points_where_one_has_no_quantiles():
    archive = quantile_archive()
    points = archive.filter(pl.col("quantile").is_null())
    mixed = fmx.volatility(archive.filter(pl.col("quantile").is_null() | (pl.col("model") != "m0")))
    assert_same(mixed.table(), fmx.volatility(points).table())
    assert any("point forecasts" in note for note in mixed.notes)


def test_the_largest_revision_comes_with_its_dates_and_values():
    forecasts, observed, truth = random_arrays()
    forecasts[2, 1, 6, 1] += 500
    table = fmx.volatility(long_frame(forecasts, observed)).table("revisions")
    first = table.row(0, named=True)
    where = [first[key] for key in ("series", "model", "old_origin", "origin", "horizon", "time")]
    assert where == ["s1", "m2", 14, 15, 2, 17]
    values = [first[key] for key in ("old", "new", "truth")]
    assert values == [forecasts[2, 1, 5, 2], forecasts[2, 1, 6, 1], truth[1, 6, 1]]
    assert first["excess"] == pytest.approx(values[1] - max(values[0], values[2]))
    assert table.height == 100 and table["scaled_excess"].is_sorted(descending=True)


def test_a_live_feed_without_truths_still_has_sfpc(tmp_path):
    forecasts, observed, _ = random_arrays()
    long_frame(forecasts).write_csv(tmp_path / "feed.csv")
    result = fmx.volatility(tmp_path / "feed.csv")
    expected = fmx.volatility(long_frame(forecasts, observed)).table()["sfpc"].sort()
    assert result.table()["sfpc"].to_list() == expected.to_list()
    assert result.table()["sev"].count() == result.table()["scrps"].count() == 0
    assert result.table("revisions").is_empty() and result.table("quantiles").is_empty()
    assert "with sFPC" in cli("volatility", tmp_path / "feed.csv").stdout


def test_windows_that_do_not_overlap_are_refused(tmp_path):
    random_archive(stride=5).write_csv(tmp_path / "apart.csv")
    for command in ("volatility", "ensemble"):
        assert_refused(cli(command, tmp_path / "apart.csv"), "do not overlap")
    with pytest.raises(fmx.InputError, match="Add test origins"):
        fmx.volatility(random_archive(), holdout=0.01)


def test_the_summary_shows_accuracy_beside_volatility():
    text = cli("volatility", SAMPLE).stdout
    assert "is the steadiest" in text and "sEV" in text and "sCRPS" in text
    assert max(map(len, text.splitlines())) <= 80


def test_the_summary_has_the_figures_of_the_table():
    result = fmx.volatility(SAMPLE)
    shown = result.facts["models"]
    assert shown.equals(result.table("models").drop("rmssc", "flip_flop"))


def test_a_series_that_dominates_the_sums_is_named():
    even = random_archive(series=3)
    assert not fmx.volatility(even).notes
    factor = pl.when(series="s1").then(100).otherwise(1)
    uneven = even.with_columns(pl.col("forecast", "truth") * factor)
    for command in (fmx.volatility, fmx.ensemble):
        assert "Series s1 holds 98% of the summed truths" in command(uneven).notes[0]
    assert not fmx.volatility(uneven, per_series=True).notes


def test_scrps_on_mostly_zero_truths_is_doubted():
    sparse = random_archive().with_columns(pl.col("truth") * (pl.col("time") % 4 == 0))
    assert "rewards forecasting nothing" in fmx.volatility(sparse).notes[0]
