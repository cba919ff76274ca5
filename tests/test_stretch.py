import numpy as np
import polars as pl
import pytest
from helpers import SAMPLE, assert_refused, assert_same, cli, long_frame

import fmx

KEYS = ["series", "model", "origin", "horizon"]
FIRST_TEST = 109


def conditional_means(series):
    """200 origins. m0 is the conditional mean, and m1 a noisier one."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(series, 212))
    means = signal[:, 10 + np.arange(200)[:, None] + np.arange(3)]
    forecasts = np.stack([means, means + 0.3 * rng.normal(size=means.shape)])
    return long_frame(20 + forecasts, 20 + signal + rng.normal(size=signal.shape))


@pytest.fixture(scope="module")
def archive():
    return conditional_means(2)


def points(result):
    rows = result.forecasts().collect().drop_nulls("model")
    return rows.select(*KEYS, "forecast").sort(KEYS)


def test_a_conditional_mean_gains_realism_on_test():
    result = fmx.stretch(conditional_means(40))
    best = result.table().row(0, named=True)
    assert best["model"] == "m0" and best["realism_gain"] > 0.15 and best["mse_cost"] < 0.05
    assert best["fronts"] == 120


def test_many_short_series_are_fitted_where_they_can_be():
    rng = np.random.default_rng(1)
    signal = rng.normal(size=(300, 48))
    means = signal[:, 10 + np.arange(24)[:, None] + np.arange(14)]
    result = fmx.stretch(
        long_frame(0.3 * means[None], 0.3 * signal + rng.normal(size=signal.shape))
    )
    row = result.table().row(0, named=True)
    assert row["realism_gain"] > 0.01 and row["mse_cost"] < 0.05
    assert result.table("factors")["horizon"].unique().sort().to_list() == [1, 2, 3, 4, 5]
    assert any("2,700 of 4,200 fronts" in note for note in result.notes)


def test_the_effect_is_what_frontier_finds_in_the_written_archive(tmp_path):
    assert cli("stretch", SAMPLE, "-o", tmp_path / "out.parquet").exit_code == 0
    effect = fmx.stretch(SAMPLE).table().sort("model")
    before, after = (
        fmx.frontier(p).table().sort("model") for p in (SAMPLE, tmp_path / "out.parquet")
    )
    for name in ("mse", "realism"):
        assert effect[f"{name}_before"].to_list() == pytest.approx(before[f"test_{name}"].to_list())
        assert effect[f"{name}_after"].to_list() == pytest.approx(after[f"test_{name}"].to_list())
    assert (after["mse"] <= 1.05 * before["mse"]).all()
    assert (after["realism"] <= before["realism"]).all()


def test_the_later_half_is_held_out_and_marked(archive):
    rows = fmx.stretch(archive).forecasts().collect()
    assert rows.filter(split="test")["origin"].min() == FIRST_TEST
    assert rows.filter(split="validation")["time"].max() == FIRST_TEST


def test_no_test_truth_and_no_later_forecast_is_used(archive):
    truth = pl.when(pl.col("time") > FIRST_TEST).then(-pl.col("truth")).otherwise("truth")
    forecast = pl.when(pl.col("origin") > 150).then(99.0).otherwise("forecast")
    altered = archive.with_columns(truth=truth, forecast=forecast)
    first, second = (
        points(fmx.stretch(a)).filter(pl.col("origin") <= 150) for a in (archive, altered)
    )
    assert first.equals(second)


def test_quantiles_and_samples_move_with_the_point(archive):
    rows = archive.drop_nulls("model")
    low = rows.with_columns(pl.col("forecast") - 2, quantile=0.1)
    path = rows.with_columns(pl.col("forecast") + 1, sample=0)
    written = fmx.stretch(pl.concat([archive, low, path], how="diagonal")).forecasts().collect()
    plain = points(fmx.stretch(archive))["forecast"].to_numpy()
    assert not np.allclose(plain, rows.sort(KEYS)["forecast"])
    for column, offset in (("quantile", -2), ("sample", 1)):
        moved = written.drop_nulls(column).sort(KEYS)["forecast"].to_numpy()
        assert moved == pytest.approx(plain + offset)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_saved_factors_continue_on_later_forecasts(archive, tmp_path, suffix):
    archive = archive.with_columns(series=pl.col("series").str.replace("s", "0"))
    later = pl.col("origin") > 180
    archive.filter(~later.fill_null(False)).write_parquet(past := tmp_path / "past.parquet")
    saved = tmp_path / f"factors.{suffix}"
    assert cli("stretch", past, "--save-factors", saved).exit_code == 0
    whole = points(fmx.stretch(archive, factors=saved))
    assert_same(whole.filter(~later), points(fmx.stretch(past)))
    live = fmx.stretch(archive.filter(later), factors=saved)  # It has no truths.
    assert_same(points(live), whole.filter(later))
    archive.filter(later).write_parquet(feed := tmp_path / "feed.parquet")
    assert "no truths" in cli("stretch", feed, "--factors", saved).stdout


def test_saved_factors_find_names_that_a_spreadsheet_would_run(archive, tmp_path):
    archive = archive.with_columns(
        pl.col("series").replace({"s0": "@home"}), pl.col("model").replace({"m0": "=best"})
    )
    archive.write_parquet(path := tmp_path / "a.parquet")
    saved = tmp_path / "f.csv"
    assert cli("stretch", path, "--save-factors", saved).exit_code == 0
    assert "'=best" in saved.read_text()
    fitted, applied = fmx.stretch(path), fmx.stretch(path, factors=saved)
    assert_same(points(applied), points(fitted))
    assert applied.table("factors").height == fitted.table("factors").height


def test_factors_carry_on_from_one_batch_to_the_next(archive):
    def batch(first, last):
        return archive.filter(pl.col("origin").is_between(first, last))

    past = archive.filter(~(pl.col("origin") > 180).fill_null(False))
    fitted = fmx.stretch(past).table("factors")
    renewed = fmx.stretch(batch(181, 190).filter(series="s0"), factors=fitted).table("factors")
    assert renewed.filter(series="s1").equals(fitted.filter(series="s1"))
    expected = points(fmx.stretch(archive, factors=fitted)).filter(series="s0", origin=191)
    assert_same(points(fmx.stretch(batch(191, 191), factors=renewed)).filter(series="s0"), expected)


def test_what_has_no_factor_is_unchanged_and_counted(archive):
    factors = fmx.stretch(archive).table("factors").filter(model="m0")
    result = fmx.stretch(archive, factors=factors)
    assert_same(
        points(result).filter(model="m1"), archive.filter(model="m1").select(*KEYS, "forecast")
    )
    assert "6 of 12" in result.notes[-1]


def test_a_model_left_out_and_a_short_series_are_written_unchanged(archive):
    joiner = archive.filter(pl.col("origin") > 150, model="m0").with_columns(model=pl.lit("late"))
    short = (pl.col("series") == "s1") & (pl.col("origin") < 195)
    archive = pl.concat([archive, joiner]).filter(~short.fill_null(False))
    result = fmx.stretch(archive)
    untouched = (pl.col("model") == "late") | (pl.col("series") == "s1")
    original = archive.drop_nulls("model").select(*KEYS, "forecast").sort(KEYS)
    assert_same(points(result).filter(untouched), original.filter(untouched), 0)
    assert any("3 of 6 fronts" in note for note in result.notes)


def test_per_series_is_each_series_alone(archive):
    together = fmx.stretch(archive, per_series=True).table().filter(series="s1").drop("series")
    assert_same(together, fmx.stretch(archive.filter(series="s1")).table())


def test_a_transform_is_undone_and_must_match_the_factors(archive):
    logs = archive.with_columns(pl.col("forecast", "truth").log())
    result = fmx.stretch(archive, transform="log")
    assert_same(points(result), points(fmx.stretch(logs)).with_columns(pl.col("forecast").exp()))
    with pytest.raises(fmx.InputError, match="Pass --transform log"):
        fmx.stretch(archive, factors=result.table("factors"))


@pytest.mark.parametrize("level", [0.0, 0.1])
def test_constant_truths_and_a_perfect_model_have_no_effect(level):
    constant = long_frame(np.full((1, 1, 60, 2), level), np.full((1, 72), level))
    row = fmx.stretch(constant).table().row(0, named=True)
    assert (row["realism_gain"], row["mse_cost"], row["mse_after"], row["changed"]) == (0, 0, 0, 0)


def test_threads_and_memory_change_no_bit():
    archive = conditional_means(60)
    first, second = fmx.stretch(archive, threads=1), fmx.stretch(archive, threads=3, memory="1MB")
    assert all(first.table(name).equals(second.table(name)) for name in first.tables)


def test_refusals(archive, tmp_path):
    archive.filter(~(pl.col("origin") > 22).fill_null(False)).write_parquet(
        short := tmp_path / "short.parquet"
    )
    assert_refused(cli("stretch", short), "8 validation origins", "most is 7")
    assert_refused(cli("stretch", short, "--factors", tmp_path / "none.csv"), "Cannot read")
    assert_refused(cli("stretch", short, "--factors", short), "no column", "--save-factors")
    factors, saved = fmx.stretch(archive).table("factors"), tmp_path / "factors.csv"
    factors.write_csv(saved)
    assert_refused(cli("stretch", SAMPLE, "--factors", saved), "no series, horizon and model")
    assert_refused(cli("stretch", short, "--factors", saved, "-o", saved), "also an input")
    edits = ({"factor": None}, {"factor": 0.5}, {"limit": -1}, {"memory": None})
    for bad in (pl.concat([factors, factors]), *(factors.with_columns(**c) for c in edits)):
        bad.write_csv(saved)
        assert_refused(cli("stretch", short, "--factors", saved), "repeated or impossible")
