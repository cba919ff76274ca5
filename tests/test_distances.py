import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, stats

from fmx.measures.distance_names import DISTANCES
from fmx.measures.distances import compare


def between(u, v):
    """The seven distances (trajectory, distance) between the rows of two arrays."""
    cells = np.arange(u.size).reshape(u.shape)
    ones = np.ones(len(u))
    found = compare(
        np.stack([u, v]).astype(float), np.array([[0, u.size]]), np.array([2]),
        np.array([0, len(u)]), cells, None, ones, 1e-8 * ones, np.zeros((1, 7)),
    )  # fmt: skip
    return found.largest.T


def assert_matches_loops(u, v):
    for a, b, row in zip(u, v, between(u, v)):
        for name, expected in naive.distances(a, b).items():
            assert row[DISTANCES.index(name)] == pytest.approx(expected, abs=1e-7), (name, a, b)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 8, 9, 14, 17, 48, 145])
def test_random_walks_match_plain_loops(n):
    u, v = np.random.default_rng(n).standard_normal((2, 19, n)).cumsum(-1)
    assert_matches_loops(u, v)


@settings(max_examples=60)
@given(st.integers(2, 20), st.integers(1, 3), st.integers(0, 10**6))
def test_flat_stretches_and_tied_lags_match_plain_loops(n, values, seed):
    rng = np.random.default_rng(seed)
    u, v = (rng.integers(0, values, (2, 11, n)) * (rng.random((2, 11, n)) < rng.random())).astype(
        float
    )
    assert_matches_loops(u + 0.1, v)


def test_a_high_level_costs_no_accuracy():
    u, v = np.random.default_rng(0).standard_normal((2, 9, 12))
    np.testing.assert_allclose(between(u + 1e7, v + 1e7), between(u, v), atol=1e-7)


def test_shape_and_timing_match_scipy():
    steps = np.arange(40)
    u, v = (np.exp(-((steps - peak) ** 2) / 4) for peak in (15, 22))
    found = dict(zip(DISTANCES, between(u[None], v[None])[0]))
    lag = signal.correlation_lags(40, 40)[signal.correlate(u - u.mean(), v - v.mean()).argmax()]
    assert found["shape"] == pytest.approx((1 - stats.pearsonr(u, v).statistic) / 2)
    assert found["timing"] == abs(lag) / 20 == 0.35


@given(st.integers(2, 30), st.integers(0, 10**6))
def test_distances_are_symmetric_and_zero_between_copies(n, seed):
    u, v = np.random.default_rng(seed).standard_normal((2, 5, n))
    np.testing.assert_allclose(between(u, v), between(v, u), atol=1e-12)
    assert not between(u, u).any()
