import numpy as np
import polars as pl
import pytest
from helpers import (
    assert_refused,
    assert_same,
    cli,
    golden,
    long_frame,
    random_archive,
    random_arrays,
)

import fmx

FIGURES = {"realism": "realism", "stability": "sev", "consensus": "distance", "accuracy": "loss"}


def picked(result):
    return result.table().filter("pick")["model"].to_list()


def with_split(archive, first_test):
    side = pl.when(pl.col("origin") >= first_test).then(pl.lit("test"))
    return archive.with_columns(split=side.when(pl.col("time") <= first_test).then(pl.lit("val")))


@pytest.mark.parametrize("prefer", FIGURES)
def test_the_pick_is_the_member_with_the_lowest_figure(prefer):
    path, options = golden("ragged")
    table = fmx.select(path, prefer=prefer, **options).table()
    members = fmx.rashomon(path, **options).table().filter("member")
    assert_same(table.select("model", "loss", "test_loss"), members["model", "loss", "test_loss"])
    allowed = table.filter(~pl.col("passed_over"))
    assert table.filter("pick")[FIGURES[prefer]].to_list() == [allowed[FIGURES[prefer]].min()]
    assert table["reason"].is_not_null().to_list() == table["pick"].to_list()


def test_figures_are_those_of_the_other_commands():
    path, options = golden("ragged")
    table = fmx.select(path, **options).table().sort("model")

    def of(result):
        return result.table().filter(pl.col("model").is_in(table["model"].to_list())).sort("model")

    frontier = of(fmx.frontier(path, **options))
    assert_same(table["realism", "test_realism"], frontier["realism", "test_realism"])
    volatility = of(fmx.volatility(path, truth=options["truth"], season=options["season"]))
    np.testing.assert_allclose(table["test_sev"], volatility["sev"])


@pytest.mark.parametrize("per_series", [False, True])
def test_distance_and_sev_agree_with_loops_on_each_side(per_series):
    forecasts, observed, truth = random_arrays(origins=20, horizons=3)
    archive = long_frame(forecasts, observed).with_columns(
        split=pl.when(pl.col("origin") < 21).then(pl.lit("val")).otherwise(pl.lit("test"))
    )
    table = fmx.select(archive, eps=9, per_series=per_series).table()
    scale = np.abs(np.diff(observed[:, :10])).mean(1)
    for row in table.iter_rows(named=True):
        model, series = int(row["model"][1]), [int(row["series"][1])] if per_series else [0, 1]
        for side, origins in (("", slice(12)), ("test_", slice(12, None))):
            every, y = forecasts[:, series, origins], truth[series, origins][:, 1:, :-1]
            gaps = (every[model] - np.delete(every, model, 0)) / scale[series, None, None]
            assert row[side + "distance"] == pytest.approx(np.sqrt((gaps**2).mean(-1)).mean())
            old, new = every[model, :, :-1, 1:], every[model, :, 1:, :-1]
            excess = np.abs(new - np.clip(new, np.minimum(old, y), np.maximum(old, y)))
            assert row[side + "sev"] == pytest.approx(excess.sum() / np.abs(y).sum())


@pytest.mark.parametrize("seed", range(4))
def test_with_mse_it_is_the_published_rule(seed):
    archive = random_archive(seed, models=8, series=1, origins=40)
    assert picked(fmx.select(archive, loss="mse", eps=0.2)) == picked(
        fmx.frontier(archive, eps=0.2)
    )


@pytest.mark.parametrize("prefer", FIGURES)
def test_the_test_cells_can_refute_the_pick_but_not_change_it(prefer):
    archive = with_split(random_archive(models=5, origins=60), 40)
    before = fmx.select(archive, prefer=prefer, eps=0.5)
    spoil = (pl.col("split") == "test") & (pl.col("model") == picked(before)[0])
    spoiled = archive.with_columns(pl.col("forecast") + 30 * spoil.fill_null(False))
    after = fmx.select(spoiled, prefer=prefer, eps=0.5).table()
    chosen = ["model", "pick", *FIGURES.values()]
    assert after[chosen].equals(before.table()[chosen])
    assert after.filter("pick")["confirmed"].to_list() == [False]


def two_models(width):
    """m1 is the more realistic and m0 the more accurate. m1's 80% interval has this half-width."""
    rng = np.random.default_rng(0)
    observed = rng.normal(size=(1, 410))
    forecasts = np.stack([np.zeros(400), rng.normal(size=400)])[:, None, :, None]
    archive = long_frame(forecasts, observed)
    half = pl.when(model="m0").then(1.28).otherwise(width)
    ends = [
        archive.drop_nulls("model").with_columns(forecast=sign * half, quantile=level)
        for sign, level in ((-1, 0.1), (1, 0.9))
    ]
    return pl.concat([archive, *ends], how="diagonal")


def test_a_model_with_clearly_worse_intervals_is_passed_over():
    assert picked(fmx.select(two_models(1.3), eps=1)) == ["m1"]
    table = fmx.select(two_models(0.3), eps=1).table()
    assert table["model", "pick", "passed_over"].rows() == [
        ("m0", True, False),
        ("m1", False, True),
    ]


def test_a_true_advantage_is_confirmed():
    table = fmx.select(two_models(1.3), eps=1, holdout=0.5).table()
    assert table["model", "confirmed"].rows() == [("m0", None), ("m1", True)]


def test_the_confidence_set_can_be_the_candidates():
    archive = random_archive(origins=80, horizons=2)
    archive = archive.with_columns(pl.col("forecast") + 2 * (pl.col("model") == "m0"))
    tied = fmx.rashomon(archive, rule="mcs").table().filter("member")["model"].to_list()
    assert len(tied) > 1 and "m0" not in tied
    assert fmx.select(archive, rule="mcs", eps=0).table()["model"].to_list() == tied
    statistics = fmx.multiplicity(archive, rule="mcs", eps=0).table()
    assert_same(statistics, fmx.multiplicity(archive, models=tied, eps=9).table())


def test_one_member_needs_no_figure():
    table = fmx.select(random_archive(stride=9), eps=0, prefer="stability").table()
    assert table["pick", "reason", "sev", "distance"].rows() == [
        (True, "the only tied model", None, None)
    ]


def test_the_command(tmp_path):
    archive = random_archive(origins=40).with_columns("[red]" + pl.col("model"))
    archive = archive.drop("model").rename({"literal": "model"})
    archive.write_parquet(path := tmp_path / "a.parquet")
    name = picked(fmx.select(archive, eps=0.5))[0]
    assert cli("select", path, "--eps", "0.5", "--name-only").stdout == name + "\n"
    summary = cli("select", path, "--eps", "0.5").stdout
    assert f"Pick {name}: the most realistic" in summary and "--holdout" in summary
    assert "onfirmed on test" in cli("select", path, "--eps", "0.5", "--holdout", "0.4").stdout
    each = fmx.select(archive, per_series=True).table().filter("pick")
    lines = cli("select", path, "--per-series", "--name-only").stdout.splitlines()
    assert lines == ["\t".join(row) for row in each["series", "model"].rows()]
    assert "Picked most often" in cli("select", path, "--per-series").stdout


def test_refusals(tmp_path):
    random_archive(stride=9).write_parquet(path := tmp_path / "a.parquet")
    assert_refused(cli("select", path, "--prefer", "stabilty"), "'stability'")
    assert_refused(cli("select", path, "--eps", "9", "--prefer", "stability"), "overlap")
    assert_refused(cli("select", path, "--name-only", "--format", "csv"), "--name-only")
