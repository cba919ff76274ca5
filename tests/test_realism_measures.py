import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import logsumexp
from scipy.stats import norm, wasserstein_distance

from fmx.measures import mackey_glass, transport
from fmx.measures.fronts import Fronts, trade
from fmx.measures.realism import REALISM, mse_and_w1, trajectory_realism, uncertainty_gap
from fmx.measures.warping import dtw


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_w1_and_mse_under_a_mask_match_scipy(rng):
    forecasts, truths = rng.normal(size=(3, 5, 30)), rng.normal(size=(5, 30))
    mask = rng.random((5, 30)) < 0.7
    mask[4] = False
    forecasts[:, ~mask] = np.nan
    mse, w1 = mse_and_w1(truths, mask)(forecasts)
    for model, front in itertools.product(range(3), range(4)):
        f, y = forecasts[model, front, mask[front]], truths[front, mask[front]]
        assert w1[model, front] == pytest.approx(wasserstein_distance(f, y))
        assert mse[model, front] == pytest.approx(np.mean((f - y) ** 2))
    assert np.isnan([mse[:, 4], w1[:, 4]]).all()


@given(arrays(float, (2, 9), elements=st.floats(-1e6, 1e6)))
def test_w1_ignores_order_and_is_at_most_the_mean_error(pair):
    f, y = pair
    _, w1 = mse_and_w1(y, np.ones(9, bool))(np.stack([f, f[::-1], y[::-1]]))
    assert w1[0] == w1[1] <= np.abs(f - y).mean() * (1 + 1e-12)
    assert w1[2] == 0


@pytest.mark.parametrize("steps", [1, 2, 13])
def test_dtw_matches_dtaidistance(rng, steps):
    reference = pytest.importorskip("dtaidistance.dtw")
    left, right = rng.normal(size=(2, 70, steps))
    assert dtw(left, right) == pytest.approx([reference.distance(*p) for p in zip(left, right)])


def test_w1vec_is_the_best_of_all_matchings(rng):
    left, right = rng.normal(size=(2, 5, 3))
    costs = [
        np.linalg.norm(left[list(order)] - right, axis=1).mean()
        for order in itertools.permutations(range(5))
    ]
    assert transport.w1vec(left, right) == pytest.approx(min(costs))


def sinkhorn_opw(u, v):
    n = len(u)
    i, j = np.indices((n, n)) + 1
    gaps = (u[:, None] - v) ** 2
    logs = norm.logpdf(abs(i - j) / 2**0.5) + (50 / ((i / n - j / n) ** 2 + 1) - gaps) / 0.1
    while abs(np.exp(logs.clip(max=0)).sum(1) - 1 / n).max() > 1e-6:
        logs -= logsumexp(logs, 1, keepdims=True)
        logs -= logsumexp(logs, 0, keepdims=True) + np.log(n)
    return (np.exp(logs) * gaps).sum()


def test_opw_matches_sinkhorns_loop(rng):
    left, right = 0.3 * rng.normal(size=(2, 4, 16))
    expected = [sinkhorn_opw(*pair) for pair in zip(left, right)]
    assert transport.opw(left, right) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("size", [1e3, 1e7])
def test_opw_of_huge_gaps_is_the_sorted_matching(rng, size):
    left, right = size * rng.normal(size=(2, 20, 9))
    expected = ((np.sort(left) - np.sort(right)) ** 2).mean(1)
    assert transport.opw(left, right) == pytest.approx(expected, rel=1e-3)


def test_fgw_is_the_objective_of_pots_plan(rng):
    ot = pytest.importorskip("ot")
    u, v = rng.normal(size=(2, 6))
    gaps = (u[:, None] - v) ** 2
    apart = abs(np.arange(6)[:, None] - np.arange(6)) / 6
    plan = ot.gromov.fused_gromov_wasserstein(gaps, apart, apart, alpha=0.5)
    expected = sum(
        (0.5 * gaps[i, j] + 0.5 * (apart[i, k] - apart[j, m]) ** 2) * plan[i, j] * plan[k, m]
        for i, j, k, m in itertools.product(range(6), repeat=4)
    )
    assert transport.fgw(u[None], v[None])[0] == pytest.approx(expected)


