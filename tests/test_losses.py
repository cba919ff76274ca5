"""`rashomon`'s losses, its set, and the cells that they are taken over."""

import numpy as np
import polars as pl
import pytest
import scoringrules
from helpers import (
    assert_matches_golden,
    assert_same,
    golden,
    long_frame,
    random_archive,
    random_arrays,
)

import fmx


@pytest.mark.parametrize("case", ["complete", "ragged"])
def test_golden(case):
    path, options = golden(case)
    assert_matches_golden(fmx.rashomon(path, **options).table(), case, "rashomon.models", "model")


def losses(frame, column="loss", **options):
    return fmx.rashomon(frame, **options).table().sort("model")[column].to_numpy()


@pytest.mark.parametrize("scale", ["fixed", "rolling"])
@pytest.mark.parametrize("loss", ["mase", "mae", "mse", "rmse", "rmsse"])
def test_point_losses_match_a_loop(loss, scale):
    forecasts, observed, truth = random_arrays(series=3)
    power = 1 if loss in ("mase", "mae") else 2
    by_series = np.zeros(forecasts.shape[:2])
    for model, series in np.ndindex(*by_series.shape):
        errors = []
        for origin in range(12):
            past = observed[series, : 10 + origin * (scale == "rolling")]
            naive = (
                np.mean(np.abs(past[2:] - past[:-2]) ** power) if loss in ("mase", "rmsse") else 1
            )
            errors.append(
                np.abs(forecasts[model, series, origin] - truth[series, origin]) ** power / naive
            )
        by_series[model, series] = np.mean(errors) ** (0.5 if loss.startswith("r") else 1)
    found = losses(long_frame(forecasts, observed), loss=loss, scale=scale, season=2)
    np.testing.assert_allclose(found, by_series.mean(1))


def test_quantile_losses_match_scoringrules():
    forecasts, observed, truth = random_arrays()
    shifts = {0.1: -1.0, 0.5: 0.0, 0.8: 0.7}
    parts = [
        long_frame(forecasts + shift).with_columns(quantile=level)
        for level, shift in shifts.items()
    ]
    frame = pl.concat(
        [*parts, long_frame(forecasts, observed).filter(pl.col("model").is_null())], how="diagonal"
    )
    scores = [
        scoringrules.quantile_score(truth, forecasts + shift, q, backend="numpy")
        for q, shift in shifts.items()
    ]
    cells = 2 * np.mean(scores, 0)
    np.testing.assert_allclose(losses(frame, loss="wis"), cells.mean((1, 2, 3)))
    np.testing.assert_allclose(
        losses(frame, loss="scrps"), cells.sum((1, 2, 3)) / np.abs(truth).sum()
    )


def test_holdout_selects_on_cells_that_do_not_target_the_test_period():
    forecasts, observed, truth = random_arrays()
    errors = np.abs(forecasts - truth)
    origin, step = np.indices((12, 5))
    validation = origin + step + 1 <= 8  # The last ceil(0.3 x 12) origins are the test.
    frame = long_frame(forecasts, observed)
    np.testing.assert_allclose(
        losses(frame, loss="mae", holdout=0.3), errors[:, :, validation].mean((1, 2))
    )
    np.testing.assert_allclose(
        losses(frame, "test_loss", loss="mae", holdout=0.3), errors[:, :, 8:].mean((1, 2, 3))
    )


def test_transform_comes_first():
    frame = random_archive()
    logged = frame.with_columns(pl.col("forecast", "truth").log())
    assert_same(fmx.rashomon(frame, transform="log").table(), fmx.rashomon(logged).table())
    assert_same(
        fmx.multiplicity(frame, transform="log", eps=1).table(),
        fmx.multiplicity(logged, eps=1).table(),
    )
    with pytest.raises(fmx.InputError, match="cannot take the truth"):
        fmx.rashomon(frame.with_columns(pl.col("truth") - 20), transform="log")


def biased(*biases):
    _, observed, truth = random_arrays()
    return long_frame(truth + np.array(biases)[:, None, None, None], observed)


def test_the_band_its_edge_and_ranks():
    frame = biased(2.0, -2.0, 2.1, 2.2, 3.0)
    table = fmx.rashomon(frame, loss="mae").table()
    assert table["member"].to_list() == [True, True, True, False, False]
    assert table["excess"].to_list() == pytest.approx([0, 0, 0.05, 0.1, 0.5])
    assert losses(frame, "member", loss="mae", eps=0.2, absolute=True).sum() == 4
    sweep = fmx.rashomon(frame, loss="mae").table("sweep")
    assert sweep["members"].to_list() == [2, 2, 2, 3, 4, 4, 5] and sweep["ratio"][0] == 0.4


def test_copies_share_a_rank_and_are_named():
    result = fmx.rashomon(biased(1.0, 3.0, 1.0))
    assert result.table().select("model", "rank").rows() == [("m0", 1), ("m2", 1), ("m1", 3)]
    assert "Identical point forecasts: m0 = m2." in result.notes


def test_horizons_are_scored_alone():
    frame = random_archive()
    table = fmx.rashomon(frame).table("horizons")
    alone = fmx.rashomon(frame, where="horizon = 1").table()
    assert_same(table.filter(horizon=1).drop("horizon"), alone.select("model", "loss", "member"))


def test_a_perfect_model_suggests_leakage():
    result = fmx.rashomon(biased(0.0, 1.0))
    assert result.table().select("excess", "member").rows() == [(0.0, True), (None, False)]
    assert any("leakage" in note for note in result.notes)
    assert fmx.multiplicity(biased(0.0, 1.0)).table("decisions")["mean"][0] is None


def test_intermittent_demand_does_not_reward_forecasting_nothing():
    observed = np.where(np.arange(60) % 4 == 0, 8.0, 0.0)[None]
    frame = long_frame(
        np.broadcast_to(np.array([0.0, 2.0])[:, None, None, None], (2, 1, 40, 4)), observed
    )
    result = fmx.rashomon(frame)
    assert (result.settings["loss"], result.table()["model"][0]) == ("rmsse", "m1")
    assert fmx.rashomon(frame, loss="mase").table()["model"][0] == "m0"


def test_per_series_equals_each_series_alone():
    frame = random_archive(series=3).filter(
        ~((pl.col("series") == "s1") & (pl.col("model") < "m3")).fill_null(False)
    )
    for name in ("models", "horizons", "sweep"):
        together = fmx.rashomon(frame, per_series=True, min_coverage=0.5).table(name)
        for (series,), rows in frame.group_by("series"):
            assert_same(
                together.filter(series=series).drop("series"), fmx.rashomon(rows).table(name)
            )


def test_no_common_cells_suggests_per_series():
    frame = random_archive(models=2).filter(
        (pl.col("series").str.slice(1) == pl.col("model").str.slice(1)).fill_null(True)
    )
    with pytest.raises(fmx.InputError, match="--per-series"):
        fmx.rashomon(frame)
    assert fmx.rashomon(frame, per_series=True).table()["model"].to_list() == ["m0", "m1"]
