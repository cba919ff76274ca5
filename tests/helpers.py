"""Small archives for tests, and ways to run and compare commands."""

from pathlib import Path

import numpy as np
import polars as pl
from click.testing import CliRunner
from polars.testing import assert_frame_equal

from fmx.cli.main import build_app

ROOT = Path(__file__).parent.parent
GOLDEN = ROOT / "tests" / "cases" / "golden"
EXPORTS = ROOT / "tests" / "cases" / "exports"
SAMPLE = ROOT / "sample_data" / "forecasts.parquet"
GOLDEN_OPTIONS = {"complete": {}, "ragged": {"eps": 0.16, "season": 7}}


def golden(case):
    """The path of a golden archive, and the options that its expected tables were made with."""
    folder = GOLDEN / case
    return folder / "forecasts.parquet", {"truth": folder / "truth.parquet", **GOLDEN_OPTIONS[case]}


def assert_matches_golden(table, case, name, keys):
    expected = pl.read_csv(GOLDEN / case / "expected" / f"{name}.csv")
    assert_same(table.select(expected.columns).sort(keys), expected.sort(keys), 1e-7)


def assert_same(left, right, tolerance=1e-9):
    assert_frame_equal(left, right, check_dtypes=False, rel_tol=tolerance, abs_tol=tolerance)


def long_frame(forecasts, observed=None, history=10, stride=1):
    """Forecasts (model, series, origin, horizon) and observations (series, time) as a long archive.

    Times count from 0, and the first origin is the last of the `history` times.
    """
    model, series, origin, step = np.indices(forecasts.shape).reshape(4, -1)
    origin = history - 1 + origin * stride
    frame = pl.DataFrame(
        {
            "series": [f"s{index}" for index in series],
            "model": [f"m{index}" for index in model],
            "origin": origin,
            "horizon": step + 1,
            "time": origin + step + 1,
            "forecast": forecasts.ravel(),
        }
    )
    if observed is None:
        return frame
    series, time = np.indices(observed.shape).reshape(2, -1)
    truths = {"series": [f"s{index}" for index in series], "time": time, "truth": observed.ravel()}
    return pl.concat([frame, pl.DataFrame(truths)], how="diagonal")


def random_arrays(seed=0, models=4, series=2, origins=12, horizons=5, history=10, stride=1):
    """Forecasts, observations, and the truth of each cell (series, origin, horizon)."""
    rng = np.random.default_rng(seed)
    targets = history + stride * np.arange(origins)[:, None] + np.arange(horizons)
    observed = 20 + rng.standard_normal((series, targets.max() + 1)).cumsum(1)
    truth = observed[:, targets]
    return truth + rng.standard_normal((models, *truth.shape)), observed, truth


def random_archive(seed=0, history=10, stride=1, **shape):
    forecasts, observed, _ = random_arrays(seed, history=history, stride=stride, **shape)
    return long_frame(forecasts, observed, history, stride)


def cli(*arguments, stdin=None):
    """Run the command line in this process. The result has exit_code, stdout and stderr."""
    return CliRunner().invoke(build_app(), list(map(str, arguments)), input=stdin)


def assert_refused(run, *phrases):
    """One message, status 2, and nothing on standard output."""
    assert run.exit_code == 2, run.output
    assert run.stderr.startswith("Error: ") and run.stderr.count("\n") == 1, run.stderr
    assert not run.stdout
    for phrase in phrases:
        assert phrase in run.stderr, run.stderr