@pytest.mark.parametrize("name", [name for name in REALISM if REALISM[name].on_trajectories])
def test_each_series_is_measured_on_its_own_rows_and_steps(rng, name):
    measure = REALISM[name]
    forecasts, truths = rng.normal(size=(2, 3, 5, 4)), rng.normal(size=(3, 5, 4))
    rows, steps = np.ones((3, 5), bool), np.ones((3, 4), bool)
    rows[0, 1] = rows[2] = steps[1, 3] = False
    forecasts[:, 0, 1] = forecasts[:, 1, :, 3] = forecasts[1, 1, 0, 0] = np.nan
    result = trajectory_realism(measure, forecasts, truths, rows, steps)
    for model, series in [(0, 0), (0, 1), (1, 0)]:
        cells = np.ix_(rows[series], steps[series])
        pair = forecasts[model, series][cells], truths[series][cells]
        expected = np.mean((measure.of_sets or measure.of_pairs)(*pair))
        assert result[model, series] == pytest.approx(expected)
    assert np.isnan([result[1, 1], *result[:, 2]]).all()


def test_the_gap_is_unbiased_with_few_draws(rng):
    draws = rng.normal(size=(20_000, 1)) + 2 * rng.normal(size=(20_000, 3))
    gap = uncertainty_gap(draws.mean(1), draws.var(1, ddof=1), 3, np.ones(20_000, bool))
    assert gap == pytest.approx(4 / 5, abs=0.01)


def test_mackey_glass_follows_its_equation():
    shocks = 0.05 * np.random.default_rng(1).standard_normal(160)
    x = [1.0] * 17
    for shock in shocks:
        x.append(0.9 * x[-1] + 0.2 * x[-17] / (1 + x[-17] ** 10) + shock)
    assert mackey_glass.observe(0.05, 60, np.random.default_rng(1)) == pytest.approx(x[117:])
    quiet = mackey_glass.futures(np.array(x), np.zeros((1, 2)))
    assert quiet[0] == pytest.approx(0.9 * x[-1] + 0.2 * x[-17] / (1 + x[-17] ** 10))


@given(
    arrays(
        float, (2, 6, 8), elements=st.sampled_from([0, 1, 1.04, 2, 3, np.nan]), fill=st.nothing()
    )
)
def test_fronts_match_their_definitions(points):
    mse, w1 = points
    fronts = Fronts(mse, w1, 0.05)
    for k in range(8):
        here = {m: (mse[m, k], w1[m, k]) for m in range(6) if mse[m, k] + w1[m, k] >= 0}
        if not here:
            assert fronts.pick[k] == fronts.accurate[k] == -1
            continue
        pareto = [
            m
            for m, p in here.items()
            if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in here.values())
        ]
        accurate = min(here, key=here.get)
        band = [m for m in here if here[m][0] <= 1.05 * here[accurate][0]]
        line = sorted({here[m] for m in pareto})
        assert np.flatnonzero(fronts.pareto[:, k]).tolist() == pareto
        assert np.flatnonzero(fronts.in_band[:, k]).tolist() == band
        assert fronts.accurate[k] == accurate
        assert fronts.pick[k] == min(band, key=lambda m: here[m][::-1])
        assert here.get(fronts.first_step[k]) == (line[1] if len(line) > 1 else None)
        length = np.linalg.norm(np.diff(np.array(line) / [4, 2], axis=0), axis=1).sum()
        assert fronts.length(2.0, 2.0)[k] == pytest.approx(length)


def test_rounding_does_not_break_a_tie():
    fronts = Fronts(np.array([1.0, 1.01]), np.array([0.1 + 0.2, 0.3]), 0.05)
    assert fronts.pick == 0
    assert fronts.pareto.tolist() == [True, False]


def test_a_zero_denominator_is_a_trade_of_zero():
    assert trade(np.array([0.0, 1.0]), np.array([0.0, 1.0]), np.array(0), np.array(1)) == (0, 0)


def test_tied_groups_share_the_credit_for_an_extreme():
    fronts = Fronts(np.array([1.0, 1.0, 1.0]), np.array([3.0, 2.0, 4.0]), 0.05)
    accurate, realistic = fronts.extreme_shares(np.array([0, 0, 1]))
    assert (accurate.tolist(), realistic.tolist()) == ([0.5, 0.5], [1, 0])
