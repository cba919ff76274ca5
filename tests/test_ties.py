"""`--rule mcs`, and the `pairs` and `skill` tables."""

import itertools

import numpy as np
import polars as pl
import pytest
from helpers import assert_refused, assert_same, cli, long_frame, random_arrays

import fmx
from fmx.measures import confidence
from fmx.measures.pairwise import diebold_mariano, holm

HISTORY = 10


def uneven(seed=0, **shape):
    """Forecasts whose errors grow from model to model, observations, and scaled absolute errors."""
    forecasts, observed, truth = random_arrays(seed, **{"origins": 70, "horizons": 3} | shape)
    sizes = np.linspace(1, 1.4, len(forecasts))[:, None, None, None]
    forecasts = truth + (forecasts - truth) * sizes
    scale = np.abs(np.diff(observed[:, :HISTORY])).mean(1)[:, None, None]
    return forecasts, observed, np.abs(forecasts - truth) / scale


def p_values(archive, **options):
    table = fmx.rashomon(archive, rule="mcs", **options).table()
    return table.sort(pl.selectors.string())["p_value"].to_numpy()


def expected_p_values(losses, overlap, seed=0):
    count = confidence.batch_count(losses.shape[1], overlap)
    batches = confidence.batch_losses(losses, count)
    return confidence.confidence_p_values(batches, confidence.sign_flips(count, seed))


@pytest.mark.parametrize(("horizons", "stride", "overlap"), [(3, 1, 3), (5, 2, 3), (4, 6, 1)])
def test_an_observation_is_an_origin_over_all_series(horizons, stride, overlap):
    forecasts, observed, errors = uneven(horizons=horizons, stride=stride, series=3)
    found = p_values(long_frame(forecasts, observed, stride=stride), seed=7)
    assert np.array_equal(found, expected_p_values(errors.mean((1, 3)), overlap, seed=7))
    assert found.min() < 0.1


def test_a_lone_far_horizon_still_overlaps():
    forecasts, observed, errors = uneven()
    archive = long_frame(forecasts, observed).filter(pl.col("horizon").fill_null(3) == 3)
    scale = np.abs(np.diff(observed[:, : HISTORY + 2])).mean(1)
    rescale = np.abs(np.diff(observed[:, :HISTORY])).mean(1) / scale
    losses = (errors[..., 2] * rescale[:, None]).mean(1)
    assert np.array_equal(p_values(archive), expected_p_values(losses, 3))


def test_each_series_alone():
    forecasts, observed, errors = uneven(series=3)
    expected = [expected_p_values(errors[:, series].mean(2), 3) for series in range(3)]
    found = p_values(long_frame(forecasts, observed), per_series=True)
    assert np.array_equal(found, np.concatenate(expected))


def test_copying_every_series_changes_no_p_value():
    archive = long_frame(*uneven()[:2])
    copies = pl.concat([archive.with_columns(pl.col("series") + suffix) for suffix in "abc"])
    assert np.array_equal(p_values(copies), p_values(archive))
    assert_same(fmx.rashomon(copies).table("pairs"), fmx.rashomon(archive).table("pairs"))


def test_series_without_common_dates_are_aligned_from_the_end():
    archive = long_frame(*uneven()[:2]).filter(
        (pl.col("series") == "s0") | (pl.col("origin").fill_null(99) > 20)
    )
    apart = archive.with_columns(pl.col("origin", "time") + 1000 * (pl.col("series") == "s1"))
    assert np.array_equal(p_values(apart), p_values(archive))
    assert any("rank from the end" in note for note in fmx.rashomon(apart, rule="mcs").notes)


def test_the_test_cells_do_not_choose_the_set():
    archive = long_frame(*uneven(origins=120)[:2])
    late = pl.col("origin").fill_null(0) > 80
    spoiled = archive.with_columns(pl.col("forecast") + 50 * (late & (pl.col("model") == "m0")))
    assert np.array_equal(p_values(spoiled, holdout=0.5), p_values(archive, holdout=0.5))


def test_duplicates_and_exact_ties():
    a, b = np.tile([1.0, 2.0], 20), np.tile([2.0, 1.0], 20)
    archive = long_frame(np.array([a + 5, a, b, a])[:, None, :, None], np.zeros((1, 50)))
    table = fmx.rashomon(archive, rule="mcs", loss="mae").table()
    assert table.filter("member")["model"].to_list() == ["m1", "m2", "m3"]
    assert table["p_value"].to_list()[:3] == [1, 1, 1]


def test_too_few_origins_are_refused_with_the_number_needed(tmp_path):
    long_frame(*uneven(origins=29)[:2]).write_parquet(path := tmp_path / "a.parquet")
    assert_refused(cli("rashomon", path, "--rule", "mcs"), "needs 30 origins", "has 29")
    assert_refused(cli("rashomon", path, "--rule", "mcs", "--level", "0.05"), "needs 36 origins")
    assert_refused(cli("rashomon", path, "--rule", "mcs", "--level", "0"), "--level is 0")


def test_a_short_series_is_left_out_and_named():
    archive = long_frame(*uneven()[:2]).filter(
        (pl.col("series") == "s0") | (pl.col("origin").fill_null(0) < 25)
    )
    result = fmx.rashomon(archive, rule="mcs", per_series=True)
    assert set(result.table()["series"]) == {"s0"}
    assert any("needs 30 origins" in note and "s1" in note for note in result.notes)


