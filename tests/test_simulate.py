import numpy as np
import polars as pl
import pytest
from helpers import assert_refused, cli

import fmx

SMALL = {"sigma": 0.05, "length": 1500, "horizon": 30, "rollouts": 50}


@pytest.fixture(scope="module")
def simulation():
    result = fmx.simulate(sigma=(0.01, 0.03, 0.1), horizon=60, rollouts=200)
    rows = result.forecasts().collect()
    return result.table("gap"), rows, fmx.frontier(rows)


def test_the_gap_rises_with_horizon_and_noise(simulation):
    gap = simulation[0]["gap"].to_numpy().reshape(3, 60)
    assert (np.diff(gap[:, [0, 9, 29, 59]]) > 0).all()
    assert (np.diff(gap, axis=0) > 0).all()


def test_the_oracle_mean_is_most_accurate_and_lacks_the_gap_in_variance(simulation):
    gap, rows, frontier = simulation
    assert frontier.table()["model"][0] == "oracle-mean"
    late = rows.filter(pl.col("horizon") > 50, model="oracle-mean")
    kept = late.group_by("series").agg(kept=pl.col("forecast").var() / pl.col("truth").var())
    expected = gap.filter(pl.col("horizon") > 50).group_by("series").agg(pl.col("gap").mean())
    for share, lacking in kept.join(expected, on="series").select("kept", "gap").rows():
        assert share < 1 and share == pytest.approx(1 - lacking, abs=0.07)


def test_one_sample_has_twice_the_mse_and_far_lower_w1(simulation):
    models = simulation[2].table()
    assert models["model"][-1] == "oracle-sample" and models["pareto"].all()
    assert models["mse"][-1] / models["mse"][0] == pytest.approx(2, abs=0.2)
    late = simulation[2].table("points").filter(pl.col("horizon") > 50, series="sigma=0.1")
    sample, mean = (
        late.filter(model=m)["realism"].mean() for m in ("oracle-sample", "oracle-mean")
    )
    assert sample < mean / 3


def test_the_front_lengthens_with_the_gap(simulation):
    gap, _, frontier = simulation
    both = frontier.table("picks").join(gap, on=["series", "horizon"])
    for _, series in both.group_by("series"):
        by_quarter_of_gap = series.sort("gap")["length"].to_numpy().reshape(4, -1).mean(1)
        assert (np.diff(by_quarter_of_gap) > 0).all()


def test_written_samples_give_frontier_the_gap():
    result = fmx.simulate(**SMALL | {"rollouts": 400}, samples=60)
    estimate = fmx.frontier(result.forecasts().collect()).table("gap")
    assert estimate["gap"].to_list() == pytest.approx(result.table()["gap"].to_list(), abs=0.05)
    assert result.table().equals(fmx.simulate(**SMALL | {"rollouts": 400}).table())


def test_without_noise_the_oracle_is_the_truth():
    rows = fmx.simulate(**SMALL | {"sigma": 0}).forecasts().collect().drop_nulls("model")
    assert rows["forecast"].to_numpy() == pytest.approx(rows["truth"].to_numpy())


def test_the_seed_decides_the_archive():
    first, again, other = (fmx.simulate(**SMALL, seed=s).forecasts().collect() for s in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


@pytest.mark.parametrize("layout", ["long", "nixtla"])
def test_the_command_writes_what_frontier_reads(tmp_path, layout):
    options = [part for name, value in SMALL.items() for part in (f"--{name}", value)]
    run = cli("simulate", *options, "-o", tmp_path / "mg.parquet", "--layout", layout)
    assert "uncertainty gap" in " ".join(run.stdout.split())
    assert "oracle-mean" in cli("frontier", tmp_path / "mg.parquet").stdout


@pytest.mark.parametrize(
    ("option", "value", "phrase"),
    [
        ("--sigma", "loud", "from 0 to 1"),
        ("--sigma", "nan", "from 0 to 1"),
        ("--length", 100, "437 or more"),
        ("--rollouts", 1, "2 or more"),
        ("--samples", 10**6, "Raise --stride"),
    ],
)
def test_bad_options_are_refused(option, value, phrase):
    assert_refused(cli("simulate", option, value), phrase)
