import json
import sys

import numpy as np
import polars as pl
import pytest
from helpers import (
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
from scipy.stats import wasserstein_distance

import fmx
from fmx.analyses.common import open_study
from fmx.analyses.frontier.overall import Frontier
from fmx.measures.fronts import trade
from fmx.measures.realism import REALISM


def scales(observed):
    return np.abs(np.diff(observed[:, :10])).mean(1)


def written(frame, folder):
    frame.write_parquet(path := folder / "archive.parquet")
    return path


@pytest.mark.parametrize("case", ["complete", "ragged"])
def test_golden(case):
    path, options = golden(case)
    result = fmx.frontier(path, **options)
    keys = ["series", "horizon"]
    assert_matches_golden(result.table("points"), case, "frontier.points", [*keys, "model"])
    assert_matches_golden(result.table("picks"), case, "frontier.picks", keys)
    picks = result.table("picks")
    gains = picks.filter(pl.col("pick") != pl.col("accurate"))["realism_gain"]
    row = result.table("opportunity").row(0, named=True)
    assert (row["fronts"], row["differing"]) == (21, len(gains))
    assert row["success_rate"] == pytest.approx(picks["success"].mean())
    quartiles = [row["gain_q25"], row["median_gain"], row["gain_q75"]]
    assert quartiles == pytest.approx(np.quantile(gains, [0.25, 0.5, 0.75]))


def test_overall_is_the_scaled_mean_on_each_side():
    forecasts, observed, truth = random_arrays(origins=60)
    models = fmx.frontier(long_frame(forecasts, observed), holdout=0.5).table().sort("model")
    for prefix, rows in (("", lambda h: slice(30 - h)), ("test_", lambda h: slice(30, 60))):
        mse, w1 = np.zeros((2, 4))
        for m, s, h in np.ndindex(4, 2, 5):
            f, y = forecasts[m, s, rows(h), h], truth[s, rows(h), h]
            mse[m] += np.mean((f - y) ** 2) / scales(observed)[s] ** 2 / 10
            w1[m] += wasserstein_distance(f, y) / scales(observed)[s] / 10
        assert models[prefix + "mse"].to_numpy() == pytest.approx(mse)
        assert models[prefix + "realism"].to_numpy() == pytest.approx(w1)


def test_few_origins_pool_the_horizons_unless_told_not_to():
    forecasts, observed, truth = random_arrays(origins=19)
    result = fmx.frontier(long_frame(forecasts, observed))
    first = result.table("points").filter(series="s1", model="m2").row(0, named=True)
    assert first["horizon"] is None and "all horizons" in result.notes[-1]
    expected = wasserstein_distance(forecasts[2, 1].ravel(), truth[1].ravel())
    assert first["realism"] == pytest.approx(expected)
    assert fmx.frontier(long_frame(forecasts, observed), pool="none").table("picks").height == 10
    assert fmx.frontier(random_archive(origins=20)).table("picks").height == 10


def test_few_cells_pool_the_series():
    forecasts, observed, truth = random_arrays(series=7, origins=1, horizons=3)
    points = fmx.frontier(long_frame(forecasts, observed)).table("points").sort("model")
    centre, scale = truth.mean((1, 2), keepdims=True), scales(observed)[:, None, None]
    y = ((truth - centre) / scale).ravel()
    expected = [wasserstein_distance(((f - centre) / scale).ravel(), y) for f in forecasts]
    assert points["realism"].to_list() == pytest.approx(expected)
    assert points["series"].null_count() == 4


@pytest.mark.parametrize("realism", ["w1", "dtw"])
def test_per_series_is_each_series_alone(realism):
    short = (pl.col("series") == "s1") & ((pl.col("origin") > 20) | (pl.col("model") == "m0"))
    archive = random_archive(origins=30, series=3).filter(~short.fill_null(False))
    together = fmx.frontier(archive, per_series=True, realism=realism)
    for series in ("s0", "s1"):
        alone = fmx.frontier(archive.filter(series=series), realism=realism)
        for name in alone.tables:
            table = alone.table(name)
            assert_same(together.table(name).filter(series=series).select(table.columns), table)


@pytest.mark.parametrize("realism", ["dtw", "w1vec", "opw", "fgw"])
def test_trajectory_measures_take_scaled_rows(realism):
    forecasts, observed, truth = random_arrays(models=2, origins=6)
    result = fmx.frontier(long_frame(forecasts, observed), realism=realism)
    measure = REALISM[realism].of_pairs or REALISM[realism].of_sets
    expected = [
        np.mean([np.mean(measure(f[s] / k, truth[s] / k)) for s, k in enumerate(scales(observed))])
        for f in forecasts
    ]
    assert result.table().sort("model")["realism"].to_list() == pytest.approx(expected)


def test_heavy_measures_use_one_seeded_sample_and_show_progress():
    forecasts, observed, _ = random_arrays(origins=30)
    forecasts[1] = forecasts[0]
    steps = []
    archive = fmx.load(long_frame(forecasts, observed), progress=lambda *step: steps.append(step))
    first, again, other = (
        fmx.frontier(archive, realism="w1vec", max_origins=8, seed=seed) for seed in (0, 0, 1)
    )
    realism = first.table().sort("model")["realism"]
    assert realism[0] == realism[1]
    assert first.table().equals(again.table()) and not first.table().equals(other.table())
    assert "sample of 8 origins" in first.notes[-1]
    assert ("Measuring vector W1", 3, 4) in steps


def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ot.gromov", None)
    assert_refused(cli("frontier", SAMPLE, "--realism", "fgw"), "pip install", "transport")


def sampled_archive():
    draws, observed, truth = random_arrays(models=6, series=1, origins=25)
    rows = long_frame(draws, observed)
    number = pl.col("model").str.slice(1).cast(int)
    return (
        rows.with_columns(sample=number, model=pl.when(number >= 0).then(pl.lit("m"))),
        draws,
        truth,
    )


def test_samples_add_their_mean_a_path_and_blends():
    archive, draws, truth = sampled_archive()
    points = fmx.frontier(archive).table("points").filter(horizon=2)
    shares = {"m": 0, "m@blend25": 0.25, "m@blend50": 0.5, "m@blend75": 0.75, "m@path": 1}
    assert sorted(points["model"]) == list(shares)
    for name, mse in points.select("model", "mse").iter_rows():
        blend = (1 - shares[name]) * draws.mean(0) + shares[name] * draws[0]
        assert mse == pytest.approx(((blend - truth)[0, :, 1] ** 2).mean())
    own = archive.filter(sample=3).with_columns(sample=None)
    assert (
        "m@mean" in fmx.frontier(pl.concat([archive, own], how="vertical_relaxed")).table()["model"]
    )


def test_the_gap_is_from_samples_or_else_labelled_an_upper_estimate():
    archive, draws, truth = sampled_archive()
    gap = fmx.frontier(archive).table("gap")
    within = draws.var(0, ddof=1).mean(1)[0]
    between = draws.mean(0).var(1)[0] - within / 6 * 24 / 25
    assert gap["gap"].to_numpy() == pytest.approx(within / (within + between))
    assert set(gap["estimate"]) == {"samples"}
    gap = fmx.frontier(random_archive(models=6, series=1, origins=25)).table("gap")
    upper = ((draws - truth) ** 2).mean(2).min(0) / truth.var(1)
    assert gap["gap"].to_numpy() == pytest.approx(upper[0])
    assert set(gap["estimate"]) == {"upper"}


def two_rivals(widths):
    """m0 is the most accurate; m1 is wider and 3% worse. Their intervals have these half-widths."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=2010)
    observed = (signal + rng.normal(size=2010))[None]
    forecasts = np.array([1, 1.17])[:, None, None, None] * signal[10:, None]
    rows = long_frame(forecasts, observed)
    half = pl.col("model").replace_strict(dict(zip(("m0", "m1"), widths)), default=None)
    ends = [
        rows.drop_nulls("model")
        .with_columns(quantile=level, forecast=pl.col("forecast") + sign * half)
        .drop_nulls("forecast")
        for level, sign in ((0.1, -1), (0.9, 1))
    ]
    return pl.concat([rows, *ends], how="diagonal"), forecasts, observed


@pytest.mark.parametrize(
    ("widths", "pick"),
    [
        ((1.28, 1.3), "m1"),
        ((1.28, 0.9), "m0"),  # covers far too little
        ((1.12, 1.55), "m0"),  # much wider, and hardly as well calibrated
        ((0.8, 1.3), "m1"),  # much wider, but better calibrated
        ((1.28, None), "m1"),
    ],
)
def test_clearly_worse_intervals_pass_a_model_over(widths, pick):
    archive, forecasts, observed = two_rivals(widths)
    result = fmx.frontier(archive)
    assert result.table().filter("pick")["model"].to_list() == [pick]
    assert result.table()["passed_over"].to_list() == [False, pick == "m0"]
    accurate = result.table("calibration").row(0, named=True)
    inside = np.abs(forecasts[0].ravel() - observed[0, 10:]) <= widths[0]
    assert accurate["coverage"] == pytest.approx(inside.mean())
    assert accurate["width"] == pytest.approx(2 * widths[0] / scales(observed)[0])


def test_the_pick_can_be_limited_to_some_models():
    study = open_study(SAMPLE, {})
    found = Frontier(study)
    among = np.array([name.startswith("ridge") for name in study.archive.models])[:, None]
    alone = fmx.frontier(SAMPLE, models="ridge*").table().filter("pick").row(0, named=True)
    choice = found.choose(among)
    assert study.archive.models[choice.pick[0]] == alone["model"]
    _, gain = trade(*found.overall[1], choice.fronts.accurate, choice.pick)
    assert gain[0] == pytest.approx(alone["test_realism_gain"])


def test_extremes_count_fronts_by_model_or_tag():
    result = fmx.frontier(SAMPLE, tag="family")
    points = result.table("points").join(fmx.load(SAMPLE).tags, on="model")
    for measure in ("mse", "realism"):
        lowest = points.filter(pl.col(measure) == pl.col(measure).min().over("series", "horizon"))
        winners = lowest.unique(["series", "horizon", "family"])
        winners = winners.with_columns(credit=1 / 42 / pl.len().over("series", "horizon"))
        for family, share in result.table("extremes").select("family", f"lowest_{measure}").rows():
            assert share == pytest.approx(winners.filter(family=family)["credit"].sum())


def awkward_archives():
    forecasts, observed, truth = random_arrays(origins=20, horizons=3)
    yield "ties", long_frame(forecasts[[0, 0, 0]], observed)
    yield "perfect", long_frame(np.stack([truth, forecasts[0]]), observed)
    yield "constant", long_frame(forecasts, np.full(observed.shape, 0.1))
    yield "all right", long_frame(np.zeros(forecasts.shape), np.zeros(observed.shape))
    yield "single", long_frame(forecasts[:1], observed)


@pytest.mark.parametrize("realism", ["w1", "dtw", "opw"])
@pytest.mark.parametrize(("case", "archive"), list(awkward_archives()), ids=lambda x: str(x)[:9])
def test_awkward_archives_have_defined_answers(case, archive, realism, tmp_path):
    result = fmx.frontier(archive, realism=realism)
    picks = result.table("picks").select("pick", "mse_cost", "realism_gain", "success", "length")
    assert not any(picks.null_count().row(0))
    assert result.table()["pick"].sum() == 1
    if case != "constant":
        assert set(picks["pick"]) == {"m0"} and not picks["success"].any()
    assert all(result.table(name).width for name in result.tables)
    run = cli("frontier", written(archive, tmp_path), "--realism", realism)
    assert run.exit_code == 0 and "nan" not in run.stdout.lower()


def test_the_summary_names_the_pick_with_its_cost_and_fits_the_screen():
    pick = fmx.frontier(SAMPLE).table().filter("pick").row(0, named=True)
    text = cli("frontier", SAMPLE, "--tag", "strategy").stdout
    sentence = f"{pick['realism_gain']:.1%} lower W1 for {pick['mse_cost']:.1%} more MSE"
    assert f"{sentence}: pick {pick['model']}" in " ".join(text.split())
    assert max(map(len, text.splitlines())) <= 80


def test_threads_and_memory_change_no_byte(tmp_path):
    path = written(random_archive(series=6, origins=600, horizons=7), tmp_path)
    runs = [
        cli("frontier", path, "--table", "picks", "--format", "json", *more).stdout
        for more in (["--threads", 1], ["--threads", 3, "--memory", "1MB"])
    ]
    assert runs[0] == runs[1] and len(json.loads(runs[0])["rows"]) == 42


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["--realism", "dwt"], "Did you mean 'dtw'"),
        (["--tag", "stratgy"], "Did you mean 'strategy'"),
        (["--realism", "dtw", "--pool", "none"], "whole trajectories"),
        (["--max-origins", "0"], "1 or more"),
    ],
)
def test_bad_options_are_refused(arguments, phrase):
    assert_refused(cli("frontier", SAMPLE, *arguments), phrase)


def test_no_truths_are_refused(tmp_path):
    archive = long_frame(random_arrays()[0])
    assert_refused(cli("frontier", written(archive, tmp_path)), "needs truths")
