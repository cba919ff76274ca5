"""Libraries' own backtest tables give the libraries' own scores."""

import json

import pandas as pd
import pytest
from helpers import EXPORTS
from input_cases import losses

import fmx

pytestmark = pytest.mark.usefixtures("either_reading")

FORMATS = pytest.mark.parametrize("suffix", ["csv", "parquet"])


def expected(folder):
    return json.loads((EXPORTS / folder / "expected.json").read_text())


def by_series(archive, **options):
    table = fmx.rashomon(archive, per_series=True, **options).table("models")
    return {(model, name): loss for name, model, loss in table["series", "model", "loss"].rows()}


@FORMATS
@pytest.mark.parametrize("folder", ["statsforecast_month_start", "statsforecast_integer_time"])
def test_statsforecast(folder, suffix):
    scores = expected(folder)
    files = [EXPORTS / folder / f"{name}.{suffix}" for name in ("cv", "history")]
    archive, season = fmx.load(files[0], truth=files[1]), scores["seasonality"]
    for scale, key, names in (
        ("fixed", "fixed_scale", ["mae", "mse", "mase", "rmse", "rmsse"]),
        ("rolling", "per_cutoff", ["mae", "mse", "mase"]),
    ):
        for loss in names:
            ours = losses(archive, loss=loss, scale=scale, season=season)
            assert ours == pytest.approx(scores[key]["overall"][loss], rel=1e-9)
    leaky = scores["leaky_do_not_match"]["overall"]["mase"]
    assert losses(archive, season=season) != pytest.approx(leaky, rel=1e-3)
    pinball = scores["fixed_scale"]["overall"]["mqloss"]
    assert losses(archive, loss="wis") == pytest.approx({m: 2 * v for m, v in pinball.items()})


@FORMATS
def test_sktime(tmp_path, suffix):
    scores, path, truth = (
        expected("sktime"),
        *(EXPORTS / "sktime" / name for name in ("unpacked.csv", "history.csv")),
    )
    if suffix == "parquet":
        frame = pd.read_csv(path).astype({"cutoff": "period[M]", "time": "period[M]"})
        history = pd.read_csv(truth, index_col=0)
        frame.to_parquet(path := tmp_path / "unpacked.parquet")
        history.set_axis(pd.PeriodIndex(history.index, freq="M")).to_parquet(
            truth := tmp_path / "t"
        )
    archive = fmx.load(path, truth=truth)

    def theirs(name, factor=1):
        return {
            (model, series): factor * values[f"test_{name}"]
            for model, own in scores["models"].items()
            for series, values in own.items()
        }

    for scale in ("fixed", "rolling"):
        for loss, name, factor in (
            ("mae", "MeanAbsoluteError", 1),
            ("mse", "MeanSquaredError", 1),
            ("wis", "PinballLoss", 2),
        ):
            assert by_series(archive, loss=loss, scale=scale) == pytest.approx(theirs(name, factor))
    mase = by_series(archive, scale="rolling", season=12)
    assert mase == pytest.approx(theirs("MeanAbsoluteScaledError"))


@FORMATS
def test_skforecast(tmp_path, suffix):
    folder, scores = (
        EXPORTS / "skforecast_multiseries",
        expected("skforecast_multiseries")["models"],
    )
    if suffix == "parquet":
        for file in folder.glob("*.csv"):
            frame = pd.read_csv(file, index_col=0, parse_dates=True)
            frame.to_parquet(tmp_path / f"{file.stem}.parquet")
    archive = fmx.load(tmp_path if suffix == "parquet" else folder)
    assert (archive.counts["origins"], archive.counts["horizons"]) == (41, 6)
    for scale in ("fixed", "rolling"):
        for loss in ("mae", "mse"):
            theirs = {
                (model, series): values[loss]
                for model, own in scores.items()
                for series, values in own["all_rows_recomputed_with_numpy"].items()
            }
            assert by_series(archive, loss=loss, scale=scale) == pytest.approx(theirs)
    # Its own score keeps each time's last forecast, which is the one a step ahead.
    table = fmx.rashomon(archive, loss="mae", per_series=True).table("horizons").filter(horizon=1)
    for series, model, loss in table["series", "model", "loss"].rows():
        own = next(row for row in scores[model]["returned_metrics"] if row["levels"] == series)
        assert loss == pytest.approx(own["mean_absolute_error"])
