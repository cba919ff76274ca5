import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from revision_layouts import layout, targets, truths

from fmx.measures import tuning
from fmx.measures.revisions import Moves, Revisions
from fmx.measures.smoothing import METHODS, smooth

SHAPE = (2, 9, 5)
CHAINS = layout(SHAPE)[1]
seeds, alphas = st.integers(0, 10_000), st.floats(0.01, 1)
every_method = pytest.mark.parametrize("method", METHODS)


def forecasts_with_gaps(seed, share=0.2):
    rng = np.random.default_rng(seed)
    return np.where(rng.random((2, *SHAPE)) < share, np.nan, rng.normal(size=(2, *SHAPE)))


def smooth_by_loop(forecasts, method, alpha, window, stride):
    result = np.full(SHAPE, np.nan)
    for path in targets(SHAPE, stride):
        seen, blend = [], None
        for cell in (cell for cell in path if not np.isnan(forecasts[cell])):
            new, weight = forecasts[cell], alpha[cell[2]]
            before, blend = (seen[-1], blend) if seen else (new, new)
            seen.append(new)
            result[cell] = blend = {
                "ewm": weight * new + (1 - weight) * blend,
                "partial": weight * new + (1 - weight) * before,
                "mean": np.mean(seen[-window:]),
                "median": np.median(seen[-window:]),
                "cumulative": np.mean(seen),
            }[method]
    return result


@every_method
@pytest.mark.parametrize(("gaps", "stride", "window"), [(0, 1, 3), (0.3, 1, 4), (0.2, 2, 9)])
def test_methods_match_a_loop(method, gaps, stride, window):
    forecasts, alpha = forecasts_with_gaps(0, gaps), np.linspace(0.9, 0.2, 5)
    result = smooth(forecasts, layout(SHAPE, stride)[1], method, alpha, window)
    expected = [smooth_by_loop(model, method, alpha, window, stride) for model in forecasts]
    np.testing.assert_allclose(result, expected, atol=1e-12)


@pytest.mark.parametrize("method", ["ewm", "partial"])
@given(seeds)
def test_alpha_one_changes_nothing(method, seed):
    forecasts = forecasts_with_gaps(seed)
    np.testing.assert_array_equal(smooth(forecasts, CHAINS, method, 1.0), forecasts)


@every_method
@given(seeds, alphas, st.integers(1, 8))
def test_a_later_origin_never_changes_an_earlier_output(method, seed, alpha, origin):
    forecasts = forecasts_with_gaps(seed)
    changed = forecasts.copy()
    changed[:, :, origin:] = forecasts_with_gaps(seed + 1)[:, :, origin:]
    before, after = (smooth(f, CHAINS, method, alpha)[:, :, :origin] for f in (forecasts, changed))
    np.testing.assert_array_equal(before, after)


@every_method
@given(seeds, alphas)
def test_ordered_quantiles_stay_ordered_even_one_rounding_step_apart(method, seed, alpha):
    low = forecasts_with_gaps(seed, 0)[0]
    quantiles = np.stack([low, np.nextafter(low, np.inf), low + 1])
    assert (np.diff(smooth(quantiles, CHAINS, method, alpha), axis=0) >= 0).all()


@every_method
@given(seeds, alphas)
def test_no_forecast_is_lost_or_invented(method, seed, alpha):
    forecasts = forecasts_with_gaps(seed)
    assert (np.isnan(smooth(forecasts, CHAINS, method, alpha)) == np.isnan(forecasts)).all()


def test_long_run_spread_is_the_bartlett_sum():
    values, widths = np.random.default_rng(0).normal(size=(1, 2, 11)), np.array([1, 4])
    spread, gradient = tuning.long_run_spread(values, widths)
    lags = np.abs(np.subtract.outer(np.arange(11), np.arange(11)))
    for fit, (v, width) in enumerate(zip(values[0], widths)):
        kernel = np.maximum(0, 1 - lags / width)
        assert spread[0, fit, 0] == pytest.approx(np.sqrt(v @ kernel @ v))
        np.testing.assert_allclose(gradient[0, fit], kernel @ v / spread[0, fit])


def test_slope_spread_is_that_of_calibrated_quantiles():
    levels = np.array([[0.1, 0.3], [0.5, np.nan], [0.8, np.nan]])
    ranks = (np.arange(10_000)[:, None, None] + 0.5) / 10_000
    slopes = np.nanmean((ranks < levels) - levels, 1)
    np.testing.assert_allclose(tuning.slope_spread(levels), slopes.std(0))


@pytest.mark.parametrize("pooled", [True, False])
def test_the_gradient_matches_finite_differences(pooled):
    rng, shape = np.random.default_rng(1), (2, 15, 4)
    previous, chains = layout(shape)
    truth = np.where(rng.random(shape) < 0.1, np.nan, truths(rng, shape))
    revisions = Revisions(rng.random(shape) > 0.1, previous, truth)
    forecasts = rng.normal(size=(2, 2, *shape))
    levels = np.array([[0.2, 0.5], [0.7, np.nan]])
    objective = tuning.Objective(forecasts, levels, revisions, chains, pooled)
    start = rng.uniform(0.3, 0.9, (2, 1 if pooled else 2, 4))
    trial = objective.trial(start)
    gradient = objective.gradient(trial, np.full(trial.risk.shape, 3.0))
    for horizon in range(4):
        moved = objective.trial(start + 1e-7 * (np.arange(4) == horizon))
        rise = moved.volatility - trial.volatility + 3 * (moved.risk - trial.risk)
        np.testing.assert_allclose(gradient[..., horizon], rise[..., 0] / 1e-7, atol=1e-5)


def noisy_and_efficient(shape):
    """Forecasts of a random walk: one adds fresh noise at each origin, one is the best possible."""
    rng, (series, origins, horizons) = np.random.default_rng(2), shape
    walk = rng.normal(size=(series, origins + horizons)).cumsum(-1)
    truth = np.lib.stride_tricks.sliding_window_view(walk[:, 1:], horizons, axis=1)
    efficient = np.broadcast_to(walk[:, :origins, None], shape)
    return np.stack([efficient + 4 * rng.normal(size=shape), efficient])[:, None], truth


@pytest.mark.parametrize("budget", [0, 0.001, 0.03])
def test_the_fit_smooths_noise_and_keeps_the_budget(budget):
    shape = (8, 80, 6)
    forecasts, truth = noisy_and_efficient(shape)
    previous, chains = layout(shape)
    revisions = Revisions(np.ones(shape, bool), previous, truth)
    fitted = tuning.fit_alphas(forecasts, np.full((1, 8), 0.5), revisions, chains, budget)
    before = Moves(forecasts, revisions)
    after = Moves(smooth(forecasts, chains, "ewm", fitted[:, None, :, None]), revisions)
    assert after.excess()[0].sum() < 0.4 * before.excess()[0].sum()
    for model in range(2):
        assert after.miss[model].sum() <= (1 + budget + 1e-12) * before.miss[model].sum()
    assert (fitted[..., -1] == 1).all()  # the farthest horizon revises nothing
    if budget == 0.03:
        assert after.excess()[1].sum() < 0.9 * before.excess()[1].sum()
