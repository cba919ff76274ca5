import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmx.arrays import relative
from fmx.measures.pairwise import diebold_mariano, holm, relative_skill, win_rate

NAN = np.nan


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("overlap", [1, 3, 12])
def test_diebold_mariano_matches_scores(overlap):
    import xarray as xr
    from scores.stats.statistical_tests import diebold_mariano as reference

    differences = np.random.default_rng(overlap).normal(0.2, 1, (40, 50))
    differences[::2, :17] = NAN  # a late joiner
    table = xr.DataArray(
        differences,
        dims=("pair", "origin"),
        coords={"pair": range(40), "h": ("pair", [overlap] * 40)},
    )
    expected = reference(table, "pair", "h", method="HLN", statistic_distribution="t")
    one_sided = expected["confidence_gt_0"].values
    statistic, p_value = diebold_mariano(differences, overlap)
    np.testing.assert_allclose(statistic, expected["dm_test_stat"].values, rtol=1e-9)
    np.testing.assert_allclose(p_value, 2 * np.minimum(one_sided, 1 - one_sided), atol=1e-12)


def test_diebold_mariano_without_variance_or_origins():
    differences = np.array([[0.0] * 6, [0.1] * 6, [1, 2, *[NAN] * 4], [NAN] * 6, [1, -1] * 3])
    np.testing.assert_array_equal(diebold_mariano(differences, 2)[1], [1, 0, NAN, NAN, NAN])


@given(st.integers(0, 1000))
def test_swapping_a_pair_mirrors_its_figures(seed):
    differences = np.random.default_rng(seed).integers(-3, 5, (4, 30)).astype(float)
    forward, backward = diebold_mariano(differences, 2), diebold_mariano(-differences, 2)
    np.testing.assert_allclose(forward[0], -backward[0])
    np.testing.assert_allclose(forward[1], backward[1])
    np.testing.assert_allclose(win_rate(differences) + win_rate(-differences), 1)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_agrees_with_a_loop(values):
    ranked = sorted(values)
    expected = [
        min(1, max((len(values) - j) * p for j, p in enumerate(ranked) if p <= value))
        for value in values
    ]
    np.testing.assert_allclose(holm(np.array([NAN, *values])), [NAN, *expected])


def test_a_draw_is_half_a_win():
    found = win_rate(np.array([[-1, -1, 0, 2, NAN], [NAN] * 5]))
    np.testing.assert_array_equal(found, [0.625, NAN])


def test_relative_skill_is_the_geometric_mean_over_the_rivals_met():
    losses = np.array([[1, 1, 2, NAN], [2, 2, NAN, NAN], [16, NAN, 16, NAN], [NAN, NAN, NAN, 3]])
    expected = [(1 / 2 / 8) ** (1 / 3), 2**0.5, 8**0.5, NAN]
    np.testing.assert_allclose(relative_skill(relative(losses, losses.T)), expected)


def test_a_perfect_model_has_skill_zero():
    losses = np.repeat([[0.0], [1.0], [4.0]], 3, axis=1)
    np.testing.assert_allclose(relative_skill(relative(losses, losses.T)), [0, 0.5, 2])
