from itertools import combinations

import naive
import numpy as np
import polars as pl
import pytest
from helpers import (
    SAMPLE,
    assert_matches_golden,
    assert_same,
    cli,
    golden,
    long_frame,
    random_archive,
    random_arrays,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr

import fmx
from fmx.analyses.multiplicity import proxy

STATISTICS = ["range", "diameter", "ambiguity", "discrepancy"]
EVERYONE = {"eps": 1000}
seeds = st.integers(0, 10**6)


@pytest.mark.parametrize("case", ["complete", "ragged"])
def test_golden(case):
    path, options = golden(case)
    result = fmx.multiplicity(path, **options)
    keys = ["level", "trajectory", "distance", "horizon"]
    assert_matches_golden(result.table("statistics"), case, "multiplicity.statistics", keys)
    assert_matches_golden(result.table("decisions"), case, "multiplicity.decisions", "measure")


@pytest.fixture(scope="module")
def known():
    """A result, with its scaled forecasts (model, trajectory, step) and truths."""
    forecasts, observed, truth = random_arrays(3, models=5, origins=11, horizons=6)
    scale = np.abs(np.diff(observed[:, :10])).mean(1)[:, None, None]
    result = fmx.multiplicity(long_frame(forecasts, observed), **EVERYONE)
    return result, (forecasts / scale).reshape(5, -1, 6), (truth / scale).reshape(-1, 6)


def test_statistics_and_pairs_match_plain_loops(known):
    result, paths, truth = known
    tau = 0.5 * np.abs(paths - truth).mean((1, 2)).min()
    steps = np.arange(6)
    revisions = paths.reshape(5, 2, 11, 6)[:, :, np.arange(6)[:, None] + steps, steps[::-1]]
    kinds = {"forecast": paths, "error": truth - paths, "revision": revisions.reshape(5, -1, 6)}
    pairs = [(f"m{a}", f"m{b}") for a, b in combinations(range(5), 2)]
    for kind, values in kinds.items():
        for name, d in naive.pair_distances(values).items():
            threshold = tau if name in ("magnitude", "increment", "volatility") else 0.5
            row = result.table("statistics").filter(trajectory=kind, distance=name)
            assert row.select(STATISTICS).row(0) == pytest.approx(naive.statistics(d, threshold))
            named = pairs.index(row.select("model_a", "model_b").row(0))
            assert d[named].mean() == pytest.approx(d.mean(1).max())
            rows = (
                result.table("pairs")
                .filter(trajectory=kind, distance=name)
                .sort("model_a", "model_b")
            )
            np.testing.assert_allclose(rows["mean"], d.mean(1))
            np.testing.assert_allclose(rows["share"], (d > threshold + 1e-9).mean(1))


def test_origins_name_the_farthest_pair_first(known):
    result, paths, _ = known
    magnitude = naive.pair_distances(paths)["magnitude"]
    pairs = list(combinations(range(5), 2))
    expected = [
        (f"s{at // 11}", 9 + at % 11, *(f"m{m}" for m in pairs[magnitude[:, at].argmax()]))
        for at in np.argsort(-magnitude.max(0))
    ]
    assert (
        result.table("origins").select("series", "origin", "model_a", "model_b").rows() == expected
    )


def test_proxy_matches_scipy(known):
    result, paths, truth = known
    gaps = np.array([np.abs(a - b) for a, b in combinations(paths, 2)])
    best = np.abs(paths - truth).mean(1).min(0)
    for name, d in naive.pair_distances(paths).items():
        row = result.table("proxy").filter(trajectory="forecast", distance=name)
        expected = [spearmanr(d.ravel(), g.mean(-1).ravel()).statistic for g in (gaps, gaps / best)]
        assert row.select("spearman", "spearman_scaled").row(0) == pytest.approx(expected)


def test_a_large_proxy_check_is_sampled_and_says_so(monkeypatch):
    archive = fmx.load(random_archive(models=12, origins=40))
    whole = fmx.multiplicity(archive, trajectory="forecast", **EVERYONE).table("proxy")
    monkeypatch.setattr(proxy, "MOST_SAMPLES", 2000)
    result = fmx.multiplicity(archive, trajectory="forecast", **EVERYONE)
    assert set(result.table("proxy")["n"]) <= {2000, 2001} and set(whole["n"]) == {66 * 80}
    np.testing.assert_allclose(result.table("proxy")["spearman"], whole["spearman"], atol=0.08)
    assert any("seeded sample" in note for note in result.notes)


def test_bounds_match_their_formulas(known):
    result, paths, truth = known
    table = result.table("bounds")
    limit = {(row[0], row[1]): row[2] for row in table.select("distance", "bound", "limit").rows()}
    absolute, squared = ((np.abs(paths - truth) ** p).sum((1, 2)).max() for p in (1, 2))
    gaps = np.array([np.abs(a - b).max(0) for a, b in combinations(paths, 2)])
    assert limit["cell", "membership_absolute"] == pytest.approx(2 * absolute)
    assert limit["volatility", "membership_absolute"] == pytest.approx(4 * absolute / 5)
    assert limit["increment", "membership_squared"] == pytest.approx(
        4 * np.cos(np.pi / 12) * np.sqrt(squared / 5)
    )
    assert limit["magnitude", "pair"] == pytest.approx(np.sqrt((gaps**2).mean(1)).max())
    assert limit["volatility", "pair"] == pytest.approx((gaps[:, 1:] + gaps[:, :-1]).mean(1).max())
    assert limit["increment", "pointwise"] == pytest.approx(2 * gaps.max())
    assert table.filter(distance="shape")["largest"].item() == pytest.approx(
        naive.pair_distances(paths)["shape"].max()
    )


def test_sweep_repeats_the_statistics_at_each_eps():
    archive = fmx.load(random_archive(models=8, origins=40))
    sweep = fmx.multiplicity(archive).table("sweep")
    assert sweep["members"].n_unique() > 2
    for (eps,), rows in sweep.group_by("eps"):
        alone = fmx.multiplicity(archive, eps=eps).table().filter(pl.col("level") != "horizon")
        assert_same(rows.drop("eps", "members"), alone.drop("horizon"))


@given(seeds, st.integers(2, 6), st.integers(1, 7), st.integers(1, 3))
def test_invariants(seed, models, horizons, stride):
    result = fmx.multiplicity(
        random_archive(seed, stride=stride, models=models, horizons=horizons), **EVERYONE
    )
    spread, diameter, ambiguity, discrepancy = result.table().select(STATISTICS).to_numpy().T
    assert (diameter <= spread + 1e-12).all() and (discrepancy <= ambiguity).all()
    if models == 2:
        np.testing.assert_allclose([diameter, discrepancy], [spread, ambiguity], atol=1e-12)
    assert result.table("bounds")["ratio"].max() <= 1 + 1e-12


@settings(max_examples=8)
@given(seeds, st.sampled_from([1e-6, 3.0, 1e9]))
def test_row_order_model_order_and_units_change_nothing(seed, unit):
    frame = random_archive(seed)
    expected = fmx.multiplicity(frame, eps=0.3)
    shuffled = frame.sample(fraction=1, shuffle=True, seed=seed).select(frame.columns[::-1])
    assert fmx.multiplicity(shuffled, eps=0.3).table().equals(expected.table())
    factor = pl.when(series="s0").then(unit).otherwise(1.0)
    changed = frame.with_columns(
        pl.col("forecast", "truth") * factor, pl.col("model").replace({"m0": "z"})
    )
    for name in ("statistics", "decisions"):
        found, wanted = (
            r.table(name).drop("^model_.$") for r in (fmx.multiplicity(changed, eps=0.3), expected)
        )
        assert_same(found, wanted)


@settings(max_examples=8)
@given(seeds)
def test_shuffling_origins_within_a_horizon_shows_only_at_the_temporal_level(seed):
    forecasts, observed, truth = random_arrays(seed, series=1)
    errors = forecasts - truth
    errors[..., 2] = errors[:, :, np.roll(np.arange(12), 1 + seed % 11), 2]
    before, after = (
        fmx.multiplicity(long_frame(f, observed), **EVERYONE).table()
        for f in (forecasts, truth + errors)
    )
    lower = pl.col("level") != "temporal"
    assert_same(before.filter(lower), after.filter(lower))
    assert not np.allclose(before.filter(~lower)["range"], after.filter(~lower)["range"])


@pytest.mark.parametrize(
    ("distance", "u", "v"),
    [
        ("direction", [1, -1, 1, -1], [-1, 1, -1, 1]),
        ("shape", [-2, -1, 1, 2], [2, 1, -1, -2]),
        ("spectral", [1, -1, 1, -1], [2, 0, -2, 0]),
        ("timing", [1, -1, 0, 0], [0, 0, 1, -1]),
    ],
)
def test_scale_free_distances_reach_one_between_models_of_equal_loss(distance, u, v):
    observed = np.array([[1.0, -1, 0, 0, 0, 0]])
    frame = long_frame(np.array([u, v], float)[:, None, None], observed, history=2)
    table = fmx.multiplicity(frame, eps=0, loss="mase").table()
    assert table.filter(trajectory="forecast", distance=distance)["range"].item() == pytest.approx(
        1
    )


@pytest.mark.parametrize("name", ["statistics", "decisions", "pairs", "origins", "proxy", "bounds"])
def test_per_series_equals_each_series_alone(name):
    frame = random_archive(5, models=5, series=4, origins=9).filter(
        ~((pl.col("series") == "s1") & (pl.col("model") == "m0")).fill_null(False),
        ~((pl.col("series") == "s2") & (pl.col("horizon") > 3)).fill_null(False),
        ~(
            (pl.col("series") == "s3")
            & (pl.col("origin") == 12)
            & (pl.col("model") == "m1")
            & (pl.col("horizon") == 2)
        ).fill_null(False),
    )
    together = fmx.multiplicity(frame, eps=0.2, per_series=True).table(name)
    assert together["series"].n_unique() > 2
    for (series,), rows in frame.group_by("series"):
        alone = fmx.multiplicity(rows, eps=0.2).table(name)
        assert_same(together.filter(series=series).select(alone.columns), alone)


def test_one_member_has_nothing_to_compare():
    run = cli("multiplicity", SAMPLE, "--eps", "0")
    assert "nothing to compare" in run.stdout and "enters at --eps" in " ".join(run.stdout.split())
    result = fmx.multiplicity(random_archive(), eps=0)
    assert not result.table().select(STATISTICS).to_numpy().any()
    assert result.table("pairs").is_empty() and result.table("proxy").is_empty()


@pytest.mark.parametrize("shape", [{"models": 1}, {"origins": 1}, {"horizons": 1}, {"stride": 5}])
def test_the_smallest_archives_give_every_table(shape, tmp_path):
    random_archive(**shape).write_parquet(path := tmp_path / "a.parquet")
    result = fmx.multiplicity(path, **EVERYONE)
    assert all(result.table(name).width for name in result.tables)
    found = result.table()
    assert ("revision" in found["trajectory"]) == ("models" in shape)
    assert ("timing" in found["distance"]) == ("horizons" not in shape)
    assert "models" in shape or any("No revision trajectories" in note for note in result.notes)
    assert cli("multiplicity", path, "--eps", "10").exit_code == 0


def test_without_truths_all_models_are_compared(tmp_path):
    forecasts, _, _ = random_arrays()
    long_frame(forecasts).write_parquet(path := tmp_path / "live.parquet")
    gap = fmx.multiplicity(path).table().row(0, named=True)
    assert gap["range"] == pytest.approx(np.ptp(forecasts, axis=0).mean())
    assert gap["tau"] is None and gap["ambiguity"] is None
    assert "none was selected" in cli("multiplicity", path).stdout


def test_float32_rounding_is_not_movement():
    forecasts, observed, _ = random_arrays(models=2)
    observed, forecasts = observed + 1000, forecasts + 1000
    forecasts[0] = observed[:, 9:21, None]  # The naive model.
    frame = long_frame(forecasts, observed)
    exact, rounded = (
        fmx.multiplicity(frame.with_columns(pl.col("forecast").cast(dtype)), **EVERYONE)
        for dtype in (pl.Float64, pl.Float32)
    )
    assert exact.table("decisions").filter(measure="contested")["max"].item() == 0
    assert_same(rounded.table("decisions"), exact.table("decisions"), 1e-3)


def test_the_summary_fits_one_screen():
    lines = cli("multiplicity", SAMPLE, "--eps", "5%").stdout.splitlines()
    assert len(lines) <= 36 and max(map(len, lines)) <= 80
    text = " ".join(lines)
    assert all(
        words in text for words in ("within 5%", "one rises while another falls", "Look first")
    )


def test_a_series_without_the_distance_is_not_drawn_as_the_most_disputed():
    one_step = (pl.col("series") == "s0") & (pl.col("horizon") > 1).fill_null(False)
    result = fmx.multiplicity(random_archive().filter(~one_step), distance="shape", **EVERYONE)
    worst = result.table("origins").select("series", "origin").row(0)
    assert worst[0] == "s1"
    assert result.table("trajectories").select("series", "origin").row(0) == worst