def ragged():
    forecasts, observed, errors = uneven(models=5, origins=40)
    forecasts[1, :, :25] = forecasts[2, 0, 7, 1] = forecasts[3, 1] = forecasts[4, :, 20:] = np.nan
    errors[np.isnan(forecasts)] = np.nan
    return long_frame(forecasts, observed), errors


def naive_pair(errors, a, b):
    both = ~np.isnan(errors[a] + errors[b])
    if not both.any():
        return None
    loss_a, loss_b = (
        np.mean([series[cells].mean() for series, cells in zip(errors[m], both) if cells.any()])
        for m in (a, b)
    )
    gaps = errors[a] - errors[b]
    by_origin = [gaps[:, o][both[:, o]] for o in range(gaps.shape[1])]
    return loss_a / loss_b, np.array(
        [cells.mean() if len(cells) else np.nan for cells in by_origin]
    )


@pytest.mark.parametrize("tile", [1, 400, 1 << 22])
def test_pairs_and_skill_use_the_cells_that_each_two_share(tile, monkeypatch):
    monkeypatch.setattr("fmx.analyses.rashomon.pairs._TILE_VALUES", tile)
    archive, errors = ragged()
    rows = []
    for a, b in itertools.combinations(range(5), 2):
        if pair := naive_pair(errors, a, b):
            shared = pair[1][~np.isnan(pair[1])]
            p_value = float(diebold_mariano(pair[1], 3)[1])
            rows.append((f"m{a}", f"m{b}", pair[0], (shared < 0).mean(), p_value, len(shared)))
    names = ["model_a", "model_b", "loss_ratio", "win_rate", "p_unadjusted", "origins"]
    expected = pl.DataFrame(rows, names, orient="row")
    expected = expected.with_columns(p_value=holm(expected["p_unadjusted"].to_numpy()))
    result = fmx.rashomon(archive)
    assert result.table().height == 2 and expected.height == 9
    assert_same(result.table("pairs").select(expected.columns), expected.fill_nan(None))

    met = [[pair[0] for b in range(5) if (pair := naive_pair(errors, a, b))] for a in range(5)]
    skill = result.table("skill")
    assert skill["relative_skill"].is_sorted()
    expected_skill = [np.prod(ratios) ** (1 / len(ratios)) for ratios in met]
    np.testing.assert_allclose(skill.sort("model")["relative_skill"], expected_skill)


@pytest.mark.parametrize("table", ["pairs", "skill"])
def test_per_series_pairs_equal_those_of_each_series(table):
    archive, _ = ragged()
    together = fmx.rashomon(archive, per_series=True).table(table)
    for series in ("s0", "s1"):
        alone = archive.filter(pl.col("series") == series).fill_nan(None)
        alone = alone.filter(pl.col("model").is_null() | pl.col("forecast").is_not_null())
        expected = fmx.rashomon(alone).table(table)
        assert_same(together.filter(series=series).drop("series"), expected)


@pytest.mark.parametrize("loss", ["mase", "rmsse", "wis", "scrps"])
def test_with_no_gaps_ratios_are_those_of_the_models_table(loss):
    archive = long_frame(*uneven()[:2])
    points = archive.drop_nulls("model")
    levels = [points.with_columns(pl.col("forecast") + q, quantile=q) for q in (0.1, 0.9)]
    result = fmx.rashomon(pl.concat([archive, *levels], how="diagonal"), loss=loss, rule="mcs")
    losses = dict(result.table().select("model", "loss").rows())
    for a, b, found in result.table("pairs").select("model_a", "model_b", "loss_ratio").rows():
        assert found == pytest.approx(losses[a] / losses[b])


@pytest.mark.parametrize("per_series", [False, True])
def test_blocks_threads_and_memory_change_nothing(per_series, monkeypatch):
    forecasts, observed, _ = uneven(series=5, models=5)
    forecasts[1, 2:, :30] = forecasts[2, 0, 7, 1] = np.nan
    frame = long_frame(forecasts, observed)

    def tables(**resources):
        archive = fmx.load(frame, **resources)
        options = {"rule": "mcs", "holdout": 0.3, "per_series": per_series}
        limits = dict.fromkeys(("loss", "sev", "realism", "peak_value", "error.shape.range"), -1)
        return len(archive.blocks), [
            *map(fmx.rashomon(archive, **options).table, ("models", "pairs", "skill")),
            fmx.select(archive, **options).table(),
            fmx.check(archive, max=limits, **options).table(),
        ]

    _, whole = tables()
    monkeypatch.setattr("fmx.archive.catalog.BLOCK_VALUES", 2500)
    (blocks, serial), (_, threaded) = tables(threads=1), tables(threads=3, memory="16MB")
    assert blocks > 2
    for expected, one, other in zip(whole, serial, threaded):
        assert_same(one, expected)
        assert one.equals(other)


def test_one_model_has_no_pairs():
    result = fmx.rashomon(long_frame(*uneven(models=1)[:2]), rule="mcs")
    assert result.table()["p_value"].to_list() == [1]
    assert result.table("pairs").is_empty()
    assert result.table("skill")["relative_skill"].to_list() == [None]
