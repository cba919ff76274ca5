import numpy as np
import polars as pl
import pytest
from helpers import SAMPLE, assert_refused, assert_same, cli, long_frame, random_archive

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
    assert (after["realism"] <= 1.05 * before["realism"]).all()
    assert (after["test_realism"] < before["test_realism"]).all()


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
    summary = " ".join(cli("stretch", feed, "--factors", saved).stdout.split())
    assert "no truths" in summary and "no split" in summary and "in-sample" not in summary


ONLY_WIDENING = """series,horizon,model,factor,limit,centre,weight,memory,floor,as_of,transform
s0,1,m0,1.1931176617257861,0.21281041311122806,19.824069395550097,10.749999453051409,10.75,0.0,180,
s0,2,m0,1.1959009360176014,0.21353504946594118,19.89661142483243,10.624999560783705,10.625,0.0,180,
s0,3,m0,1.1815159442886862,0.21307061598720306,19.886576588831012,10.49999964917546,10.5,0.0,180,
"""


def test_a_file_without_the_pull_columns_gives_what_it_gave_when_it_was_saved(tmp_path):
    (saved := tmp_path / "factors.csv").write_text(ONLY_WIDENING)
    live = long_frame(np.array([[[[20, 21, 19], [22, 18, 20.5], [17, 20, 23]]]]), history=182)
    expected = [
        [20.030814813141074, 21.195810867583077, 18.854398669634165],
        [22.212810413111228, 17.786464950534057, 20.61460852992131],
        [16.787189586888772, 20.03333092662224, 23.213070615987203],
    ]
    result = fmx.stretch(live, factors=saved)
    assert points(result)["forecast"].to_list() == np.ravel(expected).tolist()
    assert result.table("factors").columns[:11] == ONLY_WIDENING.split()[0].split(",")


def ragged():
    """Uneven origins, a missing forecast, and a series that has only every other horizon."""
    rng = np.random.default_rng(2)
    frame = long_frame(rng.normal(size=(2, 2, 30, 6)))
    skipped = pl.col("origin").is_in([12, 15, 16, *range(22, 30)])
    other = (pl.col("series") == "s1") & (
        (pl.col("horizon") % 2 == 1) | (pl.col("origin") % 2 == 1)
    )
    missing = (pl.col("model") == "m1") & (pl.col("origin") == 18) & (pl.col("horizon") == 2)
    frame = frame.filter(~(skipped | other | missing))
    numbers = {"factor": 1, "limit": 0, "centre": 0, "weight": 0, "memory": 4, "floor": None}
    numbers |= {"as_of": 0, "transform": None, "pull": 0.5, "pull_limit": 0.3}
    return frame, frame.select(KEYS).drop("origin").unique().with_columns(**numbers)


def test_the_pull_matches_plain_loops():
    frame, factors = ragged()
    expected = []
    for _, rows in frame.sort(KEYS).group_by("series", "model", maintain_order=True):
        horizons = sorted(set(rows["horizon"]))
        drift, before = dict.fromkeys(horizons, 0.0), {}
        for _, window in rows.group_by("origin", maintain_order=True):
            total, now = 0.0, {}
            for horizon, time, new in window.select("horizon", "time", "forecast").iter_rows():
                now[time] = new, horizon
                if time in before:
                    total += (new - before[time][0]) / (before[time][1] - now[time][1])
                drift[horizon] += (total - drift[horizon]) / 4
                expected.append(new + np.clip(0.5 * drift[horizon], -0.3, 0.3))
            before = now
    assert points(fmx.stretch(frame, factors=factors))["forecast"].to_list() == pytest.approx(
        expected
    )


def test_a_feed_of_one_origin_at_a_time_gives_what_the_whole_archive_does():
    frame, factors = ragged()
    whole, parts = points(fmx.stretch(frame, factors=factors)), []
    for _, batch in (
        frame.filter(pl.col("origin") < 32).sort("origin").group_by("origin", maintain_order=True)
    ):
        result = fmx.stretch(batch, factors=factors)
        factors = result.table("factors")
        parts.append(points(result))
    assert_same(pl.concat(parts).sort(KEYS), whole.filter(pl.col("origin") < 32))


def test_batches_that_lack_some_horizons_give_what_one_run_does(archive):
    factors = fmx.stretch(archive.remove(pl.col("origin") >= 150)).table("factors")
    hole = (pl.col("origin") == 152) & (pl.col("horizon") == 2)
    later = archive.filter(pl.col("origin") >= 150, pl.col("time") <= 157, ~hole).sort("origin")
    whole, parts = points(fmx.stretch(later, factors=factors)), []
    for _, batch in later.group_by("origin", maintain_order=True):
        result = fmx.stretch(batch, factors=factors)
        factors = result.table("factors")
        parts.append(points(result))
    assert_same(pl.concat(parts).sort(KEYS), whole)


def test_a_horizon_that_only_a_later_origin_has_changes_nothing_earlier():
    rows = random_archive(origins=60, horizons=6, stride=2)
    last = rows["origin"].max()
    rows = rows.remove(pl.col("horizon") == 3, pl.col("origin") < last).with_columns(
        split=pl.when(pl.col("origin") < 80).then(pl.lit("validation")).otherwise(pl.lit("test"))
    )
    earlier = pl.col("origin") < last
    assert_same(
        points(fmx.stretch(rows)).filter(earlier), points(fmx.stretch(rows.remove(~earlier)))
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("unit", [1e100, 1e200])
def test_huge_values_are_not_lost(archive, unit):
    written = points(fmx.stretch(archive.with_columns(pl.col("forecast", "truth") * unit)))
    assert written.height == archive["model"].count()
    if unit < 1e150:
        assert_same(written.with_columns(pl.col("forecast") / unit), points(fmx.stretch(archive)))


def test_a_forecast_that_lags_a_trend_is_pulled_toward_it():
    observed = np.random.default_rng(3).normal(0.3, 1, (20, 220)).cumsum(1)
    naive = np.repeat(observed[None, :, 9:209, None], 8, axis=3)
    row = fmx.stretch(long_frame(naive, observed)).table().row(0, named=True)
    assert row["realism_gain"] > 0.3 and row["mse_cost"] < 0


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
    edits += ({"pull": -1}, {"pull_limit": None}, {"drift": None}, {"last": np.inf})
    for bad in (pl.concat([factors, factors]), *(factors.with_columns(**c) for c in edits)):
        bad.write_csv(saved)
        assert_refused(cli("stretch", short, "--factors", saved), "repeated or impossible")
